//! Datatypes: a word whose low bits are the class, and the rest a size or a pointer.

use std::ffi::c_void;
use std::mem::transmute;
use std::ptr::NonNull;

use ucp::{Generic, GenericOps, IoVec, Sink, Source, Worker};
use ucs::{Error, Result, error};

use super::types::*;
use crate::base::ucs_status_t;
use crate::support::{args, boundary, masked};

pub(super) const BYTES: ucp_datatype_t = 1 << UCP_DATATYPE_SHIFT;

#[inline(always)]
pub(super) fn class(datatype: ucp_datatype_t) -> u64 {
    datatype & UCP_DATATYPE_CLASS_MASK
}

/// `None` unless the datatype is contiguous.
#[inline(always)]
pub(super) fn element_size(datatype: ucp_datatype_t) -> Option<usize> {
    (class(datatype) == UCP_DATATYPE_CONTIG).then_some((datatype >> UCP_DATATYPE_SHIFT) as usize)
}

/// The length of a well-formed contiguous buffer.
#[inline(always)]
fn contiguous_length(
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
) -> Option<usize> {
    let length = element_size(datatype)?.checked_mul(count)?;
    (length <= isize::MAX as usize && (!buffer.is_null() || length == 0)).then_some(length)
}

/// # Safety
/// The buffer is valid, as the API's contract has it, until the operation completes.
#[inline(always)]
pub(super) unsafe fn source(
    worker: &Worker,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
) -> Result<Source> {
    // SAFETY: by the caller's promise.
    unsafe { unlocated_source(buffer, count, datatype) }?.located(worker, None)
}

/// # Safety
/// As for [`source`].
#[inline(always)]
pub(super) unsafe fn unlocated_source(
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
) -> Result<Source> {
    // SAFETY: by the caller's promise.
    unsafe {
        match contiguous_length(buffer, count, datatype) {
            Some(length) => Ok(Source::contiguous(buffer.cast(), length)),
            None => scattered(
                buffer,
                count,
                datatype,
                |parts| Source::parts(parts),
                |of| Source::generic(of, buffer, count),
            ),
        }
    }
}

/// # Safety
/// As for [`source`].
#[inline(always)]
pub(super) unsafe fn sink(
    worker: &Worker,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
) -> Result<Sink> {
    // SAFETY: by the caller's promise.
    unsafe { unlocated_sink(buffer, count, datatype) }?.located(worker, None)
}

/// # Safety
/// As for [`source`].
#[inline(always)]
pub(super) unsafe fn unlocated_sink(
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
) -> Result<Sink> {
    // SAFETY: by the caller's promise.
    unsafe {
        match contiguous_length(buffer, count, datatype) {
            Some(length) => Ok(Sink::contiguous(buffer.cast(), length)),
            None => scattered(
                buffer,
                count,
                datatype,
                |parts| Sink::parts(parts),
                |of| Sink::generic(of, buffer, count),
            ),
        }
    }
}

#[inline(never)]
unsafe fn scattered<T>(
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    of_parts: impl FnOnce(&[IoVec]) -> Result<T>,
    of_generic: impl FnOnce(&Generic) -> Result<T>,
) -> Result<T> {
    // SAFETY: by the caller's promise; and `IoVec` is laid out as `ucp_dt_iov_t`.
    unsafe {
        match class(datatype) {
            UCP_DATATYPE_IOV => of_parts(args::slice(buffer.cast(), count, "the iov")?),
            UCP_DATATYPE_GENERIC => of_generic(generic(datatype)?.as_ref()),
            _ => Err(malformed(buffer, count, datatype)),
        }
    }
}

fn malformed(buffer: *const c_void, count: usize, datatype: ucp_datatype_t) -> Error {
    match element_size(datatype) {
        Some(_) if buffer.is_null() => {
            error!(INVALID_PARAM, "the buffer is NULL, and its count is {count}")
        }
        Some(size) => {
            error!(INVALID_PARAM, "{count} elements of {size} bytes do not fit in memory")
        }
        None => error!(
            INVALID_PARAM,
            "datatype class {} is not contiguous, iov or generic",
            class(datatype)
        ),
    }
}

fn generic(datatype: ucp_datatype_t) -> Result<NonNull<Generic>> {
    let address = (datatype & !UCP_DATATYPE_CLASS_MASK) as usize;
    args::non_null(std::ptr::with_exposed_provenance(address), "the generic datatype")
}

/// Makes a datatype that the given functions pack and unpack. They are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_dt_create_generic(
    ops: *const ucp_generic_dt_ops_t,
    context: *mut c_void,
    datatype_p: *mut ucp_datatype_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract; and the two tables have one layout.
        let (ops, out) = unsafe {
            let ops =
                transmute::<ucp_generic_dt_ops_t, GenericOps>(args::non_null(ops, "ops")?.read());
            (ops, args::out(datatype_p, "datatype_p")?)
        };
        const _: () = assert!(align_of::<Generic>() as u64 > UCP_DATATYPE_CLASS_MASK);
        out.write(
            Box::into_raw(Box::new(Generic::new(ops, context))).expose_provenance() as u64
                | UCP_DATATYPE_GENERIC,
        );
        Ok(())
    })
}

/// Frees a datatype. Operations that use it go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_dt_destroy(datatype: ucp_datatype_t) {
    if class(datatype) == UCP_DATATYPE_GENERIC {
        // SAFETY: the API's contract.
        let free = |owned: NonNull<Generic>| drop(unsafe { Box::from_raw(owned.as_ptr()) });
        boundary::void(|| generic(datatype).map(free));
    }
}

/// Reports the packed size of `count` elements, one by default. Iov and generic types need a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_dt_query(
    datatype: ucp_datatype_t,
    attr: *mut ucp_datatype_attr_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let attr = masked::attrs(attr)?;
        if attr.packed_size().is_wanted() {
            let buffer = match element_size(datatype) {
                Some(_) => std::ptr::dangling(),
                None => attr.buffer().require()?,
            };
            attr.packed_size()
                .set(unlocated_source(buffer, attr.count().get().unwrap_or(1), datatype)?.length());
        }
        Ok(())
    })
}
