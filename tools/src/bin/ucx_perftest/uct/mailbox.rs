//! What an iface's events have said.

use std::cell::{Cell, RefCell};

use anyhow::{Error, Result};
use rucx::transport::Handler;

use crate::catalog::Action;
use crate::payload;
use crate::plan::Run;

pub const DATA: u8 = 0;
/// Its header says how many messages have been received.
pub const ACKNOWLEDGEMENT: u8 = 1;

#[derive(Default)]
pub struct Mailbox {
    /// Whole messages.
    pub arrived: Cell<u64>,
    pub acknowledged: Cell<u64>,
    /// Those that are queued.
    pub flushes: Cell<u64>,
    /// How much of the next message has come.
    offset: Cell<usize>,
    size: usize,
    verifies: bool,
    /// For `-y`.
    room: Option<RefCell<Vec<u8>>>,
    failure: RefCell<Option<Error>>,
}

impl Mailbox {
    pub fn new(run: &Run) -> Result<Self> {
        let copies = run.copy_out && run.test.action == Action::Am;
        let room = copies.then(|| payload::filler(run.size())).transpose()?.map(RefCell::new);
        Ok(Self { size: run.size(), verifies: run.verify, room, ..Self::default() })
    }

    pub fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn take(&self, bytes: &[u8]) {
        let (start, end) = (self.offset.get(), self.offset.get() + bytes.len());
        if self.verifies
            && let Err(error) = payload::verify(self.arrived.get(), start, bytes)
        {
            self.fail(error);
        }
        if let Some(room) = &self.room
            && let Some(room) = room.borrow_mut().get_mut(start..end)
        {
            room.copy_from_slice(bytes);
        }
        let is_whole = end >= self.size;
        self.offset.set(if is_whole { 0 } else { end });
        self.arrived.update(|count| count + u64::from(is_whole));
    }

    #[cold]
    fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }
}

impl Handler for Mailbox {
    #[inline]
    fn message(&self, id: u8, bytes: &[u8]) {
        match bytes.first_chunk() {
            Some(count) if id == ACKNOWLEDGEMENT => {
                self.acknowledged.set(u64::from_ne_bytes(*count))
            }
            _ => self.take(bytes),
        }
    }

    fn piece(&self, _: u8, _: &[u8], _: usize, bytes: &[u8]) {
        self.take(bytes);
    }

    fn flushed(&self, _: u64) {
        self.flushes.update(|count| count - 1);
    }

    fn failed(&self, _: u64, error: rucx::Error) {
        self.fail(error.into());
    }
}
