//! Against the double of the CUDA driver, or with `RUCX_TEST_GPU=1` against the machine's own.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::{env, mem};

use ucm::{MemoryTypeCache, registration_cache};
use ucs::{Allocation, MemoryType};

use crate::{alone_and_quiet, config, survives};

const SIZE: usize = 2 << 20;
/// Pinned, on device 0.
static ON_DEVICE: [u32; 8] = [1, 0, 1, 0, 0, 0, 0, 0];

struct Driver(*mut c_void);

/// Calls the driver as `cudart` does, through the address that `cuGetProcAddress` gives.
macro_rules! cu {
    ($driver:expr, $name:literal $(, $argument:expr)*) => {
        $driver.call($name, &[$($argument as usize),*])
    };
}

impl Driver {
    fn load() -> Self {
        let path = match env::var_os("RUCX_TEST_GPU") {
            Some(_) => "libcuda.so.1".into(),
            None => gtest::gpu::driver_double().unwrap().into_os_string(),
        };
        // SAFETY: it is the driver or its double.
        let handle = unsafe { libc::dlopen(CString::new(path.into_vec()).unwrap().as_ptr(), 1) };
        assert!(!handle.is_null(), "the driver does not load");
        Self(handle)
    }

    fn started() -> Self {
        let driver = Self::load();
        driver.start();
        driver
    }

    fn start(&self) {
        let mut context = 0usize;
        cu!(self, c"cuInit", 0);
        cu!(self, c"cuDevicePrimaryCtxRetain", &raw mut context, 0);
        cu!(self, c"cuCtxSetCurrent", context);
    }

    fn call(&self, name: &CStr, given: &[usize]) {
        type Any = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> c_int;
        let [a, b, c, d, e] = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
        let mut function = None::<Any>;
        // SAFETY: the tests give each function its arguments, which are all integers and pointers.
        unsafe {
            let find: Any = mem::transmute(libc::dlsym(self.0, c"cuGetProcAddress".as_ptr()));
            assert_eq!(find(name.as_ptr().addr(), &raw mut function as usize, 12000, 0, 0), 0);
            assert_eq!(function.unwrap()(a, b, c, d, e), 0, "{name:?}");
        }
    }

    fn ask(&self, address: usize) -> Option<Allocation> {
        let mut values = [0usize; 5];
        let answers = values.each_mut().map(std::ptr::from_mut);
        let questions: [c_int; 5] = [2, 8, 11, 12, 7];
        cu!(self, c"cuPointerGetAttributes", 5, questions.as_ptr(), answers.as_ptr(), address);
        let [place, is_managed, start, length, id] = values;
        let memory = if is_managed != 0 { MemoryType::CudaManaged } else { MemoryType::Cuda };
        (place == 2).then_some(Allocation { memory, start, length, id: id as u64 })
    }

    fn allocate(&self, way: Way) -> Range<usize> {
        let (mut start, mut other) = (0usize, 0usize);
        let (start_out, other_out) = (&raw mut start, &raw mut other);
        match way {
            Way::Plain => cu!(self, c"cuMemAlloc", start_out, SIZE),
            Way::Pitched => cu!(self, c"cuMemAllocPitch", start_out, other_out, SIZE / 8, 8, 4),
            Way::Managed => cu!(self, c"cuMemAllocManaged", start_out, SIZE, 1),
            Way::Async => cu!(self, c"cuMemAllocAsync", start_out, SIZE, 0),
            Way::Pooled => {
                cu!(self, c"cuDeviceGetDefaultMemPool", other_out, 0);
                cu!(self, c"cuMemAllocFromPoolAsync", start_out, SIZE, other, 0);
            }
            Way::Mapped => {
                cu!(self, c"cuMemAddressReserve", start_out, SIZE, 0, 0, 0);
                self.map(start);
            }
        }
        cu!(self, c"cuCtxSynchronize");
        start..start + SIZE
    }

    fn map(&self, start: usize) {
        let mut memory = 0usize;
        cu!(self, c"cuMemCreate", &raw mut memory, SIZE, ON_DEVICE.as_ptr(), 0);
        cu!(self, c"cuMemMap", start, SIZE, 0, memory, 0);
    }

    fn free(&self, way: Way, start: usize) {
        match way {
            Way::Async | Way::Pooled => cu!(self, c"cuMemFreeAsync", start, 0),
            Way::Mapped => cu!(self, c"cuMemUnmap", start, SIZE),
            _ => cu!(self, c"cuMemFree", start),
        }
        cu!(self, c"cuCtxSynchronize");
    }

    /// Returns the type, and whether the driver had to be asked.
    fn look_up(&self, cache: MemoryTypeCache, address: usize) -> (MemoryType, bool) {
        let asked = Cell::new(false);
        let found = cache.lookup(address, 1, || {
            asked.set(true);
            self.ask(address)
        });
        (found.map_or(MemoryType::Host, |it| it.memory), asked.get())
    }
}

#[derive(Clone, Copy, Debug)]
enum Way {
    Plain,
    Pitched,
    Managed,
    Async,
    Pooled,
    Mapped,
}

const WAYS: [Way; 6] =
    [Way::Plain, Way::Pitched, Way::Managed, Way::Async, Way::Pooled, Way::Mapped];
const ASKED: (MemoryType, bool) = (MemoryType::Host, true);
const KNOWN: (MemoryType, bool) = (MemoryType::Host, false);

fn types(settings: &[(&str, &str)]) -> MemoryTypeCache {
    MemoryTypeCache::new(&config(settings)).unwrap()
}

#[test]
fn each_way_of_allocating_makes_known_host_pages_unknown() {
    alone_and_quiet(|| {
        let (driver, host) = (Driver::started(), ON_DEVICE.as_ptr().addr());
        let early = driver.allocate(Way::Plain).start;
        let cache = types(&[("MEMTYPE_CACHE", "yes")]);
        assert_eq!(driver.look_up(cache, early), (MemoryType::Cuda, true));
        for way in WAYS {
            driver.look_up(cache, host);
            assert_eq!(driver.look_up(cache, host), KNOWN);
            let start = driver.allocate(way).start;
            assert_eq!(driver.look_up(cache, host), ASKED, "{way:?}");
            assert_ne!(driver.look_up(cache, start).0, MemoryType::Host, "{way:?}");
        }
    });
}

#[test]
fn an_address_changes_its_type_back_and_forth() {
    alone_and_quiet(|| {
        let (driver, cache) = (Driver::started(), types(&[]));
        let start = driver.allocate(Way::Mapped).start;
        for _ in 0..3 {
            assert_eq!(driver.look_up(cache, start).0, MemoryType::Cuda);
            driver.free(Way::Mapped, start);
            assert_eq!([(); 2].map(|()| driver.look_up(cache, start)), [ASKED, KNOWN]);
            driver.map(start);
        }
    });
}

#[test]
fn one_known_page_says_nothing_about_another() {
    alone_and_quiet(|| {
        let (driver, cache) = (Driver::started(), types(&[]));
        let known = 0x7654_3210_f000;
        assert_eq!([known, known + 0xfff].map(|at| driver.look_up(cache, at)), [ASKED, KNOWN]);
        for (first, second) in (12..57).flat_map(|first| (first..57).map(move |it| (first, it))) {
            assert!(!cache.knows_as_host(known ^ (1 << first | 1 << second)));
        }
    });
}

#[test]
fn nothing_is_asked_until_a_fresh_driver_is_used() {
    alone_and_quiet(|| {
        let (driver, cache) = (Driver::load(), types(&[]));
        cu!(driver, c"cuInit", 0);
        assert_eq!(driver.look_up(cache, 0x1234_5000), KNOWN);
        driver.start();
        assert_eq!(driver.look_up(types(&[]), 0x1234_5000), ASKED);
    });
}

#[test]
fn without_hooks_the_driver_is_asked_every_time() {
    alone_and_quiet(|| {
        let driver = Driver::started();
        for off in [("MEMTYPE_CACHE", "n"), ("MEM_EVENTS", "n"), ("MEM_CUDA_HOOK_MODE", "none")] {
            assert_eq!([(); 2].map(|()| driver.look_up(types(&[off]), 0x5000)), [ASKED; 2]);
        }
        let unhooked = config(&[("MEM_CUDA_HOOK_MODE", "none")]);
        let keeps = |memory| registration_cache::<()>(&unhooked, memory).unwrap().keeps_regions();
        assert_eq!([MemoryType::Cuda, MemoryType::Host].map(keeps), [false, true]);
    });
}

#[test]
fn each_way_of_freeing_ends_the_registrations_inside() {
    alone_and_quiet(|| {
        let driver = Driver::started();
        let early = driver.allocate(Way::Plain);
        let cache = registration_cache(&config(&[]), MemoryType::Cuda).unwrap();
        for way in WAYS {
            let block = driver.allocate(way);
            let free = || driver.free(way, block.start);
            let tail_is_lost = || assert!(!survives(&cache, &(block.end - 8..block.end), free));
            assert!(survives(&cache, &early, tail_is_lost), "{way:?}");
        }
        assert!(!survives(&cache, &early, || cu!(driver, c"cuDevicePrimaryCtxReset", 0)));
    });
}
