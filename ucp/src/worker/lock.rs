//! Who is inside a worker: the lock at the API's edge.
//!
//! A shared worker takes a mutex. Any other only notes that its thread is inside, with plain
//! stores. That lets a [visitor](Door::visit) look at a worker whose thread is busy elsewhere, and
//! leaves the memory barrier of the handshake to the visitor.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, compiler_fence};
use std::time::{Duration, Instant};

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

const SHARED: u8 = 1 << 0;
const VISITED: u8 = 1 << 1;
// Not a `bool`, which every call would spend two instructions on putting in range.
const OUTSIDE: u8 = 0;
const INSIDE: u8 = 1;
const NAP: Duration = Duration::from_micros(100);

pub(crate) struct Door {
    is_inside: AtomicU8,
    /// Zero while coming in takes no more than saying so.
    bars: AtomicU8,
    mutex: ReentrantMutex<()>,
}

/// The right to use a worker. All but the commonest case is out of line.
#[must_use]
pub struct Lock<'a> {
    door: &'a Door,
    was_inside: u8,
    mutex: Option<ReentrantMutexGuard<'a, ()>>,
}

/// As [`Lock`], for a worker that is not shared.
#[must_use]
pub struct Entry<'a> {
    door: &'a Door,
    was_inside: u8,
}

impl Door {
    pub(super) fn new(shared: bool) -> Self {
        let bars = AtomicU8::new(if shared { SHARED } else { 0 });
        Self { is_inside: AtomicU8::new(OUTSIDE), bars, mutex: ReentrantMutex::new(()) }
    }

    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        self.bars.load(Relaxed) & SHARED != 0
    }

    /// Returns whether we were inside before, and whether we may go on.
    #[inline(always)]
    fn step_in(&self) -> (u8, bool) {
        let was_inside = self.is_inside.load(Relaxed);
        self.is_inside.store(INSIDE, Relaxed);
        compiler_fence(SeqCst);
        (was_inside, self.bars.load(Acquire) == 0)
    }

    #[inline(always)]
    pub(super) fn try_enter(&self) -> Option<Entry<'_>> {
        let (was_inside, is_open) = self.step_in();
        Some(Entry { door: self, was_inside }).filter(|_| is_open)
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Lock<'_> {
        let (was_inside, is_open) = self.step_in();
        let mutex = if is_open { None } else { self.wait_outside(was_inside) };
        Lock { door: self, was_inside, mutex }
    }

    #[inline(never)]
    fn wait_outside(&self, was_inside: u8) -> Option<ReentrantMutexGuard<'_, ()>> {
        if self.is_shared() {
            return Some(self.mutex.lock());
        }
        while was_inside == OUTSIDE && self.bars.load(Acquire) != 0 {
            self.is_inside.store(OUTSIDE, Release);
            std::thread::sleep(NAP);
            self.step_in();
        }
        None
    }

    /// Runs `look` while no other thread is inside, unless one stays there for all our `patience`.
    /// There is one visitor at a time.
    pub(crate) fn visit<R>(&self, patience: Duration, look: impl FnOnce() -> R) -> Option<R> {
        if self.is_shared() {
            return self.mutex.try_lock_for(patience).map(|_alone| look());
        }
        self.bars.store(VISITED, SeqCst);
        barrier_on_all_threads();
        let deadline = Instant::now() + patience;
        let is_empty = loop {
            match self.is_inside.load(Acquire) == INSIDE {
                true if Instant::now() < deadline => std::thread::sleep(NAP),
                is_inside => break !is_inside,
            }
        };
        let seen = is_empty.then(look);
        self.bars.store(0, Release);
        seen
    }
}

#[allow(unsafe_code)]
fn barrier_on_all_threads() {
    // SAFETY: the call takes no memory.
    let refused =
        unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_GLOBAL, 0, 0) } != 0;
    if refused {
        // A store leaves its core within a microsecond.
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Drop for Lock<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn release(_guard: ReentrantMutexGuard<'_, ()>) {}
        self.door.is_inside.store(self.was_inside, Release);
        if let Some(guard) = self.mutex.take() {
            release(guard);
        }
    }
}

impl Drop for Entry<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.door.is_inside.store(self.was_inside, Release);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicU64};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    #[test]
    fn a_visitor_never_sees_a_call_half_done() {
        for shared in [false, true] {
            let (door, steps, stop) =
                (Door::new(shared), AtomicU64::new(0), AtomicBool::new(false));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    while !stop.load(Relaxed) {
                        let _outer = door.lock();
                        steps.fetch_add(1, Relaxed);
                        drop(door.lock());
                        std::thread::yield_now();
                        steps.fetch_add(1, Relaxed);
                    }
                });
                let seen = [(); 20].map(|()| door.visit(PATIENCE, || steps.load(Relaxed) % 2));
                stop.store(true, Relaxed);
                assert_eq!(seen, [Some(0); 20]);
            });
        }
    }

    #[test]
    fn a_visitor_gives_up_on_a_call_that_does_not_end() {
        let door = Door::new(false);
        let inside = door.try_enter().unwrap();
        assert_eq!(door.visit(Duration::from_millis(1), || ()), None);
        drop(inside);
        assert_eq!(door.visit(PATIENCE, || door.try_enter().is_none()), Some(true));
    }
}
