//! What we make of completions, and the receive queues that they give entries back to.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;

use super::{Memory, oracle, seeded};
use crate::mlx5::ring::{CompletionQueue, CyclicQueue, ReceiveQueue, SharedQueue};
use crate::mlx5::sys::{mlx5dv_cq, mlx5dv_qp, mlx5dv_srq};
use crate::seam::{Arrival, Grid};
use crate::verbs::completion_error;

const ENTRIES: u32 = 8;
const NUMBER: u32 = 0x12_3456;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct Done {
    is_receive: u32,
    syndrome: u32,
    vendor_code: u32,
    queue: u32,
    index: u32,
    length: u32,
    label: u32,
    scattered: u32,
    owner: u32,
}

/// A completion queue on plain memory, which the oracle fills.
struct Bench {
    queue: CompletionQueue,
    ring: Memory,
    records: Memory,
    registers: Memory,
    entry_size: usize,
    written: u32,
}

impl Bench {
    /// A new queue, or one whose `laps` are behind it.
    fn new(entry_size: usize, laps: u32) -> Self {
        let [ring, records, registers] = [ENTRIES as usize * entry_size, 8, 64].map(Memory::new);
        let layout = mlx5dv_cq {
            buf: ring.at(0),
            dbrec: records.at(0),
            cqe_cnt: ENTRIES,
            cqe_size: entry_size as u32,
            cq_uar: registers.at(0),
            cqn: NUMBER,
            comp_mask: 0,
        };
        let start = laps * ENTRIES;
        records.write(0, &(start & 0xff_ffff).to_be_bytes());
        // SAFETY: the memory is kept with the queue.
        let queue = unsafe { CompletionQueue::new(&layout) }.after(start);
        let written = start.saturating_sub(ENTRIES);
        let mut bench = Self { queue, ring, records, registers, entry_size, written };
        for entry in 1..=ENTRIES as usize {
            let place = bench.ring.at(entry * entry_size - 64);
            // SAFETY: the entry is inside the ring.
            unsafe { oracle::<extern "C" fn(*mut u8)>("unused_completion")(place) };
        }
        (written..start).for_each(|_| bench.complete(Done::default(), &[]));
        bench
    }

    fn complete(&mut self, done: Done, scattered: &[u8]) {
        let last_half = (self.written % ENTRIES + 1) as usize * self.entry_size - 64;
        self.ring.write(if done.scattered == 64 { last_half - 64 } else { last_half }, scattered);
        let done = Done { owner: self.written / ENTRIES % 2, ..done };
        // SAFETY: the entry is inside the ring.
        unsafe {
            oracle::<extern "C" fn(&Done, *mut u8)>("completion")(&done, self.ring.at(last_half))
        };
        self.written = self.written.wrapping_add(1);
    }

    fn assert_drained(&mut self) {
        assert!(self.queue.poll_send().is_none());
        assert_eq!(self.records.word(0), self.written & 0xff_ffff);
    }
}

/// None yet, or up to where the record's 24 bits wrap, or where our 32 do.
fn laps() -> impl Strategy<Value = u32> {
    prop::sample::select(&[0, 1, (1 << 24) / ENTRIES - 1, u32::MAX / ENTRIES][..])
}

fn entry_size() -> impl Strategy<Value = usize> {
    prop::sample::select(&[64, 128][..])
}

/// A syndrome and its status in verbs, or zeros.
fn failure() -> impl Strategy<Value = [u32; 2]> {
    // SAFETY: the table has this type.
    let known = unsafe { *oracle::<*const [[u32; 2]; 12]>("syndromes") };
    prop_oneof![2 => Just([0; 2]), 1 => prop::sample::select(known.to_vec())]
}

/// Seven buffers, and the adapter's side of the queue that they are posted to.
struct Receives {
    entries: Memory,
    record: Memory,
    buffers: Memory,
    grid: Grid,
    stride: usize,
    is_shared: bool,
    taken: u16,
    next: u16,
}

impl Receives {
    fn new(stride: usize, is_shared: bool) -> Self {
        let [entries, record, buffers] = [ENTRIES as usize * stride, 8, 7 * 64].map(Memory::new);
        let address = buffers.at::<u8>(0).expose_provenance() as u64;
        let grid = Grid { address, size: 64, count: 7, key: 0xabc_def0 };
        for index in 0..ENTRIES as u16 {
            let entry = entries.at(usize::from(index) * stride);
            // SAFETY: the entry is inside the queue.
            unsafe { oracle::<extern "C" fn(*mut u8, u16)>("set_link")(entry, index + 1) };
        }
        Self { entries, record, buffers, grid, stride, is_shared, taken: 0, next: 0 }
    }

    /// The next posted entry's index, and its buffer's slot.
    fn take(&mut self) -> Option<(u16, u32)> {
        if self.record.word(0) == u32::from(self.taken) {
            return None;
        }
        let (index, skipped) = (self.next, usize::from(self.is_shared));
        let entry = self.entries.at::<u8>(usize::from(index) % ENTRIES as usize * self.stride);
        let (Grid { size, key, .. }, room) = (self.grid, self.stride / 16 - skipped);
        // SAFETY: the entry is inside the queue.
        let (link, buffer) = unsafe {
            let buffer = oracle::<extern "C" fn(*mut u8, usize, u32, u32) -> u64>("buffer");
            let link = oracle::<extern "C" fn(*mut u8) -> u16>("link");
            (link(entry), buffer(entry.add(16 * skipped), room, size, key))
        };
        self.taken = self.taken.wrapping_add(1);
        self.next = if self.is_shared { link } else { self.taken };
        Some((
            index,
            (0..7).find(|&slot| self.grid.span(slot).address == buffer).expect("a buffer"),
        ))
    }
}

type Step = (u8, [u32; 2], [u32; 2], Vec<u8>);

/// The adapter takes entries, completes them, and gets their buffers back, in the steps' order.
fn receive(
    bench: &mut Bench,
    adapter: &mut Receives,
    queue: &mut impl ReceiveQueue,
    steps: &[Step],
) {
    let (mut filling, mut arrived) = (VecDeque::new(), VecDeque::new());
    for (dice, [syndrome, _], [label, number], bytes) in steps {
        if dice % 3 == 0 {
            filling.extend(adapter.take());
        } else if dice % 3 == 1 && !filling.is_empty() {
            let which = if adapter.is_shared { usize::from(*dice) % filling.len() } else { 0 };
            let (index, slot) = filling.remove(which).unwrap();
            assert!(!arrived.contains(&slot) && filling.iter().all(|one| one.1 != slot));
            let (length, number) = (bytes.len() as u32, number >> 8);
            let scattered =
                [32, bench.entry_size as u32 - 64].into_iter().find(|&room| length <= room);
            if scattered.is_none() {
                adapter.buffers.write(slot as usize * 64, bytes);
            }
            let done = Done {
                is_receive: 1,
                syndrome: *syndrome,
                queue: number,
                index: index.into(),
                length,
                label: *label,
                scattered: scattered.unwrap_or(0),
                ..Done::default()
            };
            bench.complete(done, if scattered.is_some() { bytes } else { &[] });
            let arrival = bench.queue.poll_receive(queue).unwrap();
            let (label, bytes) =
                if *syndrome == 0 { (*label, &bytes[..]) } else { (Arrival::FAILED, &[][..]) };
            assert_eq!((arrival.slot, arrival.queue, arrival.label), (slot, number, label));
            assert_eq!(adapter.buffers.read(slot as usize * 64, arrival.length as usize), bytes);
            arrived.push_back(slot);
            bench.assert_drained();
        } else if let Some(slot) = arrived.pop_front() {
            // SAFETY: it has arrived.
            unsafe { queue.post(slot) };
        }
    }
    let mut slots = Vec::from_iter(
        filling
            .into_iter()
            .chain(std::iter::from_fn(|| adapter.take()))
            .map(|one| one.1)
            .chain(arrived),
    );
    slots.sort_unstable();
    assert_eq!(slots, [0, 1, 2, 3, 4, 5, 6]);
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    vec((any::<u8>(), failure(), any::<[u32; 2]>(), vec(any::<u8>(), 0..=64)), 0..200)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn send_completions_are_read_once_and_in_order(
        (size, laps) in (entry_size(), laps()),
        bursts in vec(vec((0..1u32 << 24, failure(), 0..256u32), 0..=ENTRIES as usize), 1..10),
    ) {
        let mut bench = Bench::new(size, laps);
        for burst in bursts {
            for &(queue, [syndrome, _], vendor_code) in &burst {
                bench.complete(Done { queue, syndrome, vendor_code, ..Done::default() }, &[]);
            }
            for (queue, [_, status], vendor_code) in burst {
                let completion = bench.queue.poll_send().unwrap();
                let expected = (status != 0).then(|| completion_error(status, vendor_code));
                assert_eq!((completion.queue, completion.outcome.err()), (queue, expected));
            }
            bench.assert_drained();
        }
    }

    #[test]
    fn a_destroyed_queue_leaves_no_completion_to_its_successor(
        (size, laps) in (entry_size(), laps()),
        queues in vec(1..4u32, 1..ENTRIES as usize),
    ) {
        let mut bench = Bench::new(size, laps);
        for &queue in &queues {
            bench.complete(Done { queue, ..Done::default() }, &[]);
        }
        // SAFETY: the queue exists.
        unsafe { bench.queue.ring().forget(2) };
        bench.complete(Done { queue: 2, ..Done::default() }, &[]);
        let polled = std::iter::from_fn(|| bench.queue.poll_send()).map(|done| done.queue);
        assert!(polled.eq(queues.into_iter().filter(|&queue| queue != 2).chain([2])));
        bench.assert_drained();
    }

    #[test]
    fn a_shared_queue_completes_in_any_order(
        (size, laps) in (entry_size(), laps()),
        stride in prop::sample::select(&[32, 64][..]),
        steps in steps(),
    ) {
        let mut adapter = Receives::new(stride, true);
        let (buf, dbrec, stride) = (adapter.entries.at(0), adapter.record.at(0), stride as u32);
        let layout = mlx5dv_srq { buf, dbrec, stride, tail: ENTRIES - 1, ..Default::default() };
        // SAFETY: the memory outlives the queue.
        let mut queue = unsafe { SharedQueue::new(&layout, adapter.grid) };
        receive(&mut Bench::new(size, laps), &mut adapter, &mut queue, &steps);
    }

    #[test]
    fn a_cyclic_queue_completes_in_order(
        (size, laps) in (entry_size(), laps()),
        stride in prop::sample::select(&[16, 32][..]),
        steps in steps(),
    ) {
        let mut adapter = Receives::new(stride, false);
        let (rq_buf, dbrec, rq_stride) = (adapter.entries.at(0), adapter.record.at(0), stride as u32);
        let layout = mlx5dv_qp { rq_buf, dbrec, rq_stride, rq_wqe_cnt: ENTRIES, ..Default::default() };
        // SAFETY: the memory outlives the queue.
        let mut queue = unsafe { CyclicQueue::new(&layout, adapter.grid) };
        receive(&mut Bench::new(size, laps), &mut adapter, &mut queue, &steps);
    }

    #[test]
    fn arming_names_the_queue_its_index_and_its_events(laps in laps(), events: u32, only_solicited: bool) {
        let bench = Bench::new(64, laps);
        bench.queue.arm(events, only_solicited);
        // SAFETY: the table has this type.
        let [register, solicited] = unsafe { *oracle::<*const [u32; 2]>("arming") };
        let request = (events % 4) << 28 | (u32::from(only_solicited) * solicited) | (bench.written % (1 << 24));
        let doorbell = [0, 4].map(|offset| bench.registers.word(register as usize + offset));
        assert_eq!((bench.records.word(4), doorbell), (request, [request, NUMBER]));
    }
}
