//! Endpoints that connect to endpoints. Such an address has the iface's, and then the endpoint's.

use ucs::{Result, Status, bail};

use super::endpoint::Endpoint;
use super::table::Head;
use super::types::*;
use super::vectors::{self, PREFIX};
use crate::base::ucs_status_t;
use crate::support::{boundary, handle};

/// An endpoint whose peer is not known yet, which [`uct::Ep::pair_with`] gives it.
pub(super) fn unconnected(iface: &uct::Iface, cookie: u64) -> Result<uct::Ep> {
    iface.connect(&iface.address(), cookie)
}

pub(super) fn address_of(iface: &uct::Iface, ep: &uct::Ep) -> Vec<u8> {
    [iface.address(), ep.address()].map(|part| vectors::prefixed(&part)).concat()
}

/// The iface's part, and the endpoint's.
///
/// # Safety
/// `address` is null or whole.
unsafe fn parts<'a>(address: *const uct_ep_addr_t) -> Result<[&'a [u8]; 2]> {
    let start = address.cast::<u8>();
    // SAFETY: the caller's terms are the same.
    unsafe {
        let iface = vectors::unprefixed(start, "ep_addr")?;
        Ok([iface, vectors::unprefixed(start.add(PREFIX + iface.len()), "ep_addr")?])
    }
}

impl Endpoint {
    /// # Safety
    /// `ep` is null or live.
    unsafe fn that_pairs<'a>(ep: uct_ep_h) -> Result<&'a Self> {
        // SAFETY: the caller's terms are the same.
        unsafe {
            if Head::behind(ep)?.is_manager || !handle::get(ep)?.iface().abilities.pairs {
                bail!(UNSUPPORTED, "the endpoint's interface lacks UCT_IFACE_FLAG_CONNECT_TO_EP");
            }
            handle::get(ep)
        }
    }

    /// # Safety
    /// `address` is null or whole.
    pub(super) unsafe fn is_paired_with(&self, address: *const uct_ep_addr_t) -> Result<bool> {
        // SAFETY: the caller's terms are the same.
        let peer = unsafe { parts(address) }?.concat();
        Ok(self.peer.get().is_some_and(|own| **own == peer))
    }
}

/// Writes `ep_addr_len` bytes, for the peer's `uct_ep_connect_to_ep`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_ep_get_address(
    ep: uct_ep_h,
    addr: *mut uct_ep_addr_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let endpoint = Endpoint::that_pairs(ep)?;
        let address = address_of(&endpoint.iface().transport, &endpoint.transport);
        vectors::bytes_mut(addr.cast(), address.len())?.copy_from_slice(&address);
        Ok(())
    })
}

/// Connects an endpoint that was created without an address. Neither side may send before both
/// have done so.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "an endpoint's address says where its device is")]
pub unsafe extern "C" fn uct_ep_connect_to_ep(
    ep: uct_ep_h,
    dev_addr: *const uct_device_addr_t,
    ep_addr: *const uct_ep_addr_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (endpoint, peer) = unsafe { (Endpoint::that_pairs(ep)?, parts(ep_addr)?) };
        if endpoint.peer.get().is_some() {
            bail!(INVALID_PARAM, "the endpoint has been connected already");
        }
        endpoint.transport.pair_with(peer[0], peer[1])?;
        endpoint.peer.get_or_init(|| peer.concat().into());
        endpoint.gate.set(Status::OK);
        Ok(())
    })
}
