//! The `xpmem` transport: a peer's memory is mapped into this process, and copied by the CPU.
//!
//! A domain offers its whole address space as one segment, so registering costs no system call.

mod copy;
mod domain;
mod driver;
mod iface;
mod peer;

use ucs::Result;
use ucs::config::{Declaration, Source};

const NAME: &str = "xpmem";

ucs::settings! {
    struct Settings {
        /// How many mappings of each peer's memory are kept for reuse. The first use of a page
        /// through a new one costs a page fault; a kept one keeps its pages resident.
        kept_attachments: usize = ("XPMEM_MAX_ATTACHMENTS", "64"),
    }
}

struct CrossPartitionMemory;

impl uct::transport::Component for CrossPartitionMemory {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "sm,shm,mm")];
    const SETTINGS: &'static [Declaration] = Settings::DECLARED;

    type Domain = domain::Domain;

    fn open(settings: &dyn Source) -> Result<Vec<Self::Domain>> {
        let domain = domain::Domain::new(&Settings::read(settings)?)?;
        copy::catch_faults()?;
        uct::transport::prove_copies(&domain, &domain.iface(&uct::IfaceParams::default()))?;
        Ok(vec![domain])
    }
}

uct::plugin!(rucx_plugin_xpmem: CrossPartitionMemory);
