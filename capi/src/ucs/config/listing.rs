//! Printing tables of settings.

use std::ffi::{c_char, c_void};
use std::mem::offset_of;

use libc::FILE;
use ucs::config::{Listed, PrintFlags, listing};

use super::tables::{
    self, find_variable, ucs_config_parser_fill_opts, ucs_config_parser_release_opts,
};
use super::walk::Setting;
use super::{ucs_config_field_t, ucs_config_global_list_entry_t};
use crate::base::{ucs_config_print_flags_t, ucs_list_link_t};
use crate::support::stream::Stream;
use crate::support::{args, boundary};
use crate::ucs::string_buffer::{ucs_string_buffer_cleanup, ucs_string_buffer_t};
use crate::ucs::text;

/// The setting's own help, and what its type adds.
fn help(field: &ucs_config_field_t) -> String {
    let mut added = ucs_string_buffer_t::EMPTY;
    // SAFETY: the field is from a valid table.
    unsafe {
        if let Some(doc) = field.parser.doc {
            doc(&mut added, field.parser.arg);
        }
        let help = format!("{}\n{}", text::read(field.doc), String::from_utf8_lossy(added.bytes()));
        ucs_string_buffer_cleanup(&mut added);
        help
    }
}

fn describe(setting: &Setting<'_>, env_prefix: &str) -> Listed {
    let mut variables =
        Vec::from_iter(setting.names().iter().map(|name| format!("{env_prefix}{name}")));
    let variable = variables.remove(0);
    let mut facts = vec![("syntax:", setting.row.slot.syntax())];
    if !variables.is_empty() {
        facts.push(("inherits:", variables.join(", ")));
    }
    Listed {
        variable,
        value: Some(setting.row.slot.text()),
        is_default: find_variable(setting, env_prefix).is_none(),
        help: help(setting.row.field),
        facts,
        remark: None,
    }
}

/// Prints the settings whose variables contain `filter`, or all if that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_print_opts(
    stream: *mut FILE,
    title: *const c_char,
    opts: *const c_void,
    fields: *mut ucs_config_field_t,
    table_prefix: *const c_char,
    prefix: *const c_char,
    flags: ucs_config_print_flags_t,
    filter: *const c_char,
) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let (mut stream, settings, [title, prefix, filter]) = unsafe {
            let settings = tables::table(fields, opts)?.settings(args::optional_text(table_prefix));
            (Stream::new(stream)?, settings, [title, prefix, filter].map(|it| text::read(it)))
        };
        let flags = PrintFlags::from_bits_truncate(flags);
        let is_shown = |it: &&Setting<'_>| {
            it.row.owns_value() || flags.contains(PrintFlags::HIDDEN) && !it.row.is_retired()
        };
        let listed = settings.iter().filter(is_shown).map(|setting| describe(setting, &prefix));
        let listed = Vec::from_iter(listed.filter(|it| it.variable.contains(&*filter)));
        if listed.is_empty() {
            return Ok(());
        }
        stream.print(listing(&title, listed, flags))
    });
}

/// Reads and prints each table on a list of `ucs_config_global_list_entry_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_print_all_opts(
    stream: *mut FILE,
    prefix: *const c_char,
    flags: ucs_config_print_flags_t,
    config_list: *mut ucs_list_link_t,
    filter: *const c_char,
) {
    // SAFETY: the API's contract, and `opts` has the size that the entry asks for.
    boundary::void(|| unsafe {
        let mut link = args::non_null(config_list, "config_list")?.as_ref().next;
        while link != config_list {
            let entry = link
                .byte_sub(offset_of!(ucs_config_global_list_entry_t, list))
                .cast::<ucs_config_global_list_entry_t>();
            let (fields, mut room) = ((*entry).table, vec![0u128; (*entry).size.div_ceil(16)]);
            let opts = room.as_mut_ptr().cast();
            if !fields.is_null() && !ucs_config_parser_fill_opts(opts, entry, prefix, 0).is_error()
            {
                let title = text::to_c(&format!("{} configuration", text::read((*entry).name)));
                ucs_config_parser_print_opts(
                    stream,
                    title.as_ptr(),
                    opts,
                    fields,
                    (*entry).prefix,
                    prefix,
                    flags,
                    filter,
                );
                ucs_config_parser_release_opts(opts, fields);
            }
            link = (*link).next;
        }
        Ok(())
    });
}
