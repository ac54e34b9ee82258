//! The memory of a test, which transports and the peer use while we hold no borrow of it.
//!
//! The port that owns the [`Blocks`] drops its endpoint first, so they outlive every loan. A test
//! flushes before it reads or changes a block that it has lent.
#![allow(unsafe_code)]

use std::ops::Range;

use anyhow::{Context, Result};
use rucx::MemoryType;
use rucx::transport::{Domain, Loan, Region, Window};

use crate::catalog::{Action, Pattern};
use crate::gpu::Gpu;
use crate::payload;
use crate::plan::Run;

pub struct Blocks {
    /// What is sent or put. Gets and atomics fill the first.
    pub local: Vec<Block>,
    /// What the peer puts to, gets from, and changes.
    pub exposed: Option<Block>,
    gpu: Option<Gpu>,
}

pub struct Block {
    /// The transport's registration or allocation, if it has any.
    pub region: Option<Region>,
    window: Window,
    memory: MemoryType,
    /// Where a message's bytes lie.
    pub parts: Vec<Range<usize>>,
    _backing: (Option<Region>, Vec<u8>),
}

impl Blocks {
    pub fn new(domain: &Domain, run: &Run) -> Result<Self> {
        let (action, gpu) = (run.test.action, Gpu::for_memories(run.memories)?);
        let block = |parts, memory, is_exposed| {
            Block::new(domain, parts, memory, gpu.as_ref(), is_exposed).with_context(|| {
                format!("{} cannot use {memory} memory of this size", domain.attr().name)
            })
        };
        let count =
            if action == Action::Put && run.test.pattern == Pattern::PingPong { 2 } else { 1 };
        let memory = if action.is_atomic() { MemoryType::Host } else { run.memories.send };
        let local = (0..count).map(|_| block(run.parts(run.layouts().send), memory, false));
        let local = local.collect::<Result<_>>()?;
        let whole = std::iter::once(0..run.size()).collect();
        let exposed = action.is_one_sided().then(|| block(whole, run.memories.receive, true));
        Ok(Self { local, exposed: exposed.transpose()?, gpu })
    }

    /// Copies out of `block`, from `offset` on, whatever its parts.
    #[inline(always)]
    pub fn read_at(&self, block: &Block, offset: usize, room: &mut [u8]) -> Result<()> {
        let address = block.window.address() + offset;
        match &self.gpu {
            Some(gpu) if block.memory != MemoryType::Host => gpu.read(address, room),
            _ => Ok(block.window.get(address as u64, room)?),
        }
    }

    pub fn read(&self, block: &Block) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for part in &block.parts {
            let start = bytes.len();
            bytes.resize(start + part.len(), 0);
            self.read_at(block, part.start, &mut bytes[start..])?;
        }
        Ok(bytes)
    }

    pub fn write(&self, block: &Block, mut bytes: &[u8]) -> Result<()> {
        block.parts.iter().try_for_each(|part| {
            let address = block.window.address() + part.start;
            let bytes = bytes.split_off(..part.len()).expect("a whole message");
            match &self.gpu {
                Some(gpu) if block.memory != MemoryType::Host => gpu.write(address, bytes),
                _ => Ok(block.window.put(address as u64, bytes)?),
            }
        })
    }
}

impl Block {
    fn new(
        domain: &Domain,
        parts: Vec<Range<usize>>,
        memory: MemoryType,
        gpu: Option<&Gpu>,
        is_exposed: bool,
    ) -> Result<Self> {
        let length = parts.last().map_or(0, |last| last.end).max(1);
        let (attr, page) = (domain.attr(), ucs::system::page_size());
        let (mut region, mut on_gpu, mut on_host) = (None, None, Vec::new());
        let address = match gpu.filter(|_| memory != MemoryType::Host) {
            Some(gpu) => on_gpu.insert(gpu.domain().allocate_as(length, memory)?).info().address,
            None if is_exposed && attr.allocates_host() => {
                // Shared memory is not counted until it is touched, and then fails with a signal.
                payload::filler(length)?;
                region.insert(domain.allocate(length)?).info().address
            }
            None => {
                on_host = payload::filler(length + page)?;
                on_host.as_mut_ptr().expose_provenance().next_multiple_of(page)
            }
        };
        // SAFETY: the memory is kept beside the window, and outlives its registration.
        let window = unsafe { Window::new(address, length) };
        if region.is_none() && attr.registers.has(memory) {
            region = Some(domain.register_as(&window, memory)?);
        }
        Ok(Self { region, window, memory, parts, _backing: (on_gpu, on_host) })
    }

    pub fn is_on_host(&self) -> bool {
        self.memory == MemoryType::Host
    }

    /// Runs `copy` on a part of a local block in host memory.
    #[inline(always)]
    pub fn with_bytes<T>(&self, part: Range<usize>, copy: impl FnOnce(&mut [u8]) -> T) -> T {
        assert!(self.is_on_host());
        let mut loan = self.loan(part, false);
        // SAFETY: no peer has the key of a local block, no loan covers a part that is copied, and
        // these calls do not nest.
        copy(unsafe { loan.bytes_mut() })
    }

    #[inline(always)]
    pub fn loan(&self, part: Range<usize>, is_registered: bool) -> Loan {
        // SAFETY: see the module. The region covers the block, and is of the endpoint's domain.
        unsafe {
            let whole = Loan::from_raw(self.window.address(), self.window.length(), self.memory);
            let region = self.region.as_ref().filter(|_| is_registered);
            region.map_or(whole, |region| whole.registered(region)).part(part)
        }
    }
}

/// The peer's block, mapped into this process.
pub struct Mapping {
    window: Window,
    _region: Region,
}

impl Mapping {
    pub fn new(domain: &Domain, key: &[u8]) -> Result<Self> {
        let region = domain.attach(key).context("cannot map the peer's memory")?;
        // SAFETY: the two are kept together, and the peer keeps its block until the last barrier.
        Ok(Self { window: unsafe { region.window() }, _region: region })
    }

    #[inline(always)]
    pub fn window(&self) -> &Window {
        &self.window
    }
}
