//! A send queue: a ring of 64-byte blocks, of which each entry takes one or more.
#![allow(unsafe_code)]

use std::sync::Arc;

use zerocopy::transmute;

use super::mmio::{self, Register};
use super::segment::{self, Control, Opcode, Segment};
use crate::mlx5::sys::{MLX5_SND_DBR, mlx5dv_qp};
use crate::seam::{Data, Flags, Work};

pub const BLOCK: usize = 64;
const SEGMENT: usize = size_of::<Segment>();
const INLINE_HEADER: usize = 4;

/// Its user counts the room, and keeps each entry within the size that the adapter takes.
pub struct SendQueue {
    blocks: *mut u8,
    /// The ring's size in bytes, less one.
    mask: usize,
    record: *mut u32,
    register: Arc<Register>,
    number: u32,
    /// How many blocks have been filled.
    head: u16,
    /// The first word of the last entry, if the adapter has not been told of it.
    staged: Option<u64>,
}

// SAFETY: the queue has the ring to itself.
unsafe impl Send for SendQueue {}

impl SendQueue {
    /// # Safety
    /// `layout` is of a new queue pair, which outlives this, and whose doorbell is `register`.
    pub unsafe fn new(layout: &mlx5dv_qp, number: u32, register: Arc<Register>) -> Self {
        let (blocks, mask) = (layout.sq_buf, layout.sq_wqe_cnt as usize * BLOCK - 1);
        let record = layout.dbrec.wrapping_add(MLX5_SND_DBR as usize);
        Self { blocks, mask, record, register, number, head: 0, staged: None }
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn size(&self) -> usize {
        self.mask + 1
    }

    /// The inline bytes that fit an entry of `size` bytes, after its first segment and `others`.
    pub const fn inline_room(size: usize, others: usize) -> usize {
        size.saturating_sub((1 + others) * SEGMENT + INLINE_HEADER)
    }

    /// The payload that a short message of one block can have, with an address of so many segments.
    pub const fn short_room(address: usize) -> Option<usize> {
        Self::inline_room(BLOCK, address).checked_sub(size_of::<u64>())
    }

    /// Starts an entry, to `address` unless the queue has one peer.
    #[inline(always)]
    pub fn entry(&mut self, address: &[Segment]) -> Entry<'_> {
        let (index, start) = (self.head, (usize::from(self.head) * BLOCK) & self.mask);
        let entry = Entry {
            first: self.blocks.wrapping_add(start),
            index,
            start,
            length: SEGMENT,
            queue: self,
        };
        address.iter().fold(entry, |entry, &segment| entry.push(segment))
    }

    #[inline(always)]
    pub fn send_short(
        &mut self,
        address: &[Segment],
        control: Control,
        header: u64,
        payload: &[u8],
    ) {
        if Self::short_room(address.len()).is_some_and(|room| payload.len() <= room) {
            self.entry(address).inline(&header.to_ne_bytes(), payload).post(control);
        } else {
            self.send_longer(address, control, header, payload);
        }
    }

    /// Out of line, so that the compiler can drop every loop from an entry of one block.
    #[inline(never)]
    fn send_longer(&mut self, address: &[Segment], control: Control, header: u64, payload: &[u8]) {
        self.entry(address).inline(&header.to_ne_bytes(), payload).post(control);
    }

    /// # Safety
    /// The adapter may use each span until the entry is complete.
    #[inline]
    pub unsafe fn post(&mut self, address: &[Segment], work: Work<'_>, flags: Flags) {
        let entry = self.entry(address);
        let (opcode, label, entry, data) = match work {
            Work::Send { label, data } => (Opcode::SEND_WITH_LABEL, label, entry, data),
            Work::Gather { label, header, payload } => {
                let entry = entry.push(segment::pointer(header));
                (Opcode::SEND_WITH_LABEL, label, entry, Data::Registered(payload))
            }
            Work::Write { data, to } => (Opcode::WRITE, 0, entry.push(segment::remote(to)), data),
            Work::Read { into, from } => {
                (Opcode::READ, 0, entry.push(segment::remote(from)), Data::Registered(into))
            }
            Work::Atomic { atomic, old, at } => {
                let (opcode, operands, masks) = segment::atomic(atomic);
                let entry = entry.push(segment::remote(at)).push(operands);
                (opcode, 0, masks.into_iter().fold(entry, Entry::push), Data::Registered(old))
            }
        };
        let entry = match data {
            Data::Inline(bytes) if !bytes.is_empty() => entry.inline(&[], bytes),
            Data::Registered(span) if span.length > 0 => entry.push(segment::pointer(span)),
            _ => entry,
        };
        entry.post(Control { opcode, flags, label });
    }

    /// Tells the adapter of the entries that are staged.
    #[inline(always)]
    pub fn ring(&mut self) {
        if let Some(first_word) = self.staged.take() {
            self.record(self.head);
            self.register.ring(first_word);
        }
    }

    #[inline(always)]
    fn record(&self, head: u16) {
        mmio::order_stores();
        // SAFETY: by the terms of `new`.
        unsafe { self.record.write_volatile(u32::from(head).to_be()) };
    }
}

/// An entry that is being written.
#[must_use]
pub struct Entry<'a> {
    queue: &'a mut SendQueue,
    first: *mut u8,
    /// Of the first block: in the queue's count, and in the ring's bytes.
    index: u16,
    start: usize,
    /// In bytes. Only inline ones, which come last, can end inside a segment.
    length: usize,
}

impl Entry<'_> {
    /// The entry's byte at `offset`. Only after its first block can an entry wrap around.
    #[inline(always)]
    fn at(&self, offset: usize) -> *mut u8 {
        match offset {
            ..BLOCK => self.first.wrapping_add(offset),
            _ => self.queue.blocks.wrapping_add((self.start + offset) & self.queue.mask),
        }
    }

    #[inline(always)]
    pub fn push(mut self, segment: Segment) -> Self {
        // SAFETY: a segment is inside one block of the ring.
        unsafe { self.at(self.length).cast::<Segment>().write(segment) };
        self.length += SEGMENT;
        self
    }

    /// Adds the bytes of both parts, which are not both empty.
    #[inline(always)]
    pub fn inline(mut self, first: &[u8], second: &[u8]) -> Self {
        let header = segment::inline_header(first.len() + second.len());
        // SAFETY: as in `push`.
        unsafe { self.at(self.length).cast::<[u8; INLINE_HEADER]>().write(header) };
        self.length = self.copy(self.copy(self.length + INLINE_HEADER, first), second);
        self
    }

    /// Returns the offset after the bytes.
    #[inline(always)]
    fn copy(&self, offset: usize, bytes: &[u8]) -> usize {
        let end = offset + bytes.len();
        if end <= BLOCK || self.start + end <= self.queue.size() {
            // SAFETY: the range is inside the ring.
            unsafe { ucs::copy::overlapping(bytes.as_ptr(), self.first.add(offset), bytes.len()) };
        } else {
            self.copy_around(offset, bytes);
        }
        end
    }

    #[cold]
    fn copy_around(&self, offset: usize, bytes: &[u8]) {
        for (offset, &byte) in (offset..).zip(bytes) {
            // SAFETY: every offset is inside the ring.
            unsafe { self.at(offset).write(byte) };
        }
    }

    #[inline(always)]
    fn block_count(&self) -> usize {
        if self.length <= BLOCK { 1 } else { self.length.div_ceil(BLOCK) }
    }

    /// Returns the entry's first word, and the queue's new head.
    #[inline(always)]
    fn close(&mut self, control: Control) -> (u64, u16) {
        let segments = ((self.length - 1) / SEGMENT + 1) as u32;
        let control: [u64; 2] = transmute!(control.encode(self.queue.number, self.index, segments));
        // SAFETY: as in `push`, and a block is aligned.
        unsafe { self.first.cast::<[u64; 2]>().write(control) };
        let head = self.index.wrapping_add(self.block_count() as u16);
        self.queue.head = head;
        (control[0], head)
    }

    /// Hands the entry to the adapter. Nothing is staged before it.
    #[inline(always)]
    pub fn post(mut self, control: Control) {
        debug_assert!(self.queue.staged.is_none());
        let ((first_word, head), blocks) = (self.close(control), self.block_count());
        self.queue.record(head);
        if blocks * BLOCK <= self.queue.register.capacity() {
            // SAFETY: the blocks are in the ring, and they fit.
            unsafe {
                self.queue.register.write(
                    blocks,
                    #[inline(always)]
                    |index| self.at(index * BLOCK),
                )
            };
        } else {
            self.queue.register.ring(first_word);
        }
    }

    /// Leaves the entry for [`SendQueue::ring`].
    #[inline(always)]
    pub fn stage(mut self, control: Control) {
        self.queue.staged = Some(self.close(control).0);
    }
}
