//! The entry points of atomics, for both widths.

use std::ffi::c_uint;
use std::ptr::null_mut;

use ucs::{Result, Status, bail};
use uct::{Atomic, AtomicOp, Width};

use super::rma::Target;
use super::types::*;
use crate::base::ucs_status_t;

/// The operand of an atomic.
pub(super) trait Word: Copy + Into<u64> {
    const WIDTH: Width;

    #[inline]
    fn applied_by(self, opcode: c_uint) -> Result<Atomic> {
        let op = match uct_atomic_op_t(opcode) {
            UCT_ATOMIC_OP_ADD => AtomicOp::Add,
            UCT_ATOMIC_OP_AND => AtomicOp::And,
            UCT_ATOMIC_OP_OR => AtomicOp::Or,
            UCT_ATOMIC_OP_XOR => AtomicOp::Xor,
            UCT_ATOMIC_OP_SWAP => AtomicOp::Swap,
            _ => bail!(INVALID_PARAM, "{opcode} is not an atomic operation with one operand"),
        };
        Ok(Atomic { op, width: Self::WIDTH, operand: self.into(), expected: 0 })
    }
}

impl Word for u32 {
    const WIDTH: Width = Width::Bits32;
}

impl Word for u64 {
    const WIDTH: Width = Width::Bits64;
}

pub(super) unsafe extern "C" fn post<W: Word>(
    ep: uct_ep_h,
    opcode: c_uint,
    value: W,
    address: u64,
    rkey: uct_rkey_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    let status = unsafe {
        Target::with(ep, rkey, |it| {
            it.apply((value.applied_by(opcode)?, address), None, null_mut())
        })
    };
    if status == Status::IN_PROGRESS { Status::OK } else { status }
}

pub(super) unsafe extern "C" fn fetch<W: Word>(
    ep: uct_ep_h,
    opcode: c_uint,
    value: W,
    result: *mut W,
    address: u64,
    rkey: uct_rkey_t,
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |target| {
            target.apply((value.applied_by(opcode)?, address), Some(result.cast()), comp)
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
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    let (operand, expected) = (swap.into(), compare.into());
    let atomic = Atomic { op: AtomicOp::CompareSwap, width: W::WIDTH, operand, expected };
    // SAFETY: the API's contract.
    unsafe { Target::with(ep, rkey, |it| it.apply((atomic, address), Some(result.cast()), comp)) }
}
