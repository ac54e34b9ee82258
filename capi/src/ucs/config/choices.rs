//! Types whose values are chosen by name. `arg` is a null-terminated list of the names.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_uint, c_void};

use nix::sys::signal::Signal;
use ucs::config::{Ternary, Value, clean};

use super::scalars::{scan, show};
use crate::base::*;
use crate::ucs::text;

fn index_of(names: &[Cow<'_, str>], text: &str) -> Option<c_uint> {
    names.iter().position(|name| name.eq_ignore_ascii_case(clean(text)))?.try_into().ok()
}

/// The name at `index`, or else the number `value`.
fn name_or(names: &[impl ToString], index: c_uint, value: c_uint) -> String {
    names.get(index as usize).map_or_else(|| value.to_string(), ToString::to_string)
}

fn switch(text: &str) -> Option<c_int> {
    bool::parse(text).ok().map(c_int::from)
}

fn ternary(text: &str) -> Option<ucs_ternary_auto_value_t> {
    Some(match Ternary::parse(text).ok()? {
        Ternary::No => UCS_NO,
        Ternary::Yes => UCS_YES,
        Ternary::Try => UCS_TRY,
        Ternary::Auto => UCS_AUTO,
    })
}

fn on_off_auto(text: &str) -> Option<ucs_on_off_auto_value_t> {
    Some(match Ternary::parse(text).ok()? {
        Ternary::No => UCS_CONFIG_OFF,
        Ternary::Yes => UCS_CONFIG_ON,
        Ternary::Try | Ternary::Auto => UCS_CONFIG_AUTO,
    })
}

fn signal(text: &str) -> Option<c_int> {
    let name = format!("SIG{}", text.to_ascii_uppercase().trim_start_matches("SIG"));
    let number = text.parse().ok().filter(|number| (0..=libc::SIGRTMAX()).contains(number));
    number.or_else(|| Some(name.parse::<Signal>().ok()? as c_int))
}

fn signal_name(number: c_int) -> String {
    Signal::try_from(number).map_or(number.to_string(), |signal| signal.as_str().replace("SIG", ""))
}

/// Reads yes or no into an `int`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_bool(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, switch) }
}

/// Writes `y` or `n`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_bool(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |value: c_int| if value != 0 { "y" } else { "n" }) }
}

/// Reads yes, no or try.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_ternary(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, |text| ternary(text).filter(|&value| value != UCS_AUTO)) }
}

/// Reads yes, no, try or auto.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_ternary_auto(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, ternary) }
}

/// Writes a `ucs_ternary_auto_value_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_ternary_auto(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |value| name_or(&["n", "y", "try", "auto"], value, value)) }
}

/// Reads on or off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_on_off(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, switch) }
}

/// Reads on, off or auto.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_on_off_auto(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, on_off_auto) }
}

/// Writes a `ucs_on_off_auto_value_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_on_off_auto(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |value| name_or(&["off", "on", "auto"], value, value)) }
}

/// Reads one of the names in `arg`, and stores its index as an `unsigned`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_enum(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, |text| index_of(&text::names(arg), text)) }
}

/// Writes the name that an index stands for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_enum(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |index| name_or(&text::names(arg), index, index)) }
}

/// Lists the names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_enum(buf: *mut c_char, max: usize, arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, format_args!("[{}]", text::names(arg).join("|"))) };
}

/// Reads a number, or one of the names in `arg`, which counts down from `UINT_MAX`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_uint_enum(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe {
        scan(buf, dest, |text| {
            index_of(&text::names(arg), text).map(|index| c_uint::MAX - index).or(text.parse().ok())
        })
    }
}

/// Writes such a number or name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_uint_enum(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |value| name_or(&text::names(arg), c_uint::MAX - value, value)) }
}

/// Lists the names, as an alternative to a number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_uint_enum(
    buf: *mut c_char,
    max: usize,
    arg: *const c_void,
) {
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, format_args!("a number, or [{}]", text::names(arg).join("|"))) };
}

/// Reads some of the names in `arg`, and sets the bit of each in a `uint64_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_bitmap(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    let names = unsafe { text::names(arg) };
    let parse = |text: &str| {
        let mut chosen = text.split(',').filter(|name| !clean(name).is_empty());
        chosen.try_fold(0, |mask, name| Some(mask | 1u64.checked_shl(index_of(&names, name)?)?))
    };
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, parse) }
}

/// Writes the names of the bits that are set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_bitmap(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    let names = unsafe { text::names(arg) };
    let describe = |mask| text::join(text::bits(mask).filter_map(|bit| names.get(bit)), ",");
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, describe) }
}

/// Lists the names, of which several may be chosen.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_bitmap(buf: *mut c_char, max: usize, arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe {
        text::write(
            buf,
            max,
            format_args!("comma-separated list of: [{}]", text::names(arg).join("|")),
        )
    };
}

/// Reads a signal's name or number into an `int`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_signo(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, signal) }
}

/// Writes a signal's name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_signo(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, signal_name) }
}
