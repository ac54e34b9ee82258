//! Each test, with its payloads verified.

use gtest::{CProgram, Result, Trial, ensure, log, long_test, source_path, test};

use super::{require, results, succeeding};
use crate::{holds, ours, refusal};

const MESSAGES: &str = "tag_lat; tag_bw; tag_sync_lat; tag_sync_bw -e; tag_bw -U -C -O 3; \
    tag_lat -U -E sleep; tag_bw -T 2 -M multi; stream_lat; stream_bw -O 4 -I; stream_lat -r recv_data; \
    stream_bw -r recv_data; ucp_am_lat -H 20; ucp_am_bw -y -E sleep; ucp_put_lat; ucp_put_bw; ucp_get -O 2";
const ATOMICS: &str = "ucp_add; ucp_fadd -E sleep; ucp_swap -T 2; ucp_cswap -O 3";
const UCT_MESSAGES: &str = "am_lat; am_bw -W 1; am_lat -D shortiov -s 9,0,30 -i 64; \
    am_bw -D bcopy -s 3000 -y; am_lat -D zcopy -s 4000; am_bw -D zcopy -s 4000 -H 16 -O 4";
const UCT_COPIES: &str = "put_lat; put_bw -D bcopy -s 3000; put_lat -D zcopy -s 9,20k -i 32k -o; \
    get -D bcopy; get_bw -D zcopy -s 100:3 -o";
const UCT_ATOMICS: &str = "add_lat; add_mr -s 4; fadd; swap -s 4; cswap";

/// Runs each of the `tests` with each of the `variants`, as two batch files.
fn verified(command: &str, transport: &str, tests: &str, variants: &str) -> Result {
    let batch = |start: &str, lines: &str| {
        String::from_iter(lines.split(';').map(|flags| format!("name {start}{flags}\n")))
    };
    let (tests, variants) = (batch("-t ", tests), batch("", variants));
    let output = succeeding(&format!(
        "echo '{tests}' >tests; echo '{variants}' >variants
        {command} -b tests -b variants -n 4 -w 1 --verify --json -"
    ))?;
    let results = results(&output)?;
    ensure!(results.len() == tests.lines().count() * variants.lines().count(), "{output}");
    for result in results {
        let used = result["transports"][0].as_str().unwrap_or_default();
        let is_done = result["verified"] == true && result["iterations"] == 4;
        ensure!(is_done && used.starts_with(transport), "{result}\n{output}");
    }
    ensure!(!output.text.contains("has no effect"), "{output}");
    log::ensure_clean(&output)
}

/// The figures must agree with each other, and the log must show the bytes on that transport.
fn measure(test: &str, transport: &str, size: u32, server: &str) -> Result {
    let family = if server.contains(':') { "-6" } else { "" };
    let output = succeeding(&format!(
        "export UCX_TLS={transport}; serve {family}; UCX_LOG_LEVEL=info \
         ucx_perftest {server} {family} -t {test} -s {size} -n 50 -w 5 -f -v; wait $server"
    ))?;
    let row = output.text.lines().find(|line| line.starts_with("  50,")).unwrap_or_default();
    let cells = row.split(',').filter_map(|cell| cell.trim().parse().ok()).collect::<Vec<f64>>();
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

fn damage_is_found() -> Result {
    let source = source_path("tests/tools/perftest/damage.c");
    let library = CProgram::new(source).flags(["-shared", "-fPIC", "-ldl"]).build()?;
    let command =
        format!("LD_PRELOAD='{}' ucx_perftest --local -n 2 -s 100000 -f", library.display());
    let by_reading = "UCX_TLS=posix,cma UCX_RNDV_THRESH=1k UCX_RNDV_SCHEME=get_zcopy";
    for test in ["get -x cma -D zcopy", "put_bw -x cma -D zcopy", "tag_bw", "ucp_am_lat"] {
        ours(&format!("{by_reading} {command} -t {test}"))?.success()?;
        refusal(
            &format!("{by_reading} {command} -t {test} --verify"),
            &["message 0 is damaged: byte "],
        )?;
    }
    Ok(())
}

/// The server dies while the test is being measured.
fn lost_midway(flags: &str) -> Result {
    let commands = format!(
        "serve; ucx_perftest 127.0.0.1 -n 0 -w 1 -t {flags} |
            {{ grep -m1 -q thread; kill -KILL $server; cat; }}"
    );
    refusal(&commands, &["lost the peer at 127.0.0.1:13337"])
}

/// Valgrind counts the allocations of a short and of a long run.
fn iterations_allocate_nothing() -> Result {
    gtest::peers::program("valgrind", "valgrind")?;
    let tests = format!("{MESSAGES}; {ATOMICS}; am_bw -x self; put_lat -x self; fadd -x self");
    let batch = String::from_iter(tests.split(';').map(|flags| format!("name -t {flags}\n")));
    let count = |iterations| -> Result<u64> {
        let output = succeeding(&format!(
            "UCX_TLS=self valgrind ucx_perftest -l -b <(echo '{batch}') -w 40 -n {iterations} -f"
        ))?;
        let usage = output.after("total heap usage:").next().unwrap_or_default();
        Ok(usage.split(' ').next().unwrap_or_default().replace(',', "").parse()?)
    };
    let (short, long) = (count(100)?, count(400)?);
    ensure!(long < short + 200, "{short} allocations have become {long}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let name = |name: &str| format!("tools::perftest::{name}");
    let mut trials = vec![
        test(name("damage_is_found"), damage_is_found),
        test(name("refuses::lost_target"), || lost_midway("put_bw -x posix -o")),
        long_test(name("refuses::lost_sleeper"), || lost_midway("ucp_am_lat -E sleep -T 2")),
        long_test(name("no_allocation"), iterations_allocate_nothing),
        long_test(name("refuses::unattended_emulation"), || {
            refusal("UCX_TLS=tcp ucx_perftest --local -t ucp_get -o", &["which -o denies"])
        }),
        test(name("figures::ipv6"), || {
            require("ip -6 address show lo", "::1", "loopback has no IPv6")?;
            measure("tag_lat", "posix", 8, "::1")
        }),
    ];
    for (kind, transport, size) in
        [("tag_lat", "tcp", 8), ("tag_bw", "posix", 1 << 20), ("tag_sync_bw", "tcp", 1 << 20)]
    {
        let run = move || measure(kind, transport, size, "127.0.0.1");
        trials.push(test(name(&format!("figures::{kind}")), run));
    }
    let sizes = "-s 8; -s 10k,0,30k -D iov";
    for (group, transport, tests, variants) in [
        ("messages", "posix", MESSAGES, sizes),
        ("messages", "tcp", MESSAGES, sizes),
        ("messages", "self", MESSAGES, "-s 1"),
        (
            "scattered",
            "posix",
            "tag_bw; stream_lat; ucp_am_bw -y",
            "-D contig,iov -s 3,5 -i 9; -D iov,iov -s 9k:3; -s 1",
        ),
        ("empty", "posix", "tag_lat; ucp_am_bw; ucp_put_bw; ucp_get", "-s 0"),
        ("unattended", "posix", "ucp_put_lat; ucp_put_bw; ucp_get; ucp_fadd", "-o"),
        ("atomics", "posix", ATOMICS, "-s 4; -s 8"),
        ("atomics", "tcp", ATOMICS, "-s 4; -s 8"),
        ("uct_messages", "posix", UCT_MESSAGES, "-x posix"),
        ("uct_messages", "tcp", UCT_MESSAGES, "-x tcp -d lo"),
        ("uct_messages", "self", UCT_MESSAGES, "-x self"),
        ("uct_copies", "posix", UCT_COPIES, "-x posix"),
        ("uct_copies", "cma", UCT_COPIES, "-x cma"),
        ("uct_copies", "self", UCT_COPIES, "-x self"),
        ("uct_atomics", "sysv", UCT_ATOMICS, "-x sysv"),
    ] {
        let sides = if transport == "self" { "-l" } else { "--local" };
        let command =
            format!("UCX_TLS={transport},cma,self UCX_RNDV_THRESH=16k ucx_perftest {sides}");
        let run = move || verified(&command, transport, tests, variants);
        trials.push(test(name(&format!("verified::{group}::{transport}")), run));
    }
    trials
}
