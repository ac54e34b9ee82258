//! Registrations that the engine makes for the length of one operation. Those of a domain that
//! pins are slow to make, so they are kept until their memory is unmapped.

use std::ops::Deref;
use std::sync::OnceLock;

use ucs::rcache::{Cache, Held};
use ucs::{MemoryType, Result};
use uct::{Loan, Region, Window};

use crate::worker::Port;
use crate::{Context, Worker};

/// A registration from a cache, which its clones share.
#[derive(Clone)]
pub(crate) struct Pinned(Held<Region>);

impl Pinned {
    /// For a loan inside the range that was pinned, to an endpoint of the port that it was pinned
    /// for. The caller keeps a clone until the loan ends.
    pub(crate) fn lend(&self, loan: Loan) -> Loan {
        // SAFETY: as above.
        unsafe { loan.registered(&self.0) }
    }
}

/// One domain's, for each type of memory. The first to be made installs the memory hooks.
pub(crate) type Caches = [OnceLock<Cache<Region>>; MemoryType::ALL.len()];

pub(crate) enum Registration {
    Fresh(Region),
    Kept(Pinned),
}

impl Deref for Registration {
    type Target = Region;

    fn deref(&self) -> &Region {
        match self {
            Self::Fresh(region) => region,
            Self::Kept(pinned) => &pinned.0,
        }
    }
}

fn window(start: usize, length: usize) -> Window {
    // SAFETY: a domain only registers the range. Peers reach no more of it than the loan that it
    // was registered for, and only while that lasts.
    unsafe { Window::new(start, length) }
}

impl Context {
    fn pin(&self, domain: usize, loan: &Loan, missed: &mut bool) -> Result<Held<Region>> {
        let memory = loan.memory();
        let cache = self.caches[domain][memory as usize].get_or_init(|| {
            let cache = ucm::registration_cache(&self.config, memory);
            cache.expect("its settings were read when the context was made")
        });
        cache.get(loan.address()..loan.address() + loan.length(), |range| {
            *missed = true;
            self.domains()[domain].register_as(&window(range.start, range.len()), memory)
        })
    }
}

impl Worker {
    /// Registers the memory of `loan` with the port's domain.
    pub(crate) fn pin(&self, port: &Port, loan: &Loan) -> Option<Pinned> {
        (port.iface.domain().attr().registers.has(loan.memory()) && loan.length() > 0)
            .then_some(())?;
        let mut missed = false;
        let pinned = self.context().pin(port.domain, loan, &mut missed);
        if missed { &self.counters.cache_misses } else { &self.counters.cache_hits }.add(1);
        self.or_copy(pinned).map(Pinned)
    }

    /// After an error the caller goes on with a protocol that copies.
    fn or_copy<T>(&self, registered: Result<T>) -> Option<T> {
        let note = |error: &ucs::Error| {
            log::debug!("{error}");
            self.counters.fall_back("copies in place of a registration", error);
        };
        registered.inspect_err(note).ok()
    }

    /// Lets a peer reach `loan` through the port.
    pub(crate) fn expose(&self, port: &Port, loan: Loan) -> Option<Registration> {
        let domain = port.iface.domain();
        if domain.attr().pins() {
            return self.pin(port, &loan).map(Registration::Kept);
        }
        let window = window(loan.address(), loan.length());
        self.or_copy(domain.register_as(&window, loan.memory())).map(Registration::Fresh)
    }
}
