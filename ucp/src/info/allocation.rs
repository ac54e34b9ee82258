//! How a context would allocate some memory.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::Serialize;
use ucs::config::{Size, Value};
use ucs::{MemoryType, Result, bail, error};

use crate::{Access, Context};

#[derive(Debug, Serialize)]
pub struct AllocationInfo {
    pub bytes: usize,
    pub address: usize,
    /// A memory domain, or `mmap`.
    pub allocator: String,
    pub page_bytes: usize,
    pub registered_on: Vec<String>,
    pub key_bytes: usize,
}

impl Context {
    /// Allocates `SIZE` or `SIZE,TYPE`, describes it, and frees it.
    pub fn try_allocation(self: &Arc<Self>, wish: &str) -> Result<AllocationInfo> {
        let (size, kind) = wish.split_once(',').unwrap_or((wish, "host"));
        let is_meant = |one: &MemoryType| one.name().eq_ignore_ascii_case(kind.trim());
        let Some(kind) = MemoryType::ALL.into_iter().find(is_meant) else {
            bail!(UNSUPPORTED, "memory type '{kind}' is not host, cuda or cuda-managed");
        };
        let size = Size::parse(size)
            .map_err(|expected| error!(INVALID_PARAM, "cannot allocate '{size}': {expected}"))?;
        let memory = self.allocate_as(size.0, Access::all(), kind)?;
        let (domains, maker) = memory.domains();
        Ok(AllocationInfo {
            bytes: memory.length(),
            address: memory.address(),
            allocator: maker.map_or("mmap".into(), |domain| domain.attr().name.to_string()),
            page_bytes: ucs::system::page_size(),
            registered_on: domains.map(|domain| domain.attr().name.to_string()).collect(),
            key_bytes: memory.pack_key()?.len(),
        })
    }
}

impl Display for AllocationInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, allocator, registered_on, key_bytes, .. } = self;
        let (size, page) = (Size(self.bytes), Size(self.page_bytes));
        writeln!(f, "#\n# UCP memory allocation\n#")?;
        writeln!(
            f,
            "#  allocated {size} at address {address:#x} with {allocator}, pagesize: {page}"
        )?;
        writeln!(f, "#  registered on: {}\n#\n#  rkey size: {key_bytes}", registered_on.join(" "))
    }
}
