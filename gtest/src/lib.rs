//! The harness for tests that use rucx as its users do: installed, and from other processes.
//!
//! A test finds the [`Tree`] under test and its [`peers`], builds a [`CProgram`], and runs it as
//! a [`Job`] in namespaces of its own. `docs/testing.md` describes the suites.

mod cc;
pub mod conformance;
pub mod doubles;
pub mod gpu;
mod guest;
mod job;
pub mod log;
pub mod mpi;
pub mod peers;
mod tree;
mod trial;

use std::env;
use std::path::{Path, PathBuf};

pub use cc::CProgram;
pub use job::{Job, Output};
pub use libtest_mimic::Trial;
pub use tree::Tree;
pub use trial::{Result, Stop, guest_test, long_test, run, test, wants_long_tests};

/// A path below `gtest/`.
pub fn source_path(relative: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A folder below `target/gtest/` that is kept between runs. It is made if it is missing.
pub fn work_dir(name: &str) -> Result<PathBuf> {
    let dir = target_dir().join("gtest").join(name);
    std::fs::create_dir_all(&dir)?;
    Ok(dir)
}

/// As [`work_dir`], but empty.
pub fn fresh_dir(name: &str) -> Result<PathBuf> {
    std::fs::remove_dir_all(work_dir(name)?)?;
    work_dir(name)
}

/// The files of `dir` with this extension, sorted. A missing folder has none.
pub fn files_in(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    files
}

/// Where Cargo builds the workspace.
pub fn target_dir() -> PathBuf {
    from_root(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Cargo starts tests in `gtest/`, but people type paths from the top of the repository.
fn from_root(path: impl AsRef<Path>) -> PathBuf {
    source_path("").parent().expect("gtest is inside the workspace").join(path)
}
