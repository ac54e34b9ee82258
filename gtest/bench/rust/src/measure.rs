//! Timing: batches grow until one is long enough, and the median of the next few is the figure.

use std::time::Instant;

use crate::side::Side;
use crate::tag::{Traffic, WINDOW};
use crate::{Options, Result, Test};

const BATCHES: usize = 7;

/// Large messages get a smaller window, to bound a round's time and the memory that it walks.
fn window_for(options: &Options, size: usize) -> usize {
    let budget: usize = if options.touch { 4 << 20 } else { 32 << 20 };
    if options.test == Test::Latency { 1 } else { (budget / size.max(1)).clamp(1, WINDOW) }
}

/// How many rounds take `seconds`.
fn calibrate(seconds: f64, mut time: impl FnMut(u64) -> Result<f64>) -> Result<u64> {
    // The first round pays for the connection and for page faults.
    time(1)?;
    let mut rounds = 1;
    loop {
        // A second look, because one interruption can make a short batch seem long.
        if time(rounds)? >= seconds / 2.0
            && let again = time(rounds)?
            && again >= seconds / 4.0
        {
            return Ok(1 + (rounds as f64 * seconds / again) as u64);
        }
        rounds *= 2;
    }
}

pub fn figure(side: &Side, options: &Options, size: usize) -> Result<(f64, &'static str)> {
    let window = window_for(options, size);
    let mut traffic = Traffic::new(side, size, window, options.touch);
    let mut time = |rounds| {
        side.agree_on(0.0)?;
        let start = Instant::now();
        match options.test {
            Test::Latency => traffic.ping_pong(rounds)?,
            Test::Rate | Test::Bandwidth => traffic.stream(rounds)?,
        }
        let seconds = side.agree_on(start.elapsed().as_secs_f64())?;
        traffic.verify_batch().map(|()| seconds)
    };
    let rounds = calibrate(options.seconds / BATCHES as f64, &mut time)?;
    let mut times = (0..BATCHES).map(|_| time(rounds)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);

    let round_microseconds = times[BATCHES / 2] * 1e6 / rounds as f64;
    Ok(match options.test {
        Test::Latency => (round_microseconds / 2.0, "us"),
        Test::Rate => (window as f64 / round_microseconds, "M/s"),
        Test::Bandwidth => ((window * size) as f64 / round_microseconds, "MB/s"),
    })
}
