//! What every operation shares: taking the worker's lock, reading `ucp_request_param_t`, and
//! turning the engine's answer into C's.

use std::ffi::c_void;
use std::mem::transmute;
use std::ptr::{self, NonNull};

use ucp::{Callback, Endpoint, Immediacy, Options, Outcome, Sent, Sink, Source, Started, Worker};
use ucs::{MemoryType, Result, Status, bail};

use super::datatype::{self, BYTES};
use super::types::*;
use crate::base::ucs_status_ptr_t;
use crate::support::masked::{self, Params};
use crate::support::{boundary, handle};

/// Runs `work` under the worker's lock.
///
/// # Safety
/// The API's contract.
#[inline(always)]
pub(super) unsafe fn on_worker<T>(
    worker: ucp_worker_h,
    work: impl FnOnce(&Worker) -> Result<T>,
) -> Result<T> {
    // SAFETY: by the caller's promise.
    let worker = unsafe { handle::get(worker) }?;
    let _lock = worker.lock();
    work(worker)
}

/// Runs `work` under the lock of the endpoint's worker.
///
/// # Safety
/// The API's contract.
#[inline(always)]
pub(super) unsafe fn on_endpoint<T>(
    ep: ucp_ep_h,
    work: impl FnOnce(&Endpoint) -> Result<T>,
) -> Result<T> {
    // SAFETY: by the caller's promise.
    let endpoint = unsafe { handle::get(ep) }?;
    let _lock = endpoint.worker().lock();
    work(endpoint)
}

/// Starts an operation on an endpoint. The failure of that is logged once, unless the user handles it.
///
/// # Safety
/// The API's contract.
#[inline(always)]
pub(super) unsafe fn start(
    ep: ucp_ep_h,
    work: impl FnOnce(&Endpoint) -> Result<Started>,
) -> Result<Started> {
    #[cold]
    fn quietly(endpoint: &Endpoint, error: ucs::Error) -> Result<Started> {
        if endpoint.error() != Some(&error) || endpoint.untold_error().is_some() {
            return Err(error);
        }
        Ok(Started::Done(Outcome { status: error.status(), ..Outcome::OK }))
    }
    // SAFETY: by the caller's promise.
    unsafe { on_endpoint(ep, |endpoint| work(endpoint).or_else(|error| quietly(endpoint, error))) }
}

/// The parts of an operation that may need no lock and no request: plain bytes, from an unshared worker.
///
/// # Safety
/// The API's contract.
#[inline(always)]
pub(super) unsafe fn plain_call<'a>(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> Option<(&'a Endpoint, Call<'a>, NonNull<[u8]>)> {
    // SAFETY: by the caller's promise.
    unsafe {
        let (endpoint, call) = (handle::if_given(ep)?, Call::if_given(param)?);
        let (worker, bytes) =
            (endpoint.worker(), call.plain(buffer, count, UCP_OP_ATTR_FLAG_NO_IMM_CMPL)?);
        (!worker.is_shared() && worker.knows_as_host(buffer.addr()))
            .then_some((endpoint, call, bytes))
    }
}

/// What C hears of a [`plain_call`]. `None` if it has to be started in full.
#[inline(always)]
pub(super) fn answer_to(
    sent: Sent,
    endpoint: &Endpoint,
    call: Call<'_>,
) -> Option<ucs_status_ptr_t> {
    #[inline(never)]
    fn wait_until_left(endpoint: &Endpoint, call: Call<'_>) -> ucs_status_ptr_t {
        let _lock = endpoint.worker().lock();
        request_or_status(|| endpoint.wait_until_left(&call.send_options()))
    }
    match sent {
        Sent::Done => Some(ptr::null_mut()),
        Sent::Queued => Some(wait_until_left(endpoint, call)),
        Sent::Full => None,
    }
}

/// The body of an entry point that returns null, a status or a request.
#[inline(always)]
#[track_caller]
pub(super) fn request_or_status(body: impl FnOnce() -> Result<Started>) -> ucs_status_ptr_t {
    boundary::pointer(|| {
        Ok(match body()? {
            Started::Done(outcome) => boundary::status_pointer(outcome.status),
            Started::Pending(request) => request.as_ptr(),
        })
    })
}

/// The status of an operation whose request is the caller's own, or is of no interest to it.
#[inline]
pub(super) fn status_of(started: &Started) -> Status {
    match started {
        Started::Done(outcome) => outcome.status,
        Started::Pending(_) => Status::IN_PROGRESS,
    }
}

/// Starts an operation that only a flush will tell the end of.
///
/// # Safety
/// The API's contract.
#[inline(always)]
pub(super) unsafe fn start_implicit(
    ep: ucp_ep_h,
    work: impl FnOnce(&Endpoint, &Options) -> Result<Started>,
) -> Result<Status> {
    let work = |endpoint: &Endpoint| {
        let started = work(endpoint, &Options::default())?;
        if let Started::Pending(request) = started {
            // SAFETY: nobody else has the request, and only its status is returned.
            unsafe { request.free() };
        }
        Ok(started)
    };
    // SAFETY: by the caller's promise.
    unsafe { start(ep, work) }.map(|started| status_of(&started))
}

/// Starts an operation and calls progress until it is over, letting other threads in between.
pub(super) fn block_on(
    worker: &Worker,
    start: impl FnOnce(&Options) -> Result<Started>,
) -> Result<Status> {
    let lock = worker.lock();
    let mut options = Options::default();
    if worker.is_progressing() {
        options.immediacy = Immediacy::Required;
    }
    let request = match start(&options)? {
        Started::Done(Outcome { status: Status::NO_RESOURCE, .. }) => {
            bail!(BUSY, "a blocking call cannot wait inside a callback; use its non-blocking form")
        }
        Started::Done(outcome) => return Ok(outcome.status),
        Started::Pending(request) => request,
    };
    drop(lock);
    loop {
        let _lock = worker.lock();
        // SAFETY: nobody else has the request, which is freed once.
        unsafe {
            if let Some(outcome) = request.outcome() {
                request.free();
                return Ok(outcome.status);
            }
        }
        worker.progress();
    }
}

/// Options for the older calls, whose callbacks take no user data.
///
/// # Safety
/// The callback is the user's, as the API's contract has it.
#[inline]
pub(super) unsafe fn old_options(callback: Option<Callback>) -> Options {
    // SAFETY: by the caller's promise.
    unsafe { Options::default().with_callback(callback.unwrap_or_default(), ptr::null_mut()) }
}

/// A caller's `ucp_request_param_t`. Making one takes the API's contract, for the whole call.
#[derive(Clone, Copy)]
pub(super) struct Call<'a>(pub(super) Params<'a, ucp_request_param_t>);

impl Call<'_> {
    /// # Safety
    /// The API's contract, for the parameters and for each buffer given to the methods below.
    #[inline(always)]
    pub(super) unsafe fn new(param: *const ucp_request_param_t) -> Result<Self> {
        // SAFETY: by the caller's promise.
        unsafe { masked::params(param) }.map(Self)
    }

    /// As [`Self::new`], with no error to build for null.
    ///
    /// # Safety
    /// As for [`Self::new`].
    #[inline(always)]
    pub(super) unsafe fn if_given(param: *const ucp_request_param_t) -> Option<Self> {
        // SAFETY: by the caller's promise.
        (!param.is_null()).then(|| unsafe { Self::new(param) }.ok())?
    }

    #[inline(always)]
    pub(super) fn flags(self) -> u32 {
        self.0.flags().get().unwrap_or(0)
    }

    #[inline(always)]
    pub(super) fn datatype(self) -> ucp_datatype_t {
        self.0.datatype().get().unwrap_or(BYTES)
    }

    #[inline(always)]
    pub(super) fn immediacy(self) -> Immediacy {
        if self.0.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL) {
            Immediacy::Never
        } else if self.0.has(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) {
            Immediacy::Required
        } else {
            Immediacy::Allowed
        }
    }

    #[inline(always)]
    fn options(self, callback: impl FnOnce(ucp_request_callback_t) -> Option<Callback>) -> Options {
        let callback = self.0.cb().get().and_then(callback).unwrap_or_default();
        let user_data = self.0.user_data().get().unwrap_or(ptr::null_mut());
        let storage = self.0.request().get().unwrap_or(ptr::null_mut());
        // SAFETY: by the promise of `new`.
        let mut options =
            unsafe { Options::default().with_callback(callback, user_data).with_storage(storage) };
        options.immediacy = self.immediacy();
        options
    }

    #[inline(always)]
    pub(super) fn send_options(self) -> Options {
        // SAFETY: every member of the union is an optional function, and this call's is `send`.
        self.options(|callback| unsafe { callback.send }.map(Callback::Send))
    }

    #[inline(always)]
    pub(super) fn tag_options(self) -> Options {
        type Ours = unsafe extern "C" fn(*mut c_void, Status, *const ucp::TagInfo, *mut c_void);
        // SAFETY: as in `send_options`; and `TagInfo` is laid out as `ucp_tag_recv_info_t`.
        self.options(|callback| unsafe {
            transmute::<ucp_tag_recv_nbx_callback_t, Option<Ours>>(callback.recv).map(Callback::Tag)
        })
    }

    /// For stream and active-message receives, whose callbacks have one shape.
    pub(super) fn length_options(self) -> Options {
        // SAFETY: as in `send_options`.
        self.options(|callback| unsafe { callback.recv_stream }.map(Callback::Length))
    }

    /// The buffer of a call that has none of the `unusual` flags, if it is only bytes and has a
    /// size that needs no care. Nearly all are.
    #[inline(always)]
    pub(super) fn plain(
        self,
        buffer: *const c_void,
        count: usize,
        unusual: u32,
    ) -> Option<NonNull<[u8]>> {
        if self.0.has(unusual | UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_MEMH) {
            return None;
        }
        let length = match self.0.datatype().get() {
            None => count,
            Some(datatype) => datatype::element_size(datatype)?.checked_mul(count)?,
        };
        let start = match NonNull::new(buffer.cast_mut().cast()) {
            Some(start) if length <= isize::MAX as usize => start,
            _ if length == 0 => NonNull::dangling(),
            _ => return None,
        };
        Some(NonNull::slice_from_raw_parts(start, length))
    }

    #[inline(always)]
    pub(super) fn source(
        self,
        worker: &Worker,
        buffer: *const c_void,
        count: usize,
    ) -> Result<Source> {
        let (buffer, named) = self.locate(buffer.cast_mut(), count)?;
        // SAFETY: by the promise of `new`.
        unsafe { datatype::unlocated_source(buffer, count, self.datatype()) }?
            .located(worker, named)
    }

    #[inline(always)]
    pub(super) fn sink(self, worker: &Worker, buffer: *mut c_void, count: usize) -> Result<Sink> {
        let (buffer, named) = self.locate(buffer, count)?;
        // SAFETY: by the promise of `new`.
        unsafe { datatype::unlocated_sink(buffer, count, self.datatype()) }?.located(worker, named)
    }

    /// Where the buffer is in this process, and its type if the caller says.
    #[inline(always)]
    fn locate(
        self,
        buffer: *mut c_void,
        count: usize,
    ) -> Result<(*mut c_void, Option<MemoryType>)> {
        if self.0.has(UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_MEMH) {
            return self.locate_described(buffer, count);
        }
        Ok((buffer, None))
    }

    /// A buffer in imported memory is named by its owner's address.
    #[inline(never)]
    fn locate_described(
        self,
        buffer: *mut c_void,
        count: usize,
    ) -> Result<(*mut c_void, Option<MemoryType>)> {
        let named = super::memory::named_type(self.0.memory_type().get())?;
        let memh = self.0.memh().get().filter(|memh| !memh.is_null());
        // SAFETY: by the promise of `new`.
        let memory = memh.map(|memh| unsafe { handle::get(memh) }).transpose()?;
        let Some(imported) = memory.filter(|memory| memory.is_imported()) else {
            return Ok((buffer, named.or(memory.map(ucp::Memory::memory_type))));
        };
        let Some(element) = datatype::element_size(self.datatype()) else {
            bail!(INVALID_PARAM, "imported memory takes only contiguous datatypes");
        };
        let here = imported.locate(buffer.addr() as u64, element.saturating_mul(count))?;
        Ok((here.cast(), Some(MemoryType::Host)))
    }
}
