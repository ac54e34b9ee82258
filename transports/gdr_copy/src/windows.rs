//! The pieces of device memory that are mapped, most recently used first.

use std::ops::Range;
use std::sync::Arc;

use cuda_driver::{Block, Driver, Kind};
use parking_lot::Mutex;
use ucs::{Result, bail};

use crate::gdrapi::{Gdr, PAGE, Window};

/// An allocation is mapped in aligned pieces of this size, so that a large one costs no more of
/// the PCI window than the parts that messages touch.
const PIECE: usize = 2 << 20;

struct Piece {
    /// Memory that is freed and allocated again has a new id, and so is mapped anew.
    buffer_id: u64,
    start: usize,
    /// A refusal is kept too: asking again would cost each message a system call.
    window: Result<Window>,
}

pub(crate) struct Windows {
    driver: Driver,
    gdr: Arc<Gdr>,
    pieces: Mutex<Vec<Piece>>,
    limit: usize,
}

impl Windows {
    pub(crate) fn new(driver: Driver, gdr: Arc<Gdr>, limit: usize) -> Self {
        Self { driver, gdr, pieces: Mutex::default(), limit: limit.max(1) }
    }

    /// Calls `copy` with each window that `length` bytes at `address` lie in, the address of their
    /// part in it, and that part's place among them.
    pub(crate) fn for_each(
        &self,
        address: usize,
        length: usize,
        mut copy: impl FnMut(&Window, usize, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        if length == 0 {
            return Ok(());
        }
        let fits = |block: &Block| block.kind == Kind::Plain && length <= block.range.end - address;
        let Some(block) = self.driver.locate(address).filter(fits) else {
            bail!(UNSUPPORTED, "{length} bytes at {address:#x} are not in one cudaMalloc block");
        };
        let mut pieces = self.pieces.lock();
        let (mut at, end) = (address, address + length);
        while at < end {
            let start = at - at % PIECE;
            let until = end.min(start + PIECE);
            let window = self.bring_to_front(&mut pieces, &block, start).window.as_ref();
            copy(window.map_err(Clone::clone)?, at, at - address..until - address)?;
            at = until;
        }
        Ok(())
    }

    fn bring_to_front<'a>(
        &self,
        pieces: &'a mut Vec<Piece>,
        block: &Block,
        start: usize,
    ) -> &'a Piece {
        match pieces.iter().position(|it| it.buffer_id == block.id && it.start == start) {
            Some(index) => pieces[..=index].rotate_right(1),
            None => {
                pieces.truncate(self.limit - 1);
                let first = start.max(block.range.start - block.range.start % PAGE);
                let end = (start + PIECE).min(block.range.end.next_multiple_of(PAGE));
                pieces.insert(
                    0,
                    Piece { buffer_id: block.id, start, window: self.gdr.map(first..end) },
                );
            }
        }
        &pieces[0]
    }
}
