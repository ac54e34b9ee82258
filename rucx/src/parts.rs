//! Scatter-gather lists.
#![allow(unsafe_code)] // Lends the engine a list of addresses.

use std::fmt;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::rc::Rc;

use ucp::{IoVec, Sink, Source};

use crate::{DeviceBuffer, MemoryType, Receivable, Result, Sendable};

/// Several ranges of one allocation, which are sent or filled as if they were joined. An `Rc` of
/// it can be sent.
///
/// ```
/// # use rucx::{Context, Features, Parts};
/// # let worker = Context::builder(Features::TAG).set("TLS", "self").build()?.worker()?;
/// # let endpoint = worker.connect(&worker.address())?;
/// let columns = Parts::new(b"ab..cd..".to_vec(), [0..2, 4..6])?;
/// endpoint.tag_send(0, columns).wait()?;
/// assert_eq!(worker.tag_receive(0, vec![0; 4]).wait()?.buffer, b"abcd");
/// # Ok::<(), rucx::Error>(())
/// ```
pub struct Parts(Box<Layout>);

struct Layout {
    list: Vec<IoVec>,
    memory: MemoryType,
    /// Used only through the list.
    _whole: Whole,
}

#[expect(dead_code, reason = "it is kept for its drop")]
enum Whole {
    Host(Vec<u8>),
    Device(DeviceBuffer),
}

impl Parts {
    /// Fails unless the ranges are inside the vector, in rising order, and apart.
    pub fn new(mut whole: Vec<u8>, ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let list = list(whole.as_mut_ptr(), whole.len(), ranges)?;
        Ok(Self(Box::new(Layout { list, memory: MemoryType::Host, _whole: Whole::Host(whole) })))
    }

    /// As [`Self::new`], in memory that may be a GPU's.
    pub fn on_device(
        whole: DeviceBuffer,
        ranges: impl IntoIterator<Item = Range<usize>>,
    ) -> Result<Self> {
        let list = list(with_exposed_provenance_mut(whole.address()), whole.length(), ranges)?;
        let memory = whole.memory_type();
        Ok(Self(Box::new(Layout { list, memory, _whole: Whole::Device(whole) })))
    }

    /// Where each part is, as for [`DeviceBuffer::address`].
    pub fn addresses(&self) -> impl Iterator<Item = Range<usize>> {
        let range = |start: usize, length| start..start + length;
        self.0.list.iter().map(move |part| range(part.buffer.expose_provenance(), part.length))
    }

    /// The bytes of each part, if they are in host memory.
    pub fn slices(&self) -> Option<impl Iterator<Item = &[u8]>> {
        // SAFETY: the parts are ours, and an operation that writes them has taken `self`.
        Some(self.on_host()?.map(|part| unsafe { &*part }))
    }

    /// As [`Self::slices`], to write them.
    pub fn slices_mut(&mut self) -> Option<impl Iterator<Item = &mut [u8]>> {
        // SAFETY: the parts are ours alone, and no two overlap.
        Some(self.on_host()?.map(|part| unsafe { &mut *part }))
    }

    fn on_host(&self) -> Option<impl Iterator<Item = *mut [u8]>> {
        let filled = self.0.list.iter().filter(|part| part.length > 0);
        let slice =
            |part: &IoVec| std::ptr::slice_from_raw_parts_mut(part.buffer.cast(), part.length);
        (self.0.memory == MemoryType::Host).then(|| filled.map(slice))
    }
}

fn list(
    start: *mut u8,
    length: usize,
    ranges: impl IntoIterator<Item = Range<usize>>,
) -> Result<Vec<IoVec>> {
    let mut free = 0..length;
    let part = |range: Range<usize>| {
        if !(free.start <= range.start && range.start <= range.end && range.end <= free.end) {
            ucs::bail!(OUT_OF_RANGE, "the part {range:?} is not inside the bytes left, {free:?}");
        }
        free.start = range.end;
        Ok(IoVec { buffer: start.wrapping_add(range.start).cast(), length: range.len() })
    };
    ranges.into_iter().map(part).collect()
}

impl fmt::Debug for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Parts({} of {} memory)", self.0.list.len(), self.0.memory)
    }
}

impl Sendable for Parts {
    #[inline(always)]
    unsafe fn source(&self, worker: &ucp::Worker) -> Result<Source> {
        // SAFETY: the list and its memory are ours, stay put, and are located before any use.
        let source = unsafe {
            match &self.0.list[..] {
                [only] => Source::contiguous(only.buffer.cast(), only.length),
                several => Source::parts(several)?,
            }
        };
        source.located(worker, Some(self.0.memory))
    }
}

impl Sendable for Rc<Parts> {
    #[inline(always)]
    unsafe fn source(&self, worker: &ucp::Worker) -> Result<Source> {
        // SAFETY: by the caller's promise; and a shared buffer cannot be received into.
        unsafe { Parts::source(self, worker) }
    }
}

impl Receivable for Parts {
    #[inline(always)]
    unsafe fn sink(&mut self, worker: &ucp::Worker) -> Result<Sink> {
        // SAFETY: as in `source`.
        let sink = unsafe {
            match &self.0.list[..] {
                [only] => Sink::contiguous(only.buffer.cast(), only.length),
                several => Sink::parts(several)?,
            }
        };
        sink.located(worker, Some(self.0.memory))
    }
}
