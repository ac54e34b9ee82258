//! NIXL, from its wheel as published.
//!
//! The wheel bundles a UCX under changed names, such as `libucp-b39b3ed9.so.0.0.0`. An empty library
//! of that name, which depends on the tree's, is preloaded, and the bundled one is never opened.

use std::ffi::OsString;
use std::path::Path;

use gtest::{CProgram, Job, Result, Tree, Trial, ensure, peers, test};

use crate::evidence::{self, Route};
use crate::program_path;

pub fn trials() -> Vec<Trial> {
    Route::BOTH.map(|route| test(format!("nixl::{route}"), move || transfer(route))).into()
}

fn transfer(route: Route) -> Result {
    let tree = Tree::under_test()?;
    let wheel = peers::fetched("nixl")?;
    let mut preload = aliases(&tree, &wheel)?;
    preload.push(evidence::preload(&tree)?);

    let mut job = Job::new(peers::fetched("openmpi5")?.join("bin/python"))
        .arg(program_path("nixl_transfer.py"))
        .env("PYTHONPATH", &wheel)
        .env("LD_PRELOAD", preload.join(":".as_ref()));
    for (name, value) in route.setting().into_iter().chain(evidence::traffic_log(&tree)) {
        job = job.env(name, value);
    }
    let output = job.run()?;
    evidence::ensure_loaded(&tree, &output)?;
    // Loads and stores on mapped memory are not counted, but the notifications are.
    evidence::ensure_carried(&tree, &output, route, 1)
}

/// Libraries that answer to the names of the wheel's `libucp` and `libucs`.
fn aliases(tree: &Tree, wheel: &Path) -> Result<Vec<OsString>> {
    let mut aliases = Vec::new();
    for entry in wheel.join("nixl_cu12.libs").read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with("libucp-") || name.starts_with("libucs-") {
            let alias = CProgram::new(program_path("alias.c"))
                .flags(["-shared", "-Wl,--no-as-needed", &format!("-Wl,-soname,{name}")])
                .flags(tree.sonames());
            aliases.push(alias.build()?.into());
        }
    }
    ensure!(aliases.len() == 2, "{} does not bundle UCX as expected", wheel.display());
    Ok(aliases)
}
