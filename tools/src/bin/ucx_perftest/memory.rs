//! The memory that messages lie in.

use anyhow::{Context as _, Result};
use rucx::{Context, DeviceBuffer, MemoryType, Receivable};

/// As in UCX, each side sends from the one type and receives into the other.
#[derive(Clone, Copy)]
pub struct Memories {
    pub send: MemoryType,
    pub receive: MemoryType,
}

impl Memories {
    pub fn parse(text: &str) -> Result<Self, String> {
        let find = |name: &str| {
            let is_it = |memory: &MemoryType| memory.name().eq_ignore_ascii_case(name.trim());
            MemoryType::ALL.into_iter().find(is_it).ok_or_else(|| {
                format!(
                    "expected one or two of {}",
                    MemoryType::ALL.map(MemoryType::name).join(", ")
                )
            })
        };
        let (send, receive) = text.split_once(',').unwrap_or((text, text));
        Ok(Self { send: find(send)?, receive: find(receive)? })
    }
}

pub trait Room: Receivable + Sized {
    fn allocate(context: &Context, size: usize, memory: MemoryType) -> Result<Self>;
}

impl Room for Vec<u8> {
    /// Its pages are all touched, so that no test pays for their faults.
    fn allocate(_: &Context, size: usize, _: MemoryType) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).with_context(|| format!("no room for {size} bytes (-s)"))?;
        bytes.resize(size, 0x5a);
        Ok(bytes)
    }
}

impl Room for DeviceBuffer {
    fn allocate(context: &Context, size: usize, memory: MemoryType) -> Result<Self> {
        let buffer = context.device_buffer(size, memory);
        buffer.with_context(|| format!("cannot use {memory} memory (-m)"))
    }
}
