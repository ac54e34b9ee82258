//! The structs that describe settings.
#![allow(dead_code, reason = "only C uses some of the constants")]

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::base::{ucs_list_link_t, ucs_status_t};
use crate::ucs::string_buffer::ucs_string_buffer_t;

/// The callbacks of one type of value. Each gets `arg` last.
#[doc(alias = "ucs_config_parser")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_config_parser_t {
    /// Reads text into a value that owns nothing, and returns 0 if the text is invalid.
    pub read: Option<
        unsafe extern "C" fn(buf: *const c_char, dest: *mut c_void, arg: *const c_void) -> c_int,
    >,
    /// Writes a value as text. It is null for a nested table.
    pub write: Option<
        unsafe extern "C" fn(
            buf: *mut c_char,
            max: usize,
            src: *const c_void,
            arg: *const c_void,
        ) -> c_int,
    >,
    pub clone: Option<
        unsafe extern "C" fn(
            src: *const c_void,
            dest: *mut c_void,
            arg: *const c_void,
        ) -> ucs_status_t,
    >,
    pub release: Option<unsafe extern "C" fn(ptr: *mut c_void, arg: *const c_void)>,
    /// Writes what valid text looks like.
    pub help: Option<unsafe extern "C" fn(buf: *mut c_char, max: usize, arg: *const c_void)>,
    /// Adds to a setting's help text.
    pub doc: Option<unsafe extern "C" fn(strb: *mut ucs_string_buffer_t, arg: *const c_void)>,
    pub arg: *const c_void,
}

/// The type of a list's elements.
#[doc(alias = "ucs_config_array")]
#[repr(C)]
pub struct ucs_config_array_t {
    pub elem_size: usize,
    pub parser: ucs_config_parser_t,
}

/// One setting. A table of them ends with a null name.
#[doc(alias = "ucs_config_field")]
#[repr(C)]
pub struct ucs_config_field_t {
    /// For a nested table, a prefix for its names.
    pub name: *const c_char,
    /// Null makes this another name for the setting at the same offset. For a nested table, it
    /// changes defaults: `NAME=value;NAME=value`.
    pub dfl_value: *const c_char,
    pub doc: *const c_char,
    pub offset: usize,
    pub parser: ucs_config_parser_t,
}

/// One key of a `key:value` setting. A list of them ends with a null name.
#[repr(C)]
pub struct ucs_config_key_field_t {
    pub name: *const c_char,
    pub doc: *const c_char,
    pub offset: usize,
}

/// The keys of a `key:value` setting, and the type of its values.
#[repr(C)]
pub struct ucs_config_key_value_param_t {
    pub parser: ucs_config_parser_t,
    pub keys: *const ucs_config_key_field_t,
}

/// The numbers from `first` to `last`, inclusive.
#[doc(alias = "ucs_range_spec")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_range_spec_t {
    pub first: c_uint,
    pub last: c_uint,
}

/// A device and its bandwidth.
#[doc(alias = "ucs_config_bw_spec")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_config_bw_spec_t {
    pub name: *mut c_char,
    pub bw: f64,
}

c_flags! {
    /// The state of a table.
    #[repr(u8)]
    pub enum ucs_config_table_flags_t {
        /// Its settings have been read.
        UCS_CONFIG_TABLE_FLAG_LOADED = 1 << 0,
    }
}

/// A named table, which can be on a list.
#[doc(alias = "ucs_config_global_list_entry")]
#[repr(C)]
pub struct ucs_config_global_list_entry_t {
    pub name: *const c_char,
    /// Goes before the name of each setting.
    pub prefix: *const c_char,
    pub table: *mut ucs_config_field_t,
    /// The size of the struct that holds the values.
    pub size: usize,
    pub list: ucs_list_link_t,
    pub flags: u8,
}
