//! What the driver knows of an address.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;

use crate::api::Handle;
use crate::failure::Code;
use crate::{Context, Device, Driver};

const CONTEXT: c_int = 1;
const MEMORY_TYPE: c_int = 2;
const SYNC_MEMOPS: c_int = 6;
const BUFFER_ID: c_int = 7;
const IS_MANAGED: c_int = 8;
const DEVICE_ORDINAL: c_int = 9;
const RANGE_START: c_int = 11;
const RANGE_SIZE: c_int = 12;
const POOL: c_int = 17;
const MAPPING_SIZE: c_int = 18;
const MAPPING_START: c_int = 19;

const ON_HOST: c_uint = 1;
const ON_DEVICE: c_uint = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Host memory that devices can copy to and from.
    Pinned,
    Managed,
    /// From `cuMemAlloc`, the only kind that has IPC handles.
    Plain,
    /// From a stream-ordered pool.
    Pooled,
    /// One piece from `cuMemMap`. A buffer may go on into the next.
    Mapped,
}

/// One allocation.
#[derive(Clone)]
pub struct Block {
    pub kind: Kind,
    pub range: Range<usize>,
    /// No other allocation of this process ever has it.
    pub id: u64,
    pub device: Device,
    /// Pooled and mapped memory has none, and outlives a reset.
    pub context: Option<Context>,
}

impl Driver {
    /// `None` for an address that the driver does not know. Needs no context.
    ///
    /// A plain `cudaMemcpy` or `cudaMemset` may return before the device is written, yet programs
    /// send the buffer next. So this also has the driver finish those first, now and in future.
    pub fn locate(self, address: usize) -> Option<Block> {
        let (mut context, mut pool): (Handle, Handle) = (0, 0);
        let (mut place, mut managed, mut synchronous): (c_uint, c_uint, c_uint) = (0, 0, 0);
        let (mut id, mut device, mut start, mut size) = (0u64, Device::default(), 0usize, 0usize);
        self.ask(
            address,
            [
                (CONTEXT, (&raw mut context).cast()),
                (MEMORY_TYPE, (&raw mut place).cast()),
                (SYNC_MEMOPS, (&raw mut synchronous).cast()),
                (BUFFER_ID, (&raw mut id).cast()),
                (IS_MANAGED, (&raw mut managed).cast()),
                (DEVICE_ORDINAL, (&raw mut device.0).cast()),
                (RANGE_START, (&raw mut start).cast()),
                (RANGE_SIZE, (&raw mut size).cast()),
                (POOL, (&raw mut pool).cast()),
            ],
        );
        let kind = match place {
            _ if managed != 0 => Kind::Managed,
            ON_HOST => Kind::Pinned,
            ON_DEVICE if pool != 0 => Kind::Pooled,
            ON_DEVICE if context != 0 => Kind::Plain,
            ON_DEVICE => Kind::Mapped,
            _ => return None,
        };
        if synchronous == 0 && matches!(kind, Kind::Plain | Kind::Pooled) {
            // SAFETY: the value has the attribute's type.
            unsafe { (self.api.cuPointerSetAttribute)(&1, SYNC_MEMOPS, address) };
        }
        // The range of a piece is that of its whole reservation, which may have holes.
        let piece = (kind == Kind::Mapped).then(|| self.mapping_at(address)).flatten();
        let context = (context != 0).then_some(Context { driver: self, handle: context, device });
        Some(Block { kind, range: piece.unwrap_or(start..start + size), id, device, context })
    }

    /// Zero for an address that the driver does not know.
    pub(crate) fn buffer_id(self, address: usize) -> u64 {
        let mut id = 0u64;
        self.ask(address, [(BUFFER_ID, (&raw mut id).cast())]);
        id
    }

    /// A failure, as when the process is exiting, leaves the answers as they were.
    fn ask<const N: usize>(self, address: usize, questions: [(c_int, *mut c_void); N]) {
        let (names, places) = (questions.map(|(name, _)| name), questions.map(|(_, place)| place));
        // SAFETY: this file gives each attribute a place of its type.
        unsafe {
            (self.api.cuPointerGetAttributes)(N as c_uint, names.as_ptr(), places.as_ptr(), address)
        };
    }

    fn mapping_at(self, address: usize) -> Option<Range<usize>> {
        let ask = |attribute| {
            let mut answer = 0usize;
            // SAFETY: both attributes are as wide as an address.
            let code = unsafe {
                (self.api.cuPointerGetAttribute)((&raw mut answer).cast(), attribute, address)
            };
            (code == Code::SUCCESS).then_some(answer)
        };
        let start = ask(MAPPING_START)?;
        Some(start..start + ask(MAPPING_SIZE)?)
    }
}
