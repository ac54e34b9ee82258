//! The compilers and binutils that these tests drive.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gtest::{Job, Result, Tree, peers, source_path};

pub const STRICT: [&str; 3] = ["-Wall", "-Wextra", "-Werror"];

pub fn cc() -> Result<Job> {
    Ok(Job::new(peers::program("cc", "gcc")?))
}

pub fn cxx() -> Result<Job> {
    Ok(Job::new(peers::program("c++", "g++")?))
}

/// A file of `programs/`.
pub fn program(name: &str) -> PathBuf {
    source_path("tests/abi/programs").join(name)
}

/// Builds `source` as C++ with only the headers of `tree`, runs it, and returns what it prints.
pub fn run_on_headers(source: &Path, tree: &Tree, executable: &Path) -> Result<String> {
    let compiler = cxx()?.args(["-std=gnu++17", "-I"]).arg(tree.include_dir());
    compiler.args(STRICT).arg(source).arg("-o").arg(executable).run()?;
    Ok(Job::new(executable).run()?.text)
}

/// The names that a shared library defines.
pub fn exports(library: &Path) -> Result<BTreeSet<String>> {
    let nm = Job::new(peers::program("nm", "binutils")?);
    let listing = nm.args(["--dynamic", "--defined-only", "--portability"]).arg(library).run()?;
    let symbols = listing.text.lines().filter(|line| !line.ends_with("no symbols"));
    Ok(symbols.filter_map(|line| line.split(' ').next()).map(String::from).collect())
}

/// The libraries that a shared library asks the loader for.
pub fn needs(library: &Path) -> Result<Vec<String>> {
    let objdump = Job::new(peers::program("objdump", "binutils")?);
    let headers = objdump.arg("--private-headers").arg(library).run()?;
    Ok(headers.after("NEEDED").map(String::from).collect())
}
