//! `gdr_copy`: the CPU copies to and from device memory through the GPU's PCI window, which
//! GDRCopy maps. A few bytes take about 1 µs this way, against 8 µs through the driver.

mod gdrapi;
mod windows;

use std::sync::Arc;

use cuda_driver::Driver;
use ucs::config::Source;
use ucs::{MemoryTypes, Result, bail};
use uct::transport::{self, AnyIface};
use uct::{
    Capabilities, ConnectParams, Cost, DeviceKind, DomainAttr, IfaceAttr, IfaceParams, Name,
    Resource,
};

use crate::gdrapi::Gdr;
use crate::windows::Windows;

const NAME: &str = "gdr_copy";
/// The bandwidth is that of reads, which the CPU cannot combine. Writes are far quicker.
const COST: Cost = Cost { latency: 1e-6, overhead: 0.3e-6, bandwidth: 0.25e9 };

ucs::settings! {
    struct Settings {
        /// How many pieces of GPU memory, each up to 2 MiB, stay mapped for the CPU. All processes
        /// share the GPU's PCI window, which on some cards has only 256 MiB.
        max_windows: usize = ("GDR_COPY_MAX_WINDOWS", "32"),
    }
}

struct GdrCopy;

impl transport::Component for GdrCopy {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "cuda")];
    const SETTINGS: &'static [ucs::config::Declaration] = Settings::DECLARED;

    type Domain = Domain;

    fn open(settings: &dyn Source) -> Result<Vec<Domain>> {
        let gdr = Gdr::open()?;
        let windows = Windows::new(Driver::start()?, gdr, Settings::read(settings)?.max_windows);
        Ok(vec![Domain(Arc::new(windows))])
    }
}

uct::plugin!(rucx_plugin_gdr_copy: GdrCopy);

struct Domain(Arc<Windows>);

impl transport::Domain for Domain {
    fn attr(&self) -> DomainAttr {
        DomainAttr::named(NAME)
    }

    fn resources(&self) -> Vec<Resource> {
        let (transport, device) = (Name::new(NAME), Name::new("cuda"));
        vec![Resource { transport, device, kind: DeviceKind::Accelerator }]
    }

    fn open_iface(&self, _: &Resource, _: &IfaceParams) -> Result<AnyIface> {
        Ok(Iface { windows: self.0.clone(), name: ucs::random::bytes() }.into())
    }
}

struct Iface {
    windows: Arc<Windows>,
    name: [u8; 8],
}

impl transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        let memory = MemoryTypes::HOST | MemoryTypes::CUDA;
        IfaceAttr {
            memory,
            ..IfaceAttr::new(Capabilities::STAGING | Capabilities::REMOTE_COPY, COST)
        }
    }

    fn address(&self) -> Vec<u8> {
        self.name.into()
    }

    fn connect(&self, address: &[u8], _: ConnectParams) -> Result<Ep> {
        if address != self.name {
            bail!(UNREACHABLE, "{NAME} connects only to itself");
        }
        Ok(Ep(self.windows.clone()))
    }
}

struct Ep(Arc<Windows>);

impl transport::Ep for Ep {
    fn read(&self, into: &mut [u8], address: u64, _: &[u8]) -> Result<()> {
        self.0.for_each(address as usize, into.len(), |window, at, part| {
            window.read(at, &mut into[part])
        })
    }

    fn write(&self, from: &[u8], address: u64, _: &[u8]) -> Result<()> {
        self.0.for_each(address as usize, from.len(), |window, at, part| {
            window.write(at, &from[part])
        })
    }
}
