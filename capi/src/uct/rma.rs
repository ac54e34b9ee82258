//! Put, get and atomics. Each ends within its call, so none leaves a completion to wait for.

use std::ffi::{c_uint, c_void};
use std::mem::MaybeUninit;

use libc::ssize_t;
use ucs::{Result, Status, bail};
use uct::{Atomic, AtomicOp, Capabilities, Width};

use super::endpoint::Endpoint;
use super::key::RemoteKey;
use super::types::*;
use super::vectors::{self, Scattered};
use crate::base::ucs_status_t;
use crate::support::{args, boundary, handle};

/// The longest buffered put or get, which passes through the stack.
pub(super) const MAX_BUFFERED: usize = 8 << 10;

#[repr(align(16))]
struct Buffer {
    _bytes: [u8; MAX_BUFFERED],
}

/// A peer's memory. An access of no bytes needs no key.
pub(super) struct Target<'a> {
    endpoint: &'a Endpoint,
    rkey: uct_rkey_t,
}

impl Target<'_> {
    /// Runs `access`, unless it would overtake pending requests.
    ///
    /// # Safety
    /// `ep` and `rkey` are null or live.
    #[inline]
    pub(super) unsafe fn with(
        ep: uct_ep_h,
        rkey: uct_rkey_t,
        access: impl FnOnce(&Self) -> Result<()>,
    ) -> Status {
        boundary::status(|| {
            // SAFETY: the caller's terms are the same.
            let endpoint = unsafe { handle::get(ep) }?;
            match endpoint.gate() {
                Status::OK => access(&Self { endpoint, rkey }).map(|()| Status::OK),
                refusal => Ok(refusal),
            }
        })
    }

    #[inline]
    fn key(&self) -> Result<&RemoteKey> {
        // SAFETY: the terms of `with`.
        unsafe { RemoteKey::get(self.rkey) }
    }

    /// The endpoint, for memory that is not mapped.
    fn copier(&self) -> Result<&uct::Ep> {
        let iface = &self.endpoint.iface().transport;
        if !iface.attr().capabilities.contains(Capabilities::REMOTE_COPY) {
            bail!(INVALID_PARAM, "the key is not one of {}", iface.resource());
        }
        Ok(&self.endpoint.transport)
    }

    #[inline]
    pub(super) fn put(&self, address: u64, from: &[u8]) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        match self.key()? {
            RemoteKey { window: Some(window), .. } => window.put(address, from),
            key => self.copier()?.write(from, address, key.packed.as_bytes()),
        }
    }

    #[inline]
    fn get(&self, address: u64, into: &mut [u8]) -> Result<()> {
        if into.is_empty() {
            return Ok(());
        }
        match self.key()? {
            RemoteKey { window: Some(window), .. } => window.get(address, into),
            key => self.copier()?.read(into, address, key.packed.as_bytes()),
        }
    }

    /// Gives `copy` each run and its remote address.
    fn each_run(
        &self,
        address: u64,
        list: Scattered<'_>,
        mut copy: impl FnMut(u64, *mut [u8]) -> Result<()>,
    ) -> Result<()> {
        // A list that ends outside the region must change nothing, so look at its last byte first.
        if list.runs().nth(1).is_some() {
            self.get(address.wrapping_add(list.length as u64 - 1), &mut [0])?;
        }
        let step = |at: u64, run: *mut [u8]| copy(at, run).map(|()| at + run.len() as u64);
        list.runs().try_fold(address, step).map(drop)
    }

    #[inline]
    fn apply<W: Word>(&self, address: u64, op: AtomicOp, operand: W, expected: W) -> Result<W> {
        let (operand, expected) = (operand.into(), expected.into());
        let atomic = Atomic { op, width: W::WIDTH, operand, expected };
        self.key()?.mapped()?.apply(address, atomic).map(W::from_low_bits)
    }
}

pub(super) unsafe extern "C" fn put_short(
    ep: uct_ep_h,
    buffer: *const c_void,
    length: c_uint,
    address: u64,
    rkey: uct_rkey_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |it| it.put(address, vectors::bytes(buffer, length as usize)?))
    }
}

pub(super) unsafe extern "C" fn put_bcopy(
    ep: uct_ep_h,
    pack: uct_pack_callback_t,
    arg: *mut c_void,
    address: u64,
    rkey: uct_rkey_t,
) -> ssize_t {
    let (mut buffer, mut length) = (MaybeUninit::<Buffer>::uninit(), 0);
    let buffer = buffer.as_mut_ptr().cast();
    // SAFETY: the API's contract: the callback fills as many bytes as it returns.
    let status = unsafe {
        Target::with(ep, rkey, |target| {
            let Some(pack) = pack else { bail!(INVALID_PARAM, "pack_cb is NULL") };
            length = buffered(pack(buffer, arg))?;
            target.put(address, vectors::bytes(buffer, length)?)
        })
    };
    if status == Status::OK { length.cast_signed() } else { status.0.into() }
}

fn buffered(length: usize) -> Result<usize> {
    if length > MAX_BUFFERED {
        bail!(INVALID_PARAM, "{length} bytes are more than max_bcopy, which is {MAX_BUFFERED}");
    }
    Ok(length)
}

pub(super) unsafe extern "C" fn put_zcopy(
    ep: uct_ep_h,
    iov: *const uct_iov_t,
    count: usize,
    address: u64,
    rkey: uct_rkey_t,
    _: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |target| {
            target.each_run(address, Scattered::new(iov, count)?, |at, run| target.put(at, &*run))
        })
    }
}

pub(super) unsafe extern "C" fn get_short(
    ep: uct_ep_h,
    buffer: *mut c_void,
    length: c_uint,
    address: u64,
    rkey: uct_rkey_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |it| it.get(address, vectors::bytes_mut(buffer, length as _)?))
    }
}

pub(super) unsafe extern "C" fn get_bcopy(
    ep: uct_ep_h,
    unpack: uct_unpack_callback_t,
    arg: *mut c_void,
    length: usize,
    address: u64,
    rkey: uct_rkey_t,
    _: *mut uct_completion_t,
) -> ucs_status_t {
    let mut buffer = MaybeUninit::<Buffer>::uninit();
    let buffer = buffer.as_mut_ptr().cast::<c_void>();
    // SAFETY: the API's contract, and the buffer has room for a length that is `buffered`.
    unsafe {
        Target::with(ep, rkey, |target| {
            let Some(unpack) = unpack else { bail!(INVALID_PARAM, "unpack_cb is NULL") };
            buffer.cast::<u8>().write_bytes(0, buffered(length)?);
            target.get(address, vectors::bytes_mut(buffer, length)?)?;
            unpack(arg, buffer, length);
            Ok(())
        })
    }
}

pub(super) unsafe extern "C" fn get_zcopy(
    ep: uct_ep_h,
    iov: *const uct_iov_t,
    count: usize,
    address: u64,
    rkey: uct_rkey_t,
    _: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |it| {
            it.each_run(address, Scattered::new(iov, count)?, |at, run| it.get(at, &mut *run))
        })
    }
}

/// The operand of an atomic.
pub(super) trait Word: Copy + Into<u64> {
    const WIDTH: Width;
    fn from_low_bits(word: u64) -> Self;
}

impl Word for u32 {
    const WIDTH: Width = Width::Bits32;
    fn from_low_bits(word: u64) -> Self {
        word as Self
    }
}

impl Word for u64 {
    const WIDTH: Width = Width::Bits64;
    fn from_low_bits(word: u64) -> Self {
        word
    }
}

#[inline]
fn operation(opcode: c_uint) -> Result<AtomicOp> {
    Ok(match uct_atomic_op_t(opcode) {
        UCT_ATOMIC_OP_ADD => AtomicOp::Add,
        UCT_ATOMIC_OP_AND => AtomicOp::And,
        UCT_ATOMIC_OP_OR => AtomicOp::Or,
        UCT_ATOMIC_OP_XOR => AtomicOp::Xor,
        UCT_ATOMIC_OP_SWAP => AtomicOp::Swap,
        _ => bail!(INVALID_PARAM, "{opcode} is not an atomic operation with one operand"),
    })
}

pub(super) unsafe extern "C" fn post<W: Word>(
    ep: uct_ep_h,
    opcode: c_uint,
    value: W,
    address: u64,
    rkey: uct_rkey_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |it| it.apply(address, operation(opcode)?, value, value).map(drop))
    }
}

pub(super) unsafe extern "C" fn fetch<W: Word>(
    ep: uct_ep_h,
    opcode: c_uint,
    value: W,
    result: *mut W,
    address: u64,
    rkey: uct_rkey_t,
    _: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |target| {
            let result = args::non_null(result, "result")?;
            result.write_unaligned(target.apply(address, operation(opcode)?, value, value)?);
            Ok(())
        })
    }
}

pub(super) unsafe extern "C" fn compare_swap<W: Word>(
    ep: uct_ep_h,
    compare: W,
    swap: W,
    address: u64,
    rkey: uct_rkey_t,
    result: *mut W,
    _: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |target| {
            let result = args::non_null(result, "result")?;
            result.write_unaligned(target.apply(address, AtomicOp::CompareSwap, swap, compare)?);
            Ok(())
        })
    }
}
