//! The messages that came before their receives, and the memory that they take.

use ucs::growth::Room;
use ucs::{Error, Key, Result, Slab, Status};

use super::gap::Gap;
use super::queue::{Place, Queue};
use super::unexpected::Unexpected;
use crate::inspect::report::Waiting;
use crate::protocol::Offered;
use crate::{Bytes, TagInfo};

const TINY: usize = 32;
/// The bytes that a message takes here besides its payload, and those that an offer takes.
pub(crate) const MESSAGE_WEIGHT: usize = 64;
pub(crate) const OFFER_WEIGHT: usize = 256;

const _: () = assert!(Queue::<(u64, Held)>::ITEM_BYTES == MESSAGE_WEIGHT);

/// A message that came before its receive.
pub(super) enum Held {
    Tiny {
        length: u8,
        bytes: [u8; TINY],
    },
    Whole(Bytes),
    /// In the worker's `arrivals`, perhaps not all there yet.
    Fragmented {
        arrival: Key,
        length: usize,
    },
    /// Kept apart, since an offer would make every message's place larger.
    Offered {
        offer: Key,
        length: usize,
        enclosed: usize,
    },
    /// There was no memory for it. Its receive gets the error, so that nobody waits in vain.
    Lost {
        length: usize,
    },
}

impl Held {
    #[inline(always)]
    pub(super) fn tiny(payload: &[u8]) -> Option<Self> {
        let mut bytes = [0; TINY];
        ucs::copy::bytes(bytes.get_mut(..payload.len())?, payload);
        Some(Self::Tiny { length: payload.len() as u8, bytes })
    }

    #[inline]
    pub(super) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Tiny { length, bytes } => Some(&bytes[..usize::from(*length)]),
            Self::Whole(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub(super) fn length(&self) -> usize {
        match self {
            Self::Tiny { length, .. } => usize::from(*length),
            Self::Whole(bytes) => bytes.len(),
            Self::Fragmented { length, .. }
            | Self::Offered { length, .. }
            | Self::Lost { length } => *length,
        }
    }

    #[inline(always)]
    fn weight(&self) -> usize {
        match self {
            Self::Tiny { .. } | Self::Lost { .. } => MESSAGE_WEIGHT,
            Self::Whole(bytes) => MESSAGE_WEIGHT + bytes.capacity(),
            Self::Fragmented { length, .. } => MESSAGE_WEIGHT + length,
            Self::Offered { enclosed, .. } => OFFER_WEIGHT + enclosed,
        }
    }
}

/// What a receive would get.
#[derive(Clone, Copy)]
pub(super) enum Found {
    At(Place),
    /// Perhaps a message that was dropped, for a receive with this mask.
    InGap {
        mask: u64,
    },
}

#[derive(Default)]
pub(super) struct Backlog {
    /// The queued messages, and those in the gap.
    count: usize,
    queue: Unexpected<Held>,
    /// Newer than all that is queued.
    gap: Option<Gap>,
    offers: Slab<Offered>,
    /// Taken out of matching by a probe.
    claimed: Slab<(u64, Held)>,
    weight: usize,
    /// A lack of memory has been logged since the backlog was last empty.
    has_complained: bool,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn list(&self) -> impl Iterator<Item = Waiting> {
        self.queue.iter().map(|(tag, held)| {
            let waiting = Waiting::new("unexpected message", "a receive")
                .with_tag(*tag)
                .of_length(held.length());
            let offered = match held {
                Held::Offered { offer, .. } => self.offers.get(*offer),
                _ => None,
            };
            offered
                .into_iter()
                .fold(waiting, |waiting, offered| waiting.with_peer_of(offered.sender()))
        })
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The bytes that its messages take, claimed ones too.
    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    /// Whether [`Self::push`] may follow. If not, the message with this tag counts as dropped.
    #[inline(always)]
    pub(super) fn admit(&mut self, tag: u64) -> Result<(), Option<Error>> {
        self.count += 1;
        if let Some(gap) = &mut self.gap {
            gap.widen(tag);
            return Err(None);
        }
        self.queue.make_room().map_err(|error| {
            self.gap = Some(Gap::of(tag));
            Some(error)
        })
    }

    #[inline(always)]
    pub(super) fn push(&mut self, tag: u64, held: Held) {
        self.weight += held.weight();
        self.queue.push(tag, held);
    }

    /// Whether a lack of memory is news.
    pub(super) fn may_complain(&mut self) -> bool {
        !std::mem::replace(&mut self.has_complained, true)
    }

    pub(super) fn make_room_for_offer(&mut self) -> Result<()> {
        self.offers.make_room(1)
    }

    pub(super) fn push_offer(&mut self, tag: u64, offered: Offered) {
        let (length, enclosed) = (offered.length(), offered.enclosed_length());
        let offer = self.offers.insert(offered);
        self.push(tag, Held::Offered { offer, length, enclosed });
    }

    pub(super) fn take_offer(&mut self, offer: Key) -> Option<Offered> {
        self.offers.remove(offer)
    }

    /// Takes out an offer that is neither matched nor claimed.
    pub(super) fn withdraw(&mut self, is_meant: impl Fn(&Offered) -> bool) -> Option<Offered> {
        let offer_in = |held: &Held| match held {
            Held::Offered { offer, .. } => Some(*offer),
            _ => None,
        };
        let place = self.queue.find_near_ends(|held| {
            offer_in(held).and_then(|offer| self.offers.get(offer)).is_some_and(&is_meant)
        })?;
        let (_, held) = self.remove(Found::At(place));
        self.take_offer(offer_in(&held)?)
    }

    #[inline(always)]
    pub(super) fn find(&mut self, tag: u64, mask: u64) -> Option<Found> {
        match self.queue.find(tag, mask) {
            Some(place) => Some(Found::At(place)),
            None => self.gap?.may_hold(tag, mask).then_some(Found::InGap { mask }),
        }
    }

    #[inline]
    pub(super) fn is_whole(&self, found: Found) -> bool {
        match found {
            Found::At(place) => is_whole(&self.queue.get(place).1),
            Found::InGap { .. } => true,
        }
    }

    pub(super) fn describe(&self, found: Found) -> TagInfo {
        match found {
            Found::At(place) => {
                let (sender_tag, held) = self.queue.get(place);
                TagInfo { sender_tag: *sender_tag, length: held.length() }
            }
            Found::InGap { .. } => TagInfo { sender_tag: self.gap.map_or(0, Gap::tag), length: 0 },
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, found: Found) -> (u64, Held) {
        match found {
            Found::At(place) => {
                let (tag, held) = self.queue.remove(place);
                self.weight -= held.weight();
                self.count_one_less();
                (tag, held)
            }
            Found::InGap { mask } => self.remove_from_gap(mask),
        }
    }

    #[cold]
    fn remove_from_gap(&mut self, mask: u64) -> (u64, Held) {
        let tag = self.gap.map_or(0, Gap::tag);
        if let Some(gap) = self.gap.filter(|gap| gap.is_sure_of(mask)) {
            self.gap = gap.without_one();
            self.count_one_less();
        }
        (tag, Held::Lost { length: 0 })
    }

    #[inline(always)]
    fn count_one_less(&mut self) {
        self.count -= 1;
        if self.count == 0 {
            self.has_complained = false;
            self.queue.shrink_when_empty();
        }
    }

    pub(super) fn claim(&mut self, found: Found) -> Result<Key> {
        self.claimed.make_room(1)?;
        let (tag, held) = self.remove(found);
        self.weight += held.weight();
        Ok(self.claimed.insert((tag, held)))
    }

    /// `None` if the key names no claimed message.
    pub(super) fn is_claim_whole(&self, claim: Key) -> Option<bool> {
        self.claimed.get(claim).map(|(_, held)| is_whole(held))
    }

    pub(super) fn remove_claim(&mut self, claim: Key) -> Result<(u64, Held), Status> {
        let (tag, held) = self.claimed.remove(claim).ok_or(Status::INVALID_PARAM)?;
        self.weight -= held.weight();
        Ok((tag, held))
    }
}

/// Whether receiving it takes no waiting.
#[inline]
fn is_whole(held: &Held) -> bool {
    matches!(held, Held::Tiny { .. } | Held::Whole(_) | Held::Lost { .. })
}
