//! Endpoints: making, describing and closing them.

use std::ffi::{c_uint, c_void};
use std::ptr;
use std::rc::Rc;

use libc::FILE;
use ucp::{CloseMode, Dial, Endpoint, EndpointParams, ErrorHandler, Options, Started, Worker};
use ucs::{Result, Status, bail, error};

use super::operation::{Call, block_on, on_endpoint, on_worker, request_or_status};
use super::types::*;
use super::worker::{extras, read_address};
use crate::base::{ucs_sock_addr_t, ucs_status_ptr_t, ucs_status_t};
use crate::support::handle::{self, Handle};
use crate::support::masked::{self, Params};
use crate::support::stream::Stream;
use crate::support::{args, boundary};
use crate::ucs::sockaddr;

/// The worker owns an endpoint until its user closes it.
impl Handle for ucp_ep {
    type Target = Endpoint;
    const NAME: &str = "endpoint";
}

fn error_handler(params: Params<'_, ucp_ep_params_t>) -> Option<ErrorHandler> {
    let ucp_err_handler_t { cb, arg } = params.err_handler().get()?;
    let callback = cb?;
    // SAFETY: the API's contract.
    Some(Box::new(move |endpoint, error| unsafe {
        callback(arg, handle::lend(endpoint), error.status())
    }))
}

fn has_flag(params: Params<'_, ucp_ep_params_t>, flag: c_uint) -> bool {
    params.flags().get().is_some_and(|flags| flags & flag != 0)
}

fn expects_failure(mode: ucp_err_handling_mode_t) -> Result<bool> {
    match mode {
        UCP_ERR_HANDLING_MODE_NONE => Ok(false),
        UCP_ERR_HANDLING_MODE_PEER | UCP_ERR_HANDLING_MODE_FAILOVER => Ok(true),
        _ => bail!(INVALID_PARAM, "error handling mode {} is not none, peer or failover", mode.0),
    }
}

/// # Safety
/// The API's contract.
unsafe fn endpoint_params(params: Params<'_, ucp_ep_params_t>) -> Result<EndpointParams> {
    Ok(EndpointParams {
        expect_failure: params.err_mode().get().map_or(Ok(false), expects_failure)?,
        failover: params.err_mode().get() == Some(UCP_ERR_HANDLING_MODE_FAILOVER),
        on_error: error_handler(params),
        no_loopback: has_flag(params, UCP_EP_PARAMS_FLAGS_NO_LOOPBACK),
        user_data: params.user_data().get().map_or(0, <*mut c_void>::expose_provenance),
        // SAFETY: by the caller's promise.
        name: params
            .name()
            .get()
            .and_then(|name| unsafe { args::optional_text(name) })
            .map(Into::into),
    })
}

/// # Safety
/// The API's contract.
unsafe fn dial(worker: &Worker, params: Params<'_, ucp_ep_params_t>) -> Result<Dial> {
    // SAFETY: by the caller's promise.
    let read = |given: ucs_sock_addr_t| unsafe { sockaddr::read(given.addr) };
    let sends_id = has_flag(params, UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID);
    Ok(Dial {
        server: read(params.sockaddr().require()?)?,
        local: params.local_sockaddr().get().map(read).transpose()?,
        client_id: extras(worker).client_id.get().filter(|_| sends_id),
    })
}

/// # Safety
/// The API's contract.
unsafe fn create(worker: &Worker, params: Params<'_, ucp_ep_params_t>) -> Result<Rc<Endpoint>> {
    // SAFETY: by the caller's promise.
    unsafe {
        let wishes = endpoint_params(params)?;
        if has_flag(params, UCP_EP_PARAMS_FLAGS_CLIENT_SERVER) {
            worker.dial(dial(worker, params)?, wishes)
        } else if let Some(request) = params.conn_request().get() {
            worker.accept(*handle::take(request)?, wishes)
        } else if params.has(UCP_EP_PARAM_FIELD_SOCK_ADDR) && params.address().get().is_none() {
            bail!(INVALID_PARAM, "sockaddr needs the flag UCP_EP_PARAMS_FLAGS_CLIENT_SERVER");
        } else {
            worker.connect(&read_address(params.address().require()?)?, wishes)
        }
    }
}

/// Makes an endpoint. It never waits for the peer, and sends may follow at once. Unless a
/// parameter is invalid, a connection request is used up whether or not this succeeds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_create(
    worker: ucp_worker_h,
    params: *const ucp_ep_params_t,
    ep_p: *mut ucp_ep_h,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let (params, out) = (masked::params(params)?, args::out(ep_p, "ep_p")?);
        on_worker(worker, |worker| {
            out.write(handle::lend(&*create(worker, params)?));
            Ok(())
        })
    })
}

/// Changes an endpoint's error handler and user data. Always complete when it returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_modify_nb(
    ep: ucp_ep_h,
    params: *const ucp_ep_params_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    boundary::pointer(|| unsafe {
        let params = masked::params(params)?;
        if params.has(UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_SOCK_ADDR) {
            bail!(INVALID_PARAM, "an endpoint's peer cannot be changed");
        }
        on_endpoint(ep, |endpoint| {
            if params.has(UCP_EP_PARAM_FIELD_ERR_HANDLER) {
                endpoint.set_error_handler(error_handler(params));
            }
            params
                .user_data()
                .get()
                .inspect(|data| endpoint.set_user_data(data.expose_provenance()));
            Ok(ptr::null_mut())
        })
    })
}

/// # Safety
/// The API's contract.
unsafe fn close(ep: ucp_ep_h, force: bool, options: &Options) -> Result<Started> {
    let mode = if force { CloseMode::Force } else { CloseMode::Flush };
    // SAFETY: by the caller's promise. The worker outlives the endpoint, which this may free.
    let (worker, endpoint) =
        unsafe { (&*ptr::from_ref(handle::get(ep)?.worker()), handle::get(ep)?) };
    let _lock = worker.lock();
    endpoint.share().close(mode, options)
}

/// Closes an endpoint: after a flush, or with `UCP_EP_CLOSE_FLAG_FORCE` by cancelling its sends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_close_nbx(
    ep: ucp_ep_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        close(ep, call.flags() & UCP_EP_CLOSE_FLAG_FORCE != 0, &call.send_options())
    })
}

/// The older form of `ucp_ep_close_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_close_nb(ep: ucp_ep_h, mode: c_uint) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe { close(ep, mode == UCP_EP_CLOSE_MODE_FORCE, &Options::default()) })
}

/// The oldest form of closing after a flush.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_disconnect_nb(ep: ucp_ep_h) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe { close(ep, false, &Options::default()) })
}

/// Flushes an endpoint, waits for that, and closes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_destroy(ep: ucp_ep_h) {
    // SAFETY: the API's contract. The worker outlives the endpoint, which this frees.
    boundary::void(|| unsafe {
        let worker = &*ptr::from_ref(handle::get(ep)?.worker());
        block_on(worker, |_| match close(ep, false, &Options::default())? {
            // A callback cannot wait, and the close needs no help to finish.
            Started::Pending(request) if worker.is_progressing() => {
                request.free();
                Ok(Started::Done(ucp::Outcome::OK))
            }
            started => Ok(started),
        })
        .map(|_: Status| ())
    });
}

/// Fills the caller's array, whose entries may be shorter or longer than ours.
unsafe fn list_transports(
    endpoint: &Endpoint,
    mut list: ucp_transports_t,
) -> Result<ucp_transports_t> {
    let resources = endpoint.resources();
    list.num_entries = list.num_entries.min(resources.len() as c_uint);
    for (index, resource) in resources.iter().take(list.num_entries as usize).enumerate() {
        let names = [resource.transport.as_c_str().as_ptr(), resource.device.as_c_str().as_ptr()];
        let fitting = names.len().min(list.entry_size / size_of_val(&names[0]));
        // SAFETY: the caller has `num_entries` entries of `entry_size` bytes.
        unsafe {
            let entry = args::non_null(list.entries, "transports.entries")?
                .byte_add(index * list.entry_size);
            ptr::copy_nonoverlapping(names.as_ptr(), entry.as_ptr().cast(), fitting);
        }
    }
    Ok(list)
}

/// Reports an endpoint's attributes. The names of transports last as long as the worker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_query(ep: ucp_ep_h, attr: *mut ucp_ep_attr_t) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let attr = masked::attrs(attr)?;
        on_endpoint(ep, |endpoint| {
            attr.name().set(args::name_array(&endpoint.label()));
            attr.user_data().set(ptr::with_exposed_provenance_mut(endpoint.user_data()));
            if let Some(list) = attr.transports().get() {
                attr.transports().set(list_transports(endpoint, list)?);
            }
            if attr.has(UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR) {
                let Some(ends) = endpoint.socket_addresses() else {
                    return Ok(Status::NOT_CONNECTED);
                };
                attr.local_sockaddr().set(sockaddr::storage(ends.local));
                attr.remote_sockaddr().set(sockaddr::storage(ends.remote));
            }
            Ok(Status::OK)
        })
    })
}

/// Estimates the seconds that one message of the given size takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_evaluate_perf(
    ep: ucp_ep_h,
    param: *const ucp_ep_evaluate_perf_param_t,
    attr: *mut ucp_ep_evaluate_perf_attr_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let (size, attr) = (masked::params(param)?.message_size().require()?, masked::attrs(attr)?);
        let estimate = on_endpoint(ep, |endpoint| Ok(endpoint.estimate(size)))?;
        attr.estimated_time()
            .set(estimate.ok_or_else(|| error!(NOT_CONNECTED, "the endpoint has no lane yet"))?);
        Ok(())
    })
}

/// Prints an endpoint's lanes, why faster ones were passed over, and its protocols by size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_print_info(ep: ucp_ep_h, stream: *mut FILE) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { on_endpoint(ep, |endpoint| Stream::new(stream)?.print(endpoint)) });
}
