//! Remote keys and exported handles, which here are the same bytes.

use std::ffi::{c_int, c_void};

use ucp::RemoteKey;
use ucs::{Result, Status, bail};

use super::buffers;
use super::operation::on_endpoint;
use super::types::*;
use crate::base::ucs_status_t;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary, masked};

impl Handle for ucp_rkey {
    type Target = RemoteKey;
    const NAME: &str = "remote key";
}

/// # Safety
/// The API's contract.
unsafe fn pack(memh: ucp_mem_h, buffer_p: *mut *mut c_void, size_p: *mut usize) -> Result<()> {
    // SAFETY: by the caller's promise.
    let (memory, buffer, size) = unsafe {
        (handle::get(memh)?, args::out(buffer_p, "buffer_p")?, args::out(size_p, "size_p")?)
    };
    let packed = memory.pack_key()?;
    buffer.write(buffers::give(&packed)?);
    size.write(packed.len());
    Ok(())
}

/// Packs a key for `ucp_ep_rkey_unpack`, or with `UCP_MEMH_PACK_FLAG_EXPORT` for `ucp_mem_map`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_memh_pack(
    memh: ucp_mem_h,
    params: *const ucp_memh_pack_params_t,
    buffer_p: *mut *mut c_void,
    buffer_size_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let flags = masked::params(params)?.flags().get().unwrap_or(0);
        if flags & UCP_MEMH_PACK_FLAG_EXPORT != 0 && !handle::get(memh)?.is_shareable() {
            bail!(
                UNSUPPORTED,
                "only memory that a shared-memory transport allocated can be exported"
            );
        }
        pack(memh, buffer_p, buffer_size_p)
    })
}

/// The older form of `ucp_memh_pack`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_pack(
    context: ucp_context_h,
    memh: ucp_mem_h,
    rkey_buffer_p: *mut *mut c_void,
    size_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        handle::get(context).and_then(|_| pack(memh, rkey_buffer_p, size_p))
    })
}

/// Frees what `ucp_memh_pack` gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_memh_buffer_release(
    buffer: *mut c_void,
    _params: *const ucp_memh_buffer_release_params_t,
) {
    // SAFETY: the API's contract.
    unsafe { buffers::release(buffer) }
}

/// Frees what `ucp_rkey_pack` gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_buffer_release(rkey_buffer: *mut c_void) {
    // SAFETY: the API's contract.
    unsafe { buffers::release(rkey_buffer) }
}

/// Makes a key that this endpoint can use from a packed one, which it checks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_rkey_unpack(
    ep: ucp_ep_h,
    rkey_buffer: *const c_void,
    rkey_p: *mut ucp_rkey_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let (packed, out) =
            (buffers::read(&RemoteKey::FORMAT, rkey_buffer)?, args::out(rkey_p, "rkey_p")?);
        out.write(handle::give(on_endpoint(ep, |endpoint| endpoint.unpack_key(&packed))?));
        Ok(())
    })
}

/// Gives a pointer for loads and stores to a peer's address. `UCS_ERR_UNREACHABLE`, which is not
/// logged, says that this memory cannot be mapped here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_ptr(
    rkey: ucp_rkey_h,
    raddr: u64,
    addr_p: *mut *mut c_void,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (key, out) = unsafe { (handle::get(rkey)?, args::out(addr_p, "addr_p")?) };
        match key.pointer(raddr) {
            Ok(pointer) => _ = out.write(pointer.cast()),
            Err(error) if error.status() == Status::UNREACHABLE => return Ok(Status::UNREACHABLE),
            Err(error) => return Err(error),
        }
        Ok(Status::OK)
    })
}

/// Orders two keys. Zero means that either can stand for the other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_compare(
    worker: ucp_worker_h,
    rkey1: ucp_rkey_h,
    rkey2: ucp_rkey_h,
    params: *const ucp_rkey_compare_params_t,
    result: *mut c_int,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        handle::get(worker)?;
        if masked::params(params)?.mask() != 0 {
            bail!(INVALID_PARAM, "ucp_rkey_compare_params_t has no fields, so its mask must be 0");
        }
        args::out(result, "result")?
            .write(handle::get(rkey1)?.compare(handle::get(rkey2)?) as c_int);
        Ok(())
    })
}

/// Frees an unpacked key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_destroy(rkey: ucp_rkey_h) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(rkey) }.map(drop));
}
