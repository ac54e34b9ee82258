//! The 16-byte segments that work-queue entries are made of. Their fields are big-endian.

use uct::{Atomic, AtomicOp, Width};
use zerocopy::transmute;

use crate::mlx5::sys::*;
use crate::seam::{Flags, Remote, Span, Target};

pub type Segment = [u8; 16];

/// What an entry does: the operation's modifier in the top byte, and its code in the lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode(pub u32);

impl Opcode {
    pub const WRITE: Self = Self(MLX5_OPCODE_RDMA_WRITE);
    pub const SEND: Self = Self(MLX5_OPCODE_SEND);
    pub const SEND_WITH_LABEL: Self = Self(MLX5_OPCODE_SEND_IMM);
    pub const READ: Self = Self(MLX5_OPCODE_RDMA_READ);
    pub const COMPARE_SWAP: Self = Self(MLX5_OPCODE_ATOMIC_CS);
    pub const FETCH_ADD: Self = Self(MLX5_OPCODE_ATOMIC_FA);
    pub const MASKED_COMPARE_SWAP: Self = Self(MLX5_OPCODE_ATOMIC_MASKED_CS);
    pub const MASKED_FETCH_ADD: Self = Self(MLX5_OPCODE_ATOMIC_MASKED_FA);

    /// Makes a masked atomic an extended one, whose modifier gives its width.
    fn of_width(self, width: Width) -> Self {
        Self(self.0 | if width == Width::Bits32 { 0x08 << 24 } else { 0x09 << 24 })
    }
}

/// The first segment of each entry.
#[derive(Clone, Copy, Debug)]
pub struct Control {
    pub opcode: Opcode,
    pub flags: Flags,
    pub label: u32,
}

impl Control {
    /// For an entry of so many `segments`, which starts at the queue's `index`-th block.
    #[inline(always)]
    pub fn encode(self, queue: u32, index: u16, segments: u32) -> Segment {
        const COMPLETE: u8 = 2 << 2;
        const FENCE: u8 = 4 << 5;
        // By the flags' bits, and already big-endian.
        const MODES: [[u8; 4]; 4] =
            [[0; 4], [0, 0, 0, COMPLETE], [0, 0, 0, FENCE], [0, 0, 0, COMPLETE | FENCE]];
        transmute!([
            (self.opcode.0 | u32::from(index) << 8).to_be_bytes(),
            (queue << 8 | segments).to_be_bytes(),
            MODES[usize::from(self.flags.bits() & 3)],
            self.label.to_be_bytes(),
        ])
    }
}

/// Points to local memory. To the adapter, a length of zero means 2 GiB.
#[inline(always)]
pub fn pointer(span: Span) -> Segment {
    pair(u64::from(span.length) << 32 | u64::from(span.key), span.address)
}

/// Ends a receive entry that has room for more pointers.
pub fn end_of_pointers() -> Segment {
    pointer(Span { address: 0, length: 0, key: 0x100 })
}

/// Starts `length` bytes that follow in the entry itself.
#[inline(always)]
pub fn inline_header(length: usize) -> [u8; 4] {
    (1 << 31 | length as u32).to_be_bytes()
}

#[inline(always)]
pub fn remote(at: Remote) -> Segment {
    pair(at.address, u64::from(at.key) << 32)
}

#[inline(always)]
fn pair(first: u64, second: u64) -> Segment {
    transmute!([first.to_be_bytes(), second.to_be_bytes()])
}

/// The way to a UD queue pair or a DC target, which each entry for it carries.
#[derive(Clone, Copy, Debug)]
pub struct AddressVector(pub [Segment; 3]);

impl AddressVector {
    /// The long form, which every adapter takes, and which alone has room for a GID.
    const EXTENDED: u32 = 1 << 31;

    /// Completes the vector of an address handle, which has the path.
    pub fn to_datagrams(self, target: Target) -> Self {
        self.to_target(Target { key: u64::from(Target::queue_key(target.key)) << 32, ..target })
    }

    pub fn to_target(mut self, target: Target) -> Self {
        self.0[0][..8].copy_from_slice(&target.key.to_be_bytes());
        self.0[0][8..12].copy_from_slice(&(Self::EXTENDED | target.number).to_be_bytes());
        self
    }
}

/// An atomic's opcode, and its one or two segments of operands.
#[inline]
pub fn atomic(atomic: Atomic) -> (Opcode, Segment, Option<Segment>) {
    let Atomic { op, width, operand, expected } = atomic;
    let narrow = |words: [u64; 4]| transmute!(words.map(|word| (word as u32).to_be_bytes()));
    // No carry leaves a bit that is set in `boundaries`.
    let add = |boundaries: u64| {
        let opcode = Opcode::MASKED_FETCH_ADD.of_width(width);
        match width {
            Width::Bits32 => (opcode, narrow([operand, boundaries, 0, 0]), None),
            Width::Bits64 => (opcode, pair(operand, boundaries), None),
        }
    };
    // The operand's `changed` bits are stored if the `compared` ones are as expected.
    let swap = |changed: u64, compared: u64| {
        let opcode = Opcode::MASKED_COMPARE_SWAP.of_width(width);
        match width {
            Width::Bits32 => (opcode, narrow([operand, expected, changed, compared]), None),
            Width::Bits64 => (opcode, pair(operand, expected), Some(pair(changed, compared))),
        }
    };
    match (op, width) {
        (AtomicOp::Add, Width::Bits64) => (Opcode::FETCH_ADD, pair(operand, 0), None),
        (AtomicOp::CompareSwap, Width::Bits64) => {
            (Opcode::COMPARE_SWAP, pair(operand, expected), None)
        }
        (AtomicOp::Add, _) => add(0),
        (AtomicOp::Xor, _) => add(!0),
        (AtomicOp::CompareSwap, _) => swap(!0, !0),
        (AtomicOp::Swap, _) => swap(!0, 0),
        (AtomicOp::And, _) => swap(!operand, 0),
        (AtomicOp::Or, _) => swap(operand, 0),
    }
}
