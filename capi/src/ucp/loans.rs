//! Received data that C holds by a bare pointer, until it gives that back.

use std::ffi::c_void;

use ucp::{AmOffer, Bytes};
use ucs::growth::Room;
use ucs::{IntMap, Lent, Result, error};

pub(super) struct Loan {
    /// The data is from `start` on. For an offer there is none, and these only make an address.
    pub(super) bytes: Bytes,
    pub(super) start: usize,
    pub(super) offer: Option<AmOffer>,
}

#[derive(Default)]
pub(super) struct Loans(Lent<IntMap<usize, Loan>>);

impl Loans {
    /// Must come before a loan that is new.
    pub(super) fn make_room(&self) -> Result<()> {
        self.0.with(|loans| loans.make_room(1))
    }

    /// The bytes must have some capacity past `start`, so that no two loans share an address.
    pub(super) fn lend(&self, mut loan: Loan) -> *mut c_void {
        let pointer = loan.bytes.as_mut_ptr().wrapping_add(loan.start);
        self.0.with(|loans| loans.insert(pointer.addr(), loan));
        pointer.cast()
    }

    pub(super) fn take(&self, pointer: *mut c_void) -> Option<Loan> {
        self.0.with(|loans| loans.remove(&pointer.addr()))
    }

    pub(super) fn require(&self, pointer: *mut c_void) -> Result<Loan> {
        self.take(pointer).ok_or_else(|| {
            error!(INVALID_PARAM, "{pointer:p} is not received data that the caller holds")
        })
    }

    pub(super) fn clear(&self) {
        drop(self.0.with(std::mem::take));
    }
}
