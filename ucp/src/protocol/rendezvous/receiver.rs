use std::rc::Rc;
use std::time::{Duration, Instant};

use ucs::{Key, Result, Status};

use crate::context::RendezvousScheme;
use crate::endpoint::Notice;
use crate::protocol::fragments::stalled_datatype;
use crate::protocol::{Landing, Receive};
use crate::wire::{self, Frame, Offer};
use crate::{Bytes, Endpoint, Worker};

/// A sender that is in progress delivers a fragment well within this time.
const PATIENCE: Duration = Duration::from_micros(15);
/// How much one turn reads: enough to hide the call, little enough to notice the sender's return.
const READ_CHUNK: usize = 256 << 10;

/// An offer that the receiver has not answered yet.
pub(crate) struct Offered {
    endpoint: Rc<Endpoint>,
    offer: u64,
    length: usize,
    tail: Tail,
    /// How many times the sender had aborted when it made the offer.
    era: u32,
}

enum Tail {
    None,
    Payload(Bytes),
    Key(Readable),
}

struct Readable {
    key: Bytes,
    address: u64,
    port: u32,
}

impl Offered {
    pub(crate) fn new(endpoint: Rc<Endpoint>, head: &Offer, tail: &[u8]) -> Result<Self> {
        let copy = || endpoint.worker().copy_of(tail);
        let tail = match head.tail {
            Offer::PAYLOAD_FOLLOWS => Tail::Payload(copy()?),
            Offer::KEY_FOLLOWS => {
                Tail::Key(Readable { key: copy()?, address: head.address, port: head.port })
            }
            _ => Tail::None,
        };
        Ok(Self {
            era: endpoint.peer_era(),
            endpoint,
            offer: head.offer,
            length: head.length as usize,
            tail,
        })
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }

    pub(crate) fn worker(&self) -> &Worker {
        self.endpoint.worker()
    }

    /// Completes the sender's request with `status`, and takes none of the data.
    pub(crate) fn decline(self, status: Status) {
        self.endpoint.notify(wire::Release { offer: self.offer, status: status.into() });
    }

    pub(crate) fn accept(self, mut landing: Landing) {
        let Self { endpoint, offer, tail, era, length } = self;
        let wanted = landing.want_only_what_fits();
        let readable = match tail {
            Tail::Payload(payload) => {
                landing.append(&payload);
                if payload.len() < length {
                    landing.note(stalled_datatype());
                }
                return release(&endpoint, offer, landing);
            }
            Tail::Key(readable) => Some(readable),
            Tail::None => None,
        };
        if let Some(status) =
            endpoint.failure().or((era != endpoint.peer_era()).then_some(Status::CANCELED))
        {
            return landing.fail(status);
        }
        if wanted == 0 {
            return release(&endpoint, offer, landing);
        }

        let worker = endpoint.worker();
        let lane =
            readable.as_ref().filter(|_| landing.unfilled().is_some()).and_then(|readable| {
                endpoint.copy_lane().filter(|lane| u32::from(lane.peer_port) == readable.port)
            });
        // Reading from our own worker is one plain copy.
        let read_only = lane.as_ref().is_some_and(|lane| {
            Some(lane.port) == endpoint.port()
                || worker.context().settings.rndv_scheme == RendezvousScheme::Read
        });
        let must_release = readable.is_some();
        let rendezvous = Rendezvous { offer, must_release, readable, asked: !read_only };
        let receive =
            Receive { landing, endpoint: Rc::clone(&endpoint), rendezvous: Some(rendezvous) };
        let key = worker.receives.with(|receives| receives.insert(Some(receive)));
        if !read_only {
            endpoint.notify(wire::Accept { offer, receive: key.to_bits(), length: wanted as u64 });
        }
        if lane.is_some() {
            worker.watch_receive(key, &endpoint);
        }
    }
}

/// The receive completes only when the release has left, or its sender could wait for ever.
fn release(endpoint: &Endpoint, offer: u64, landing: Landing) {
    let frame = Frame::new(wire::Release { offer, status: Status::OK.into() });
    endpoint.submit_notice(Notice::then_complete(frame, landing.into_completion()));
}

/// The state of an accepted offer.
pub(crate) struct Rendezvous {
    offer: u64,
    must_release: bool,
    readable: Option<Readable>,
    /// The sender has been asked to push.
    asked: bool,
}

impl Rendezvous {
    pub(crate) fn finish(self, endpoint: &Endpoint, landing: Landing) {
        if self.must_release { release(endpoint, self.offer, landing) } else { landing.complete() }
    }
}

enum Watch {
    /// The sender is at work, or has not had its time yet.
    Waited,
    Read,
    Unreadable,
}

impl Receive {
    fn read_if_sender_is_idle(&mut self, key: Key) -> Watch {
        let Self { landing, endpoint, rendezvous: Some(rendezvous) } = self else {
            return Watch::Unreadable;
        };
        if rendezvous.asked && endpoint.silence(Instant::now()) < PATIENCE {
            return Watch::Waited;
        }
        let read = endpoint.copy_lane().zip(rendezvous.readable.as_ref()).map(|(lane, from)| {
            landing.fill_from_back(READ_CHUNK, |room, offset| {
                lane.ep.read(room, from.address.wrapping_add(offset as u64), &from.key)
            })
        });
        match read {
            Some(Ok(())) => return Watch::Read,
            Some(Err(error)) => endpoint.copy_failed(&error),
            None => {}
        }
        if !std::mem::replace(&mut rendezvous.asked, true) {
            let length = landing.want_only_what_fits() as u64;
            endpoint.notify(wire::Accept {
                offer: rendezvous.offer,
                receive: key.to_bits(),
                length,
            });
        }
        Watch::Unreadable
    }
}

impl Worker {
    fn watch_receive(&self, key: Key, sender: &Endpoint) {
        if self.watched.with(|watched| watched.is_empty()) {
            // The sender's last silence was about some other message.
            sender.heard_from();
        }
        self.watched.with(|watched| watched.push_back(key));
        self.stay_awake();
    }

    /// Looks at one receive that we could read ourselves. Returns 1 if it did read.
    #[inline(never)]
    pub(crate) fn help_senders(&self) -> u32 {
        while let Some(key) = self.watched.with(|watched| watched.pop_front()) {
            match self.with_receive(key, |receive| receive.read_if_sender_is_idle(key)) {
                None | Some(Watch::Unreadable) => {}
                Some(Watch::Waited) => {
                    self.watched.with(|watched| watched.push_back(key));
                    break;
                }
                Some(Watch::Read) => {
                    self.watched.with(|watched| watched.push_front(key));
                    return 1;
                }
            }
        }
        0
    }
}
