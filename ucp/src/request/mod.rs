//! Requests: a fixed header in front of the pointer that the user sees.
//!
//! The engine holds a [`Request`], which completing consumes, so it completes once. The user holds
//! a [`RequestHandle`], and may give it up before or after that.
#![allow(unsafe_code)]

mod options;
mod pool;

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicI8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use options::{Callback, Immediacy, Options, Outcome, Started, TagInfo};
pub use pool::RequestLayout;
pub(crate) use pool::RequestPool;
use ucs::{Key, Result, Status};

use crate::Worker;

struct Header {
    /// Other threads poll this without the worker's lock.
    status: AtomicI8,
    /// The user has given the request up, so completing it frees it.
    abandoned: Cell<bool>,
    /// It is in the caller's memory, and not for the pool.
    borrowed: bool,
    callback: Cell<Callback>,
    user_data: Cell<*mut c_void>,
    info: Cell<TagInfo>,
    /// Where cancelling finds the operation. In the pool, the next free request.
    link: Cell<u64>,
    worker: NonNull<Worker>,
}

const _: () = assert!(size_of::<Header>() == 64);

/// The user's pointer to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestHandle(NonNull<c_void>);

impl RequestHandle {
    #[inline]
    pub fn from_ptr(request: NonNull<c_void>) -> Self {
        Self(request)
    }

    #[inline]
    pub fn as_ptr(self) -> *mut c_void {
        self.0.as_ptr()
    }

    #[inline]
    fn header_ptr(self) -> *mut Header {
        let behind = self.as_ptr().expose_provenance() - size_of::<Header>();
        ptr::with_exposed_provenance_mut(behind & !(align_of::<Header>() - 1))
    }

    /// # Safety
    /// Here and below: the request came from a worker that still exists, and has not been freed.
    #[inline]
    unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: by the caller's promise.
        unsafe { &*self.header_ptr() }
    }

    /// `None` while in progress. Needs no lock.
    ///
    /// # Safety
    /// The request has not been freed.
    #[inline]
    pub unsafe fn outcome(self) -> Option<Outcome> {
        // SAFETY: by the caller's promise. The info is not written once the status is.
        let header = unsafe { self.header() };
        let status = Status(header.status.load(Acquire));
        (status != Status::IN_PROGRESS).then(|| Outcome { status, info: header.info.get() })
    }

    /// The worker to lock before the calls below.
    ///
    /// # Safety
    /// The request has not been freed, and its worker exists for `'a`.
    #[inline]
    pub unsafe fn worker<'a>(self) -> &'a Worker {
        // SAFETY: by the caller's promise.
        unsafe { self.header().worker.as_ref() }
    }

    /// Replaces the callback of a request in progress.
    ///
    /// # Safety
    /// As for [`Self::worker`] and [`Options::with_callback`].
    #[inline]
    pub unsafe fn set_callback(self, callback: Callback, user_data: *mut c_void) {
        // SAFETY: by the caller's promise.
        let header = unsafe { self.header() };
        header.callback.set(callback);
        header.user_data.set(user_data);
    }

    /// Gives the request up. The operation goes on, and its callback still runs.
    ///
    /// # Safety
    /// As for [`Self::worker`]; and the handle is not used again.
    #[inline]
    pub unsafe fn release(self) {
        // SAFETY: by the caller's promise.
        unsafe {
            if self.header().status.load(Relaxed) == Status::IN_PROGRESS.0 {
                self.header().abandoned.set(true);
            } else {
                self.recycle();
            }
        }
    }

    /// As [`Self::release`], but no callback runs.
    ///
    /// # Safety
    /// As for [`Self::release`].
    #[inline]
    pub unsafe fn free(self) {
        // SAFETY: by the caller's promise.
        unsafe {
            self.header().callback.set(Callback::None);
            self.release();
        }
    }

    /// Any bits will do, since whoever finds an operation by them checks its handle.
    unsafe fn ticket(self) -> u64 {
        // SAFETY: the caller can read the place of a header.
        unsafe { (&raw const (*self.header_ptr()).link).read() }.get()
    }

    #[inline]
    unsafe fn arm(self, options: &Options) {
        // SAFETY: the caller has the request.
        let header = unsafe { self.header() };
        header.callback.set(options.callback);
        header.user_data.set(options.user_data);
    }

    #[inline]
    unsafe fn recycle(self) {
        // SAFETY: the caller is the last to use the request.
        unsafe {
            if !self.header().borrowed {
                self.worker().requests.put(self);
            }
        }
    }

    #[inline]
    unsafe fn notify(self, callback: Callback, user_data: *mut c_void, outcome: Outcome) {
        let (request, Outcome { status, mut info }) = (self.as_ptr(), outcome);
        // SAFETY: by the promise of `Options::with_callback`.
        unsafe {
            match callback {
                Callback::None => {}
                Callback::Send(call) => call(request, status, user_data),
                Callback::Tag(call) => call(request, status, &info, user_data),
                Callback::Length(call) => call(request, status, info.length, user_data),
                Callback::OldSend(call) => call(request, status),
                Callback::OldTag(call) => call(request, status, &mut info),
                Callback::OldLength(call) => call(request, status, info.length),
            }
        }
    }
}

/// The duty to complete a request. Dropped without that only when the worker is destroyed.
#[must_use]
pub(crate) struct Request(RequestHandle);

impl Request {
    /// Runs user code.
    #[inline(always)]
    pub(crate) fn complete(self, outcome: Outcome) {
        // SAFETY: a request in progress is not freed.
        let header = unsafe { self.0.header() };
        header.info.set(outcome.info);
        if matches!(header.callback.get(), Callback::None) && !header.abandoned.get() {
            return header.status.store(outcome.status.0, Release);
        }
        self.complete_and_notify(outcome.status);
    }

    #[inline(never)]
    fn complete_and_notify(self, status: Status) {
        // SAFETY: as in `complete`. Once the status is out, the request's owner may free it at any
        // moment, so everything is read first.
        unsafe {
            let header = self.0.header();
            let (callback, user_data) = (header.callback.get(), header.user_data.get());
            let (abandoned, info) = (header.abandoned.get(), header.info.get());
            header.status.store(status.0, Release);
            self.0.notify(callback, user_data, Outcome { status, info });
            if abandoned {
                self.0.recycle();
            }
        }
    }

    pub(crate) fn fail(self, status: Status) {
        self.complete(Outcome::of(status));
    }

    pub(crate) fn has_handle(&self, handle: RequestHandle) -> bool {
        self.0 == handle
    }

    /// Records what [`Worker::cancel`] needs.
    #[inline]
    pub(crate) fn set_ticket(&self, ticket: u64) {
        // SAFETY: a request in progress is not freed.
        unsafe { self.0.header() }.link.set(ticket);
    }
}

/// One of several parts of the duty to complete a request. The last to end completes it, with the
/// first error. Until then the request's outcome holds their count and that error.
#[must_use]
pub(crate) struct Share(Request);

impl Share {
    pub(crate) fn new(request: Request) -> Self {
        let share = Self(request);
        share.tally().set(TagInfo { sender_tag: 0, length: 1 });
        share
    }

    fn tally(&self) -> &Cell<TagInfo> {
        // SAFETY: a request in progress is not freed, and nobody reads its outcome.
        &unsafe { self.0.0.header() }.info
    }

    pub(crate) fn another(&self) -> Self {
        self.tally().update(|tally| TagInfo { length: tally.length + 1, ..tally });
        Self(Request(self.0.0))
    }

    pub(crate) fn end(self, status: Status) {
        let TagInfo { sender_tag: earlier, length: shares } = self.tally().get();
        let status = if earlier == 0 { status } else { Status(earlier as i8) };
        match shares - 1 {
            0 => self.0.complete(Outcome::of(status)),
            length => self.tally().set(TagInfo { sender_tag: status.0 as u64, length }),
        }
    }
}

impl Worker {
    /// Ends with `CANCELED` a tagged receive that has not matched, or a tagged, active or stream
    /// send of which nothing has left. A tagged message that has been offered ends so later, if the
    /// peer's progress finds that it has not matched, unless it is a short synchronous one.
    /// Anything else is left alone, even a pointer that is no request: MPICH 5 passes one of its
    /// own when it cancels a send to the same rank.
    ///
    /// # Safety
    /// The place of a header, in front of `request`, can be read.
    pub unsafe fn cancel(&self, request: RequestHandle) {
        // SAFETY: by the caller's promise.
        unsafe {
            if !self.cancel_receive(request) {
                self.cancel_send(request, Key::from_bits(request.ticket()));
            }
        }
    }

    /// As [`Self::cancel`], but leaves sends alone. Returns whether it has ended a receive.
    ///
    /// # Safety
    /// As for [`Self::cancel`].
    pub unsafe fn cancel_receive(&self, request: RequestHandle) -> bool {
        // SAFETY: by the caller's promise.
        self.cancel_posted(request, || unsafe { request.ticket() })
    }

    /// Makes a request for `operation`, and reports its fate as the options ask.
    #[inline(always)]
    pub(crate) fn start(
        &self,
        options: &Options,
        operation: impl FnOnce(Request),
    ) -> Result<Started> {
        self.make_request_for(options)?;
        let handle = self.new_request(options.storage);
        operation(Request(handle));
        // SAFETY: the user has not seen the request yet, so nobody has freed it.
        unsafe {
            match handle.outcome() {
                None => handle.arm(options),
                Some(outcome) if options.immediacy == Immediacy::Later => {
                    handle.header().status.store(Status::IN_PROGRESS.0, Relaxed);
                    handle.arm(options);
                    self.complete_later(Request(handle), outcome);
                }
                Some(outcome) if options.immediacy == Immediacy::Never => {
                    handle.notify(options.callback, options.user_data, outcome);
                }
                Some(outcome) => {
                    if options.storage.is_none() {
                        self.requests.put(handle);
                    }
                    return Ok(Started::Done(outcome));
                }
            }
        }
        Ok(Started::Pending(handle))
    }

    /// Whether [`Self::start_pending`] can do without [`Self::make_request_for`].
    #[inline(always)]
    pub(crate) fn has_request_for(&self, options: &Options) -> bool {
        self.requests.has_spare() || options.storage.is_some()
    }

    #[inline(always)]
    pub(crate) fn make_request_for(&self, options: &Options) -> Result<()> {
        if self.has_request_for(options) { Ok(()) } else { self.requests.grow() }
    }

    /// As [`Self::start`], for an operation that is sure not to end inside the call.
    #[inline(always)]
    pub(crate) fn start_pending(&self, options: &Options) -> (Request, RequestHandle) {
        let handle = self.new_request(options.storage);
        // SAFETY: the request is new.
        unsafe { handle.arm(options) };
        (Request(handle), handle)
    }

    /// Reports an operation that is already over.
    #[inline]
    pub fn finished(&self, options: &Options, outcome: Outcome) -> Result<Started> {
        match options.immediacy {
            Immediacy::Never | Immediacy::Later => self.finished_with_request(options, outcome),
            _ => Ok(Started::Done(outcome)),
        }
    }

    #[inline(never)]
    fn finished_with_request(&self, options: &Options, outcome: Outcome) -> Result<Started> {
        self.start(options, |request| request.complete(outcome))
    }

    #[inline(always)]
    fn new_request(&self, storage: Option<NonNull<c_void>>) -> RequestHandle {
        let handle = match storage {
            Some(request) => RequestHandle(request),
            None => self.requests.take(),
        };
        let header = Header {
            status: AtomicI8::new(Status::IN_PROGRESS.0),
            abandoned: Cell::new(false),
            borrowed: storage.is_some(),
            callback: Cell::default(),
            user_data: Cell::new(ptr::null_mut()),
            info: Cell::default(),
            link: Cell::new(0),
            worker: NonNull::from(self),
        };
        // SAFETY: the pool, or the promise of `Options::with_storage`, gives us this memory.
        unsafe { handle.header_ptr().write(header) };
        handle
    }
}
