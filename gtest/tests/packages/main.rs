//! rucx as it is shipped: its packages, `rucx-run` under each MPI, its git URL and its profiles.

mod archives;
mod git;
mod mpi;
mod profiles;

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use gtest::{Output, Result, ensure, log};

/// A client's script that sends [`TRANSFERRED`] bytes to a server that it starts.
const TRANSFER: &str = "ucx_perftest | {
    read -r _
    UCX_LOG_LEVEL=info ucx_perftest 127.0.0.1 -t tag_bw -s 100000 -n 50 -w 1 && cat
}";
const TRANSFERRED: u64 = 50 * 100_000;

/// Only rucx logs its traffic in this way, so this also shows that UCX did not do the work.
fn ensure_sent(output: &Output, lane: &str, at_least: u64) -> Result {
    let sent = log::bytes_sent(&output.text).get(lane).copied().unwrap_or(0);
    ensure!(sent >= at_least, "{sent} bytes, and not {at_least}, went over {lane}\n{output}");
    log::ensure_clean(output)
}

fn checkout() -> PathBuf {
    gtest::source_path("..")
}

/// A folder outside the checkout, which goes when this is dropped.
struct Outside(PathBuf);

impl Outside {
    fn new(name: &str) -> Result<Self> {
        // Each job has a /dev/shm of its own.
        let base = Some(env::temp_dir()).filter(|base| !base.starts_with("/dev/shm"));
        let base = base.unwrap_or_else(|| "/tmp".into()).canonicalize()?;
        let folder = base.join(format!("rucx-{name}-{}-{:x}", process::id(), ucs::random::u64()));
        fs::create_dir(&folder)?;
        Ok(Self(folder))
    }

    fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

fn main() {
    let suites = [archives::trials(), mpi::trials(), git::trials(), profiles::trials()];
    gtest::run(suites.into_iter().flatten().collect())
}
