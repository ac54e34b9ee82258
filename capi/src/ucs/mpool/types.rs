//! The structs of a memory pool.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::base::ucs_status_t;
use crate::ucs::string_buffer::ucs_string_buffer_t;

/// The word in front of each object: the next free one, or its pool while it is in use.
#[doc(alias = "ucs_mpool_elem")]
#[repr(C)]
pub union ucs_mpool_elem_t {
    pub next: *mut ucs_mpool_elem_t,
    pub mpool: *mut ucs_mpool_t,
}

/// The start of one allocation.
#[doc(alias = "ucs_mpool_chunk")]
#[repr(C)]
pub struct ucs_mpool_chunk_t {
    pub next: *mut ucs_mpool_chunk_t,
    pub elems: *mut c_void,
    pub num_elems: c_uint,
}

/// A pool. It must not move while objects are in use.
#[doc(alias = "ucs_mpool")]
#[repr(C)]
pub struct ucs_mpool_t {
    pub freelist: *mut ucs_mpool_elem_t,
    pub data: *mut ucs_mpool_data_t,
}

/// What a pool needs to grow. Sizes and offsets count the word in front of an object.
#[doc(alias = "ucs_mpool_data")]
#[repr(C)]
pub struct ucs_mpool_data_t {
    pub elem_size: usize,
    pub alignment: usize,
    pub align_offset: usize,
    pub grow_factor: f64,
    pub max_chunk_size: usize,
    pub elems_per_chunk: c_uint,
    /// How many more objects may be made.
    pub quota: c_uint,
    pub malloc_safe: c_int,
    pub tail: *mut ucs_mpool_elem_t,
    pub chunks: *mut ucs_mpool_chunk_t,
    pub ops: *const ucs_mpool_ops_t,
    pub name: *mut c_char,
}

/// Allocates at least `*size_p` bytes, and may raise that to what it really gave.
pub type ucs_mpool_chunk_alloc_func_t = Option<
    unsafe extern "C" fn(
        mp: *mut ucs_mpool_t,
        size_p: *mut usize,
        chunk_p: *mut *mut c_void,
    ) -> ucs_status_t,
>;

/// Frees a chunk.
pub type ucs_mpool_chunk_release_func_t =
    Option<unsafe extern "C" fn(mp: *mut ucs_mpool_t, chunk: *mut c_void)>;

/// Sets up an object, once, when its chunk is added.
pub type ucs_mpool_obj_init_func_t =
    Option<unsafe extern "C" fn(mp: *mut ucs_mpool_t, obj: *mut c_void, chunk: *mut c_void)>;

/// Undoes that, when the pool is cleaned up.
pub type ucs_mpool_obj_cleanup_func_t =
    Option<unsafe extern "C" fn(mp: *mut ucs_mpool_t, obj: *mut c_void)>;

/// Describes an object. The library does not call it.
pub type ucs_mpool_obj_str_func_t = Option<
    unsafe extern "C" fn(mp: *mut ucs_mpool_t, obj: *mut c_void, strb: *mut ucs_string_buffer_t),
>;

/// A pool's callbacks, which must outlive it. Those for objects may be null.
#[doc(alias = "ucs_mpool_ops")]
#[repr(C)]
pub struct ucs_mpool_ops_t {
    pub chunk_alloc: ucs_mpool_chunk_alloc_func_t,
    pub chunk_release: ucs_mpool_chunk_release_func_t,
    pub obj_init: ucs_mpool_obj_init_func_t,
    pub obj_cleanup: ucs_mpool_obj_cleanup_func_t,
    pub obj_str: ucs_mpool_obj_str_func_t,
}

/// The shape of a pool.
#[doc(alias = "ucs_mpool_params")]
#[repr(C)]
pub struct ucs_mpool_params_t {
    /// Bytes for `ucs_mpool_priv`.
    pub priv_size: usize,
    pub elem_size: usize,
    /// Which byte of an object is aligned.
    pub align_offset: usize,
    pub alignment: usize,
    /// Has no effect: getting and putting allocate only through `ops`.
    pub malloc_safe: c_int,
    /// Objects in the first chunk.
    pub elems_per_chunk: c_uint,
    /// Bytes in a chunk, unless one object needs more.
    pub max_chunk_size: usize,
    /// Objects in all, or `UINT_MAX` for no limit.
    pub max_elems: c_uint,
    /// How many times larger each chunk is than the last.
    pub grow_factor: f64,
    pub ops: *const ucs_mpool_ops_t,
    pub name: *const c_char,
}
