//! Runs the installed `ucx_info` and `ucx_perftest`, and compares their layouts with UCX's.

use std::collections::BTreeSet;
use std::fs;

use gtest::{Job, Output, Result, Tree, ensure, peers, test, work_dir};

/// Starts a server, and goes on once it listens. `$server` is its process, and 3 its output.
const SERVE: &str = r#"serve() {
    exec 3< <(exec stdbuf -oL ucx_perftest "$@" 2>&1)
    server=$!
    read -r _ <&3
}"#;

/// A shell script that finds the tools of `tree` by name.
fn script(tree: &Tree, commands: &str) -> Job {
    let commands = format!("PATH=$0/bin:$PATH; {SERVE}\n{commands}");
    Job::new("bash").args(["-o", "pipefail", "-c", &commands]).arg(tree.prefix())
}

fn ours(commands: &str) -> Result<Output> {
    script(&Tree::under_test()?, commands).output()
}

fn holds(output: &Output, parts: &[&str]) -> Result {
    for part in parts {
        ensure!(output.text.contains(part), "expected {part:?}\n{output}");
    }
    Ok(())
}

/// A name, a script, and what its output holds.
type Case = (&'static str, &'static str, &'static [&'static str]);

const SUCCESSES: &[Case] = &[
    ("version", "ucx_info -v", &["# Implementation: rucx 0.", "/lib/libucs.so.0"]),
    ("build", "ucx_info -b", &["#define PACKAGE_NAME              \"rucx\"", ":posix:"]),
    ("help", "ucx_info -h; ucx_perftest -h", &["Usage: ucx_info", "tag_bw - tag match bandwidth"]),
    ("devices", "ucx_info -d", &["Transport: posix", "Transport: tcp\n#         Device: lo"]),
    (
        "one_transport",
        "echo \"[$(ucx_info -d -t SYSV | grep Transport)]\"",
        &["[#      Transport: sysv]"],
    ),
    ("settings", "UCX_TLS=tcp ucx_info -c -C", &["\nUCX_TLS=tcp\n", "\n# UCX_RNDV_THRESH=auto\n"]),
    ("filter", "echo \"[$(ucx_info -c -F rndv_t)]\"", &["[UCX_RNDV_THRESH=auto]"]),
    (
        "objects",
        "UCX_TLS=posix ucx_info -pwe -u te",
        &["-- posix/memory", "UCP worker", "lane[0]: posix"],
    ),
    (
        "closed_pipe",
        "exec 4> >(:); wait $!; echo \"[$({ ucx_info -df && ucx_perftest -l -t tag_lat; } 2>&1 >&4)$?]\"",
        &["[0]"],
    ),
    (
        "grouping",
        "ucx_perftest -l -t tag_bw -n 1000 -N -c 0 -O 3",
        &[" 1,000 ", "Window size:  3 "],
    ),
];

const FAILURES: &[Case] = &[
    ("no_topic", "ucx_info", &["Usage: ucx_info"]),
    ("wrong_flag", "ucx_info -Z || ucx_perftest -Q", &["argument '-Z'", "argument '-Q'"]),
    ("no_features", "ucx_info -p || ucx_info -p -u tq", &["-u <LETTERS>", "'q' is none of"]),
    ("listed_transport", "ucx_info -d -t pigeon", &["no transport \"pigeon\"", "posix"]),
    (
        "unknown_transport",
        "UCX_TLS=pigeon ucx_info -p -u t",
        &["'pigeon'", "choose from cma, ", "posix, "],
    ),
    ("unknown_device", "UCX_NET_DEVICES=eth9 ucx_perftest", &["'eth9'", "choose from lo"]),
    (
        "malformed_setting",
        "UCX_RNDV_THRESH=lots ucx_info -c",
        &["invalid UCX_RNDV_THRESH=\"lots\""],
    ),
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

fn refusal(commands: &str, parts: &[&str]) -> Result {
    let output = ours(commands)?;
    ensure!(matches!(output.code, Some(1 | 2)), "expected a failure\n{output}");
    holds(&output, parts)
}

fn version_is_that_of_the_headers() -> Result {
    let header = Tree::under_test()?.include_dir().join("ucp/api/ucp_version.h");
    let output = ours(&format!("ucx_info -v; cpp -dM '{}'", header.display()))?.success()?;
    let [major, minor] = ["#define UCP_API_MAJOR ", "#define UCP_API_MINOR "]
        .map(|name| output.after(name).next().unwrap_or_default());
    holds(&output, &[&format!("# Library version: {major}.{minor}.")])
}

fn a_broken_plugin_is_named() -> Result {
    let (tree, copy) = (Tree::under_test()?, work_dir("tools")?);
    fs::create_dir_all(copy.join("bin"))?;
    fs::create_dir_all(copy.join("lib/ucx"))?;
    fs::copy(tree.tool("ucx_info"), copy.join("bin/ucx_info"))?;
    fs::write(copy.join("lib/librucx.so.0"), "")?;
    fs::write(copy.join("lib/ucx/libuct_broken.so"), "no library")?;
    let output = Job::new(copy.join("bin/ucx_info")).arg("-d").run()?;
    holds(&output, &["# < failed to load plugin broken: ", "too short", "Transport: self"])
}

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

/// Runs a script on rucx and on UCX, and gives `shape` of each line of both outputs.
fn shapes(commands: &str, shape: fn(&str) -> Option<String>) -> Result<[Vec<String>; 2]> {
    let of = |tree| -> Result<_> {
        Ok(script(&tree, commands).run()?.text.lines().filter_map(shape).collect())
    };
    Ok([of(Tree::under_test()?)?, of(peers::reference_ucx()?)?])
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

/// Each label, with its indent, is one that UCX prints too.
fn labels_are_those_of_ucx() -> Result {
    let label = |line: &str| Some(line.split([':', '=']).next()?.to_owned());
    let commands = "ucx_info -v; ucx_info -d; ucx_info -c -F _TLS; ucx_info -f | grep '^# syntax'";
    let [ours, theirs] = shapes(commands, label)?.map(BTreeSet::from_iter);
    let own = Vec::from_iter(ours.difference(&theirs));
    ensure!(ours.len() > 20 && own == ["# Implementation"], "UCX has none of {own:#?}");
    Ok(())
}

fn main() {
    let mut trials = vec![
        test("tools::api_level", version_is_that_of_the_headers),
        test("tools::broken_plugin", a_broken_plugin_is_named),
        test("tools::like_ucx::labels", labels_are_those_of_ucx),
        test("tools::measure::ipv6", || {
            let has_ipv6 = ours("ip -6 address show lo")?.text.contains("::1");
            has_ipv6.then_some(()).ok_or(gtest::Stop::Skipped("loopback has no IPv6".into()))?;
            measure("tag_lat", "posix", 8, "::1")
        }),
    ];
    trials.extend(SUCCESSES.iter().map(|(name, commands, parts)| {
        test(format!("tools::{name}"), || holds(&ours(commands)?.success()?, parts))
    }));
    trials.extend(FAILURES.iter().map(|(name, commands, parts)| {
        test(format!("tools::refuses::{name}"), || refusal(commands, parts))
    }));
    for name in ["tag_lat", "tag_bw", "tag_sync_lat", "tag_sync_bw"] {
        for (transport, size) in [("posix", 8), ("posix", 1 << 20), ("tcp", 8), ("tcp", 1 << 20)] {
            let run = move || measure(name, transport, size, "127.0.0.1");
            trials.push(test(format!("tools::measure::{name}::{transport}::{size}"), run));
        }
    }
    for (name, commands) in [
        ("loopback", "ucx_perftest -l -t tag_lat -n 1000 -w 10 -R 99.5"),
        ("final", "ucx_perftest -l -t tag_bw -n 1000 -w 10 -f"),
        ("csv", "ucx_perftest -l -t tag_bw -n 1000 -w 10 -s 100 -O 8 -v -f"),
        ("two_sides", "serve; ucx_perftest 127.0.0.1 -t tag_bw -n 100 -w 1 && cat <&3"),
    ] {
        let run = move || tables_are_laid_out_as_ucx_does(commands);
        trials.push(test(format!("tools::like_ucx::{name}"), run));
    }
    gtest::run(trials)
}
