//! `ucx_read_profile`, on the profiles that `marked.c` saves on rucx and on UCX.

use gtest::{CProgram, Output, Result, Tree, Trial, ensure, peers, source_path, test};
use serde_json::Value;

use crate::{Case, holds, script};

const FAILURES: &[Case] = &[
    ("missing", "ucx_read_profile none", &["none: cannot read it: No such file"]),
    ("empty", ": > p; ucx_read_profile p", &["p: it is empty"]),
    ("text", "ucx_read_profile /etc/passwd", &["it is not a profile"]),
    ("endless", "ucx_read_profile /dev/zero", &["it is not a profile"]),
    ("huge", "truncate -s 5G both; ucx_read_profile both", &["over the limit of 4 GiB"]),
    ("newer", r"printf '\4' 1<> both; ucx_read_profile both", &["version 4, not 3"]),
    ("cut", "truncate -s -100 both; ucx_read_profile both", &["damaged", "its header names more"]),
    ("changed", r"printf '\3\0\0\0x' 1<> both; ucx_read_profile both", &["checksum is wrong"]),
    ("thread", "ucx_read_profile -T 1,2 both", &["no thread 2: it has 1"]),
    ("unit", "ucx_read_profile -t days both", &["sec, msec, usec, nsec"]),
    ("trace_of_totals", "ucx_read_profile --trace t totals", &["needs UCX_PROFILE_MODE=log"]),
    ("trace_over_a_profile", "ucx_read_profile --trace both log", &["both is a profile"]),
    ("full_disk", "ucx_read_profile --trace /dev/full log", &["cannot write /dev/full"]),
];

pub fn trials() -> Vec<Trial> {
    let named = |name: &str| format!("tools::read_profile::{name}");
    let mut trials = vec![
        test(named("ucx_reads_ours"), ucx_reads_ours),
        test(named("like_ucx"), each_flag_of_ucx_serves_on_both),
    ];
    let writers: [(_, fn() -> _); 2] = [("rucx", Tree::under_test), ("ucx", peers::reference_ucx)];
    for (name, writer) in writers {
        trials.push(test(named(&format!("table::from_{name}")), move || table(&writer()?)));
        trials.push(test(named(&format!("trace::from_{name}")), move || trace(&writer()?)));
    }
    trials.extend(FAILURES.iter().map(|(name, commands, parts)| {
        test(named(&format!("refuses::{name}")), || {
            let output = ours(&Tree::under_test()?, commands)?;
            ensure!(matches!(output.code, Some(1 | 2)), "expected a failure\n{output}");
            holds(&output, parts)
        })
    }));
    trials
}

/// Runs `commands` with the tools of `reader`, beside the profiles `totals`, `log` and `both`.
fn with_profiles(writer: &Tree, reader: &Tree, commands: &str) -> Result<Output> {
    let marked = CProgram::new(source_path("tests/tools/marked.c"));
    let commands = format!(
        r#"cd $TMPDIR; for words in '1 totals' '2 log' '3 both'; do
            LD_LIBRARY_PATH=$2 "$1" $words || exit 99
        done; {commands}"#
    );
    let marked = marked.against(&Tree::under_test()?)?.build()?;
    script(reader, &commands).arg(marked).arg(writer.lib_dir()).output()
}

fn ours(writer: &Tree, commands: &str) -> Result<Output> {
    with_profiles(writer, &Tree::under_test()?, commands)
}

/// The words of the first line that starts with `name`.
fn row<'a>(output: &'a Output, name: &str) -> Vec<&'a str> {
    let line = output.text.lines().find(|line| line.trim_start().starts_with(name));
    line.unwrap_or_default().split_whitespace().collect()
}

fn table(writer: &Tree) -> Result {
    for file in ["totals", "log", "both"] {
        let output =
            ours(writer, &format!("ucx_read_profile -r -T all -t MSEC {file}"))?.success()?;
        let figure = |name, column: usize| {
            row(&output, name).get(column).and_then(|cell| cell.parse().ok()).unwrap_or(f64::NAN)
        };
        let (inner, outer) = (figure("\"inner", 2), figure("outer", 2));
        let counts = ["\"inner", "outer", "made"].map(|name| figure(name, 3));
        // Six sleeps of a millisecond, by a clock whose rate UCX only estimates.
        ensure!(counts == [6.0, 3.0, 3.0] && 1.0 < inner && inner <= outer, "{output}");
        ensure!(!output.text.contains('\x1b'), "a name steers the terminal\n{output}");
        let nested = output.after("    made (request 0xabc)").count();
        ensure!(nested == if file == "totals" { 0 } else { 3 }, "{output}");
    }
    Ok(())
}

fn trace(writer: &Tree) -> Result {
    let output =
        ours(writer, "ucx_read_profile --trace t.json log both && cat t.json")?.success()?;
    let trace: Value = serde_json::from_str(&output.text)?;
    let events = trace["traceEvents"].as_array().map_or(&[][..], Vec::as_slice);
    let scopes = |name: &str, pid: u32| {
        let is_it =
            |event: &&Value| event["ph"] == "X" && event["name"] == name && event["pid"] == pid;
        let times = |event: &Value| Some((event["ts"].as_f64()?, event["dur"].as_f64()?));
        let spans = events.iter().filter(is_it).filter_map(times);
        Vec::from_iter(spans.map(|(start, length)| start..start + length))
    };
    let (outer, inner) = (scopes("outer", 1), scopes("\"inner\"\x1b", 1));
    let is_held = |(index, scope): (usize, &std::ops::Range<f64>)| {
        outer[index / 2].start <= scope.start && scope.end <= outer[index / 2].end
    };
    ensure!(
        outer.len() == 3 && inner.len() == 6 && inner.iter().enumerate().all(is_held),
        "{output}"
    );
    ensure!(scopes("outer", 2).len() == 3, "the second file is missing\n{output}");
    Ok(())
}

fn ucx_reads_ours() -> Result {
    let (rucx, ucx) = (Tree::under_test()?, peers::reference_ucx()?);
    let output = with_profiles(&rucx, &ucx, "ucx_read_profile -r both")?.success()?;
    ensure!(row(&output, "outer").get(4) == Some(&"3"), "{output}");
    Ok(())
}

/// The two tools lay their tables out differently, so only the rows' names are compared.
fn each_flag_of_ucx_serves_on_both() -> Result {
    let commands = r#"set -e; for flags in '-T 1' '-T all' '-t sec' '-t msec' '-t usec' '-t nsec'; do
        ucx_read_profile -r $flags totals | grep -c '^ *outer '
    done"#;
    let rucx = Tree::under_test()?;
    for reader in [&rucx, &peers::reference_ucx()?] {
        let output = with_profiles(&rucx, reader, commands)?.success()?;
        ensure!(output.text == "1\n".repeat(6), "{output}");
    }
    Ok(())
}
