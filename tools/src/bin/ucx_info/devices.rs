//! `-d`: each memory domain, and each transport on each of its devices.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use rucx::MemoryType;
use rucx::config::{Config, Size};
use rucx::transport::cm::{self, Carriers};
use rucx::transport::{
    AtomicOps, Capabilities, Cost, DeviceKind, Domain, Iface, IfaceAttr, IfaceParams, Resource,
};

/// Lists all that there is, whatever `UCX_TLS` and the lists of devices leave out.
pub fn print(out: &mut dyn Write, only: Option<&str>) -> Result<()> {
    let (registry, config) = (rucx::registry(), Config::from_env(None));
    let is_wanted = |name: &str| only.is_none_or(|only| only.trim().eq_ignore_ascii_case(name));
    for failure in registry.failures() {
        writeln!(out, "# < failed to load {failure} >")?;
    }
    let known = Vec::from_iter(registry.transports().map(|transport| transport.name));
    ensure!(
        known.iter().copied().any(is_wanted),
        "there is no transport {:?}; there are {}",
        only.unwrap_or_default(),
        known.join(", ")
    );
    for component in registry.components() {
        if !component.transports().iter().any(|transport| is_wanted(transport.name)) {
            continue;
        }
        let domains = component.open(&config).or_else(|error| {
            if error.status() == rucx::Status::NO_DEVICE && only.is_none() {
                return Ok(Vec::new());
            }
            writeln!(out, "# < failed to open component {}: {error} >", component.name())
                .map(|()| Vec::new())
        })?;
        for domain in domains {
            print_domain(out, &domain, component.name())?;
            for resource in
                domain.resources().iter().filter(|one| is_wanted(one.transport.as_str()))
            {
                print_resource(out, &domain, resource)?;
            }
        }
    }
    print_manager(out, cm::TCP)?;
    for component in registry.components().iter().filter(|one| one.has_carrier()) {
        match Carriers::of(component, &config) {
            Ok(_) => print_manager(out, component.name())?,
            Err(error) if error.status() == rucx::Status::NO_DEVICE => {}
            Err(error) => writeln!(out, "# < failed to open connection manager {error} >")?,
        }
    }
    Ok(writeln!(out, "#")?)
}

fn print_manager(out: &mut dyn Write, name: &str) -> io::Result<()> {
    let limit = cm::MAX_PRIVATE_DATA;
    writeln!(out, "#\n# Connection manager: {name}\n#      max_conn_priv: {limit} bytes")
}

fn fact(out: &mut dyn Write, label: &str, value: impl Display) -> io::Result<()> {
    writeln!(out, "# {label:>20}: {value}")
}

fn print_domain(out: &mut dyn Write, domain: &Domain, component: &str) -> io::Result<()> {
    let attr = domain.attr();

    writeln!(out, "#\n# Memory domain: {}\n#     Component: {component}", attr.name)?;
    for (types, label) in [(attr.allocates, "allocate"), (attr.registers, "register")] {
        if !types.is_empty() {
            fact(out, label, "unlimited")?;
        }
    }
    if attr.key_length > 0 {
        fact(out, "remote key", format_args!("{} bytes", attr.key_length))?;
    }
    if attr.pins() {
        writeln!(out, "#           local memory handle is required for zcopy")?;
    }
    if attr.attaches() {
        writeln!(out, "#           rkey_ptr is supported")?;
    }
    let uses = [
        (attr.allocates | attr.registers | attr.detects, "access"),
        (attr.allocates, "alloc"),
        (attr.registers, "reg"),
        (if attr.pins() { attr.registers } else { <_>::default() }, "cache"),
        (attr.detects, "detect"),
    ];
    let describe = |memory: MemoryType| {
        let names = uses.iter().filter(|(types, _)| types.has(memory)).map(|&(_, name)| name);
        let names = Vec::from_iter(names).join(",");
        (!names.is_empty()).then(|| format!("{memory} ({names})"))
    };
    fact(
        out,
        "memory types",
        Vec::from_iter(MemoryType::ALL.into_iter().filter_map(describe)).join(", "),
    )
}

fn print_resource(out: &mut dyn Write, domain: &Domain, resource: &Resource) -> io::Result<()> {
    let kind = match resource.kind {
        DeviceKind::Network => "network",
        DeviceKind::IntraNode => "intra-node",
        DeviceKind::Accelerator => "accelerator",
        DeviceKind::Loopback => "loopback",
    };
    writeln!(out, "#\n#      Transport: {}", resource.transport)?;
    writeln!(out, "#         Device: {}\n#           Type: {kind}", resource.device)?;
    writeln!(out, "#  System device: <unknown>\n#")?;
    match domain.open_iface(resource, &IfaceParams::default()) {
        Ok(iface) => print_iface(out, &iface)?,
        Err(error) => writeln!(out, "#   < failed to open interface: {error} >")?,
    }
    writeln!(out, "#")
}

fn print_iface(out: &mut dyn Write, iface: &Iface) -> io::Result<()> {
    let attr = iface.attr();
    let Cost { latency, overhead, bandwidth } = attr.cost;
    writeln!(out, "#      capabilities:")?;
    let megabytes = bandwidth / f64::from(1 << 20);
    fact(out, "bandwidth", format_args!("0.00/ppn + {megabytes:.2} MB/sec"))?;
    fact(out, "latency", format_args!("{:.0} nsec", latency * 1e9))?;
    fact(out, "overhead", format_args!("{:.0} nsec", overhead * 1e9))?;
    print_limits(out, attr)?;
    print_atomics(out, attr)?;
    let pairs = attr.capabilities.contains(Capabilities::PAIRED);
    fact(out, "connection", if pairs { "to ep" } else { "to iface" })?;
    fact(out, "iface address", format_args!("{} bytes", iface.address().len()))
}

fn print_limits(out: &mut dyn Write, attr: &IfaceAttr) -> io::Result<()> {
    let can = |ability| attr.capabilities.contains(ability);
    let transfers = |limit| can(Capabilities::TRANSFERS).then_some(limit);
    let messages = |limit| can(Capabilities::MESSAGES).then_some(limit);
    let buffered = transfers(attr.max_unregistered).filter(|&limit| limit != usize::MAX);
    let direct =
        transfers(attr.max_transfer).or(can(Capabilities::REMOTE_COPY).then_some(usize::MAX));
    for (label, limit) in [
        ("put_short", buffered),
        ("put_bcopy", buffered),
        ("put_zcopy", direct),
        ("get_bcopy", buffered),
        ("get_zcopy", direct),
        ("am_short", messages(attr.max_short)),
        ("am_bcopy", messages(attr.max_packed)),
        ("am_zcopy", can(Capabilities::ZCOPY).then_some(attr.max_zcopy)),
    ] {
        match limit {
            None => {}
            Some(usize::MAX) => fact(out, label, "unlimited")?,
            Some(most) => fact(out, label, format_args!("<= {}", Size(most)))?,
        }
    }
    Ok(())
}

fn print_atomics(out: &mut dyn Write, attr: &IfaceAttr) -> io::Result<()> {
    if !(attr.atomics32 | attr.atomics64).is_empty() {
        fact(out, "domain", if attr.coherent_atomics { "cpu" } else { "device" })?;
    }
    let posted = [
        (AtomicOps::ADD, "add"),
        (AtomicOps::AND, "and"),
        (AtomicOps::OR, "or"),
        (AtomicOps::XOR, "xor"),
    ];
    let swaps = [(AtomicOps::SWAP, "swap"), (AtomicOps::COMPARE_SWAP, "cswap")];
    for (prefix, ops) in [("", &posted[..]), ("f", &posted), ("", &swaps)] {
        for &(op, name) in ops {
            let widths = match (attr.atomics32.contains(op), attr.atomics64.contains(op)) {
                (true, true) => "32, 64 bit",
                (true, false) => "32 bit",
                (false, true) => "64 bit",
                (false, false) => continue,
            };
            fact(out, &format!("atomic_{prefix}{name}"), widths)?;
        }
    }
    Ok(())
}
