//! Our own streams in one context, and the copies on them.

use std::cell::{Cell, RefCell};
use std::ffi::c_uint;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use ucs::{Result, error};

use crate::api::{Handle, call};
use crate::failure::Code;
use crate::{Context, Current, Driver, Owned};

/// The application's default stream neither waits for ours, nor holds them up.
const NON_BLOCKING: c_uint = 1;
const UNIFIED: c_uint = 4;
/// The driver may carry out a copy to the device that is shorter than this on the compute engine.
const INLINE_LIMIT: usize = 64 << 10;

/// The CPU takes longer to copy this much than the device does, and it stays in the cache.
const BOUNCE_CHUNK: usize = 256 << 10;

/// What a copy moves.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub to: usize,
    pub from: usize,
    pub length: usize,
}

impl Span {
    fn last(self, length: usize) -> Self {
        let skipped = self.length - length;
        Self { to: self.to + skipped, from: self.from + skipped, length }
    }

    /// # Safety
    /// Both ranges are valid for the CPU, and the target is the caller's to write.
    pub unsafe fn copy_by_cpu(self) {
        let from = with_exposed_provenance::<u8>(self.from);
        // SAFETY: by the caller's promise.
        unsafe { from.copy_to(with_exposed_provenance_mut(self.to), self.length) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    ToHost,
    ToDevice,
    OnDevice,
}

/// One of a station's streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// For copies that the caller waits for.
    Urgent,
    ToHost,
    ToDevice,
    /// Copies within the device take these in turn, so that one starts while another ends.
    Even,
    Odd,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub(crate) struct Rectangle {
    from: Rows,
    to: Rows,
    width: usize,
    height: usize,
}

#[repr(C)]
#[derive(Default)]
struct Rows {
    corner: [usize; 2],
    memory_type: c_uint,
    host: usize,
    address: usize,
    array: Handle,
    pitch: usize,
}

/// What one thread at a time needs to copy in one context.
pub struct Station {
    pub(crate) driver: Driver,
    /// Two chunks that pageable memory passes through. It also shows whether the context lives.
    bounce: Owned,
    streams: [Cell<Handle>; Lane::Odd as usize + 1],
    is_odd_turn: Cell<bool>,
    pub(crate) spare_events: RefCell<Vec<Handle>>,
}

impl Station {
    pub fn new(context: Context) -> Result<Self> {
        Ok(Self {
            driver: context.driver,
            bounce: context.enter()?.allocate_pinned(2 * BOUNCE_CHUNK)?,
            streams: Default::default(),
            is_odd_turn: Cell::new(false),
            spare_events: RefCell::default(),
        })
    }

    pub fn is_in(&self, context: Context) -> bool {
        self.bounce.is_in(context)
    }

    pub fn is_alive(&self) -> bool {
        self.bounce.context().is_some()
    }

    pub fn visit(&self) -> Result<Visit<'_>> {
        let gone = || error!(IO_ERROR, "a CUDA context was reset or destroyed during a copy");
        Ok(Visit { station: self, current: self.bounce.context().ok_or_else(gone)?.enter()? })
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        let Ok(_visit) = self.visit() else { return };
        let streams = self.streams.iter().map(Cell::get).filter(|&stream| stream != 0);
        // SAFETY: the context lives, and no mark is left, since each holds the station.
        unsafe {
            streams.for_each(|stream| _ = (self.driver.api.cuStreamDestroy_v2)(stream));
            for event in self.spare_events.take() {
                (self.driver.api.cuEventDestroy_v2)(event);
            }
        }
    }
}

/// A station whose context lives, and is current.
pub struct Visit<'a> {
    station: &'a Station,
    pub current: Current,
}

impl Visit<'_> {
    /// Starts a copy of device or pinned memory, and returns its lane.
    ///
    /// # Safety
    /// Until the lane has finished it, both ranges stay valid and the target is the caller's.
    pub unsafe fn start(&self, way: Way, span: Span) -> Result<Lane> {
        let turn = &self.station.is_odd_turn;
        let lane = match way {
            Way::ToHost => Lane::ToHost,
            Way::ToDevice => Lane::ToDevice,
            Way::OnDevice if turn.replace(!turn.get()) => Lane::Odd,
            Way::OnDevice => Lane::Even,
        };
        // SAFETY: by the caller's promise.
        unsafe { self.enqueue(lane, way, span) }.map(|()| lane)
    }

    /// The same, but returns when the copy is over.
    ///
    /// # Safety
    /// Both ranges are valid, and the target is the caller's to write.
    pub unsafe fn copy(&self, way: Way, span: Span) -> Result<()> {
        // SAFETY: by the caller's promise.
        unsafe { self.enqueue(Lane::Urgent, way, span) }?;
        self.finish(Lane::Urgent)
    }

    /// Copies any host memory to the device. The CPU fills one chunk while the device takes the
    /// other, which beats the driver's own handling of pageable memory.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    pub unsafe fn bounce_to_device(&self, span: Span) -> Result<()> {
        for (index, (inward, outward)) in self.chunks(span).enumerate() {
            // SAFETY: by the caller's promise; and the chunk's last use was waited for.
            unsafe {
                inward.copy_by_cpu();
                if index > 0 {
                    self.finish(Lane::Urgent)?;
                }
                self.enqueue(Lane::Urgent, Way::ToDevice, outward)?;
            }
        }
        self.finish(Lane::Urgent)
    }

    /// The same, from the device.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    pub unsafe fn bounce_to_host(&self, span: Span) -> Result<()> {
        let mut filled: Option<Span> = None;
        // SAFETY: by the caller's promise; and the CPU empties only a chunk that was waited for.
        unsafe {
            for (inward, outward) in self.chunks(span) {
                self.enqueue(Lane::Urgent, Way::ToHost, inward)?;
                filled.replace(outward).inspect(|earlier| earlier.copy_by_cpu());
                self.finish(Lane::Urgent)?;
            }
            filled.inspect(|last| last.copy_by_cpu());
        }
        Ok(())
    }

    /// For each part of a span, its copy into a chunk and its copy out of that.
    fn chunks(&self, span: Span) -> impl Iterator<Item = (Span, Span)> {
        let first = self.station.bounce.address();
        let chunks = [first, first + BOUNCE_CHUNK].into_iter().cycle();
        (0..span.length).step_by(BOUNCE_CHUNK).zip(chunks).map(move |(offset, chunk)| {
            let rest = span.last(span.length - offset);
            let part = Span { length: rest.length.min(BOUNCE_CHUNK), ..rest };
            (Span { to: chunk, ..part }, Span { from: chunk, ..part })
        })
    }

    /// Waits for the copies that have been started in a lane.
    pub fn finish(&self, lane: Lane) -> Result<()> {
        let stream = self.stream(lane)?;
        // SAFETY: the stream is of the context that is being visited.
        unsafe { call!(self.station.driver, cuStreamSynchronize(stream)) }
    }

    pub(crate) fn stream(&self, lane: Lane) -> Result<Handle> {
        let known = &self.station.streams[lane as usize];
        if known.get() == 0 {
            // SAFETY: the answer has its place.
            unsafe { call!(self.station.driver, cuStreamCreate(known.as_ptr(), NON_BLOCKING)) }?;
        }
        Ok(known.get())
    }

    /// Processes take turns at a GPU's compute engine, and a change of turn costs 140 µs on an
    /// H200, while its copy engines serve all of them at once. The driver gives any copy of more
    /// than one row to a copy engine, so a short copy to the device is posed as two rows.
    unsafe fn enqueue(&self, lane: Lane, way: Way, span: Span) -> Result<()> {
        let (driver, stream) = (self.station.driver, self.stream(lane)?);
        let in_two_rows = |Span { to, from, length }| {
            let pitch = length / 2;
            let rows = |address| Rows { memory_type: UNIFIED, address, pitch, ..Rows::default() };
            let rectangle = Rectangle { from: rows(from), to: rows(to), width: pitch, height: 2 };
            // SAFETY: by the caller's promise, since the rows lie within the span.
            unsafe { (driver.api.cuMemcpy2DAsync_v2)(&rectangle, stream) == Code::SUCCESS }
        };
        if way == Way::ToDevice
            && (2..INLINE_LIMIT).contains(&span.length)
            && in_two_rows(span)
            && (span.length.is_multiple_of(2) || in_two_rows(span.last(2)))
        {
            return Ok(());
        }
        // SAFETY: by the caller's promise.
        let started =
            unsafe { call!(driver, cuMemcpyAsync(span.to, span.from, span.length, stream)) };
        // A copy that fails may have started in part, and nobody else will wait for it.
        started.inspect_err(|_| _ = self.finish(lane))
    }
}
