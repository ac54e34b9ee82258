//! Messages wait for progress like anyone else's, so that no handler runs inside a send.

use std::cell::{Cell, RefCell};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ucs::{Result, Signal, bail};
use uct::{Capabilities, ConnectParams, Cost, Events, Handler, IfaceAttr, Sent};
use zerocopy::IntoBytes;

use crate::domain::Domain;

const MAX_MESSAGE: usize = 16 << 10;
const WORD: usize = size_of::<u64>();
const BATCH_WORDS: usize = (128 << 10) / WORD;

/// Messages back to back, each after one word that holds its length and id.
#[derive(Default)]
struct Batch {
    words: Vec<u64>,
    used: usize,
}

impl Batch {
    fn push(&mut self, id: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        let end = self.used + 1 + capacity.div_ceil(WORD);
        if end > BATCH_WORDS {
            return Sent::Full;
        }
        if end > self.words.len() {
            self.words.resize(end, 0);
        }
        let length =
            pack(&mut self.words[self.used + 1..].as_mut_bytes()[..capacity]).min(capacity);
        self.words[self.used] = (length as u64) << u8::BITS | u64::from(id);
        self.used += 1 + length.div_ceil(WORD);
        Sent::Done
    }

    fn deliver(&mut self, events: &Events<'_>) -> u32 {
        let mut rest = &self.words[..std::mem::take(&mut self.used)];
        let mut count = 0;
        while let Some((&head, body)) = rest.split_first() {
            let length = (head >> u8::BITS) as usize;
            events.message(head as u8, &body.as_bytes()[..length]);
            rest = &body[length.div_ceil(WORD)..];
            count += 1;
        }
        count
    }
}

struct Loop {
    address: [u8; 8],
    domain: Domain,
    cost: Cost,
    /// Borrowed while a message is packed, so a send from inside `pack` finds no room.
    filling: RefCell<Batch>,
    draining: RefCell<Batch>,
    attention: AtomicU32,
    /// One thread may send while another sleeps on the iface.
    signal: Option<Signal>,
    armed: Cell<bool>,
}

pub(crate) struct Iface(Rc<Loop>);

impl Iface {
    pub(crate) fn new(domain: Domain, signal: Option<Signal>, speeds: ucs::Speeds) -> Self {
        let cost = Cost { latency: 0.0, overhead: 25.0 * speeds.cycle, bandwidth: speeds.copy };
        Self(Rc::new(Loop {
            address: ucs::random::bytes(),
            domain,
            cost,
            filling: RefCell::default(),
            draining: RefCell::default(),
            attention: AtomicU32::new(0),
            signal,
            armed: Cell::new(false),
        }))
    }
}

impl uct::transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        IfaceAttr {
            max_short: MAX_MESSAGE - WORD,
            max_packed: MAX_MESSAGE,
            ..IfaceAttr::new(Capabilities::MESSAGES | Capabilities::REMOTE_COPY, self.0.cost)
        }
    }

    fn address(&self) -> Vec<u8> {
        self.0.address.to_vec()
    }

    fn connect(&self, address: &[u8], _: ConnectParams) -> Result<Ep> {
        if address != self.0.address {
            bail!(UNREACHABLE, "the peer is another worker");
        }
        Ok(Ep(Rc::clone(&self.0)))
    }

    fn attention(&self) -> &AtomicU32 {
        &self.0.attention
    }

    fn progress(&self, events: &Events<'_>) -> u32 {
        let Ok(mut filling) = self.0.filling.try_borrow_mut() else { return 0 };
        let mut draining = self.0.draining.borrow_mut();
        std::mem::swap(&mut *filling, &mut *draining);
        drop(filling);
        self.0.attention.store(0, Relaxed);
        draining.deliver(events)
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.0.signal.as_ref().map(Signal::as_fd)
    }

    fn arm(&self) -> bool {
        // It has been raised only if a send took the last arming.
        if !self.0.armed.replace(true) {
            self.0.signal.iter().for_each(|signal| _ = signal.clear());
        }
        self.0.attention.load(Relaxed) == 0
    }
}

pub(crate) struct Ep(Rc<Loop>);

impl uct::transport::Ep for Ep {
    fn send_packed(&self, id: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        self.0.attention.store(1, Relaxed);
        if self.0.armed.take() {
            self.0.signal.iter().for_each(Signal::raise);
        }
        self.0
            .filling
            .try_borrow_mut()
            .map_or(Sent::Full, |mut batch| batch.push(id, capacity, pack))
    }

    fn read(&self, into: &mut [u8], address: u64, key: &[u8]) -> Result<()> {
        self.0.domain.window(key)?.get(address, into)
    }

    fn write(&self, from: &[u8], address: u64, key: &[u8]) -> Result<()> {
        self.0.domain.window(key)?.put(address, from)
    }
}
