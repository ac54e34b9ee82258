//! The twin of the C benchmark's tag tests: the same traffic and timing, through the Rust API.

mod measure;
mod payload;
mod side;
mod tag;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use crate::side::Side;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Test {
    /// Half the round trip of a tagged message
    #[value(name = "tag_lat")]
    Latency,
    /// Tagged messages a second, in acknowledged windows of 32
    #[value(name = "tag_rate")]
    Rate,
    /// The same in bytes; large messages get a smaller window
    #[value(name = "tag_bw")]
    Bandwidth,
}

/// Starts two processes, pinned to the first two cores that taskset allows.
#[derive(Parser)]
struct Options {
    test: Test,
    /// Message sizes, up to 1 GiB
    #[arg(required = true, value_parser = clap::value_parser!(u32).range(..=1 << 30))]
    bytes: Vec<u32>,
    /// The sender writes each message, and the receiver reads it
    #[arg(long)]
    touch: bool,
    /// Time spent measuring each size
    #[arg(long, default_value_t = 0.1, value_parser = parse_seconds)]
    seconds: f64,
    /// Makes this the second process
    #[arg(long, hide = true)]
    second_on_cpu: Option<usize>,
}

fn parse_seconds(text: &str) -> std::result::Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0 && seconds <= 600.0);
    seconds.ok_or("expected a number above 0 and up to 600")
}

fn run(options: &Options) -> Result {
    let side = options.second_on_cpu.map_or_else(Side::first, Side::second)?;
    for &size in &options.bytes {
        let (value, unit) = measure::figure(&side, options, size as usize)?;
        if side.is_first() {
            let transports = side.transports();
            println!("size={size}\tvalue={value}\tunit={unit}\ttransport={transports}");
        }
    }
    side.finish()
}

fn main() -> ExitCode {
    let outcome = run(&Options::parse()).inspect_err(|error| eprintln!("bench-rust: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
