//! The `knem` transport: the KNEM driver copies to and from regions that their owner has declared.

mod domain;
mod driver;
mod iface;

use ucs::Result;
use ucs::config::Source;

const NAME: &str = "knem";

struct KernelCopy;

impl uct::transport::Component for KernelCopy {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "sm,shm")];

    type Domain = domain::Domain;

    fn open(_: &dyn Source) -> Result<Vec<Self::Domain>> {
        let domain = domain::Domain::new()?;
        uct::transport::prove_copies(&domain, &domain.iface(&uct::IfaceParams::default())?)?;
        Ok(vec![domain])
    }
}

uct::plugin!(rucx_plugin_knem: KernelCopy);
