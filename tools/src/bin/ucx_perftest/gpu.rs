//! Filling and reading a GPU's memory, outside what is measured.

use anyhow::{Context, Result};
use rucx::MemoryType;
use rucx::transport::{Domain, Ep, Iface};

use crate::plan::Memories;

pub struct Gpu {
    ep: Ep,
    iface: Iface,
}

impl Gpu {
    /// `None` if all the memory is the host's.
    pub fn for_memories(memories: Memories) -> Result<Option<Self>> {
        let open =
            |memory| Self::open(memory).with_context(|| format!("cannot use {memory} memory (-m)"));
        memories.on_device().map(open).transpose()
    }

    fn open(memory: MemoryType) -> Result<Self> {
        let iface = tools::staging::open(memory)
            .context("no transport has found a GPU; `ucx_info --doctor` says why")?;
        Ok(Self { ep: iface.connect(&iface.address(), 0)?, iface })
    }

    pub fn domain(&self) -> &Domain {
        self.iface.domain()
    }

    pub fn read(&self, address: usize, room: &mut [u8]) -> Result<()> {
        if !room.is_empty() {
            self.ep.read(room, address as u64, &[])?;
        }
        Ok(())
    }

    pub fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.ep.write(bytes, address as u64, &[])?;
        }
        Ok(())
    }
}
