//! The shared-memory transports. `posix` and `sysv` differ only in how a segment is made and found.

mod bell;
mod datagram;
mod dial;
mod domain;
mod door;
mod ep;
mod iface;
mod link;
mod mailbox;
mod presence;
mod queue;
mod segment;

use std::marker::PhantomData;

use ucs::Result;
use ucs::config::{Declaration, Source};

use crate::segment::{Backing, Posix, Sysv};

struct SharedMemory<B>(PhantomData<B>);

impl<B: Backing> uct::transport::Component for SharedMemory<B> {
    const NAME: &'static str = B::NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(B::NAME, "sm,shm,mm")];
    const SETTINGS: &'static [Declaration] = B::SETTINGS;

    type Domain = domain::Domain<B>;

    fn open(settings: &dyn Source) -> Result<Vec<Self::Domain>> {
        Ok(vec![domain::Domain::new(B::new(settings)?)])
    }
}

uct::plugin!(rucx_plugin_shm: SharedMemory<Posix>, SharedMemory<Sysv>);
