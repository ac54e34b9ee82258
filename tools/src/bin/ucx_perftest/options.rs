//! The command line.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, Parser};

use crate::plan::{Plan, Sweep};

const USUAL_PORT: u16 = 13337;

/// Measures latency and bandwidth between two processes. Start the server with no address and then
/// the client with the server's, or start both with --local, mpirun or srun. The client chooses
/// the tests.
#[derive(Parser)]
#[command(name = "ucx_perftest", args_override_self = true)]
pub struct Options {
    /// The server's host name or IP address
    pub server: Option<String>,
    /// The TCP port over which the two sides set the tests up [default: 13337]
    #[arg(short)]
    pub port: Option<u16>,
    /// Set the tests up over IPv6
    #[arg(short = '6')]
    pub ipv6: bool,
    /// Play both sides in this process
    #[arg(short, conflicts_with = "server")]
    pub loopback: bool,
    /// Start the server too, as a second process on this host
    #[arg(long, conflicts_with_all = ["server", "loopback"])]
    pub local: bool,
    /// Serve the process that has started this one, over the standard input
    #[arg(long, hide = true)]
    pub serve_parent: bool,
    /// Run only on these CPUs, such as 0,2. Threads get one each, and --local gives each side half
    #[arg(short, value_delimiter = ',')]
    pub cpus: Vec<usize>,
    /// Run each line of this file: a name, then flags of a test. Several files multiply
    #[arg(short, value_name = "FILE")]
    pub batches: Vec<PathBuf>,
    /// Run each test at sizes that double from FROM to TO, such as 8:4M, in place of -s
    #[arg(long, value_name = "FROM:TO", value_parser = Sweep::parse)]
    pub sweep: Option<Sweep>,
    /// Measure this host's costs for the choice of protocols, and write them as settings
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "ucx.conf")]
    #[arg(conflicts_with_all = ["server", "loopback", "batches", "sweep", "test", "json", "svg"])]
    pub calibrate: Option<PathBuf>,
    #[command(flatten)]
    pub plan: Plan,
    #[command(flatten)]
    pub style: Style,
    #[command(flatten)]
    absent: Absent,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct Style {
    /// Print the final figures only
    #[arg(short)]
    pub final_only: bool,
    /// Print comma-separated values
    #[arg(short = 'v')]
    pub csv: bool,
    /// Group the digits of large numbers
    #[arg(short = 'N')]
    pub grouped: bool,
    /// The percentile of the iterations' times to show
    #[arg(short = 'R', default_value_t = 50.0, value_parser = percentile)]
    pub rank: f64,
    /// Add the transports that were used to the final figures
    #[arg(short = 'X')]
    pub extra: bool,
    /// Print no notes and no errors. The exit status still tells of a failure
    #[arg(short)]
    pub quiet: bool,
    /// Add the least and the greatest time, and the 50th to 99.9th percentiles
    #[arg(long)]
    pub percentiles: bool,
    /// Show how far a test has come, even if the standard error is no terminal
    #[arg(long)]
    pub progress: bool,
    /// Write the results as JSON. With -, they replace the table
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Plot time and bandwidth by size. With -, the plot replaces the table
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
    /// Let --json, --svg and --calibrate replace a file
    #[arg(long)]
    pub force: bool,
}

/// UCX's other ways to set a test up.
#[derive(Args)]
#[command(next_help_heading = "Refused")]
struct Absent {
    /// Set the tests up over InfiniBand's management datagrams
    #[arg(short = 'K', value_name = "CA:PORT")]
    management_port: Option<String>,
    /// Hand the operations to a daemon here
    #[arg(short = 'g', long, value_name = "ADDRESS")]
    daemon_local: Option<String>,
    /// Hand the operations to a daemon at the server
    #[arg(short = 'G', long, value_name = "ADDRESS")]
    daemon_remote: Option<String>,
}

impl Options {
    pub fn port(&self) -> u16 {
        self.port.unwrap_or(USUAL_PORT)
    }

    /// Whether the standard output is to hold what is otherwise a file.
    pub fn prints_a_file(&self) -> bool {
        let files = [&self.style.json, &self.style.svg, &self.calibrate];
        files.into_iter().flatten().any(|path| path.as_os_str() == "-")
    }

    pub fn refuse_what_is_absent(&self) -> Result<()> {
        let Absent { management_port, daemon_local, daemon_remote } = &self.absent;
        let server = self.server.as_deref().unwrap_or_default();
        if management_port.is_some() || server.starts_with("lid:") || server.starts_with("guid:") {
            bail!(
                "rucx cannot set a test up over management datagrams (-K, lid:, guid:): \
                 name the server's host, which any IP network may reach"
            );
        }
        if daemon_local.is_some() || daemon_remote.is_some() {
            bail!("rucx has no daemon to hand operations to (-g, -G)");
        }
        Ok(())
    }
}

fn percentile(text: &str) -> Result<f64, &'static str> {
    let rank = text.trim().parse().ok().filter(|rank| (0.0..=100.0).contains(rank));
    rank.ok_or("expected a number from 0 to 100")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_flags_do_not_clash() {
        super::Options::command().debug_assert();
    }
}
