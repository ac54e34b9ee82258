//! Domains, registration and keys.

use std::ffi::{c_int, c_uint, c_void};

use ucs::{Allocation, Status, bail};

use super::types::*;
use crate::base::{UCS_SYS_DEVICE_ID_UNKNOWN, ucs_status_t};
use crate::support::{args, boundary, handle, masked};
use crate::uct::key::{self, RemoteKey};
use crate::uct::types::*;
use crate::uct::{attributes, domain};

/// The union that `uct_def.h` declares by hand.
pub struct uct_device_mem_elem_t;

/// Reports the named attributes of a memory domain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_query_v2(
    md: uct_md_h,
    md_attr: *mut uct_md_attr_v2_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (md, attr) = unsafe { (handle::get(md)?, masked::attrs(md_attr)?) };
        let all = attributes::of_domain(md);
        attr.max_alloc().set(all.cap.max_alloc);
        attr.max_reg().set(all.cap.max_reg);
        attr.flags().set(all.cap.flags);
        attr.reg_mem_types().set(all.cap.reg_mem_types);
        // Any other registration touches no page, and holds for whatever is mapped in its range.
        let is_lazy = !md.domain.attr().pins();
        attr.reg_nonblock_mem_types().set(attributes::flags_if(is_lazy, all.cap.reg_mem_types));
        attr.cache_mem_types().set(all.cap.reg_mem_types);
        attr.gva_mem_types().set(0);
        attr.detect_mem_types().set(all.cap.detect_mem_types);
        attr.alloc_mem_types().set(all.cap.alloc_mem_types);
        attr.access_mem_types().set(all.cap.access_mem_types);
        attr.dmabuf_mem_types().set(0);
        attr.reg_cost().set(all.reg_cost);
        attr.component_name().set(all.component_name);
        attr.rkey_packed_size().set(all.rkey_packed_size);
        attr.local_cpus().set(all.local_cpus);
        attr.exported_mkey_packed_size().set(0);
        attr.global_id().set(args::name_array(md.domain.attr().name.as_str()));
        attr.reg_alignment().set(1);
        attr.required_mem_flags().set(0);
        Ok(())
    })
}

/// Registers memory, as `uct_md_mem_reg` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_mem_reg_v2(
    md: uct_md_h,
    address: *mut c_void,
    length: usize,
    params: *const uct_md_mem_reg_params_t,
    memh_p: *mut uct_mem_h,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let params = unsafe { masked::params(params) }?;
        if params.dmabuf_fd().get().is_some_and(|fd| fd != UCT_DMABUF_FD_INVALID) {
            bail!(UNSUPPORTED, "the domains here register memory by its address, not by a dma-buf");
        }
        let kind = crate::ucp::named_type(params.mem_type().get())?;
        let flags = params.flags().get().unwrap_or(0) as c_uint;
        // SAFETY: the API's contract.
        unsafe { handle::get(md)?.give_registration((address, length), kind, flags, memh_p) }
    })
}

/// Ends a registration. No domain here has `UCT_MD_FLAG_INVALIDATE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_mem_dereg_v2(
    md: uct_md_h,
    params: *const uct_md_mem_dereg_params_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let params = masked::params(params)?;
        if params.flags().get().is_some_and(|flags| flags & UCT_MD_MEM_DEREG_FLAG_INVALIDATE != 0) {
            bail!(UNSUPPORTED, "no domain here can wait for peers to stop using a key");
        }
        Ok(domain::uct_md_mem_dereg(md, params.memh().require()?))
    })
}

/// Writes the key of the whole of `memh`, as `uct_md_mkey_pack` does. No flag is supported.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "a key may cover more than the range that it is asked for")]
pub unsafe extern "C" fn uct_md_mkey_pack_v2(
    md: uct_md_h,
    memh: uct_mem_h,
    address: *mut c_void,
    length: usize,
    params: *const uct_md_mkey_pack_params_t,
    mkey_buffer: *mut c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        if masked::params(params)?.flags().get().is_some_and(|flags| flags != 0) {
            bail!(UNSUPPORTED, "no domain here exports or invalidates keys");
        }
        Ok(key::uct_md_mkey_pack(md, memh, mkey_buffer))
    })
}

/// Unpacks a key, as `uct_rkey_unpack` does.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the one option names an accelerator")]
pub unsafe extern "C" fn uct_rkey_unpack_v2(
    component: uct_component_h,
    rkey_buffer: *const c_void,
    params: *const uct_rkey_unpack_params_t,
    rkey_ob: *mut uct_rkey_bundle_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { key::uct_rkey_unpack(component, rkey_buffer, rkey_ob) }
}

/// Orders two keys. `*result` is 0 if they were unpacked from the same bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_rkey_compare(
    component: uct_component_h,
    rkey1: uct_rkey_t,
    rkey2: uct_rkey_t,
    params: *const uct_rkey_compare_params_t,
    result: *mut c_int,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        handle::address(component)?;
        if args::non_null(params, "params")?.read().field_mask != 0 {
            bail!(INVALID_PARAM, "uct_rkey_compare_params_t has no field to name");
        }
        let (first, second) = (RemoteKey::get(rkey1)?.packed, RemoteKey::get(rkey2)?.packed);
        args::out(result, "result")?.write(first.as_bytes().cmp(second.as_bytes()) as c_int);
        Ok(())
    })
}

/// Describes a device allocation, as `uct_md_mem_query` does.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "an allocation is known by any one of its bytes")]
pub unsafe extern "C" fn uct_md_mem_query_v2(
    md: uct_md_h,
    address: *const c_void,
    length: usize,
    mem_attr: *mut uct_md_mem_attr_v2_t,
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
            attr.mem_flags().set(crate::base::UCS_MEM_FLAG_REGISTRABLE);
        };
        Ok(md.find(address).map(describe).err().unwrap_or(Status::OK))
    })
}

/// Answers `UCS_ERR_UNSUPPORTED`: no domain here has `UCT_MD_FLAG_EXPORTED_MKEY`.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the names go into the header")]
pub unsafe extern "C" fn uct_md_mem_attach(
    md: uct_md_h,
    mkey_buffer: *const c_void,
    params: *mut uct_md_mem_attach_params_t,
    memh_p: *mut uct_mem_h,
) -> ucs_status_t {
    Status::UNSUPPORTED
}

/// Answers `UCS_ERR_UNSUPPORTED`: no transport here can be driven from a GPU kernel.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the names go into the header")]
pub unsafe extern "C" fn uct_md_mem_elem_pack(
    md: uct_md_h,
    memh: uct_mem_h,
    rkey: uct_rkey_t,
    mem_elem: *mut uct_device_mem_elem_t,
) -> ucs_status_t {
    Status::UNSUPPORTED
}
