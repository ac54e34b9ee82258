//! Mapping memory for remote access.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::Arc;

use libc::FILE;
use ucp::{Access, Context, Memory, RemoteKey};
use ucs::{Error, MemoryType, Result, bail, error};

use super::types::*;
use super::{buffers, context};
use crate::base::{UCS_MEMORY_TYPE_RDMA, UCS_MEMORY_TYPE_UNKNOWN, ucs_memory_type_t, ucs_status_t};
use crate::support::handle::{self, Handle};
use crate::support::masked::{self, Params};
use crate::support::stream::Stream;
use crate::support::{args, boundary};

impl Handle for ucp_mem {
    type Target = Memory;
    const NAME: &str = "memory handle";
}

/// `None` leaves it to the library to find out.
pub(crate) fn named_type(kind: Option<ucs_memory_type_t>) -> Result<Option<MemoryType>> {
    // "Unknown" is the last of the list, which in 1.13 ended where RDMA is now.
    let first_unknown =
        if context::has_older_callers() { UCS_MEMORY_TYPE_RDMA } else { UCS_MEMORY_TYPE_UNKNOWN };
    let is_known =
        |kind: &ucs_memory_type_t| !(first_unknown.0..=UCS_MEMORY_TYPE_UNKNOWN.0).contains(&kind.0);
    let ours = |kind: ucs_memory_type_t| {
        MemoryType::from_number(kind.0).ok_or_else(|| {
            error!(
                UNSUPPORTED,
                "memory type {} is not supported; only host and CUDA memory are", kind.0
            )
        })
    };
    kind.filter(is_known).map(ours).transpose()
}

fn access(prot: Option<c_uint>) -> Access {
    let has = |bit| prot.is_none_or(|prot| prot & bit != 0);
    let mut access = Access::empty();
    access.set(Access::READ, has(UCP_MEM_MAP_PROT_REMOTE_READ));
    access.set(Access::WRITE, has(UCP_MEM_MAP_PROT_REMOTE_WRITE));
    access
}

/// # Safety
/// The API's contract.
unsafe fn map(context: &Arc<Context>, params: Params<'_, ucp_mem_map_params_t>) -> Result<Memory> {
    if let Some(exported) = params.exported_memh_buffer().get() {
        // SAFETY: by the caller's promise.
        return context.import(&unsafe { buffers::read(&RemoteKey::FORMAT, exported) }?);
    }
    let named = named_type(params.memory_type().get())?;
    let (length, access) = (params.length().require()?, access(params.prot().get()));
    let address = params.address().get().map_or(0, <*mut c_void>::expose_provenance);
    let has = |flag| params.flags().get().is_some_and(|flags| flags & flag != 0);
    if has(UCP_MEM_MAP_LOCK) && has(UCP_MEM_MAP_NONBLOCK) {
        bail!(INVALID_PARAM, "UCP_MEM_MAP_LOCK and UCP_MEM_MAP_NONBLOCK contradict each other");
    }
    // SAFETY: by the caller's promise.
    let memory = unsafe {
        match (has(UCP_MEM_MAP_ALLOCATE), has(UCP_MEM_MAP_FIXED)) {
            (false, false) => context.register(address, length, access, named),
            (true, false) => context.allocate_as(length, access, named.unwrap_or_default()),
            (true, true) if named.unwrap_or_default() != MemoryType::Host => {
                bail!(INVALID_PARAM, "only host memory can be allocated at a fixed address")
            }
            (true, true) if address != 0 => context.allocate_at(address, length, access),
            _ => {
                bail!(INVALID_PARAM, "UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and an address")
            }
        }
    }?;
    if has(UCP_MEM_MAP_LOCK) && memory.memory_type() == MemoryType::Host {
        prefetch(memory.address(), length, libc::MADV_POPULATE_READ);
    }
    Ok(memory)
}

/// Only a hint: no transport here needs pages to be present, or to stay so.
fn prefetch(address: usize, length: usize, advice: c_int) {
    let start = address - address % ucs::system::page_size();
    // SAFETY: advice to fetch pages changes no byte.
    unsafe {
        libc::madvise(ptr::with_exposed_provenance_mut(start), address + length - start, advice)
    };
}

/// Registers or allocates memory for peers to use, or imports an exported handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_map(
    context: ucp_context_h,
    params: *const ucp_mem_map_params_t,
    memh_p: *mut ucp_mem_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let out = args::out(memh_p, "memh_p")?;
        out.write(handle::give(map(handle::get(context)?, masked::params(params)?)?));
        Ok(())
    })
}

/// Ends remote access to mapped memory, and frees it if it was allocated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_unmap(context: ucp_context_h, memh: ucp_mem_h) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe { handle::get(context).and_then(|_| handle::take(memh)).map(drop) })
}

/// Reports where mapped memory is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_query(memh: ucp_mem_h, attr: *mut ucp_mem_attr_t) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (memory, attr) = unsafe { (handle::get(memh)?, masked::attrs(attr)?) };
        attr.address().set(ptr::with_exposed_provenance_mut(memory.address()));
        attr.length().set(memory.length());
        attr.mem_type().set(memory.memory_type().into());
        Ok(())
    })
}

/// Says how part of mapped memory will be used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_advise(
    context: ucp_context_h,
    memh: ucp_mem_h,
    params: *mut ucp_mem_advise_params_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (_, memory, params) =
            unsafe { (handle::get(context)?, handle::get(memh)?, masked::params(params)?) };
        let (address, length) = (params.address().require()?, params.length().require()?);
        let start = memory
            .locate(address.addr() as u64, length)
            .map_err(|outside| Error::new(ucs::Status::INVALID_PARAM, outside.cause()))?;
        match params.advice().require()? {
            UCP_MADV_NORMAL => {}
            // Unlike populating, this spares the memory of a large heap that is mostly unused.
            UCP_MADV_WILLNEED => prefetch(start.addr(), length, libc::MADV_WILLNEED),
            other => bail!(INVALID_PARAM, "advice {} is not normal or willneed", other.0),
        }
        Ok(())
    })
}

/// Allocates `mem_spec` bytes (`SIZE` or `SIZE,TYPE`) for a moment, and prints how that went.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_print_info(
    mem_spec: *const c_char,
    context: ucp_context_h,
    stream: *mut FILE,
) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let (spec, context, mut stream) = unsafe {
            (args::text(mem_spec, "mem_spec")?, handle::get(context)?, Stream::new(stream)?)
        };
        stream.print(context.try_allocation(&spec)?)
    });
}
