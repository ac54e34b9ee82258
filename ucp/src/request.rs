//! Requests: a fixed header in front of the pointer that the user sees.
//!
//! The engine holds a [`Request`], which completing consumes, so it completes once. The user holds
//! a [`RequestHandle`], and may give it up before or after that.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicI8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ucs::{Lent, Result, Status, error};

use crate::Worker;

/// How an operation ended. Receives give the sender's tag and length; the rest leave zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub status: Status,
    pub info: TagInfo,
}

impl Outcome {
    pub const OK: Self = Self::of(Status::OK);

    pub(crate) const fn of(status: Status) -> Self {
        Self { status, info: TagInfo { sender_tag: 0, length: 0 } }
    }
}

/// Laid out as `ucp_tag_recv_info_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TagInfo {
    pub sender_tag: u64,
    pub length: usize,
}

/// What to call on completion, in each of the shapes that the C API has. The first argument is
/// the request, and the last of the newer shapes is the user's data.
#[derive(Clone, Copy, Default)]
pub enum Callback {
    #[default]
    None,
    Send(unsafe extern "C" fn(*mut c_void, Status, *mut c_void)),
    Tag(unsafe extern "C" fn(*mut c_void, Status, *const TagInfo, *mut c_void)),
    Length(unsafe extern "C" fn(*mut c_void, Status, usize, *mut c_void)),
    OldSend(unsafe extern "C" fn(*mut c_void, Status)),
    OldTag(unsafe extern "C" fn(*mut c_void, Status, *mut TagInfo)),
    OldLength(unsafe extern "C" fn(*mut c_void, Status, usize)),
}

/// Whether an operation may end inside the call that starts it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Immediacy {
    /// If it does, the answer is [`Started::Done`], and no callback runs.
    #[default]
    Allowed,
    /// The answer is always a request, and the callback always runs, perhaps inside the call.
    Never,
    /// As `Never`, but the request completes no sooner than the next turn of progress.
    Later,
    /// If it cannot, nothing is started, and the answer is `Done` with `NO_RESOURCE`.
    Required,
}

/// How the caller wants to hear of an operation's end.
#[derive(Clone, Copy)]
pub struct Options {
    pub immediacy: Immediacy,
    storage: Option<NonNull<c_void>>,
    callback: Callback,
    user_data: *mut c_void,
}

impl Default for Options {
    #[inline]
    fn default() -> Self {
        let (immediacy, callback) = Default::default();
        Self { immediacy, storage: None, callback, user_data: ptr::null_mut() }
    }
}

impl Options {
    /// # Safety
    /// The callback may be called once with `user_data`, from any later call into the worker.
    #[inline]
    pub unsafe fn with_callback(self, callback: Callback, user_data: *mut c_void) -> Self {
        Self { callback, user_data, ..self }
    }

    /// Uses the caller's memory for the request, unless `request` is null.
    ///
    /// # Safety
    /// The [`RequestLayout::HEADER`] bytes before `request` are ours until it completes.
    #[inline]
    pub unsafe fn with_storage(self, request: *mut c_void) -> Self {
        Self { storage: NonNull::new(request), ..self }
    }
}

#[must_use]
pub enum Started {
    /// The operation is over, well or badly.
    Done(Outcome),
    Pending(RequestHandle),
}

impl Started {
    pub(crate) const OK: Self = Self::Done(Outcome::OK);
    pub(crate) const NOT_NOW: Self = Self::Done(Outcome::of(Status::NO_RESOURCE));
}

/// The user's part of each pooled request. It is set up once, when the pool grows.
#[derive(Clone, Copy, Default)]
pub struct RequestLayout {
    size: usize,
    init: Option<unsafe extern "C" fn(*mut c_void)>,
    cleanup: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl RequestLayout {
    /// The room that a caller's own request needs in front of it, at any alignment.
    pub const HEADER: usize = size_of::<Header>() + 16;

    /// # Safety
    /// Both functions may be called, from any thread, with a pointer to `size` bytes, and do not
    /// call into the worker.
    pub unsafe fn new(
        size: usize,
        init: Option<unsafe extern "C" fn(*mut c_void)>,
        cleanup: Option<unsafe extern "C" fn(*mut c_void)>,
    ) -> Self {
        Self { size, init, cleanup }
    }
}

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
    /// Where a receive that can be cancelled is queued. In the pool, the next free request.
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
    /// Completes a tagged receive of this worker with `CANCELED`, if it has not matched. Anything
    /// else is left alone, even a pointer that is no request: MPICH 5 passes one of its own when it
    /// cancels a send to the same rank.
    ///
    /// # Safety
    /// The place of a header, in front of `request`, can be read.
    pub unsafe fn cancel(&self, request: RequestHandle) {
        // SAFETY: by the caller's promise. Any bits will do, since the queue checks them.
        let ticket = || unsafe { (&raw const (*request.header_ptr()).link).read() }.get();
        self.cancel_receive(request, ticket);
    }

    /// Makes a request for `operation`, and reports its fate as the options ask.
    #[inline(always)]
    pub(crate) fn start(
        &self,
        options: &Options,
        operation: impl FnOnce(Request),
    ) -> Result<Started> {
        let handle = self.new_request(options.storage)?;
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

    /// As [`Self::start`], for an operation that is sure not to end inside the call.
    #[inline(always)]
    pub(crate) fn start_pending(&self, options: &Options) -> Result<(Request, Started)> {
        let handle = self.new_request(options.storage)?;
        // SAFETY: the request is new.
        unsafe { handle.arm(options) };
        Ok((Request(handle), Started::Pending(handle)))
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
    fn new_request(&self, storage: Option<NonNull<c_void>>) -> Result<RequestHandle> {
        let handle = match storage {
            Some(request) => RequestHandle(request),
            None => self.requests.take()?,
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
        Ok(handle)
    }
}

pub(crate) struct RequestPool {
    layout: RequestLayout,
    free: Cell<Option<RequestHandle>>,
    chunks: Lent<Vec<NonNull<u8>>>,
}

impl RequestPool {
    const PER_CHUNK: usize = 128;

    pub(crate) fn new(layout: RequestLayout) -> Self {
        Self { layout, free: Cell::new(None), chunks: Lent::default() }
    }

    #[inline(always)]
    fn take(&self) -> Result<RequestHandle> {
        let Some(handle) = self.free.get() else { return self.grow() };
        // SAFETY: `put` wrote the link of a free request.
        let next = unsafe { (*handle.header_ptr()).link.get() };
        self.free
            .set(NonNull::new(ptr::with_exposed_provenance_mut(next as usize)).map(RequestHandle));
        Ok(handle)
    }

    /// # Safety
    /// The request is from this pool, and nobody uses it.
    #[inline]
    unsafe fn put(&self, handle: RequestHandle) {
        let next =
            self.free.replace(Some(handle)).map_or(0, |next| next.as_ptr().expose_provenance());
        // SAFETY: by the caller's promise.
        unsafe { (&raw mut (*handle.header_ptr()).link).write(Cell::new(next as u64)) };
    }

    fn chunk_layout(&self) -> Option<Layout> {
        let stride =
            self.layout.size.checked_next_multiple_of(64)?.checked_add(size_of::<Header>())?;
        Layout::from_size_align(stride.checked_mul(Self::PER_CHUNK)?, 64).ok()
    }

    fn requests_in(chunk: NonNull<u8>, layout: Layout) -> impl Iterator<Item = RequestHandle> {
        let offsets = (0..layout.size()).step_by(layout.size() / Self::PER_CHUNK).rev();
        offsets.map(move |offset| {
            // SAFETY: each request starts after a header that is inside the chunk.
            RequestHandle(unsafe { chunk.add(offset + size_of::<Header>()) }.cast())
        })
    }

    #[cold]
    fn grow(&self) -> Result<RequestHandle> {
        let allocate = |layout| {
            // SAFETY: the layout is not empty.
            NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) }).map(|chunk| (chunk, layout))
        };
        let (chunk, layout) = self.chunk_layout().and_then(allocate).ok_or_else(|| {
            error!(
                NO_MEMORY,
                "cannot allocate requests with {} bytes of user data", self.layout.size
            )
        })?;
        self.chunks.with(|chunks| chunks.push(chunk));
        for handle in Self::requests_in(chunk, layout) {
            // SAFETY: the promise of `RequestLayout::new`; and the request is new.
            unsafe {
                self.layout.init.inspect(|init| init(handle.as_ptr()));
                self.put(handle);
            }
        }
        self.take()
    }
}

impl Drop for RequestPool {
    fn drop(&mut self) {
        let Some(layout) = self.chunk_layout() else { return };
        for chunk in self.chunks.get_mut().drain(..) {
            // SAFETY: the promise of `RequestLayout::new`; and `grow` allocated the chunk.
            unsafe {
                if let Some(cleanup) = self.layout.cleanup {
                    Self::requests_in(chunk, layout).for_each(|handle| cleanup(handle.as_ptr()));
                }
                std::alloc::dealloc(chunk.as_ptr(), layout);
            }
        }
    }
}
