//! Atomics on 32 and 64 bits.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use ucp::{Atomic, AtomicOp, Callback, Endpoint, Options, Sink, Source, Started, Width, Worker};
use ucs::{Result, Status, bail, error};

use super::datatype::element_size;
use super::operation::{
    Call, block_on, old_options, plain_call, request_or_status, start, start_implicit,
};
use super::types::*;
use crate::base::{ucs_status_ptr_t, ucs_status_t};
use crate::support::{args, boundary, handle};

/// One atomic in the terms of any of the calls.
#[derive(Clone, Copy)]
struct Access {
    op: AtomicOp,
    size: usize,
    /// For a compare-and-swap this is what to find, and the result holds what to store.
    value: u64,
    /// Null if the old value is not wanted.
    result: *mut c_void,
    address: u64,
    rkey: ucp_rkey_h,
}

#[inline(always)]
fn width(size: usize) -> Result<Width> {
    Width::from_bytes(size)
        .ok_or_else(|| error!(INVALID_PARAM, "an atomic has 4 or 8 bytes, not {size}"))
}

#[inline(always)]
unsafe fn read_word(worker: &Worker, word: *const c_void, width: Width, name: &str) -> Result<u64> {
    let word = args::non_null(word, name)?;
    if !worker.knows_as_host(word.addr().get()) {
        // SAFETY: the API's contract.
        let word = unsafe { Source::contiguous(word.as_ptr().cast(), width.bytes()) };
        return word.located(worker, None)?.into_word();
    }
    // SAFETY: the API's contract.
    Ok(unsafe { load(word, width) })
}

#[inline(always)]
unsafe fn load(word: NonNull<c_void>, width: Width) -> u64 {
    // SAFETY: the caller has such a word there, in host memory.
    unsafe {
        match width {
            Width::Bits32 => word.cast::<u32>().read_unaligned().into(),
            Width::Bits64 => word.cast::<u64>().read_unaligned(),
        }
    }
}

/// `ops` are in the order of the C enum.
#[inline(always)]
fn operation(code: u32, ops: &[AtomicOp]) -> Result<AtomicOp> {
    ops.get(code as usize)
        .copied()
        .ok_or_else(|| error!(INVALID_PARAM, "there is no atomic operation {code}"))
}

const OPS: [AtomicOp; 6] = [
    AtomicOp::Add,
    AtomicOp::Swap,
    AtomicOp::CompareSwap,
    AtomicOp::And,
    AtomicOp::Or,
    AtomicOp::Xor,
];
const POSTED_OPS: [AtomicOp; 4] = [AtomicOp::Add, AtomicOp::And, AtomicOp::Or, AtomicOp::Xor];

impl Access {
    #[inline(always)]
    unsafe fn start(self, endpoint: &Endpoint, options: &Options) -> Result<Started> {
        let Self { op, size, value, result, address, rkey } = self;
        let width = width(size)?;
        // SAFETY: the API's contract.
        unsafe {
            let (operand, expected) = match op {
                AtomicOp::CompareSwap => {
                    (read_word(endpoint.worker(), result, width, "the reply buffer")?, value)
                }
                _ => (value, 0),
            };
            let result = (!result.is_null())
                .then(|| Sink::contiguous(result.cast(), size).located(endpoint.worker(), None))
                .transpose()?;
            endpoint.atomic(
                Atomic { op, width, operand, expected },
                address,
                handle::get(rkey)?,
                result,
                options,
            )
        }
    }
}

/// Changes one word of a peer's memory atomically. With a reply buffer, that gets the old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_op_nbx(
    ep: ucp_ep_h,
    opcode: ucp_atomic_op_t,
    buffer: *const c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    unsafe {
        match apply_mapped(ep, opcode, (buffer, count), (remote_addr, rkey), param) {
            Some(()) => ptr::null_mut(),
            None => apply(ep, opcode, buffer, count, remote_addr, rkey, param),
        }
    }
}

/// An atomic on mapped memory, kept apart as a short send is. `None` if it has to start in full.
#[inline(always)]
unsafe fn apply_mapped(
    ep: ucp_ep_h,
    opcode: ucp_atomic_op_t,
    (buffer, count): (*const c_void, usize),
    (address, rkey): (u64, ucp_rkey_h),
    param: *const ucp_request_param_t,
) -> Option<()> {
    // SAFETY: the API's contract.
    unsafe {
        let (endpoint, call, value) =
            plain_call(ep, buffer, count, param).filter(|_| count == 1)?;
        let (op, width) = (*OPS.get(opcode.0 as usize)?, Width::from_bytes(value.len())?);
        let result = call.0.reply_buffer().get().and_then(NonNull::new);
        if result.is_some_and(|result| !endpoint.worker().knows_as_host(result.addr().get())) {
            return None;
        }
        let value = load(value.cast(), width);
        let (operand, expected) = match op {
            AtomicOp::CompareSwap => (load(result?, width), value),
            AtomicOp::Swap => result.map(|_| (value, 0))?,
            _ => (value, 0),
        };
        let atomic = Atomic { op, width, operand, expected };
        let old = endpoint.atomic_mapped(atomic, address, handle::if_given(rkey)?)?;
        match (result, width) {
            (Some(result), Width::Bits32) => result.cast().write_unaligned(old as u32),
            (Some(result), Width::Bits64) => result.cast().write_unaligned(old),
            (None, _) => {}
        }
        Some(())
    }
}

#[cold]
#[inline(never)]
unsafe fn apply(
    ep: ucp_ep_h,
    opcode: ucp_atomic_op_t,
    buffer: *const c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        let (Some(size), 1) = (element_size(call.0.datatype().require()?), count) else {
            bail!(INVALID_PARAM, "an atomic works on one element of a contiguous datatype");
        };
        let op = operation(opcode.0, &OPS)?;
        let result = match op {
            AtomicOp::Swap => {
                args::non_null(call.0.reply_buffer().require()?, "the reply buffer")?.as_ptr()
            }
            _ => call.0.reply_buffer().get().unwrap_or(ptr::null_mut()),
        };
        start(ep, |endpoint| {
            let value = read_word(endpoint.worker(), buffer, width(size)?, "buffer")?;
            let access = Access { op, size, value, result, address: remote_addr, rkey };
            access.start(endpoint, &call.send_options())
        })
    })
}

/// The older form of an atomic with no result. A flush says that it has been done.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_post(
    ep: ucp_ep_h,
    opcode: ucp_atomic_post_op_t,
    value: u64,
    op_size: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let op = operation(opcode.0, &POSTED_OPS)?;
        let access = Access {
            op,
            size: op_size,
            value,
            result: ptr::null_mut(),
            address: remote_addr,
            rkey,
        };
        let status = start_implicit(ep, |endpoint, options| access.start(endpoint, options))?;
        Ok(if status == Status::IN_PROGRESS { Status::OK } else { status })
    })
}

/// The older form of an atomic with a result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_fetch_nb(
    ep: ucp_ep_h,
    opcode: ucp_atomic_fetch_op_t,
    value: u64,
    result: *mut c_void,
    op_size: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let (op, result) = (operation(opcode.0, &OPS)?, args::non_null(result, "result")?.as_ptr());
        let access = Access { op, size: op_size, value, result, address: remote_addr, rkey };
        start(ep, |endpoint| access.start(endpoint, &old_options(cb.map(Callback::OldSend))))
    })
}

/// The body of the oldest calls, which wait for the old value. `swap` is a compare-and-swap's.
unsafe fn fetch<T: Into<u64>>(
    ep: ucp_ep_h,
    (op, value, swap): (AtomicOp, T, Option<T>),
    address: u64,
    rkey: ucp_rkey_h,
    result: *mut T,
) -> Status {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let (endpoint, result) = (handle::get(ep)?, args::non_null(result, "result")?);
        swap.into_iter().for_each(|swap| result.write(swap));
        let access = Access {
            op,
            size: size_of::<T>(),
            value: value.into(),
            result: result.as_ptr().cast(),
            address,
            rkey,
        };
        block_on(endpoint.worker(), |options| access.start(endpoint, options))
    })
}

/// Adds to a 32-bit word, with no result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_add32(
    ep: ucp_ep_h,
    add: u32,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        ucp_atomic_post(
            ep,
            UCP_ATOMIC_POST_OP_ADD,
            add.into(),
            size_of_val(&add),
            remote_addr,
            rkey,
        )
    }
}

/// Adds to a 32-bit word, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_fadd32(
    ep: ucp_ep_h,
    add: u32,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u32,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { fetch(ep, (AtomicOp::Add, add, None), remote_addr, rkey, result) }
}

/// Replaces a 32-bit word, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_swap32(
    ep: ucp_ep_h,
    swap: u32,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u32,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { fetch(ep, (AtomicOp::Swap, swap, None), remote_addr, rkey, result) }
}

/// Replaces a 32-bit word if it equals `compare`, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_cswap32(
    ep: ucp_ep_h,
    compare: u32,
    swap: u32,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u32,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { fetch(ep, (AtomicOp::CompareSwap, compare, Some(swap)), remote_addr, rkey, result) }
}

/// Adds to a 64-bit word, with no result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_add64(
    ep: ucp_ep_h,
    add: u64,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, size_of_val(&add), remote_addr, rkey)
    }
}

/// Adds to a 64-bit word, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_fadd64(
    ep: ucp_ep_h,
    add: u64,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u64,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { fetch(ep, (AtomicOp::Add, add, None), remote_addr, rkey, result) }
}

/// Replaces a 64-bit word, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_swap64(
    ep: ucp_ep_h,
    swap: u64,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u64,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { fetch(ep, (AtomicOp::Swap, swap, None), remote_addr, rkey, result) }
}

/// Replaces a 64-bit word if it equals `compare`, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_cswap64(
    ep: ucp_ep_h,
    compare: u64,
    swap: u64,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u64,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { fetch(ep, (AtomicOp::CompareSwap, compare, Some(swap)), remote_addr, rkey, result) }
}
