//! Has a new iface send to itself, and checks what arrives.
#![allow(unsafe_code)] // Lends and watches a page of its own.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use ucs::{Error, MemoryType, Result, Status, bail, error};
use uct::transport::{Domain, Ep, Iface};
use uct::{Atomic, AtomicOp, Capabilities, Events, Handler, Loan, RegionInfo, Sent, Width, Window};

use crate::buffers::Pages;
use crate::linger;

const PATIENCE: Duration = Duration::from_secs(5);
/// The page has a source, the target of a put, and that of a get.
const PART: usize = 1024;
/// What each atomic finds.
const BEFORE: u64 = 0x1122_3344_5566_77ff;

pub fn run<I: Iface>(iface: &I, domain: &impl Domain) -> Result<()> {
    let pages = Pages::new(3 * PART)?;
    let has_transfers = iface.attr().capabilities.contains(Capabilities::TRANSFERS);
    let register = || domain.register(pages.address(), 3 * PART, MemoryType::Host);
    let region = has_transfers.then(register).transpose()?;
    let outcome = Trial::start(iface).and_then(|trial| {
        trial.messages()?;
        region.iter().try_for_each(|region| trial.transfers(region))
    });
    region.inspect(|region| domain.release(region.handle));
    outcome.map_err(|error| match error.status() {
        Status::NO_MEMORY => error,
        _ => error!(IO_ERROR, "its self-test failed: {}", error.cause()).with_remedy(
            "check the port with ibv_rc_pingpong, and UCX_IB_GID_INDEX; UCX_IB_SELF_TEST=n skips it",
        ),
    })
}

/// Each operation and width, with values that carry, and that differ in every byte.
fn atomics() -> impl Iterator<Item = Atomic> {
    use AtomicOp::*;
    [Add, Swap, CompareSwap, And, Or, Xor].into_iter().flat_map(|op| {
        let atomic = |width| Atomic { op, width, operand: 0x0807_0605_f403_0201, expected: BEFORE };
        [Width::Bits32, Width::Bits64].map(atomic)
    })
}

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index * 31 + index / 251 + 1) as u8).collect()
}

#[derive(Default)]
struct Record {
    messages: RefCell<Vec<(u8, Vec<u8>)>>,
    is_flushed: Cell<bool>,
    failure: Cell<Option<Error>>,
}

impl Handler for Record {
    fn message(&self, id: u8, bytes: &[u8]) {
        self.messages.borrow_mut().push((id, bytes.into()));
    }

    fn piece(&self, _: u8, _: &[u8], _: usize, _: &[u8]) {}

    fn flushed(&self, _: u64) {
        self.is_flushed.set(true);
    }

    fn failed(&self, _: u64, error: Error) {
        self.failure.set(Some(error));
    }
}

struct Trial<'a, I: Iface> {
    iface: &'a I,
    ep: I::Ep,
    _partner: I::Ep,
    record: Record,
}

impl<'a, I: Iface> Trial<'a, I> {
    fn start(iface: &'a I) -> Result<Self> {
        let connect = || iface.connect(&iface.address(), 0.into());
        let (ep, partner) = (connect()?, connect()?);
        if iface.attr().capabilities.contains(Capabilities::PAIRED) {
            ep.pair(&partner.address())?;
            partner.pair(&ep.address())?;
        }
        Ok(Self { iface, ep, _partner: partner, record: Record::default() })
    }

    fn wait(&self, what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
        let mut outcome = Ok(false);
        linger::until(PATIENCE, || {
            self.iface.progress(&Events::new(&self.record));
            outcome = self.record.failure.take().map_or_else(&mut is_done, Err);
            outcome != Ok(false)
        });
        match outcome.map_err(|error| error.context(what))? {
            true => Ok(()),
            false => bail!(TIMED_OUT, "{what} did not end within {PATIENCE:?}"),
        }
    }

    /// Starts an operation when there is room, and flushes it.
    fn complete(&self, what: &str, start: impl Fn(&I::Ep) -> Result<Sent>) -> Result<()> {
        self.wait(what, || Ok(start(&self.ep)? != Sent::Full))?;
        match self.ep.flush() {
            Sent::Done => Ok(()),
            _ => self.wait(what, || Ok(self.record.is_flushed.take())),
        }
    }

    fn messages(&self) -> Result<()> {
        let attr = self.iface.attr();
        let (short, long) = (pattern(8 + attr.max_short), pattern(attr.max_packed));
        let (header, payload) = short.split_first_chunk().expect("a header");
        let header = u64::from_ne_bytes(*header);
        self.complete("a short message", |ep| Ok(ep.send_short(1, header, payload)))?;
        self.complete("a long message", |ep| {
            Ok(ep.send_packed(2, long.len(), |room| {
                room.copy_from_slice(&long);
                long.len()
            }))
        })?;
        self.wait("a receive", || Ok(self.record.messages.borrow().len() >= 2))?;
        expect("a message", self.record.messages.take() == [(1, short), (2, long)])
    }

    fn transfers(&self, region: &RegionInfo) -> Result<()> {
        let (start, key, sent) = (region.owner_address, region.key.as_bytes(), pattern(PART));
        let place = |part: usize| start + (part * PART) as u64;
        // SAFETY: the region outlives the endpoint, and each part has one use at a time.
        let (window, whole) = unsafe {
            let whole = Loan::from_raw(region.address, region.length, MemoryType::Host);
            (Window::new(region.address, region.length), whole.registered_as(region.handle))
        };
        let loan = |part: usize| whole.part(part * PART..(part + 1) * PART);
        let content = |part, length| {
            let mut bytes = vec![0; length];
            window.get(place(part), &mut bytes).map(|()| bytes)
        };
        window.put(place(0), &sent)?;
        self.complete("a write", |ep| ep.put(loan(0), place(1), key))?;
        expect("a write", content(1, PART)? == sent)?;
        self.complete("a read", |ep| ep.get(loan(2), place(1), key))?;
        expect("a read", content(2, PART)? == sent)?;

        // Some adapters make each of these from a different pair of masks.
        for atomic in atomics().filter(|atomic| self.iface.attr().can_apply(atomic)) {
            let width = atomic.width.bytes();
            (0..2).try_for_each(|part| window.put(place(part), &BEFORE.to_ne_bytes()))?;
            let expected_old = window.apply(place(0), atomic)?.to_ne_bytes();
            let what = format!("an atomic {:?} of {width} bytes", atomic.op);
            self.complete(&what, |ep| {
                ep.atomic(atomic, place(1), key, Some(loan(2).part(0..width)))
            })?;
            let is_right = content(2, width)? == expected_old[..width];
            expect(&what, is_right && content(1, 16)? == content(0, 16)?)?;
        }
        Ok(())
    }
}

fn expect(what: &str, is_right: bool) -> Result<()> {
    if is_right { Ok(()) } else { Err(error!(IO_ERROR, "{what} gave the wrong bytes")) }
}
