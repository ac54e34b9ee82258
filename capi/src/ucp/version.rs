//! The API level. Clients choose features by it, so it is UCX's number and not rucx's own.

use std::ffi::{c_char, c_uint};

use crate::support::args;

/// The major number of the API that this library offers.
pub const UCP_API_MAJOR: c_uint = 1;
/// The minor number of the API that this library offers.
pub const UCP_API_MINOR: c_uint = 22;

/// Reports the API level of the loaded library. A null pointer skips that number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_version(
    major_version: *mut c_uint,
    minor_version: *mut c_uint,
    release_number: *mut c_uint,
) {
    // SAFETY: the API's contract.
    unsafe {
        args::write_optional(major_version, UCP_API_MAJOR);
        args::write_optional(minor_version, UCP_API_MINOR);
        args::write_optional(release_number, 0);
    }
}

/// The API level of the loaded library, as "major.minor.release".
#[unsafe(no_mangle)]
pub extern "C" fn ucp_get_version_string() -> *const c_char {
    c"1.22.0".as_ptr()
}
