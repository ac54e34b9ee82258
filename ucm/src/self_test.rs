//! Proves that events arrive, by causing them.
#![allow(unsafe_code)] // Maps and unmaps scratch memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{io, ptr};

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ};
use ucs::{Error, Result, bail};

use crate::{Events, Subscription};

/// Makes the C library's own calls, and fails unless each one reports its share of `events`.
/// The heap's break and device memory cannot be touched safely, so their events never pass.
pub fn self_test(events: Events) -> Result<()> {
    let mut test = Test::start(events);
    let page = ucs::system::page_size();
    let unmaps = |kind| kind | Events::VM_UNMAPPED;
    // SAFETY: the calls touch only the memory that they have just mapped.
    unsafe {
        let area = test.step(Events::MMAP | Events::VM_MAPPED, || {
            libc::mmap(ptr::null_mut(), 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        });
        if area == MAP_FAILED {
            return Err(Error::os("cannot map memory to test events", io::Error::last_os_error()));
        }
        test.step(unmaps(Events::MADVISE), || libc::madvise(area, page, libc::MADV_DONTNEED));
        let shrunk = test.step(unmaps(Events::MREMAP), || libc::mremap(area, 2 * page, page, 0));
        let size = if shrunk == MAP_FAILED { 2 * page } else { page };
        test.step(unmaps(Events::MUNMAP), || libc::munmap(area, size));

        if events.intersects(Events::SHMAT | Events::SHMDT) {
            let id = libc::shmget(libc::IPC_PRIVATE, page, 0o600);
            let segment = test.step(Events::SHMAT, || libc::shmat(id, ptr::null(), 0));
            libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
            test.step(Events::SHMDT, || libc::shmdt(segment));
        }
    }
    let unproven = events & (test.missed | !test.tried);
    if !unproven.is_empty() {
        bail!(UNSUPPORTED, "memory events are not reported: {unproven:?}");
    }
    Ok(())
}

struct Test {
    seen: Arc<AtomicU32>,
    tried: Events,
    missed: Events,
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
        Self { seen, tried: Events::empty(), missed: Events::empty(), _subscription: subscription }
    }

    fn step<T>(&mut self, expected: Events, call: impl FnOnce() -> T) -> T {
        self.seen.store(0, SeqCst);
        let result = call();
        self.tried |= expected;
        self.missed |= expected - Events::from_bits_truncate(self.seen.load(SeqCst));
        result
    }
}
