//! `-d`: each memory domain, and each transport on each of its devices.

mod capabilities;

use std::fmt::{self, Display};

use anyhow::{Result, ensure};
use rucx::config::Config;
use rucx::transport::cm::{self, Carriers};
use rucx::transport::{self as uct, DeviceKind, IfaceParams, Resource};
use rucx::{MemoryType, Status};
use serde::Serialize;

use self::capabilities::Capabilities;
use crate::topology::Topology;

#[derive(Default, Serialize)]
pub struct Devices {
    domains: Vec<Domain>,
    connection_managers: Vec<Manager>,
    failures: Vec<String>,
}

#[derive(Serialize)]
struct Domain {
    name: String,
    component: &'static str,
    allocates: bool,
    registers: bool,
    /// Zero-copy operations need a registration.
    pins: bool,
    /// It maps the memory behind a peer's key.
    attaches: bool,
    key_bytes: usize,
    memory_types: Vec<Memory>,
    transports: Vec<Transport>,
}

#[derive(Serialize)]
struct Memory {
    name: &'static str,
    uses: Vec<&'static str>,
}

#[derive(Serialize)]
struct Transport {
    name: String,
    device: String,
    kind: &'static str,
    system_device: Option<String>,
    capabilities: Option<Capabilities>,
    /// Why it cannot be opened.
    failure: Option<String>,
}

#[derive(Serialize)]
struct Manager {
    name: &'static str,
    max_private_bytes: usize,
}

impl Devices {
    /// All that there is, whatever `UCX_TLS` and the lists of devices leave out.
    pub fn find(only: Option<&str>) -> Result<Self> {
        let (registry, config, topology) =
            (rucx::registry(), Config::from_env(None), Topology::find());
        let is_wanted = |name: &str| only.is_none_or(|only| only.trim().eq_ignore_ascii_case(name));
        let known = Vec::from_iter(registry.transports().map(|transport| transport.name));
        ensure!(
            known.iter().copied().any(is_wanted),
            "there is no transport {:?}; there are {}",
            only.unwrap_or_default(),
            known.join(", ")
        );
        let mut found = Self::default();
        found.failures.extend(registry.failures().iter().map(|error| format!("load {error}")));
        let manager = |name| Manager { name, max_private_bytes: cm::MAX_PRIVATE_DATA };
        found.connection_managers.push(manager(cm::TCP));
        for component in registry.components() {
            let name = component.name();
            if component.transports().iter().any(|transport| is_wanted(transport.name)) {
                match component.open(&config) {
                    Ok(domains) => found.domains.extend(
                        domains
                            .iter()
                            .map(|domain| Domain::new(domain, name, is_wanted, &topology)),
                    ),
                    Err(error) if error.status() == Status::NO_DEVICE && only.is_none() => {}
                    Err(error) => found.failures.push(format!("open component {name}: {error}")),
                }
            }
            match component.has_carrier().then(|| Carriers::of(component, &config)) {
                Some(Ok(_)) => found.connection_managers.push(manager(name)),
                Some(Err(error)) if error.status() != Status::NO_DEVICE => {
                    found.failures.push(format!("open connection manager {error}"));
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

impl Domain {
    fn new(
        domain: &uct::Domain,
        component: &'static str,
        is_wanted: impl Fn(&str) -> bool,
        topology: &Topology,
    ) -> Self {
        let attr = domain.attr();
        let uses = [
            (attr.allocates | attr.registers | attr.detects, "access"),
            (attr.allocates, "alloc"),
            (attr.registers, "reg"),
            (if attr.pins() { attr.registers } else { <_>::default() }, "cache"),
            (attr.detects, "detect"),
        ];
        let describe = |memory: MemoryType| {
            let uses = uses.iter().filter(|(types, _)| types.has(memory)).map(|&(_, name)| name);
            Some(Memory { name: memory.name(), uses: uses.collect() })
                .filter(|it| !it.uses.is_empty())
        };
        let resources =
            domain.resources().into_iter().filter(|one| is_wanted(one.transport.as_str()));
        Self {
            name: attr.name.to_string(),
            component,
            allocates: !attr.allocates.is_empty(),
            registers: !attr.registers.is_empty(),
            pins: attr.pins(),
            attaches: attr.attaches(),
            key_bytes: attr.key_length,
            memory_types: MemoryType::ALL.into_iter().filter_map(describe).collect(),
            transports: resources.map(|one| Transport::new(domain, &one, topology)).collect(),
        }
    }
}

impl Transport {
    fn new(domain: &uct::Domain, resource: &Resource, topology: &Topology) -> Self {
        let iface = domain.open_iface(resource, &IfaceParams::default());
        Self {
            name: resource.transport.to_string(),
            device: resource.device.to_string(),
            kind: match resource.kind {
                DeviceKind::Network => "network",
                DeviceKind::IntraNode => "intra-node",
                DeviceKind::Accelerator => "accelerator",
                DeviceKind::Loopback => "loopback",
            },
            system_device: topology.system_device(resource.device.as_str()),
            capabilities: iface.as_ref().ok().map(Capabilities::of),
            failure: iface.err().map(|error| error.to_string()),
        }
    }
}

fn fact(f: &mut fmt::Formatter<'_>, label: &str, value: impl Display) -> fmt::Result {
    writeln!(f, "# {label:>20}: {value}")
}

impl Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.domains.iter().try_for_each(|domain| domain.fmt(f))?;
        for Manager { name, max_private_bytes } in &self.connection_managers {
            writeln!(
                f,
                "#\n# Connection manager: {name}\n#      max_conn_priv: {max_private_bytes} bytes"
            )?;
        }
        self.failures.iter().try_for_each(|what| writeln!(f, "# < failed to {what} >"))?;
        writeln!(f, "#")
    }
}

impl Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#\n# Memory domain: {}\n#     Component: {}", self.name, self.component)?;
        for (can, label) in [(self.allocates, "allocate"), (self.registers, "register")] {
            if can {
                fact(f, label, "unlimited")?;
            }
        }
        if self.key_bytes > 0 {
            fact(f, "remote key", format_args!("{} bytes", self.key_bytes))?;
        }
        if self.pins {
            writeln!(f, "#           local memory handle is required for zcopy")?;
        }
        if self.attaches {
            writeln!(f, "#           rkey_ptr is supported")?;
        }
        let types =
            self.memory_types.iter().map(|it| format!("{} ({})", it.name, it.uses.join(",")));
        fact(f, "memory types", Vec::from_iter(types).join(", "))?;
        self.transports.iter().try_for_each(|transport| transport.fmt(f))
    }
}

impl Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#\n#      Transport: {}", self.name)?;
        writeln!(f, "#         Device: {}\n#           Type: {}", self.device, self.kind)?;
        writeln!(
            f,
            "#  System device: {}\n#",
            self.system_device.as_deref().unwrap_or("<unknown>")
        )?;
        self.capabilities.iter().try_for_each(|capabilities| capabilities.fmt(f))?;
        self.failure
            .iter()
            .try_for_each(|why| writeln!(f, "#   < failed to open interface: {why} >"))?;
        writeln!(f, "#")
    }
}
