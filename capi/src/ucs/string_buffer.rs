//! Strings that grow on the heap, or fill a given buffer and are then cut short.

use std::ffi::{c_char, c_int, c_void};
use std::{ptr, slice};

use libc::{FILE, iovec};

use super::string::hex;
use super::text::{self, va_list};
use crate::support::stream::Stream;
use crate::support::{args, boundary};

/// Maps a character to its replacement, or to 0 to remove it.
pub type ucs_string_buffer_translate_cb_t = Option<unsafe extern "C" fn(ch: c_char) -> c_char>;

/// It has bit fields, so the header declares it by hand.
#[repr(C)]
pub(crate) struct ucs_string_buffer_t {
    buffer: *mut c_char,
    length: usize,
    /// With room for the terminator, and with `FIXED` in the top bit.
    capacity: usize,
}

const FIXED: usize = 1 << 63;
const WHITE_SPACE: &[u8] = b" \t\n\x0b\x0c\r";

impl ucs_string_buffer_t {
    pub const EMPTY: Self = Self { buffer: ptr::null_mut(), length: 0, capacity: 0 };

    pub fn bytes(&self) -> &[u8] {
        if self.length == 0 {
            b""
        } else {
            // SAFETY: a buffer holds `length` bytes.
            unsafe { slice::from_raw_parts(self.buffer.cast(), self.length) }
        }
    }

    /// Appends as much as there is room or memory for.
    pub fn append(&mut self, bytes: &[u8]) {
        let needed = self.length + bytes.len() + 1;
        if self.capacity < needed {
            let capacity = needed.next_power_of_two();
            // SAFETY: it is not fixed, as that bit makes `capacity` huge. So it is from `malloc`.
            let grown = unsafe { libc::realloc(self.buffer.cast(), capacity) };
            if !grown.is_null() {
                (self.buffer, self.capacity) = (grown.cast(), capacity);
            }
        }
        let room = (self.capacity & !FIXED) - self.length;
        // SAFETY: that is the room after the text.
        unsafe { text::copy(self.buffer.wrapping_add(self.length), room, bytes) };
        self.length += bytes.len().min(room.saturating_sub(1));
    }

    fn truncate(&mut self, length: usize) {
        if length < self.length {
            self.length = length;
            self.append(b"");
        }
    }
}

/// Runs `change`, unless `strb` is null.
///
/// # Safety
/// `strb` is null or initialised.
unsafe fn edit(strb: *mut ucs_string_buffer_t, change: impl FnOnce(&mut ucs_string_buffer_t)) {
    // SAFETY: the caller's terms are the same.
    if let Some(strb) = unsafe { strb.as_mut() } {
        change(strb);
    }
}

/// The characters of `set`, or white space if it is null.
unsafe fn characters<'a>(set: *const c_char) -> &'a [u8] {
    // SAFETY: the API's contract.
    if set.is_null() { WHITE_SPACE } else { unsafe { text::bytes(set) } }
}

/// Makes an empty string that grows on the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_init(strb: *mut ucs_string_buffer_t) {
    // SAFETY: the API's contract.
    unsafe { args::write_optional(strb, ucs_string_buffer_t::EMPTY) }
}

/// Makes an empty string in `buffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_init_fixed(
    strb: *mut ucs_string_buffer_t,
    buffer: *mut c_char,
    capacity: usize,
) {
    if !strb.is_null() {
        let capacity = if buffer.is_null() { 0 } else { capacity };
        // SAFETY: the API's contract.
        unsafe {
            text::copy(buffer, capacity, b"");
            strb.write(ucs_string_buffer_t { buffer, length: 0, capacity: capacity | FIXED });
        }
    }
}

/// Frees the memory of a string that grew on the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_cleanup(strb: *mut ucs_string_buffer_t) {
    // SAFETY: the API's contract.
    unsafe {
        if let Some(strb) = strb.as_mut().filter(|strb| strb.capacity & FIXED == 0) {
            libc::free(std::mem::replace(strb, ucs_string_buffer_t::EMPTY).buffer.cast());
        }
    }
}

/// Empties the string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_reset(strb: *mut ucs_string_buffer_t) {
    // SAFETY: the API's contract.
    unsafe { edit(strb, |strb| strb.truncate(0)) }
}

/// The length, without the terminator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_length(strb: *mut ucs_string_buffer_t) -> usize {
    // SAFETY: the API's contract.
    unsafe { strb.as_ref() }.map_or(0, |strb| strb.length)
}

/// The text, which is valid until the next change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_cstr(strb: *const ucs_string_buffer_t) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { strb.as_ref() }
        .filter(|strb| strb.length != 0)
        .map_or(c"".as_ptr(), |strb| strb.buffer)
}

/// Ends the string's life, and returns its text for the caller to `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_extract_mem(
    strb: *mut ucs_string_buffer_t,
) -> *mut c_char {
    // SAFETY: the API's contract.
    unsafe {
        let copy = text::duplicate(strb.as_ref().map_or(b"", ucs_string_buffer_t::bytes));
        ucs_string_buffer_cleanup(strb);
        copy
    }
}

export_variadic!(ucs_string_buffer_appendf => rucx_string_buffer_appendf);

/// Appends like `vprintf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_vappendf(
    strb: *mut ucs_string_buffer_t,
    fmt: *const c_char,
    ap: va_list,
) {
    // SAFETY: the API's contract.
    unsafe {
        let text = text::format(fmt, ap);
        edit(strb, |strb| strb.append(&text));
    }
}

/// Appends a character `count` times.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_appendc(
    strb: *mut ucs_string_buffer_t,
    c: c_int,
    count: usize,
) {
    // SAFETY: the API's contract.
    unsafe { edit(strb, |strb| (0..count).for_each(|_| strb.append(&[c as u8]))) }
}

/// Appends bytes in hexadecimal, `per_line` of them on each line.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_append_hex(
    strb: *mut ucs_string_buffer_t,
    data: *const c_void,
    size: usize,
    per_line: usize,
) {
    // SAFETY: the API's contract.
    unsafe {
        let text = hex(args::slice(data.cast(), size, "data").unwrap_or_default(), per_line);
        edit(strb, |strb| strb.append(text.as_bytes()));
    }
}

/// Appends the names of the bits in `mask`, or their numbers if `flag_names` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_append_flags(
    strb: *mut ucs_string_buffer_t,
    mask: u64,
    flag_names: *mut *const c_char,
) {
    // SAFETY: the API's contract.
    unsafe {
        let name = |bit| text::read(*flag_names.add(bit));
        let flags = match flag_names.is_null() {
            true => text::join(text::bits(mask), ","),
            false => text::join(text::bits(mask).map(name), "|"),
        };
        edit(strb, |strb| strb.append(flags.as_bytes()));
    }
}

/// Appends the address and the length of each entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_append_iovec(
    strb: *mut ucs_string_buffer_t,
    iov: *const iovec,
    iovcnt: usize,
) {
    // SAFETY: the API's contract.
    unsafe {
        let entries = args::slice(iov, iovcnt, "iov").unwrap_or_default();
        let entries = entries.iter().map(|entry| format!("{:p},{}", entry.iov_base, entry.iov_len));
        edit(strb, |strb| strb.append(text::join(entries, "|").as_bytes()));
    }
}

/// Appends the numbers of the bits in `mask`, and returns the whole text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mask_str(mask: u64, strb: *mut ucs_string_buffer_t) -> *const c_char {
    let bits = if mask == 0 { "<none>".into() } else { text::join(text::bits(mask), ", ") };
    // SAFETY: the API's contract.
    unsafe {
        edit(strb, |strb| strb.append(bits.as_bytes()));
        ucs_string_buffer_cstr(strb)
    }
}

/// Cuts the characters in `charset` off the end. Null stands for white space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_rtrim(
    strb: *mut ucs_string_buffer_t,
    charset: *const c_char,
) {
    // SAFETY: the API's contract.
    unsafe {
        edit(strb, |strb| {
            let last_kept =
                strb.bytes().iter().rposition(|byte| !characters(charset).contains(byte));
            strb.truncate(last_kept.map_or(0, |index| index + 1));
        });
    }
}

/// Cuts the string at the last of the characters in `delim`. Null stands for white space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_rbrk(
    strb: *mut ucs_string_buffer_t,
    delim: *const c_char,
) {
    // SAFETY: the API's contract.
    unsafe {
        edit(strb, |strb| {
            let last = strb.bytes().iter().rposition(|byte| characters(delim).contains(byte));
            strb.truncate(last.unwrap_or(strb.length));
        });
    }
}

/// Replaces each character as `cb` says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_translate(
    strb: *mut ucs_string_buffer_t,
    cb: ucs_string_buffer_translate_cb_t,
) {
    let Some(cb) = cb else { return };
    // SAFETY: the API's contract.
    unsafe {
        let translate = |byte| cb(c_char::from_ne_bytes([byte])).to_ne_bytes()[0];
        edit(strb, |strb| {
            let text = Vec::from_iter(
                strb.bytes().iter().copied().map(translate).filter(|&byte| byte != 0),
            );
            strb.truncate(0);
            strb.append(&text);
        });
    }
}

/// The token after `token`, or the first if that is null, or null at the end.
/// The delimiter after each token is overwritten with a terminator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_next_token(
    strb: *mut ucs_string_buffer_t,
    token: *mut c_char,
    delimiters: *const c_char,
) -> *mut c_char {
    // SAFETY: the API's contract, and `next` is checked to be within the text.
    unsafe {
        let Some(strb) = strb.as_mut() else { return ptr::null_mut() };
        let next = if token.is_null() { strb.buffer } else { token.add(libc::strlen(token) + 1) };
        if next >= strb.buffer.wrapping_add(strb.length) {
            return ptr::null_mut();
        }
        let len = text::bytes(next)
            .iter()
            .take_while(|byte| !characters(delimiters).contains(byte))
            .count();
        next.add(len).write(0);
        next
    }
}

/// Prints each line with `line_prefix` before it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_string_buffer_dump(
    strb: *const ucs_string_buffer_t,
    line_prefix: *const c_char,
    stream: *mut FILE,
) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let (all, prefix, mut stream) = unsafe {
            (
                text::read(ucs_string_buffer_cstr(strb)),
                text::read(line_prefix),
                Stream::new(stream)?,
            )
        };
        all.split_inclusive('\n').try_for_each(|line| stream.print(format_args!("{prefix}{line}")))
    });
}
