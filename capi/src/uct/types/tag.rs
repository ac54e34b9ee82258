//! Tag matching in hardware.

use std::ffi::{c_char, c_uint, c_void};

use crate::base::ucs_status_t;

/// The size of the library's part of a posted receive.
pub const UCT_TAG_PRIV_LEN: usize = 32;

/// What a receive matches on.
pub type uct_tag_t = u64;

c_flags! {
    /// What `rndv_cb` is told.
    #[repr(c_uint)]
    pub enum uct_tag_recv_cb_flags {
        UCT_TAG_RECV_CB_INLINE_DATA = 1 << 0,
    }
}

/// A posted receive.
#[doc(alias = "uct_tag_context")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_tag_context_t {
    /// A message has matched.
    pub tag_consumed_cb: Option<unsafe extern "C" fn(owner: *mut uct_tag_context_t)>,
    /// Its data has arrived.
    pub completed_cb: Option<
        unsafe extern "C" fn(
            owner: *mut uct_tag_context_t,
            stag: uct_tag_t,
            imm: u64,
            length: usize,
            inline_data: *mut c_void,
            status: ucs_status_t,
        ),
    >,
    /// It is a rendezvous request, for software to serve.
    pub rndv_cb: Option<
        unsafe extern "C" fn(
            owner: *mut uct_tag_context_t,
            stag: uct_tag_t,
            header: *const c_void,
            header_length: c_uint,
            status: ucs_status_t,
            flags: c_uint,
        ),
    >,
    pub r#priv: [c_char; UCT_TAG_PRIV_LEN],
}

/// Handles an eager message that matched no receive.
pub type uct_tag_unexp_eager_cb_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        data: *mut c_void,
        length: usize,
        flags: c_uint,
        stag: uct_tag_t,
        imm: u64,
        context: *mut *mut c_void,
    ) -> ucs_status_t,
>;

/// Handles a rendezvous request that matched no receive.
pub type uct_tag_unexp_rndv_cb_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        flags: c_uint,
        stag: u64,
        header: *const c_void,
        header_length: c_uint,
        remote_addr: u64,
        length: usize,
        rkey_buf: *const c_void,
    ) -> ucs_status_t,
>;
