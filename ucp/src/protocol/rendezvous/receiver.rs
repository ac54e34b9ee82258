//! The side that holds an offer, chooses how its data comes, and reads what it can itself.

use std::rc::Rc;
use std::time::{Duration, Instant};

use ucs::growth::Room;
use ucs::{Key, MemoryType, Result, Status};

use super::direct::{self, Fetched};
use super::grant::Grants;
use super::race::Runner;
use super::split::{Split, Turn};
use super::unloading::Unloading;
use crate::context::RendezvousScheme;
use crate::endpoint::{CopyLane, Notice};
use crate::inspect;
use crate::protocol::fragments::stalled_datatype;
use crate::protocol::{Landing, Receive};
use crate::request::Request;
use crate::wire::{self, Enclosed, Frame, Grant, Offer};
use crate::{Bytes, Endpoint, Outcome, Worker};

/// A sender that is in progress delivers a fragment well within this time.
const PATIENCE: Duration = Duration::from_micros(15);
/// A message of more than this many times a core's cache comes from memory, where one copy beats two.
const RACED_CACHES: usize = 8;

/// An offer that the receiver has not answered yet.
pub(crate) struct Offered {
    answer: Answer,
    length: usize,
    tail: Tail,
}

enum Tail {
    Payload(Bytes),
    Grants(Remote),
    None { memory: MemoryType },
}

/// The sender's buffer, and the ways to it.
pub(super) struct Remote {
    grants: Bytes,
    address: u64,
    memory: MemoryType,
}

impl Remote {
    pub(super) fn read(&self, lane: &CopyLane, room: &mut [u8], offset: usize) -> Result<()> {
        let key = Grant::find(&self.grants, Grant::COPY).map_or(&[][..], |grant| grant.key);
        lane.ep.read(room, self.address.wrapping_add(offset as u64), key)
    }
}

/// Whom to answer about an offer.
pub(super) struct Answer {
    pub(super) endpoint: Rc<Endpoint>,
    offer: u64,
    /// How many times the sender had aborted when it made the offer.
    era: u32,
    /// The sender has granted something, and waits to hear that we are done with it.
    must_release: bool,
}

impl Offered {
    pub(crate) fn new(endpoint: Rc<Endpoint>, head: &Offer, tail: &[u8]) -> Result<Self> {
        let memory =
            head.memory.try_into().ok().and_then(MemoryType::from_number).unwrap_or_default();
        let tail = match tail {
            [] => Tail::None { memory },
            _ => {
                let grants = endpoint.worker().copy_of(tail)?;
                Tail::Grants(Remote { grants, address: head.address, memory })
            }
        };
        Ok(Self::of(endpoint, head.offer, head.length, tail))
    }

    pub(crate) fn enclosed(
        endpoint: Rc<Endpoint>,
        head: &Enclosed,
        payload: &[u8],
    ) -> Result<Self> {
        let tail = Tail::Payload(endpoint.worker().copy_of(payload)?);
        Ok(Self::of(endpoint, head.offer, head.length, tail))
    }

    fn of(endpoint: Rc<Endpoint>, offer: u64, length: u64, tail: Tail) -> Self {
        let must_release = matches!(tail, Tail::Grants(_));
        let answer = Answer { era: endpoint.peer_era(), endpoint, offer, must_release };
        Self { answer, length: length as usize, tail }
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
        self.answer.offer == offer && self.answer.endpoint.peer_name() == from
    }

    pub(crate) fn sender(&self) -> &Endpoint {
        &self.answer.endpoint
    }

    pub(crate) fn worker(&self) -> &Worker {
        self.answer.endpoint.worker()
    }

    /// Completes the sender's request with `status`, and takes none of the data.
    pub(crate) fn decline(self, status: Status) {
        self.answer.endpoint.refuse_offer(self.answer.offer, status);
    }

    pub(crate) fn accept(self, mut landing: Landing) {
        let Worker { receives, watched, .. } = self.worker();
        let room = receives.with(|all| all.make_room(1)).and(watched.with(|all| all.make_room(2)));
        if let Err(error) = room {
            log::error!("cannot receive a message: {error}");
            self.decline(error.status());
            return landing.fail(error.status());
        }
        let Self { answer, length, tail } = self;
        let wanted = landing.want_only_what_fits();
        let (remote, memory) = match tail {
            Tail::Payload(payload) => {
                return answer.endpoint.land_enclosed(answer.offer, length, &payload, landing);
            }
            Tail::Grants(remote @ Remote { memory, .. }) => (Some(remote), memory),
            Tail::None { memory } => (None, memory),
        };
        match answer.void() {
            Some(status) => answer.give_up(landing, status),
            None if wanted == 0 => answer.release(landing),
            None => answer.choose_way(remote, memory, landing),
        }
    }
}

impl Answer {
    /// Why the offer no longer stands.
    pub(super) fn void(&self) -> Option<Status> {
        let was_aborted = self.era != self.endpoint.peer_era();
        self.endpoint.failure().or(was_aborted.then_some(Status::CANCELED))
    }

    pub(super) fn release(self, landing: Landing) {
        self.endpoint.release_offer(self.offer, landing.into_completion());
    }

    /// For an offer that is void, whose sender may have kept its registration for us.
    pub(super) fn give_up(self, landing: Landing, status: Status) {
        if self.must_release {
            self.endpoint.refuse_offer(self.offer, status);
        }
        landing.fail(status);
    }

    pub(super) fn ask_for_push(self, landing: Landing) {
        self.open(Way::Pushed(None), None, landing);
    }

    /// For a message in the sender's `memory`.
    fn choose_way(self, remote: Option<Remote>, memory: MemoryType, mut landing: Landing) {
        let Some(remote) = remote else {
            return self.open_unread(None, memory, landing);
        };
        let copy =
            Grant::find(&remote.grants, Grant::COPY).filter(|_| landing.unfilled().is_some());
        let lane = copy
            .and_then(|copy| self.endpoint.copy_lane().filter(|lane| lane.peer_port == copy.port));
        if let Some(lane) = lane {
            let (way, runner) = Way::by_copying(&self.endpoint, &lane, remote, &landing);
            return self.open(way, runner, landing);
        }
        if let Some((answer, landing)) =
            Fetched::start(self, landing, remote.address, &remote.grants)
        {
            answer.open_unread(Some(&remote.grants), remote.memory, landing);
        }
    }

    /// For a message that we cannot read, and that the sender has to move.
    fn open_unread(self, grants: Option<&[u8]>, memory: MemoryType, landing: Landing) {
        let (endpoint, devices) = (&self.endpoint, landing.sink().devices());
        let pool = grants.and_then(|grants| Grant::find(grants, Grant::POOL));
        let scheme = endpoint.worker().context().settings.rndv_scheme;
        let wants_delivery = match scheme {
            RendezvousScheme::Write => true,
            RendezvousScheme::Push => false,
            _ => memory == MemoryType::Host && devices.is_some(),
        };
        let mut own = Grants::default();
        if let Some(buffer) = landing.loan().filter(|_| wants_delivery) {
            own.add_rails(endpoint, buffer);
        }
        let way = match pool {
            _ if !own.is_empty() => Way::Delivered(Box::new(own)),
            Some(pool) => (endpoint.map_peer_pool(pool.key, devices.map(|devices| &**devices)))
                .map_or(Way::Pushed(None), |pool| Way::Staged(Unloading::new(pool))),
            None => Way::Pushed(None),
        };
        self.open(way, None, landing);
    }

    /// Lists the receive, and tells the sender what `way` needs of it.
    fn open(self, way: Way, runner: Option<Runner>, mut landing: Landing) {
        let Self { endpoint, offer, must_release, .. } = self;
        let worker = endpoint.worker();
        let key = worker.receives.with(|receives| receives.vacant_key());
        let (length, mapped) =
            (landing.want_only_what_fits() as u64, matches!(way, Way::Staged(_)).into());
        let accept = wire::Accept { offer, receive: key.to_bits(), length, mapped };
        endpoint.tallies.count(way.tally(), length as usize);
        let (pushed, watched) = match &way {
            Way::Pushed(remote) => (true, remote.is_some()),
            Way::Staged(_) => (true, false),
            Way::Read(_) => (false, true),
            Way::Split(split) => {
                split.invite(&endpoint, accept);
                (false, true)
            }
            Way::Delivered(grants) => {
                let buffer = landing.loan().map_or(0, |buffer| buffer.address() as u64);
                (!direct::invite(&endpoint, accept, buffer, grants), false)
            }
        };
        let rendezvous = Some(Rendezvous { offer, must_release, way, runner });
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

#[expect(clippy::large_enum_variant, reason = "a box would cost each split message an allocation")]
enum Way {
    /// With the means to read what the sender is slow to push.
    Pushed(Option<Remote>),
    Staged(Box<Unloading>),
    Read(Remote),
    Split(Split),
    Delivered(Box<Grants>),
}

impl Way {
    fn tally(&self) -> inspect::Way {
        match self {
            Self::Pushed(_) => inspect::Way::Pushed,
            Self::Staged(_) => inspect::Way::Staged,
            Self::Read(_) => inspect::Way::Read,
            Self::Split(_) => inspect::Way::Split,
            Self::Delivered(_) => inspect::Way::Delivered,
        }
    }

    fn by_copying(
        endpoint: &Endpoint,
        lane: &Rc<CopyLane>,
        from: Remote,
        landing: &Landing,
    ) -> (Self, Option<Runner>) {
        let context = endpoint.worker().context();
        let length = landing.loan().map_or(0, |missing| missing.length());
        let split =
            |from| Split::open(endpoint, lane, from, landing).map_or_else(Self::Read, Self::Split);
        match context.settings.rndv_scheme {
            // Reading from our own worker is one plain copy.
            _ if Some(lane.port) == endpoint.port() => (Self::Read(from), None),
            RendezvousScheme::Read => (Self::Read(from), None),
            RendezvousScheme::Split => (split(from), None),
            _ if length < lane.split_from => (Self::Pushed(Some(from)), None),
            _ if length > RACED_CACHES * context.speeds.own_cache => (split(from), None),
            _ => {
                let runner = Runner::start(lane, length);
                let way = if runner.is_pushed() { Self::Pushed(Some(from)) } else { split(from) };
                (way, Some(runner))
            }
        }
    }
}

impl Endpoint {
    /// Completes the peer's request with `status`.
    pub(crate) fn refuse_offer(&self, offer: u64, status: Status) {
        self.notify(wire::Release { offer, status: status.into() });
    }

    /// Ends the receive of a message of `length` bytes, whose offer came with this `payload`.
    pub(crate) fn land_enclosed(
        &self,
        offer: u64,
        length: usize,
        payload: &[u8],
        mut landing: Landing,
    ) {
        landing.append(payload);
        if payload.len() < length {
            landing.note(stalled_datatype());
        }
        self.release_offer(offer, landing.into_completion());
    }

    /// The receive completes only when the release has left, or its sender could wait for ever.
    #[inline]
    pub(crate) fn release_offer(&self, offer: u64, completion: (Request, Outcome)) {
        let frame = Frame::new(wire::Release { offer, status: Status::OK.into() });
        self.submit_notice(Notice::then_complete(frame, completion));
    }
}

/// The state of an accepted offer.
pub(crate) struct Rendezvous {
    offer: u64,
    must_release: bool,
    way: Way,
    runner: Option<Runner>,
}

impl Rendezvous {
    pub(crate) fn is_delivered(&self) -> bool {
        matches!(self.way, Way::Delivered(_))
    }

    pub(super) fn unloading(&mut self) -> Option<&mut Unloading> {
        match &mut self.way {
            Way::Staged(unloading) => Some(unloading),
            _ => None,
        }
    }

    pub(crate) fn finish(self, endpoint: &Endpoint, landing: Landing) {
        drop((self.way, self.runner));
        if self.must_release {
            endpoint.release_offer(self.offer, landing.into_completion())
        } else {
            landing.complete()
        }
    }
}

enum Watch {
    /// The sender is at work, or has not had its time yet.
    Waited,
    Read,
    /// It has read, and the rest is for the sender.
    Over,
    /// Only the sender can finish it.
    Left,
}

impl Receive {
    fn read_some(&mut self, key: Key) -> Watch {
        let Self { landing, endpoint, rendezvous: Some(rendezvous) } = self else {
            return Watch::Left;
        };
        // Enough to hide the call, and little enough to notice the sender's return.
        let chunk = endpoint.worker().context().speeds.own_cache / 2;
        let sender_is_idle = || endpoint.silence(Instant::now()) >= PATIENCE;
        let read = match &mut rendezvous.way {
            Way::Pushed(None) | Way::Delivered(_) => return Watch::Left,
            Way::Staged(unloading) => {
                return match unloading.give_back(landing, endpoint, rendezvous.offer) {
                    _ if !unloading.is_busy() => Watch::Over,
                    true => Watch::Read,
                    false => Watch::Waited,
                };
            }
            Way::Pushed(Some(_)) if !sender_is_idle() => return Watch::Waited,
            Way::Pushed(Some(from)) | Way::Read(from) => endpoint.copy_lane().map(|lane| {
                landing
                    .fill_from_back(chunk, |room, offset| from.read(&lane, room, offset))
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
                mapped: 0,
            });
        }
        Watch::Left
    }
}

impl Worker {
    pub(super) fn watch_receive(&self, key: Key, sender: &Endpoint) {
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
                Some(Watch::Over) => return 1,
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
