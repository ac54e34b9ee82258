//! OpenSHMEM over Open MPI's `spml/ucx`, which has no other way between processes.

use gtest::{CProgram, Result, Tree, Trial, guest_test, test};

use crate::evidence::Route;
use crate::mpi::{Launch, Mpi, launches};
use crate::{evidence, program_path};

pub fn trials() -> Vec<Trial> {
    let trial = |launch| test(format!("shmem::{launch}"), move || run(launch));
    let in_guest = Route::RDMA.map(|route| {
        let launch = Launch::new(Mpi::OpenMpi5, 2, route);
        guest_test(format!("shmem::{launch}"), false, move || run(launch))
    });
    launches(&[Mpi::OpenMpi5], &[2, 4]).into_iter().map(trial).chain(in_guest).collect()
}

fn run(launch: Launch) -> Result {
    let tree = Tree::under_test()?;
    let program = launch.mpi.build("oshcc", CProgram::new(program_path("shmem_cases.c")))?;
    let launch = launch.launcher("oshrun").set("OMPI_MCA_spml", "ucx");
    let route = launch.route;
    let output = launch.set("SHMEM_SYMMETRIC_SIZE", "32M").job(&tree, &program)?.run()?;
    evidence::ensure_quiet(&tree, &output)?;
    if Route::RDMA.contains(&route) {
        evidence::ensure_carried(&tree, &output, route, crate::MIB)?;
    }
    evidence::ensure_loaded(&tree, &output)
}
