//! Gathers what arrives for a device's memory in a pinned fragment, since a copy to the device
//! takes microseconds however little it moves.

use ucs::Status;

use crate::Sink;
use crate::device::{FRAGMENT, Fragment};

/// What is longer than this is worth a copy of its own.
const PIECE: usize = 256 << 10;

pub(super) struct Spool {
    fragment: Fragment,
    /// Where in the sink the bytes that it holds belong, and how many there are.
    offset: usize,
    held: usize,
}

impl Spool {
    /// `None` where the `first` bytes of a message of `length` may as well go straight to the sink.
    pub(super) fn open(sink: &Sink, first: usize, length: usize) -> Option<Box<Self>> {
        let devices = sink.devices().filter(|_| first < length.min(PIECE))?;
        let fragment = devices.pool(None)?.take_any()?;
        Some(Box::new(Self { fragment, offset: 0, held: 0 }))
    }

    /// Where the bytes for `offset` go, which follow any that it holds. It is never empty.
    pub(super) fn room(&mut self, offset: usize) -> &mut [u8] {
        if self.held == 0 {
            self.offset = offset;
        }
        &mut self.fragment.bytes()[self.held..]
    }

    /// Counts bytes that have been written to [`Self::room`].
    pub(super) fn advance(&mut self, sink: &mut Sink, length: usize) -> Status {
        self.held += length;
        if self.held == FRAGMENT { self.drain(sink) } else { Status::OK }
    }

    pub(super) fn write(&mut self, sink: &mut Sink, mut offset: usize, mut bytes: &[u8]) -> Status {
        let mut status = Status::OK;
        if bytes.len() >= PIECE {
            status = self.drain(sink);
            return if status == Status::OK { sink.write(offset, bytes) } else { status };
        }
        while !bytes.is_empty() && status == Status::OK {
            let room = self.room(offset);
            let (now, later) = bytes.split_at(room.len().min(bytes.len()));
            room[..now.len()].copy_from_slice(now);
            status = self.advance(sink, now.len());
            (offset, bytes) = (offset + now.len(), later);
        }
        status
    }

    pub(super) fn drain(&mut self, sink: &mut Sink) -> Status {
        let held = std::mem::take(&mut self.held);
        sink.write(self.offset, &self.fragment.bytes()[..held])
    }
}
