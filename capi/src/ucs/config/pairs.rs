//! Settings of the form `default,key:value`. `arg` is their `ucs_config_key_value_param_t`.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use ucs::config::clean;

use super::ucs_config_key_value_param_t;
use super::walk::{Slot, copy_all, fill_all};
use crate::base::ucs_status_t;
use crate::ucs::string_buffer::ucs_string_buffer_t;
use crate::ucs::text;

struct Key<'a> {
    name: Cow<'a, str>,
    doc: Cow<'a, str>,
    slot: Slot,
}

/// # Safety
/// `arg` describes the struct at `values`, on the terms of [`Slot::new`].
unsafe fn keys<'a>(arg: *const c_void, values: *const c_void) -> Vec<Key<'a>> {
    // SAFETY: the caller's terms, and the walk ends at the terminator.
    let key = |index| unsafe {
        let param = arg.cast::<ucs_config_key_value_param_t>().as_ref()?;
        let key = param.keys.add(index).as_ref().filter(|key| !key.name.is_null())?;
        let slot = Slot::new(param.parser, values.wrapping_byte_add(key.offset));
        Some(Key { name: text::read(key.name), doc: text::read(key.doc), slot })
    };
    (0..).map_while(key).collect()
}

fn slots(keys: &[Key<'_>]) -> Vec<Slot> {
    keys.iter().map(|key| key.slot).collect()
}

fn read(keys: &[Key<'_>], text: &str) -> Option<()> {
    let (mut given, mut default) = (vec![None; keys.len()], None);
    for item in text.split(',') {
        match item.split_once(':') {
            Some((name, value)) => {
                given[keys.iter().position(|key| key.name.eq_ignore_ascii_case(clean(name)))?] =
                    Some(value)
            }
            None => default = Some(item),
        }
    }
    let read = |index: usize, slot: Slot| {
        given[index].or(default).filter(|text| slot.read(text)).map(drop).ok_or(())
    };
    fill_all(&slots(keys), read).ok()
}

/// Reads a value for each key. One that has no key stands for those not named.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_key_value(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { read(&keys(arg, dest), &text::read(buf)) }.is_some().into()
}

/// Writes each key and its value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_key_value(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    let pair = |key: Key<'_>| format!("{}:{}", key.name, key.slot.text());
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, text::join(keys(arg, src).into_iter().map(pair), ",")) };
    1
}

/// Copies the value of each key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_key_value(
    src: *const c_void,
    dest: *mut c_void,
    arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { copy_all(&slots(&keys(arg, src)), &slots(&keys(arg, dest))) }
}

/// Releases the value of each key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_key_value(ptr: *mut c_void, arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe { keys(arg, ptr) }.iter().for_each(|key| key.slot.release());
}

/// Describes the keys and their values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_key_value(
    buf: *mut c_char,
    max: usize,
    arg: *const c_void,
) {
    // SAFETY: the API's contract, and no value is touched.
    let keys = unsafe { keys(arg, ptr::null()) };
    let names = text::join(keys.iter().map(|key| &key.name), "|");
    let value = keys.first().map(|key| key.slot.syntax()).unwrap_or_default();
    let syntax = format!(
        "comma-separated <{names}>:value pairs, and a bare value for the rest; a value is: {value}"
    );
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, syntax) };
}

/// Adds a line of help for each key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_doc_key_value(
    strb: *mut ucs_string_buffer_t,
    arg: *const c_void,
) {
    // SAFETY: the API's contract, and no value is touched.
    if let (Some(strb), keys) = unsafe { (strb.as_mut(), keys(arg, ptr::null())) } {
        let lines = keys.iter().map(|Key { name, doc, .. }| format!(" {name:<9} - {doc}"));
        strb.append(text::join(lines, "\n").as_bytes());
    }
}
