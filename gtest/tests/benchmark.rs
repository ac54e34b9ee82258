//! Runs each test of the C benchmark for a moment. It verifies its payloads; no figure is judged.

use gtest::{CProgram, Job, Result, Tree, ensure, log, test};

const ANY_SIZE: &str = "0 8 70001";
const BYTES: &str = "8 70001";
const BOTH_WAYS: &[&str] = &["--datatype=contiguous", "--touch"];
const ONCE: &[&str] = &["--datatype=contiguous"];
/// Each test with its sizes, and the option of each run.
const TESTS: [(&str, &str, &[&str]); 26] = [
    ("tag_lat", ANY_SIZE, &["--peers=3", "--touch", "--datatype=iov"]),
    ("tag_sync_lat", ANY_SIZE, BOTH_WAYS),
    ("tag_rate", "8", BOTH_WAYS),
    ("tag_bw", ANY_SIZE, &["--no-cma", "--touch", "--datatype=generic"]),
    ("am_lat", ANY_SIZE, BOTH_WAYS),
    ("am_bw", ANY_SIZE, BOTH_WAYS),
    ("stream_lat", BYTES, BOTH_WAYS),
    ("put_lat", "8", BOTH_WAYS),
    ("put_alloc_lat", "8", BOTH_WAYS),
    ("put_bw", BYTES, ONCE),
    ("get_lat", BYTES, ONCE),
    ("fadd_lat", "8", ONCE),
    ("one_message", "100", ONCE),
    ("match_posted", "10 1000", ONCE),
    ("match_unexpected", "10 1000", ONCE),
    ("idle_progress", "0", &["--peers=3"]),
    ("ep_memory", "3", ONCE),
    ("crowd_time", "3", ONCE),
    ("crowd_memory", "3", ONCE),
    ("init_time", "0", ONCE),
    ("init_memory", "0", ONCE),
    ("thread_rate", "2", ONCE),
    ("line_lat", "8", BOTH_WAYS),
    ("memcpy_bw", ANY_SIZE, BOTH_WAYS),
    ("socket_lat", ANY_SIZE, BOTH_WAYS),
    ("socket_bw", ANY_SIZE, BOTH_WAYS),
];

fn run(name: &str, sizes: &str, options: &[&str]) -> Result {
    let sizes = Vec::from_iter(sizes.split(' '));
    let tree = Tree::under_test()?;
    let program = CProgram::of_folder("bench/c").against(&tree)?.build()?;
    for option in options {
        let job = Job::new(&program).args([option, "--seconds=0.001", name]).args(&sizes);
        let output = job.libraries(&tree).run()?;
        log::ensure_clean(&output)?;
        ensure!(output.after("value=").count() == sizes.len(), "figures are missing\n{output}");
    }
    Ok(())
}

fn main() {
    let trial = |(name, sizes, options)| {
        test(format!("benchmark::{name}"), move || run(name, sizes, options))
    };
    gtest::run(TESTS.map(trial).into())
}
