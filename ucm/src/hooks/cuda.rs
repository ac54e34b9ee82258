//! Hooks in the CUDA driver's own code, where they see every caller: also a static `cudart`, and
//! whoever has asked `cuGetProcAddress`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;

use ucs::{Result, bail, error};

use super::cuda_calls::{CALLS, DESCRIBE, PROBE, PROBE_ANSWER, SUCCESS};
use crate::event::DeviceSpan;
use crate::patch::{Function, Library, Patcher};
use crate::{Event, maps, memory_types};

const DRIVER: &CStr = c"libcuda.so.1";
const NOT_INITIALIZED: c_int = 3;

fn find(driver: &Library, name: &'static CStr) -> Result<Function> {
    driver.function(name).ok_or_else(|| error!(UNSUPPORTED, "the CUDA driver has no {name:?}"))
}

/// Loads the driver, since its first caller may be anywhere. That does not initialise it.
pub fn install() -> Result<()> {
    let driver = Library::load(DRIVER).ok_or_else(|| error!(NO_DEVICE, "no CUDA driver loads"))?;
    DESCRIBE.store(find(&driver, c"cuPointerGetAttributes")?.address, SeqCst);
    let mut calls = Vec::from_iter(
        CALLS.iter().filter_map(|&call| Some((call, driver.function(call.symbol)?))),
    );
    // Two symbols may name one function.
    calls.sort_by_key(|(_, function)| function.address);
    calls.dedup_by_key(|(_, function)| function.address);

    let patcher = Patcher::lock();
    for (call, function) in calls.iter().filter(|(call, _)| call.original.load(SeqCst) == 0) {
        // SAFETY: the hook passes on whatever it is given.
        unsafe { patcher.divert(function, call.hook as _, &call.original) }?;
    }
    drop(patcher);

    probe(&driver)?;
    check_handed_out(&driver, |address| calls.iter().any(|(_, it)| it.address == address))?;
    let get_current = find(&driver, c"cuCtxGetCurrent")?;
    // SAFETY: that is its type, and it only writes the context.
    let state = unsafe {
        get_current.typed::<unsafe extern "C" fn(&mut *mut c_void) -> c_int>()(&mut ptr::null_mut())
    };
    if state == NOT_INITIALIZED {
        memory_types::note_nothing_allocated();
    }
    Ok(())
}

/// Fails if a loaded driver's calls do not reach the hooks.
pub fn self_test() -> Result<()> {
    Library::if_loaded(DRIVER).as_ref().map_or(Ok(()), probe)
}

fn probe(driver: &Library) -> Result<()> {
    let free = find(driver, c"cuMemFree_v2")?;
    // SAFETY: that is its type, and nothing is allocated at that address.
    if unsafe { free.typed::<unsafe extern "C" fn(usize) -> c_int>()(PROBE) } != PROBE_ANSWER {
        bail!(UNSUPPORTED, "a call of {free} does not reach its hook");
    }
    Ok(())
}

/// Fails if `cuGetProcAddress` hands out code that is not patched, as it would for a form of a call
/// that is newer than our list.
fn check_handed_out(driver: &Library, is_patched: impl Fn(usize) -> bool) -> Result<()> {
    type GetVersion = unsafe extern "C" fn(&mut c_int) -> c_int;
    type GetAddress = unsafe extern "C" fn(*const c_char, &mut usize, c_int, u64) -> c_int;
    const LEGACY_AND_PER_THREAD_STREAM: [u64; 2] = [1, 2];
    const ESSENTIAL: [&CStr; 12] = [
        c"cuMemAlloc",
        c"cuMemAllocPitch",
        c"cuMemAllocManaged",
        c"cuMemAllocAsync",
        c"cuMemAllocFromPoolAsync",
        c"cuMemMap",
        c"cuIpcOpenMemHandle",
        c"cuMemFree",
        c"cuMemFreeAsync",
        c"cuMemUnmap",
        c"cuCtxDestroy",
        c"cuDevicePrimaryCtxReset",
    ];
    // It came with CUDA 11.3.
    let Some(get_address) = driver.function(c"cuGetProcAddress") else { return Ok(()) };
    let mut version = 0;
    // SAFETY: that is its type.
    unsafe { find(driver, c"cuDriverGetVersion")?.typed::<GetVersion>()(&mut version) };
    for name in ESSENTIAL {
        for flags in LEGACY_AND_PER_THREAD_STREAM {
            let mut address = 0;
            // SAFETY: that is its type.
            let result = unsafe {
                get_address.typed::<GetAddress>()(name.as_ptr(), &mut address, version, flags)
            };
            if result == SUCCESS && address != 0 && !is_patched(address) {
                bail!(UNSUPPORTED, "the CUDA driver has a form of {name:?} that is not hooked");
            }
        }
    }
    Ok(())
}

/// A `MEM_TYPE_ALLOC` event, of unknown type, for each range that may hold device memory
/// already. The driver keeps such addresses from the CPU, or maps one of its files there.
pub fn existing_allocations() -> Vec<Event> {
    let mut events = Vec::new();
    if Library::if_loaded(DRIVER).is_some() {
        let event = |address, size| Event { device: DeviceSpan::new(address, size, None) };
        let listed = maps::for_each(|mapping| {
            if !mapping.is_accessible || mapping.name_has("/dev/nvidia") {
                events.push(event(mapping.range.start, mapping.range.len()));
            }
        });
        events.extend(listed.err().map(|_| event(0, usize::MAX)));
    }
    events
}
