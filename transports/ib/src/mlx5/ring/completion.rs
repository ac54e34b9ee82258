//! A completion queue: a ring that the adapter fills, flipping an owner bit on each lap.
#![allow(unsafe_code)]

use ucs::Error;
use zerocopy::network_endian::{U16, U32};

use super::mmio;
use super::receive::ReceiveQueue;
use crate::mlx5::sys::mlx5dv_cq;
use crate::seam::{Arrival, Completion};
use crate::verbs::completion_error;
use crate::verbs::sys::*;

/// The last 64 bytes of an entry. Those of a failure lie in the place of the timestamp.
#[repr(C)]
struct Entry {
    /// A small message may be here instead of in its buffer.
    scattered: [u8; 32],
    _user_index: U32,
    label: U32,
    _application: U32,
    length: U32,
    _timestamp: [u8; 6],
    vendor_syndrome: u8,
    syndrome: u8,
    /// The request's opcode, and 24 bits of the queue's number.
    queue: U32,
    /// Which entry of the work queue is complete.
    index: U16,
    _signature: u8,
    /// The kind in the upper half, then the scatter bits, the solicited bit and the owner bit.
    status: u8,
}

const _: () = assert!(size_of::<Entry>() == 64);

const OWNER: u8 = 1 << 0;
const SCATTERED_32: u8 = 1 << 2;
const SCATTERED_64: u8 = 1 << 3;

const SENT: u8 = 0;
const RECEIVED: u8 = 2;
const RECEIVED_WITH_LABEL: u8 = 3;
/// Not the adapter's: we put it over the completions of a queue that is gone.
const FORGOTTEN: u8 = 11;
const NEVER_WRITTEN: u8 = 15;

/// Indices, and the numbers of queues, have 24 bits.
const LOW_24: u32 = 0xff_ffff;
const CONSUMER_RECORD: usize = 0;
const ARMING_RECORD: usize = 1;
const ARMING_REGISTER: usize = 0x20;
const ONLY_SOLICITED: u32 = 1 << 24;

impl Entry {
    #[inline(always)]
    fn queue(&self) -> u32 {
        self.queue.get() & LOW_24
    }

    #[inline(always)]
    fn kind(&self) -> u8 {
        self.status >> 4
    }

    #[cold]
    fn error(&self) -> Error {
        let status = match self.syndrome {
            0x01 => IBV_WC_LOC_LEN_ERR,
            0x02 => IBV_WC_LOC_QP_OP_ERR,
            0x04 => IBV_WC_LOC_PROT_ERR,
            0x05 => IBV_WC_WR_FLUSH_ERR,
            0x10 => IBV_WC_BAD_RESP_ERR,
            0x11 => IBV_WC_LOC_ACCESS_ERR,
            0x12 => IBV_WC_REM_INV_REQ_ERR,
            0x13 => IBV_WC_REM_ACCESS_ERR,
            0x14 => IBV_WC_REM_OP_ERR,
            0x15 => IBV_WC_RETRY_EXC_ERR,
            0x16 => IBV_WC_RNR_RETRY_EXC_ERR,
            0x22 => IBV_WC_REM_ABORT_ERR,
            _ => IBV_WC_GENERAL_ERR,
        };
        completion_error(status, self.vendor_syndrome.into())
    }
}

/// Where a completion queue is.
#[derive(Clone, Copy)]
pub struct CompletionRing {
    first: *mut Entry,
    entry_size: usize,
    count: u32,
    records: *mut u32,
}

// SAFETY: one thread at a time uses an iface's rings.
unsafe impl Send for CompletionRing {}

impl CompletionRing {
    /// The entry of the `index`-th completion, if the adapter has written it.
    #[inline(always)]
    fn written(&self, index: u32) -> Option<*mut Entry> {
        let offset = (index & (self.count - 1)) as usize * self.entry_size;
        let entry = self.first.wrapping_byte_add(offset);
        // SAFETY: the entry is inside the ring.
        let status = unsafe { (&raw const (*entry).status).read_volatile() };
        if (status & OWNER != 0) != (index & self.count != 0) || status >> 4 == NEVER_WRITTEN {
            return None;
        }
        mmio::finish_loads();
        Some(entry)
    }

    /// Voids the send completions of a queue that has been destroyed, since the next queue may get
    /// its number.
    ///
    /// # Safety
    /// The completion queue still exists, and is not being polled.
    pub unsafe fn forget(&self, queue: u32) {
        // SAFETY: an entry that is written is ours until the record passes it.
        unsafe {
            let next = u32::from_be(self.records.add(CONSUMER_RECORD).read_volatile());
            for entry in (next..next + self.count).map_while(|index| self.written(index)) {
                if (*entry).queue() == queue {
                    (*entry).status = FORGOTTEN << 4 | (*entry).status & OWNER;
                }
            }
        }
    }
}

pub struct CompletionQueue {
    ring: CompletionRing,
    /// How many completions have been taken.
    next: u32,
    number: u32,
    registers: *mut u8,
}

// SAFETY: as for its ring.
unsafe impl Send for CompletionQueue {}

impl CompletionQueue {
    /// # Safety
    /// `layout` is of a new queue, which outlives this, and which nothing else polls.
    pub unsafe fn new(layout: &mlx5dv_cq) -> Self {
        let entry_size = layout.cqe_size as usize;
        let first = layout.buf.wrapping_add(entry_size - size_of::<Entry>()).cast();
        let ring =
            CompletionRing { first, entry_size, count: layout.cqe_cnt, records: layout.dbrec };
        Self { ring, next: 0, number: layout.cqn, registers: layout.cq_uar }
    }

    /// A queue that has already given out `count` completions.
    #[cfg(test)]
    pub fn after(self, count: u32) -> Self {
        Self { next: count, ..self }
    }

    pub fn ring(&self) -> CompletionRing {
        self.ring
    }

    /// Lends the next entry, and then gives its place back to the adapter.
    #[inline(always)]
    fn take<R>(&mut self, read: impl FnOnce(*const Entry) -> R) -> Option<R> {
        let result = read(self.ring.written(self.next)?);
        self.next = self.next.wrapping_add(1);
        mmio::finish_loads();
        // SAFETY: by the terms of `new`.
        unsafe {
            self.ring.records.add(CONSUMER_RECORD).write_volatile((self.next & LOW_24).to_be())
        };
        Some(result)
    }

    #[inline(always)]
    pub fn poll_send(&mut self) -> Option<Completion> {
        loop {
            let completion = self.take(|entry| {
                // SAFETY: the entry is lent.
                let entry = unsafe { &*entry };
                let outcome = match entry.kind() {
                    SENT => Ok(()),
                    FORGOTTEN => return None,
                    _ => Err(entry.error()),
                };
                Some(Completion { queue: entry.queue(), outcome })
            })?;
            if completion.is_some() {
                return completion;
            }
        }
    }

    /// For a queue that gets the completions of `receives`, and no others.
    #[inline(always)]
    pub fn poll_receive(&mut self, receives: &mut impl ReceiveQueue) -> Option<Arrival> {
        self.take(|place| {
            // SAFETY: the entry is lent.
            let entry = unsafe { &*place };
            let (slot, queue) = (receives.complete(entry.index.get()), entry.queue());
            if !matches!(entry.kind(), RECEIVED | RECEIVED_WITH_LABEL) {
                return Arrival { slot, length: 0, label: Arrival::FAILED, queue };
            }
            let buffer = receives.buffer(slot);
            // SAFETY: the buffer is ours again, and longer than either. The adapter scatters
            // 64 bytes only into the first half of an entry of 128.
            unsafe {
                if entry.status & SCATTERED_32 != 0 {
                    buffer.cast::<[u8; 32]>().write(entry.scattered);
                } else if entry.status & SCATTERED_64 != 0 {
                    buffer.cast::<[u8; 64]>().write(place.sub(1).cast::<[u8; 64]>().read());
                }
            }
            Arrival { slot, length: entry.length.get(), label: entry.label.get(), queue }
        })
    }

    /// Asks for one event. The adapter ignores a request that does not count the earlier `events`.
    pub fn arm(&self, events: u32, only_solicited: bool) {
        let wanted = if only_solicited { ONLY_SOLICITED } else { 0 };
        let request = (events & 3) << 28 | wanted | self.next & LOW_24;
        let doorbell = (u64::from(request) << 32 | u64::from(self.number)).to_be();
        // SAFETY: by the terms of `new`.
        unsafe {
            self.ring.records.add(ARMING_RECORD).write_volatile(request.to_be());
            mmio::drain_stores();
            self.registers.add(ARMING_REGISTER).cast::<u64>().write_volatile(doorbell);
            mmio::drain_stores();
        }
    }
}
