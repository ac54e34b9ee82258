//! Proves that events arrive, by causing them.
#![allow(unsafe_code)] // Maps and unmaps scratch memory.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::{io, ptr};

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, PROT_READ};
use ucs::system::page_size;
use ucs::{Error, Result, bail};

use crate::hooks::{cuda, glibc};
use crate::{Events, Subscription};

/// Makes each kind of call as the application would, and fails unless it reports its share of
/// `events`.
pub fn self_test(events: Events) -> Result<()> {
    let test = Test::start(events);
    test.mappings()?;
    test.segments()?;
    if events.contains(Events::SBRK) {
        // SAFETY: an increment of 0 changes nothing.
        test.step("sbrk", Events::SBRK, || _ = unsafe { libc::sbrk(0) })?;
    }
    if events.contains(Events::BRK) && !glibc::is_brk_hooked() {
        bail!(UNSUPPORTED, "brk is not hooked");
    }
    if events.contains(Events::VM_UNMAPPED) {
        test_allocator()?;
    }
    if events.intersects(Events::DEVICE) {
        cuda::self_test()?;
    }
    Ok(())
}

struct Test {
    events: Events,
    seen: Arc<AtomicU32>,
    _subscription: Subscription,
}

impl Test {
    fn start(events: Events) -> Self {
        // SAFETY: it has no preconditions.
        let this_thread = || unsafe { libc::pthread_self() };
        let (seen, tester) = (Arc::new(AtomicU32::new(0)), this_thread());
        let subscription = Subscription::passive(events, 0, {
            let seen = seen.clone();
            move |kind, _| {
                if this_thread() == tester {
                    seen.fetch_or(kind.bits(), SeqCst);
                }
            }
        });
        Self { events, seen, _subscription: subscription }
    }

    fn step(&self, name: &str, expected: Events, call: impl FnOnce()) -> Result<()> {
        self.seen.store(0, SeqCst);
        call();
        let missed = (expected & self.events) - Events::from_bits_retain(self.seen.load(SeqCst));
        if !missed.is_empty() {
            bail!(UNSUPPORTED, "a call of {name} does not report {missed}");
        }
        Ok(())
    }

    /// Makes all the calls even after a miss, since the last one cleans up.
    fn mappings(&self) -> Result<()> {
        let (page, mut area) = (page_size(), MAP_FAILED);
        let unmaps = |kind| kind | Events::VM_UNMAPPED;
        // SAFETY: the calls touch only the memory that they have just mapped.
        unsafe {
            let map = |at: *mut c_void, flags: c_int| {
                libc::mmap(at, 2 * page, PROT_READ, flags | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
            };
            let mapped = self.step("mmap", Events::MMAP | Events::VM_MAPPED, || {
                area = map(ptr::null_mut(), 0);
            });
            if area == MAP_FAILED {
                return Err(Error::os("cannot map memory for a test", io::Error::last_os_error()));
            }
            let mut size = 2 * page;
            mapped
                .and(self.step("mmap", unmaps(Events::MMAP), || _ = map(area, MAP_FIXED)))
                .and(self.step("madvise", unmaps(Events::MADVISE), || {
                    libc::madvise(area, page, libc::MADV_DONTNEED);
                }))
                .and(self.step("mremap", unmaps(Events::MREMAP), || {
                    if libc::mremap(area, size, page, 0) == area {
                        size = page;
                    }
                }))
                .and(self.step("munmap", unmaps(Events::MUNMAP), || _ = libc::munmap(area, size)))
        }
    }

    /// Where no segment can be made, the application has none to detach either.
    fn segments(&self) -> Result<()> {
        let mut segment = MAP_FAILED;
        // SAFETY: the calls touch only the segment that they have just made.
        unsafe {
            let id = libc::shmget(libc::IPC_PRIVATE, page_size(), 0o600);
            if id < 0 {
                return Ok(());
            }
            let attached = self.step("shmat", Events::SHMAT, || {
                segment = libc::shmat(id, ptr::null(), 0);
            });
            libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
            if segment == MAP_FAILED {
                return Ok(());
            }
            let detaches = Events::SHMDT | Events::VM_UNMAPPED;
            attached.and(self.step("shmdt", detaches, || _ = libc::shmdt(segment)))
        }
    }
}

/// If `free` gives a large block's pages back to the kernel, that must be reported.
fn test_allocator() -> Result<()> {
    /// Above the sizes from which glibc learns when to use `mmap`, so that it learns nothing.
    const SIZE: usize = 33 << 20;
    // SAFETY: the block is touched only before it is freed, and `mincore` reads no memory.
    unsafe {
        let block = black_box(libc::malloc(SIZE));
        if block.is_null() {
            return Ok(());
        }
        let page = block.map_addr(|start| (start + SIZE / 2).next_multiple_of(page_size()));
        page.cast::<u8>().write_volatile(1);
        let reported = Arc::new(AtomicBool::new(false));
        let _subscription = Subscription::to_ranges(Events::VM_UNMAPPED, 0, {
            let (reported, page) = (reported.clone(), page.addr());
            move |range| _ = reported.fetch_or(range.contains(&page), SeqCst)
        });
        libc::free(block);
        let mut residence = 0;
        let is_gone = match libc::mincore(page, 1, &raw mut residence) {
            0 => residence & 1 == 0,
            _ => io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM),
        };
        if is_gone && !reported.load(SeqCst) {
            bail!(UNSUPPORTED, "a call of free unmaps memory, and does not report it");
        }
    }
    Ok(())
}
