//! Classes with single inheritance, which C macros build.

use std::ffi::{c_char, c_int, c_void};
use std::{iter, ptr};

use ucs::Status;

use crate::base::ucs_status_t;
use crate::support::boundary;

/// Variadic in C, so the header declares it by hand.
type ucs_class_init_func_t = *const c_void;

/// Undoes one class's share of an object's set-up.
pub type ucs_class_cleanup_func_t = Option<unsafe extern "C" fn(object: *mut c_void)>;

/// Describes a class.
#[doc(alias = "ucs_class")]
#[repr(C)]
pub struct ucs_class_t {
    pub name: *const c_char,
    pub size: usize,
    pub superclass: *mut ucs_class_t,
    pub init: ucs_class_init_func_t,
    pub cleanup: ucs_class_cleanup_func_t,
}

/// The root of all classes.
#[unsafe(no_mangle)]
pub static mut void_class: ucs_class_t = ucs_class_t {
    name: c"void".as_ptr(),
    size: 0,
    superclass: ptr::null_mut(),
    init: void_init as *const c_void,
    cleanup: Some(void_cleanup),
};

/// Sets up the root class's share of an object, which is nothing.
#[unsafe(no_mangle)]
pub extern "C" fn void_init(
    _object: *mut c_void,
    _cls: *mut ucs_class_t,
    _init_count: *mut c_int,
) -> ucs_status_t {
    Status::OK
}

/// Undoes `void_init`.
#[unsafe(no_mangle)]
pub extern "C" fn void_cleanup(_object: *mut c_void) {}

/// Cleans up the shares of the `limit` classes nearest to the root, or of all if it is negative.
/// The most derived goes first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_class_call_cleanup_chain(
    cls: *mut ucs_class_t,
    obj: *mut c_void,
    limit: c_int,
) {
    // SAFETY: the API's contract.
    let lineage = || unsafe { iter::successors(cls.as_ref(), |class| class.superclass.as_ref()) };
    let not_set_up =
        usize::try_from(limit).map_or(0, |limit| lineage().count().saturating_sub(limit));
    for cleanup in lineage().skip(not_set_up).filter_map(|class| class.cleanup) {
        // SAFETY: the API's contract.
        unsafe { cleanup(obj) };
    }
}

/// Memory for one object, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_class_malloc(cls: *mut ucs_class_t) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { cls.as_ref().map_or(ptr::null_mut(), |class| libc::malloc(class.size.max(1))) }
}

/// Frees what `ucs_class_malloc` gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_class_free(obj: *mut c_void) {
    // SAFETY: the API's contract.
    unsafe { libc::free(obj) }
}

/// Logs an error unless a constructor gave either an object or a failure.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_class_check_new_func_result(status: ucs_status_t, obj: *mut c_void) {
    if (status == Status::OK) == obj.is_null() {
        boundary::report(ucs::error!(INVALID_PARAM, "a constructor gave {status:?} and {obj:p}"));
    }
}
