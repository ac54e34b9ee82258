//! Interfaces and endpoints.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use ucs::{Result, Status, bail, error};

use super::types::*;
use crate::base::{name_table, ucs_status_t};
use crate::support::masked::{self, Params};
use crate::support::{args, boundary, handle};
use crate::ucs::{sockaddr, text};
use crate::uct::attributes;
use crate::uct::cm::SocketEndpoint;
use crate::uct::iface::{self, Iface};
use crate::uct::rma::Target;
use crate::uct::table::Head;
use crate::uct::types::*;
use crate::uct::{pairing, vectors};

/// The name of each `uct_ep_operation_t`, and then null.
#[unsafe(no_mangle)]
pub static mut uct_ep_operation_names: [*const c_char; 16] = name_table(&[
    c"am_short",
    c"am_bcopy",
    c"am_zcopy",
    c"put_short",
    c"put_bcopy",
    c"put_zcopy",
    c"get_short",
    c"get_bcopy",
    c"get_zcopy",
    c"eager_short",
    c"eager_bcopy",
    c"eager_zcopy",
    c"rndv_zcopy",
    c"atomic_post",
    c"atomic_fetch",
]);

/// Estimates the cost of an operation. A transport here has one estimate for all of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_estimate_perf(
    tl_iface: uct_iface_h,
    perf_attr: *mut uct_perf_attr_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (iface, attr) = unsafe { (handle::get(tl_iface)?, masked::attrs(perf_attr)?) };
        let all = attributes::of_iface(&iface.transport);
        let is_message = attr.operation().get().is_none_or(|op| op.0 <= UCT_EP_OP_AM_ZCOPY.0);
        attr.send_pre_overhead().set(all.overhead);
        attr.send_post_overhead().set(0.0);
        attr.recv_overhead().set(if is_message { all.overhead } else { 0.0 });
        attr.bandwidth().set(all.bandwidth);
        attr.path_bandwidth().set(all.bandwidth);
        attr.latency().set(all.latency);
        attr.max_inflight_eps().set(all.max_num_eps);
        attr.flags().set(0);
        Ok(())
    })
}

/// Reports what an interface can do beyond `uct_iface_query`. No transport here has tokens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_query_v2(
    iface: uct_iface_h,
    iface_attr: *mut uct_iface_attr_v2_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (iface, attr) = unsafe { (handle::get(iface)?, masked::attrs(iface_attr)?) };
        refuse_tokens(attr.has(UCT_IFACE_ATTR_FIELD_TX_TOKEN | UCT_IFACE_ATTR_FIELD_RX_TOKEN))?;
        let puts = iface.abilities.copies;
        let flags = attributes::flags_if(puts, UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY);
        attr.max_put_sgl_zcopy_count().set(if puts { usize::MAX } else { 0 });
        attr.cap().set(uct_iface_cap_v2_t { flags });
        attr.tx_token_length().set(0);
        attr.rx_token_length().set(0);
        Ok(())
    })
}

fn refuse_tokens(wanted: bool) -> Result<()> {
    if wanted {
        bail!(UNSUPPORTED, "no transport here has UCT_IFACE_FLAG_V2_QUERY_TOKEN");
    }
    Ok(())
}

/// # Safety
/// The API's contract.
unsafe fn reach(iface: &Iface, params: Params<'_, uct_iface_is_reachable_params_t>) -> Result<()> {
    let device = params.device_addr().get().unwrap_or(ptr::null());
    // SAFETY: the caller's terms are the same.
    unsafe {
        if params.scope().get() == Some(UCT_IFACE_REACHABILITY_SCOPE_DEVICE) {
            iface::require_same_host(device)?;
        }
        iface.reach(device, params.iface_addr().get().unwrap_or(ptr::null()))
    }
}

/// Whether an endpoint to these addresses can be made, and if not, why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_is_reachable_v2(
    iface: uct_iface_h,
    params: *const uct_iface_is_reachable_params_t,
) -> c_int {
    // SAFETY: the API's contract.
    let test = || unsafe {
        let params = masked::params(params)?;
        let refusal = reach(handle::get(iface)?, params).err();
        if let Some((room, size)) =
            params.info_string().get().zip(params.info_string_length().get())
        {
            text::write(room, size, refusal.as_ref().map_or("", ucs::Error::cause));
        }
        Ok(refusal.is_none().into())
    };
    boundary::or_else(test, |_| 0)
}

/// Whether a transport's endpoint leads to this endpoint, given `CONNECT_TO_EP`, or else interface.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_ep_is_connected(
    ep: uct_ep_h,
    params: *const uct_ep_is_connected_params_t,
) -> c_int {
    // SAFETY: the API's contract.
    let test = || unsafe {
        let params = masked::params(params)?;
        if Head::behind(ep)?.is_manager {
            return Ok(0);
        }
        let endpoint = handle::get(ep)?;
        if endpoint.iface().abilities.pairs {
            return endpoint.is_paired_with(params.ep_addr().require()?).map(c_int::from);
        }
        let address = vectors::unprefixed(params.iface_addr().require()?.cast(), "iface_addr")?;
        Ok(endpoint.peer.get().is_some_and(|peer| **peer == *address).into())
    };
    boundary::or_else(test, |_| 0)
}

/// Reports the socket addresses of a connection manager's endpoint. A transport's has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_ep_query(ep: uct_ep_h, ep_attr: *mut uct_ep_attr) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        if !Head::behind(ep)?.is_manager {
            return Ok(Status::UNSUPPORTED);
        }
        let (connection, attr) = (SocketEndpoint::get(ep)?.connection()?, masked::attrs(ep_attr)?);
        refuse_tokens(attr.has(UCT_EP_ATTR_FIELD_TX_TOKEN | UCT_EP_ATTR_FIELD_RX_TOKEN))?;
        attr.local_address().set(sockaddr::storage(connection.local_address()));
        attr.remote_address().set(sockaddr::storage(connection.remote_address()));
        Ok(Status::OK)
    })
}

/// Fails a transport's endpoint, as if its peer had gone.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "there are no options")]
pub unsafe extern "C" fn uct_ep_invalidate(
    ep: uct_ep_h,
    params: *const uct_ep_invalidate_params_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        if Head::behind(ep)?.is_manager {
            return Ok(Status::UNSUPPORTED);
        }
        handle::get(ep)?.fail(error!(CONNECTION_RESET, "uct_ep_invalidate was called"));
        Ok(Status::OK)
    })
}

/// Makes `count` puts, each of `counts[i]` blocks that lie `strides[i]` apart on both sides.
/// Those two arrays may be NULL, for one block each. It stops at the first put that fails.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "a put needs no local handle, and ends within its call")]
pub unsafe extern "C" fn uct_ep_put_sgl_zcopy(
    ep: uct_ep_h,
    buffers: *const *mut c_void,
    lengths: *const usize,
    memhs: *const uct_mem_h,
    remote_addrs: *const u64,
    rkeys: *const uct_rkey_t,
    counts: *const usize,
    strides: *const usize,
    count: usize,
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        if Head::behind(ep)?.is_manager || !handle::get(ep)?.iface().abilities.copies {
            return Ok(Status::UNSUPPORTED);
        }
        let optional =
            |array: *const usize| args::slice(array, count, "an array").unwrap_or_default();
        let (buffers, lengths) =
            (args::slice(buffers, count, "buffers")?, args::slice(lengths, count, "lengths")?);
        let (addresses, rkeys) = (
            args::slice(remote_addrs, count, "remote_addrs")?,
            args::slice(rkeys, count, "rkeys")?,
        );
        let (counts, strides) = (optional(counts), optional(strides));
        let put = |index: usize| {
            Target::with(ep, rkeys[index], |target| {
                (0..counts.get(index).copied().unwrap_or(1)).try_for_each(|block| {
                    let offset = block * strides.get(index).unwrap_or(&lengths[index]);
                    let from =
                        vectors::bytes(buffers[index].wrapping_byte_add(offset), lengths[index])?;
                    target.put(addresses[index].wrapping_add(offset as u64), from)
                })?;
                Ok(Status::OK)
            })
        };
        Ok((0..count).map(put).find(|status| *status != Status::OK).unwrap_or(Status::OK))
    })
}

/// Connects an endpoint to its peer, as `uct_ep_connect_to_ep` does.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "an address has its own length")]
pub unsafe extern "C" fn uct_ep_connect_to_ep_v2(
    ep: uct_ep_h,
    device_addr: *const uct_device_addr_t,
    ep_addr: *const uct_ep_addr_t,
    params: *const uct_ep_connect_to_ep_params_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { pairing::uct_ep_connect_to_ep(ep, device_addr, ep_addr) }
}

/// Answers `UCS_ERR_UNSUPPORTED`: no transport here can be driven from a GPU kernel.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the names go into the header")]
pub unsafe extern "C" fn uct_ep_get_device_ep(
    ep: uct_ep_h,
    device_ep_p: *mut uct_device_ep_h,
) -> ucs_status_t {
    Status::UNSUPPORTED
}
