//! Starting ranks that send everything through UCX's API.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::thread::available_parallelism;

pub use gtest::mpi::Mpi;
use gtest::mpi::{MPICH_ON_UCX, OPEN_MPI_ON_UCX};
use gtest::{Job, Output, Result, Tree, peers};

use crate::evidence::{self, Route, Settings};
use crate::{program_path, shared_library};

/// Windows go through UCX too, and ranks that wait give their core to the others.
fn settings(mpi: Mpi) -> Vec<(&'static str, &'static str)> {
    if mpi.is_open_mpi() {
        let more = [("OMPI_MCA_osc", "ucx"), ("OMPI_MCA_mpi_yield_when_idle", "1")];
        [OPEN_MPI_ON_UCX, &more].concat()
    } else {
        let more = [
            ("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1"),
            ("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "64"),
        ];
        [MPICH_ON_UCX, &more].concat()
    }
}

/// How to start the ranks of a job.
#[derive(Clone)]
pub struct Launch {
    pub mpi: Mpi,
    pub ranks: u32,
    pub route: Route,
    launcher: &'static str,
    on_two_hosts: bool,
    may_spawn: bool,
    unshared: &'static [&'static str],
    settings: Settings,
}

impl Launch {
    pub fn new(mpi: Mpi, ranks: u32, route: Route) -> Self {
        let defaults = settings(mpi).into_iter().map(|(name, value)| (name, value.into()));
        let settings = defaults.chain(route.setting()).collect();
        Self {
            mpi,
            ranks,
            route,
            launcher: "mpiexec",
            on_two_hosts: false,
            may_spawn: false,
            unshared: &[],
            settings,
        }
    }

    pub fn launcher(self, launcher: &'static str) -> Self {
        Self { launcher, ..self }
    }

    /// Puts the second half of the ranks on another host.
    pub fn on_two_hosts(self) -> Self {
        Self { on_two_hosts: true, ..self }
    }

    /// Starts each rank under `unshare` with these options.
    pub fn unshared(self, unshared: &'static [&'static str]) -> Self {
        Self { unshared, ..self }
    }

    /// Open MPI gives `-x` only to the first ranks. Those that they spawn get the launcher's own
    /// environment, so the settings go there.
    pub fn may_spawn(self) -> Self {
        Self { may_spawn: true, ..self }
    }

    /// Sets a variable for the ranks, in place of any earlier value.
    pub fn set(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.settings.retain(|(earlier, _)| *earlier != name);
        self.settings.push((name, value.as_ref().into()));
        self
    }

    /// The job that runs `program` on `tree`. Further arguments go to the program.
    pub fn job(&self, tree: &Tree, program: &Path) -> Result<Job> {
        let launcher = self.mpi.tool(self.launcher)?;
        let mut job = if self.on_two_hosts {
            self.spread(Job::new(program_path("two-hosts")).arg(launcher))
        } else {
            Job::new(launcher)
        };
        if Route::RDMA.contains(&self.route) {
            job = job.in_guest();
        }
        job = job.args(self.mpi.launcher_options());
        let for_tree = evidence::traffic_log(tree).into_iter();
        let for_tree = for_tree.chain([("LD_PRELOAD", self.preload(tree)?)]);
        for (name, value) in self.settings.iter().cloned().chain(for_tree) {
            job = if self.mpi.is_open_mpi() && self.may_spawn {
                job.env(name, value)
            } else if self.mpi.is_open_mpi() {
                job.arg("-x").arg([name.into(), value].join("=".as_ref()))
            } else {
                job.args(["-genv", name]).arg(value)
            };
        }
        job = job.args(["-n", &self.ranks.to_string()]);
        if !self.unshared.is_empty() {
            job = job.arg(peers::program("unshare", "util-linux")?).args(self.unshared);
        }
        Ok(job.arg(program))
    }

    /// Fails unless the job ran on `tree`, which sent at least this many bytes by our route.
    pub fn ensure_used(&self, tree: &Tree, output: &Output, bytes: u64) -> Result {
        evidence::ensure_loaded(tree, output)?;
        evidence::ensure_carried(tree, output, self.route, bytes)
    }

    fn preload(&self, tree: &Tree) -> Result<OsString> {
        let libraries = evidence::preload(tree)?;
        // MPICH 4 has no setting for this, and would pay a time slice for each message.
        if self.mpi == Mpi::Mpich4 && self.ranks as usize > available_parallelism()?.get() {
            return Ok([shared_library("yield.c")?, libraries].join(":".as_ref()));
        }
        Ok(libraries)
    }

    fn spread(&self, launcher: Job) -> Job {
        let options = self.mpi.remote_shell_option();
        let hosts = format!("near:{half},far:{half}", half = self.ranks / 2);
        launcher.args(options).arg(program_path("far-shell")).args(["-host", &hosts])
    }
}

/// The part of a test's name that tells its launches apart.
impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}::np{}", self.mpi, self.route, self.ranks)
    }
}

/// Each of these MPIs with each of these numbers of ranks, by both routes.
pub fn launches(mpis: &[Mpi], ranks: &[u32]) -> Vec<Launch> {
    let mut all = Vec::new();
    for &mpi in mpis {
        for route in Route::BOTH {
            all.extend(ranks.iter().map(|&ranks| Launch::new(mpi, ranks, route)));
        }
    }
    all
}
