//! `--json`, `--svg` and `--calibrate`.

use std::thread::available_parallelism;

use gtest::{Result, Stop, Trial, ensure, log, test};

use super::{results, succeeding};
use crate::holds;

fn results_are_written() -> Result {
    let output = succeeding(
        r#"printf '<a>&"b -t tag_bw\nodd -t ucp_add\n' >tests; echo old >plot
        ucx_perftest -l -b tests --sweep 8:16 -n 200 --json figures --svg plot --force || cat figures plot"#,
    )?;
    let results = results(&output)?;
    ensure!(results.len() == 4 && results[1]["names"][0] == "<a>&\"b", "{output}");
    ensure!(results[3]["error"] == "ucp_add needs -s 4 or -s 8", "{output}");
    let figure = |value: &serde_json::Value| value.as_f64().unwrap_or(f64::NAN);
    let (times, rate) = (&results[1]["microseconds"], figure(&results[1]["messages_per_second"]));
    let percentiles = ["min", "p50", "p90", "p99", "p99.9", "max"].map(|name| figure(&times[name]));
    let ratios = [
        rate * figure(&times["mean"]) / 1e6,
        figure(&results[1]["bytes_per_second"]) / rate / 16.0,
    ];
    let agree = ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-9);
    ensure!(agree && percentiles.is_sorted() && percentiles[5] > 0.0, "{output}");
    ensure!(output.text.matches("<circle").count() == 2 * 3, "a point is missing\n{output}");
    holds(&output, &["\n&lt;a&gt;&amp;&quot;b\n", "</svg>"])
}

/// Each line is a setting that rucx knows, and the choice of protocols follows them.
fn calibration_is_honoured() -> Result {
    if available_parallelism()?.get() < 2 {
        return Err(Stop::Skipped("calibrating needs two CPUs".into()));
    }
    let output = succeeding(
        "protocols() { UCX_TLS=posix,cma UCX_PROTO_INFO=y ucx_perftest -l -t tag_bw -n 1; }
        tables() { protocols | sed -n 's/.* INFO  \\( .*\\)/\\1/p'; }
        usual=$(tables); ucx_perftest --calibrate
        protocols; [ \"$(tables)\" != \"$usual\" ]",
    )?;
    let names = ["BCOPY_BW", "MM_LATENCY", "MM_BW", "CMA_OVERHEAD", "CMA_BW"];
    names.iter().try_for_each(|name| holds(&output, &[&format!("\nUCX_{name}=")]))?;
    holds(&output, &["in format 1.", "Wrote ucx.conf"])?;
    log::ensure_clean(&output)
}

pub fn trials() -> Vec<Trial> {
    vec![
        test("tools::perftest::json_and_svg", results_are_written),
        test("tools::perftest::calibration", calibration_is_honoured),
    ]
}
