//! The `cma` transport: the kernel copies between two processes, with no help from the other one.

mod domain;
mod iface;
mod process;
mod ptracer;

use ucs::Result;
use ucs::config::Source;

const NAME: &str = "cma";

struct CrossMemoryAttach;

impl uct::transport::Component for CrossMemoryAttach {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "sm,shm")];

    type Domain = domain::Domain;

    fn open(_: &dyn Source) -> Result<Vec<Self::Domain>> {
        ptracer::admit_peers();
        Ok(vec![domain::Domain::new()])
    }
}

uct::plugin!(rucx_plugin_cma: CrossMemoryAttach);
