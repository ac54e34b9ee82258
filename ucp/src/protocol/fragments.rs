//! Sends a run of bytes as many messages: lent to the transport where that pays, packed otherwise.

use ucs::Status;
use uct::Sent;

use super::{Plan, Scheme};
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
}

impl Fragments {
    pub(crate) fn new(source: Source) -> Self {
        Self {
            end: source.length(),
            source,
            offset: 0,
            turn: TURN,
            started: false,
            sent: Sent::Done,
        }
    }

    pub(crate) fn length(&self) -> usize {
        self.source.length()
    }

    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        self.source.as_bytes()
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
        let up_to = |limit: usize| (self.end - self.offset).min(limit / GRAIN * GRAIN);
        if lend
            && user_header.is_empty()
            && let Some(loan) = self.source.loan(self.offset, up_to(plan.attr.max_zcopy))
        {
            return (endpoint.transmit_loan(frame, loan), loan.length());
        }
        let room = up_to(plan.attr.max_packed - Plan::HEAD_ROOM - user_header.len());
        let mut length = 0;
        let sent = endpoint.transmit(frame.id, frame.as_bytes(), user_header, room, |room| {
            length = self.source.read(self.offset, room);
            length
        });
        (sent, length)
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
    log::error!(
        "a generic datatype's pack function gave no bytes before the end of its packed size"
    );
    Status::IO_ERROR
}
