//! Text in C's memory: buffers to fill, lists of names, and `printf` arguments.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{fmt, ptr};

use crate::support::args;

/// C's `va_list`, as an argument. Both of our CPUs pass it by address.
pub(crate) type va_list = *mut c_void;

unsafe extern "C" {
    fn vasprintf(text: *mut *mut c_char, format: *const c_char, arguments: va_list) -> c_int;
}

/// The bytes of a string. Null reads as empty.
///
/// # Safety
/// `string` is null, or a C string that outlives `'a`.
pub unsafe fn bytes<'a>(string: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's terms are the same.
    if string.is_null() { b"" } else { unsafe { CStr::from_ptr(string) }.to_bytes() }
}

/// Like [`bytes`], as text.
pub unsafe fn read<'a>(string: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's terms are the same.
    unsafe { args::optional_text(string) }.unwrap_or_default()
}

/// `text`, up to its first NUL.
pub fn to_c(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or(text)).unwrap_or_default()
}

/// Copies as much of `bytes` as leaves room for a NUL, and returns `buffer`.
///
/// # Safety
/// `buffer` is null, or has room for `max` bytes.
pub unsafe fn copy(buffer: *mut c_char, max: usize, bytes: &[u8]) -> *mut c_char {
    if !buffer.is_null() && max != 0 {
        let len = bytes.len().min(max - 1);
        // SAFETY: `len` is below `max`.
        unsafe {
            buffer.copy_from(bytes.as_ptr().cast(), len);
            buffer.add(len).write(0);
        }
    }
    buffer
}

/// Like [`copy`], for anything that can be shown.
pub unsafe fn write(buffer: *mut c_char, max: usize, text: impl fmt::Display) -> *mut c_char {
    // SAFETY: the caller's terms are the same.
    unsafe { copy(buffer, max, text.to_string().as_bytes()) }
}

/// All that `fill` has to write into a buffer of a given size, up to 1 MiB.
pub fn collect(fill: impl Fn(*mut c_char, usize)) -> String {
    let mut buffer = vec![0u8; 1024];
    loop {
        fill(buffer.as_mut_ptr().cast(), buffer.len());
        let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
        // A writer may stop before a piece that does not fit, so only a half-empty buffer is proof.
        if text.len() < buffer.len() / 2 || buffer.len() >= 1 << 20 {
            return String::from_utf8_lossy(text).into_owned();
        }
        buffer = vec![0; 4 * buffer.len()];
    }
}

/// A copy that C may `free`, or null if there is no memory.
pub fn duplicate(bytes: &[u8]) -> *mut c_char {
    // SAFETY: the allocation has the size that `copy` is told.
    unsafe { copy(libc::malloc(bytes.len() + 1).cast(), bytes.len() + 1, bytes) }
}

/// # Safety
/// `list` is null, or a null-terminated array of strings that outlives `'a`.
pub unsafe fn names<'a>(list: *const c_void) -> Vec<Cow<'a, str>> {
    let list = list.cast::<*const c_char>();
    // SAFETY: the walk ends at the terminator.
    (0..)
        .map_while(|index| unsafe { args::optional_text(*list.wrapping_add(index).as_ref()?) })
        .collect()
}

/// # Safety
/// As for `vprintf`, but `format` may be null.
pub unsafe fn format(format: *const c_char, arguments: va_list) -> Vec<u8> {
    let mut text = ptr::null_mut();
    // SAFETY: the caller vouches for the arguments, and on success the text is ours to free.
    unsafe {
        if format.is_null() || vasprintf(&mut text, format, arguments) < 0 {
            return Vec::new();
        }
        let copy = bytes(text).to_vec();
        libc::free(text.cast());
        copy
    }
}

/// The positions of the bits that are set, from the lowest.
pub fn bits(mask: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |bit| mask >> bit & 1 != 0)
}

pub fn join(parts: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    Vec::from_iter(parts.into_iter().map(|part| part.to_string())).join(separator)
}
