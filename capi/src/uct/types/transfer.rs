//! Sending, receiving and completion.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::uct_mem_h;
use crate::base::ucs_status_t;

/// The width of an active message's id.
pub const UCT_AM_ID_BITS: c_uint = 5;

/// The size of the library's part of a pending request.
pub const UCT_PENDING_REQ_PRIV_LEN: usize = 40;

/// One piece of a scattered buffer: `count` runs of `length` bytes, `stride` apart.
#[doc(alias = "uct_iov")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_iov_t {
    pub buffer: *mut c_void,
    pub length: usize,
    pub memh: uct_mem_h,
    pub stride: usize,
    pub count: c_uint,
}

c_flags! {
    /// Options of a send.
    #[repr(c_uint)]
    pub enum uct_msg_flags {
        /// Wake a receiver that waits for `UCT_EVENT_RECV_SIG`.
        UCT_SEND_FLAG_SIGNALED = 1 << 0,
        /// Fail the endpoint if the peer is gone.
        UCT_SEND_FLAG_PEER_CHECK = 1 << 1,
    }
}

c_flags! {
    /// What a flush waits for.
    #[repr(c_uint)]
    pub enum uct_flush_flags {
        UCT_FLUSH_FLAG_LOCAL = 0,
        /// Nothing: what is outstanding is cancelled.
        UCT_FLUSH_FLAG_CANCEL = 1 << 0,
        /// Completion in the peer's memory.
        UCT_FLUSH_FLAG_REMOTE = 1 << 1,
    }
}

/// Writes a message to `dest`, and returns its length.
pub type uct_pack_callback_t =
    Option<unsafe extern "C" fn(dest: *mut c_void, arg: *mut c_void) -> usize>;

/// Takes the bytes that a buffered get has read.
pub type uct_unpack_callback_t =
    Option<unsafe extern "C" fn(arg: *mut c_void, data: *const c_void, length: usize)>;

/// Runs when a completion's count reaches zero.
pub type uct_completion_callback_t = Option<unsafe extern "C" fn(owner: *mut uct_completion_t)>;

/// Counts operations that are in progress.
#[doc(alias = "uct_completion")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_completion_t {
    pub func: uct_completion_callback_t,
    pub count: c_int,
    /// The first error among them. The caller starts it at `UCS_OK`.
    pub status: ucs_status_t,
}

/// Tries a send again: `UCS_OK` if done, `UCS_INPROGRESS` if partly, and an error to stay queued.
pub type uct_pending_callback_t =
    Option<unsafe extern "C" fn(owner: *mut uct_pending_req_t) -> ucs_status_t>;

/// Takes back a request that will never be tried.
pub type uct_pending_purge_callback_t =
    Option<unsafe extern "C" fn(owner: *mut uct_pending_req_t, arg: *mut c_void)>;

/// A send that is waiting for room.
#[doc(alias = "uct_pending_req")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_pending_req_t {
    pub func: uct_pending_callback_t,
    pub r#priv: [c_char; UCT_PENDING_REQ_PRIV_LEN],
}

c_flags! {
    /// What a receive handler is told.
    #[repr(c_uint)]
    pub enum uct_cb_param_flags {
        /// It may keep the data, by returning `UCS_INPROGRESS`.
        UCT_CB_PARAM_FLAG_DESC = 1 << 0,
        /// This is a message's first fragment.
        UCT_CB_PARAM_FLAG_FIRST = 1 << 1,
        /// Another fragment follows.
        UCT_CB_PARAM_FLAG_MORE = 1 << 2,
    }
}

/// Handles an active message.
pub type uct_am_callback_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        data: *mut c_void,
        length: usize,
        flags: c_uint,
    ) -> ucs_status_t,
>;

/// Frees received data that a handler kept.
pub type uct_desc_release_callback_t =
    Option<unsafe extern "C" fn(owner: *mut uct_recv_desc_t, desc: *mut c_void)>;

/// Frees kept data. A pointer to it lies just in front of that data's headroom.
#[doc(alias = "uct_recv_desc")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_recv_desc_t {
    pub cb: uct_desc_release_callback_t,
}

c_enum! {
    /// What happened to a traced message.
    #[doc(alias = "uct_am_trace_type")]
    pub enum uct_am_trace_type_t {
        UCT_AM_TRACE_TYPE_SEND = 0,
        UCT_AM_TRACE_TYPE_RECV = 1,
        UCT_AM_TRACE_TYPE_SEND_DROP = 2,
        UCT_AM_TRACE_TYPE_RECV_DROP = 3,
        UCT_AM_TRACE_TYPE_LAST = 4,
    }
}

/// Describes a message in `buffer`, for the log.
pub type uct_am_tracer_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        r#type: uct_am_trace_type_t,
        id: u8,
        data: *const c_void,
        length: usize,
        buffer: *mut c_char,
        max: usize,
    ),
>;
