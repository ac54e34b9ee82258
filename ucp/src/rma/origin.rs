//! The side that starts an access.

use ucs::{MemoryType, Result, Status, bail};
use uct::{Atomic, Sent, Width, Window};
use zerocopy::IntoBytes;

use super::Barrier;
use super::direct::Buffer;
use crate::inspect::Way;
use crate::inspect::report::Waiting;
use crate::link::Action;
use crate::protocol::{Fragments, Landing, Protocol, ROOM, Receive, Work};
use crate::request::Request;
use crate::wire::{self, Frame, Head};
use crate::{
    Access, Endpoint, Immediacy, Options, Outcome, RemoteKey, Sink, Source, Started, TagInfo,
};

impl Endpoint {
    /// Completes when the buffer is free. A flush says that the bytes are in the peer's memory.
    #[inline]
    pub fn put(
        &self,
        source: Source,
        address: u64,
        key: &RemoteKey,
        options: &Options,
    ) -> Result<Started> {
        if source.length() == 0 {
            return self.worker().finished(options, Outcome::OK);
        }
        key.admit(Access::WRITE, address, source.length())?;
        if source.as_bytes().is_some_and(|bytes| self.put_mapped(bytes, address, key)) {
            return self.worker().finished(options, Outcome::OK);
        }
        self.put_unmapped(source, address, key, options)
    }

    /// The key's memory, if it is mapped here and this access to it may be made now.
    #[inline(always)]
    fn window_for(
        &self,
        key: &RemoteKey,
        access: Access,
        address: u64,
        length: usize,
    ) -> Option<Window> {
        key.window().copied().filter(|_| key.admits(access, address, length) && self.may_overtake())
    }

    /// The first step of [`Self::put`]. After false the caller starts again in full, as for the
    /// two others that end in `_mapped`.
    #[inline(always)]
    pub fn put_mapped(&self, bytes: &[u8], address: u64, key: &RemoteKey) -> bool {
        let window = self.window_for(key, Access::WRITE, address, bytes.len());
        let is_done = window.is_some_and(|window| window.put(address, bytes).is_ok());
        if is_done {
            self.tallies.count(Way::PutMapped, bytes.len());
        }
        is_done
    }

    #[inline(always)]
    pub fn get_mapped(&self, room: &mut [u8], address: u64, key: &RemoteKey) -> bool {
        let window = self.window_for(key, Access::READ, address, room.len());
        let is_done = window.is_some_and(|window| window.get(address, room).is_ok());
        if is_done {
            self.tallies.count(Way::ReadMapped, room.len());
        }
        is_done
    }

    /// Returns the old value.
    #[inline(always)]
    pub fn atomic_mapped(&self, atomic: Atomic, address: u64, key: &RemoteKey) -> Option<u64> {
        let window = self.window_for(key, Access::all(), address, atomic.width.bytes())?;
        let old = key.atomic_domain().is_none().then(|| window.apply(address, atomic).ok())??;
        self.tallies.count(Way::ReadMapped, atomic.width.bytes());
        Some(old)
    }

    #[inline(never)]
    fn put_unmapped(
        &self,
        source: Source,
        address: u64,
        key: &RemoteKey,
        options: &Options,
    ) -> Result<Started> {
        self.begin_sending()?;
        let (length, bytes) = (source.length(), source.as_bytes());
        if bytes.is_some_and(|bytes| {
            self.copy_directly(key, length, |ep, key| ep.write(bytes, address, key))
        }) {
            self.tallies.count(Way::PutCopied, length);
            return self.worker().finished(options, Outcome::OK);
        }
        if let Some(access) =
            source.loan().and_then(|from| self.begin_over(Action::Put(from), address, key, options))
        {
            return self.conclude_over(access, Buffer::Source(source), options);
        }
        self.order_after_fence();
        let head = wire::Put { from: self.name(), region: key.region(), address };
        let sent = match bytes.filter(|_| length < self.gate().packed_below) {
            Some(bytes) => self.transmit_bytes(wire::Put::ID, head.as_bytes(), bytes),
            None => Sent::Full,
        };
        self.conclude_write(sent, length, options, |request| {
            Put { head, fragments: Fragments::new(source), request }.into()
        })
    }

    #[inline]
    pub fn get(
        &self,
        mut sink: Sink,
        address: u64,
        key: &RemoteKey,
        options: &Options,
    ) -> Result<Started> {
        if sink.length() == 0 {
            drop(sink);
            return self.worker().finished(options, Outcome::OK);
        }
        key.admit(Access::READ, address, sink.length())?;
        if sink.as_bytes().is_some_and(|room| self.get_mapped(room, address, key)) {
            return self.worker().finished(options, Outcome::OK);
        }
        self.get_unmapped(sink, address, key, options)
    }

    #[inline(never)]
    fn get_unmapped(
        &self,
        mut sink: Sink,
        address: u64,
        key: &RemoteKey,
        options: &Options,
    ) -> Result<Started> {
        self.begin_sending()?;
        let length = sink.length();
        if sink.as_bytes().is_some_and(|room| {
            self.copy_directly(key, length, |ep, key| ep.read(room, address, key))
        }) {
            self.tallies.count(Way::GetCopied, length);
            return self.worker().finished(options, Outcome::OK);
        }
        if let Some(access) =
            sink.loan().and_then(|into| self.begin_over(Action::Get(into), address, key, options))
        {
            return self.conclude_over(access, Buffer::Sink(Some(sink)), options);
        }
        let head = wire::Get {
            from: self.name(),
            region: key.region(),
            address,
            length: length as u64,
            receive: 0,
        };
        self.start_read(Question::Get(head), sink, options)
    }

    /// With a `result`, of the operation's width, completes when the old value is in it.
    #[inline]
    pub fn atomic(
        &self,
        atomic: Atomic,
        address: u64,
        key: &RemoteKey,
        result: Option<Sink>,
        options: &Options,
    ) -> Result<Started> {
        key.admit(Access::all(), address, atomic.width.bytes())?;
        if result.as_ref().is_some_and(|result| result.length() != atomic.width.bytes()) {
            bail!(INVALID_PARAM, "an atomic's result must have {} bytes", atomic.width.bytes());
        }
        let Some(old) = self.atomic_mapped(atomic, address, key) else {
            return self.atomic_unmapped(atomic, address, key, result, options);
        };
        let status = result
            .map_or(Status::OK, |mut result| result.write(0, value_bytes(&old, atomic.width)));
        self.worker().finished(options, Outcome::of(status))
    }

    #[inline(never)]
    fn atomic_unmapped(
        &self,
        atomic: Atomic,
        address: u64,
        key: &RemoteKey,
        result: Option<Sink>,
        options: &Options,
    ) -> Result<Started> {
        atomic.width.check_alignment(address)?;
        self.begin_sending()?;
        if let Some(domain) = key.atomic_domain() {
            return self.atomic_by_device((atomic, address), (key, domain), result, options);
        }
        let old =
            result.as_ref().and_then(Sink::loan).filter(|old| old.memory() == MemoryType::Host);
        if old.is_some() == result.is_some()
            && let Some(access) =
                self.begin_over(Action::Atomic(atomic, old), address, key, options)
        {
            return self.conclude_over(access, Buffer::Sink(result), options);
        }
        let head = wire::Atomic::new(self.name(), key.region(), address, atomic);
        if let Some(result) = result {
            return self.start_read(Question::Atomic(head), result, options);
        }
        self.order_after_fence();
        let frame = Frame::new(head);
        let sent =
            if self.gate().packed_below > 0 { self.transmit_frame(&frame) } else { Sent::Full };
        self.conclude_write(sent, atomic.width.bytes(), options, |request| {
            Ask::Post(frame, request).into()
        })
    }

    /// Whether an access may skip the message lane: not if a fence puts it after one that is there.
    #[inline]
    pub(super) fn may_overtake(&self) -> bool {
        (!self.rma.is_outstanding() || self.rma.first_epoch.get() == self.worker().epoch.get())
            && self.failure().is_none()
    }

    /// False leaves the access to emulation, which gives the target's word on a bad key.
    fn copy_directly(
        &self,
        key: &RemoteKey,
        length: usize,
        copy: impl FnOnce(&uct::Ep, &[u8]) -> Result<()>,
    ) -> bool {
        let Some(lane) =
            self.copy_lane().filter(|lane| length >= lane.worthwhile_from && self.may_overtake())
        else {
            return false;
        };
        let key = key.for_domain(self.worker().port(lane.port).iface.domain());
        key.is_some_and(|key| {
            copy(&lane.ep, key).inspect_err(|error| self.copy_failed(error)).is_ok()
        })
    }

    /// To be called before each emulated access.
    fn order_after_fence(&self) {
        let (rma, epoch) = (&self.rma, self.worker().epoch.get());
        let fenced = rma.last_epoch.replace(epoch) != epoch;
        if !rma.is_outstanding() {
            rma.first_epoch.set(epoch);
        } else if fenced
            && (rma.reads_queued.get() | rma.reads_sent.get() != 0
                || rma.direct.is_outstanding() && rma.first_epoch.get() != epoch)
        {
            self.submit(Barrier::confirming(0));
        }
    }

    /// Counts a write that got the answer `sent`, and queues it if that was `Full`.
    fn conclude_write(
        &self,
        sent: Sent,
        length: usize,
        options: &Options,
        later: impl FnOnce(Request) -> Work,
    ) -> Result<Started> {
        if sent == Sent::Full && options.immediacy == Immediacy::Required {
            return Ok(Started::NOT_NOW);
        }
        self.rma.writes.update(|writes| writes + 1);
        self.mark_unsettled();
        self.tallies.count(Way::WriteEmulated, length);
        match sent {
            Sent::Done => self.worker().finished(options, Outcome::OK),
            Sent::Queued => self.wait_until_left(options),
            Sent::Full => self.worker().start(options, |request| self.submit(later(request))),
        }
    }

    fn start_read(&self, question: Question, sink: Sink, options: &Options) -> Result<Started> {
        if options.immediacy == Immediacy::Required {
            return Ok(Started::NOT_NOW);
        }
        self.order_after_fence();
        self.worker().start(options, |request| {
            self.tallies.count(Way::ReadEmulated, sink.length());
            self.rma.reads_queued.update(|reads| reads + 1);
            self.submit(Ask::Read(question, sink, request));
        })
    }
}

/// The bytes of an atomic's value, which is in the low half if it has 32 bits.
pub(super) fn value_bytes(value: &u64, width: Width) -> &[u8] {
    &value.as_bytes()[..width.bytes()]
}

pub(crate) struct Put {
    head: wire::Put,
    fragments: Fragments,
    request: Request,
}

impl Protocol for Put {
    fn describe(&self) -> Option<Waiting> {
        Some(Waiting::new("put", ROOM).of_length(self.fragments.length()))
    }

    fn advance(mut self, endpoint: &Endpoint) -> Option<Work> {
        let first = self.head;
        let head = |later: Option<usize>| {
            Frame::new(wire::Put { address: first.address + later.unwrap_or(0) as u64, ..first })
        };
        let Some(status) = self.fragments.pump(endpoint, &[], head).ended() else {
            return Some(self.into());
        };
        self.fragments.complete(endpoint, self.request, status);
        None
    }

    fn abort(self, status: Status) {
        drop(self.fragments);
        self.request.fail(status);
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Question {
    Get(wire::Get),
    Atomic(wire::Atomic),
}

/// An access that is one small message.
pub(crate) enum Ask {
    Post(Frame, Request),
    Read(Question, Sink, Request),
}

impl Protocol for Ask {
    fn describe(&self) -> Option<Waiting> {
        Some(Waiting::new("get or atomic", ROOM))
    }

    fn advance(self, endpoint: &Endpoint) -> Option<Work> {
        let receives = &endpoint.worker().receives;
        let receive = receives.with(|receives| receives.vacant_key()).to_bits();
        let sent = endpoint.transmit_frame(&match self {
            Self::Post(frame, _) => frame,
            Self::Read(Question::Get(head), ..) => Frame::new(wire::Get { receive, ..head }),
            Self::Read(Question::Atomic(head), ..) => Frame::new(wire::Atomic { receive, ..head }),
        });
        match self {
            _ if sent == Sent::Full => return Some(self.into()),
            Self::Post(_, request) => endpoint.complete_after(sent, request, Outcome::OK),
            Self::Read(_, sink, request) => {
                endpoint.rma.reads_queued.update(|reads| reads.saturating_sub(1));
                endpoint.rma.reads_sent.update(|reads| reads + 1);
                let info = TagInfo { sender_tag: 0, length: sink.length() };
                let (landing, endpoint) = (Landing::new(sink, request, info), endpoint.share());
                receives.with(|receives| {
                    receives.insert(Some(Receive { landing, endpoint, rendezvous: None }))
                });
            }
        }
        None
    }

    fn abort(self, status: Status) {
        match self {
            Self::Post(_, request) => request.fail(status),
            Self::Read(_, sink, request) => {
                drop(sink);
                request.fail(status);
            }
        }
    }
}
