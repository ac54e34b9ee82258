//! `cargo bench -p rucx-ucm` prints the cost of a hit in the registration cache, and of the hooks.
#![allow(unsafe_code)] // Maps and unmaps scratch memory.

use std::hint::black_box;
use std::ptr::null_mut;
use std::time::Instant;

use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_READ, PROT_WRITE};
use ucm::kernel;
use ucs::config::Config;
use ucs::rcache::Cache;
use ucs::{MemoryType, Result, bail};

const REGIONS: usize = 10_000;
const REGION_SIZE: usize = 64 << 10;
/// Many short rounds and their median, since other work on the machine spoils only a few.
const ROUNDS: usize = 1001;

/// In nanoseconds for each step.
fn time(steps: usize, step: impl FnMut(usize)) -> f64 {
    let start = Instant::now();
    (0..steps).for_each(step);
    start.elapsed().as_nanos() as f64 / steps as f64
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn hits(cache: &Cache<usize>) -> Result<()> {
    let region = |index| {
        let start = (1 << 40) + index * (REGION_SIZE + 4096);
        start..start + REGION_SIZE
    };
    for index in 0..REGIONS {
        cache.get(region(index), |_| Ok(index))?;
    }
    let random = Vec::from_iter((0..REGIONS).map(|_| ucs::random::u64() as usize % REGIONS));
    for (pattern, order) in [
        ("one", vec![77; REGIONS]),
        ("each in turn", (0..REGIONS).collect()),
        ("at random", random),
    ] {
        let hit = |step: usize| {
            let held = cache.get(region(order[step]), |_| bail!(NO_ELEM, "a miss"));
            assert_eq!(*black_box(held).unwrap(), order[step]);
        };
        let cost = median((0..ROUNDS).map(|_| time(REGIONS, hit)));
        println!("hit and release, {pattern} of {REGIONS} regions: {cost:.1} ns (target: 30)");
    }
    Ok(())
}

fn hooks() {
    const PAIRS: usize = 100;
    let (prot, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    // SAFETY: each unmaps what it has just mapped.
    let rounds = [(); ROUNDS].map(|()| unsafe {
        let plain = time(PAIRS, |_| {
            kernel::munmap(kernel::mmap(null_mut(), REGION_SIZE, prot, flags, -1, 0), REGION_SIZE);
        });
        let hooked = time(PAIRS, |_| {
            libc::munmap(libc::mmap(null_mut(), REGION_SIZE, prot, flags, -1, 0), REGION_SIZE);
        });
        (plain, hooked)
    });
    let plain = median(rounds.map(|(plain, _)| plain));
    let added = median(rounds.map(|(plain, hooked)| 100.0 * (hooked / plain - 1.0)));
    println!("mmap and munmap, untouched: {plain:.0} ns, and hooks add {added:.1}% (target: 5)");
}

fn main() -> Result<()> {
    ucs::logging::init()?;
    let cache = ucm::registration_cache(&Config::from_env(None), MemoryType::Host)?;
    if !cache.keeps_regions() {
        bail!(UNSUPPORTED, "the registration cache is off");
    }
    hits(&cache)?;
    hooks();
    Ok(())
}
