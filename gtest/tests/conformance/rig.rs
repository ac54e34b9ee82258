//! One resource, as a case gets it.

use std::rc::Rc;

use ucs::config::Config;
use uct::{Capabilities, DeviceKind, Domain, IfaceAttr, IfaceParams, Registry, Resource};

use crate::node::Node;

#[derive(Clone, Copy, Debug)]
pub enum Need {
    Messages,
    ZeroCopy,
    RemoteCopy,
    Register,
    Allocate,
    Attach,
    /// The transport reaches more than its own iface.
    OtherIfaces,
}

fn resources_with(folder: &str, config: &Config) -> Vec<(Domain, Resource)> {
    ucs::logging::init().unwrap();
    let mut registry = Registry::default();
    registry.add(&uct_self::PLUGIN);
    registry.load_folder(folder.as_ref());
    assert_eq!(registry.failures(), []);
    let domains = registry.components().iter().flat_map(|one| match one.open(config) {
        Err(absent) if absent.status() == ucs::Status::NO_DEVICE => Vec::new(),
        opened => opened.unwrap(),
    });
    let offers = |domain: Domain| domain.resources().into_iter().map(move |r| (domain.clone(), r));
    domains.flat_map(offers).collect()
}

pub fn all_resources(folder: &str) -> impl Iterator<Item = (Domain, Resource)> {
    resources_with(folder, &Config::default()).into_iter()
}

pub struct Rig {
    pub folder: String,
    pub domain: Domain,
    pub resource: Resource,
}

impl Rig {
    pub fn new(folder: &str, resource: &str) -> Self {
        Self::configured(folder, resource, &[])
    }

    /// Opens a resource afresh, with settings named without `UCX_`.
    pub fn configured(folder: &str, resource: &str, settings: &[(&str, &str)]) -> Self {
        let mut config = Config::default();
        settings.iter().for_each(|(name, value)| config.set(name, value));
        let mut all = resources_with(folder, &config).into_iter();
        let (domain, resource) = all.find(|(_, one)| one.to_string() == resource).expect(resource);
        Self { folder: folder.into(), domain, resource }
    }

    pub fn offers(&self, need: Need) -> bool {
        let iface = |capability| self.attr().capabilities.contains(capability);

        match need {
            Need::Messages => iface(Capabilities::MESSAGES),
            Need::ZeroCopy => iface(Capabilities::ZCOPY),
            Need::RemoteCopy => iface(Capabilities::REMOTE_COPY),
            Need::Register => self.domain.attr().registers_host(),
            Need::Allocate => self.domain.attr().allocates_host(),
            Need::Attach => self.domain.attr().attaches(),
            Need::OtherIfaces => self.resource.kind != DeviceKind::Loopback,
        }
    }

    pub fn attr(&self) -> IfaceAttr {
        *self.node().iface.attr()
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
