//! The exported calls that go through a table, as an endpoint may be of a transport or of a
//! connection manager.

use std::ffi::c_uint;

use ucs::Status;

use super::table::Head;
use super::types::*;
use crate::base::ucs_status_t;
use crate::support::{boundary, masked};

fn entry<F>(entry: Option<F>) -> F {
    entry.expect("no entry of a table is null")
}

/// Creates an endpoint: on an interface to a peer's address, or on a connection manager.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_ep_create(
    params: *const uct_ep_params_t,
    ep_p: *mut uct_ep_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let fields = masked::params(params)?;
        let owner = match fields.cm().get() {
            Some(cm) if !fields.has(UCT_EP_PARAM_FIELD_IFACE) => cm.cast(),
            _ => fields.iface().require()?,
        };
        Ok(entry(Head::of(owner)?.ops.ep_create)(params, ep_p))
    })
}

/// Destroys an endpoint. What was not flushed may be lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_ep_destroy(ep: uct_ep_h) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { Head::behind(ep).map(|head| entry(head.ops.ep_destroy)(ep)) });
}

/// Looks whether the peer is alive. The error handler hears, from progress, if it is not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_ep_check(
    ep: uct_ep_h,
    flags: c_uint,
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe { Ok(entry(Head::behind(ep)?.ops.ep_check)(ep, flags, comp)) })
}

/// Sends the request of a client's endpoint, once its resolve callback has been called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_ep_connect(
    ep: uct_ep_h,
    params: *const uct_ep_connect_params_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe { Ok(entry(Head::behind(ep)?.ops.ep_connect)(ep, params)) })
}

/// Starts or answers the disconnection of a connection manager's endpoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_ep_disconnect(ep: uct_ep_h, flags: c_uint) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe { Ok(entry(Head::behind(ep)?.ops.ep_disconnect)(ep, flags)) })
}

/// Tells the server that this client has its answer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_cm_client_ep_conn_notify(ep: uct_ep_h) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe { Ok(entry(Head::behind(ep)?.ops.cm_ep_conn_notify)(ep)) })
}

/// Answers `UCS_ERR_UNSUPPORTED`: clients come to listeners, not to interfaces.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the names go into the header")]
pub unsafe extern "C" fn uct_iface_accept(
    iface: uct_iface_h,
    conn_request: uct_conn_request_h,
) -> ucs_status_t {
    Status::UNSUPPORTED
}

/// Answers `UCS_ERR_UNSUPPORTED`, as `uct_iface_accept` does.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the names go into the header")]
pub unsafe extern "C" fn uct_iface_reject(
    iface: uct_iface_h,
    conn_request: uct_conn_request_h,
) -> ucs_status_t {
    Status::UNSUPPORTED
}
