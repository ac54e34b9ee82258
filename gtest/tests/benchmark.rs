//! Runs each test of the C benchmark for a moment. It verifies its payloads; no figure is judged.

use gtest::{CProgram, Job, Result, Tree, ensure, files_in, log, source_path, test};

const ANY_SIZE: &[&str] = &["0", "8", "70001"];
const TESTS: [(&str, &[&str]); 10] = [
    ("tag_lat", ANY_SIZE),
    ("tag_rate", &["8"]),
    ("tag_bw", ANY_SIZE),
    ("am_lat", ANY_SIZE),
    ("put_lat", &["8"]),
    ("put_alloc_lat", &["8"]),
    ("line_lat", &["8"]),
    ("memcpy_bw", ANY_SIZE),
    ("socket_lat", ANY_SIZE),
    ("socket_bw", ANY_SIZE),
];

fn run(name: &str, sizes: &[&str]) -> Result {
    let tree = Tree::under_test()?;
    let main = source_path("bench/c/main.c");
    let others = files_in(&source_path("bench/c"), "c").into_iter().filter(|file| *file != main);
    let program = CProgram::new(&main).sources(others).against(&tree)?.build()?;
    for touch in [None, Some("--touch")] {
        let job = Job::new(&program).args(touch).args(["--seconds", "0.001", name]).args(sizes);
        let output = job.libraries(&tree).run()?;
        log::ensure_clean(&output)?;
        ensure!(output.after("value=").count() == sizes.len(), "figures are missing\n{output}");
    }
    Ok(())
}

fn main() {
    let trial = |(name, sizes)| test(format!("benchmark::{name}"), move || run(name, sizes));
    gtest::run(TESTS.map(trial).into())
}
