//! Network devices for the private host.

use std::fs::File;
use std::process::Command;

use nix::sched::{CloneFlags, setns, unshare};

fn try_ip(words: &str) -> bool {
    Command::new("ip").args(words.split(' ')).status().is_ok_and(|status| status.success())
}

pub fn ip(words: &str) {
    assert!(try_ip(words), "ip {words} failed");
}

/// Adds a device with only an IPv4 address and one with only an IPv6 address, if the kernel can.
pub fn add_devices() {
    if try_ip("link add inet4 type veth peer name inet6") {
        ip("address add 192.0.2.1/24 dev inet4");
        ip("link set inet4 up");
        ip("link set inet6 up");
        try_ip("address add 2001:db8::1/64 dev inet6 nodad");
    }
}

/// A second network namespace. Both ends of the cable to it are called `cable`.
pub struct OtherHost {
    ours: File,
    theirs: File,
}

impl OtherHost {
    pub fn new() -> Self {
        let current = || File::open("/proc/thread-self/ns/net").unwrap();
        let ours = current();
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        let host = Self { ours, theirs: current() };
        let plug_in = |address: &str| {
            ip(&format!("address add {address} dev cable"));
            ip("link set cable up");
            ip("link set lo up");
        };
        // The first process of the private host is still in our namespace.
        if !try_ip("link add cable type veth peer name cable netns 1") {
            crate::skip("needs veth devices");
        }
        plug_in("198.51.100.2/24");
        setns(&host.ours, CloneFlags::CLONE_NEWNET).unwrap();
        plug_in("198.51.100.1/24");
        host
    }

    /// Sockets and processes that `work` makes belong to the other host.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        setns(&self.theirs, CloneFlags::CLONE_NEWNET).unwrap();
        let result = work();
        setns(&self.ours, CloneFlags::CLONE_NEWNET).unwrap();
        result
    }
}
