//! The threads that play this process's side of one test. They print nothing themselves, so that a
//! slow terminal cannot stall them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc;
use std::{io, panic, thread};

use anyhow::{Context, Result, ensure};

use crate::meter::{Figures, Outcome};
use crate::peer::Interrupted;
use crate::plan::Run;
use crate::rig::{Role, Seat};
use crate::{affinity, ucp, uct};

/// Hears a thread's number and its figures so far.
pub type Listener<'a> = &'a mut dyn FnMut(usize, Figures) -> io::Result<()>;

#[derive(Default)]
pub struct Crew {
    /// The percentile that interim figures have.
    pub rank: f64,
    /// One thread has failed, so the rest must not wait.
    pub has_failed: AtomicBool,
    /// The threads that have warmed up.
    pub ready: AtomicUsize,
}

/// Only a client has an outcome.
pub fn play(
    run: &Run,
    role: Role<'_>,
    cpus: &[usize],
    (rank, listener): (f64, Listener<'_>),
) -> Result<Option<Outcome>> {
    let threads = run.thread_count();
    ensure!(
        cpus.is_empty() || cpus.len() >= threads,
        "{threads} threads (-T) need a CPU each, and this side has only {cpus:?} (-c)"
    );
    let context = run.is_ucp().then(|| ucp::context(run)).transpose()?;
    let crew = Crew { rank, ..Crew::default() };
    let fail = |_: &anyhow::Error| crew.has_failed.store(true, Relaxed);
    let play_one = |seat: Seat<'_>| {
        let own = if threads > 1 { cpus.get(seat.thread..=seat.thread) } else { Some(cpus) };
        affinity::confine(own.unwrap_or_default())?;
        match &context {
            Some(context) => ucp::play(context, seat),
            None => uct::play(seat),
        }
    };
    thread::scope(|scope| {
        let (reports, reported) = mpsc::channel();
        let start = |thread| {
            let seat = Seat::new(run, role, &crew, thread, reports.clone());
            let started =
                thread::Builder::new().spawn_scoped(scope, || play_one(seat).inspect_err(fail));
            started.context("cannot start a thread")
        };
        let members = (0..threads).map(start).collect::<Result<Vec<_>>>().inspect_err(fail)?;
        drop(reports);
        let heard = reported.iter().try_for_each(|(thread, figures)| listener(thread, figures));
        heard.map_err(Into::into).inspect_err(fail)?;

        let join = |member: thread::ScopedJoinHandle<'_, _>| {
            member.join().unwrap_or_else(|bug| panic::resume_unwind(bug))
        };
        let mut results: Vec<Result<_>> = members.into_iter().map(join).collect();
        // The cause comes before those whom it has interrupted.
        results.sort_by_key(|result| result.as_ref().is_err_and(|error| error.is::<Interrupted>()));
        let outcomes = results.into_iter().collect::<Result<Vec<Option<Outcome>>>>()?;
        Ok(outcomes.into_iter().flatten().reduce(Outcome::join))
    })
}
