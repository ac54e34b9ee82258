//! The settings of all transports of the plugin.

use std::cell::RefCell;
use std::time::Duration;

use ucs::config::{Auto, Size, Source, Ternary, Value};
use ucs::{Error, Result};

use crate::seam::Retries;

ucs::settings! {
    pub struct Settings {
        /// The index of each port's own address. "auto" prefers RoCE v2, and then IPv4.
        pub gid_index: Auto<u8> = ("IB_GID_INDEX", "auto"),
        /// The partition key, with or without its membership bit. "auto" takes the port's first.
        pub pkey: Auto<u16> = ("IB_PKEY", "auto"),
        /// The InfiniBand service level, which on RoCE is the Ethernet priority. "auto" is 0.
        pub service_level: Auto<Within<0, 15>> = ("IB_SL", "auto"),
        /// The traffic class: on RoCE v2, four times the DSCP plus the ECN bits. "auto" is 106
        /// there, and 0 elsewhere.
        pub traffic_class: Auto<u8> = ("IB_TRAFFIC_CLASS", "auto"),
        /// How many routers a packet may cross.
        pub hop_limit: u8 = ("IB_HOP_LIMIT", "255"),
        /// The largest packet. Lower it if a switch on the way takes less than the ports do.
        pub mtu: Mtu = ("IB_PATH_MTU", "default"),
        /// Send InfiniBand's global routing header, and so reach other subnets.
        pub is_global: bool = ("IB_IS_GLOBAL", "n"),
        /// Use a RoCE port only for peers in its own IP subnet.
        pub local_subnet: bool = ("IB_ROCE_LOCAL_SUBNET", "n"),
        /// The length of that subnet's prefix. "auto" takes the interface's.
        pub subnet_bits: Auto<u8> = ("IB_ROCE_SUBNET_PREFIX_LEN", "auto"),
        /// Prefer adapters on the NUMA node that the process is bound to.
        pub prefer_nearest: bool = ("IB_PREFER_NEAREST_DEVICE", "y"),
        /// Keep registered memory out of forked children, on kernels that need it.
        pub fork_init: Ternary = ("IB_FORK_INIT", "try"),
        /// Let adapters reach GPU memory. Without it, data is staged through the host's.
        pub gpu_direct: Ternary = ("IB_GPU_DIRECT_RDMA", "try"),
        /// Have each transport send to itself before its first use, and drop it if that fails.
        pub self_test: bool = ("IB_SELF_TEST", "y"),
        /// How long closing a worker, or exiting, waits for what has been sent to arrive.
        pub close_timeout: Duration = ("IB_CLOSE_TIMEOUT", "3s"),
        /// The size of a reliable transport's buffers, and so of its longest message. From 4K to
        /// 1M, and the same in all processes.
        pub segment: Segment = ("IB_SEG_SIZE", "8256"),
        /// Receive buffers for each transport and port. More of them absorb larger bursts, and
        /// pin more memory.
        pub receive_depth: Within<2, 65536> = ("IB_RX_QUEUE_LEN", "1024"),
        /// The length of each send queue.
        pub send_depth: Within<8, 16384> = ("IB_TX_QUEUE_LEN", "256"),
        /// The bytes that a request should hold in itself. More make the send queues larger.
        pub inline: Size = ("IB_TX_MIN_INLINE", "64"),
        /// Limit each endpoint's messages that its peer has not taken.
        pub flow_control: bool = ("RC_FC_ENABLE", "y"),
        /// That limit. A peer lowers it to a quarter of its receive buffers.
        pub window: Within<1, 65535> = ("RC_FC_WND_SIZE", "512"),
        /// How long the adapter waits for an acknowledgement before it sends again.
        pub timeout: Duration = ("RC_TIMEOUT", "1s"),
        /// How often it sends again before the peer is given up. To Soft-RoCE, 7 means for ever.
        pub retry_count: Within<0, 7> = ("RC_RETRY_COUNT", "6"),
        /// How long a sender waits when the receiver has no buffer.
        pub not_ready_timeout: Duration = ("RC_RNR_TIMEOUT", "1ms"),
        /// How often it tries then. 7 is for ever, so that a slow peer is never given up.
        pub not_ready_count: Within<0, 7> = ("RC_RNR_RETRY_COUNT", "7"),
        /// Reads and atomics in flight on one queue. "auto" is the adapter's limit, up to 16.
        pub reads: Auto<u8> = ("RC_MAX_RD_ATOMIC", "auto"),
        /// The send queues that a worker's DC endpoints share. More serve more peers at once.
        pub initiators: Within<1, 1024> = ("DC_NUM_DCI", "8"),
        /// How many posts an endpoint makes on one of them while others wait.
        pub quota: Within<1, 65535> = ("DC_QUOTA", "32"),
        /// How long a peer may be silent before it is given up. A stopped process is silent too,
        /// so set "inf" to use a debugger.
        pub silence: Duration = ("UD_TIMEOUT", "20s"),
        /// How long a packet may go unacknowledged before its receiver is asked about it.
        pub tick: Duration = ("UD_TIMER_TICK", "10ms"),
        /// How often the background thread looks after a worker that makes no progress.
        pub background_tick: Duration = ("UD_ASYNC_TIMER_TICK", "100ms"),
        /// The most packets from one peer that a worker has not taken.
        pub max_window: Within<2, 32768> = ("UD_MAX_WINDOW", "1024"),
        /// How the mlx5 transports post: "auto" writes small requests to the adapter (BlueFlame),
        /// and "db" has it fetch all of them, which is slower unless such writes are not combined.
        pub mmio: Mmio = ("IB_MMIO_MODE", "auto"),
    }
}

impl Settings {
    /// As one transport sees them: for `rc_verbs`, `UCX_RC_VERBS_SL` wins over `UCX_RC_SL`, and that
    /// over `UCX_IB_SL`.
    pub fn read_scoped(source: &dyn Source, transport: &str) -> Result<Self> {
        let scopes = &Vec::from_iter(ucs::config::scopes_of(transport));
        let scoped = Scoped { source, scopes, latest: RefCell::default() };
        Self::read(&scoped).map_err(|error| {
            let (declared, typed) = scoped.latest.take();
            Error::new(error.status(), error.cause().replacen(&declared, &typed, 1))
        })
    }

    pub fn retries(&self, most_reads: u8) -> Retries {
        // The code n stands for 4.096 µs times 2^n, and 0 for no limit.
        let doublings = (self.timeout.as_secs_f64() / 4.096e-6).log2().round();
        let timeout = if doublings > 31.0 { 0 } else { doublings.max(1.0) as u8 };
        // From 2, each pair of codes doubles 20 and 30 µs. The code 0 is the longest.
        let wait =
            |code: u8| Duration::from_micros((20 + 10 * u64::from(code % 2)) << (code / 2 - 1));
        let timer = (2..32).find(|&code| wait(code) >= self.not_ready_timeout);
        Retries {
            timeout,
            count: self.retry_count.0 as u8,
            not_ready_timer: timer.unwrap_or(0),
            not_ready_count: self.not_ready_count.0 as u8,
            reads: self.reads.or(16).max(1).min(most_reads),
        }
    }
}

struct Scoped<'a> {
    source: &'a dyn Source,
    scopes: &'a [&'a str],
    /// The name last asked for, and the one that answered.
    latest: RefCell<(String, String)>,
}

impl Source for Scoped<'_> {
    fn get(&self, name: &str) -> Option<String> {
        let (family, rest) = name.split_once('_')?;
        let applies = self.scopes.contains(&family);
        let narrower = self.scopes.iter().take_while(|&&scope| applies && scope != family);
        let mut names = narrower.chain([&family]).map(|scope| format!("{scope}_{rest}"));
        names.find_map(|typed| {
            let value = self.source.get(&typed)?;
            self.latest.replace((name.into(), typed));
            Some(value)
        })
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Within<const MIN: u32, const MAX: u32>(pub u32);

impl<const MIN: u32, const MAX: u32> Value for Within<MIN, MAX> {
    const SYNTAX: &'static str = "a whole number";
    const SYNTAX_WITH_AUTO: &'static str = "a whole number or \"auto\"";

    fn parse(text: &str) -> Result<Self, String> {
        match u32::parse(text) {
            Ok(u32::MAX) => Ok(Self(MAX)),
            Ok(number) if (MIN..=MAX).contains(&number) => Ok(Self(number)),
            _ => Err(format!("expected a whole number from {MIN} to {MAX}")),
        }
    }
}

/// A buffer's size, rounded up to whole cache lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment(pub u32);

impl Value for Segment {
    const SYNTAX: &'static str = "a size: <number>[b|kb|mb]";

    fn parse(text: &str) -> Result<Self, String> {
        match Size::parse(text) {
            Ok(Size(bytes @ 4096..=0x10_0000)) => Ok(Self(bytes.next_multiple_of(64) as u32)),
            _ => Err("expected a size from 4K to 1M".into()),
        }
    }
}

ucs::choice! {
    pub enum Mtu {
        OfPort = "default" | "auto",
        Bytes256 = "256",
        Bytes512 = "512",
        Bytes1024 = "1024" | "1k",
        Bytes2048 = "2048" | "2k",
        Bytes4096 = "4096" | "4k",
    }
}

ucs::choice! {
    pub enum Mmio {
        BlueFlame = "auto" | "bf_post" | "bf_post_mt",
        Doorbell = "db",
    }
}

impl Mtu {
    pub fn bytes(self) -> u16 {
        self.name().parse().unwrap_or(u16::MAX)
    }
}

#[cfg(test)]
mod tests {
    use ucs::config::Config;

    use super::*;

    fn read(transport: &str, settings: &[(&str, &str)]) -> Result<Settings> {
        let mut config = Config::default();
        settings.iter().for_each(|(name, value)| config.set(name, value));
        Settings::read_scoped(&config, transport)
    }

    #[test]
    fn the_narrowest_scope_wins_and_is_named_in_errors() {
        let given = [("IB_SL", "1"), ("RC_SL", " 2\r"), ("RC_VERBS_SL", "3"), ("UD_TIMEOUT", "5s")];
        let level = |transport| read(transport, &given).unwrap().service_level.given().unwrap().0;
        assert_eq!(["rc_verbs", "dc_mlx5", "ud_mlx5"].map(level), [3, 2, 1]);
        assert_eq!(read("ud_verbs", &given).unwrap().timeout, Duration::from_secs(1));
        let error = read("ud_verbs", &[("UD_VERBS_SL", "16")]).unwrap_err();
        assert!(error.cause().contains("UCX_UD_VERBS_SL=") && error.cause().contains("0 to 15"));
    }

    #[test]
    fn times_become_the_codes_of_the_specification() {
        let codes = |time| {
            let settings =
                read("rc_verbs", &[("RC_TIMEOUT", time), ("RC_RNR_TIMEOUT", time)]).unwrap();
            let retries = settings.retries(4);
            (retries.timeout, retries.not_ready_timer)
        };
        let times = ["0", "640us", "1ms", "67ms", "1s", "inf"];
        assert_eq!(times.map(codes), [(1, 2), (7, 12), (8, 14), (14, 26), (18, 0), (0, 0)]);
    }
}
