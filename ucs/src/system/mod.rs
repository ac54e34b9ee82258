//! Facts about this machine and this process.
#![allow(unsafe_code)] // The loader's facts and memory probes have no safe wrappers.

mod fork;

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use fork::{CloseOnFork, Origin, PerProcess, fork_epoch, forks_made};
use nix::errno::Errno;
use nix::unistd::{SysconfVar, gethostname, sysconf};

pub fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("Linux has a page size") as usize
}

pub fn host_name() -> String {
    gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether the process has more rights than whoever started it, as a set-user-ID program has.
pub fn is_privileged() -> bool {
    // SAFETY: the call takes and gives only numbers.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The shared library or the program that this code is in, with no link in its path.
pub fn own_file() -> Option<PathBuf> {
    let object_at = |address: *const c_void| {
        let mut info = MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `dladdr` only compares the address, and fills `info` if it succeeds.
        unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
    };
    // SAFETY: the call takes and gives only numbers.
    let program = object_at(unsafe { libc::getauxval(libc::AT_ENTRY) } as *const c_void);
    match object_at(own_file as *const c_void) {
        Some(own) if program.is_none_or(|program| program.dli_fbase != own.dli_fbase) => {
            // SAFETY: the loader keeps the name of each library.
            let name = unsafe { CStr::from_ptr(own.dli_fname) };
            let file = Path::new(OsStr::from_bytes(name.to_bytes()));
            Some(file.canonicalize().unwrap_or_else(|_| file.to_owned()))
        }
        // The loader knows a program only by its first argument, which may say anything.
        _ => std::env::current_exe().ok(),
    }
}

/// Equal in processes under one running kernel. Without `/proc` it stands for the host name.
pub fn boot_id() -> u64 {
    match Identity::of_kernel() {
        Identity::UNKNOWN => hash(&host_name()),
        Identity(known) => known,
    }
}

/// Peers compare this, so it may not vary between builds, as `Hash` is free to.
fn hash(text: &str) -> u64 {
    text.trim().bytes().fold(0xcbf2_9ce4_8422_2325, |fnv, byte| {
        (fnv ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// Names a running kernel, or one of its namespaces, as far as `/proc` tells. It can rule a way to
/// a peer out; only trying proves one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity(pub u64);

impl Identity {
    pub const UNKNOWN: Self = Self(0);

    pub fn of_kernel() -> Self {
        let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        id.map_or(Self::UNKNOWN, |id| Self(hash(&id)))
    }

    /// The calling thread's. `kind` is a name in `/proc/PID/ns`.
    pub fn of_namespace(kind: &str) -> Self {
        let namespace = std::fs::metadata(format!("/proc/thread-self/ns/{kind}"));
        namespace.map_or(Self::UNKNOWN, |namespace| Self(namespace.ino()))
    }

    /// False if either is unknown.
    pub fn differs_from(self, other: Self) -> bool {
        self != other && self != Self::UNKNOWN && other != Self::UNKNOWN
    }
}

/// Asks the kernel whether a load from `address` would succeed.
pub fn is_readable(address: usize) -> bool {
    // A requeue of no waiters only loads and compares the word. Unlike `process_vm_readv` or a
    // pipe, it passes every seccomp filter and needs no descriptor.
    const COMPARE: i32 = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    let (word, target) = (address & !3, 0u32);
    // SAFETY: the call writes no memory and wakes nobody.
    let result = unsafe { libc::syscall(libc::SYS_futex, word, COMPARE, 0, 0usize, &target, 0) };
    Errno::result(result) != Err(Errno::EFAULT)
}
