//! A Go program that calls UCP through cgo.

use std::path::PathBuf;

use gtest::{Job, Result, Tree, Trial, peers, test, work_dir};

use crate::evidence::{self, Route};
use crate::{MIB, program_path};

pub fn trials() -> Vec<Trial> {
    Route::BOTH.map(|route| test(format!("cgo::{route}"), move || exchange(route))).into()
}

/// Go's cache does not see a change of headers, so the program is built against the system's UCX.
fn build() -> Result<PathBuf> {
    peers::system_ucx()?;
    let dir = work_dir("cgo")?;
    let go = Job::new(peers::program("go", "golang-go")?).env("GOCACHE", dir.join("cache"));
    let program = dir.join("exchange");
    go.args(["build", "-o"]).arg(&program).arg(program_path("exchange.go")).run()?;
    Ok(program)
}

fn exchange(route: Route) -> Result {
    let tree = Tree::under_test()?;
    let mut job = Job::new(build()?).env("LD_PRELOAD", evidence::preload(&tree)?);
    for (name, value) in route.setting().into_iter().chain(evidence::traffic_log(&tree)) {
        job = job.env(name, value);
    }
    let output = job.run()?;
    evidence::ensure_quiet(&tree, &output)?;
    evidence::ensure_loaded(&tree, &output)?;
    evidence::ensure_carried(&tree, &output, route, 8 * MIB)
}
