//! mpi4py's test suite, a module to a job. Each case must pass wherever it passes on UCX 1.22.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use gtest::{Output, Result, Stop, Tree, Trial, ensure, files_in, long_test, peers, test};

use crate::mpi::{Launch, Mpi, launches};
use crate::{MIB, evidence, program_path};

/// The modules that `make test` has time for.
const QUICK: [&str; 9] = [
    "test_p2p_buf",
    "test_p2p_buf_matched",
    "test_p2p_obj",
    "test_p2p_obj_matched",
    "test_cco_buf",
    "test_cco_nb_buf",
    "test_cco_obj",
    "test_cco_vec",
    "test_rma",
];

pub fn trials() -> Vec<Trial> {
    let modules = match test_dir() {
        Ok(dir) => files_in(&dir, "py"),
        Err(stop) => return vec![test("mpi4py", || Err(stop))],
    };
    let modules = modules.iter().filter_map(|file| file.file_stem()?.to_str());
    let mut trials = Vec::new();
    for module in modules.filter(|module| module.starts_with("test_")) {
        for launch in launches(&[Mpi::OpenMpi5, Mpi::Mpich5], &[2, 3]) {
            let trial = if launch.ranks == 2 && QUICK.contains(&module) { test } else { long_test };
            let module = module.to_owned();
            trials.push(trial(format!("mpi4py::{module}::{launch}"), move || {
                judge(&launch, &module)
            }));
        }
    }
    trials
}

fn test_dir() -> Result<PathBuf> {
    Ok(peers::fetched("mpi4py")?.join("test"))
}

fn judge(launch: &Launch, module: &str) -> Result {
    let tree = Tree::under_test()?;
    let ours = run(&tree, launch, module)?;
    if is_flawless(launch, &ours) {
        if passed(&ours).is_empty() {
            return Err(Stop::Skipped("mpi4py skips all its cases here".into()));
        }
        return launch.ensure_used(&tree, &ours, MIB);
    }

    let ucx = peers::reference_ucx()?;
    if ucx.prefix() != tree.prefix() {
        let theirs = run(&ucx, launch, module)?;
        let lost: Vec<_> = passed(&theirs).difference(&passed(&ours)).copied().collect();
        ensure!(lost.is_empty(), "these pass only on UCX, as rank and case: {lost:?}\n{ours}");
        ensure!(!is_flawless(launch, &theirs), "the job ends well only on UCX\n{ours}");
    }
    Err(evidence::fails_on_ucx())
}

fn run(tree: &Tree, launch: &Launch, module: &str) -> Result<Output> {
    let launch = if module == "test_spawn" { &launch.clone().may_spawn() } else { launch };
    let job = launch.job(tree, &launch.mpi.tool("python")?)?;
    let job = job.arg("-B").arg(program_path("mpi4py_cases.py")).arg(test_dir()?).arg(module);
    job.time_limit(Duration::from_secs(600)).output()
}

fn is_flawless(launch: &Launch, output: &Output) -> bool {
    let ranks_ok = output.after("finished:").filter(|&verdict| verdict == "ok").count();
    output.code == Some(0) && ranks_ok == launch.ranks as usize
}

fn passed(output: &Output) -> BTreeSet<&str> {
    output.after("passed:").collect()
}
