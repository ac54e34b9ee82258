//! Types whose values have units: sizes, times and bandwidths.

use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;

use ucs::Status;
use ucs::config::{Auto, Value};

use super::numbers::{AUTOMATIC_FLOAT, decimal, word_or};
use super::scalars::{self, scan, show};
use super::ucs_config_bw_spec_t;
use crate::base::ucs_status_t;
use crate::ucs::string::{AUTOMATIC, INFINITE, parse_size, show_size};
use crate::ucs::text;

fn seconds(text: &str) -> Option<f64> {
    let time = Duration::parse(text).ok()?;
    Some(if time == Duration::MAX { f64::INFINITY } else { time.as_secs_f64() })
}

fn nanoseconds(text: &str) -> Option<usize> {
    match Auto::parse(text).ok()? {
        Auto::Auto => Some(AUTOMATIC),
        Auto::Is(Duration::MAX) => Some(INFINITE),
        Auto::Is(time) => time.as_nanos().try_into().ok(),
    }
}

fn show_time(nanoseconds: f64) -> String {
    if nanoseconds.is_infinite() {
        "inf".into()
    } else {
        decimal(nanoseconds.round() / 1e3, 2) + "us"
    }
}

/// In bytes per second. The case of the unit's `b` tells bits from bytes.
fn bandwidth(text: &str) -> Option<f64> {
    if text.eq_ignore_ascii_case("auto") {
        return Some(AUTOMATIC_FLOAT);
    }
    ucs::config::Bandwidth::scan(text)
}

fn show_bandwidth(mut rate: f64) -> String {
    if rate == AUTOMATIC_FLOAT {
        return "auto".into();
    }
    let mut prefix = "";
    for larger in ["K", "M", "G", "T"] {
        if rate > 50_000.0 {
            (rate, prefix) = (rate / 1024.0, larger);
        }
    }
    format!("{}{prefix}Bps", decimal(rate, 2))
}

/// Reads a size such as `8k`, `inf` or `auto` into a `size_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_memunits(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, parse_size) }
}

/// Writes a size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_memunits(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, show_size) }
}

/// Reads a time such as `5ms` into a `double`, in seconds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_time(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, seconds) }
}

/// Writes a time that is held in seconds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_time(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |seconds: f64| show_time(seconds * 1e9)) }
}

/// Reads a time, `inf` or `auto` into a `ucs_time_t`, whose tick is a nanosecond.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_time_units(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, nanoseconds) }
}

/// Writes a `ucs_time_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_time_units(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |ticks| word_or(ticks, |ticks| show_time(ticks as f64))) }
}

/// Reads a bandwidth such as `10GBps`, `100Gb/s` or `auto` into a `double`, in bytes a second.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_bw(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, bandwidth) }
}

/// Writes a bandwidth.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_bw(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, show_bandwidth) }
}

/// Reads `device:bandwidth`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_bw_spec(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    let parse = |text: &str| {
        let (name, rate) = text.rsplit_once(':')?;
        let (bw, name) = (bandwidth(rate.trim())?, text::duplicate(name.trim().as_bytes()));
        (!name.is_null()).then_some(ucs_config_bw_spec_t { name, bw })
    };
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, parse) }
}

/// Writes a `ucs_config_bw_spec_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_bw_spec(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe {
        show(buf, max, src, |ucs_config_bw_spec_t { name, bw }| {
            format!("{}:{}", text::read(name), show_bandwidth(bw))
        })
    }
}

/// Copies a `ucs_config_bw_spec_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_bw_spec(
    src: *const c_void,
    dest: *mut c_void,
    arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract, and the name is the first field.
    unsafe {
        match scalars::copy::<ucs_config_bw_spec_t>(src, dest) {
            Status::OK => scalars::ucs_config_clone_string(src, dest, arg),
            failure => failure,
        }
    }
}

/// Frees the name in a `ucs_config_bw_spec_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_bw_spec(ptr: *mut c_void, arg: *const c_void) {
    // SAFETY: the API's contract, and the name is the first field.
    unsafe { scalars::ucs_config_release_string(ptr, arg) }
}

/// The size to use for a setting: `auto_size` if it is `auto`, or else at most `max_size`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_config_memunits_get(
    config_size: usize,
    auto_size: usize,
    max_size: usize,
) -> usize {
    if config_size == AUTOMATIC { auto_size } else { config_size.min(max_size) }
}
