//! Active messages.

use std::ffi::{c_uint, c_void};
use std::ptr;
use std::rc::{Rc, Weak};

use ucp::{AmData, AmMessage, AmSend, Callback, Delivery, Outcome, Started, Worker};
use ucs::{Result, Status, bail, error};

use super::datatype::source;
use super::loans::Loan;
use super::operation::{
    Call, answer_to, old_options, on_worker, plain_call, request_or_status, start,
};
use super::types::*;
use super::worker::extras;
use crate::base::{ucs_status_ptr_t, ucs_status_t};
use crate::support::{args, boundary, handle, masked};

fn am_id(id: c_uint) -> Result<u16> {
    id.try_into().map_err(|_| {
        error!(INVALID_PARAM, "active message id {id} is past the limit of {}", u16::MAX)
    })
}

/// Sends a message that runs the peer's handler for `id`. The header is free when this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_am_send_nbx(
    ep: ucp_ep_h,
    id: c_uint,
    header: *const c_void,
    header_length: usize,
    buffer: *const c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    unsafe {
        // The commonest call, kept apart as that of `ucp_tag_send_nbx` is.
        if let Some((endpoint, call, bytes)) = plain_call(ep, buffer, count, param)
            && let (0, 0, Ok(id)) = (header_length, call.flags(), u16::try_from(id))
            && let Some(answer) =
                answer_to(endpoint.am_send_short(id, bytes.as_ref()), endpoint, call)
        {
            return answer;
        }
        send(ep, id, header, header_length, buffer, count, param)
    }
}

#[cold]
#[inline(never)]
unsafe fn send(
    ep: ucp_ep_h,
    id: c_uint,
    header: *const c_void,
    header_length: usize,
    buffer: *const c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        let has = |flag| call.flags() & flag != 0;
        let delivery = match (has(UCP_AM_SEND_FLAG_EAGER), has(UCP_AM_SEND_FLAG_RNDV)) {
            (false, false) => Delivery::Any,
            (true, false) => Delivery::Eager,
            (false, true) => Delivery::Rendezvous,
            (true, true) => {
                bail!(INVALID_PARAM, "an active message cannot be both eager and rendezvous")
            }
        };
        let header = args::slice(header.cast(), header_length, "header")?;
        let message =
            AmSend { id: am_id(id)?, header, reply: has(UCP_AM_SEND_FLAG_REPLY), delivery };
        start(ep, |endpoint| {
            endpoint.am_send(
                message,
                call.source(endpoint.worker(), buffer, count)?,
                &call.send_options(),
            )
        })
    })
}

/// The older form of `ucp_am_send_nbx`: always eager, and with no header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_am_send_nb(
    ep: ucp_ep_h,
    id: u16,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    cb: ucp_send_callback_t,
    flags: c_uint,
) -> ucs_status_ptr_t {
    let message = AmSend {
        id,
        header: &[],
        reply: flags & UCP_AM_SEND_FLAG_REPLY != 0,
        delivery: Delivery::Eager,
    };
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let options = old_options(cb.map(Callback::OldSend));
        start(ep, |endpoint| {
            endpoint.am_send(message, source(endpoint.worker(), buffer, count, datatype)?, &options)
        })
    })
}

/// A user's handler of either generation.
struct Handler<F> {
    worker: Weak<Worker>,
    /// Every message's data must be the user's to keep.
    persistent: bool,
    alignment: usize,
    /// Takes the header, the data, its length and the parameters.
    call: F,
}

impl<F: Fn(&[u8], *mut c_void, usize, &ucp_am_recv_param_t) -> Status + 'static> Handler<F> {
    fn install(worker: &Worker, id: u16, flags: u32, call: Option<F>) {
        let handler = call.map(|call| Self {
            worker: Rc::downgrade(&worker.share()),
            persistent: flags & UCP_AM_FLAG_PERSISTENT_DATA != 0,
            alignment: extras(worker).am_alignment.get(),
            call,
        });
        worker.set_am_handler(
            id,
            handler.map(|handler| Rc::new(move |message: AmMessage<'_>| handler.run(message)) as _),
        );
    }

    #[inline]
    fn run(&self, AmMessage { header, data, reply }: AmMessage<'_>) {
        let param = ucp_am_recv_param_t {
            recv_attr: if reply.is_some() { UCP_AM_RECV_ATTR_FIELD_REPLY_EP } else { 0 },
            reply_ep: reply.map_or(ptr::null_mut(), handle::lend),
        };
        match data {
            AmData::Lent(bytes) if !self.persistent && self.is_aligned(bytes) => {
                if (self.call)(header, bytes.as_ptr().cast_mut().cast(), bytes.len(), &param)
                    == Status::IN_PROGRESS
                {
                    log::warn!(
                        "an active message's handler kept data that had no UCP_AM_RECV_ATTR_FLAG_DATA"
                    );
                }
            }
            data => boundary::void(|| {
                let run = self.run_with_loan(header, data, param);
                run.map_err(|error| error.context("dropped an active message"))
            }),
        }
    }

    fn is_aligned(&self, bytes: &[u8]) -> bool {
        bytes.as_ptr().addr() & (self.alignment - 1) == 0
    }

    #[inline(never)]
    fn run_with_loan(
        &self,
        header: &[u8],
        data: AmData<'_>,
        mut param: ucp_am_recv_param_t,
    ) -> Result<()> {
        let Some(worker) = self.worker.upgrade() else { return Ok(()) };
        let aligned_copy = |data: &[u8]| -> Result<Loan> {
            let mut bytes = worker.buffer(data.len() + self.alignment)?;
            let start = bytes.as_ptr().addr().wrapping_neg() & (self.alignment - 1);
            bytes.resize(start, 0);
            bytes.extend_from_slice(data);
            Ok(Loan { bytes, start, offer: None })
        };
        let loan = match data {
            AmData::Owned(bytes) if self.is_aligned(&bytes) => {
                Loan { bytes, start: 0, offer: None }
            }
            AmData::Owned(bytes) => aligned_copy(&bytes)?,
            AmData::Lent(bytes) => aligned_copy(bytes)?,
            AmData::Offered(offer) => match worker.buffer(1) {
                Ok(bytes) => Loan { bytes, start: 0, offer: Some(offer) },
                Err(error) => {
                    offer.decline(error.status());
                    return Err(error);
                }
            },
        };
        let (flag, length) = match &loan.offer {
            Some(offer) => (UCP_AM_RECV_ATTR_FLAG_RNDV, offer.length()),
            None => (UCP_AM_RECV_ATTR_FLAG_DATA, loan.bytes.len() - loan.start),
        };
        param.recv_attr |= flag;
        // Lent before the call, in which the handler may already receive or release it.
        let loans = &extras(&worker).loans;
        if let Err(error) = loans.make_room() {
            loan.offer.into_iter().for_each(|offer| offer.decline(error.status()));
            return Err(error);
        }
        let pointer = loans.lend(loan);
        let status = (self.call)(header, pointer, length, &param);
        if status != Status::IN_PROGRESS
            && let Some(Loan { offer: Some(offer), .. }) = loans.take(pointer)
        {
            offer.decline(status);
        }
        Ok(())
    }
}

/// Sets the handler for an id, or with a null callback removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_set_am_recv_handler(
    worker: ucp_worker_h,
    param: *const ucp_am_handler_param_t,
) -> ucs_status_t {
    // SAFETY: the API's contract, which covers calling the handler.
    boundary::call(|| unsafe {
        let param = masked::params(param)?;
        let (id, arg) =
            (am_id(param.id().require()?)?, param.arg().get().unwrap_or(ptr::null_mut()));
        let call = param.cb().require()?.map(|callback| {
            move |header: &[u8], data, length, param: &ucp_am_recv_param_t| {
                let start = if header.is_empty() { ptr::null() } else { header.as_ptr() };
                callback(arg, start.cast(), header.len(), data, length, param)
            }
        });
        on_worker(worker, |worker| {
            Handler::install(worker, id, param.flags().get().unwrap_or(0), call);
            Ok(())
        })
    })
}

/// The older form of `ucp_worker_set_am_recv_handler`, whose handler takes only eager messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_set_am_handler(
    worker: ucp_worker_h,
    id: u16,
    cb: ucp_am_callback_t,
    arg: *mut c_void,
    flags: u32,
) -> ucs_status_t {
    let call = cb.map(|callback| {
        move |_: &[u8], data, length, param: &ucp_am_recv_param_t| {
            if param.recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV != 0 {
                let refusal = error!(
                    UNSUPPORTED,
                    "the older handler of id {id} cannot take a rendezvous message"
                );
                return boundary::report(refusal.with_remedy("use ucp_worker_set_am_recv_handler"));
            }
            let flags = if param.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA == 0 {
                0
            } else {
                UCP_CB_PARAM_FLAG_DATA
            };
            // SAFETY: the API's contract.
            unsafe { callback(arg, data, length, param.reply_ep, flags) }
        }
    });
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        on_worker(worker, |worker| {
            Handler::install(worker, id, flags, call);
            Ok(())
        })
    })
}

/// Moves the data that a handler was given into a buffer, and releases it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_am_recv_data_nbx(
    worker: ucp_worker_h,
    data_desc: *mut c_void,
    buffer: *mut c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        let started = on_worker(worker, |worker| {
            let (sink, options, loans) =
                (call.sink(worker, buffer, count)?, call.length_options(), &extras(worker).loans);
            let mut loan = loans.require(data_desc)?;
            let Some(offer) = &mut loan.offer else {
                return worker.receive_bytes(&loan.bytes[loan.start..], sink, &options);
            };
            let started = offer.receive(sink, &options);
            if !offer.is_spent() {
                loans.lend(loan);
            }
            started
        })?;
        if let (Started::Done(Outcome { info, .. }), Some(place)) =
            (&started, call.0.recv_info().get())
        {
            args::write_optional(place.length, info.length);
        }
        Ok(started)
    })
}

/// Releases data that a handler kept. For a rendezvous message, that completes the send.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_am_data_release(worker: ucp_worker_h, data: *mut c_void) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe {
        on_worker(worker, |worker| extras(worker).loans.require(data).map(drop))
    });
}
