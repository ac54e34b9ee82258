//! Where a tagged or active message starts: sent at once if it can be, or queued to choose its
//! protocol when its turn comes, by which time the lane is known.

use ucs::{Result, Status};
use uct::Sent;
use zerocopy::IntoBytes;

use super::eager::Eager;
use super::{Plan, Protocol, Scheme, Work, rendezvous};
use crate::endpoint::Gate;
use crate::inspect::Way;
use crate::inspect::report::Waiting;
use crate::request::Request;
use crate::wire::{self, Subject};
use crate::{Bytes, Endpoint, Immediacy, Options, Outcome, Source, Started};

/// What the sender demands of the protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delivery {
    #[default]
    Any,
    /// The data goes without waiting for the receiver.
    Eager,
    /// The data waits until the receiver asks for it.
    Rendezvous,
    /// The send completes only once the message has matched.
    Synchronous,
}

/// What a message is addressed by.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    subject: Subject,
    header: &'a [u8],
}

impl<'a> Envelope<'a> {
    #[inline]
    pub(crate) fn new(subject: Subject, header: &'a [u8]) -> Self {
        Self { subject, header }
    }

    /// Sends any datatype as one message. The status counts unless the answer is `Full`.
    #[inline(always)]
    fn pack_whole(self, endpoint: &Endpoint, source: &mut Source) -> (Sent, Status) {
        let (length, mut packed) = (source.length(), 0);
        let sent = self.send_whole(endpoint, length, |room| {
            packed = source.read_fully(0, room);
            packed
        });
        let is_stalled = sent != Sent::Full && packed < length;
        let status = if is_stalled { super::fragments::stalled_datatype() } else { Status::OK };
        (endpoint.counted(sent, Way::Buffered, packed), status)
    }

    /// Sends the `length` bytes that `fill` writes as one message.
    #[inline]
    fn send_whole(
        self,
        endpoint: &Endpoint,
        length: usize,
        fill: impl FnMut(&mut [u8]) -> usize,
    ) -> Sent {
        match self.subject.anonymous_id() {
            Some(id) => {
                endpoint.transmit(id, self.subject.word.as_bytes(), self.header, length, fill)
            }
            None => {
                let head = wire::Eager {
                    from: endpoint.name(),
                    length: length as u64,
                    subject: self.subject,
                };
                endpoint.transmit(
                    <wire::Eager as wire::Head>::ID,
                    head.as_bytes(),
                    self.header,
                    length,
                    fill,
                )
            }
        }
    }
}

impl Endpoint {
    #[inline(always)]
    pub(crate) fn send(
        &self,
        envelope: Envelope<'_>,
        source: Source,
        delivery: Delivery,
        options: &Options,
    ) -> Result<Started> {
        let sent = match (source.as_bytes(), delivery) {
            (Some(bytes), Delivery::Any | Delivery::Eager) => self.send_at_once(envelope, bytes),
            (None, Delivery::Any | Delivery::Eager)
                if self.is_one_message(envelope, &source, options) =>
            {
                return self.gather_and_send(envelope, source, delivery, options);
            }
            (Some(_), Delivery::Synchronous)
                if envelope.subject.is_tag() && self.is_one_message(envelope, &source, options) =>
            {
                return self.enclose_at_once(envelope.subject, source, options);
            }
            _ => Sent::Full,
        };
        match sent {
            Sent::Done => self.worker().finished(options, Outcome::OK),
            Sent::Queued => self.wait_until_left(options),
            Sent::Full => self.send_later(envelope, source, delivery, options),
        }
    }

    /// `Full` also if the message needs more than one step, or others wait in front of it.
    #[inline(always)]
    fn send_at_once(&self, envelope: Envelope<'_>, bytes: &[u8]) -> Sent {
        let Gate { short_below, packed_below } = self.gate();
        match envelope.subject.anonymous_id() {
            Some(id) if envelope.header.is_empty() && bytes.len() < short_below => {
                self.send_short(id, envelope.subject.word, bytes)
            }
            _ if bytes.len().saturating_add(envelope.header.len()) < packed_below => {
                let send = || {
                    envelope.send_whole(self, bytes.len(), |room| {
                        self.hand_over(room, bytes);
                        room.len()
                    })
                };
                let sent = match self.peer_limit().filter(|_| envelope.subject.is_tag()) {
                    None => send(),
                    Some(limit) => self.send_tagged_within(limit, bytes.len(), &send),
                };
                self.counted(sent, Way::Buffered, bytes.len())
            }
            _ => Sent::Full,
        }
    }

    /// Whether this can be packed as one message, with nothing before it.
    #[inline]
    fn is_one_message(&self, envelope: Envelope<'_>, source: &Source, options: &Options) -> bool {
        source.length().saturating_add(envelope.header.len()) < self.gate().packed_below
            && source.devices().is_none()
            && self.peer_limit().is_none()
            && options.immediacy != Immediacy::Required
    }

    #[inline(never)]
    fn gather_and_send(
        &self,
        envelope: Envelope<'_>,
        mut source: Source,
        delivery: Delivery,
        options: &Options,
    ) -> Result<Started> {
        // A datatype's functions may close the endpoint.
        let this = self.share();
        let (sent, status) = this.in_turn(|| envelope.pack_whole(&this, &mut source));
        if sent == Sent::Full {
            return this.send_later(envelope, source, delivery, options);
        }
        drop(source);
        match (sent, status) {
            // A constant: reading a built outcome back would wait for the message's lines.
            (Sent::Done, Status::OK) => this.worker().finished(options, Outcome::OK),
            (Sent::Queued, Status::OK) => this.wait_until_left(options),
            _ => this.worker().finished(options, Outcome::of(status)),
        }
    }

    /// For contiguous bytes, whose copy runs no user code.
    #[inline(always)]
    fn enclose_at_once(
        &self,
        subject: Subject,
        source: Source,
        options: &Options,
    ) -> Result<Started> {
        self.worker().receipts.make_room()?;
        self.make_room_to_submit()?;
        self.worker().start(options, |request| {
            let bytes = source.as_bytes().unwrap_or_default();
            let fill = |room: &mut [u8]| {
                self.hand_over(room, bytes);
                room.len()
            };
            match self.enclose(subject.word, bytes.len(), request, fill) {
                None => self.expect_answer(),
                Some(request) => {
                    let (header, delivery) = (None, Delivery::Synchronous);
                    self.queue(Message { subject, header, source, delivery, request });
                }
            }
        })
    }

    #[inline(never)]
    fn queue(&self, message: Message) {
        message.request.set_ticket(self.key().to_bits());
        self.submit(message);
    }

    #[inline(never)]
    fn send_later(
        &self,
        Envelope { subject, header }: Envelope<'_>,
        source: Source,
        delivery: Delivery,
        options: &Options,
    ) -> Result<Started> {
        self.begin_sending()?;
        if options.immediacy == Immediacy::Required {
            // The endpoint may have been waiting only for its first use.
            let eager =
                source.as_bytes().filter(|_| matches!(delivery, Delivery::Any | Delivery::Eager));
            return Ok(
                match eager.map(|bytes| self.send_at_once(Envelope { subject, header }, bytes)) {
                    Some(Sent::Done) => Started::OK,
                    Some(Sent::Queued) => return self.wait_until_left(options),
                    _ => Started::NOT_NOW,
                },
            );
        }
        let header = (!header.is_empty()).then(|| self.worker().copy_of(header)).transpose()?;

        self.worker().start(options, |request| {
            self.queue(Message { subject, header, source, delivery, request });
        })
    }
}

pub(crate) struct Message {
    pub(super) subject: Subject,
    pub(super) header: Option<Bytes>,
    pub(super) source: Source,
    pub(super) delivery: Delivery,
    pub(super) request: Request,
}

impl Message {
    pub(super) fn header(&self) -> &[u8] {
        self.header.as_ref().map_or(&[], |header| header)
    }

    pub(super) fn fits_one_message(&self, plan: &Plan) -> bool {
        self.source.length().saturating_add(self.header().len() + Plan::HEAD_ROOM)
            <= plan.attr.max_packed
    }

    pub(super) fn choose(&self, plan: &Plan) -> Scheme {
        let table = match (self.delivery, self.source.as_bytes()) {
            (Delivery::Rendezvous | Delivery::Synchronous, _) => return Scheme::Rendezvous,
            (Delivery::Eager, _) => &plan.eager,
            (Delivery::Any, Some(_)) if self.subject.is_tag() => &plan.contiguous,
            (Delivery::Any, Some(_)) => &plan.active,
            (Delivery::Any, None) if self.source.devices().is_some() => &plan.device,
            (Delivery::Any, None) => &plan.scattered,
        };
        table.choose(self.source.length())
    }

    fn send_whole(mut self, endpoint: &Endpoint) -> Option<Work> {
        let header = self.header.as_ref().map_or(&[][..], |header| header);
        let (sent, status) =
            Envelope::new(self.subject, header).pack_whole(endpoint, &mut self.source);
        if sent == Sent::Full {
            return Some(self.into());
        }
        drop(self.source);
        endpoint.complete_after(sent, self.request, Outcome::of(status));
        None
    }
}

impl Protocol for Message {
    fn describe(&self) -> Option<Waiting> {
        Some(Waiting::send(self.subject, self.source.length(), super::ROOM))
    }

    fn advance(self, endpoint: &Endpoint) -> Option<Work> {
        let Some(plan) = endpoint.plan() else { return Some(self.into()) };
        match self.choose(plan) {
            Scheme::Rendezvous => rendezvous::offer(self, endpoint, plan),
            Scheme::Short | Scheme::Packed if self.fits_one_message(plan) => {
                self.send_whole(endpoint)
            }
            scheme => {
                let way = if scheme == Scheme::Zcopy { Way::Zcopy } else { Way::Fragmented };
                endpoint.tallies.count(way, self.source.length());
                Eager::new(self).advance(endpoint)
            }
        }
    }

    fn abort(self, status: Status) {
        drop(self.source);
        self.request.fail(status);
    }
}
