//! A byte stream between the two sides of a pair. It keeps no message boundaries.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use ucs::growth::Room;
use ucs::{Lent, Result, Status};
use uct::{Pending, Sent};
use zerocopy::IntoBytes;

use crate::endpoint::Gate;
use crate::inspect::Way;
use crate::inspect::report::Waiting;
use crate::protocol::{Fragments, Protocol, ROOM, Work};
use crate::request::Request;
use crate::wire::{self, Frame, Head};
use crate::{
    Bytes, Endpoint, Immediacy, Options, Outcome, RequestHandle, Sink, Source, Started, TagInfo,
    Worker,
};

const MAX_SHARED_RUN: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct StreamState {
    /// Bytes that no receive has taken, each run with how much of it has gone.
    unread: Lent<VecDeque<(Bytes, usize)>>,
    receives: Pending<StreamReceive>,
    /// The endpoint is on the worker's list of readable ones.
    listed: Cell<bool>,
    /// Some bytes have been dropped, so none after them is kept.
    is_broken: Cell<bool>,
}

struct StreamReceive {
    sink: Sink,
    filled: usize,
    /// It may end after any whole number of these.
    unit: usize,
    status: Status,
    request: Request,
}

impl StreamReceive {
    /// Returns how many of the bytes it took.
    fn take(&mut self, bytes: &[u8]) -> usize {
        let taken = bytes.len().min(self.sink.length() - self.filled);
        if self.status == Status::OK {
            self.status = self.sink.write(self.filled, &bytes[..taken]);
        }
        self.filled += taken;
        taken
    }

    fn is_full(&self) -> bool {
        self.filled == self.sink.length()
    }

    fn can_end(&self) -> bool {
        self.is_full() || self.filled > 0 && self.filled.is_multiple_of(self.unit)
    }

    fn end(self, status: Status) {
        drop(self.sink);
        self.request
            .complete(Outcome { status, info: TagInfo { sender_tag: 0, length: self.filled } });
    }
}

impl Endpoint {
    pub fn stream_send(&self, source: Source, options: &Options) -> Result<Started> {
        self.begin_sending()?;
        match source.as_bytes().map_or(Sent::Full, |bytes| self.stream_send_at_once(bytes)) {
            Sent::Done => self.worker().finished(options, Outcome::OK),
            Sent::Queued => self.wait_until_left(options),
            Sent::Full if options.immediacy == Immediacy::Required => Ok(Started::NOT_NOW),
            Sent::Full => self.worker().start(options, |request| {
                self.tallies.count(Way::Stream, source.length());
                request.set_ticket(self.key().to_bits());
                self.submit(StreamSend { fragments: Fragments::new(source), request });
            }),
        }
    }

    #[inline(always)]
    fn stream_send_at_once(&self, bytes: &[u8]) -> Sent {
        let Gate { short_below, packed_below } = self.gate();
        let pack = || {
            let sent = self.transmit_bytes(wire::Stream::ID, self.name().as_bytes(), bytes);
            self.counted(sent, Way::Buffered, bytes.len())
        };
        match self.peer_limit() {
            _ if bytes.len() < short_below => self.send_short(wire::Stream::ID, self.name(), bytes),
            _ if bytes.len() >= packed_below => Sent::Full,
            None => pack(),
            Some(limit) => self.send_stream_within(limit, bytes.len(), &pack),
        }
    }

    /// Receives at least one `unit` of bytes, and only whole ones. A unit as large as the buffer
    /// waits for all of it. Bytes that came before the peer failed can still be received.
    pub fn stream_receive(&self, sink: Sink, unit: usize, options: &Options) -> Result<Started> {
        let unit = unit.clamp(1, sink.length().max(1));
        if options.immediacy == Immediacy::Required && !self.could_receive(unit, sink.length()) {
            return Ok(Started::NOT_NOW);
        }
        self.stream.receives.make_room(1)?;
        let must_wait = sink.length() > 0 && !self.has_unread_stream() && self.failure().is_none();
        self.worker().start(options, |request| {
            self.stream.receives.push(StreamReceive {
                sink,
                filled: 0,
                unit,
                status: Status::OK,
                request,
            });
            if !must_wait {
                self.share().feed_receives(&mut &[][..]);
            }
        })
    }

    fn could_receive(&self, unit: usize, capacity: usize) -> bool {
        let unread: usize = self
            .stream
            .unread
            .with(|unread| unread.iter().map(|(run, gone)| run.len() - gone).sum());
        self.stream.receives.is_empty()
            && (unread >= capacity || unread > 0 && unread.is_multiple_of(unit))
    }

    /// Takes the next run of bytes as it came, with the offset at which it starts.
    pub fn stream_take(&self) -> Result<Option<(Bytes, usize)>> {
        match self.take_unread() {
            None => self.check_usable().map(|()| None),
            run => Ok(run),
        }
    }

    fn take_unread(&self) -> Option<(Bytes, usize)> {
        let (run, gone) = self.stream.unread.with(VecDeque::pop_front)?;
        self.worker().intake.stream_weight.update(|weight| weight - run.capacity());
        self.worker().reconsider_askers();
        Some((run, gone))
    }

    fn count_unread(&self, run: &Bytes) {
        self.worker().intake.stream_weight.update(|weight| weight + run.capacity());
    }

    /// Gives waiting receives the unread bytes, and then the `fresh` ones.
    fn feed_receives(&self, fresh: &mut &[u8]) {
        let StreamState { unread, receives, .. } = &self.stream;
        let mut feed = |mut receive: StreamReceive| {
            while !receive.is_full()
                && let Some((run, gone)) = self.take_unread()
            {
                let gone = gone + receive.take(&run[gone..]);
                if gone < run.len() {
                    self.count_unread(&run);
                    unread.with(|unread| unread.push_front((run, gone)));
                }
            }
            *fresh = &fresh[receive.take(fresh)..];
            match self.failure().filter(|_| !receive.can_end()) {
                Some(status) => receive.end(status),
                None if receive.can_end() => {
                    let status = receive.status;
                    receive.end(status);
                }
                None => return Some(receive),
            }
            None
        };
        // Callbacks post further receives, which one dispatch does not reach.
        while receives.dispatch(&mut feed) > 0 {}
    }

    fn keep_unread(&self, bytes: &[u8]) -> Result<()> {
        self.stream.unread.with(|unread| -> Result<()> {
            match unread.back_mut() {
                Some((run, _)) if run.capacity() - run.len() >= bytes.len() => {
                    run.extend_from_slice(bytes)
                }
                last => {
                    // Runs grow while nobody reads, so that small sends do not each need one.
                    let room = last.map_or(0, |(run, _)| (2 * run.capacity()).min(MAX_SHARED_RUN));
                    let mut run = self.worker().buffer(bytes.len().max(room))?;
                    run.extend_from_slice(bytes);
                    unread.make_room(2)?;
                    self.count_unread(&run);
                    unread.push_back((run, 0));
                }
            }
            Ok(())
        })?;
        if !self.stream.listed.replace(true) {
            self.worker().readable.with(|readable| readable.push_back(self.key()));
        }
        Ok(())
    }

    pub(crate) fn list_stream_receives(&self, list: &mut dyn FnMut(Waiting)) {
        self.stream.receives.for_each(|receive| {
            list(
                Waiting::new("stream receive", "the peer to send").of_length(receive.sink.length()),
            );
        });
    }

    pub(crate) fn has_unread_stream(&self) -> bool {
        self.stream.unread.with(|unread| !unread.is_empty())
    }

    /// Ends the waiting receives, and says whether there were any.
    pub(crate) fn abort_stream(&self, status: Status) -> bool {
        let receives = self.stream.receives.purge();
        let any = !receives.is_empty();
        receives.into_iter().for_each(|receive| receive.end(status));
        any
    }

    /// For a pair that failed before the user made this side of it, which it now cannot.
    pub(crate) fn give_up_stream(&self) {
        self.stream.is_broken.set(true);
        self.discard_stream();
    }

    pub(crate) fn discard_stream(&self) {
        while self.take_unread().is_some() {}
        drop(self.stream.receives.purge());
        if self.stream.listed.take() {
            self.worker().readable.with(|readable| readable.retain(|key| *key != self.key()));
        }
    }
}

impl Worker {
    /// The next of the user's endpoints that has got stream data since it was last returned here.
    pub fn poll_streams(&self) -> Option<Rc<Endpoint>> {
        for _ in 0..self.readable.with(|readable| readable.len()) {
            let key = self.readable.with(VecDeque::pop_front)?;
            let Some(endpoint) = self.endpoint_at(key) else { continue };
            if !endpoint.is_held() {
                // The user has yet to make this side of the pair.
                self.readable.with(|readable| readable.push_back(key));
                continue;
            }
            endpoint.stream.listed.set(false);
            if endpoint.has_unread_stream() {
                return Some(endpoint);
            }
        }
        None
    }

    pub(crate) fn on_stream(&self, head: wire::Stream, mut bytes: &[u8]) {
        let Some(from) = self.sender(head.from) else { return };
        if from.stream.is_broken.get() {
            return;
        }
        self.counters.streamed.count(bytes.len());
        from.feed_receives(&mut bytes);
        if !bytes.is_empty()
            && let Err(error) = from.keep_unread(bytes)
        {
            // A stream with a hole in it is worse than none.
            from.stream.is_broken.set(true);
            from.fail(error.context("cannot hold stream data"));
            from.untold_error().inspect(|error| log::error!("{error}"));
        }
    }
}

pub(crate) struct StreamSend {
    fragments: Fragments,
    request: Request,
}

impl StreamSend {
    pub(crate) fn is_unsent(&self, handle: RequestHandle) -> bool {
        self.request.has_handle(handle) && self.fragments.offset().is_none()
    }

    /// Stops soon after `limit` bytes. Returns how many it has sent, and the status if it is over.
    pub(crate) fn send_up_to(
        &mut self,
        endpoint: &Endpoint,
        limit: usize,
    ) -> (usize, Option<Status>) {
        let head = Frame::new(wire::Stream { from: endpoint.name() });
        let before = self.fragments.offset().unwrap_or(0);
        self.fragments.shorten_turn(limit);
        let ended = self.fragments.pump(endpoint, &[], |_| head).ended();
        (self.fragments.offset().unwrap_or(0) - before, ended)
    }

    pub(crate) fn end(self, endpoint: &Endpoint, status: Status) {
        self.fragments.complete(endpoint, self.request, status);
    }
}

impl Protocol for StreamSend {
    fn describe(&self) -> Option<Waiting> {
        Some(Waiting::new("stream send", ROOM).of_length(self.fragments.length()))
    }

    fn advance(mut self, endpoint: &Endpoint) -> Option<Work> {
        let (_, Some(status)) = self.send_up_to(endpoint, usize::MAX) else {
            return Some(self.into());
        };
        self.end(endpoint, status);
        None
    }

    fn abort(self, status: Status) {
        drop(self.fragments);
        self.request.fail(status);
    }
}
