//! The receiving end of every transfer: bytes arrive in order, and fill the user's buffer.

use std::rc::Rc;

use ucs::{Key, Status};

use super::fragments::GRAIN;
use super::rendezvous::Rendezvous;
use super::spool::Spool;
use crate::device::Devices;
use crate::inspect::report::Waiting;
use crate::request::Request;
use crate::{Endpoint, Outcome, Sink, TagInfo, Worker};

pub(crate) struct Landing {
    sink: Sink,
    request: Request,
    outcome: Outcome,
    /// How many bytes have come.
    arrived: usize,
    /// How many will. Those past the end of the sink are dropped.
    end: usize,
    /// The last few bytes, while a generic datatype waits for the rest of their element.
    split: Vec<u8>,
    spool: Option<Box<Spool>>,
    /// How many parts that count as arrived a device is still writing.
    lent: u32,
}

impl Landing {
    /// For a message of `info.length` bytes.
    pub(crate) fn new(sink: Sink, request: Request, info: TagInfo) -> Self {
        let status =
            if info.length > sink.length() { Status::MESSAGE_TRUNCATED } else { Status::OK };
        Self {
            sink,
            request,
            outcome: Outcome { status, info },
            arrived: 0,
            end: info.length,
            split: Vec::new(),
            spool: None,
            lent: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn all_at_once(mut sink: Sink, request: Request, sender_tag: u64, bytes: &[u8]) {
        let info = TagInfo { sender_tag, length: bytes.len() };
        if !sink.fill_plain(bytes) {
            return Self::scatter_or_truncate(sink, request, sender_tag, bytes);
        }
        drop(sink);
        request.complete(Outcome { status: Status::OK, info });
    }

    #[inline(never)]
    fn scatter_or_truncate(sink: Sink, request: Request, sender_tag: u64, bytes: &[u8]) {
        request.complete(Self::write_whole(sink, sender_tag, bytes));
    }

    /// Ends the use of the buffer.
    #[inline(always)]
    pub(crate) fn write_whole(mut sink: Sink, sender_tag: u64, bytes: &[u8]) -> Outcome {
        let fits = bytes.len().min(sink.length());
        let status = match sink.write(0, &bytes[..fits]) {
            Status::OK if fits < bytes.len() => Status::MESSAGE_TRUNCATED,
            status => status,
        };
        Outcome { status, info: TagInfo { sender_tag, length: bytes.len() } }
    }

    /// For a sender that can be told to stop where the buffer ends. Returns that length.
    pub(crate) fn want_only_what_fits(&mut self) -> usize {
        self.end = self.end.min(self.sink.length());
        self.end
    }

    pub(crate) fn describe(&self, waits_for: &str) -> Waiting {
        let TagInfo { sender_tag, length } = self.outcome.info;
        Waiting::new("matched receive", waits_for).with_tag(sender_tag).of_length(length)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.arrived >= self.end && self.lent == 0
    }

    /// Takes the next bytes, which end where their sender ended a fragment.
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        if !self.split.is_empty() {
            let held = std::mem::take(&mut self.split);
            self.append(&held);
        }
        let offset = self.arrived.min(self.sink.length());
        let wanted = self.end.min(self.sink.length()).saturating_sub(offset).min(bytes.len());
        self.arrived = self.arrived.saturating_add(bytes.len());
        if matches!(self.outcome.status, Status::OK | Status::MESSAGE_TRUNCATED) {
            self.open_spool(offset, wanted);
            let status = match &mut self.spool {
                Some(spool) => spool.write(&mut self.sink, offset, &bytes[..wanted]),
                None => self.sink.write(offset, &bytes[..wanted]),
            };
            self.note(status);
        }
    }

    /// For `length` bytes at `offset`, if more are to follow them into a device's memory.
    #[inline]
    fn open_spool(&mut self, offset: usize, length: usize) {
        if self.sink.devices().is_some() && self.spool.is_none() {
            self.spool = Spool::open(&self.sink, length, self.end.saturating_sub(offset));
        }
    }

    /// Takes the next bytes, which the transport may have cut anywhere.
    pub(crate) fn append_piece(&mut self, mut bytes: &[u8]) {
        if !self.sink.is_generic() {
            return self.append(bytes);
        }
        let mut split = std::mem::take(&mut self.split);
        if !split.is_empty() {
            let (rest_of_grain, after) = bytes.split_at((GRAIN - split.len()).min(bytes.len()));
            split.extend_from_slice(rest_of_grain);
            bytes = after;
            if split.len() == GRAIN {
                self.append(&split);
                split.clear();
            }
        }
        let (whole, tail) = bytes.split_at(bytes.len() / GRAIN * GRAIN);
        self.append(whole);
        split.extend_from_slice(tail);
        if self.arrived + split.len() >= self.end {
            return self.append(&split);
        }
        self.split = split;
    }

    /// Lets `fill` write the next bytes straight into the buffer, if they have a place there.
    pub(crate) fn place(&mut self, fill: &mut dyn FnMut(&mut [u8]) -> usize) -> bool {
        let missing = self.end.min(self.sink.length()).saturating_sub(self.arrived);
        self.open_spool(self.arrived, 0);
        if let Some(spool) = self.spool.as_mut().filter(|_| missing > 0) {
            let room = spool.room(self.arrived);
            let length = room.len().min(missing);
            let filled = fill(&mut room[..length]);
            self.arrived += filled;
            let status = spool.advance(&mut self.sink, filled);
            self.note(status);
            return true;
        }
        let Some(room) = self.unfilled().filter(|room| !room.is_empty()) else { return false };
        self.arrived += fill(room);
        true
    }

    /// The part of a contiguous buffer that still waits for its bytes.
    pub(crate) fn unfilled(&mut self) -> Option<&mut [u8]> {
        let end = self.end.min(self.sink.length());
        self.sink.as_bytes()?.get_mut(self.arrived..end)
    }

    /// The same part in any memory, for a peer or a device to write.
    pub(crate) fn loan(&self) -> Option<uct::Loan> {
        let end = self.end.min(self.sink.length());
        self.sink.loan().map(|all| all.part(self.arrived.min(end)..end))
    }

    /// Lets `start` have a device fill the next `length` bytes, if they are in its memory.
    pub(crate) fn lend_to_device<T>(
        &mut self,
        length: usize,
        start: impl FnOnce(&Rc<Devices>, uct::Loan) -> Option<T>,
    ) -> Option<T> {
        let rest = self.loan().filter(|rest| rest.length() >= length && self.spool.is_none())?;
        let started = start(self.sink.devices()?, rest.part(0..length))?;
        self.arrived += length;
        self.lent += 1;
        Some(started)
    }

    pub(crate) fn end_loan(&mut self, result: ucs::Result<()>) {
        self.lent -= 1;
        if let Err(error) = result {
            log::error!("cannot copy a message to device memory: {error}");
            self.note(error.status());
        }
    }

    pub(crate) fn sink(&self) -> &Sink {
        &self.sink
    }

    /// The missing bytes have been written by the peer.
    pub(crate) fn mark_whole(&mut self) {
        self.arrived = self.end;
    }

    /// Lets `read` fill up to `limit` bytes at the far end of what is missing, from their offset.
    pub(crate) fn fill_from_back<E>(
        &mut self,
        limit: usize,
        read: impl FnOnce(&mut [u8], usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.end.saturating_sub(limit).max(self.arrived);
        if let Some(room) = self.sink.as_bytes().and_then(|all| all.get_mut(start..self.end)) {
            read(room, start)?;
            self.end = start;
        }
        Ok(())
    }

    pub(crate) fn note(&mut self, status: Status) {
        if status.is_error() {
            self.outcome.status = status;
        }
    }

    /// Ends the use of the buffer, for a receive that has one more thing to do.
    pub(crate) fn into_completion(mut self) -> (Request, Outcome) {
        if let Some(status) = self.spool.take().map(|mut spool| spool.drain(&mut self.sink)) {
            self.note(status);
        }
        drop(self.sink);
        (self.request, self.outcome)
    }

    pub(crate) fn complete(self) {
        let (request, outcome) = self.into_completion();
        request.complete(outcome);
    }

    pub(crate) fn fail(mut self, status: Status) {
        self.note(status);
        self.complete();
    }
}

/// A landing that the peer knows by key, and sends `Data` to.
pub(crate) struct Receive {
    /// `None` for the answer to a get or an atomic.
    pub(crate) rendezvous: Option<Rendezvous>,
    pub(crate) landing: Landing,
    pub(crate) endpoint: Rc<Endpoint>,
}

impl Receive {
    pub(crate) fn describe(&self) -> Waiting {
        let waits_for = "the peer to call progress and send the data";
        match self.rendezvous {
            Some(_) => self.landing.describe(waits_for),
            None => Waiting::new("get or atomic", waits_for).of_length(self.landing.end),
        }
        .with_peer_of(&self.endpoint)
    }

    pub(crate) fn finish(self) {
        match self.rendezvous {
            Some(rendezvous) => rendezvous.finish(&self.endpoint, self.landing),
            None => {
                self.endpoint.rma.read_answered();
                self.landing.complete();
            }
        }
    }

    pub(crate) fn fail(mut self, status: Status) {
        self.landing.note(status);
        self.finish();
    }
}

impl Worker {
    /// Runs `work`, which may run user code, on a receive, and finishes the receive if it is then
    /// whole. A stale key is no error: the receive may have got its bytes another way.
    pub(crate) fn with_receive<R>(
        &self,
        key: Key,
        work: impl FnOnce(&mut Receive) -> R,
    ) -> Option<R> {
        let mut receive = self.receives.with(|receives| receives.get_mut(key)?.take())?;
        let result = work(&mut receive);
        if receive.landing.is_whole() {
            self.receives.with(|receives| receives.remove(key));
            receive.finish();
        } else {
            self.receives
                .with(|receives| receives.get_mut(key).map(|place| *place = Some(receive)));
        }
        Some(result)
    }

    pub(crate) fn fail_receive(&self, key: Key, status: Status) {
        if let Some(receive) = self.receives.with(|receives| receives.remove(key)).flatten() {
            receive.fail(status);
        }
    }

    /// Fails the receives that `picked` chooses, and says whether there were any.
    pub(crate) fn fail_receives(&self, status: Status, picked: impl Fn(&Receive) -> bool) -> bool {
        let keys = self.receives.with(|receives| {
            let chosen =
                receives.iter().filter(|(_, receive)| receive.as_ref().is_some_and(&picked));
            Vec::from_iter(chosen.map(|(key, _)| key))
        });
        keys.iter().for_each(|key| self.fail_receive(*key, status));
        !keys.is_empty()
    }
}
