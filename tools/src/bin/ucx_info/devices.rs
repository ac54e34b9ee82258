//! `-d`: each memory domain, and each transport on each of its devices.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use rucx::config::{Config, Size};
use rucx::transport::{Capabilities, Cost, DeviceKind, Domain, Iface, IfaceParams, Resource, cm};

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
    let limit = cm::MAX_PRIVATE_DATA;
    Ok(writeln!(out, "#\n# Connection manager: tcp\n#      max_conn_priv: {limit} bytes\n#")?)
}

fn fact(out: &mut dyn Write, label: &str, value: impl Display) -> io::Result<()> {
    writeln!(out, "# {label:>20}: {value}")
}

fn print_domain(out: &mut dyn Write, domain: &Domain, component: &str) -> io::Result<()> {
    let attr = domain.attr();

    writeln!(out, "#\n# Memory domain: {}\n#     Component: {component}", attr.name)?;
    let mut uses = vec!["access"];
    for (ability, label, short) in
        [(attr.allocates_host(), "allocate", "alloc"), (attr.registers_host(), "register", "reg")]
    {
        if ability {
            fact(out, label, "unlimited")?;
            uses.push(short);
        }
    }
    if attr.key_length == 0 {
        return fact(out, "memory types", "");
    }
    fact(out, "remote key", format_args!("{} bytes", attr.key_length))?;
    if attr.attaches() {
        writeln!(out, "#           rkey_ptr is supported")?;
    }
    fact(out, "memory types", format_args!("host ({})", uses.join(",")))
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
    for (ability, label, limit) in [
        (Capabilities::REMOTE_COPY, "put_zcopy", None),
        (Capabilities::REMOTE_COPY, "get_zcopy", None),
        (Capabilities::MESSAGES, "am_short", Some(attr.max_short)),
        (Capabilities::MESSAGES, "am_bcopy", Some(attr.max_packed)),
        (Capabilities::ZCOPY, "am_zcopy", Some(attr.max_zcopy)),
    ] {
        if attr.capabilities.contains(ability) {
            fact(
                out,
                label,
                limit.map_or("unlimited".into(), |most| format!("<= {}", Size(most))),
            )?;
        }
    }
    fact(out, "connection", "to iface")?;
    fact(out, "iface address", format_args!("{} bytes", iface.address().len()))
}
