//! The output that the kernel has not taken yet.
#![allow(unsafe_code)] // Keeps a loan beyond the call that made it.

use std::collections::VecDeque;

use uct::Loan;

use super::Bundle;

/// A rest of a payload up to this long is copied, so that other sends can queue behind it. That
/// costs less than a system call of its own for 16 KiB and their heads.
pub(crate) const MAX_COPIED: usize = 17 << 10;

/// What is left of a zero-copy payload.
struct Borrowed {
    loan: Loan,
    offset: usize,
}

// SAFETY: a loan is a shared slice, and any thread may read it.
unsafe impl Send for Borrowed {}

impl Borrowed {
    fn rest(&self) -> &[u8] {
        // SAFETY: the output gives a loan up before a flush behind it completes, and an endpoint
        // calls `end_loan` as it is dropped.
        unsafe { &self.loan.bytes()[self.offset..] }
    }
}

/// Copied bytes, and then at most one loan. Nothing is added while there is a loan.
pub(crate) struct Output {
    pub copied: VecDeque<u8>,
    borrowed: Option<Borrowed>,
    pub bundle: Bundle,
    /// Bytes wait by our choice, rather than for room.
    pub is_held: bool,
    /// The agent will look at this output when its timer next fires.
    pub is_scheduled: bool,
}

impl Output {
    pub(super) fn new(bundle: Bundle) -> Self {
        Self {
            copied: VecDeque::new(),
            borrowed: None,
            bundle,
            is_held: false,
            is_scheduled: false,
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.copied.is_empty() && self.borrowed.is_none() && self.bundle.is_caught_up()
    }

    #[inline]
    pub(crate) fn has_loan(&self) -> bool {
        self.borrowed.is_some()
    }

    /// Adds a frame, without a system call.
    #[inline]
    pub(crate) fn push(&mut self, front: &[u8], payload: Option<Loan>) {
        self.keep(front, payload, 0);
    }

    /// Writes what waits, and then a frame. Keeps whatever the kernel does not take.
    #[inline]
    pub(crate) fn send(&mut self, front: &[u8], payload: Option<Loan>) {
        let payload_in_call = payload.map(|loan| Borrowed { loan, offset: 0 });
        let taken = self.write(front, payload_in_call.as_ref().map_or(&[], Borrowed::rest));
        self.keep(front, payload, taken);
    }

    /// Writes as much as the kernel takes in one call.
    pub(crate) fn drain(&mut self) {
        let borrowed = self.borrowed.take();
        let taken = self.write(&[], borrowed.as_ref().map_or(&[], Borrowed::rest));
        if let Some(Borrowed { loan, offset }) = borrowed {
            self.keep(&[], Some(loan), offset + taken);
        }
    }

    /// Copies the rest of the loan, which the stream cannot do without.
    pub(crate) fn end_loan(&mut self) {
        if let Some(borrowed) = self.borrowed.take() {
            self.copied.extend(borrowed.rest());
        }
    }

    /// Returns how much the kernel took beyond the copied bytes.
    #[inline]
    fn write(&mut self, front: &[u8], payload: &[u8]) -> usize {
        let (older, newer) = self.copied.as_slices();
        let taken = self.bundle.write([older, newer, front, payload]);
        self.is_held = false;
        let of_copied = taken.min(self.copied.len());
        self.copied.drain(..of_copied);
        taken - of_copied
    }

    /// Keeps a frame, but for its first `taken` bytes.
    #[inline]
    fn keep(&mut self, front: &[u8], payload: Option<Loan>, taken: usize) {
        debug_assert!(self.borrowed.is_none());
        if taken < front.len() {
            self.copied.extend(&front[taken..]);
        }
        if let Some(loan) = payload {
            let offset = taken.saturating_sub(front.len());
            self.borrowed = Some(Borrowed { loan, offset });
            if loan.length() - offset <= MAX_COPIED {
                self.end_loan();
            }
        }
    }
}
