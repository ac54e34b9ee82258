//! Remote keys.

use std::ffi::c_void;
use std::ptr;

use ucs::{Result, bail};
use uct::{PackedKey, Region, Window};

use super::component::Component;
use super::domain::Memory;
use super::types::*;
use super::vectors;
use crate::base::ucs_status_t;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

/// What a `uct_rkey_t` points to.
pub struct RemoteKey {
    /// The peer's memory, if the domain maps it.
    pub(super) window: Option<Window>,
    pub(super) packed: PackedKey,
    _mapping: Option<Region>,
}

impl Handle for RemoteKey {
    type Target = Self;
    const NAME: &str = "rkey";
}

impl RemoteKey {
    fn unpack(component: &Component, bytes: &[u8]) -> Result<Self> {
        let fits = |domain: &&uct::Domain| bytes.len() <= domain.attr().key_length;
        let (Some(domain), Some(packed)) =
            (component.domains()?.iter().find(fits), PackedKey::new(bytes))
        else {
            bail!(INVALID_PARAM, "{} bytes are not a key of {}", bytes.len(), component.name());
        };
        let attaches = domain.attr().attaches();
        let mapping = attaches.then(|| domain.attach(bytes)).transpose()?;
        // SAFETY: the two are kept together, and the API forbids access to memory that was freed.
        let window = mapping.as_ref().map(|region| unsafe { region.window() });
        Ok(Self { window, packed, _mapping: mapping })
    }

    fn pointer(rkey: uct_rkey_t) -> *mut Self {
        // `UCT_INVALID_RKEY` is refused as null is.
        ptr::with_exposed_provenance_mut(if rkey == uct_rkey_t::MAX { 0 } else { rkey })
    }

    /// # Safety
    /// `rkey` is zero, invalid, or live for `'a`.
    #[inline]
    pub(super) unsafe fn get<'a>(rkey: uct_rkey_t) -> Result<&'a Self> {
        // SAFETY: the caller's terms are the same.
        unsafe { handle::get(Self::pointer(rkey)) }
    }
}

/// Writes the key of a registration or an allocation: `rkey_packed_size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_mkey_pack(
    md: uct_md_h,
    memh: uct_mem_h,
    rkey_buffer: *mut c_void,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (md, memory) = unsafe { (handle::get(md)?, handle::get(memh.cast::<Memory>())?) };
        let attr = md.domain.attr();
        let key = match &memory.region {
            Some(region) if region.domain().attr().name == attr.name => region.key().as_bytes(),
            None if attr.key_length == 0 => &[],
            _ => bail!(INVALID_PARAM, "memh is not of the memory domain {}", attr.name),
        };
        let mut packed = vectors::prefixed(key);
        packed.resize(super::attributes::packed_key_size(attr), 0);
        // SAFETY: the API's contract.
        unsafe { vectors::bytes_mut(rkey_buffer, packed.len()) }?.copy_from_slice(&packed);
        Ok(())
    })
}

/// Makes a peer's packed key usable, and maps its memory if the component can.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_rkey_unpack(
    component: uct_component_h,
    rkey_buffer: *const c_void,
    rkey_ob: *mut uct_rkey_bundle_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (component, out) = unsafe { (handle::get(component)?, args::out(rkey_ob, "rkey_ob")?) };
        if component.domains()?.iter().all(|domain| domain.attr().key_length == 0) {
            bail!(UNSUPPORTED, "{} has no keys, since it has no remote access", component.name());
        }
        // SAFETY: the API's contract.
        let bytes = unsafe { vectors::unprefixed(rkey_buffer.cast(), "the packed key") }?;
        let key = handle::give::<RemoteKey>(RemoteKey::unpack(component, bytes)?);
        let rkey = key.expose_provenance();
        out.write(uct_rkey_bundle_t { rkey, handle: key.cast(), r#type: ptr::null_mut() });
        Ok(())
    })
}

/// Finds where a peer's address is mapped in this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_rkey_ptr(
    component: uct_component_h,
    rkey_ob: *mut uct_rkey_bundle_t,
    remote_addr: u64,
    addr_p: *mut *mut c_void,
) -> ucs_status_t {
    boundary::status(|| {
        handle::address(component)?;
        // SAFETY: the API's contract.
        let (key, out) = unsafe {
            let bundle = args::non_null(rkey_ob, "rkey_ob")?.as_ref();
            (RemoteKey::get(bundle.rkey)?, args::out(addr_p, "addr_p")?)
        };
        let Some(window) = key.window else { return Ok(ucs::Status::UNSUPPORTED) };
        out.write(window.locate(remote_addr, 1)?.cast());
        Ok(ucs::Status::OK)
    })
}

/// Frees an unpacked key, and unmaps its memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_rkey_release(
    component: uct_component_h,
    rkey_ob: *const uct_rkey_bundle_t,
) -> ucs_status_t {
    boundary::call(|| {
        handle::address(component)?;
        // SAFETY: the API's contract.
        unsafe {
            let bundle = args::non_null(rkey_ob, "rkey_ob")?.as_ref();
            handle::take(RemoteKey::pointer(bundle.rkey)).map(drop)
        }
    })
}
