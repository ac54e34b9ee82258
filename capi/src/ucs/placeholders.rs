//! Functions that only give an answer, which clients put in slots of their tables of callbacks.

use std::ffi::{c_int, c_uint};

use libc::ssize_t;
use ucs::Status;

use crate::base::{ucs_status_ptr_t, ucs_status_t};
use crate::support::boundary::status_pointer;

/// Does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function() {}

/// Returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_zero() -> c_uint {
    0
}

/// Returns 1.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_one() -> c_uint {
    1
}

/// Returns 1.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_one_int() -> c_int {
    1
}

/// Returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_zero_int64() -> i64 {
    0
}

/// Returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_zero_int() -> c_int {
    0
}

/// Returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_zero_size_t() -> usize {
    0
}

/// Returns `UCS_OK`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_success() -> ucs_status_t {
    Status::OK
}

/// Returns `UCS_INPROGRESS`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_inprogress() -> ucs_status_t {
    Status::IN_PROGRESS
}

/// Returns `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_unsupported() -> ucs_status_t {
    Status::UNSUPPORTED
}

/// Returns `UCS_ERR_NO_RESOURCE`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_no_resource() -> ucs_status_t {
    Status::NO_RESOURCE
}

/// Returns `UCS_ERR_INVALID_PARAM`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_invalid_param() -> ucs_status_t {
    Status::INVALID_PARAM
}

/// Returns `UCS_ERR_ENDPOINT_TIMEOUT`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_ep_timeout() -> ucs_status_t {
    Status::ENDPOINT_TIMEOUT
}

/// Returns `UCS_ERR_BUSY`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_busy() -> ucs_status_t {
    Status::BUSY
}

/// Returns `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_ptr_unsupported() -> ucs_status_ptr_t {
    status_pointer(Status::UNSUPPORTED)
}

/// Returns `UCS_ERR_NO_RESOURCE`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_ptr_no_resource() -> ucs_status_ptr_t {
    status_pointer(Status::NO_RESOURCE)
}

/// Returns `UCS_ERR_ENDPOINT_TIMEOUT`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_return_bc_ep_timeout() -> ssize_t {
    Status::ENDPOINT_TIMEOUT.0.into()
}

/// For a slot that must never be called: it logs that, and aborts.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_do_assert() -> c_int {
    ucs::logging::abort(file!(), line!(), &"a forbidden callback ran")
}

/// The same, for a slot that returns nothing.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_empty_function_do_assert_void() {
    ucs_empty_function_do_assert();
}
