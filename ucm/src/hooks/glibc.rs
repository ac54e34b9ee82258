//! Hooks in the C library's own code, where they also see its calls from inside `free`.
//!
//! Each hook replaces its function outright. A function that another library has diverted is left
//! to that library: Open MPI's hooks, like tcmalloc's, end in `syscall`, which is hooked too.

use std::arch::naked_asm;
use std::ffi::{CStr, c_int, c_long, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Acquire, Ordering::Release};

use libc::off_t;
use ucs::{Result, error};

use super::unloading;
use crate::kernel::Address;
use crate::patch::{Function, Library, Patcher};
use crate::{Events, calls};

static ORIGINAL_SYSCALL: AtomicUsize = AtomicUsize::new(0);

fn find(name: &'static CStr) -> Result<Function> {
    Library::if_loaded(c"libc.so.6")
        .and_then(|libc| libc.function(name))
        .ok_or_else(|| error!(UNSUPPORTED, "there is no {name:?} in libc.so.6"))
}

/// Patches what is not diverted yet, so it also mends what another library has undone.
pub fn install(events: Events) -> Result<()> {
    let unused = AtomicUsize::new(0);
    let mut hooks = vec![
        (find(c"syscall")?, filter_syscall as *const (), &ORIGINAL_SYSCALL),
        (find(c"mmap")?, mmap as _, &unused),
        (find(c"munmap")?, munmap as _, &unused),
        (find(c"mremap")?, mremap as _, &unused),
        (find(c"madvise")?, madvise as _, &unused),
        (find(c"shmat")?, shmat as _, &unused),
        (find(c"shmdt")?, shmdt as _, &unused),
        (find(c"brk")?, brk as _, &unused),
    ];
    // For all but its own event, it is enough that sbrk calls brk.
    if events.contains(Events::SBRK) {
        hooks.push((find(c"sbrk")?, sbrk as _, &unused));
    }
    let dlclose = unloading::find();
    let patcher = Patcher::lock();
    for (function, hook, original) in hooks {
        if !patcher.is_diverted(&function) {
            // SAFETY: each hook does what its function does.
            unsafe { patcher.divert(&function, hook, original) }?;
        }
    }
    // Few buffers are a library's own data, so the rest of the cache is worth having without it.
    if let Some(Err(error)) = dlclose.map(|function| unloading::install(&patcher, &function)) {
        log::info!("what dlclose unmaps will not be reported: {error}");
    }
    Ok(())
}

/// The break cannot be moved for a test, since another thread may be in `malloc`.
pub fn is_brk_hooked() -> bool {
    find(c"brk").is_ok_and(|brk| Patcher::lock().is_diverted(&brk))
}

/// Notices when another library patches `munmap`, or puts back what it found there. Open MPI does
/// the one in `MPI_Init`, and the other in `MPI_Finalize`.
pub struct Tripwire {
    address: usize,
    expected: AtomicU64,
}

impl Tripwire {
    pub fn new() -> Result<Self> {
        let this = Self { address: find(c"munmap")?.address, expected: AtomicU64::new(0) };
        this.reset();
        Ok(this)
    }

    #[inline]
    pub fn is_intact(&self) -> bool {
        self.code() == self.expected.load(Acquire)
    }

    pub fn reset(&self) {
        self.expected.store(self.code(), Release);
    }

    #[inline]
    fn code(&self) -> u64 {
        // SAFETY: the function is longer than this, and stays loaded.
        let halves =
            unsafe { ptr::with_exposed_provenance::<[u32; 2]>(self.address).read_volatile() };
        u64::from(halves[0]) << 32 | u64::from(halves[1])
    }
}

/// Declares C functions that pass their arguments on to [`calls`].
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller's terms are the same.
            unsafe { calls::$name($($argument),*) }
        }
    )*};
}

forward! {
    fn mmap(start: Address, size: usize, prot: c_int, flags: c_int, fd: c_int, at: off_t) -> Address;
    fn munmap(start: Address, size: usize) -> c_int;
    fn mremap(start: Address, old: usize, new: usize, flags: c_int, to: Address) -> Address;
    fn madvise(start: Address, size: usize, advice: c_int) -> c_int;
    fn shmat(id: c_int, start: *const c_void, flags: c_int) -> Address;
    fn shmdt(start: *const c_void) -> c_int;
    fn brk(end: Address) -> c_int;
    fn sbrk(increment: isize) -> Address;
}

/// Declares `filter_syscall`. Other calls go on with no frame of ours on the stack, since they may
/// return twice, return on another stack, or be cancelled.
macro_rules! filter {
    ($($name:ident),*) => {
        #[cfg(target_arch = "x86_64")]
        #[unsafe(naked)]
        unsafe extern "C" fn filter_syscall() {
            naked_asm!(
                $(concat!("cmp edi, {", stringify!($name), "}"), "je {hook}",)*
                "jmp qword ptr [rip + {original}]",
                $($name = const libc::$name,)* hook = sym syscall, original = sym ORIGINAL_SYSCALL
            )
        }

        #[cfg(target_arch = "aarch64")]
        #[unsafe(naked)]
        unsafe extern "C" fn filter_syscall() {
            naked_asm!(
                "hint 34", // bti c
                $(concat!("cmp w0, {", stringify!($name), "}"), "b.eq 2f",)*
                "adrp x16, {original}", "ldr x16, [x16, :lo12:{original}]", "br x16",
                "2: b {hook}",
                $($name = const libc::$name,)* hook = sym syscall, original = sym ORIGINAL_SYSCALL
            )
        }
    };
}

filter!(SYS_mmap, SYS_munmap, SYS_mremap, SYS_madvise, SYS_shmat, SYS_shmdt, SYS_brk);

unsafe extern "C" fn syscall(
    number: c_int,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    let at = ptr::with_exposed_provenance_mut::<c_void>;
    // SAFETY: the caller's terms are the same.
    unsafe {
        match number.into() {
            libc::SYS_mmap => mmap(at(a), b, c as _, d as _, e as _, f as _) as _,
            libc::SYS_munmap => munmap(at(a), b).into(),
            libc::SYS_mremap => mremap(at(a), b, c, d as _, at(e)) as _,
            libc::SYS_madvise => madvise(at(a), b, c as _).into(),
            libc::SYS_shmat => shmat(a as _, at(b), c as _) as _,
            libc::SYS_shmdt => shmdt(at(a)).into(),
            libc::SYS_brk => calls::kernel_brk(at(a)) as _,
            _ => unreachable!("the filter passes no other call"),
        }
    }
}
