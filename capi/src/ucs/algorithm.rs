//! Checksums, sorting, and the distance between strings.

use std::ffi::{c_char, c_int, c_void};

use super::text;
use crate::support::args;

/// A function type in C, so the header declares it by hand.
type ucs_qsort_r_compare_cb_t = c_void;

unsafe fn bytes<'a>(buffer: *const c_void, size: usize) -> &'a [u8] {
    // SAFETY: the API's contract.
    unsafe { args::slice(buffer.cast(), size, "buffer") }.unwrap_or_default()
}

/// CRC-16/X-25.
fn crc16(bytes: &[u8]) -> u16 {
    const REVERSED_POLYNOMIAL: u16 = 0x8408;
    let shift = |crc: u16, _| (crc >> 1) ^ ((crc & 1) * REVERSED_POLYNOMIAL);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u16::from(byte), shift))
}

/// The CRC-16/X-25 of a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_crc16(buffer: *const c_void, size: usize) -> u16 {
    // SAFETY: the API's contract.
    crc16(unsafe { bytes(buffer, size) })
}

/// The CRC-16/X-25 of a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_crc16_string(s: *const c_char) -> u16 {
    // SAFETY: the API's contract.
    crc16(unsafe { text::bytes(s) })
}

/// Continues the CRC-32 `prev_crc`, which starts as 0, over a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_crc32(prev_crc: u32, buffer: *const c_void, size: usize) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(prev_crc);
    // SAFETY: the API's contract.
    hasher.update(unsafe { bytes(buffer, size) });
    hasher.finalize()
}

/// Like `qsort`, and passes `arg` to `compare`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_qsort_r(
    base: *mut c_void,
    nmemb: usize,
    size: usize,
    compare: *mut ucs_qsort_r_compare_cb_t,
    arg: *mut c_void,
) {
    type Compare = unsafe extern "C" fn(*const c_void, *const c_void, *mut c_void) -> c_int;
    if !base.is_null() && !compare.is_null() {
        // SAFETY: the API's contract.
        unsafe {
            libc::qsort_r(
                base,
                nmemb,
                size,
                Some(std::mem::transmute::<*mut c_void, Compare>(compare)),
                arg,
            )
        }
    }
}

/// How many characters must be added, removed or replaced to turn one string into the other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_distance(str1: *const c_char, str2: *const c_char) -> usize {
    // SAFETY: the API's contract.
    unsafe { strsim::levenshtein(&text::read(str1), &text::read(str2)) }
}
