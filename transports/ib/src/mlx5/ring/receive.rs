//! Receive queues: entries that each point to one buffer of a grid.
#![allow(unsafe_code)]

use zerocopy::network_endian::U16;

use super::mmio;
use super::segment::{self, Segment};
use crate::mlx5::sys::{MLX5_RCV_DBR, mlx5dv_qp, mlx5dv_srq};
use crate::seam::Grid;

/// The most buffers that wait for the doorbell record, whose cache line the adapter reads.
const BATCH: u32 = 16;

pub trait ReceiveQueue {
    /// Takes back the entry that a completion names, and returns the slot of its buffer.
    fn complete(&mut self, index: u16) -> u32;

    fn buffer(&self, slot: u32) -> *mut u8;

    /// # Safety
    /// The buffer is not posted, and nothing refers to it.
    unsafe fn post(&mut self, slot: u32);
}

/// What both kinds of queue have.
struct Entries {
    /// The first entry's pointer segment.
    first: *mut Segment,
    stride: usize,
    /// The buffer in each entry. Their count is a power of two.
    slots: Box<[u32]>,
    grid: Grid,
    record: *mut u32,
    posted: u16,
    recorded: u16,
    batch: u16,
}

// SAFETY: the queue has its entries to itself.
unsafe impl Send for Entries {}

impl Entries {
    /// # Safety
    /// From `first` to the end of its entry are `room` segments.
    unsafe fn new(
        first: *mut u8,
        room: usize,
        stride: u32,
        count: u32,
        grid: Grid,
        record: *mut u32,
    ) -> Self {
        assert!(count.is_power_of_two() && grid.count <= count);
        let (slots, batch) =
            (vec![0; count as usize].into(), (grid.count / 4).clamp(1, BATCH) as u16);
        let (first, stride) = (first.cast(), stride as usize);
        let entries = Self { first, stride, slots, grid, record, posted: 0, recorded: 0, batch };
        for index in (0..entries.slots.len()).filter(|_| room > 1) {
            // SAFETY: by the caller's promise.
            unsafe { entries.pointer(index).add(1).write(segment::end_of_pointers()) };
        }
        entries
    }

    #[inline(always)]
    fn wrap(&self, index: u16) -> usize {
        usize::from(index) & (self.slots.len() - 1)
    }

    #[inline(always)]
    fn pointer(&self, index: usize) -> *mut Segment {
        self.first.wrapping_byte_add(index * self.stride)
    }

    #[inline(always)]
    fn buffer(&self, slot: u32) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.grid.span(slot).address as usize)
    }

    #[inline(always)]
    fn fill(&mut self, index: u16, slot: u32) {
        let index = self.wrap(index);
        self.slots[index] = slot;
        // SAFETY: the entry is inside the queue.
        unsafe { self.pointer(index).write(segment::pointer(self.grid.span(slot))) };
        self.posted = self.posted.wrapping_add(1);
        if self.posted.wrapping_sub(self.recorded) >= self.batch {
            self.record();
        }
    }

    #[inline(always)]
    fn record(&mut self) {
        // The adapter must not refill a buffer that we are still reading.
        mmio::finish_loads();
        mmio::order_stores();
        self.recorded = self.posted;
        // SAFETY: the record lasts as long as the entries.
        unsafe { self.record.write_volatile(u32::from(self.posted).to_be()) };
    }
}

/// A queue pair's own queue, whose entries complete in order.
pub struct CyclicQueue(Entries);

impl CyclicQueue {
    /// Posts every buffer.
    ///
    /// # Safety
    /// `layout` is of a new queue pair. It and the buffers outlive this.
    pub unsafe fn new(layout: &mlx5dv_qp, grid: Grid) -> Self {
        let mlx5dv_qp { rq_buf, rq_stride, rq_wqe_cnt, dbrec, .. } = *layout;
        let room = rq_stride as usize / size_of::<Segment>();
        // SAFETY: by the caller's promise.
        unsafe {
            let record = dbrec.add(MLX5_RCV_DBR as usize);
            let mut queue = Self(Entries::new(rq_buf, room, rq_stride, rq_wqe_cnt, grid, record));
            (0..grid.count).for_each(|slot| queue.post(slot));
            queue.0.record();
            queue
        }
    }
}

impl ReceiveQueue for CyclicQueue {
    #[inline(always)]
    fn complete(&mut self, index: u16) -> u32 {
        self.0.slots[self.0.wrap(index)]
    }

    #[inline(always)]
    fn buffer(&self, slot: u32) -> *mut u8 {
        self.0.buffer(slot)
    }

    #[inline(always)]
    unsafe fn post(&mut self, slot: u32) {
        self.0.fill(self.0.posted, slot);
    }
}

/// A queue that many queue pairs take from, so that its entries complete in any order. The adapter
/// follows a list through them. Its last entry is never posted, so its link is ours to change.
pub struct SharedQueue {
    entries: Entries,
    /// The first entry of the list that is not posted, and the last.
    head: u16,
    tail: u16,
}

impl SharedQueue {
    /// Posts every buffer.
    ///
    /// # Safety
    /// `layout` is of a new queue, whose entries are linked in order. It and the buffers outlive
    /// this.
    pub unsafe fn new(layout: &mlx5dv_srq, grid: Grid) -> Self {
        let mlx5dv_srq { buf, stride, head, tail, dbrec, .. } = *layout;
        assert!(head == 0 && grid.count <= tail);
        let room = stride as usize / size_of::<Segment>() - 1;
        // SAFETY: by the caller's promise. Each entry starts with a segment that has its link.
        unsafe {
            let entries =
                Entries::new(buf.add(size_of::<Segment>()), room, stride, tail + 1, grid, dbrec);
            let mut queue = Self { entries, head: 0, tail: tail as u16 };
            (0..grid.count).for_each(|slot| queue.post(slot));
            queue.entries.record();
            queue
        }
    }

    #[inline(always)]
    fn link(&self, index: u16) -> *mut U16 {
        let entry = self.entries.pointer(self.entries.wrap(index)).wrapping_sub(1);
        entry.cast::<U16>().wrapping_add(1)
    }
}

impl ReceiveQueue for SharedQueue {
    #[inline(always)]
    fn complete(&mut self, index: u16) -> u32 {
        // SAFETY: the entry is inside the queue.
        unsafe { self.link(self.tail).write(index.into()) };
        self.tail = index;
        self.entries.slots[self.entries.wrap(index)]
    }

    #[inline(always)]
    fn buffer(&self, slot: u32) -> *mut u8 {
        self.entries.buffer(slot)
    }

    #[inline(always)]
    unsafe fn post(&mut self, slot: u32) {
        debug_assert_ne!(self.head, self.tail, "there are fewer buffers than entries");
        // SAFETY: the entry is inside the queue.
        let next = unsafe { self.link(self.head).read() }.get();
        self.entries.fill(self.head, slot);
        self.head = next;
    }
}
