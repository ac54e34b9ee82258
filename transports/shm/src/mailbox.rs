//! An iface's segment, as its owner and its peers map it.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ucs::system::{Origin, PerProcess};
use ucs::{IntMap, Result, bail, error};

use crate::bell::Bell;
use crate::presence::in_background;
use crate::queue::{Inbox, Nameplate, SEATS, SeatNumber};
use crate::segment::{Backing, Reference, Segment};

#[repr(C)]
pub(crate) struct Layout {
    /// Brings the first seats, the nameplate and the first slots into one page.
    _shift: [u8; 1 << 10],
    pub(crate) inbox: Inbox,
}

impl Deref for Layout {
    type Target = Nameplate;

    #[inline]
    fn deref(&self) -> &Nameplate {
        &self.inbox.nameplate
    }
}

pub(crate) const LENGTH: usize = size_of::<Layout>();

// The bound that the docs give.
const _: () = assert!(LENGTH <= 9400 << 10);

impl Layout {
    #[inline]
    fn of(segment: &Segment) -> &Self {
        // SAFETY: the segments in this module are page-aligned and this large. Any bytes are a
        // valid `Layout`, all of which is atomics or cells.
        unsafe { segment.start().cast().as_ref() }
    }

    pub(crate) fn may_sleep(&self) -> bool {
        self.may_sleep.load(Relaxed) != 0
    }
}

/// Our own mailbox.
pub(crate) struct Mailbox {
    segment: Segment,
    origin: Origin,
}

impl Mailbox {
    /// Returns the mailbox and its address, whose two words are the token and the bell.
    pub(crate) fn create<B: Backing>(
        backing: &B,
        bell: &Arc<Bell>,
    ) -> Result<(Self, Reference<B>)> {
        let (segment, locator) = backing.create(None, LENGTH, Some(bell))?;
        let (layout, token) = (Layout::of(&segment), ucs::random::u64());
        layout.token.store(token, Relaxed);
        layout.may_sleep.store(bell.is_heard().into(), Relaxed);
        // SAFETY: the address is not out yet, and `drop` withdraws before the segment goes.
        in_background(|| unsafe { layout.presence.announce() })?;
        let address = Reference { words: [token, bell.id()], locator };
        Ok((Self { segment, origin: Origin::here() }, address))
    }
}

impl Deref for Mailbox {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        Layout::of(&self.segment)
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        if self.origin.is_here() {
            // The thread is running, since it holds the mutex, so the call cannot fail.
            _ = uct::transport::call_in_background(|| self.presence.withdraw());
        }
    }
}

/// This process's mapping of a peer's mailbox, and its seat there.
struct Stay {
    segment: Segment,
    seat: SeatNumber,
    token: u64,
    origin: Origin,
}

/// By token. All our endpoints to one mailbox share a stay.
static STAYS: PerProcess<Mutex<IntMap<u64, Weak<Stay>>>> = PerProcess::new();

impl Drop for Stay {
    fn drop(&mut self) {
        if !self.origin.is_here() {
            return;
        }
        let seats = &Layout::of(&self.segment).inbox.seats;
        _ = uct::transport::call_in_background(|| {
            seats.presence(self.seat).withdraw();
            seats.leave(self.seat);
        });
        let mut stays = STAYS.get().lock();
        if stays.get(&self.token).is_some_and(|stay| stay.strong_count() == 0) {
            stays.remove(&self.token);
        }
    }
}

/// A peer's mailbox.
pub(crate) struct PeerMailbox {
    /// Copied out of the stay, to save a send a load.
    layout: NonNull<Layout>,
    stay: Arc<Stay>,
}

impl PeerMailbox {
    /// The mailbox with this token, if this process has it open.
    pub(crate) fn find(token: u64) -> Option<Self> {
        let stay = STAYS.get().lock().get(&token)?.upgrade();
        stay.map(Self::new)
    }

    pub(crate) fn enter(segment: Segment, token: u64) -> Result<Self> {
        assert_eq!(segment.length(), LENGTH);
        let layout = Layout::of(&segment);
        if layout.token.load(Relaxed) != token {
            bail!(UNREACHABLE, "the segment at the peer's address is someone else's");
        }
        if let Some(known) = Self::find(token) {
            return Ok(known);
        }
        let seats = &layout.inbox.seats;
        // Both steps in one call: a seat is lost for good if we are killed between them.
        let seat = in_background(|| {
            let seat = seats.take().ok_or_else(|| {
                error!(EXCEEDS_LIMIT, "{SEATS} processes are connected to the peer's inbox already")
            })?;
            // SAFETY: the seat is ours, and the stay withdraws before the segment goes.
            let announced = unsafe { seats.presence(seat).announce() };
            announced.inspect_err(|_| seats.leave(seat)).map(|()| seat)
        })?;
        layout.attention.store(1, SeqCst);
        let stay = Arc::new(Stay { segment, seat, token, origin: Origin::here() });
        STAYS.get().lock().insert(token, Arc::downgrade(&stay));
        Ok(Self::new(stay))
    }

    fn new(stay: Arc<Stay>) -> Self {
        Self { layout: Layout::of(&stay.segment).into(), stay }
    }

    pub(crate) fn seat(&self) -> SeatNumber {
        self.stay.seat
    }

    /// False in a forked child.
    pub(crate) fn is_ours(&self) -> bool {
        self.stay.origin.is_here()
    }
}

impl Deref for PeerMailbox {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        // SAFETY: the stay keeps it mapped.
        unsafe { self.layout.as_ref() }
    }
}
