//! Quick looks for a driver, which load nothing. In doubt they say that it is there.

use std::env;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::loader::{self, Presence};

/// Without any of these, libibverbs has no device to list or none that it can open.
pub(super) fn of_rdma() -> bool {
    const VERBS: &str = "libibverbs.so.1";
    // Most hosts have the system's library. Another may stand for devices that the kernel lacks.
    let is_replaced = || {
        let folders = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        env::split_paths(&folders).any(|folder| may_exist(folder.join(VERBS)))
            || loader::presence(VERBS) == Presence::Loaded
    };
    may_exist("/dev/infiniband")
        // A device's node may be elsewhere, or appear only when the library asks by netlink.
        || may_exist("/sys/class/infiniband")
        || !may_exist("/sys/class")
        || env::var_os("SYSFS_PATH").is_some()
        || is_replaced()
}

/// For a plugin that reaches its driver only through this library.
pub(super) fn of_library(soname: &str) -> bool {
    loader::presence(soname) != Presence::Absent
}

/// Asks by `open`, as plugins do, but in a way that does not call a device's driver.
pub(super) fn may_exist(path: impl AsRef<Path>) -> bool {
    let opened = File::options().read(true).custom_flags(libc::O_PATH).open(path);
    !opened.is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
}
