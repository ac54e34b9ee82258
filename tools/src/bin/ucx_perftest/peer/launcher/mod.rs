//! Two ranks of `mpirun` or `srun`, which find each other without MPI. Rank 0 is the server.

mod pmi;
mod pmix;
mod slurm;

use std::env;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Control, Door, network};
use crate::options::Options;

/// How much later than the one rank the other may start.
const PATIENCE: Duration = Duration::from_secs(60);
/// Under which the launcher keeps the server's `PORT:HOST`.
const KEY: &str = "rucx-perftest";

/// The variables that hold the rank and the number of ranks. An `mpirun` inside a Slurm job leaves
/// Slurm's in place, so those come last.
const VARIABLES: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

pub struct Launch {
    rank: u32,
}

fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.trim().parse().ok()
}

impl Launch {
    /// A rank that is alone in its job is a server or a client as any other process is.
    pub fn detect() -> Result<Option<Self>> {
        let found = VARIABLES.iter().find_map(|(rank, size)| number(rank).zip(number(size)));
        let Some((rank, size @ 2..)) = found else { return Ok(None) };
        ensure!(size == 2, "a test needs two ranks, and this job has {size}");
        Ok(Some(Self { rank }))
    }

    pub fn is_server(&self) -> bool {
        self.rank == 0
    }

    /// An address on the client's command line replaces the name of the server's host.
    pub fn meet(&self, options: &Options) -> Result<Control> {
        let board = Board::detect();
        if self.is_server() {
            let port = if board.is_some() { options.port.unwrap_or(0) } else { options.port() };
            let door = Door::open(port, options.ipv6)?;
            let notice = format!("{}:{}", door.port()?, ucs::system::host_name());
            board.map(|board| board.share(Some(&notice))).transpose()?;
            return door.admit(Some(PATIENCE));
        }
        let (port, host) = match board {
            Some(board) => {
                let notice = board.share(None)?;
                let parsed = notice
                    .split_once(':')
                    .and_then(|(port, host)| Some((port.parse().ok()?, host)));
                let (port, host) = parsed.with_context(|| format!("rank 0 has said {notice:?}"))?;
                (port, Some(host.to_owned()))
            }
            None => (options.port(), slurm::first_host()),
        };
        let is_here = |host: &str| host == ucs::system::host_name();
        let loopback = if options.ipv6 { "::1" } else { "127.0.0.1" };
        let host = host.as_deref().map(|host| if is_here(host) { loopback } else { host });
        let host = options.server.as_deref().or(host).context(
            "the launcher offers no PMI or PMIx, and lists no hosts: name the host of rank 0",
        )?;
        // Without a board, nothing says when the server listens.
        let deadline = Instant::now() + if board.is_some() { Duration::ZERO } else { PATIENCE };
        loop {
            match network::reach(host, port, options.ipv6) {
                Ok((stream, peer)) => return network::establish(stream, peer),
                Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(50)),
                Err(error) => return Err(error.context("rank 1 cannot reach rank 0; an address on the command line names another way to its host")),
            }
        }
    }
}

/// Where a launcher lets one rank leave a notice for the other.
#[derive(Clone, Copy)]
enum Board {
    Pmi(u32),
    Pmix,
}

impl Board {
    /// Of an `mpirun` and the `srun` that has started it, the inner one counts.
    fn detect() -> Option<Self> {
        let pmi = number("PMI_FD").map(Self::Pmi);
        let pmix = number("PMIX_RANK").map(|_| Self::Pmix);
        if number(VARIABLES[0].0).is_some() { pmix } else { pmi.or(pmix) }
    }

    /// Both ranks call this, and rank 0 has the notice. Returns it.
    fn share(self, notice: Option<&str>) -> Result<String> {
        match self {
            Self::Pmi(fd) => pmi::share(fd, KEY, notice).context("cannot use the launcher's PMI"),
            Self::Pmix => pmix::share(KEY, notice).context("cannot use the launcher's PMIx"),
        }
    }
}
