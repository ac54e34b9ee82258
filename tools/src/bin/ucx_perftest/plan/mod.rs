//! What one test is to do: the flags that both sides must agree on, and that a batch line may give.

mod review;
mod values;

use std::ops::Range;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};

pub use self::values::{Layout, Layouts, Memories, Sizes, Sweep, Threads};
use crate::catalog::{self, Action, Layer, Pattern, Test};

const USUAL_ITERATIONS: u64 = 1_000_000;
/// The most that a default warm-up runs.
const USUAL_WARM_UP: u64 = 10_000;
const USUAL_CREDIT: u32 = 127;
/// The most operations that a test may keep in flight.
const MAX_WINDOW: i64 = 1 << 16;

const UCT: &str = "UCT tests";
const UCP: &str = "UCP tests, whose transports UCX_TLS and UCX_NET_DEVICES choose";
const IDLE: &str = "Accepted, with a note that they have no effect";

#[derive(Args, Clone)]
#[command(next_help_heading = "The test")]
pub struct Plan {
    #[arg(short, value_parser = catalog::parser(), help = catalog::help())]
    #[arg(ignore_case = true, hide_possible_values = true)]
    test: Option<&'static Test>,
    /// Bytes in each message, or in each of its parts: 64k, or 16,48,1k, or 1k:16 for 16 equal parts
    #[arg(short, default_value = "8", value_parser = Sizes::parse)]
    sizes: Sizes,
    /// Bytes from the start of one part to the start of the next; 0 leaves no gaps
    #[arg(short = 'i', default_value = "0", value_parser = values::bytes)]
    stride: usize,
    /// How data is handed over. UCP: contig or iov, and after a comma the same for receives.
    /// UCT: short, shortiov, bcopy or zcopy [default: contig or short]
    #[arg(short = 'D', value_name = "LAYOUT", value_parser = Layouts::parse)]
    layouts: Option<Layouts>,
    /// The memory that is sent from and, after a comma, received into: host, cuda or cuda-managed
    #[arg(short, default_value = "host", value_parser = Memories::parse)]
    pub memories: Memories,
    /// Iterations to measure; 0 goes on until interrupted [default: 1000000, fewer in a sweep]
    #[arg(short = 'n')]
    pub iterations: Option<u64>,
    /// Iterations to run first, unmeasured [default: a tenth of -n, up to 10000]
    #[arg(short)]
    warm_up: Option<u64>,
    /// Operations to keep in flight; 0 leaves it to the test
    #[arg(short = 'O', default_value_t = 0, value_parser = value_parser!(u32).range(..=MAX_WINDOW))]
    outstanding: u32,
    /// Bytes of an active message's header. UCT counts them in -s [default: UCP 0, UCT 8]
    #[arg(short = 'H', value_parser = values::bytes)]
    header: Option<usize>,
    /// Let an active message's handler copy it into a buffer
    #[arg(short = 'y')]
    pub copy_out: bool,
    /// In puts, gets and atomics, let the target call no progress
    #[arg(short = 'o')]
    pub unattended: bool,
    /// Give each message its own bytes and check them, which spoils the figures
    #[arg(long)]
    pub verify: bool,

    /// The transport, as `ucx_info -d` lists it
    #[arg(short = 'x', help_heading = UCT)]
    pub transport: Option<String>,
    /// Its device, if it has several. A server may name its own
    #[arg(short, help_heading = UCT)]
    pub device: Option<String>,
    /// Active messages that may be sent before the receiver acknowledges them [default: 127]
    #[arg(short = 'W', value_parser = value_parser!(u32).range(1..), help_heading = UCT)]
    credit: Option<u32>,

    /// Threads on each side, each with a worker of its own
    #[arg(short = 'T', default_value = "1", value_parser = Threads::parse, help_heading = UCP)]
    pub threads: Threads,
    /// The workers' thread mode. Only multi takes a lock
    #[arg(short = 'M', value_name = "MODE", ignore_case = true, help_heading = UCP)]
    pub thread_mode: Option<ThreadMode>,
    /// Receive with a mask that matches every tag
    #[arg(short = 'C', help_heading = UCP)]
    pub wildcard: bool,
    /// Probe until a tagged message has come, and only then receive it
    #[arg(short = 'U', help_heading = UCP)]
    pub unexpected: bool,
    /// Whether a stream is received into a buffer, or taken in the worker's
    #[arg(short = 'r', value_name = "MODE", ignore_case = true, help_heading = UCP)]
    pub stream_mode: Option<StreamMode>,
    /// How to wait. sleep implies -I
    #[arg(short = 'E', value_name = "MODE", ignore_case = true, help_heading = UCP)]
    wait_mode: Option<WaitMode>,
    /// Give the context the wake-up feature, to see what that costs
    #[arg(short = 'I', help_heading = UCP)]
    pub wakeup: bool,
    /// Give the endpoints an error handler, to see what that costs
    #[arg(short = 'e', help_heading = UCP)]
    pub error_handler: bool,

    /// Pass memory handles
    #[arg(short = 'z', help_heading = IDLE)]
    preregistered: bool,
    /// Register memory lazily
    #[arg(short = 'B', help_heading = IDLE)]
    lazy: bool,
    /// The kind of background progress
    #[arg(short = 'A', value_name = "MODE", help_heading = IDLE, ignore_case = true)]
    #[arg(value_parser = ["thread", "thread_spinlock", "thread_mutex", "signal"])]
    background: Option<String>,
    /// For -a: which GPU threads cooperate
    #[arg(short = 'L', value_name = "LEVEL", help_heading = IDLE)]
    kernel_level: Option<String>,
    /// For -a: iterations between two acknowledgements
    #[arg(short = 'F', value_name = "COUNT", help_heading = IDLE)]
    kernel_window: Option<u32>,
    /// For -a: the choice of channels
    #[arg(short = 'Y', value_name = "MODE", help_heading = IDLE)]
    kernel_channels: Option<String>,
    /// Start the operations from a GPU's kernel
    #[arg(short, value_name = "DEVICE", help_heading = "Refused")]
    accelerator: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ThreadMode {
    Single,
    Serialized,
    Multi,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum StreamMode {
    Recv,
    RecvData,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum WaitMode {
    Poll,
    Sleep,
}

/// A plan that names its test.
#[derive(Clone)]
pub struct Run {
    pub test: &'static Test,
    plan: Plan,
}

impl std::ops::Deref for Run {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl Plan {
    pub fn into_run(self) -> Result<Run> {
        let test =
            self.test.with_context(|| format!("choose a test with -t: {}", catalog::names()));
        Ok(Run { test: test?, plan: self })
    }
}

impl Run {
    pub fn size(&self) -> usize {
        self.sizes.total
    }

    pub fn iterations(&self) -> u64 {
        match self.iterations {
            Some(0) => u64::MAX,
            given => given.unwrap_or(USUAL_ITERATIONS),
        }
    }

    pub fn warm_up(&self) -> u64 {
        let wanted = self.warm_up.unwrap_or(self.iterations().div_ceil(10).min(USUAL_WARM_UP));
        // Connecting may need the target's progress.
        wanted.max(self.is_unattended().into())
    }

    pub fn window(&self) -> usize {
        match self.outstanding {
            given @ 1.. if self.test.pattern != Pattern::PingPong => given as usize,
            _ => self.test.window,
        }
    }

    pub fn credit(&self) -> u64 {
        self.credit.unwrap_or(USUAL_CREDIT).into()
    }

    pub fn header(&self) -> usize {
        self.header.unwrap_or(if self.is_ucp() { 0 } else { size_of::<u64>() })
    }

    pub fn is_ucp(&self) -> bool {
        self.test.layer == Layer::Ucp
    }

    pub fn is_unattended(&self) -> bool {
        self.unattended && self.test.action.is_one_sided()
    }

    pub fn thread_count(&self) -> usize {
        if self.is_ucp() { self.threads.count } else { 1 }
    }

    /// Nothing wakes a worker for a store into its memory.
    pub fn sleeps(&self) -> bool {
        let polls_memory =
            self.test.action == Action::Put && self.test.pattern == Pattern::PingPong;
        self.wait_mode == Some(WaitMode::Sleep) && self.is_ucp() && !polls_memory
    }

    pub fn layouts(&self) -> Layouts {
        let usual = if self.is_ucp() { Layout::Contig } else { Layout::Short };
        let given = self.layouts.filter(|given| given.send.layer() == self.test.layer);
        given.unwrap_or(Layouts { send: usual, receive: usual })
    }

    /// Where a message's parts lie in a buffer with this layout.
    pub fn parts(&self, layout: Layout) -> Vec<Range<usize>> {
        if !layout.has_parts() {
            return std::iter::once(0..self.size()).collect();
        }
        let place = |next: &mut usize, &length: &usize| {
            let start = std::mem::replace(next, *next + length.max(self.stride));
            Some(start..start + length)
        };
        self.sizes.parts.iter().scan(0, place).collect()
    }
}
