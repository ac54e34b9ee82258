//! The side that carries out an emulated access, after checking it against the live registrations.

use std::sync::atomic::{Ordering, fence};

use ucs::{Error, Result, Status};
use uct::Sent;
use zerocopy::IntoBytes;

use super::origin::value_bytes;
use crate::endpoint::Notice;
use crate::memory::Target;
use crate::protocol::{Plan, Protocol, Work};
use crate::wire::{self, Frame, Head};
use crate::{Access, Endpoint, Worker};

impl Worker {
    fn access<R>(
        &self,
        region: u64,
        needed: Access,
        work: impl FnOnce(&Target<'_>) -> Result<R>,
    ) -> Result<R> {
        self.context().registrations.access(region, needed, |exposed| work(&exposed.seen_by(self)?))
    }

    /// `bytes` are `offset` into the message's payload.
    pub(crate) fn on_put(&self, head: wire::Put, offset: usize, bytes: &[u8]) {
        // The origin's fence is only the order of its messages, which other threads must see too.
        fence(Ordering::Release);
        let address = head.address.wrapping_add(offset as u64);
        if let Err(error) =
            self.access(head.region, Access::WRITE, |target| target.put(address, bytes))
        {
            self.sender(head.from).inspect(|from| from.refuse(0, &error));
        }
    }

    pub(crate) fn on_get(&self, head: wire::Get) {
        let Some(from) = self.sender(head.from) else { return };
        match self.access(head.region, Access::READ, |target| {
            target.check(head.address, head.length as usize)
        }) {
            Ok(_) => from.submit_reply(GetReply { asked: head, offset: 0 }),
            Err(error) => from.refuse(head.receive, &error),
        }
    }

    pub(crate) fn on_atomic(&self, head: wire::Atomic) {
        let applied = head.operation().and_then(|atomic| {
            let old = self
                .access(head.region, Access::all(), |target| target.apply(head.address, atomic))?;
            Ok((old, atomic.width))
        });
        if applied.is_ok() && head.receive == 0 {
            return;
        }
        let Some(from) = self.sender(head.from) else { return };
        match applied {
            Ok((old, width)) => {
                let answer = Frame::new(wire::Data { receive: head.receive, offset: 0 });
                from.submit_notice(Notice::new(answer.followed_by(value_bytes(&old, width))));
            }
            Err(error) => from.refuse(head.receive, &error),
        }
    }

    pub(crate) fn on_flush(&self, wire::Flush { from, asker }: wire::Flush) {
        if let Some(from) = self.sender(from) {
            let status = from.rma.refusal.take().unwrap_or(Status::OK).into();
            from.notify(wire::Flushed { asker, status });
        }
    }
}

impl Endpoint {
    /// Tells the peer's `receive`, or if that is zero its next flush.
    #[cold]
    fn refuse(&self, receive: u64, error: &Error) {
        if receive != 0 {
            self.notify(wire::Refuse { receive, status: error.status().into() });
        } else if self.rma.refusal.get().is_some() {
            return;
        } else {
            self.rma.refusal.set(Some(error.status()));
        }
        log::error!("refused an access from worker {:016x}: {error}", self.peer_id().unwrap_or(0));
    }
}

/// The bytes of a get. Each fragment is checked afresh, since the memory may be unmapped meanwhile.
pub(crate) struct GetReply {
    asked: wire::Get,
    offset: u64,
}

impl Protocol for GetReply {
    fn advance(mut self, endpoint: &Endpoint) -> Option<Work> {
        let wire::Get { region, address, length, receive, .. } = self.asked;
        let Some(plan) = endpoint.plan() else { return Some(self.into()) };
        while self.offset < length {
            let offset = self.offset;
            let size =
                (length - offset).min((plan.attr.max_packed - Plan::HEAD_ROOM) as u64) as usize;
            let sent = endpoint.worker().access(region, Access::READ, |target| {
                let head = wire::Data { receive, offset };
                let mut read = Ok(());
                let sent = endpoint.transmit(wire::Data::ID, head.as_bytes(), &[], size, |room| {
                    read = target.get(address + offset, room);
                    if read.is_ok() { size } else { 0 }
                });
                read.map(|()| sent)
            });
            match sent {
                Ok(Sent::Full) => return Some(self.into()),
                Ok(_) => self.offset += size as u64,
                Err(error) => {
                    endpoint.refuse(receive, &error);
                    break;
                }
            }
        }
        None
    }

    fn abort(self, _: Status) {}
}
