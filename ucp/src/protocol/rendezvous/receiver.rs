use std::rc::Rc;
use std::time::{Duration, Instant};

use ucs::growth::Room;
use ucs::{Key, Result, Status};

use super::split::{Split, Turn};
use crate::context::RendezvousScheme;
use crate::endpoint::{CopyLane, Notice};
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

pub(super) struct Readable {
    key: Bytes,
    address: u64,
    port: u32,
}

impl Readable {
    pub(super) fn read(&self, lane: &CopyLane, room: &mut [u8], offset: usize) -> Result<()> {
        lane.ep.read(room, self.address.wrapping_add(offset as u64), &self.key)
    }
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

    /// How much of the payload came with the offer.
    pub(crate) fn enclosed_length(&self) -> usize {
        if let Tail::Payload(payload) = &self.tail { payload.len() } else { 0 }
    }

    /// Whether it is this offer of the peer endpoint with the name `from`.
    pub(crate) fn is(&self, from: u64, offer: u64) -> bool {
        self.offer == offer && self.endpoint.peer_name() == from
    }

    pub(crate) fn worker(&self) -> &Worker {
        self.endpoint.worker()
    }

    /// Completes the sender's request with `status`, and takes none of the data.
    pub(crate) fn decline(self, status: Status) {
        self.endpoint.notify(wire::Release { offer: self.offer, status: status.into() });
    }

    pub(crate) fn accept(self, mut landing: Landing) {
        let Worker { receives, watched, .. } = self.worker();
        let room = receives.with(|all| all.make_room(1)).and(watched.with(|all| all.make_room(2)));
        if let Err(error) = room {
            log::error!("cannot receive a message: {error}");
            self.decline(error.status());
            return landing.fail(error.status());
        }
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

        let (worker, must_release) = (endpoint.worker(), readable.is_some());
        let way = Way::choose(&endpoint, readable, &mut landing);
        let key = worker.receives.with(|receives| receives.vacant_key());
        let accept = wire::Accept { offer, receive: key.to_bits(), length: wanted as u64 };
        let (pushed, watched) = match &way {
            Way::Pushed(readable) => (true, readable.is_some()),
            Way::Read(_) => (false, true),
            Way::Split(split) => {
                split.invite(&endpoint, accept);
                (false, true)
            }
        };
        let rendezvous = Some(Rendezvous { offer, must_release, way });
        let receive = Receive { rendezvous, landing, endpoint: Rc::clone(&endpoint) };
        worker.receives.with(|receives| receives.insert(Some(receive)));
        if watched {
            worker.watch_receive(key, &endpoint);
        }
        if pushed {
            endpoint.notify(accept);
        }
    }
}

enum Way {
    /// With the means to read what the sender is slow to push.
    Pushed(Option<Readable>),
    Read(Readable),
    Split(Split),
}

impl Way {
    fn choose(endpoint: &Endpoint, readable: Option<Readable>, landing: &mut Landing) -> Self {
        let Some((from, length)) = readable.zip(landing.unfilled().map(|room| room.len())) else {
            return Self::Pushed(None);
        };
        let Some(lane) = endpoint.copy_lane().filter(|lane| u32::from(lane.peer_port) == from.port)
        else {
            return Self::Pushed(None);
        };
        // Reading from our own worker is one plain copy.
        let is_loopback = Some(lane.port) == endpoint.port();
        if is_loopback || endpoint.worker().context().settings.rndv_scheme == RendezvousScheme::Read
        {
            Self::Read(from)
        } else if length >= lane.split_from {
            Split::open(endpoint, &lane, from, landing).map_or_else(Self::Read, Self::Split)
        } else {
            Self::Pushed(Some(from))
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
    way: Way,
}

impl Rendezvous {
    pub(crate) fn finish(self, endpoint: &Endpoint, landing: Landing) {
        drop(self.way);
        if self.must_release { release(endpoint, self.offer, landing) } else { landing.complete() }
    }
}

enum Watch {
    /// The sender is at work, or has not had its time yet.
    Waited,
    Read,
    /// Only the sender can finish it.
    Left,
}

impl Receive {
    fn read_some(&mut self, key: Key) -> Watch {
        let Self { landing, endpoint, rendezvous: Some(rendezvous) } = self else {
            return Watch::Left;
        };
        let sender_is_idle = || endpoint.silence(Instant::now()) >= PATIENCE;
        let read = match &mut rendezvous.way {
            Way::Pushed(None) => return Watch::Left,
            Way::Pushed(Some(_)) if !sender_is_idle() => return Watch::Waited,
            Way::Pushed(Some(from)) | Way::Read(from) => endpoint.copy_lane().map(|lane| {
                landing
                    .fill_from_back(READ_CHUNK, |room, offset| from.read(&lane, room, offset))
                    .map(|()| Watch::Read)
            }),
            Way::Split(split) => Some(split.take_turn(landing, false).and_then(|turn| {
                if matches!(turn, Turn::Copied | Turn::Advanced)
                    || matches!(turn, Turn::Held) && !endpoint.is_doomed()
                {
                    endpoint.heard_from();
                }
                match turn {
                    Turn::Copied => Ok(Watch::Read),
                    Turn::Idle if sender_is_idle() => {
                        split.take_turn(landing, true).map(|_| Watch::Read)
                    }
                    _ => Ok(Watch::Waited),
                }
            })),
        };
        match read {
            Some(Ok(watch)) => return watch,
            Some(Err(error)) => endpoint.copy_failed(&error),
            None => {}
        }
        // What we have read is at the far end, so the sender pushes from the start up to that.
        if !matches!(std::mem::replace(&mut rendezvous.way, Way::Pushed(None)), Way::Pushed(_)) {
            let length = landing.want_only_what_fits() as u64;
            endpoint.notify(wire::Accept {
                offer: rendezvous.offer,
                receive: key.to_bits(),
                length,
            });
        }
        Watch::Left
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
            match self.with_receive(key, |receive| receive.read_some(key)) {
                None | Some(Watch::Left) => {}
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
