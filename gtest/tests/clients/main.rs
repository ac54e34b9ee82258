//! Unmodified clients on the tree under test.

mod benchmarks;
mod cgo;
mod evidence;
mod mpi;
mod mpi4py;
mod mpi_cases;
mod mpich_suite;
mod nixl;
mod rdma;
mod shmem;
mod unmapping;

use std::ffi::OsString;
use std::path::PathBuf;

use gtest::{CProgram, Result};

const MIB: u64 = 1 << 20;

/// One of the programs that these tests run.
fn program_path(name: &str) -> PathBuf {
    gtest::source_path("tests/clients/programs").join(name)
}

/// Builds one of the programs as a library to preload.
fn shared_library(name: &str) -> Result<OsString> {
    Ok(CProgram::new(program_path(name)).flags(["-shared", "-fPIC", "-ldl"]).build()?.into())
}

fn main() {
    let suites = [
        mpi_cases::trials(),
        benchmarks::trials(),
        shmem::trials(),
        rdma::trials(),
        nixl::trials(),
        cgo::trials(),
        mpi4py::trials(),
        mpich_suite::trials(),
        unmapping::trials(),
    ];
    gtest::run(suites.into_iter().flatten().collect())
}
