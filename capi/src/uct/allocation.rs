//! Allocating memory, from a domain or from the system.

use std::ffi::{c_char, c_uint, c_void};
use std::{io, ptr};

use ucs::system::page_size;
use ucs::{Error, MemoryType, Result, bail, error};

use super::domain::Memory;
use super::types::*;
use crate::base::{UCS_MEMORY_TYPE_HOST, UCS_SYS_DEVICE_ID_UNKNOWN, ucs_status_t};
use crate::support::heap::{self, HUGE_PAGE};
use crate::support::{args, boundary, handle, masked};

const CACHE_LINE: usize = 64;

#[derive(Clone, Copy)]
struct Order<'a> {
    length: usize,
    /// The address that the memory must have.
    fixed: Option<usize>,
    kind: MemoryType,
    domains: &'a [uct_md_h],
}

fn allocated(
    method: uct_alloc_method_t,
    address: *mut c_void,
    length: usize,
) -> uct_allocated_memory_t {
    let (md, memh) = (ptr::null_mut(), ptr::null_mut());
    let (mem_type, sys_device) = (UCS_MEMORY_TYPE_HOST, UCS_SYS_DEVICE_ID_UNKNOWN);
    uct_allocated_memory_t { address, length, method, mem_type, md, memh, sys_device }
}

impl Order<'_> {
    /// Takes the first method that works.
    ///
    /// # Safety
    /// The domains are live, and whatever is at a fixed address may be lost.
    unsafe fn fill(self, methods: &[uct_alloc_method_t]) -> Result<uct_allocated_memory_t> {
        if self.length == 0 || self.length > isize::MAX as usize {
            bail!(INVALID_PARAM, "cannot allocate {} bytes", self.length);
        }
        let mut causes = Vec::new();
        for &method in methods {
            // SAFETY: the caller's terms are the same.
            let result = unsafe {
                match method {
                    UCT_ALLOC_METHOD_MD => self.in_domain(),
                    _ if self.kind != MemoryType::Host => {
                        Err(error!(UNSUPPORTED, "only a memory domain has {} memory", self.kind))
                    }
                    UCT_ALLOC_METHOD_HEAP => self.on_heap(method, CACHE_LINE),
                    UCT_ALLOC_METHOD_THP => self.on_heap(method, HUGE_PAGE),
                    UCT_ALLOC_METHOD_MMAP => self.mapped(method, page_size(), 0),
                    UCT_ALLOC_METHOD_HUGE => {
                        self.mapped(method, HUGE_PAGE, libc::MAP_HUGETLB | libc::MAP_HUGE_2MB)
                    }
                    _ => bail!(INVALID_PARAM, "{} is not an allocation method", method.0),
                }
            };
            match result {
                Ok(memory) => return Ok(memory),
                Err(error) => causes.push(error.to_string()),
            }
        }
        bail!(NO_MEMORY, "no method gave {} bytes: {}", self.length, causes.join("; "))
    }

    unsafe fn in_domain(self) -> Result<uct_allocated_memory_t> {
        for &md in self.domains {
            // SAFETY: the terms of `fill`.
            let domain = unsafe { handle::get(md) }?;
            if domain.domain.attr().allocates.has(self.kind) {
                let region = match (self.fixed, self.kind) {
                    (None, kind) => domain.domain.allocate_as(self.length, kind),
                    // SAFETY: the terms of `fill`.
                    (Some(at), MemoryType::Host) => unsafe {
                        domain.domain.allocate_at(at, self.length)
                    },
                    (Some(_), kind) => bail!(UNSUPPORTED, "{kind} memory has no fixed addresses"),
                }?;
                let address = ptr::with_exposed_provenance_mut(region.info().address);
                let memory = allocated(UCT_ALLOC_METHOD_MD, address, region.info().length);
                let memh = Memory { region: Some(region), kind: self.kind }.give();
                return Ok(uct_allocated_memory_t {
                    md,
                    memh,
                    mem_type: self.kind.into(),
                    ..memory
                });
            }
        }
        bail!(UNSUPPORTED, "none of the memory domains allocates {} memory", self.kind)
    }

    fn on_heap(self, method: uct_alloc_method_t, unit: usize) -> Result<uct_allocated_memory_t> {
        if self.fixed.is_some() {
            bail!(UNSUPPORTED, "the heap has no fixed addresses");
        }
        if unit == HUGE_PAGE && self.length <= HUGE_PAGE / 2 {
            bail!(UNSUPPORTED, "most of a huge page would be wasted");
        }
        let (address, length) = heap::allocate(self.length, unit);
        if address.is_null() {
            bail!(NO_MEMORY, "the heap is full");
        }
        Ok(allocated(method, address, length))
    }

    unsafe fn mapped(
        self,
        method: uct_alloc_method_t,
        unit: usize,
        flags: libc::c_int,
    ) -> Result<uct_allocated_memory_t> {
        let length = self.length.next_multiple_of(unit);
        let flags = flags | self.fixed.map_or(0, |_| libc::MAP_FIXED);
        let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let wanted = ptr::without_provenance_mut(self.fixed.unwrap_or(0));
        // SAFETY: the terms of `fill`.
        match unsafe {
            libc::mmap(wanted, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        } {
            libc::MAP_FAILED => Err(Error::os("mmap failed", io::Error::last_os_error())),
            address => Ok(allocated(method, address, length)),
        }
    }
}

/// # Safety
/// `mem` is null, or came from an allocation that is not used again.
unsafe fn free(mem: *const uct_allocated_memory_t) -> Result<()> {
    let mem = args::non_null(mem, "mem")?.as_ptr();
    // SAFETY: each method is undone as it was done. An older program's struct has these fields.
    unsafe {
        let (address, length, memh) = ((*mem).address, (*mem).length, (*mem).memh);
        match (*mem).method {
            UCT_ALLOC_METHOD_MD => drop(handle::take(memh.cast::<Memory>())?),
            UCT_ALLOC_METHOD_HEAP | UCT_ALLOC_METHOD_THP => libc::free(address),
            UCT_ALLOC_METHOD_MMAP | UCT_ALLOC_METHOD_HUGE => {
                if libc::munmap(address, length) != 0 {
                    return Err(Error::os("munmap failed", io::Error::last_os_error()));
                }
            }
            method => bail!(INVALID_PARAM, "{} is not an allocation method", method.0),
        }
    }
    Ok(())
}

/// Writes all but `sys_device`, unless `whole`: a program built for API level 1.13 has no room for it.
///
/// # Safety
/// `out` is writable that far.
unsafe fn store(memory: uct_allocated_memory_t, out: *mut uct_allocated_memory_t, whole: bool) {
    let old_size = std::mem::offset_of!(uct_allocated_memory_t, sys_device);
    let size = if whole { size_of_val(&memory) } else { old_size };
    // SAFETY: the caller vouches for the room.
    unsafe { out.cast::<u8>().copy_from_nonoverlapping((&raw const memory).cast(), size) }
}

/// Allocates memory by the first of `methods` that works. `mem->sys_device` is set only if
/// `params` names a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_mem_alloc(
    length: usize,
    methods: *const uct_alloc_method_t,
    num_methods: c_uint,
    params: *const uct_mem_alloc_params_t,
    mem: *mut uct_allocated_memory_t,
) -> ucs_status_t {
    boundary::call(|| {
        args::non_null(mem, "mem")?;
        // SAFETY: the API's contract.
        let (methods, params) = unsafe {
            (args::slice(methods, num_methods as usize, "methods")?, masked::params(params)?)
        };
        if methods.is_empty() {
            bail!(INVALID_PARAM, "no allocation method is given");
        }
        let kind = crate::ucp::named_type(params.mem_type().get())?.unwrap_or_default();
        let is_fixed = params.flags().get().is_some_and(|flags| flags & UCT_MD_MEM_FLAG_FIXED != 0);
        let fixed = is_fixed.then(|| params.address().get().map_or(0, <*mut _>::addr));
        if let Some(address) = fixed.filter(|at| *at == 0 || !at.is_multiple_of(page_size())) {
            bail!(INVALID_PARAM, "the fixed address {address:#x} starts no page");
        }
        // SAFETY: the API's contract.
        unsafe {
            let list = params.mds().get();
            let domains =
                list.map_or(Ok(&[][..]), |it| args::slice(it.mds, it.count as _, "mds"))?;
            let memory = Order { length, fixed, kind, domains }.fill(methods)?;
            store(memory, mem, params.has(UCT_MEM_ALLOC_PARAM_FIELD_SYS_DEVICE));
        }
        Ok(())
    })
}

/// Frees what `uct_mem_alloc` gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_mem_free(mem: *const uct_allocated_memory_t) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe { free(mem) })
}

/// Allocates memory that has a handle in the interface's domain.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "no flag applies without an address, and names are not kept")]
pub unsafe extern "C" fn uct_iface_mem_alloc(
    iface: uct_iface_h,
    length: usize,
    flags: c_uint,
    name: *const c_char,
    mem: *mut uct_allocated_memory_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        args::non_null(mem, "mem")?;
        let md = handle::get(iface)?.md;
        let domain = handle::get(md)?;
        let allocates = domain.domain.attr().allocates_host();
        let method = if allocates { UCT_ALLOC_METHOD_MD } else { UCT_ALLOC_METHOD_MMAP };
        let kind = MemoryType::Host;
        let mut memory = Order { length, fixed: None, kind, domains: &[md] }.fill(&[method])?;
        if !allocates {
            match domain.register(memory.address, memory.length, Some(kind)) {
                Ok(registered) => (memory.md, memory.memh) = (md, registered.give()),
                Err(error) => return free(&raw const memory).and(Err(error)),
            }
        }
        store(memory, mem, false);
        Ok(())
    })
}

/// Frees what `uct_iface_mem_alloc` gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_mem_free(mem: *const uct_allocated_memory_t) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe {
        args::non_null(mem, "mem")?;
        if (*mem).method != UCT_ALLOC_METHOD_MD {
            handle::take((*mem).memh.cast::<Memory>())?;
        }
        free(mem)
    });
}
