//! Types whose values are plain numbers.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};

use ucs::config::{Auto, Value};

use super::scalars::{scan, show};
use super::ucs_range_spec_t;
use crate::ucs::string::{AUTOMATIC, INFINITE};

/// What `auto` is stored as, in a `double` and in a hexadecimal setting.
pub(super) const AUTOMATIC_FLOAT: f64 = -2.0;
const AUTOMATIC_HEX: c_uint = 0xfffe;

/// Reads a count. Clients spell "no limit" as -1 in their defaults.
fn count<T: Value>(text: &str) -> Option<T> {
    T::parse(if text == "-1" { "inf" } else { text }).ok()
}

fn integer(text: &str) -> Option<c_int> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    (sign * i64::from(u32::parse(digits).ok()?)).try_into().ok()
}

/// With `places` decimals, or more if those would not read back.
pub(super) fn decimal(number: f64, places: usize) -> String {
    let short = format!("{number:.places$}");
    if short.parse() == Ok(number) { short } else { number.to_string() }
}

/// `inf`, `auto`, or else what `describe` says.
pub(super) fn word_or(value: usize, describe: impl FnOnce(usize) -> String) -> String {
    match value {
        INFINITE => "inf".into(),
        AUTOMATIC => "auto".into(),
        _ => describe(value),
    }
}

fn range(text: &str) -> Option<ucs_range_spec_t> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(ucs_range_spec_t { first: u32::parse(first).ok()?, last: u32::parse(last).ok()? })
}

/// Reads an `int`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_int(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, integer) }
}

/// Writes an `int`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_int(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |value: c_int| value) }
}

/// Reads an `unsigned`, or `inf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_uint(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, count::<c_uint>) }
}

/// Writes an `unsigned`, or `inf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_uint(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    let describe =
        |value| if value == c_uint::MAX { "inf".into() } else { c_uint::to_string(&value) };
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, describe) }
}

/// Reads an `unsigned long`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_ulong(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, count::<c_ulong>) }
}

/// Writes an `unsigned long`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_ulong(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |value: c_ulong| value) }
}

/// Reads an `unsigned long`, `inf` or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_ulunits(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, |text| Some(count::<Auto<usize>>(text)?.or(AUTOMATIC))) }
}

/// Writes an `unsigned long`, `inf` or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_ulunits(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |value| word_or(value, |count| count.to_string())) }
}

/// Reads a `double`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_double(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, |text| f64::parse(text).ok()) }
}

/// Writes a `double`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_double(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |value| decimal(value, 3)) }
}

/// Reads a positive `double`, or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_pos_double(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    let parse = |text: &str| match Auto::<f64>::parse(text).ok()? {
        Auto::Auto => Some(AUTOMATIC_FLOAT),
        Auto::Is(value) => (value > 0.0).then_some(value),
    };
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, parse) }
}

/// Writes a positive `double`, or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_pos_double(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    let describe = |value| if value == AUTOMATIC_FLOAT { "auto".into() } else { decimal(value, 3) };
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, describe) }
}

/// Reads an `unsigned` that starts with `0x`, or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_hex(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    let parse = |text: &str| match Auto::<c_uint>::parse(text).ok()? {
        Auto::Auto => Some(AUTOMATIC_HEX),
        Auto::Is(value) => text.contains(['x', 'X']).then_some(value),
    };
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, parse) }
}

/// Writes an `unsigned` in hexadecimal, or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_hex(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    let describe =
        |value: c_uint| if value == AUTOMATIC_HEX { "auto".into() } else { format!("{value:#x}") };
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, describe) }
}

/// Reads a count of bits, and stores an `unsigned` with that many set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_bitmask(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    let mask = |text: &str| c_uint::try_from(1u64.checked_shl(count(text)?)? - 1).ok();
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, mask) }
}

/// Writes how many bits of an `unsigned` are set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_bitmask(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, c_uint::count_ones) }
}

/// Reads `first-last`, or one number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_range_spec(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, range) }
}

/// Writes a `ucs_range_spec_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_range_spec(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    let describe = |ucs_range_spec_t { first, last }| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, describe) }
}
