//! Types that hold several values: lists, allow lists, and `key:value` pairs.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::{mem, ptr, slice};

use ucs::Status;
use ucs::config::{AllowList, Value};

use super::scalars::{self, scan, show};
use super::walk::{self, Slot, copy_all, fill_all};
use super::{ucs_config_array_t, ucs_config_parser_t};
use crate::base::*;
use crate::ucs::text;

/// Every list has the layout of a list of names.
type List = ucs_config_names_array_t;

const EMPTY: List = List { names: ptr::null_mut(), count: 0, truncated: 0 };

/// Strings, as the elements of a list.
#[unsafe(no_mangle)]
pub static mut ucs_config_array_string: ucs_config_array_t = ucs_config_array_t {
    elem_size: size_of::<*mut c_char>(),
    parser: ucs_config_parser_t {
        release: Some(scalars::ucs_config_release_string),
        ..walk::plain(
            scalars::ucs_config_sscanf_string,
            scalars::ucs_config_sprintf_string,
            scalars::ucs_config_clone_string,
            c"string",
        )
    },
};

/// The type of a list's elements.
#[derive(Clone, Copy)]
struct Elements<'a>(&'a ucs_config_array_t);

impl Elements<'_> {
    /// # Safety
    /// `arg` is a `ucs_config_array_t`, and any list that is passed to a method is of that type.
    unsafe fn of(arg: *const c_void) -> Self {
        // SAFETY: the caller's terms are the same.
        Self(unsafe { &*arg.cast() })
    }

    fn slot(self, list: List, index: usize) -> Slot {
        // SAFETY: the terms of `of`.
        unsafe {
            Slot::new(self.0.parser, list.names.wrapping_byte_add(index * self.0.elem_size).cast())
        }
    }

    fn slots(self, list: List) -> Vec<Slot> {
        (0..list.count as usize).map(|index| self.slot(list, index)).collect()
    }

    /// A new list, if `fill` manages to fill all of its slots.
    fn make(self, count: usize, fill: impl FnOnce(&[Slot]) -> bool) -> Option<List> {
        let count = c_uint::try_from(count).ok()?;
        // SAFETY: the memory is freed only if it is not handed out.
        unsafe {
            let list = List {
                names: libc::calloc(count.max(1) as usize, self.0.elem_size).cast(),
                count,
                truncated: 0,
            };
            if !list.names.is_null() && fill(&self.slots(list)) {
                return Some(list);
            }
            libc::free(list.names.cast());
        }
        None
    }

    fn read(self, items: &[impl AsRef<str>]) -> Option<List> {
        let read =
            |index: usize, slot: Slot| slot.read(items[index].as_ref()).then_some(()).ok_or(());
        self.make(items.len(), |slots| fill_all(slots, read).is_ok())
    }

    fn split(self, text: &str, separator: char) -> Option<List> {
        self.read(&Vec::from_iter(text.split(separator).filter(|_| !text.is_empty())))
    }

    fn text(self, list: List, separator: &str) -> String {
        text::join(self.slots(list).into_iter().map(Slot::text), separator)
    }

    fn syntax(self) -> String {
        self.slot(EMPTY, 0).syntax()
    }

    fn allow_list(self, list: AllowList) -> Option<ucs_config_allow_list_t> {
        let (mode, names) = match list {
            AllowList::All => {
                return Some(ucs_config_allow_list_t {
                    array: EMPTY,
                    mode: UCS_CONFIG_ALLOW_LIST_ALLOW_ALL,
                });
            }
            AllowList::Only(names) => (UCS_CONFIG_ALLOW_LIST_ALLOW, names),
            AllowList::Except(names) => (UCS_CONFIG_ALLOW_LIST_NEGATE, names),
        };
        Some(ucs_config_allow_list_t { array: self.read(&names)?, mode })
    }
}

/// Reads a comma-separated list. `arg` is the `ucs_config_array_t` of its elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_array(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, |text| Elements::of(arg).split(text, ',')) }
}

/// Writes a list, with commas.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_array(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |list| Elements::of(arg).text(list, ",")) }
}

/// Describes a comma-separated list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_array(buf: *mut c_char, max: usize, arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe {
        text::write(buf, max, format!("comma-separated list of: {}", Elements::of(arg).syntax()))
    };
}

/// Reads a colon-separated list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_path_array(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, |text| Elements::of(arg).split(text, ':')) }
}

/// Writes a list, with colons.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_path_array(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { show(buf, max, src, |list| Elements::of(arg).text(list, ":")) }
}

/// Describes a colon-separated list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_path_array(
    buf: *mut c_char,
    max: usize,
    arg: *const c_void,
) {
    // SAFETY: the API's contract.
    unsafe {
        text::write(buf, max, format!("colon-separated list of: {}", Elements::of(arg).syntax()))
    };
}

/// Copies a list and its elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_array(
    src: *const c_void,
    dest: *mut c_void,
    arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        let Some(&source) = src.cast::<List>().as_ref().filter(|_| !dest.is_null()) else {
            return Status::INVALID_PARAM;
        };
        let (elements, sources) = (Elements::of(arg), Elements::of(arg).slots(source));
        let copy = elements.make(sources.len(), |slots| copy_all(&sources, slots) == Status::OK);
        copy.map(|copy| dest.cast::<List>().write(copy)).map_or(Status::NO_MEMORY, |()| Status::OK)
    }
}

/// Frees a list and its elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_array(ptr: *mut c_void, arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe {
        if let Some(list) = ptr.cast::<List>().as_mut().map(|list| mem::replace(list, EMPTY)) {
            Elements::of(arg).slots(list).into_iter().for_each(Slot::release);
            libc::free(list.names.cast());
        }
    }
}

/// Reads `all`, a comma-separated list, or `^` and such a list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_allow_list(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe {
        scan(buf, dest, |text| {
            Elements::of(arg).allow_list(AllowList::parse_without_ranges(text).ok()?)
        })
    }
}

/// Reads an allow list in which `name[0-2]` stands for three names. A range may have 128.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_allow_list_with_ranges(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { scan(buf, dest, |text| Elements::of(arg).allow_list(AllowList::parse(text).ok()?)) }
}

/// Writes a `ucs_config_allow_list_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_allow_list(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe {
        show(buf, max, src, |ucs_config_allow_list_t { array, mode }| match mode {
            UCS_CONFIG_ALLOW_LIST_ALLOW_ALL => "all".into(),
            UCS_CONFIG_ALLOW_LIST_NEGATE => format!("^{}", Elements::of(arg).text(array, ",")),
            _ => Elements::of(arg).text(array, ","),
        })
    }
}

/// Copies a `ucs_config_allow_list_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_allow_list(
    src: *const c_void,
    dest: *mut c_void,
    arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract, and the list is the first field.
    unsafe {
        match scalars::copy::<ucs_config_allow_list_t>(src, dest) {
            Status::OK => ucs_config_clone_array(src, dest, arg),
            failure => failure,
        }
    }
}

/// Frees the names in a `ucs_config_allow_list_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_allow_list(ptr: *mut c_void, arg: *const c_void) {
    // SAFETY: the API's contract, and the list is the first field.
    unsafe { ucs_config_release_array(ptr, arg) }
}

/// Describes an allow list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_allow_list(
    buf: *mut c_char,
    max: usize,
    _arg: *const c_void,
) {
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, AllowList::SYNTAX_WITHOUT_RANGES) };
}

/// Describes an allow list with ranges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_allow_list_with_ranges(
    buf: *mut c_char,
    max: usize,
    _arg: *const c_void,
) {
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, AllowList::SYNTAX) };
}

/// Whether the list allows nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_is_allow_list_empty(
    allow_list: *const ucs_config_allow_list_t,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { ucs_config_are_all_allow_lists_empty(allow_list, 1) }
}

/// Whether none of the lists allows anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_are_all_allow_lists_empty(
    allow_lists: *const ucs_config_allow_list_t,
    count: usize,
) -> c_int {
    let lists = if allow_lists.is_null() {
        &[]
    } else {
        // SAFETY: the API's contract.
        unsafe { slice::from_raw_parts(allow_lists, count) }
    };
    lists
        .iter()
        .all(|list| list.mode == UCS_CONFIG_ALLOW_LIST_ALLOW && list.array.count == 0)
        .into()
}

/// The index of the first shell pattern in the list that matches `string`, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_names_search(
    config_names: *const ucs_config_names_array_t,
    string: *const c_char,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe {
        let list = config_names.as_ref().filter(|_| !string.is_null()).unwrap_or(&EMPTY);
        let matches =
            |&index: &c_uint| libc::fnmatch(*list.names.add(index as usize), string, 0) == 0;
        (0..list.count).find(matches).map_or(-1, c_uint::cast_signed)
    }
}
