//! The command line.

use std::num::NonZero;

use clap::{Args, Parser};

use crate::catalog::{self, Test};
use crate::memory::Memories;

/// The most that a default warm-up runs.
const USUAL_WARM_UP: u64 = 10_000;
/// The most operations that a test may keep in flight.
const MAX_WINDOW: i64 = 1 << 16;

/// Measures latency and bandwidth between two processes. Start the server with no address, then
/// the client with the server's. The client chooses the test, and UCX_TLS the transport.
#[derive(Parser)]
#[command(name = "ucx_perftest", args_override_self = true)]
pub struct Options {
    /// The server's host name or IP address
    pub server: Option<String>,
    /// The TCP port over which the two sides set the test up
    #[arg(short, default_value_t = 13337)]
    pub port: u16,
    /// Set the test up over IPv6
    #[arg(short = '6')]
    pub ipv6: bool,
    /// Play both sides in this process
    #[arg(short, conflicts_with = "server")]
    pub loopback: bool,
    /// Run only on these CPUs, such as 0,2
    #[arg(short, value_delimiter = ',')]
    pub cpus: Vec<usize>,
    #[command(flatten)]
    pub plan: Plan,
    #[command(flatten)]
    pub style: Style,
}

/// What both sides must agree on. The server reads it from the client's command line.
#[derive(Args, Clone)]
#[command(next_help_heading = "The test")]
pub struct Plan {
    #[arg(short, value_parser = catalog::find, help = catalog::help())]
    pub test: Option<&'static Test>,
    /// Bytes in each message
    #[arg(short, default_value_t = 8)]
    pub size: usize,
    /// The memory that is sent from and, after a comma, received into: host, cuda or cuda-managed
    #[arg(short, default_value = "host", value_parser = Memories::parse)]
    pub memories: Memories,
    /// Iterations to measure
    #[arg(short = 'n', default_value = "1000000")]
    pub iterations: NonZero<u64>,
    /// Iterations to run first, unmeasured [default: a tenth of -n, up to 10000]
    #[arg(short)]
    warm_up: Option<u64>,
    /// Operations that a bandwidth test keeps in flight; 0 leaves it to the test
    #[arg(short = 'O', default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=MAX_WINDOW))]
    outstanding: u32,
    /// Receive with a mask that matches every tag
    #[arg(short = 'C')]
    pub wildcard: bool,
    /// Give the context the wake-up feature, to see what that costs
    #[arg(short = 'I')]
    pub wakeup: bool,
}

impl Plan {
    pub fn warm_up(&self) -> u64 {
        self.warm_up.unwrap_or(self.iterations.get().div_ceil(10).min(USUAL_WARM_UP))
    }

    pub fn window(&self, test: &Test) -> usize {
        test.pattern.window(NonZero::new(self.outstanding as usize))
    }
}

#[derive(Args, Clone, Copy)]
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
}

fn percentile(text: &str) -> Result<f64, &'static str> {
    let rank = text.trim().parse().ok().filter(|rank| (0.0..=100.0).contains(rank));
    rank.ok_or("expected a number from 0 to 100")
}
