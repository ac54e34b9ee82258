//! What one transport can do on one device.

use std::fmt::{self, Display};

use rucx::config::Size;
use rucx::transport::{AtomicOps, Capabilities as Can, Cost, DeviceKind, Iface, IfaceAttr};
use serde::Serialize;

use super::fact;
use crate::system::megabytes;

#[derive(Serialize)]
pub struct Capabilities {
    bytes_per_second: f64,
    latency_ns: f64,
    overhead_ns: f64,
    operations: Vec<Operation>,
    atomics: Vec<Atomic>,
    /// Its atomics are atomic with the CPU's too.
    coherent_atomics: bool,
    /// Each endpoint has to be paired with one of the peer's.
    pairs_endpoints: bool,
    address_bytes: usize,
    reports_peer_failure: bool,
}

#[derive(Serialize)]
struct Operation {
    name: &'static str,
    /// `None` if there is no limit.
    max_bytes: Option<usize>,
}

#[derive(Serialize)]
struct Atomic {
    name: String,
    bits: Vec<u8>,
}

impl Capabilities {
    pub fn of(iface: &Iface) -> Self {
        let attr = iface.attr();
        let Cost { latency, overhead, bandwidth } = attr.cost;
        Self {
            bytes_per_second: bandwidth,
            latency_ns: latency * 1e9,
            overhead_ns: overhead * 1e9,
            operations: operations(attr),
            atomics: atomics(attr),
            coherent_atomics: attr.coherent_atomics,
            pairs_endpoints: attr.capabilities.contains(Can::PAIRED),
            address_bytes: iface.address().len(),
            reports_peer_failure: attr.capabilities.contains(Can::MESSAGES)
                && iface.resource().kind != DeviceKind::Loopback,
        }
    }
}

fn operations(attr: &IfaceAttr) -> Vec<Operation> {
    let can = |ability| attr.capabilities.contains(ability);
    let transfers = |limit| can(Can::TRANSFERS).then_some(limit);
    let messages = |limit| can(Can::MESSAGES).then_some(limit);
    let buffered = transfers(attr.max_unregistered).filter(|&limit| limit != usize::MAX);
    let direct = transfers(attr.max_transfer).or(can(Can::REMOTE_COPY).then_some(usize::MAX));
    let limits = [
        ("put_short", buffered),
        ("put_bcopy", buffered),
        ("put_zcopy", direct),
        ("get_bcopy", buffered),
        ("get_zcopy", direct),
        ("am_short", messages(attr.max_short)),
        ("am_bcopy", messages(attr.max_packed)),
        ("am_zcopy", can(Can::ZCOPY).then_some(attr.max_zcopy)),
    ];
    Vec::from_iter(limits.into_iter().filter_map(|(name, limit)| {
        Some(Operation { name, max_bytes: Some(limit?).filter(|&limit| limit != usize::MAX) })
    }))
}

fn atomics(attr: &IfaceAttr) -> Vec<Atomic> {
    let posted = [
        (AtomicOps::ADD, "add"),
        (AtomicOps::AND, "and"),
        (AtomicOps::OR, "or"),
        (AtomicOps::XOR, "xor"),
    ];
    let swaps = [(AtomicOps::SWAP, "swap"), (AtomicOps::COMPARE_SWAP, "cswap")];
    let mut atomics = Vec::new();
    for (prefix, ops) in [("", &posted[..]), ("f", &posted), ("", &swaps)] {
        atomics.extend(ops.iter().map(|&(op, name)| {
            let widths = [(attr.atomics32, 32), (attr.atomics64, 64)].into_iter();
            let bits = widths.filter_map(|(ops, bits)| ops.contains(op).then_some(bits));
            Atomic { name: format!("{prefix}{name}"), bits: bits.collect() }
        }));
    }
    atomics.retain(|atomic| !atomic.bits.is_empty());
    atomics
}

impl Display for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#      capabilities:")?;
        let bandwidth = megabytes(self.bytes_per_second);
        fact(f, "bandwidth", format_args!("0.00/ppn + {bandwidth:.2} MB/sec"))?;
        fact(f, "latency", format_args!("{:.0} nsec", self.latency_ns))?;
        fact(f, "overhead", format_args!("{:.0} nsec", self.overhead_ns))?;
        for Operation { name, max_bytes } in &self.operations {
            fact(
                f,
                name,
                max_bytes.map_or("unlimited".into(), |most| format!("<= {}", Size(most))),
            )?;
        }
        if !self.atomics.is_empty() {
            fact(f, "domain", if self.coherent_atomics { "cpu" } else { "device" })?;
        }
        for Atomic { name, bits } in &self.atomics {
            let bits = Vec::from_iter(bits.iter().map(u8::to_string)).join(", ");
            fact(f, &format!("atomic_{name}"), format_args!("{bits} bit"))?;
        }
        fact(f, "connection", if self.pairs_endpoints { "to ep" } else { "to iface" })?;
        // Scripts read these. rucx ranks devices by cost, has one path on each, sets no limit on
        // endpoints, and names a device within the iface's address.
        fact(f, "device priority", 0)?;
        fact(f, "device num paths", 1)?;
        fact(f, "max eps", "inf")?;
        fact(f, "device address", "0 bytes")?;
        fact(f, "iface address", format_args!("{} bytes", self.address_bytes))?;
        let handling = if self.reports_peer_failure { "peer failure, ep_check" } else { "none" };
        fact(f, "error handling", handling)
    }
}
