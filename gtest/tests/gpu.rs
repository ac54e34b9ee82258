//! The GPU tests on the doubles of the driver and of GDRCopy, as `gpu::CASE::ROUTE`, and the
//! conformance suite on the three GPU transports. `make test-gpu` runs the former on a real GPU.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use gtest::conformance::Suite;
use gtest::{CProgram, Job, Result, Stop, Tree, Trial};
use gtest::{ensure, files_in, gpu, log, long_test, source_path, test};

const SKIPPED: i32 = 77;
const RESOURCES: [&str; 3] = ["cuda_copy/cuda", "cuda_ipc/cuda", "gdr_copy/cuda"];
/// A name for tests, and a value for `UCX_TLS`.
const ROUTES: [(&str, &str); 4] = [
    ("ipc", "sm,self,cuda_copy,cuda_ipc"),
    ("staged", "sm,self,cuda_copy"),
    ("tcp", "tcp,cuda_copy"),
    ("gdr", "sm,self,cuda_copy,gdr_copy"),
];
/// The cases that `make test` has time for on the last route.
const WITH_GDR: [&str; 5] = ["tags", "atomics", "freed_and_allocated_at", "device_resets", "gdr_"];

static SUITE: Suite = Suite::USUAL;

/// A value for `LD_LIBRARY_PATH`: the tree under test, and the doubles.
fn libraries() -> Result<OsString> {
    let tree = Tree::under_test()?;
    if !tree.is_rucx() {
        return Err(Stop::Skipped("the doubles have only what rucx calls".into()));
    }
    let doubles = [gpu::driver_double()?, gpu::gdrcopy_double()?];
    let folders = doubles.iter().filter_map(|double| double.parent());
    Ok(env::join_paths(folders.chain([tree.lib_dir()]))?)
}

fn program() -> Result<PathBuf> {
    let (main, support) = (source_path("gpu/tests/gpu_tests.c"), source_path("c/support"));
    let others = files_in(&source_path("gpu/tests"), "c").into_iter().filter(|file| *file != main);
    let program = CProgram::new(&main).sources(others).sources(files_in(&support, "c"));
    program.flags(["-I".into(), support]).against(&Tree::under_test()?)?.build()
}

fn judge(job: &Job) -> Result {
    let output = job.output()?;
    if output.code == Some(SKIPPED) {
        return Err(Stop::Skipped(output.text.lines().last().unwrap_or_default().into()));
    }
    log::ensure_clean(&output.success()?)
}

fn trials() -> Result<Vec<Trial>> {
    let libraries = libraries()?;
    let with_doubles = |job: Job| job.env("LD_LIBRARY_PATH", &libraries);
    let program = with_doubles(Job::new(program()?));
    let listed = program.clone().arg("--list").run()?;
    ensure!(!listed.text.is_empty(), "no cases are listed\n{listed}");

    let mut trials =
        Vec::from_iter(RESOURCES.iter().flat_map(|it| SUITE.trials_on(it, with_doubles)));
    for case in listed.text.split_whitespace() {
        for (route, transports) in ROUTES {
            let is_quick = route != "gdr" || WITH_GDR.iter().any(|start| case.starts_with(start));
            let trial = if is_quick { test } else { long_test };
            let job = program.clone().env("UCX_TLS", transports).arg(case);
            trials.push(trial(format!("gpu::{case}::{route}"), move || judge(&job)));
        }
    }
    Ok(trials)
}

fn main() {
    SUITE.play_any_role();
    gtest::run(trials().unwrap_or_else(|stop| vec![test("gpu::build", || Err(stop))]))
}
