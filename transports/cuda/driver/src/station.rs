//! Our own streams in one context, and the copies on them.

use std::cell::{Cell, RefCell};
use std::ffi::{c_uint, c_void};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::rc::Rc;
use std::sync::Arc;

use ucs::{Result, Signal, error};

use crate::api::{Handle, call};
use crate::failure::Code;
use crate::{Context, Current, Driver, Owned};

/// The application's default stream neither waits for ours, nor holds them up.
const NON_BLOCKING: c_uint = 1;
const NO_TIMING: c_uint = 2;
const UNIFIED: c_uint = 4;
/// The driver may carry out a copy to the device that is shorter than this on the compute engine.
const INLINE_LIMIT: usize = 64 << 10;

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

/// Each has a stream, so that none waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    ToHost,
    ToDevice,
    OnDevice,
}

/// The stream after those of the three ways is for copies that the caller waits for.
const WAITED_FOR: usize = 3;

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
    driver: Driver,
    /// Pinned memory for small copies. It also shows whether the context lives.
    bounce: Owned,
    streams: [Cell<Handle>; WAITED_FOR + 1],
    spare_events: RefCell<Vec<Handle>>,
}

impl Station {
    /// Up to here, two copies through pinned memory beat the driver's one from pageable memory.
    pub const BOUNCE_SIZE: usize = 256 << 10;

    pub fn new(context: Context) -> Result<Self> {
        Ok(Self {
            driver: context.driver,
            bounce: context.enter()?.allocate_pinned(Self::BOUNCE_SIZE)?,
            streams: Default::default(),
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

    /// Marks the end of the copies that have been started this way.
    pub fn mark(self: &Rc<Self>, way: Way) -> Result<Mark> {
        let visit = self.visit()?;
        let stream = visit.stream(way as usize)?;
        let mut event = self.spare_events.borrow_mut().pop().unwrap_or_default();
        if event == 0 {
            // SAFETY: the answer has its place.
            unsafe { call!(self.driver, cuEventCreate(&mut event, NO_TIMING)) }?;
        }
        let mark = Mark { station: self.clone(), stream, event, is_watched: false };
        // SAFETY: both are of the context that is being visited.
        unsafe { call!(self.driver, cuEventRecord(event, stream)) }.map(|()| mark)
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
    /// Starts a copy, which a later [`Mark`] of its way follows.
    ///
    /// # Safety
    /// Until then both ranges stay valid, and the target is the caller's to write.
    pub unsafe fn start(&self, way: Way, span: Span) -> Result<()> {
        // SAFETY: by the caller's promise.
        unsafe { self.enqueue(self.stream(way as usize)?, way, span) }
    }

    /// Copies, and returns when that is done.
    ///
    /// # Safety
    /// Both ranges are valid, and the target is the caller's to write.
    pub unsafe fn copy(&self, way: Way, span: Span) -> Result<()> {
        let stream = self.stream(WAITED_FOR)?;
        // SAFETY: by the caller's promise. Even a copy that fails may have started in part.
        unsafe {
            let started = self.enqueue(stream, way, span);
            call!(self.station.driver, cuStreamSynchronize(stream)).and(started)
        }
    }

    /// The same, for at most [`Station::BOUNCE_SIZE`] bytes of host memory that is not pinned.
    ///
    /// # Safety
    /// As for [`Self::copy`], and `way` says which range is the host's.
    pub unsafe fn bounce(&self, way: Way, span: Span) -> Result<()> {
        assert!(span.length <= Station::BOUNCE_SIZE && way != Way::OnDevice);
        let bounce = self.station.bounce.address();
        let (first, second) = (Span { to: bounce, ..span }, Span { from: bounce, ..span });
        // SAFETY: by the caller's promise; and the buffer lives, and is only used here.
        unsafe {
            if way == Way::ToDevice {
                first.copy_by_cpu();
                self.copy(way, second)
            } else {
                self.copy(way, first).map(|()| second.copy_by_cpu())
            }
        }
    }

    /// Waits for the copies that have been started this way.
    pub fn finish(&self, way: Way) -> Result<()> {
        let stream = self.stream(way as usize)?;
        // SAFETY: the stream is of the context that is being visited.
        unsafe { call!(self.station.driver, cuStreamSynchronize(stream)) }
    }

    fn stream(&self, index: usize) -> Result<Handle> {
        let known = &self.station.streams[index];
        if known.get() == 0 {
            // SAFETY: the answer has its place.
            unsafe { call!(self.station.driver, cuStreamCreate(known.as_ptr(), NON_BLOCKING)) }?;
        }
        Ok(known.get())
    }

    /// Processes take turns at a GPU's compute engine, and a change of turn costs 140 µs on an
    /// H200, while its copy engines serve all of them at once. The driver gives any copy of more
    /// than one row to a copy engine, so a short copy to the device is posed as two rows.
    unsafe fn enqueue(&self, stream: Handle, way: Way, span: Span) -> Result<()> {
        let driver = self.station.driver;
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
        unsafe { call!(driver, cuMemcpyAsync(span.to, span.from, span.length, stream)) }
    }
}

/// A point in a stream.
pub struct Mark {
    station: Rc<Station>,
    stream: Handle,
    event: Handle,
    is_watched: bool,
}

impl Mark {
    pub fn is_reached(&self) -> Result<bool> {
        let (_visit, driver) = (self.station.visit()?, self.station.driver);
        // SAFETY: the event is of the context that is being visited.
        match unsafe { (driver.api.cuEventQuery)(self.event) } {
            Code::NOT_READY => Ok(false),
            code => driver.judge("a copy on the GPU", code).map(|()| true),
        }
    }

    pub fn wait(&self) -> Result<()> {
        let _visit = self.station.visit()?;
        // SAFETY: the event is of the context that is being visited.
        unsafe { call!(self.station.driver, cuEventSynchronize(self.event)) }
    }

    /// Raises `signal` once, some time after the mark is reached or the device has failed.
    pub fn watch(&mut self, signal: &Arc<Signal>) -> Result<()> {
        unsafe extern "C" fn raise(_: Handle, _: Code, signal: *const c_void) {
            // SAFETY: the driver calls this once, with the share that it was given.
            unsafe { Arc::from_raw(signal.cast::<Signal>()) }.raise();
        }
        if !self.is_watched {
            let _visit = self.station.visit()?;
            let share = Arc::into_raw(signal.clone());
            // SAFETY: the stream is of the context that is being visited, and the share goes
            // either to the callback or back to us.
            unsafe {
                call!(
                    self.station.driver,
                    cuStreamAddCallback(self.stream, raise, share.cast(), 0)
                )
                .inspect_err(|_| drop(Arc::from_raw(share)))?;
            }
            self.is_watched = true;
        }
        Ok(())
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.station.spare_events.borrow_mut().push(self.event);
    }
}
