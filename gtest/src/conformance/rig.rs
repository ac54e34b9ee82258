//! One resource, as a case gets it.

use std::cell::OnceCell;
use std::rc::Rc;

use ucs::config::Config;
use ucs::{MemoryType, Status};
use uct::{Capabilities, DeviceKind, Domain, IfaceAttr, IfaceParams, Registry, Resource, Sent};

use super::letter::register_patterns;
use super::node::{Letter, Node};

#[derive(Clone, Copy, Debug)]
pub enum Need {
    Messages,
    /// A send to an idle peer is `Done`, and needs no flush.
    DoneAtOnce,
    ZeroCopy,
    /// A zero-copy payload does not pass through buffers that a device has filled.
    InPlace,
    Paired,
    /// Of a peer's host memory.
    RemoteCopy,
    /// To and from a peer's host memory.
    Transfers,
    /// To and from a peer's device memory.
    DeviceTransfers,
    Atomics,
    Staging,
    Register,
    Allocate,
    Attach,
    Detect,
    /// The transport reaches more than its own iface, in this process and in others.
    OtherIfaces,
}

/// An empty `folder` stands for none.
fn resources_with(folder: &str, config: &Config) -> Vec<(Domain, Resource)> {
    ucs::logging::init().unwrap();
    let mut registry = Registry::default();
    super::playing().linked.iter().for_each(|plugin| registry.add(plugin));
    if !folder.is_empty() {
        registry.load_folder(folder.as_ref());
    }
    assert_eq!(registry.failures(), []);
    let domains = registry.components().iter().flat_map(|one| match one.open(config) {
        Err(error) if error.status() == Status::NO_DEVICE => Vec::new(),
        opened => opened.unwrap(),
    });
    let offers = |domain: Domain| domain.resources().into_iter().map(move |r| (domain.clone(), r));
    domains.flat_map(offers).collect()
}

pub fn all_resources(folder: &str) -> impl Iterator<Item = (Domain, Resource)> {
    resources_with(folder, &Config::from_env(None)).into_iter()
}

pub struct Rig {
    pub folder: String,
    pub domain: Domain,
    pub resource: Resource,
    attr: OnceCell<IfaceAttr>,
}

impl Rig {
    pub fn new(folder: &str, resource: &str) -> Self {
        Self::configured(folder, resource, &[])
    }

    /// Opens a resource afresh, with settings named without `UCX_`.
    pub fn configured(folder: &str, resource: &str, settings: &[(&str, &str)]) -> Self {
        let mut config = Config::from_env(None);
        settings.iter().for_each(|(name, value)| config.set(name, value));
        let mut all = resources_with(folder, &config).into_iter();
        let (domain, resource) = all.find(|(_, one)| one.to_string() == resource).expect(resource);
        let rig = Self::on(folder, domain, resource);
        if rig.domain.attr().pins() && rig.offers(Need::ZeroCopy) {
            register_patterns(&rig.domain);
        }
        rig
    }

    /// Every resource of the machine.
    pub fn all(&self) -> impl Iterator<Item = Self> {
        let rig = |(domain, resource)| Self::on(&self.folder, domain, resource);
        all_resources(&self.folder).map(rig)
    }

    fn on(folder: &str, domain: Domain, resource: Resource) -> Self {
        Self { folder: folder.into(), domain, resource, attr: OnceCell::new() }
    }

    pub fn offers(&self, need: Need) -> bool {
        let iface = |capability| self.attr().capabilities.contains(capability);
        let reaches = |memory| self.attr().memory.has(memory) && !iface(Capabilities::STAGING);
        let domain = self.domain.attr();
        let transfers = |memory| {
            iface(Capabilities::TRANSFERS) && reaches(memory) && domain.registers.has(memory)
        };
        match need {
            Need::Messages => iface(Capabilities::MESSAGES),
            Need::DoneAtOnce => !domain.pins() || self.first_answer() == Sent::Done,
            Need::ZeroCopy => iface(Capabilities::ZCOPY),
            Need::InPlace => !domain.pins(),
            Need::Paired => iface(Capabilities::PAIRED),
            Need::RemoteCopy => iface(Capabilities::REMOTE_COPY) && reaches(MemoryType::Host),
            Need::Transfers => transfers(MemoryType::Host),
            Need::DeviceTransfers => transfers(MemoryType::Cuda),
            Need::Atomics => !(self.attr().atomics32 | self.attr().atomics64).is_empty(),
            Need::Staging => iface(Capabilities::STAGING),
            Need::Register => domain.registers_host(),
            Need::Allocate => domain.allocates_host(),
            Need::Attach => domain.attaches(),
            Need::Detect => !domain.detects.is_empty(),
            Need::OtherIfaces => {
                self.resource.kind != DeviceKind::Loopback && !iface(Capabilities::STAGING)
            }
        }
    }

    fn first_answer(&self) -> Sent {
        let (from, to) = self.pair();
        Letter::packed(0, 1000).try_send(&from.establish(&to, 0))
    }

    /// How many ifaces to open instead of `wanted`: fewer if each pins its buffers.
    pub fn affordable(&self, wanted: usize) -> usize {
        if self.domain.attr().pins() { wanted / 10 } else { wanted }
    }

    pub fn attr(&self) -> IfaceAttr {
        *self.attr.get_or_init(|| *self.node().iface.attr())
    }

    pub fn node(&self) -> Rc<Node> {
        self.open(false)
    }

    /// A sender and a receiver. They are one node if the transport reaches no other.
    pub fn pair(&self) -> (Rc<Node>, Rc<Node>) {
        self.open_pair(false)
    }

    pub fn open_pair(&self, wakeup: bool) -> (Rc<Node>, Rc<Node>) {
        let first = self.open(wakeup);
        let second = if self.offers(Need::OtherIfaces) { self.open(wakeup) } else { first.clone() };
        (first, second)
    }

    pub fn open(&self, wakeup: bool) -> Rc<Node> {
        Node::new(
            self.domain
                .open_iface(&self.resource, &IfaceParams { wakeup, ..IfaceParams::default() })
                .unwrap(),
        )
    }
}
