//! Memory domains and registration.

use std::ffi::{c_char, c_int, c_uint, c_void};

use ucs::{Allocation, MemoryType, Result, Status, bail, error};
use uct::{Domain, Region, Resource, Window};

use super::config::Settings;
use super::types::*;
use super::{attributes, vectors};
use crate::base::{UCS_SYS_DEVICE_ID_UNKNOWN, ucs_memory_type_t, ucs_sock_addr_t, ucs_status_t};
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary, masked};

pub struct MemoryDomain {
    pub(super) domain: Domain,
    pub(super) settings: Settings,
}

impl Handle for uct_md_t {
    type Target = MemoryDomain;
    const NAME: &str = "md";
}

/// What a `uct_mem_h` points to. Memory that is only used locally needs no region.
pub struct Memory {
    pub(super) region: Option<Region>,
    pub(super) kind: MemoryType,
}

impl Handle for Memory {
    type Target = Self;
    const NAME: &str = "memh";
}

impl Memory {
    pub(super) fn give(self) -> uct_mem_h {
        handle::give::<Self>(self).cast()
    }
}

impl MemoryDomain {
    /// The transport's resource on `device`, or on any device.
    pub(super) fn resource(&self, transport: &str, device: Option<&str>) -> Result<Resource> {
        let resources = self.domain.resources();
        let fits = |resource: &&Resource| {
            resource.transport.as_str() == transport
                && device.is_none_or(|device| resource.device.as_str() == device)
        };
        resources.iter().find(fits).copied().ok_or_else(|| {
            let choices = Vec::from_iter(resources.iter().map(Resource::to_string)).join(", ");
            let (name, device) = (self.domain.attr().name, device.unwrap_or("*"));
            error!(NO_DEVICE, "memory domain {name} has no {transport}/{device}, only: {choices}")
        })
    }

    /// # Safety
    /// The range stays mapped while peers access it.
    pub(super) unsafe fn register(
        &self,
        address: *mut c_void,
        length: usize,
        kind: Option<MemoryType>,
    ) -> Result<Memory> {
        let address = args::non_null(address, "address")?.as_ptr().expose_provenance();
        if length == 0 || address.checked_add(length).is_none() {
            bail!(INVALID_PARAM, "cannot register {length} bytes at {address:#x}");
        }
        // SAFETY: the caller's terms are the same.
        let window = unsafe { Window::new(address, length) };
        let (attr, possible) = (self.domain.attr(), attributes::registers(self.domain.attr()));
        let kind = kind.or_else(|| Some(self.domain.detect(address)?.memory));
        let kind =
            kind.or(MemoryType::ALL.into_iter().find(|&one| possible.has(one))).unwrap_or_default();
        if !possible.has(kind) {
            bail!(UNSUPPORTED, "{} does not register {kind} memory", attr.name);
        }
        let region = attr.registers.has(kind).then(|| self.domain.register_as(&window, kind));
        Ok(Memory { region: region.transpose()?, kind })
    }

    /// Answers a call that registers.
    ///
    /// # Safety
    /// The API's contract.
    pub(super) unsafe fn give_registration(
        &self,
        (address, length): (*mut c_void, usize),
        kind: Option<MemoryType>,
        flags: c_uint,
        memh_p: *mut uct_mem_h,
    ) -> Result<Status> {
        // SAFETY: the caller's terms are the same.
        let out = unsafe { args::out(memh_p, "memh_p") }?;
        if attributes::registers(self.domain.attr()).is_empty() {
            return Ok(Status::UNSUPPORTED);
        }
        // SAFETY: as above.
        match unsafe { self.register(address, length, kind) } {
            Err(error) if flags & UCT_MD_MEM_FLAG_HIDE_ERRORS != 0 => return Ok(error.status()),
            memory => out.write(memory?.give()),
        };
        Ok(Status::OK)
    }

    /// The device allocation that `address` is in, or the status that says why there is none.
    pub(super) fn find(&self, address: *const c_void) -> Result<Allocation, Status> {
        if self.domain.attr().detects.is_empty() {
            return Err(Status::UNSUPPORTED);
        }
        self.domain.detect(address.addr()).ok_or(Status::INVALID_ADDR)
    }
}

/// Opens one of the domains that `uct_component_query` lists.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_open(
    component: uct_component_h,
    md_name: *const c_char,
    config: *const uct_md_config_t,
    md_p: *mut uct_md_h,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (component, name, config, out) = unsafe {
            let (name, out) = (args::text(md_name, "md_name")?, args::out(md_p, "md_p")?);
            (handle::get(component)?, name, handle::get(config)?, out)
        };
        let domain = component.open_named(&name, &config.values)?;
        let settings = Settings { component, values: config.values.clone() };
        out.write(handle::give(MemoryDomain { domain, settings }));
        Ok(())
    })
}

/// Closes a memory domain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_close(md: uct_md_h) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(md) }.map(drop));
}

/// Reports what a memory domain can do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_query(md: uct_md_h, md_attr: *mut uct_md_attr_t) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (md, out) = unsafe { (handle::get(md)?, args::out(md_attr, "md_attr")?) };
        out.write(attributes::of_domain(md));
        Ok(())
    })
}

/// Lists a domain's transports and devices. Free the list with `uct_release_tl_resource_list`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_query_tl_resources(
    md: uct_md_h,
    resources_p: *mut *mut uct_tl_resource_desc_t,
    num_resources_p: *mut c_uint,
) -> ucs_status_t {
    let describe = |resource: Resource| uct_tl_resource_desc_t {
        tl_name: args::name_array(resource.transport.as_str()),
        dev_name: args::name_array(resource.device.as_str()),
        dev_type: uct_device_type_t(resource.kind as c_uint),
        sys_device: UCS_SYS_DEVICE_ID_UNKNOWN,
    };
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let list = Vec::from_iter(handle::get(md)?.domain.resources().into_iter().map(describe));
        vectors::give_list(&list, resources_p, num_resources_p)
    })
}

/// Frees a list of resources.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_release_tl_resource_list(resources: *mut uct_tl_resource_desc_t) {
    // SAFETY: `give_list` took it from `malloc`.
    unsafe { libc::free(resources.cast()) }
}

/// Registers memory. Without `UCT_MD_FLAG_REG`, it answers `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_mem_reg(
    md: uct_md_h,
    address: *mut c_void,
    length: usize,
    flags: c_uint,
    memh_p: *mut uct_mem_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        handle::get(md)?.give_registration((address, length), None, flags, memh_p)
    })
}

/// Ends a registration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_mem_dereg(md: uct_md_h, memh: uct_mem_h) -> ucs_status_t {
    boundary::status(|| {
        handle::address(md)?;
        // SAFETY: the API's contract.
        unsafe { handle::take(memh.cast::<Memory>()) }.map(|_| Status::OK)
    })
}

/// Takes a hint on how memory will be used. No domain here acts on one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_mem_advise(
    md: uct_md_h,
    memh: uct_mem_h,
    addr: *mut c_void,
    length: usize,
    advice: uct_mem_advice_t,
) -> ucs_status_t {
    boundary::call(|| {
        handle::address(md)?;
        handle::address(memh.cast::<Memory>())?;
        if addr.is_null() || length == 0 || advice.0 > UCT_MADV_WILLNEED.0 {
            bail!(INVALID_PARAM, "advice {} for {length} bytes at {addr:p} is invalid", advice.0);
        }
        Ok(())
    })
}

/// Describes the device allocation that `address` is in. The answer is `UCS_ERR_INVALID_ADDR` for
/// other memory, and `UCS_ERR_UNSUPPORTED` from a domain that has no `detect_mem_types`.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "an allocation is known by any one of its bytes")]
pub unsafe extern "C" fn uct_md_mem_query(
    md: uct_md_h,
    address: *const c_void,
    length: usize,
    mem_attr: *mut uct_md_mem_attr_t,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (md, attr) = unsafe { (handle::get(md)?, masked::attrs(mem_attr)?) };
        let describe = |found: Allocation| {
            attr.mem_type().set(found.memory.into());
            attr.sys_dev().set(UCS_SYS_DEVICE_ID_UNKNOWN);
            attr.base_address().set(std::ptr::without_provenance_mut(found.start));
            attr.alloc_length().set(found.length);
            attr.dmabuf_fd().set(UCT_DMABUF_FD_INVALID);
            attr.dmabuf_offset().set(0);
        };
        Ok(md.find(address).map(describe).err().unwrap_or(Status::OK))
    })
}

/// Gives the type of the memory at `addr`, on the terms of `uct_md_mem_query`.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "an allocation is known by any one of its bytes")]
pub unsafe extern "C" fn uct_md_detect_memory_type(
    md: uct_md_h,
    addr: *const c_void,
    length: usize,
    mem_type_p: *mut ucs_memory_type_t,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (md, out) = unsafe { (handle::get(md)?, args::out(mem_type_p, "mem_type_p")?) };
        let found = md.find(addr).map(|found| out.write(found.memory.into()));
        Ok(found.err().unwrap_or(Status::OK))
    })
}

/// Answers 0: socket addresses belong to connection managers, not to domains.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the names go into the header")]
pub unsafe extern "C" fn uct_md_is_sockaddr_accessible(
    md: uct_md_h,
    sockaddr: *const ucs_sock_addr_t,
    mode: uct_sockaddr_accessibility_t,
) -> c_int {
    0
}
