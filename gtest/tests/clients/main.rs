//! Unmodified clients on the tree under test.

mod benchmarks;
mod evidence;
mod mpi;
mod mpi4py;
mod mpi_cases;
mod mpich_suite;
mod nixl;
mod shmem;

use std::path::PathBuf;

const MIB: u64 = 1 << 20;

/// One of the programs that these tests run.
fn program_path(name: &str) -> PathBuf {
    gtest::source_path("tests/clients/programs").join(name)
}

fn main() {
    let suites = [
        mpi_cases::trials(),
        benchmarks::trials(),
        shmem::trials(),
        nixl::trials(),
        mpi4py::trials(),
        mpich_suite::trials(),
    ];
    gtest::run(suites.into_iter().flatten().collect())
}
