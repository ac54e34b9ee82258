use std::net::IpAddr;
use std::time::{Duration, Instant};

use ucs::config::{Auto, PortRange, Size, Value, clean, expected};

use crate::wire::MAX_RAILS;

ucs::settings! {
    pub(crate) struct Settings {
        /// The address families to use, in order of preference.
        pub families: Families = ("TCP_AF_PRIO", "inet,inet6"),
        /// The ports to listen on. Each worker needs one; 0 leaves the choice to the kernel.
        pub ports: PortRange = ("TCP_PORT_RANGE", "0"),
        /// Send small messages without waiting for earlier ones to be acknowledged.
        pub no_delay: bool = ("TCP_NODELAY", "y"),
        /// The kernel's send buffer for each connection. A number turns off the kernel's tuning.
        pub send_buffer: Auto<Size> = ("TCP_SNDBUF", "auto"),
        /// The kernel's receive buffer for each connection. A number turns off the kernel's tuning.
        pub receive_buffer: Auto<Size> = ("TCP_RCVBUF", "auto"),
        /// How long a peer's host may take to answer at any of its addresses, which are raced.
        pub connect_timeout: Duration = ("TCP_CONN_TIMEOUT", "10s"),
        /// How long a connection is silent before its peer is probed. "inf" never gives a peer up.
        pub keep_idle: Auto<Duration> = ("TCP_KEEPIDLE", "10s"),
        /// The time between probes of a silent peer.
        pub keep_interval: Auto<Duration> = ("TCP_KEEPINTVL", "2s"),
        /// How many probes go unanswered before a peer is given up.
        pub keep_count: Auto<u32> = ("TCP_KEEPCNT", "5"),
        /// How long the kernel lets data wait before it ends a connection. This also ends one whose
        /// receiver is alive but does not read, so "auto" sets no such limit.
        pub user_timeout: Auto<Duration> = ("TCP_USER_TIMEOUT", "auto"),
        /// Gather a burst of small sends into one system call, delaying none by much over 1 ms.
        pub coalesce: bool = ("TCP_COALESCE", "y"),
        /// How long a peer may take to answer a new connection that its host has accepted, as the
        /// host does for a process that is stopped.
        pub answer_timeout: Duration = ("TCP_ANSWER_TIMEOUT", "10m"),
        /// How many devices a large message may be spread over.
        pub max_rails: u32 = ("MAX_RNDV_RAILS", "2"),
        /// With failover, how long a path may stay silent before another is sought. Too short a
        /// time loses nothing, but makes new connections on a congested network.
        pub failover_timeout: Duration = ("TCP_FAILOVER_TIMEOUT", "1s"),
        /// With failover, how much a connection keeps to send again, and so how far a sender may
        /// be ahead of its receiver. It should cover the round trip. At least 256k is kept.
        pub failover_window: Size = ("TCP_FAILOVER_WINDOW", "4m"),
    }
}

/// `time` after `now`, or far in the future for "inf".
pub(crate) fn after(now: Instant, time: Duration) -> Instant {
    now + time.min(Duration::from_secs(u32::MAX.into()))
}

/// Within the range that Linux accepts for keepalive.
fn whole_seconds(time: Duration) -> Duration {
    Duration::from_secs(time.as_secs().clamp(1, 32767))
}

impl Settings {
    pub(crate) fn rails(&self) -> usize {
        self.max_rails.clamp(1, MAX_RAILS.into()) as usize
    }

    /// How long a peer may be silent before it is given up.
    pub(crate) fn patience(&self) -> Duration {
        self.keepalive().map_or(Duration::MAX, |keep| keep.patience())
    }

    /// For a socket that is replaced, rather than mourned, when it goes silent.
    pub(crate) fn brisk_keepalive(&self) -> Keepalive {
        let step = whole_seconds(self.failover_timeout);
        Keepalive { idle: step, interval: step, count: 2 }
    }

    /// `None` if silent peers are never given up.
    pub(crate) fn keepalive(&self) -> Option<Keepalive> {
        let idle = self.keep_idle.or(Duration::from_secs(10));
        let interval = self.keep_interval.or(Duration::from_secs(2));
        let count = self.keep_count.or(5);
        (idle != Duration::MAX && interval != Duration::MAX && count != u32::MAX).then(|| {
            Keepalive {
                idle: whole_seconds(idle),
                interval: whole_seconds(interval),
                count: count.clamp(1, 127),
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Keepalive {
    pub idle: Duration,
    pub interval: Duration,
    pub count: u32,
}

impl Keepalive {
    /// How long a peer may leave us without an answer.
    pub(crate) fn patience(&self) -> Duration {
        self.idle + self.interval * self.count
    }
}

ucs::choice! {
    pub(crate) enum Family { V4 = "inet" | "ipv4", V6 = "inet6" | "ipv6" }
}

impl Family {
    pub(crate) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// Each family at most once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Families(pub Vec<Family>);

impl Value for Families {
    const SYNTAX: &'static str = "a comma-separated list of: [inet|inet6]";

    fn parse(text: &str) -> Result<Self, String> {
        let mut families = Vec::new();
        for word in clean(text).split(',') {
            let family = Family::parse(word).map_err(|_| expected::<Self>())?;
            if !families.contains(&family) {
                families.push(family);
            }
        }
        Ok(Self(families))
    }
}

#[cfg(test)]
mod tests {
    use ucs::config::Config;

    use super::*;

    fn with(name: &str, value: &str) -> ucs::Result<Settings> {
        let mut config = Config::default();
        config.set(name, value);
        Settings::read(&config)
    }

    #[test]
    fn families_are_read_as_people_type_them() {
        let families = with("TCP_AF_PRIO", " INET6 , inet,inet6\r").unwrap().families;
        assert_eq!(families.0, [Family::V6, Family::V4]);
        assert!(with("TCP_AF_PRIO", "unix").unwrap_err().cause().contains("inet|inet6"));
    }

    #[test]
    fn keepalive_stays_within_what_the_kernel_takes() {
        let keepalive = |name, value| with(name, value).unwrap().keepalive();
        assert_eq!(keepalive("TCP_KEEPCNT", "auto").unwrap().patience().as_secs(), 20);
        assert_eq!(keepalive("TCP_KEEPIDLE", "1ms").unwrap().idle.as_secs(), 1);
        assert_eq!(keepalive("TCP_KEEPCNT", "1000").unwrap().count, 127);
        assert_eq!(keepalive("TCP_KEEPIDLE", "inf"), None);
    }
}
