//! `cargo bench -p rucx-ucm` prints the cost of a hit in the registration cache, and of the hooks.
#![allow(unsafe_code)] // Maps and unmaps scratch memory.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::mem::transmute;
use std::ptr::null_mut;
use std::time::Instant;

use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_READ, PROT_WRITE};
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
    const STEPS: usize = 1000;
    let random = Vec::from_iter((0..REGIONS).map(|_| ucs::random::u64() as usize % REGIONS));
    for (pattern, order, offset) in [
        ("the same one", &vec![77; REGIONS], 0),
        ("each in turn", &(0..REGIONS).collect(), 0),
        ("at random", &random, 0),
        ("the middle of one at random", &random, REGION_SIZE / 2),
    ] {
        let hit = |step: usize| {
            let whole = region(order[step]);
            let held = cache.get(whole.start + offset..whole.end, |_| bail!(NO_ELEM, "a miss"));
            assert_eq!(*black_box(held).unwrap(), order[step]);
        };
        let round = |round| time(STEPS, |step| hit(round * STEPS % REGIONS + step));
        let cost = median((0..ROUNDS).map(round));
        println!("hit and release among {REGIONS} regions, {pattern}: {cost:.1} ns");
    }
    Ok(())
}

type Map = unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, i64) -> *mut c_void;
type Unmap = unsafe extern "C" fn(*mut c_void, usize) -> c_int;

/// A second copy of the C library has no hooks, so the two can take turns.
fn unhooked() -> (Map, Unmap) {
    // SAFETY: the functions have these types.
    unsafe {
        let copy = libc::dlmopen(libc::LM_ID_NEWLM, c"libc.so.6".as_ptr(), libc::RTLD_NOW);
        assert!(!copy.is_null());
        let [map, unmap] = [c"mmap", c"munmap"].map(|name| libc::dlsym(copy, name.as_ptr()));
        (transmute::<*mut c_void, Map>(map), transmute::<*mut c_void, Unmap>(unmap))
    }
}

fn pairs((map, unmap): (Map, Unmap)) -> f64 {
    let (prot, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    time(30, |_| {
        // SAFETY: it unmaps what it has just mapped.
        unsafe { unmap(map(null_mut(), REGION_SIZE, prot, flags, -1, 0), REGION_SIZE) };
    })
}

fn hooks() {
    let unhooked = unhooked();
    let rounds = [(); ROUNDS].map(|()| (pairs(unhooked), pairs((libc::mmap, libc::munmap))));
    let plain = median(rounds.map(|(plain, _)| plain));
    let added = median(rounds.map(|(plain, hooked)| 100.0 * (hooked / plain - 1.0)));
    println!("mmap and munmap, untouched: {plain:.0} ns, and hooks add {added:.1}%");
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
