//! What the types of single values share, and strings.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::{fmt, mem};

use ucs::Status;
use ucs::config::clean;

use super::ucs_range_spec_t;
use crate::base::{ucs_log_component_config_t, ucs_status_t};
use crate::ucs::string_buffer::ucs_string_buffer_t;
use crate::ucs::text;

/// The body of a `read` callback. It leaves `dest` alone if the text is invalid.
///
/// # Safety
/// `buf` is null or a string, and `dest` is null or has room for a `T`.
pub unsafe fn scan<T>(
    buf: *const c_char,
    dest: *mut c_void,
    parse: impl FnOnce(&str) -> Option<T>,
) -> c_int {
    if dest.is_null() {
        return 0;
    }
    // SAFETY: the caller's terms are the same.
    unsafe { parse(clean(&text::read(buf))).map(|value| dest.cast::<T>().write(value)) }
        .is_some()
        .into()
}

/// The body of a `write` callback.
///
/// # Safety
/// `buf` is null or has room for `max` bytes, and `src` is null or a `T`.
pub unsafe fn show<T: Copy, D: fmt::Display>(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    describe: impl FnOnce(T) -> D,
) -> c_int {
    // SAFETY: the caller's terms are the same.
    unsafe { src.cast::<T>().as_ref().map(|&value| text::write(buf, max, describe(value))) }
        .is_some()
        .into()
}

/// The body of a `clone` callback, for a type that owns nothing.
///
/// # Safety
/// Each pointer is null or has room for a `T`.
pub unsafe fn copy<T>(src: *const c_void, dest: *mut c_void) -> Status {
    if src.is_null() || dest.is_null() {
        return Status::INVALID_PARAM;
    }
    // SAFETY: the caller's terms are the same.
    unsafe { dest.copy_from(src, size_of::<T>()) };
    Status::OK
}

/// Copies an `int`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_int(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { copy::<c_int>(src, dest) }
}

/// Copies an `unsigned`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_uint(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { copy::<c_uint>(src, dest) }
}

/// Copies an `unsigned long`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_ulong(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { copy::<c_ulong>(src, dest) }
}

/// Copies a `double`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_double(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { copy::<f64>(src, dest) }
}

/// Copies a `ucs_range_spec_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_range_spec(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { copy::<ucs_range_spec_t>(src, dest) }
}

/// Copies the level and the name of a `ucs_log_component_config_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_log_comp(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    type LevelAndName = [u8; mem::offset_of!(ucs_log_component_config_t, name) + 16];
    // SAFETY: the API's contract.
    unsafe { copy::<LevelAndName>(src, dest) }
}

/// Releases a value that owns nothing.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_config_release_nop(_ptr: *mut c_void, _arg: *const c_void) {}

/// Adds nothing to a help text.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_config_doc_nop(_strb: *mut ucs_string_buffer_t, _arg: *const c_void) {}

/// Writes the string `arg` as the syntax.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_generic(buf: *mut c_char, max: usize, arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe { text::copy(buf, max, text::bytes(arg.cast())) };
}

/// Reads a string into memory from `malloc`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_string(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe {
        scan(buf, dest, |text| Some(text::duplicate(text.as_bytes())).filter(|it| !it.is_null()))
    }
}

/// Writes a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_string(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |string| text::read(string)) }
}

/// Copies a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_string(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        let status = copy::<*mut c_char>(src, dest);
        let Some(string) = dest.cast::<*mut c_char>().as_mut().filter(|_| status == Status::OK)
        else {
            return status;
        };
        *string = text::duplicate(text::bytes(*string));
        if string.is_null() { Status::NO_MEMORY } else { Status::OK }
    }
}

/// Frees a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_string(ptr: *mut c_void, _arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe {
        if let Some(string) = ptr.cast::<*mut c_void>().as_mut() {
            libc::free(mem::take(string));
        }
    }
}
