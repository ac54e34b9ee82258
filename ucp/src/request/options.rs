//! How a caller asks to hear of an operation's end, and what it hears.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use ucs::Status;

use super::RequestHandle;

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
    pub(super) storage: Option<NonNull<c_void>>,
    pub(super) callback: Callback,
    pub(super) user_data: *mut c_void,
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
    /// The [`RequestLayout::HEADER`](super::RequestLayout::HEADER) bytes before `request` are ours until it completes.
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
