use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use ucs::rcache::{Cache, Held, Invalidator, Limits, Watcher};
use ucs::{Result, Status, bail};

const PAGE: usize = 4096;

fn pages(range: Range<usize>) -> Range<usize> {
    range.start * PAGE..range.end * PAGE
}

/// A device that can lock only so many bytes.
#[derive(Default)]
struct Device {
    made: AtomicUsize,
    locked: AtomicUsize,
    memlock: Mutex<Option<usize>>,
}

struct Registration {
    serial: usize,
    bytes: usize,
    device: Arc<Device>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.device.locked.fetch_sub(self.bytes, SeqCst);
    }
}

struct Rig {
    cache: Cache<Registration>,
    unmaps: Invalidator,
    device: Arc<Device>,
}

impl Rig {
    fn new(limits: Limits) -> Self {
        Self::watched_by(limits, ())
    }

    fn watched_by(limits: Limits, watcher: impl Watcher + 'static) -> Self {
        let mut unmaps = None;
        let cache = Cache::new(limits, |invalidator| {
            unmaps = Some(invalidator);
            Ok(watcher)
        });
        Self { cache: cache.unwrap(), unmaps: unmaps.unwrap(), device: Arc::default() }
    }

    fn register(&self, range: Range<usize>) -> Result<Registration> {
        let (device, bytes) = (self.device.clone(), range.len());
        if device.memlock.lock().unwrap().is_some_and(|most| self.locked() * PAGE + bytes > most) {
            bail!(NO_MEMORY, "over the limit on locked memory");
        }
        device.locked.fetch_add(bytes, SeqCst);
        Ok(Registration { serial: device.made.fetch_add(1, SeqCst) + 1, bytes, device })
    }

    fn try_get(&self, range: Range<usize>) -> Result<Held<Registration>> {
        self.cache.get(pages(range), |range| self.register(range))
    }

    fn get(&self, range: Range<usize>) -> Held<Registration> {
        self.try_get(range).unwrap()
    }

    fn serials<const N: usize>(&self, first_pages: [usize; N]) -> [usize; N] {
        first_pages.map(|page| self.get(page..page + 1).serial)
    }

    /// In pages.
    fn locked(&self) -> usize {
        self.device.locked.load(SeqCst) / PAGE
    }
}

#[test]
fn overlapping_regions_merge_and_neighbours_do_not() {
    let rig = Rig::new(Limits::NONE);
    assert_eq!([1..3, 5..7, 7..8, 2..3].map(|range| rig.get(range).serial), [1, 2, 3, 1]);
    assert_eq!(rig.get(2..6).range(), pages(1..7));
    assert_eq!((rig.serials([1, 6, 7]), rig.locked()), ([4, 4, 3], 7));
}

#[test]
fn a_union_that_fails_is_retried_unmerged() {
    let rig = Rig::new(Limits::NONE);
    rig.get(1..3);
    let mut tried = Vec::new();
    let held = rig.cache.get(pages(2..4), |range| {
        tried.push(range.clone());
        if range.start < 2 * PAGE {
            bail!(IO_ERROR, "read-only memory");
        }
        rig.register(range)
    });
    assert_eq!((held.unwrap().range(), tried), (pages(2..4), vec![pages(1..4), pages(2..4)]));
}

#[test]
fn an_invalidated_region_lasts_only_for_its_holders() {
    let rig = Rig::new(Limits::NONE);
    let (unmapped, hidden) = (rig.get(1..3), rig.get(4..5));
    rig.unmaps.invalidate(pages(2..3));
    rig.cache.invalidate(&hidden);
    assert_eq!((rig.serials([1, 4]), rig.locked()), ([3, 4], 5));
    rig.cache.invalidate(&hidden);
    drop((unmapped, hidden));
    assert_eq!((rig.serials([1, 4]), rig.locked()), ([3, 4], 2));
}

#[test]
fn the_least_recently_used_idle_region_goes_first() {
    for limits in
        [Limits { regions: 3, ..Limits::NONE }, Limits { bytes: 3 * PAGE, ..Limits::NONE }]
    {
        let rig = Rig::new(limits);
        let _held = rig.get(0..1);
        assert_eq!(rig.serials([2, 4, 2, 6, 2, 0, 4]), [2, 3, 2, 4, 2, 1, 5]);
        assert_eq!(rig.locked(), 3);
    }
}

#[test]
fn idle_regions_make_way_when_locked_memory_runs_out() {
    let rig = Rig::new(Limits::NONE);
    *rig.device.memlock.lock().unwrap() = Some(4 * PAGE);
    let _held = rig.get(0..1);
    assert_eq!(rig.serials([2, 4, 6, 2]), [2, 3, 4, 2]);
    assert_eq!(rig.get(10..12).serial, 5);
    assert_eq!(rig.serials([2]), [2]);
    assert_eq!(rig.try_get(20..24).unwrap_err().status(), Status::NO_MEMORY);
    assert_eq!(rig.serials([0]), [1]);
}

#[test]
fn a_backlog_of_unmapped_regions_is_released_without_a_call() {
    let rig = Rig::new(Limits { unreleased_bytes: 3 * PAGE, ..Limits::NONE });
    for _ in 0..3 {
        rig.get(0..4);
        rig.unmaps.invalidate(pages(0..2));
        thread::sleep(Duration::from_millis(10));
        assert_eq!(rig.locked(), 4);
        rig.unmaps.invalidate(pages(2..4));
        let deadline = Instant::now() + Duration::from_secs(60);
        while rig.locked() != 0 {
            assert!(Instant::now() < deadline);
            thread::sleep(Duration::from_millis(1));
        }
    }
}

#[test]
fn nothing_is_kept_while_the_watcher_is_unreliable() {
    struct Flaky(Arc<AtomicBool>);
    impl Watcher for Flaky {
        fn is_reliable(&self) -> bool {
            self.0.load(SeqCst)
        }
    }
    let works = Arc::new(AtomicBool::new(true));
    let rig = Rig::watched_by(Limits::NONE, Flaky(works.clone()));
    assert_eq!(rig.serials([1, 1]), [1, 1]);
    works.store(false, SeqCst);
    assert_eq!((rig.serials([1, 1]), rig.locked(), rig.cache.keeps_regions()), ([2, 3], 0, false));
}

#[test]
fn no_thread_is_given_a_region_from_before_its_unmapping() {
    let rig = Rig::new(Limits { regions: 3, ..Limits::NONE });
    thread::scope(|scope| {
        for thread in 0..4 {
            let (rig, own) = (&rig, 2 * thread..2 * thread + 2);
            scope.spawn(move || {
                for _ in 0..5_000 {
                    let before = rig.get(own.clone());
                    rig.unmaps.invalidate(pages(own.clone()));
                    assert!(rig.get(own.clone()).serial > before.serial);
                }
            });
        }
    });
    let Rig { cache, device, .. } = rig;
    drop(cache);
    assert_eq!(device.locked.load(SeqCst), 0);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_region_covers_its_request_and_is_newer_than_its_pages(
        regions in 0..8usize,
        most_pages in 0..40usize,
        steps in prop::collection::vec((0..4u8, 0..32usize, 0..8usize), 0..200),
    ) {
        let rig = Rig::new(Limits { regions, bytes: most_pages * PAGE, ..Limits::NONE });
        let (mut made_before_unmap, mut holders) = ([0; 40], Vec::new());
        for (action, first, count) in steps {
            let range = first..first + count;
            if action == 0 {
                rig.unmaps.invalidate(pages(range.clone()));
                made_before_unmap[range].fill(rig.device.made.load(SeqCst));
            } else if action == 1 {
                holders.clear();
                prop_assert!(rig.locked() <= most_pages);
            } else {
                let held = rig.get(range.clone());
                prop_assert!(held.range().start <= first * PAGE);
                prop_assert!(held.range().end >= range.end * PAGE);
                prop_assert!(made_before_unmap[range].iter().all(|&made| held.serial > made));
                holders.extend((action == 2).then_some(held));
            }
        }
    }
}
