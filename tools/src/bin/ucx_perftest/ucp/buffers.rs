//! The buffers of messages, in any layout and memory.

use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context as _, Result};
use rucx::{Context, MemoryType, Parts};

use crate::gpu::Gpu;
use crate::payload;
use crate::plan::{Layout, Run};

const CACHE_LINE: usize = 64;

/// Makes, fills and reads them.
#[derive(Clone)]
pub struct Buffers {
    pub context: Context,
    gpu: Option<Rc<Gpu>>,
}

impl Buffers {
    pub fn new(context: &Context, run: &Run) -> Result<Self> {
        Ok(Self { context: context.clone(), gpu: Gpu::for_memories(run.memories)?.map(Rc::new) })
    }

    /// One that is sent from, or that a get fills.
    pub fn source(&self, run: &Run) -> Result<Parts> {
        self.allocate(run, run.layouts().send, run.memories.send)
    }

    pub fn room(&self, run: &Run) -> Result<Parts> {
        self.allocate(run, run.layouts().receive, run.memories.receive)
    }

    fn allocate(&self, run: &Run, layout: Layout, memory: MemoryType) -> Result<Parts> {
        let parts = run.parts(layout);
        let length = parts.last().map_or(0, |last| last.end);
        if memory != MemoryType::Host {
            let whole = self.context.device_buffer(length, memory);
            let whole = whole.with_context(|| format!("cannot use {memory} memory (-m)"))?;
            return Ok(Parts::on_device(whole, parts)?);
        }
        // As aligned as UCX's, which start on a page.
        let alignment = length.next_power_of_two().clamp(CACHE_LINE, ucs::system::page_size());
        let whole = payload::filler(length + alignment)?;
        let start = whole.as_ptr().align_offset(alignment);
        let shifted = |part: Range<usize>| start + part.start..start + part.end;
        Ok(Parts::new(whole, parts.into_iter().map(shifted))?)
    }

    pub fn gpu(&self) -> &Gpu {
        self.gpu.as_ref().expect("the plan has named a GPU's memory")
    }

    /// Copies as many of `bytes` as fit.
    #[inline]
    pub fn write(&self, buffer: &mut Parts, mut bytes: &[u8]) -> Result<()> {
        let mut next =
            |length: usize| bytes.split_off(..length.min(bytes.len())).unwrap_or_default();
        if let Some(slices) = buffer.slices_mut() {
            slices.for_each(|slice| {
                let part = next(slice.len());
                slice[..part.len()].copy_from_slice(part);
            });
            return Ok(());
        }
        buffer.addresses().try_for_each(|part| self.gpu().write(part.start, next(part.len())))
    }

    pub fn read(&self, buffer: &Parts) -> Result<Vec<u8>> {
        if let Some(slices) = buffer.slices() {
            return Ok(Vec::from_iter(slices).concat());
        }
        let mut bytes = Vec::new();
        for part in buffer.addresses() {
            let start = bytes.len();
            bytes.resize(start + part.len(), 0);
            self.gpu().read(part.start, &mut bytes[start..])?;
        }
        Ok(bytes)
    }
}
