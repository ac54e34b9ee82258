//! Tagged messages.

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::num::NonZeroU64;
use std::ptr;

use ucp::{Callback, Immediacy, MessageHandle, Options, RequestHandle, Sink, Started, Worker};
use ucs::{Result, Status, error};

use super::datatype::{sink, source};
use super::operation::{
    Call, answer_to, old_options, on_worker, plain_call, request_or_status, start, status_of,
};
use super::request::write_info;
use super::types::*;
use crate::base::{ucs_status_ptr_t, ucs_status_t};
use crate::support::{args, boundary, handle};

/// Sends a message. It completes when its buffer is free, and then arrives with no further call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_nbx(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    tag: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    unsafe {
        // The commonest call, kept apart so that it reads no option and saves few registers.
        if let Some((endpoint, call, bytes)) = plain_call(ep, buffer, count, param)
            && let Some(answer) =
                answer_to(endpoint.tag_send_short(tag, bytes.as_ref()), endpoint, call)
        {
            return answer;
        }
        send(ep, buffer, count, tag, param)
    }
}

/// Cold, like its kin, so that the commonest call is laid out with no jump in it.
#[cold]
#[inline(never)]
unsafe fn send(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    tag: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        start(ep, |endpoint| {
            endpoint.tag_send(
                tag,
                call.source(endpoint.worker(), buffer, count)?,
                &call.send_options(),
            )
        })
    })
}

/// The older form of `ucp_tag_send_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_nb(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let options = old_options(cb.map(Callback::OldSend));
        start(ep, |endpoint| {
            endpoint.tag_send(tag, source(endpoint.worker(), buffer, count, datatype)?, &options)
        })
    })
}

/// The older form of `ucp_tag_send_nbx` with the caller's own request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_nbr(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    req: *mut c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let options = Options::default().with_storage(args::non_null(req, "req")?.as_ptr());
        let started = start(ep, |endpoint| {
            endpoint.tag_send(tag, source(endpoint.worker(), buffer, count, datatype)?, &options)
        })?;
        Ok(status_of(&started))
    })
}

/// Sends a message that completes only when it has matched a receive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_sync_nbx(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    tag: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        start(ep, |endpoint| {
            endpoint.tag_send_sync(
                tag,
                call.source(endpoint.worker(), buffer, count)?,
                &call.send_options(),
            )
        })
    })
}

/// The older form of `ucp_tag_send_sync_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_sync_nb(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let options = old_options(cb.map(Callback::OldSend));
        start(ep, |endpoint| {
            endpoint.tag_send_sync(
                tag,
                source(endpoint.worker(), buffer, count, datatype)?,
                &options,
            )
        })
    })
}

/// Gives the caller the information of a receive that is over at once.
#[inline(always)]
unsafe fn with_info(call: Call<'_>, started: Started) -> Started {
    if let (Started::Done(outcome), Some(place)) = (&started, call.0.recv_info().get()) {
        // SAFETY: the API's contract.
        unsafe { write_info(place.tag_info, outcome.info) };
    }
    started
}

/// The older receives always give a request, and always run their callback.
#[inline(always)]
unsafe fn old_receive_options(callback: ucp_tag_recv_callback_t) -> Options {
    type Ours = unsafe extern "C" fn(*mut c_void, Status, *mut ucp::TagInfo);
    // SAFETY: the API's contract; and `TagInfo` is laid out as `ucp_tag_recv_info_t`.
    let mut options = unsafe {
        old_options(
            transmute::<ucp_tag_recv_callback_t, Option<Ours>>(callback).map(Callback::OldTag),
        )
    };
    options.immediacy = Immediacy::Never;
    options
}

/// Receives the oldest message whose tag equals `tag` in the bits of `tag_mask`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_recv_nbx(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    unsafe {
        // The commonest call, kept apart so that it calls nothing and saves few registers.
        let receive = (buffer, count, tag, tag_mask);
        match post_plain(worker, receive, param, |worker| !worker.has_devices()) {
            Some(request) => request.as_ptr(),
            None => receive_any(worker, buffer, count, tag, tag_mask, param),
        }
    }
}

#[inline(always)]
unsafe fn post_plain(
    worker: ucp_worker_h,
    (buffer, count, tag, mask): (*mut c_void, usize, ucp_tag_t, ucp_tag_t),
    param: *const ucp_request_param_t,
    is_host_memory: impl FnOnce(&Worker) -> bool,
) -> Option<RequestHandle> {
    // SAFETY: the API's contract.
    unsafe {
        let (worker, call) = (handle::if_given(worker)?, Call::if_given(param)?);
        let bytes = call.plain(buffer, count, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)?;
        let _inside = is_host_memory(worker).then(|| worker.try_enter())??;
        if !worker.only_posts(&call.tag_options()) {
            return None;
        }
        // The options are read again, so that no register holds them while the arguments are needed.
        let sink = Sink::contiguous(bytes.as_ptr().cast(), bytes.len());
        Some(worker.post(tag, mask, sink, &call.tag_options()))
    }
}

#[cold]
#[inline(never)]
unsafe fn receive_any(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    tag: ucp_tag_t,
    mask: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let is_host = |worker: &Worker| worker.has_devices() && worker.knows_as_host(buffer.addr());
        if let Some(request) = post_plain(worker, (buffer, count, tag, mask), param, is_host) {
            return Ok(Started::Pending(request));
        }
        let call = Call::new(param)?;
        on_worker(worker, |worker| {
            receive(worker, call.sink(worker, buffer, count)?, tag, mask, call)
        })
    })
}

#[inline(always)]
fn receive(worker: &Worker, sink: Sink, tag: u64, mask: u64, call: Call<'_>) -> Result<Started> {
    let mut options = call.tag_options();
    // MPICH 5 loses a receive from any source whose callback runs before this call returns.
    if options.immediacy == Immediacy::Never && mask != u64::MAX {
        options.immediacy = Immediacy::Later;
    }
    // SAFETY: the promise with which the call was made.
    Ok(unsafe { with_info(call, worker.tag_receive(tag, mask, sink, &options)?) })
}

/// The older form of `ucp_tag_recv_nbx`. It returns a request even if that is complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_recv_nb(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    cb: ucp_tag_recv_callback_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        on_worker(worker, |worker| {
            worker.tag_receive(
                tag,
                tag_mask,
                sink(worker, buffer, count, datatype)?,
                &old_receive_options(cb),
            )
        })
    })
}

/// The older form of `ucp_tag_recv_nbx` with the caller's own request, which tells how it ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_recv_nbr(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    req: *mut c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let options = Options::default().with_storage(args::non_null(req, "req")?.as_ptr());
        on_worker(worker, |worker| {
            worker.tag_receive(tag, tag_mask, sink(worker, buffer, count, datatype)?, &options)
        })
        .map(|_| Status::OK)
    })
}

/// Looks for a message that has arrived, and returns NULL if there is none. With `remove`, only
/// `ucp_tag_msg_recv_nbx` can receive it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_probe_nb(
    worker: ucp_worker_h,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    remove: c_int,
    info: *mut ucp_tag_recv_info_t,
) -> ucp_tag_message_h {
    // SAFETY: the API's contract.
    let probe = || unsafe {
        let found = on_worker(worker, |worker| Ok(worker.tag_probe(tag, tag_mask, remove != 0)))?;
        found.inspect(|(_, found)| write_info(info, *found));
        Ok(ptr::without_provenance_mut(found.map_or(0, |(message, _)| message.0.get() as usize)))
    };
    boundary::or_else(probe, |_| ptr::null_mut())
}

fn message_handle(message: ucp_tag_message_h) -> Result<MessageHandle> {
    let bits = NonZeroU64::new(message.addr() as u64);
    bits.map(MessageHandle).ok_or_else(|| error!(INVALID_PARAM, "message is NULL"))
}

/// Receives a message that a probe removed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_msg_recv_nbx(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    message: ucp_tag_message_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let (call, message) = (Call::new(param)?, message_handle(message)?);
        on_worker(worker, |worker| {
            Ok(with_info(
                call,
                worker.receive_claimed(
                    message,
                    call.sink(worker, buffer, count)?,
                    &call.tag_options(),
                )?,
            ))
        })
    })
}

/// The older form of `ucp_tag_msg_recv_nbx`. It returns a request even if that is complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_msg_recv_nb(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
    message: ucp_tag_message_h,
    cb: ucp_tag_recv_callback_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let message = message_handle(message)?;
        on_worker(worker, |worker| {
            worker.receive_claimed(
                message,
                sink(worker, buffer, count, datatype)?,
                &old_receive_options(cb),
            )
        })
    })
}
