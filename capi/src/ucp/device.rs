//! The host's half of communication from GPU kernels. No transport here can be driven from a
//! kernel, so lists of memory are refused; counters in host memory work.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use ucs::{Result, bail};

use super::types::*;
use crate::base::ucs_status_t;
use crate::support::{args, boundary, handle, masked};

fn refuse() -> ucs_status_t {
    boundary::call(|| bail!(UNSUPPORTED, "no transport can be driven from a GPU kernel"))
}

/// Answers `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn ucp_device_local_mem_list_create(
    _params: *const ucp_device_mem_list_params_t,
    _mem_list_h: *mut ucp_device_local_mem_list_h,
) -> ucs_status_t {
    refuse()
}

/// Answers `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn ucp_device_remote_mem_list_create(
    _params: *const ucp_device_mem_list_params_t,
    _mem_list_h: *mut ucp_device_remote_mem_list_h,
) -> ucs_status_t {
    refuse()
}

/// Zero, since no list can be made.
#[unsafe(no_mangle)]
pub extern "C" fn ucp_device_get_mem_list_length(_mem_list_h: *const c_void) -> u32 {
    0
}

/// Does nothing, since no list can be made.
#[unsafe(no_mangle)]
pub extern "C" fn ucp_device_mem_list_release(_mem_list_h: *mut c_void) {}

/// # Safety
/// The API's contract.
unsafe fn counter<'a>(
    worker: ucp_worker_h,
    params: *const ucp_device_counter_params_t,
    pointer: *mut c_void,
) -> Result<&'a AtomicU64> {
    // SAFETY: by the caller's promise.
    unsafe {
        handle::get(worker)?;
        let named = super::memory::named_type(masked::params(params)?.mem_type().get())?;
        if let Some(memory) = named.filter(|memory| *memory != ucs::MemoryType::Host) {
            bail!(UNSUPPORTED, "a counter cannot be in {memory} memory");
        }
        ucp::Width::Bits64.check_alignment(pointer.addr() as u64)?;
        Ok(AtomicU64::from_ptr(args::non_null(pointer, "counter_ptr")?.as_ptr().cast()))
    }
}

/// Sets a counter in host memory to zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_device_counter_init(
    worker: ucp_worker_h,
    params: *const ucp_device_counter_params_t,
    counter_ptr: *mut c_void,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        unsafe { counter(worker, params, counter_ptr) }.map(|counter| counter.store(0, SeqCst))
    })
}

/// Reads a counter in host memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_device_counter_read(
    worker: ucp_worker_h,
    params: *const ucp_device_counter_params_t,
    counter_ptr: *mut c_void,
) -> u64 {
    // SAFETY: the API's contract.
    boundary::or_else(
        || unsafe { counter(worker, params, counter_ptr) }.map(|counter| counter.load(SeqCst)),
        |_| 0,
    )
}
