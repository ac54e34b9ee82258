//! `ucx_perftest`.

use gtest::{Result, Trial, ensure, test};

use crate::{Case, cases, holds, ours, shapes};

const SUCCESSES: &[Case] = &[
    ("help", "ucx_perftest -h", &["tag_bw - tag match bandwidth"]),
    (
        "closed_pipe",
        "exec 4> >(:); wait $!; echo \"[$(ucx_perftest -l -t tag_lat 2>&1 >&4)$?]\"",
        &["[0]"],
    ),
    (
        "grouping",
        "ucx_perftest -l -t tag_bw -n 1000 -N -c 0 -O 3",
        &[" 1,000 ", "Window size:  3 "],
    ),
];

const FAILURES: &[Case] = &[
    ("wrong_flag", "ucx_perftest -Q", &["argument '-Q'"]),
    ("unknown_device", "UCX_NET_DEVICES=eth9 ucx_perftest", &["'eth9'", "choose from lo"]),
    ("no_test", "ucx_perftest -l", &["choose a test with -t: tag_lat"]),
    ("test_not_built", "ucx_perftest -l -t put_lat", &["no such test; it has tag_lat"]),
    ("no_iterations", "ucx_perftest -l -t tag_lat -n 0", &["invalid value '0'"]),
    ("no_such_cpu", "ucx_perftest -l -t tag_lat -c 99999", &["cannot run on the CPUs [99999]"]),
    ("no_room", "ucx_perftest -l -t tag_lat -s 9000000000000000000", &["no room for"]),
    (
        "no_server",
        "ucx_perftest 127.0.0.1 -t tag_lat",
        &["cannot reach a server at 127.0.0.1:13337"],
    ),
    ("port_in_use", "serve -p 4000; ucx_perftest -p 4000", &["cannot listen on port 4000"]),
    (
        "no_common_transport",
        "UCX_TLS=tcp serve; UCX_TLS=posix ucx_perftest 127.0.0.1 -t tag_lat || wait $server",
        &["no transport reaches"],
    ),
    (
        "lost_server",
        "serve; ucx_perftest 127.0.0.1 -t tag_bw -n 99999999999 -w 1 |
            { read -r _; kill -KILL $server; cat; }",
        &["lost the peer at 127.0.0.1:13337"],
    ),
    (
        "lost_client",
        "serve; exec 4< <(exec ucx_perftest 127.0.0.1 -t tag_lat -n 99999999999 -w 1)
        read -r _ <&4; kill -KILL $!; cat <&3; wait $server",
        &["lost the peer at 127.0.0.1:"],
    ),
];

/// The figures must agree with each other, and the log must show the bytes on that transport.
fn measure(test: &str, transport: &str, size: u32, server: &str) -> Result {
    let family = if server.contains(':') { "-6" } else { "" };
    let output = ours(&format!(
        "export UCX_TLS={transport}; serve {family}; UCX_LOG_LEVEL=info \
         ucx_perftest {server} {family} -t {test} -s {size} -n 50 -w 5 -f -v && wait $server"
    ))?
    .success()?;
    let row = output.text.lines().find(|line| line.starts_with("50,")).unwrap_or_default();
    let cells = row.split(',').filter_map(|cell| cell.parse().ok()).collect::<Vec<f64>>();
    ensure!(cells.len() == 8, "no row of eight figures\n{output}");
    let (microseconds, mebibytes, rate) = (cells[3], cells[5], cells[7]);
    let expected_rate = 1e6 / microseconds;
    let expected_mebibytes = expected_rate * f64::from(size) / f64::from(1 << 20);
    let near = |found: f64, expected: f64, unit| (found - expected).abs() <= unit + expected / 20.0;
    ensure!(
        near(rate, expected_rate, 1.0) && near(mebibytes, expected_mebibytes, 0.01),
        "the figures disagree\n{output}"
    );
    holds(&output, &[&format!("over {transport}/"), &format!(" sent {} bytes", 55 * size)])
}

/// Each number becomes a mark at the column where it ends, and its decimals.
fn table_shape(line: &str) -> Option<String> {
    let number = |cell: &str| {
        cell.parse::<f64>()
            .ok()
            .map(|_| cell.split_once('.').map_or(0, |(_, decimals)| decimals.len()))
    };
    if line.starts_with("[thread") {
        return None;
    }
    if let Some(decimals) = line.split(',').map(number).collect::<Option<Vec<_>>>() {
        return Some(format!("{decimals:?}"));
    }
    if line.starts_with(['+', '|', 'i']) {
        return Some(line.into());
    }
    let mut end = 0;
    let cells = line.split(' ').filter_map(|cell| {
        end += cell.len() + 1;
        let word = || cell.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        (!cell.is_empty())
            .then(|| number(cell).map_or_else(word, |places| format!("{end}.{places}")))
    });
    Some(cells.collect::<Vec<_>>().join(" "))
}

fn tables_are_laid_out_as_ucx_does(commands: &str) -> Result {
    let [ours, theirs] = shapes(commands, table_shape)?;
    ensure!(ours.len() > 5 && ours == theirs, "rucx has {ours:#?}\nUCX has {theirs:#?}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let mut trials = cases("perftest", SUCCESSES, FAILURES);
    trials.push(test("tools::perftest::measure::ipv6", || {
        let has_ipv6 = ours("ip -6 address show lo")?.text.contains("::1");
        has_ipv6.then_some(()).ok_or(gtest::Stop::Skipped("loopback has no IPv6".into()))?;
        measure("tag_lat", "posix", 8, "::1")
    }));
    for name in ["tag_lat", "tag_bw", "tag_sync_lat", "tag_sync_bw"] {
        for (transport, size) in [("posix", 8), ("posix", 1 << 20), ("tcp", 8), ("tcp", 1 << 20)] {
            let run = move || measure(name, transport, size, "127.0.0.1");
            trials
                .push(test(format!("tools::perftest::measure::{name}::{transport}::{size}"), run));
        }
    }
    for (name, commands) in [
        ("loopback", "ucx_perftest -l -t tag_lat -n 1000 -w 10 -R 99.5"),
        ("final", "ucx_perftest -l -t tag_bw -n 1000 -w 10 -f"),
        ("csv", "ucx_perftest -l -t tag_bw -n 1000 -w 10 -s 100 -O 8 -v -f"),
        ("two_sides", "serve; ucx_perftest 127.0.0.1 -t tag_bw -n 100 -w 1 && cat <&3"),
    ] {
        let run = move || tables_are_laid_out_as_ucx_does(commands);
        trials.push(test(format!("tools::perftest::like_ucx::{name}"), run));
    }
    trials
}
