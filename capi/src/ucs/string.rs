//! Bounded copies, and sizes and bytes as text.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use libc::ssize_t;
use ucs::Status;
use ucs::config::{Auto, Size, Value};

use super::text::{self, va_list};
use crate::base::{name_table, ucs_status_t};
use crate::support::args;

/// What `inf` and `auto` are stored as, in a word of 64 bits.
pub(super) const INFINITE: usize = usize::MAX;
pub(super) const AUTOMATIC: usize = usize::MAX - 1;

pub(super) fn parse_size(text: &str) -> Option<usize> {
    // Clients spell "no limit" so in their defaults.
    if text.trim() == "-1" {
        return Some(INFINITE);
    }
    Some(Auto::parse(text).ok()?.or(Size(AUTOMATIC)).0)
}

pub(super) fn show_size(bytes: usize) -> Auto<Size> {
    if bytes == AUTOMATIC { Auto::Auto } else { Auto::Is(Size(bytes)) }
}

/// Bytes in hexadecimal, with a colon after every four.
pub(super) fn hex(bytes: &[u8], per_line: usize) -> String {
    let group = |bytes: &[u8]| text::join(bytes.iter().map(|byte| format!("{byte:02x}")), "");
    text::join(
        bytes.chunks(per_line.max(1)).map(|line| text::join(line.chunks(4).map(group), ":")),
        "\n",
    )
}

/// The prefix of each power of 1024, and then null.
#[unsafe(no_mangle)]
pub static mut ucs_memunits_suffixes: [*const c_char; 8] =
    name_table(&[c"", c"K", c"M", c"G", c"T", c"P", c"E"]);

/// Writes a size exactly, in the largest unit that divides it, and returns `buf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_memunits_to_str(
    value: usize,
    buf: *mut c_char,
    max: usize,
) -> *mut c_char {
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, show_size(value)) }
}

/// Writes `1K..4K`, or one size if both are equal, and returns `buf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_memunits_range_str(
    range_start: usize,
    range_end: usize,
    buf: *mut c_char,
    max: usize,
) -> *const c_char {
    let (start, end) = (show_size(range_start), show_size(range_end));
    let range = if start == end { start.to_string() } else { format!("{start}..{end}") };
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, range) }
}

/// Reads a size such as `8k`, `inf` or `auto` into the `size_t` at `dest`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_str_to_memunits(
    buf: *const c_char,
    dest: *mut c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    match parse_size(&unsafe { text::read(buf) }) {
        // SAFETY: the API's contract.
        Some(size) if !dest.is_null() => unsafe { dest.cast::<usize>().write(size) },
        _ => return Status::INVALID_PARAM,
    }
    Status::OK
}

/// The bytes in the unit that starts with `prefix`, or 0 if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_string_quantity_prefix_value(prefix: c_char) -> usize {
    Size::of_unit(&char::from(prefix.to_ne_bytes()[0]).to_string()).map_or(0, |unit| unit.0)
}

/// Copies at most `len - 1` bytes and a terminator, and returns `dst`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_strncpy_safe(
    dst: *mut c_char,
    src: *const c_char,
    len: usize,
) -> *mut c_char {
    if len != 0 && !dst.is_null() {
        // SAFETY: the API's contract. The source needs no terminator within `len`.
        unsafe {
            let count = if src.is_null() { 0 } else { libc::strnlen(src, len - 1) };
            dst.copy_from(src, count);
            dst.add(count).write(0);
        }
    }
    dst
}

/// Like `ucs_strncpy_safe`, and fills the rest of `dest` with zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_strncpy_zero(dest: *mut c_char, src: *const c_char, max: usize) {
    if max != 0 && !dest.is_null() {
        // SAFETY: the API's contract.
        unsafe {
            let len = libc::strlen(ucs_strncpy_safe(dest, src, max));
            dest.add(len).write_bytes(0, max - len);
        }
    }
}

/// Like `vsnprintf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_vsnprintf_safe(
    buf: *mut c_char,
    size: usize,
    fmt: *const c_char,
    ap: va_list,
) {
    // SAFETY: the API's contract.
    unsafe { text::copy(buf, size, &text::format(fmt, ap)) };
}

export_variadic!(ucs_snprintf_safe => rucx_snprintf_safe);
export_variadic!(ucs_snprintf_zero => rucx_snprintf_zero);
export_variadic!(ucs_string_split => rucx_string_split);

/// Cuts the white space off the end of `string`, and returns where the rest starts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_strtrim(string: *mut c_char) -> *mut c_char {
    // SAFETY: the API's contract.
    let whole = unsafe { text::bytes(string) };
    let end = whole.trim_ascii_end().len();
    let start = end - whole.trim_ascii().len();
    if end < whole.len() {
        // SAFETY: it is within the string.
        unsafe { string.add(end).write(0) };
    }
    string.wrapping_add(start)
}

/// Writes bytes in hexadecimal, `per_line` of them on each line, and returns `buf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_str_dump_hex(
    data: *const c_void,
    length: usize,
    buf: *mut c_char,
    max: usize,
    per_line: usize,
) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe {
        let bytes = args::slice(data.cast(), length.min(max), "data").unwrap_or_default();
        text::write(buf, max, hex(bytes, per_line))
    }
}

/// Writes the names of the bits in `flags`, with commas between, and returns `buf`.
/// `str_table` has a name for each bit from the lowest, and then null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_flags_str(
    buf: *mut c_char,
    max: usize,
    flags: u64,
    str_table: *mut *const c_char,
) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe {
        let names = text::names(str_table.cast());
        text::write(buf, max, text::join(text::bits(flags).filter_map(|bit| names.get(bit)), ","))
    }
}

/// Fills in the `%` fields of a file name, as for `UCX_LOG_FILE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_fill_filename_template(
    tmpl: *const c_char,
    buf: *mut c_char,
    max: usize,
) {
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, ucs::logging::expand_path(&text::read(tmpl))) };
}

/// Makes `path` absolute, without following links.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_expand_path(path: *const c_char, fullpath: *mut c_char, max: usize) {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the API's contract.
    let path = std::ffi::OsStr::from_bytes(unsafe { text::bytes(path) });
    let absolute = std::env::current_dir().unwrap_or_default().join(path);
    // SAFETY: the API's contract.
    unsafe { text::copy(fullpath, max, absolute.as_os_str().as_bytes()) };
}

/// Cuts `num_layers` components off the end of `path`, in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_dirname(path: *mut c_char, num_layers: c_int) -> *mut c_char {
    if path.is_null() {
        return ptr::null_mut();
    }
    // SAFETY: the API's contract.
    (0..num_layers).fold(path, |path, _| unsafe { libc::dirname(path) })
}

/// The first eight bytes of `string`, as a number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_to_id(string: *const c_char) -> u64 {
    // SAFETY: the API's contract.
    let mut bytes = unsafe { text::bytes(string) }.iter().copied();
    u64::from_ne_bytes(std::array::from_fn(|_| bytes.next().unwrap_or(0)))
}

/// How often `c` occurs in `string`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_count_char(string: *const c_char, c: c_char) -> usize {
    // SAFETY: the API's contract.
    unsafe { text::bytes(string) }.iter().filter(|&&byte| [byte] == c.to_ne_bytes()).count()
}

/// How many bytes two strings share at their start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_common_prefix_len(
    str1: *const c_char,
    str2: *const c_char,
) -> usize {
    // SAFETY: the API's contract.
    let (first, second) = unsafe { (text::bytes(str1), text::bytes(str2)) };
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

/// The index of `string` in a null-terminated list, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_find_in_list(
    string: *const c_char,
    string_list: *mut *const c_char,
    case_sensitive: c_int,
) -> ssize_t {
    // SAFETY: the API's contract.
    let (wanted, names) = unsafe { (text::read(string), text::names(string_list.cast())) };
    let is_wanted =
        |name: &str| name == wanted || case_sensitive == 0 && name.eq_ignore_ascii_case(&wanted);
    names.iter().position(|name| is_wanted(name)).map_or(-1, usize::cast_signed)
}
