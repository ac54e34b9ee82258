//! A message that goes in fragments without waiting for its receive. It holds the endpoint's
//! ordered queue meanwhile, so the receiver assembles at most one for each sender.

use ucs::Status;

use super::message::Message;
use super::{Fragments, Protocol, Step, Work};
use crate::inspect::report::Waiting;
use crate::request::Request;
use crate::wire::{self, Frame, Subject};
use crate::{Bytes, Endpoint, RequestHandle};

pub(crate) struct Eager {
    subject: Subject,
    header: Option<Bytes>,
    fragments: Fragments,
    request: Request,
}

impl Eager {
    pub(super) fn new(Message { subject, header, source, request, .. }: Message) -> Self {
        Self { subject, header, fragments: Fragments::new(source), request }
    }

    pub(super) fn is_unsent(&self, handle: RequestHandle) -> bool {
        self.request.has_handle(handle) && self.fragments.offset().is_none()
    }
}

impl Protocol for Eager {
    fn describe(&self) -> Option<Waiting> {
        Some(Waiting::send(self.subject, self.fragments.length(), super::ROOM))
    }

    fn advance(mut self, endpoint: &Endpoint) -> Option<Work> {
        let (from, length, subject) =
            (endpoint.name(), self.fragments.length() as u64, self.subject);
        let head = |later: Option<usize>| match later {
            None => Frame::new(wire::Eager { from, length, subject }),
            Some(_) => Frame::new(wire::More { from }),
        };
        let header = self.header.as_ref().map_or(&[][..], |header| header);
        match self.fragments.pump(endpoint, header, head) {
            Step::Unfinished => return Some(self.into()),
            Step::Finished => self.fragments.complete(endpoint, self.request, Status::OK),
            Step::Failed(status) => {
                // The receiver holds half a message, and only a goodbye can take that back.
                endpoint.abandon_sends();
                self.fragments.complete(endpoint, self.request, status);
            }
        }
        None
    }

    fn abort(self, status: Status) {
        drop(self.fragments);
        self.request.fail(status);
    }
}
