//! Notices UCX's own libraries beside ours. Calls would then be split between two implementations.

use std::ffi::{CStr, c_int, c_void};
use std::sync::Once;

pub fn warn_if_ucx_is_loaded() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Some(path) = loaded_libraries().into_iter().find(|path| is_ucx(path)) {
            log::warn!(
                "{path} is UCX's own library, and is loaded beside rucx; \
                 preload all four of rucx's libucp, libuct, libucs and libucm"
            );
        }
    });
}

/// Ours stand in one folder with the core library.
fn is_ucx(path: &str) -> bool {
    let Ok(path) = std::fs::canonicalize(path) else { return false };
    !path.with_file_name("librucx.so.0").exists()
}

/// The loaded libraries that have one of UCX's names.
fn loaded_libraries() -> Vec<String> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader gives a valid name, and `found` is the vector below.
        let (path, found) =
            unsafe { (CStr::from_ptr((*info).dlpi_name), &mut *found.cast::<Vec<String>>()) };
        let path = path.to_string_lossy();
        let name = path.rsplit('/').next().unwrap_or_default();
        if ["libucp.so", "libuct.so", "libucs.so", "libucm.so"]
            .iter()
            .any(|ours| name.starts_with(ours))
        {
            found.push(path.into_owned());
        }
        0
    }
    let mut found: Vec<String> = Vec::new();
    // SAFETY: the callback is as the loader expects, and the vector outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}
