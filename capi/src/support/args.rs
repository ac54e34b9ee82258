//! Plain arguments: strings, and places for results.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use ucs::{Error, Result, error};

/// Refuses a null pointer, with an error that calls it `name`.
#[inline]
pub fn non_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| null_argument(name))
}

#[cold]
fn null_argument(name: &str) -> Error {
    error!(INVALID_PARAM, "{name} is NULL")
}

/// The place for a result. Take it before doing the work, so that a null one changes nothing.
///
/// # Safety
/// `pointer` is null, or aligned and ours to write for `'a`.
#[inline]
pub unsafe fn out<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller vouches for every pointer but null.
    Ok(unsafe { non_null(pointer, name)?.cast().as_mut() })
}

/// An array, which may be null only if it is empty.
///
/// # Safety
/// `start` is null, or has `count` elements that outlive `'a`.
#[inline]
pub unsafe fn slice<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller vouches for every pointer but null.
    Ok(unsafe { std::slice::from_raw_parts(non_null(start, name)?.as_ptr(), count) })
}

/// Gives a result that the caller may decline with a null pointer.
///
/// # Safety
/// As for [`out`].
#[inline]
pub unsafe fn write_optional<T>(place: *mut T, value: T) {
    if !place.is_null() {
        // SAFETY: the caller vouches for every pointer but null.
        unsafe { place.write(value) };
    }
}

/// A string that may be absent. Bytes that are not UTF-8 become U+FFFD.
///
/// # Safety
/// `pointer` is null, or a C string that outlives `'a`.
pub unsafe fn optional_text<'a>(pointer: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller vouches for every pointer but null.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy())
}

/// A string that must be present.
///
/// # Safety
/// As for [`optional_text`].
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<Cow<'a, str>> {
    // SAFETY: the caller's terms are the same.
    unsafe { optional_text(pointer) }.ok_or_else(|| null_argument(name))
}

/// Fills a fixed-size name field with as many whole characters of `text` as leave room for a NUL.
pub fn name_array<const N: usize>(text: &str) -> [c_char; N] {
    let length = (0..N).rev().find(|&end| text.is_char_boundary(end)).unwrap_or(0);
    let mut array = [0; N];
    for (slot, byte) in array.iter_mut().zip(&text.as_bytes()[..length]) {
        *slot = c_char::from_ne_bytes([*byte]);
    }
    array
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_cut_between_characters_and_terminated() {
        let bytes = |text| name_array::<4>(text).map(|c| c.to_ne_bytes()[0]);
        assert_eq!(&bytes(""), b"\0\0\0\0");
        assert_eq!(&bytes("ab"), b"ab\0\0");
        assert_eq!(&bytes("abcdef"), b"abc\0");
        assert_eq!(&bytes("abé"), b"ab\0\0");
    }
}
