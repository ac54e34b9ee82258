//! What the two sides do in an iteration, whichever layer they do it on, and the loop that times it.

mod access;
mod exchange;

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

pub use self::access::{Accesses, Remote};
pub use self::exchange::{Channel, Exchange};
use crate::catalog::Pattern;
use crate::meter::{Meter, Outcome};
use crate::rig::Rig;

/// One side's part in a test, with its buffers.
pub trait Workload {
    /// Runs one iteration, whose operations may still be in flight afterwards.
    fn step(&mut self) -> Result<()>;

    /// Waits until all that has been started has arrived.
    fn drain(&mut self) -> Result<()>;
}

/// Warms up and runs the test. Only a client times it.
pub fn drive(rig: &impl Rig, mut workload: impl Workload) -> Result<Option<Outcome>> {
    let seat = rig.seat();
    let (run, is_client) = (seat.run, seat.role.is_client());
    let is_ping_pong = run.test.pattern == Pattern::PingPong;
    let is_passive = !is_client && !is_ping_pong && run.test.action.is_one_sided();
    let hops = if is_ping_pong && seat.role.control().is_some() { 2 } else { 1 };
    let mut meter = is_client.then(|| Meter::new(hops, seat.crew.rank));
    let mut repeat = |iterations, is_measured| {
        match &mut meter {
            Some(meter) => timed(rig, &mut workload, meter, iterations, is_measured)?,
            None if is_passive => return Ok(()),
            None => (0..iterations).try_for_each(|_| workload.step())?,
        }
        workload.drain()
    };

    rig.barrier()?;
    repeat(run.warm_up(), false)?;
    if run.is_unattended() {
        rig.barrier()?;
        seat.is_unattended.set(true);
    }
    if is_client {
        seat.crew.ready.fetch_add(1, Relaxed);
        while seat.crew.ready.load(Relaxed) < run.thread_count() {
            rig.progress();
            seat.check()?;
            std::thread::yield_now();
        }
    }
    repeat(run.iterations(), true)?;
    let outcome = meter.map(|meter| meter.finish(|| rig.transports()));
    rig.barrier()?;
    Ok(outcome)
}

fn timed(
    rig: &impl Rig,
    workload: &mut impl Workload,
    meter: &mut Meter,
    iterations: u64,
    is_measured: bool,
) -> Result<()> {
    meter.restart();
    for _ in 0..iterations {
        workload.step()?;
        if let Some(figures) = meter.lap() {
            if is_measured {
                rig.seat().report(figures);
            }
            // Stores into mapped memory never wait, and so would never miss their target.
            rig.seat().check()?;
        }
    }
    Ok(())
}
