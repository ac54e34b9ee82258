//! Put and get.

use std::ffi::c_void;
use std::ptr;

use ucp::{Callback, Endpoint, Immediacy, Options, Outcome, RemoteKey, Source, Started};
use ucs::{Result, Status, bail};

use super::datatype::{self, BYTES};
use super::operation::{
    Call, block_on, old_options, plain_call, request_or_status, start, start_implicit,
};
use super::types::*;
use crate::base::{ucs_status_ptr_t, ucs_status_t};
use crate::support::{args, boundary, handle, masked};

/// The bytes of one of the older calls, and where they are at the peer.
#[derive(Clone, Copy)]
struct Span {
    buffer: *mut c_void,
    length: usize,
    address: u64,
    rkey: ucp_rkey_h,
}

impl Span {
    #[inline(always)]
    fn new(buffer: *const c_void, length: usize, address: u64, rkey: ucp_rkey_h) -> Self {
        Self { buffer: buffer.cast_mut(), length, address, rkey }
    }

    #[inline(always)]
    unsafe fn put(self, endpoint: &Endpoint, options: &Options) -> Result<Started> {
        // SAFETY: the API's contract.
        let (source, key) = unsafe {
            (datatype::source(endpoint.worker(), self.buffer, self.length, BYTES)?, self.rkey)
        };
        // SAFETY: as above.
        unsafe {
            with_key(endpoint, key, self.length, options, |key| {
                endpoint.put(source, self.address, key, options)
            })
        }
    }

    #[inline(always)]
    unsafe fn get(self, endpoint: &Endpoint, options: &Options) -> Result<Started> {
        // SAFETY: the API's contract.
        let (sink, key) = unsafe {
            (datatype::sink(endpoint.worker(), self.buffer, self.length, BYTES)?, self.rkey)
        };
        // SAFETY: as above.
        unsafe {
            with_key(endpoint, key, self.length, options, |key| {
                endpoint.get(sink, self.address, key, options)
            })
        }
    }
}

/// MPI has no key for an empty window, and still puts and gets nothing through it.
#[inline(always)]
unsafe fn with_key(
    endpoint: &Endpoint,
    rkey: ucp_rkey_h,
    count: usize,
    options: &Options,
    access: impl FnOnce(&RemoteKey) -> Result<Started>,
) -> Result<Started> {
    if count == 0 {
        return endpoint.worker().finished(options, Outcome::OK);
    }
    // SAFETY: the API's contract.
    access(unsafe { handle::get(rkey) }?)
}

/// Writes to a peer's memory. It completes when the buffer is free; a flush says that it is there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_put_nbx(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    unsafe {
        // Here and below, an access to mapped memory is kept apart as a short send is.
        if let Some((endpoint, _, bytes)) = plain_call(ep, buffer, count, param)
            && let Some(key) = handle::if_given(rkey).filter(|_| count > 0)
            && endpoint.put_mapped(bytes.as_ref(), remote_addr, key)
        {
            return ptr::null_mut();
        }
        put(ep, buffer, count, remote_addr, rkey, param)
    }
}

#[cold]
#[inline(never)]
unsafe fn put(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        start(ep, |endpoint| {
            if call.datatype() == UCP_DATATYPE_SGL {
                return put_list(endpoint, buffer.cast(), count, call);
            }
            let (source, options) =
                (call.source(endpoint.worker(), buffer, count)?, call.send_options());
            with_key(endpoint, rkey, count, &options, |key| {
                endpoint.put(source, remote_addr, key, &options)
            })
        })
    })
}

/// The puts of a scatter-gather list, each checked: its source, its target and its key.
unsafe fn list_entries<'a>(
    endpoint: &Endpoint,
    local: *const ucp_dt_local_sgl_t,
    count: usize,
    call: Call<'_>,
) -> Result<Vec<(Source, u64, &'a RemoteKey)>> {
    if call.0.remote_datatype().require()? != UCP_DATATYPE_SGL
        || call.0.remote_count().require()? != count
    {
        bail!(INVALID_PARAM, "a scatter-gather put needs a remote list of as many elements");
    }
    let mut entries = Vec::new();
    // SAFETY: the API's contract.
    unsafe {
        let (local, remote) = (
            masked::params(local)?,
            masked::params(call.0.remote().require()?.cast::<ucp_dt_remote_sgl_t>())?,
        );
        let buffers = args::slice(local.buffers().require()?, count, "buffers")?;
        let lengths = args::slice(local.lengths().require()?, count, "lengths")?;
        let addresses = args::slice(remote.remote_addrs().require()?, count, "remote_addrs")?;
        let remote_lengths = args::slice(remote.lengths().require()?, count, "the remote lengths")?;
        let rkeys = args::slice(remote.rkeys().require()?, count, "rkeys")?;
        let optional = |array: Option<*const usize>, name| {
            array.map(|array| args::slice(array, count, name)).transpose()
        };
        let (counts, strides) = (
            optional(local.counts().get(), "counts")?,
            optional(local.strides().get(), "strides")?,
        );
        for (index, &length) in lengths.iter().enumerate().filter(|(_, length)| **length > 0) {
            let (blocks, key) =
                (counts.map_or(1, |counts| counts[index]), handle::get(rkeys[index])?);
            let total = length.saturating_mul(blocks);
            if ![length, total].contains(&remote_lengths[index]) {
                bail!(
                    INVALID_PARAM,
                    "element {index} has {total} bytes here and {} at the peer",
                    remote_lengths[index]
                );
            }
            key.admit(ucp::Access::WRITE, addresses[index], total)?;
            for block in 0..blocks {
                let start = buffers[index].wrapping_byte_add(
                    block.wrapping_mul(strides.map_or(0, |strides| strides[index])),
                );
                entries.push((
                    datatype::source(endpoint.worker(), start, length, BYTES)?,
                    addresses[index] + (block * length) as u64,
                    key,
                ));
            }
        }
    }
    Ok(entries)
}

#[inline(never)]
unsafe fn put_list(
    endpoint: &Endpoint,
    local: *const ucp_dt_local_sgl_t,
    count: usize,
    call: Call<'_>,
) -> Result<Started> {
    // SAFETY: the API's contract.
    let entries = unsafe { list_entries(endpoint, local, count, call) }?;
    if call.immediacy() == Immediacy::Required {
        return Ok(Started::Done(Outcome { status: Status::NO_RESOURCE, ..Outcome::OK }));
    }
    let mut waiting = false;
    for (source, address, key) in entries {
        if let Started::Pending(request) =
            endpoint.put(source, address, key, &Options::default())?
        {
            // SAFETY: nobody else has the request. The flush below outlasts it.
            unsafe { request.free() };
            waiting = true;
        }
    }
    if waiting {
        endpoint.flush(&call.send_options())
    } else {
        endpoint.worker().finished(&call.send_options(), Outcome::OK)
    }
}

/// Reads from a peer's memory. It completes when the bytes are in the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_nbx(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    unsafe {
        if let Some((endpoint, _, mut room)) = plain_call(ep, buffer, count, param)
            && let Some(key) = handle::if_given(rkey).filter(|_| count > 0)
            && endpoint.get_mapped(room.as_mut(), remote_addr, key)
        {
            return ptr::null_mut();
        }
        get(ep, buffer, count, remote_addr, rkey, param)
    }
}

#[cold]
#[inline(never)]
unsafe fn get(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        start(ep, |endpoint| {
            let (sink, options) =
                (call.sink(endpoint.worker(), buffer, count)?, call.send_options());
            with_key(endpoint, rkey, count, &options, |key| {
                endpoint.get(sink, remote_addr, key, &options)
            })
        })
    })
}

/// The older form of `ucp_put_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_put_nb(
    ep: ucp_ep_h,
    buffer: *const c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    let span = Span::new(buffer, length, remote_addr, rkey);
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        start(ep, |endpoint| span.put(endpoint, &old_options(cb.map(Callback::OldSend))))
    })
}

/// The older form of `ucp_get_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_nb(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    let span = Span::new(buffer, length, remote_addr, rkey);
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        start(ep, |endpoint| span.get(endpoint, &old_options(cb.map(Callback::OldSend))))
    })
}

/// A put with no request. After `UCS_INPROGRESS`, the buffer is free once a flush completes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_put_nbi(
    ep: ucp_ep_h,
    buffer: *const c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let span = Span::new(buffer, length, remote_addr, rkey);
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        start_implicit(ep, |endpoint, options| span.put(endpoint, options))
    })
}

/// A get with no request. After `UCS_INPROGRESS`, the bytes are there once a flush completes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_nbi(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let span = Span::new(buffer, length, remote_addr, rkey);
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        start_implicit(ep, |endpoint, options| span.get(endpoint, options))
    })
}

/// A put that waits until its buffer is free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_put(
    ep: ucp_ep_h,
    buffer: *const c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let span = Span::new(buffer, length, remote_addr, rkey);
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let endpoint = handle::get(ep)?;
        block_on(endpoint.worker(), |options| span.put(endpoint, options))
    })
}

/// A get that waits for its bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let span = Span::new(buffer, length, remote_addr, rkey);
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let endpoint = handle::get(ep)?;
        block_on(endpoint.worker(), |options| span.get(endpoint, options))
    })
}
