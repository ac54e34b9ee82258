//! What we post.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use uct::{Atomic, AtomicOp, Width};

use super::{Memory, oracle, seeded};
use crate::mlx5::ring::segment::{self, AddressVector, Control, Opcode, Segment};
use crate::mlx5::ring::{BLOCK, Register, SendQueue};
use crate::mlx5::sys::mlx5dv_qp;
use crate::seam::{Data, Flags, Remote, Span, Target, Work};

const BLOCKS: usize = 16;
const KINDS: [Kind; 7] = [
    Kind::Send,
    Kind::Write,
    Kind::Read,
    Kind::Add,
    Kind::CompareSwap,
    Kind::Datagram,
    Kind::Gather,
];

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Send,
    Write,
    Read,
    Add,
    CompareSwap,
    Datagram,
    Gather,
}

#[repr(C)]
struct Request {
    wide: [u64; 4],
    bytes: *const u8,
    vector: *const Segment,
    kind: Kind,
    narrow: [u32; 9],
}

#[derive(Clone, Debug)]
struct Post {
    kind: Kind,
    flags: Flags,
    label: u32,
    inline: Option<Vec<u8>>,
    span: Span,
    remote: Remote,
    operands: [u64; 2],
}

prop_compose! {
    fn post()(
        kind in prop::sample::select(&KINDS[..]),
        flags in 0..4u8,
        inline in prop::option::of(prop_oneof![vec(any::<u8>(), 0..50), vec(any::<u8>(), 0..400)]),
        length in prop_oneof![0..2u32, 0..1u32 << 31],
        [label, local_key, remote_key] in any::<[u32; 3]>(),
        [local, remote, operand, expected] in any::<[u64; 4]>(),
    ) -> Post {
        let is_datagram = kind == Kind::Datagram;
        let can_inline = |bytes: &Vec<u8>| matches!(kind, Kind::Send | Kind::Write) || is_datagram && !bytes.is_empty();
        Post {
            kind,
            flags: Flags::from_bits_retain(flags),
            label,
            inline: inline.filter(can_inline),
            span: Span { address: local, length: length.max(is_datagram.into()), key: local_key },
            remote: Remote { address: remote, key: remote_key },
            operands: [operand, expected],
        }
    }
}

impl Post {
    fn expected(&self, queue: u32, index: u16, address: &[Segment]) -> Vec<u8> {
        let Self { kind, flags, label, span, remote, operands: [operand, expected], .. } = *self;
        let [signal, fence] = [Flags::SIGNAL, Flags::FENCE].map(|flag| flags.contains(flag).into());
        let (is_inline, bytes) =
            (self.inline.is_some(), self.inline.as_deref().unwrap_or_default());
        let length = if is_inline { bytes.len() as u32 } else { span.length };
        let request = Request {
            wide: [span.address, remote.address, operand, expected],
            bytes: bytes.as_ptr(),
            vector: address.first().map_or(std::ptr::null(), |_| address.as_ptr()),
            kind,
            narrow: [
                queue,
                index.into(),
                signal,
                fence,
                label,
                is_inline.into(),
                length,
                span.key,
                remote.key,
            ],
        };
        let mut entry = [0u128; 40];
        // SAFETY: the entry is long enough.
        let length = unsafe {
            oracle::<extern "C" fn(&Request, *mut u128) -> usize>("entry")(
                &request,
                entry.as_mut_ptr(),
            )
        };
        zerocopy::IntoBytes::as_bytes(&entry)[..length].to_vec()
    }

    fn make(&self, queue: &mut SendQueue, address: &[Segment]) {
        let Self { kind, flags, label, span, remote, operands: [operand, expected], .. } = *self;
        let data = self.inline.as_deref().map_or(Data::Registered(span), Data::Inline);
        let atomic = |op| {
            let atomic = Atomic { op, width: Width::Bits64, operand, expected };
            Work::Atomic { atomic, old: span, at: remote }
        };
        let datagram = Control { opcode: Opcode::SEND, flags, label: 0 };
        let work = match (kind, data) {
            (Kind::Send, Data::Inline(bytes)) if bytes.len() >= 8 && label % 4 > 0 => {
                let (header, payload) = bytes.split_first_chunk().unwrap();
                let control = Control { opcode: Opcode::SEND_WITH_LABEL, flags, label };
                return queue.send_short(address, control, u64::from_ne_bytes(*header), payload);
            }
            (Kind::Datagram, Data::Inline(bytes)) => {
                let (header, payload) = bytes.split_at(label as usize % bytes.len());
                return queue.entry(address).inline(header, payload).post(datagram);
            }
            (Kind::Datagram, _) => {
                queue.entry(address).push(segment::pointer(span)).stage(datagram);
                return queue.ring();
            }
            (Kind::Send, _) => Work::Send { label, data },
            (Kind::Gather, _) => {
                let header =
                    Span { address: remote.address, length: operand as u32, key: remote.key };
                Work::Gather { label, header, payload: span }
            }
            (Kind::Write, _) => Work::Write { data, to: remote },
            (Kind::Read, _) => Work::Read { into: span, from: remote },
            (Kind::Add, _) => atomic(AtomicOp::Add),
            (Kind::CompareSwap, _) => atomic(AtomicOp::CompareSwap),
        };
        // SAFETY: no adapter reads this queue.
        unsafe { queue.post(address, work, flags) }
    }
}

/// A send queue on plain memory, which is checked after each post.
struct Bench {
    queue: SendQueue,
    ring: Memory,
    records: Memory,
    register: Memory,
    buffer_size: usize,
    posts: usize,
    head: u16,
}

impl Bench {
    fn new(number: u32, buffer_size: usize) -> Self {
        let [ring, records, register] = [BLOCKS * BLOCK, 8, 512].map(Memory::new);
        let (sq_buf, sq_wqe_cnt, dbrec) = (ring.at(0), BLOCKS as u32, records.at(0));
        let layout = mlx5dv_qp { sq_buf, sq_wqe_cnt, dbrec, ..Default::default() };
        // SAFETY: the memory is kept with the queue.
        let queue = unsafe {
            SendQueue::new(&layout, number, Arc::new(Register::new(register.at(0), buffer_size)))
        };
        Self { queue, ring, records, register, buffer_size, posts: 0, head: 0 }
    }

    fn check(&mut self, post: &Post, address: &[Segment]) {
        let expected = post.expected(self.queue.number(), self.head, address);
        let (start, size) =
            (usize::from(self.head) * BLOCK, expected.len().next_multiple_of(BLOCK));
        let others = |ring: &Memory| ring.read(start + size, BLOCKS * BLOCK - size);
        let (others_before, mut register) = (others(&self.ring), self.register.read(0, 512));
        post.make(&mut self.queue, address);
        assert_eq!(self.ring.read(start, expected.len()), expected);
        assert_eq!(others(&self.ring), others_before);

        self.head = self.head.wrapping_add((size / BLOCK) as u16);
        assert_eq!(self.records.word(4), u32::from(self.head));
        let is_staged = post.kind == Kind::Datagram && post.inline.is_none();
        let written = if size <= self.buffer_size && !is_staged { size } else { 8 };
        register[self.posts % 2 * self.buffer_size..][..written]
            .copy_from_slice(&self.ring.read(start, written));
        assert_eq!(self.register.read(0, 512), register);
        self.posts += 1;
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn entries_and_doorbells_are_those_of_the_header(
        number in 0..1u32 << 24,
        has_blue_flame: bool,
        vector in prop::option::of(any::<[Segment; 3]>()),
        posts in vec(post(), 1..40),
    ) {
        let mut bench = Bench::new(number, if has_blue_flame { 256 } else { 0 });
        let address = vector.as_ref().map_or(&[][..], |vector| vector);
        posts.iter().for_each(|post| bench.check(post, address));
    }

    #[test]
    fn address_vectors_are_those_of_the_header(path: [Segment; 3], key: u64, number in 0..1u32 << 24) {
        let expected = |key, is_datagram| {
            let mut vector = path.map(u128::from_ne_bytes);
            // SAFETY: the vector has the struct's size.
            unsafe { oracle::<extern "C" fn(*mut u128, u64, u32, bool)>("vector")(vector.as_mut_ptr(), key, number, is_datagram) };
            vector.map(u128::to_ne_bytes)
        };
        let (vector, target) = (AddressVector(path), Target { number, key });
        assert_eq!(vector.to_target(target).0, expected(key, false));
        assert_eq!(vector.to_datagrams(target).0, expected(Target::queue_key(key).into(), true));
    }
}

#[test]
fn the_index_wraps_at_16_bits() {
    let mut bench = Bench::new(7, 256);
    let post = Post {
        kind: Kind::Send,
        flags: Flags::SIGNAL,
        label: 1,
        inline: Some(vec![9; 150]),
        span: Span { address: 0, length: 0, key: 0 },
        remote: Remote::default(),
        operands: [0; 2],
    };
    const UNCHECKED: u16 = u16::MAX / 3 - 5;
    (0..UNCHECKED).for_each(|_| post.make(&mut bench.queue, &[]));
    (bench.head, bench.posts) = (3 * UNCHECKED, UNCHECKED.into());
    (0..10).for_each(|_| bench.check(&post, &[]));
    assert_eq!(bench.head, 14);
}
