//! Listeners, and the requests of their clients.

use std::ptr;
use std::rc::Rc;

use ucp::{ConnectionRequest, EndpointParams, Listener, Worker};
use ucs::{Result, bail};

use super::operation::on_worker;
use super::types::*;
use super::worker::extras;
use crate::base::ucs_status_t;
use crate::support::handle::{self, Handle};
use crate::support::masked::{self, Params};
use crate::support::{args, boundary};
use crate::ucs::sockaddr;

/// The worker owns a listener, so that destroying the worker ends it too.
impl Handle for ucp_listener {
    type Target = Listener;
    const NAME: &str = "listener";
}

/// The user owns a request until it is accepted or rejected.
impl Handle for ucp_conn_request {
    type Target = ConnectionRequest;
    const NAME: &str = "connection request";
}

fn request_handler(
    worker: &Worker,
    params: Params<'_, ucp_listener_params_t>,
) -> Result<Box<dyn Fn(ConnectionRequest)>> {
    match (params.conn_handler().get(), params.accept_handler().get()) {
        (Some(ucp_listener_conn_handler_t { cb: Some(callback), arg }), None) => {
            // SAFETY: the API's contract.
            Ok(Box::new(move |request| unsafe { callback(handle::give(request), arg) }))
        }
        (None, Some(ucp_listener_accept_handler_t { cb: Some(callback), arg })) => {
            let worker = worker.share();
            Ok(Box::new(move |request| match worker.accept(request, EndpointParams::default()) {
                // SAFETY: the API's contract.
                Ok(endpoint) => unsafe { callback(handle::lend(&*endpoint), arg) },
                Err(error) => log::warn!("cannot accept a client: {error}"),
            }))
        }
        _ => bail!(INVALID_PARAM, "a listener needs one callback: conn_handler or accept_handler"),
    }
}

/// Waits for clients at a socket address. Port 0 takes any free port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_listener_create(
    worker: ucp_worker_h,
    params: *const ucp_listener_params_t,
    listener_p: *mut ucp_listener_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let (params, out) = (masked::params(params)?, args::out(listener_p, "listener_p")?);
        let address = sockaddr::read(params.sockaddr().require()?.addr)?;
        on_worker(worker, |worker| {
            let listener = Rc::new(worker.listen(address, request_handler(worker, params)?)?);
            out.write(handle::lend(&*listener));
            extras(worker).listeners.with(|listeners| listeners.push(listener));
            Ok(())
        })
    })
}

/// Stops listening. Requests that the handler has been given may still be accepted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_listener_destroy(listener: ucp_listener_h) {
    boundary::void(|| {
        // SAFETY: the API's contract. The worker outlives the listener, which this frees.
        let worker = unsafe { &*ptr::from_ref(handle::get(listener)?.worker()) };
        let _lock = worker.lock();
        let is_kept = |kept: &Rc<Listener>| !ptr::addr_eq(Rc::as_ptr(kept), listener);
        extras(worker).listeners.with(|listeners| listeners.retain(is_kept));
        Ok(())
    });
}

/// Reports the address that a listener is bound to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_listener_query(
    listener: ucp_listener_h,
    attr: *mut ucp_listener_attr_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (listener, attr) = unsafe { (handle::get(listener)?, masked::attrs(attr)?) };
        attr.sockaddr().set(sockaddr::storage(listener.address()));
        Ok(())
    })
}

/// Reports who is asking. A client that sent no id has the id 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_conn_request_query(
    conn_request: ucp_conn_request_h,
    attr: *mut ucp_conn_request_attr_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (request, attr) = unsafe { (handle::get(conn_request)?, masked::attrs(attr)?) };
        attr.client_address().set(sockaddr::storage(request.client_address()));
        attr.client_id().set(request.client_id().unwrap_or(0));
        Ok(())
    })
}

/// Frees a request, and fails its client's endpoint with `UCS_ERR_REJECTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_listener_reject(
    listener: ucp_listener_h,
    conn_request: ucp_conn_request_h,
) -> ucs_status_t {
    boundary::call(|| {
        handle::address(listener)?;
        // SAFETY: the API's contract.
        unsafe { handle::take(conn_request) }?.reject();
        Ok(())
    })
}
