//! One staging iface, whose copies are numbered and end in order.

use std::cell::Cell;
use std::ops::RangeInclusive;

use ucs::{Error, Lent, Result};
use uct::{Domain, Ep, Events, Handler, Iface, IfaceAttr, Sent};

pub(super) struct Copier {
    /// Made at its first use, and again after a failure, such as a reset of the device.
    ep: Lent<Option<Ep>>,
    iface: Iface,
    started: Cell<u64>,
    ended: Cell<u64>,
    /// The copies that the last failure took with it.
    lost: Lent<Option<(RangeInclusive<u64>, Error)>>,
}

impl Copier {
    pub(super) fn new(iface: Iface) -> Self {
        let (ep, started, ended, lost) = Default::default();
        Self { ep, iface, started, ended, lost }
    }

    pub(super) fn attr(&self) -> &IfaceAttr {
        self.iface.attr()
    }

    pub(super) fn domain(&self) -> &Domain {
        self.iface.domain()
    }

    pub(super) fn time(&self, length: usize) -> f64 {
        self.attr().cost.of(length)
    }

    pub(super) fn ep(&self) -> Result<Ep> {
        self.ep.with(|ep| match ep {
            Some(ep) => Ok(ep.clone()),
            None => Ok(ep.insert(self.iface.connect(&self.iface.address(), 0)?).clone()),
        })
    }

    /// The copy's number, unless it is already over.
    pub(super) fn start(&self, transfer: impl Fn(&Ep) -> Result<Sent>) -> Result<Option<u64>> {
        loop {
            let ep = self.ep()?;
            if transfer(&ep)? == Sent::Full {
                self.iface.progress(&Events::new(self));
            } else if ep.flush() == Sent::Done {
                return Ok(None);
            } else {
                self.started.update(|started| started + 1);
                return Ok(Some(self.started.get()));
            }
        }
    }

    pub(super) fn poll(&self, serial: u64) -> Option<Result<()>> {
        if serial > self.ended.get() {
            self.iface.progress(&Events::new(self));
        }
        (serial <= self.ended.get()).then(|| {
            self.lost.with(|lost| match lost {
                Some((copies, error)) if copies.contains(&serial) => Err(error.clone()),
                _ => Ok(()),
            })
        })
    }
}

impl Handler for Copier {
    fn message(&self, _: u8, _: &[u8]) {}

    fn piece(&self, _: u8, _: &[u8], _: usize, _: &[u8]) {}

    fn flushed(&self, _: u64) {
        self.ended.update(|ended| ended + 1);
    }

    fn failed(&self, _: u64, error: Error) {
        let last = self.started.get();
        let copies = self.ended.replace(last) + 1..=last;
        self.lost.with(|lost| *lost = Some((copies, error)));
        drop(self.ep.with(Option::take));
    }
}
