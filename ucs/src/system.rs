//! Facts about this machine and this process.
#![allow(unsafe_code)] // Fork handlers and memory probes have no safe wrappers.

use std::ffi::{CStr, OsStr, c_void};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64};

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
    match object_at((&raw const FORK_EPOCH).cast()) {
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

/// 0 until forks are being counted.
static FORK_EPOCH: AtomicU64 = AtomicU64::new(0);
static FORKS_MADE: AtomicU64 = AtomicU64::new(0);

/// A number that is different in a forked child.
#[inline]
pub fn fork_epoch() -> u64 {
    match FORK_EPOCH.load(Relaxed) {
        0 => start_counting_forks(),
        epoch => epoch,
    }
}

/// A number that grows in the parent with each fork after the first call of [`fork_epoch`].
#[inline]
pub fn forks_made() -> u64 {
    FORKS_MADE.load(Relaxed)
}

/// Takes no lock, which a fork could leave held. Threads that race here only count a fork twice.
#[cold]
fn start_counting_forks() -> u64 {
    extern "C" fn in_parent() {
        FORKS_MADE.fetch_add(1, Relaxed);
    }
    extern "C" fn in_child() {
        FORK_EPOCH.fetch_add(1, Relaxed);
        for fd in NOT_INHERITED.iter().map(|place| place.swap(NO_FD, Relaxed)) {
            if fd != NO_FD {
                // SAFETY: its `CloseOnFork` neither uses nor closes it in this process.
                unsafe { libc::close(fd) };
            }
        }
    }
    // SAFETY: the handlers are async-signal-safe, and libc forgets them if we are unloaded.
    unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) };
    FORK_EPOCH.fetch_max(1, Relaxed).max(1)
}

/// The process that made an object, so that a forked child can leave the object alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(u64);

impl Origin {
    #[inline]
    pub fn here() -> Self {
        Self(fork_epoch())
    }

    #[inline]
    pub fn is_here(self) -> bool {
        self == Self::here()
    }
}

const NO_FD: i32 = -1;
static NOT_INHERITED: [AtomicI32; 64] = [const { AtomicI32::new(NO_FD) }; 64];

/// Owns a descriptor that tells others that this process is there, and so must not live on in a
/// forked child. It is for the few that a whole process shares: past 64, they are inherited.
pub struct CloseOnFork<T> {
    owner: ManuallyDrop<T>,
    place: Option<&'static AtomicI32>,
    origin: Origin,
}

impl<T: AsRawFd> CloseOnFork<T> {
    pub fn new(owner: T) -> Self {
        let (origin, fd) = (Origin::here(), owner.as_raw_fd());
        let take = |place: &&AtomicI32| place.compare_exchange(NO_FD, fd, AcqRel, Relaxed).is_ok();
        Self { owner: ManuallyDrop::new(owner), place: NOT_INHERITED.iter().find(take), origin }
    }
}

impl<T> Deref for CloseOnFork<T> {
    type Target = T;

    fn deref(&self) -> &T {
        assert!(self.origin.is_here(), "a forked child uses its parent's descriptor");
        &self.owner
    }
}

impl<T> DerefMut for CloseOnFork<T> {
    fn deref_mut(&mut self) -> &mut T {
        assert!(self.origin.is_here(), "a forked child uses its parent's descriptor");
        &mut self.owner
    }
}

impl<T> Drop for CloseOnFork<T> {
    fn drop(&mut self) {
        if self.origin.is_here() {
            self.place.inspect(|place| _ = place.swap(NO_FD, AcqRel));
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.owner) };
        }
    }
}

/// A static that starts afresh in a forked child, where a lock in the parent's may be held for good.
pub struct PerProcess<T>(AtomicPtr<(Origin, T)>, PhantomData<T>);

impl<T: Default> PerProcess<T> {
    #[expect(clippy::new_without_default, reason = "only for statics")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub fn get(&self) -> &T {
        loop {
            let current = self.0.load(Acquire);
            // SAFETY: a published value is never freed.
            if let Some((origin, value)) = unsafe { current.as_ref() }
                && origin.is_here()
            {
                return value;
            }
            let fresh = Box::into_raw(Box::new((Origin::here(), T::default())));
            if self.0.compare_exchange(current, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: it was never published.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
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
