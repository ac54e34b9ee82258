//! Caches of host memory. `gtest/tests/clients/unmapping.rs` has each way in which it can go.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_READ};
use ucm::{Events, kernel, registration_cache};
use ucs::rcache::Cache;
use ucs::{MemoryType, Status};

use crate::{alone, alone_and_quiet, config, serial, survives};

const SIZE: usize = 1 << 16;

fn cache<R: Send + Sync + 'static>(settings: &[(&str, &str)]) -> Cache<R> {
    registration_cache(&config(settings), MemoryType::Host).unwrap()
}

fn map() -> Range<usize> {
    // SAFETY: it replaces nothing.
    let start =
        unsafe { libc::mmap(ptr::null_mut(), SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };
    start.addr()..start.addr() + SIZE
}

fn unmap(range: &Range<usize>) {
    // SAFETY: it is from `map`, and nothing points into it.
    assert_eq!(unsafe { libc::munmap(range.start as *mut c_void, range.len()) }, 0);
}

/// Runs `child` in a forked process, and returns whether it returned true.
fn in_child(child: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: no other thread is running, and the child never returns.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((!child()).into()),
            pid => libc::waitpid(pid, &raw mut status, 0),
        };
    }
    status == 0
}

#[test]
fn only_an_unmapped_buffer_is_registered_again() {
    alone_and_quiet(|| {
        let (cache, buffer, other) = (cache(&[]), map(), map());
        assert!(survives(&cache, &buffer, || unmap(&other)));
        assert!(!survives(&cache, &buffer, || unmap(&buffer)));
    });
}

#[test]
fn neither_a_hit_nor_a_hook_allocates() {
    alone_and_quiet(|| {
        let (cache, buffer) = (cache(&[("RCACHE_MAX_UNRELEASED", "1k")]), map());
        let registered = serial(&cache, &buffer);
        let allocations = allocation_counter::measure(|| {
            for offset in (0..SIZE).step_by(1000) {
                unmap(&map());
                assert_eq!(serial(&cache, &(buffer.start + offset..buffer.end)), registered);
            }
            // SAFETY: nothing is attached there.
            assert_eq!(unsafe { libc::shmdt(buffer.start as *const c_void) }, -1);
        });
        assert_eq!(allocations.count_total, 0);
    });
}

#[test]
fn settings_turn_the_cache_off_and_leave_the_c_library_alone() {
    alone_and_quiet(|| {
        for off in [("RCACHE_ENABLE", "N"), ("MEM_EVENTS", "no"), ("MEM_MMAP_HOOK_MODE", "none")] {
            let cache = cache(&[off]);
            assert!(!cache.keeps_regions() && !survives(&cache, &map(), || ()), "{off:?}");
        }
        assert!(ucm::self_test(Events::VM_UNMAPPED).is_err());
        let misspelt = config(&[("MEM_MMAP_HOOK_MODE", "bistr")]);
        let refusal = registration_cache::<()>(&misspelt, MemoryType::Host).err().unwrap();
        assert_eq!(refusal.status(), Status::INVALID_PARAM);
    });
}

#[test]
fn settings_limit_the_cache() {
    alone_and_quiet(|| {
        for limit in [("RCACHE_MAX_REGIONS", "1"), ("RCACHE_MAX_SIZE", "100k")] {
            let (cache, buffer) = (cache(&[limit]), map());
            assert!(survives(&cache, &buffer, || ()));
            assert!(!survives(&cache, &buffer, || _ = serial(&cache, &map())), "{limit:?}");
        }
    });
}

#[test]
fn where_code_may_not_be_made_the_cache_is_off_with_one_line() {
    let warnings = alone(|| {
        let refuse = |errno| libc::SECCOMP_RET_ERRNO | errno as u32;
        // SAFETY: the filter only makes this thread's calls of mprotect fail.
        unsafe {
            let mut filter = [
                libc::BPF_STMT((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, 0),
                libc::BPF_JUMP(
                    (libc::BPF_JMP | libc::BPF_JEQ) as u16,
                    libc::SYS_mprotect as _,
                    0,
                    1,
                ),
                libc::BPF_STMT(libc::BPF_RET as u16, refuse(libc::EACCES)),
                libc::BPF_STMT(libc::BPF_RET as u16, libc::SECCOMP_RET_ALLOW),
            ];
            let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
        }
        assert!(!survives(&cache(&[]), &map(), || ()));
        assert!(!survives(&cache(&[]), &map(), || ()));
    });
    if let Some(warnings) = warnings {
        assert!(
            matches!(&warnings[..], [line] if line.contains("security policy")),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_promise_of_external_events_is_not_enough() {
    alone_and_quiet(|| {
        ucm::set_external(Events::VM_UNMAPPED);
        assert!(!cache::<()>(&[("MEM_MMAP_HOOK_MODE", "none")]).keeps_regions());
        let (cache, buffer) = (cache(&[]), map());
        assert!(survives(&cache, &buffer, || ()));
        assert!(!survives(&cache, &buffer, || unmap(&buffer)));
    });
}

#[test]
fn the_calls_without_events_pass_by_the_hooks() {
    alone_and_quiet(|| {
        let (cache, buffer) = (cache(&[]), map());
        // SAFETY: nothing points into it.
        let unmap = || assert_eq!(unsafe { kernel::munmap(buffer.start as _, SIZE) }, 0);
        assert!(survives(&cache, &buffer, unmap));
    });
}

#[test]
fn a_fork_purges_the_parent_unless_told_not_to() {
    alone_and_quiet(|| {
        for (purge, kept) in [("y", false), ("n", true)] {
            let cache = cache(&[("RCACHE_PURGE_ON_FORK", purge)]);
            assert_eq!(survives(&cache, &map(), || assert!(in_child(|| true))), kept);
        }
    });
}

#[test]
fn a_child_neither_uses_nor_drops_its_parents_registrations() {
    alone_and_quiet(|| {
        let (cache, device, buffer) = (cache(&[]), Arc::new(()), map());
        let held = cache.get(buffer.clone(), |_| Ok(Some(device.clone()))).unwrap();
        assert!(in_child(|| {
            let is_own = cache.get(buffer.clone(), |_| Ok(None)).unwrap().is_none();
            drop((held, cache));
            let own_cache = self::cache(&[]);
            let works = survives(&own_cache, &buffer, || ())
                && !survives(&own_cache, &buffer, || unmap(&buffer));
            is_own && works && Arc::strong_count(&device) == 2
        }));
    });
}
