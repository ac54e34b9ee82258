//! `--calibrate`: measures what [`ucs::Speeds`] would otherwise estimate from the CPU's clock.

use std::fmt::Write as _;
use std::hint::black_box;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rucx::config::Config;
use rucx::transport::IfaceAttr;
use ucs::Speeds;

use crate::agenda::Item;
use crate::meter::Outcome;
use crate::options::Options;
use crate::output::Destination;
use crate::output::table::MEBIBYTE;
use crate::peer::{Lost, Twin};
use crate::session::Client;
use crate::{affinity, payload, uct};

/// Raised when a line of the file goes or changes its meaning.
const FORMAT_VERSION: u32 = 1;
/// Each figure is the best of these, since other work on the host only ever adds time.
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_millis(40);
/// Enough iterations to tell how many fill a round.
const TRIAL: u64 = 10;
const MAX_ITERATIONS: u64 = 200_000;

enum Cost {
    Seconds(f64),
    BytesPerSecond(f64),
}

/// Two settings that one transport's tests give.
type Pair = [(&'static str, &'static str); 2];

const SHARED_MEMORY: Pair = [
    ("MM_LATENCY", "A short message from core to core"),
    ("MM_BW", "A stream of messages through shared memory"),
];
const KERNEL_COPY: Pair = [
    ("CMA_OVERHEAD", "The kernel's shortest copy between two processes"),
    ("CMA_BW", "The kernel's long copies"),
];

pub fn run(options: &Options, path: &Path, out: &mut dyn Write) -> Result<()> {
    let destination = Destination::new(path, options.style.force)?;
    let cores = affinity::two_cores()?;
    let cores = cores.context("calibrating needs two CPUs, and this process may use only one")?;
    let (twin, cpus) = Twin::start(&cores)?;
    let client = Client { control: Some(&twin.control), cpus, rank: options.style.rank };
    let cache = Speeds::read(&Config::from_env(None))?.own_cache;

    let mut text = format!(
        "# Costs for the choice of protocols, in format {FORMAT_VERSION}.\n\
         # ucx_perftest --calibrate of rucx {} measured them on {:?}.\n",
        env!("CARGO_PKG_VERSION"),
        ucs::system::host_name()
    );
    write_setting(&mut text, ("BCOPY_BW", "One core's copies within its cache"), copy(cache)?)?;
    let shared = shared_memory(&client, "posix").or_else(|_| shared_memory(&client, "sysv"));
    for (settings, costs) in [(SHARED_MEMORY, shared), (KERNEL_COPY, kernel_copy(&client, cache))] {
        match costs {
            Ok(costs) => {
                for (setting, cost) in settings.into_iter().zip(costs) {
                    write_setting(&mut text, setting, cost)?;
                }
            }
            Err(error) if error.is::<Lost>() => return Err(error),
            Err(error) => {
                let ([(first, _), (second, _)], why) = (settings, format!("{error:#}"));
                let why = why.replace(char::is_control, " ");
                writeln!(text, "\n# UCX_{first} and UCX_{second} are not measured: {why}")?;
            }
        }
    }
    client.finish()?;
    destination.write(out, &text)?;
    if !destination.is_output() {
        writeln!(out, "{text}\nWrote {}", path.display())?;
    }
    Ok(())
}

/// No value is written as zero.
fn write_setting(text: &mut String, (name, what): (&str, &str), cost: Cost) -> std::fmt::Result {
    let (number, unit) = match cost {
        Cost::Seconds(time) => (time * 1e9, "ns"),
        Cost::BytesPerSecond(rate) => (rate / MEBIBYTE, "MBps"),
    };
    writeln!(text, "\n# {what}\nUCX_{name}={:.0}{unit}", number.max(1.0))
}

fn copy(cache: usize) -> Result<Cost> {
    // The two fill half of the cache.
    let (from, mut to) = (payload::filler(cache / 4)?, payload::filler(cache / 4)?);
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < ROUND || times.is_empty() {
        let before = Instant::now();
        ucs::copy::bytes(black_box(&mut to), black_box(&from));
        times.push(before.elapsed());
    }
    times.sort_unstable();
    Ok(Cost::BytesPerSecond(from.len() as f64 / times[times.len() / 2].as_secs_f64()))
}

fn shared_memory(client: &Client<'_>, transport: &str) -> Result<[Cost; 2]> {
    let IfaceAttr { cost, max_packed, .. } = *uct::open(transport, None)?.attr();
    let one_way = best(client, &format!("-x {transport} -t am_lat"), median)?;
    let stream = format!("-x {transport} -t am_bw -D bcopy -y -s {max_packed}");
    let each = best(client, &stream, |outcome| outcome.figures.overall)?;
    // Selection adds the sender's overhead to the latency.
    let latency = (one_way - cost.overhead).max(one_way / 2.0);
    Ok([Cost::Seconds(latency), Cost::BytesPerSecond(max_packed as f64 / each)])
}

/// A large message is copied a cache at a time.
fn kernel_copy(client: &Client<'_>, cache: usize) -> Result<[Cost; 2]> {
    let [short, long] =
        [1, cache].map(|size| best(client, &format!("-x cma -t get -D zcopy -s {size}"), median));
    let (short, long) = (short?, long?);
    Ok([Cost::Seconds(short), Cost::BytesPerSecond(cache as f64 / (long - short).max(long / 2.0))])
}

fn median(outcome: &Outcome) -> f64 {
    outcome.percentile(50.0)
}

/// The least `time` of the test with these flags.
fn best(client: &Client<'_>, flags: &str, time: fn(&Outcome) -> f64) -> Result<f64> {
    let measure = |iterations: u64| {
        let item = Item::new(format!("ucx_perftest {flags} -n {iterations}").split(' '));
        client.measure(&item, &item.run()?, &mut |_, _| Ok(()))
    };
    let (mut latest, mut least) = (measure(TRIAL)?, f64::INFINITY);
    for _ in 0..ROUNDS {
        latest =
            measure(((ROUND.as_secs_f64() * latest.rate) as u64).clamp(TRIAL, MAX_ITERATIONS))?;
        least = least.min(time(&latest));
    }
    Ok(least)
}
