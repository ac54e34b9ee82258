//! Sends a run of bytes as many messages: lent to the transport where that pays, packed otherwise.

use ucs::Status;
use uct::{Loan, Sent};

use super::{Plan, Scheme};
use crate::memory::Pinned;
use crate::request::Request;
use crate::wire::Frame;
use crate::{Endpoint, Outcome, Source};

/// Fragments end on multiples of this, so that no common element type is ever split.
pub(super) const GRAIN: usize = 64;
/// How much one turn sends before other work gets a chance.
const TURN: usize = 1 << 20;

pub(crate) enum Step {
    Finished,
    Unfinished,
    Failed(Status),
}

impl Step {
    pub(crate) fn ended(self) -> Option<Status> {
        match self {
            Self::Finished => Some(Status::OK),
            Self::Unfinished => None,
            Self::Failed(status) => Some(status),
        }
    }
}

pub(crate) struct Fragments {
    source: Source,
    offset: usize,
    end: usize,
    turn: usize,
    started: bool,
    /// The weakest answer so far: `Queued` once any fragment was.
    sent: Sent,
    /// Cleared when the source cannot be registered.
    may_lend: bool,
    /// With the lane's domain, once the lane has been used and so cannot change.
    pinned: Option<Pinned>,
}

impl Fragments {
    pub(crate) fn new(source: Source) -> Self {
        let (end, may_lend) = (source.length(), source.as_bytes().is_some());
        Self {
            source,
            offset: 0,
            end,
            turn: TURN,
            started: false,
            sent: Sent::Done,
            may_lend,
            pinned: None,
        }
    }

    pub(crate) fn length(&self) -> usize {
        self.source.length()
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    /// What is to be sent of a contiguous source.
    pub(crate) fn loan(&self) -> Option<Loan> {
        self.source.loan().map(|all| all.part(0..self.end))
    }

    /// How many bytes have been sent. `None` before the first message.
    pub(crate) fn offset(&self) -> Option<usize> {
        self.started.then_some(self.offset)
    }

    /// Makes each turn stop at the first fragment that ends past this many bytes.
    pub(crate) fn shorten_turn(&mut self, bytes: usize) {
        self.turn = bytes.min(TURN);
    }

    pub(crate) fn stop_at(&mut self, end: usize) {
        self.end = self.end.min(end);
    }

    /// Sends at least one message, even for no bytes. `head` gets `None` for the first, which
    /// `user_header` goes with, and the offset for each later one.
    pub(crate) fn pump(
        &mut self,
        endpoint: &Endpoint,
        user_header: &[u8],
        head: impl Fn(Option<usize>) -> Frame,
    ) -> Step {
        let Some(plan) = endpoint.plan() else { return Step::Unfinished };
        let lend = plan.eager.choose(self.end) == Scheme::Zcopy;
        let turn_end = self.offset.saturating_add(self.turn);
        while !self.started || self.offset < self.end {
            if self.offset >= turn_end {
                endpoint.worker().stay_awake();
                return Step::Unfinished;
            }
            let (frame, user_header) = match self.started {
                false => (head(None), user_header),
                true => (head(Some(self.offset)), &[][..]),
            };
            let (sent, length) = self.send_one(endpoint, plan, lend, &frame, user_header);
            match sent {
                Sent::Full => return Step::Unfinished,
                Sent::Queued => self.sent = Sent::Queued,
                Sent::Done => {}
            }
            if length == 0 && self.started {
                return Step::Failed(stalled_datatype());
            }
            (self.offset, self.started) = (self.offset + length, true);
        }
        Step::Finished
    }

    fn send_one(
        &mut self,
        endpoint: &Endpoint,
        plan: &Plan,
        lend: bool,
        frame: &Frame,
        user_header: &[u8],
    ) -> (Sent, usize) {
        let left = self.end - self.offset;
        let up_to = |limit: usize| left.min(limit / GRAIN * GRAIN);
        if lend
            && user_header.is_empty()
            && let Some(sent) = self.lend(endpoint, frame, up_to(plan.attr.max_zcopy))
        {
            return (sent, up_to(plan.attr.max_zcopy));
        }
        let room = up_to(plan.attr.max_packed - Plan::HEAD_ROOM - user_header.len());
        let mut length = 0;
        let sent = endpoint.transmit(frame.id, frame.as_bytes(), user_header, room, |room| {
            length = match self.source.as_bytes() {
                Some(all) => {
                    endpoint.hand_over(room, &all[self.offset..][..room.len()]);
                    room.len()
                }
                None => self.source.read(self.offset, room),
            };
            length
        });
        (sent, length)
    }

    /// `None` if the next `length` bytes have to be packed.
    fn lend(&mut self, endpoint: &Endpoint, frame: &Frame, length: usize) -> Option<Sent> {
        let (all, worker) = (self.source.loan().filter(|_| self.may_lend)?, endpoint.worker());
        let (port, part) =
            (worker.port(endpoint.port()?), all.part(self.offset..self.offset + length));
        if !port.iface.domain().attr().pins() {
            return Some(endpoint.transmit_loan(frame, part, None));
        }
        let pinned = self.pinned.take().or_else(|| worker.pin(port, &all));
        self.may_lend = pinned.is_some();
        let pinned = pinned?;
        let sent = endpoint.transmit_loan(frame, pinned.lend(part), Some(&pinned));
        self.pinned = (self.started || sent != Sent::Full).then_some(pinned);
        Some(sent)
    }

    /// Completes `request` once the transport has given back what it borrowed.
    pub(crate) fn complete(self, endpoint: &Endpoint, request: Request, status: Status) {
        let sent = self.sent;
        drop(self);
        endpoint.complete_after(sent, request, Outcome::of(status));
    }
}

#[cold]
pub(super) fn stalled_datatype() -> Status {
    log::error!("a send's pack function or device gave no bytes before the end of its length");
    Status::IO_ERROR
}
