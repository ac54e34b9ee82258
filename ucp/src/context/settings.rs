//! The engine's settings, and the list of all that a process reads.

use std::collections::HashSet;
use std::time::Duration;

use ucs::config::{AllowList, Auto, Declaration, Size, Source, Value};
use uct::{DeviceKind, Registry};

ucs::settings! {
    /// The engine's settings.
    pub struct Settings {
        /// The transports to use: names or aliases (sm, shm, mm), or after ^ those to leave out.
        pub tls: AllowList = ("TLS", "all"),
        /// The network devices to use, or after ^ those to leave out.
        pub net_devices: AllowList = ("NET_DEVICES", "all"),
        /// The devices to use between processes on one host.
        pub shm_devices: AllowList = ("SHM_DEVICES", "all"),
        /// The accelerators to use.
        pub acc_devices: AllowList = ("ACC_DEVICES", "all"),
        /// The devices to use from a worker to itself.
        pub self_devices: AllowList = ("SELF_DEVICES", "all"),
        /// Whether to say so when those lists name what this host lacks. With n, a list of devices
        /// of which it has none is no error either.
        pub warn_invalid: bool = ("WARN_INVALID_CONFIG", "y"),
        /// The size from which a message waits at the sender until its receive is posted. That
        /// costs a round trip, and spares the receiver from holding and copying it.
        pub rndv_thresh: ByDistance = ("RNDV_THRESH", "auto"),
        /// How a waiting message moves. am: in messages, which both sides copy. get_zcopy: the
        /// receiver reads it, where it can. put_zcopy: the sender's device writes it, where it can.
        /// split: on one host each side copies half, straight between the two buffers. auto: a
        /// device reads it, or on one host am or split, whichever is timed as faster.
        pub rndv_scheme: RendezvousScheme = ("RNDV_SCHEME", "auto"),
        /// The size from which a transport that can do so sends straight from the user's buffer.
        pub zcopy_thresh: Auto<Size> = ("ZCOPY_THRESH", "auto"),
        /// How often to look whether peers on this host still exist.
        pub keepalive_interval: Duration = ("KEEPALIVE_INTERVAL", "500ms"),
        /// How many endpoints a worker will make. Many favour a transport that needs no queue for
        /// each. auto: as many as the program says.
        pub num_eps: Auto<usize> = ("NUM_EPS", "auto"),
        /// Whether every endpoint goes on over another path when its own fails, as those do that
        /// ask for failover. Its senders then keep what the peer has not acknowledged.
        pub failover: bool = ("FAILOVER", "n"),
        /// The most memory that a worker gives to tagged messages and stream data that no receive
        /// has taken. Beyond it their senders wait, so a program that counts on a send ending
        /// before its receive is posted may stop. Any limit makes short messages a little slower.
        pub max_unexpected: Size = ("MAX_UNEXPECTED", "inf"),
        /// Over how many devices a large message may be striped.
        pub max_rndv_rails: usize = ("MAX_RNDV_RAILS", "2"),
        /// Who makes the atomics on this process's memory, since a device's are seldom atomic with
        /// a CPU's. cpu: the CPU, which needs this worker's progress for peers on other hosts, unless
        /// the device's are. device: the first RDMA device, for every peer and only those that it can.
        pub atomic_mode: AtomicMode = ("ATOMIC_MODE", "guess"),
        /// Whether this process answers `ucx_info --pid`, for its own user and root. It takes one
        /// descriptor.
        pub inspectable: bool = ("VFS_ENABLE", "y"),
        /// Whether a worker prints its protocol for each size, and why, when it first uses a device.
        pub proto_info: ProtoInfo = ("PROTO_INFO", "n"),
        /// The connection managers for socket addresses: rdmacm, tcp, or * for all. A listener
        /// serves each, and a client tries them in this order.
        pub sockaddr_tls_priority: String = ("SOCKADDR_TLS_PRIORITY", "rdmacm,tcp,sockcm"),
    }
}

impl Settings {
    pub(crate) fn devices(&self, kind: DeviceKind) -> &AllowList {
        match kind {
            DeviceKind::Network => &self.net_devices,
            DeviceKind::IntraNode => &self.shm_devices,
            DeviceKind::Accelerator => &self.acc_devices,
            DeviceKind::Loopback => &self.self_devices,
        }
    }
}

/// The setting that chooses among devices of this kind.
pub fn device_setting(kind: DeviceKind) -> &'static str {
    match kind {
        DeviceKind::Network => "NET_DEVICES",
        DeviceKind::IntraNode => "SHM_DEVICES",
        DeviceKind::Accelerator => "ACC_DEVICES",
        DeviceKind::Loopback => "SELF_DEVICES",
    }
}

ucs::choice! {
    pub enum RendezvousScheme {
        Auto = "auto",
        Read = "get_zcopy" | "get_ppln" | "rkey_ptr",
        Write = "put_zcopy",
        Push = "am" | "put_ppln",
        Split = "split",
    }
}

ucs::choice! {
    pub enum AtomicMode {
        Cpu = "cpu" | "guess",
        Device = "device",
    }
}

ucs::choice! {
    pub enum ProtoInfo {
        No = "n" | "no" | "0" | "off" | "false" | "auto",
        Yes = "y" | "yes" | "1" | "on" | "true" | "used" | "*",
    }
}

/// One size for peers on this host, and one for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByDistance {
    intra: Option<usize>,
    inter: Option<usize>,
}

impl ByDistance {
    pub(crate) fn over(self, device: DeviceKind) -> Option<usize> {
        if device == DeviceKind::Network { self.inter } else { self.intra }
    }
}

impl Value for ByDistance {
    const SYNTAX: &'static str = "a size, auto or inf; or intra:SIZE,inter:SIZE";

    fn parse(text: &str) -> Result<Self, String> {
        let (mut intra, mut inter, mut either) = (None, None, None);
        for item in ucs::config::clean(text).split(',') {
            let (which, size) = item.split_once(':').unwrap_or(("", item));
            let place = match which.trim().to_ascii_lowercase().as_str() {
                "" => &mut either,
                "intra" => &mut intra,
                "inter" => &mut inter,
                _ => return Err(ucs::config::expected::<Self>()),
            };
            *place = Some(Auto::<Size>::parse(size).map_err(|_| ucs::config::expected::<Self>())?);
        }
        let size = |own: Option<Auto<Size>>| own.or(either)?.given().map(|size| size.0);
        Ok(Self { intra: size(intra), inter: size(inter) })
    }
}

/// Every setting that a process with these transports reads, each once, under the name of its part.
pub fn setting_sections(registry: &Registry) -> Vec<(&'static str, Vec<Declaration>)> {
    let core = [
        ("UCS global", ucs::process_settings()),
        ("UCM", ucm::DECLARED.to_vec()),
        ("UCP context", [Settings::DECLARED, ucs::Speeds::DECLARED].concat()),
    ];
    let plugins = registry.components().iter().map(|one| (one.name(), one.settings().to_vec()));
    let (mut sections, mut seen) =
        (Vec::from_iter(core.into_iter().chain(plugins)), HashSet::new());
    sections.retain_mut(|(_, settings)| {
        settings.retain(|setting| seen.insert(setting.name));
        !settings.is_empty()
    });
    sections
}

/// Those of [`setting_sections`] in one list.
pub fn declared_settings(registry: &Registry) -> Vec<Declaration> {
    setting_sections(registry).into_iter().flat_map(|(_, settings)| settings).collect()
}

/// Refuses a wrong value of any setting but the transports', which read theirs as they are opened.
pub fn check_settings(source: &dyn Source) -> ucs::Result<()> {
    Settings::read(source)?;
    ucm::Settings::read(source)?;
    ucs::Speeds::read(source).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threshold_is_for_both_distances_unless_it_names_one() {
        let parse = |text| ByDistance::parse(text).map(|sizes| (sizes.intra, sizes.inter));
        assert_eq!(parse("auto"), Ok((None, None)));
        assert_eq!(parse(" 8K\r"), Ok((Some(8192), Some(8192))));
        assert_eq!(parse("Intra:1k, inter:auto"), Ok((Some(1024), None)));
        assert_eq!(parse("inter:inf,64"), Ok((Some(64), Some(usize::MAX))));
        assert!(parse("far:1k").is_err() && parse("8 apples").is_err());
    }
}
