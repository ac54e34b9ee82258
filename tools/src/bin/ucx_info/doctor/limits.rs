//! The limits of this process and this host that transports run into.

use std::fs;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::statvfs::{FsFlags, statvfs};

use super::report::Limit;

const CAP_IPC_LOCK: u32 = 14;
/// TCP takes one for each peer, so the usual limit of 1,024 serves a job of several hundred.
const FEW_DESCRIPTORS: u64 = 1024;
/// Docker's default.
const SMALL_SHM: u64 = 64 << 20;

pub fn all() -> Vec<Limit> {
    vec![locked_memory(), descriptors(), shared_memory(), yama(), seccomp()]
}

fn soft_limit(resource: Resource) -> Option<u64> {
    getrlimit(resource).ok().map(|(soft, _)| soft).filter(|soft| *soft != RLIM_INFINITY)
}

/// A field of `/proc/self/status`.
fn status(name: &str) -> Option<String> {
    let all = fs::read_to_string("/proc/self/status").ok()?;
    all.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

fn size(bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("{} KiB", bytes >> 10),
        mebibytes => format!("{mebibytes} MiB"),
    }
}

/// The kernel asks for the capability in the first user namespace, where all ids are mapped.
fn may_lock_any_amount() -> bool {
    let capabilities = status("CapEff").and_then(|hex| u64::from_str_radix(&hex, 16).ok());
    let map = fs::read_to_string("/proc/self/uid_map");
    capabilities.is_some_and(|held| held >> CAP_IPC_LOCK & 1 == 1)
        && map.map_or(true, |map| map.split_whitespace().eq(["0", "0", "4294967295"]))
}

fn locked_memory() -> Limit {
    const REMEDY: &str = "RDMA devices lock the memory that they use: set ulimit -l unlimited; in \
                          a container, --ulimit memlock=-1 or --cap-add=IPC_LOCK";
    let (value, remedy) = match soft_limit(Resource::RLIMIT_MEMLOCK).map(size) {
        None => ("unlimited".into(), None),
        Some(limit) if may_lock_any_amount() => (format!("{limit}, lifted by CAP_IPC_LOCK"), None),
        Some(limit) => (format!("{limit}, without CAP_IPC_LOCK"), Some(REMEDY)),
    };
    Limit { name: "memlock", value, remedy }
}

fn descriptors() -> Limit {
    const REMEDY: &str =
        "TCP takes one for each peer: raise ulimit -n; in a container, --ulimit nofile";
    let limit = soft_limit(Resource::RLIMIT_NOFILE);
    Limit {
        name: "descriptors",
        value: limit.map_or("unlimited".into(), |limit| limit.to_string()),
        remedy: limit.is_some_and(|limit| limit < FEW_DESCRIPTORS).then_some(REMEDY),
    }
}

fn shared_memory() -> Limit {
    const REMEDY: &str = "ranks that can share memory in no other way need room here: mount a \
                          larger tmpfs; in a container, --shm-size=1g";
    let (value, free) = match statvfs("/dev/shm") {
        Err(cause) => (format!("not there: {}", cause.desc()), 0),
        Ok(volume) if volume.flags().contains(FsFlags::ST_RDONLY) => ("read-only".into(), 0),
        // That is how tmpfs says that it has no limit.
        Ok(volume) if volume.blocks() == 0 => ("unlimited".into(), u64::MAX),
        Ok(volume) => {
            let [free, all] = [volume.blocks_available(), volume.blocks()]
                .map(|blocks| blocks * volume.fragment_size());
            (format!("{} free of {}", size(free), size(all)), free)
        }
    };
    Limit { name: "/dev/shm", value, remedy: (free <= SMALL_SHM).then_some(REMEDY) }
}

fn yama() -> Limit {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok();
    let scope = scope.as_deref().map(str::trim);
    let remedy = match scope {
        Some("2") => Some(
            "direct copies between processes are forbidden: sysctl kernel.yama.ptrace_scope=1; in \
             a container, --cap-add=SYS_PTRACE",
        ),
        Some("3") => Some(
            "direct copies between processes are forbidden: boot with kernel.yama.ptrace_scope=1",
        ),
        _ => None,
    };
    let value = scope.map_or("not found".into(), |scope| format!("ptrace_scope {scope}"));
    Limit { name: "yama", value, remedy }
}

fn seccomp() -> Limit {
    const REMEDY: &str = "if direct copies fail, allow process_vm_readv and process_vm_writev; in \
                          Docker, --cap-add=SYS_PTRACE";
    let (value, remedy) = match status("Seccomp").as_deref() {
        None => ("unknown", None),
        Some("0") => ("no filter", None),
        Some(_) => ("a filter is in force", Some(REMEDY)),
    };
    Limit { name: "seccomp", value: value.into(), remedy }
}
