//! Copies in flight, and the flushes that wait for them.
#![allow(unsafe_code)] // Loans are addresses.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cuda_driver::{Lane, Mark, Owned, Station};
use ucs::{Error, Result, Signal};
use uct::{Events, Handler, IfaceParams, Loan, Sent};

use crate::copier::{Copier, End, Wait};
use crate::gpu::Gpu;

/// The most flushes of one endpoint that one progress completes.
const BATCH: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Get,
    Put,
}

enum Step {
    Reach(Mark),
    /// A peer's memory stays open until the copies before this step are over.
    Release(#[expect(dead_code, reason = "held to be dropped")] Arc<Owned>),
    Flushed,
    Fail(Error),
}

/// What one endpoint has in flight.
#[derive(Default)]
struct Track {
    /// The streams, and the peer's memory, that have been used since the last flush.
    streams: Vec<(Rc<Station>, Lane)>,
    imports: Vec<Arc<Owned>>,
    steps: VecDeque<Step>,
    failure: Option<Error>,
}

impl Track {
    /// The outcome of the oldest flush, if it has one.
    fn advance(&mut self) -> Option<Result<()>> {
        loop {
            let outcome = match self.steps.front()? {
                Step::Reach(mark) => match mark.is_reached() {
                    Ok(reached) => reached.then_some(None)?,
                    Err(error) => Some(Err(error)),
                },
                Step::Release(_) => None,
                Step::Flushed => Some(Ok(())),
                Step::Fail(error) => Some(Err(error.clone())),
            };
            self.steps.pop_front();
            if let Some(Err(error)) = &outcome {
                self.abandon();
                self.failure = Some(error.clone());
            }
            if outcome.is_some() {
                return outcome;
            }
        }
    }

    /// Waits for every copy. One that fails is still reported by its flush.
    fn settle(&self) {
        for (station, lane) in &self.streams {
            _ = station.visit().and_then(|visit| visit.finish(*lane));
        }
        for step in &self.steps {
            if let Step::Reach(mark) = step {
                _ = mark.wait();
            }
        }
    }

    fn abandon(&mut self) {
        self.settle();
        *self = Self::default();
    }
}

/// The part of an iface that both transports share.
pub(crate) struct Transfers {
    /// The endpoints that wait for a flush, by cookie.
    waiting: RefCell<Vec<(u64, Rc<RefCell<Track>>)>>,
    attention: AtomicU32,
    signal: Option<Arc<Signal>>,
    pub(crate) copier: Copier,
}

impl Transfers {
    pub(crate) fn new(gpu: Arc<Gpu>, params: &IfaceParams) -> Result<Rc<Self>> {
        Ok(Rc::new(Self {
            waiting: RefCell::default(),
            attention: AtomicU32::new(0),
            signal: params.wakeup.then(Signal::new).transpose()?.map(Arc::new),
            copier: Copier::new(gpu),
        }))
    }

    pub(crate) fn line(self: &Rc<Self>, cookie: u64) -> Line {
        Line { track: Rc::default(), cookie, transfers: self.clone() }
    }

    pub(crate) fn attention(&self) -> &AtomicU32 {
        &self.attention
    }

    pub(crate) fn progress(&self, events: &Events<'_>) -> u32 {
        let mut count = 0;
        // Handlers may add to the list, and only this function takes from it.
        let known = self.waiting.borrow().len();
        for index in 0..known {
            let (cookie, track) = self.waiting.borrow()[index].clone();
            for _ in 0..BATCH {
                let outcome = track.borrow_mut().advance();
                match outcome {
                    Some(Ok(())) => events.flushed(cookie),
                    Some(Err(error)) => events.failed(cookie, error),
                    None => break,
                }
                count += 1;
            }
        }
        let mut waiting = self.waiting.borrow_mut();
        waiting.retain(|(_, track)| !track.borrow().steps.is_empty());
        self.attention.store(u32::from(!waiting.is_empty()), Relaxed);
        count
    }

    pub(crate) fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.signal.as_ref().map(AsFd::as_fd)
    }

    pub(crate) fn arm(&self) -> bool {
        // Before looking, so that a mark that is reached after the look still raises it.
        let signal = self.signal.as_ref().inspect(|signal| _ = signal.clear());
        self.waiting.borrow().iter().all(|(_, track)| {
            match (track.borrow_mut().steps.front_mut(), signal) {
                (None, _) => true,
                (Some(Step::Reach(mark)), Some(signal)) => {
                    mark.is_reached() == Ok(false) && mark.watch(signal).is_ok()
                }
                _ => false,
            }
        })
    }
}

/// The part of an endpoint that both transports share.
pub(crate) struct Line {
    track: Rc<RefCell<Track>>,
    cookie: u64,
    transfers: Rc<Transfers>,
}

impl Line {
    pub(crate) fn copier(&self) -> &Copier {
        &self.transfers.copier
    }

    pub(crate) fn start_within_process(
        &self,
        direction: Direction,
        loan: Loan,
        address: usize,
    ) -> Result<Sent> {
        if loan.length() == 0 {
            return Ok(Sent::Done);
        }
        let (near, far) = (self.copier().end_of(loan)?, self.copier().device_end(address)?);
        self.start(direction, loan, [&near, &far], None)
    }

    /// Starts a copy between a loan, which is at `near`, and as many bytes at `far`. Those are in
    /// `import` if they are another process's.
    pub(crate) fn start(
        &self,
        direction: Direction,
        loan: Loan,
        [near, far]: [&End; 2],
        import: Option<Arc<Owned>>,
    ) -> Result<Sent> {
        self.check()?;
        let (to, from) = if direction == Direction::Get { (near, far) } else { (far, near) };
        // SAFETY: the loan lasts until a flush, a failure or our drop, each of which waits for the
        // copy. The far end is what the user asked for, and the driver checks its bounds.
        let stream = unsafe { self.copier().copy(to, from, loan.length(), Wait::Later) }?;
        let Some((station, lane)) = stream else { return Ok(Sent::Done) };

        let Track { streams, imports, .. } = &mut *self.track.borrow_mut();
        if !streams.iter().any(|used| Rc::ptr_eq(&used.0, &station) && used.1 == lane) {
            streams.push((station, lane));
        }
        let unknown = import.filter(|new| !imports.iter().any(|used| Arc::ptr_eq(used, new)));
        imports.extend(unknown);
        Ok(Sent::Queued)
    }

    pub(crate) fn flush(&self) -> Sent {
        let Track { streams, imports, steps, failure } = &mut *self.track.borrow_mut();
        if failure.is_some() {
            return Sent::Queued;
        }
        if streams.is_empty() && steps.is_empty() {
            return Sent::Done;
        }
        for (station, lane) in streams.drain(..) {
            steps.push_back(station.mark(lane).map(Step::Reach).unwrap_or_else(|error| {
                _ = station.visit().and_then(|visit| visit.finish(lane));
                Step::Fail(error)
            }));
        }
        steps.extend(imports.drain(..).map(Step::Release));
        steps.push_back(Step::Flushed);

        let mut waiting = self.transfers.waiting.borrow_mut();
        if !waiting.iter().any(|(_, track)| Rc::ptr_eq(track, &self.track)) {
            waiting.push((self.cookie, self.track.clone()));
        }
        self.transfers.attention.store(1, Relaxed);
        Sent::Queued
    }

    /// Copies on different streams have no order but this.
    pub(crate) fn fence(&self) {
        self.track.borrow().settle();
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.track.borrow().failure.clone().map_or(Ok(()), Err)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.track.borrow_mut().abandon();
    }
}
