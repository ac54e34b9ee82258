//! Each way of unmapping, in processes whose other inhabitants make hooks hard.

use gtest::{CProgram, Job, Result, Tree, Trial, log, peers, test};

use crate::evidence::Route;
use crate::mpi::{Launch, Mpi};
use crate::{program_path, shared_library};

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        test("unmapping::glibc", || run(alone, "cache ways")),
        test("unmapping::without_invalidation", || run(alone, "cache deafen ways")),
        test("unmapping::among_threads", || {
            (0..10).try_for_each(|_| run(alone, "cache_among_threads ways"))
        }),
        test("unmapping::sanitizer", || run(sanitized, "cache expect_no_hits")),
    ];
    for (name, file, package) in [
        ("jemalloc", "libjemalloc.so.2", "libjemalloc2"),
        ("tcmalloc", "libtcmalloc_minimal.so.4", "libtcmalloc-minimal4"),
    ] {
        let job = move |tree: &Tree| {
            Ok(alone(tree)?
                .env("LD_PRELOAD", peers::library(file, package)?)
                .env("MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0"))
        };
        trials
            .push(test(format!("unmapping::{name}"), move || run(job, "cache_among_threads ways")));
    }
    for mpi in [Mpi::OpenMpi4, Mpi::OpenMpi5] {
        for (name, reports, steps) in [
            ("patched_first", "0", "mpi_init cache ways mpi_finalize ways"),
            ("patched_last", "0", "cache mpi_init ways mpi_finalize ways"),
            ("reporting", "1", "mpi_init cache ways mpi_finalize ways"),
        ] {
            let job = move |tree: &Tree| under_open_mpi(tree, mpi, reports);
            trials.push(test(format!("unmapping::{mpi}::{name}"), move || run(job, steps)));
        }
    }
    trials
}

fn program(tree: &Tree) -> CProgram {
    CProgram::new(program_path("unmapping.c")).sources([program_path("unmapping_ways.c")]).flags([
        "-I".into(),
        tree.include_dir(),
        "-ldl".into(),
    ])
}

fn alone(tree: &Tree) -> Result<Job> {
    Ok(Job::new(program(tree).build()?).libraries(tree))
}

fn sanitized(tree: &Tree) -> Result<Job> {
    let program = program(tree).flags(["-fsanitize=address"]).build()?;
    // An older sanitizer finds its fixed addresses taken under a newer kernel's randomisation.
    let job = Job::new(peers::program("setarch", "util-linux")?).arg("-R").arg(program);
    Ok(job.libraries(tree).env("ASAN_OPTIONS", "detect_leaks=0"))
}

/// `reports` says whether Open MPI passes on what its own patches see, as external events.
fn under_open_mpi(tree: &Tree, mpi: Mpi, reports: &str) -> Result<Job> {
    let program = mpi.build("mpicc", program(tree).flags(["-DWITH_MPI"]))?;
    let launch = Launch::new(mpi, 1, Route::SharedMemory);
    launch.set("OMPI_MCA_opal_common_ucx_opal_mem_hooks", reports).job(tree, &program)
}

fn run(job: impl Fn(&Tree) -> Result<Job>, steps: &str) -> Result {
    let tree = Tree::rucx_under_test()?;
    let output =
        job(&tree)?.arg(shared_library("unmapping_data.c")?).args(steps.split(' ')).run()?;
    log::ensure_clean(&output)
}
