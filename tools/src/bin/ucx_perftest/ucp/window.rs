//! Operations in flight, and the buffers that they pass round.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use rucx::{Error, MemoryType, Operation, Parts, Received, Receiving, Sending};

use super::Link;

/// Each receive or get owns a buffer. More bytes of them than this would measure cache misses.
const POSTED_BYTES: usize = 1 << 20;
/// A GPU needs several copies in flight to reach its speed.
const POSTED_ON_GPU: usize = 128 << 20;

/// Sends or puts, which share their buffers.
pub struct Sends {
    pending: VecDeque<Operation<Sending<Rc<Parts>>>>,
    limit: usize,
}

impl Sends {
    pub fn new(limit: usize) -> Self {
        Self { pending: VecDeque::with_capacity(limit), limit }
    }

    #[inline(always)]
    pub fn start(
        &mut self,
        link: &Link<'_>,
        start: impl FnOnce() -> Operation<Sending<Rc<Parts>>>,
    ) -> Result<()> {
        if self.pending.len() == self.limit {
            self.finish_oldest(link)?;
        }
        let send = start();
        if send.is_done() {
            send.wait().map_err(Error::from)?;
        } else {
            self.pending.push_back(send);
        }
        Ok(())
    }

    pub fn finish(&mut self, link: &Link<'_>) -> Result<()> {
        (0..self.pending.len()).try_for_each(|_| self.finish_oldest(link))
    }

    fn finish_oldest(&mut self, link: &Link<'_>) -> Result<()> {
        if let Some(oldest) = self.pending.pop_front() {
            link.wait(oldest)?.map_err(Error::from)?;
        }
        Ok(())
    }
}

/// Receives or gets, each with the number of its message. Their buffers are their window.
pub struct Receives {
    pending: VecDeque<(u64, Operation<Receiving<Parts>>)>,
    /// The last is the one that was filled last.
    pub spares: Vec<Parts>,
}

/// Sees each message that has been received.
pub trait Inspect: Fn(u64, &Received<Parts>) -> Result<()> {}

impl<F: Fn(u64, &Received<Parts>) -> Result<()>> Inspect for F {}

impl Receives {
    pub fn new(
        link: &Link<'_>,
        is_used: bool,
        memory: MemoryType,
        allocate: impl Fn() -> Result<Parts>,
    ) -> Result<Self> {
        let run = link.seat.run;
        let bytes = if memory == MemoryType::Host { POSTED_BYTES } else { POSTED_ON_GPU };
        let count = if is_used { run.window().min((bytes / run.size().max(1)).max(2)) } else { 0 };
        let spares = (0..count).map(|_| allocate()).collect::<Result<_>>()?;
        Ok(Self { pending: VecDeque::with_capacity(count), spares })
    }

    #[inline(always)]
    pub fn start(
        &mut self,
        link: &Link<'_>,
        number: u64,
        inspect: impl Inspect,
        start: impl FnOnce(Parts) -> Operation<Receiving<Parts>>,
    ) -> Result<()> {
        let room = match self.spares.pop() {
            Some(room) => room,
            None => self.finish_oldest(link, &inspect)?,
        };
        let receive = start(room);
        if receive.is_done() {
            self.spares.push(inspected(number, receive.wait(), &inspect)?);
        } else {
            self.pending.push_back((number, receive));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn finish(&mut self, link: &Link<'_>, inspect: impl Inspect) -> Result<()> {
        while !self.pending.is_empty() {
            let room = self.finish_oldest(link, &inspect)?;
            self.spares.push(room);
        }
        Ok(())
    }

    #[inline(always)]
    fn finish_oldest(&mut self, link: &Link<'_>, inspect: &impl Inspect) -> Result<Parts> {
        let (number, oldest) = self.pending.pop_front().expect("a buffer is spare or in use");
        inspected(number, link.wait(oldest)?, inspect)
    }
}

#[inline(always)]
fn inspected(
    number: u64,
    result: Result<Received<Parts>, rucx::Failure<Parts>>,
    inspect: &impl Inspect,
) -> Result<Parts> {
    let received = result.map_err(Error::from)?;
    inspect(number, &received).map(|()| received.buffer)
}
