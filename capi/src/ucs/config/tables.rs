//! Filling, changing, copying and releasing a whole table of settings.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use ucs::config::{self, clean, matches_pattern};
use ucs::{Result, Status, error};

use super::walk::{Row, Setting, Slot, Table, copy_all, fill_all};
use super::{UCS_CONFIG_TABLE_FLAG_LOADED, ucs_config_field_t, ucs_config_global_list_entry_t};
use crate::base::ucs_status_t;
use crate::support::{args, boundary};
use crate::ucs::text;

fn fill_defaults(table: Table) -> Result<()> {
    let rows = Vec::from_iter(table.rows().filter(Row::owns_value));
    fill_all(&table.slots(), |index, slot| {
        slot.fill(&rows[index].name, rows[index].default.as_deref().unwrap_or_default())
    })
}

fn release(table: Table) {
    table.slots().into_iter().for_each(Slot::release);
}

/// The variable that decides a setting, and its value. After `APP_UCC_` comes plain `UCC_`.
pub fn find_variable(setting: &Setting<'_>, env_prefix: &str) -> Option<(String, String)> {
    let last_word = env_prefix.trim_end_matches('_').rfind('_').map_or(0, |at| at + 1);
    let names = setting.names();
    let mut variables = [env_prefix, &env_prefix[last_word..]]
        .into_iter()
        .flat_map(|prefix| names.iter().map(move |name| format!("{prefix}{name}")));
    variables.find_map(|variable| config::variable(&variable).map(|value| (variable, value)))
}

/// Fills `table` with its defaults, and then from the environment and the `ucx.conf` files. After an error it is empty.
pub fn fill(
    table: Table,
    settings: &[Setting<'_>],
    env_prefix: &str,
    ignore_errors: bool,
) -> Result<()> {
    fill_defaults(table)?;
    // An old name must not win over the setting's own.
    let (own, others): (Vec<_>, Vec<_>) = settings.iter().partition(|it| it.row.owns_value());
    for setting in others.into_iter().chain(own) {
        let Some((variable, value)) = find_variable(setting, env_prefix) else { continue };
        if setting.row.is_retired() {
            log::warn!("{variable} is deprecated, and has no effect");
        } else if let Err(error) = setting.row.slot.replace(&variable, &value) {
            if !ignore_errors {
                release(table);
                return Err(error);
            }
            log::warn!("{error}");
        }
    }
    Ok(())
}

/// The settings with a name that the shell pattern matches.
fn matching<'a>(settings: Vec<Setting<'a>>, pattern: &str) -> Vec<Setting<'a>> {
    let matches = |name: &String| matches_pattern(clean(pattern), name);
    settings
        .into_iter()
        .filter(|it| !it.row.is_retired() && it.names().iter().any(matches))
        .collect()
}

fn set(settings: Vec<Setting<'_>>, name: &str, value: &str) -> Result<Status> {
    let chosen = matching(settings, name);
    chosen.iter().try_for_each(|setting| setting.row.slot.replace(name, value))?;
    Ok(if chosen.is_empty() { Status::NO_ELEM } else { Status::OK })
}

/// # Safety
/// As for [`Table::new`], but either pointer may be null.
pub unsafe fn table(fields: *const ucs_config_field_t, opts: *const c_void) -> Result<Table> {
    args::non_null(fields, "fields")?;
    args::non_null(opts, "opts")?;
    // SAFETY: the caller's terms are the same.
    Ok(unsafe { Table::new(fields, opts) })
}

/// Fills `opts` with the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_set_default_values(
    opts: *mut c_void,
    fields: *mut ucs_config_field_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| fill_defaults(unsafe { table(fields, opts) }?))
}

/// Fills `opts` with the defaults, and then from the environment.
/// A setting's variable is `env_prefix`, the prefix of any table around it, and its name. The
/// outermost table wins, and with `APP_UCC_`, plain `UCC_` is tried too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_fill_opts(
    opts: *mut c_void,
    entry: *mut ucs_config_global_list_entry_t,
    env_prefix: *const c_char,
    ignore_errors: c_int,
) -> ucs_status_t {
    // SAFETY: the API's contract. Threads may share the entry, so its flags are set atomically.
    boundary::call(|| unsafe {
        args::non_null(entry, "entry")?;
        let table = table((*entry).table, opts)?;
        let settings = table.settings(args::optional_text((*entry).prefix));
        fill(table, &settings, &args::text(env_prefix, "env_prefix")?, ignore_errors != 0)?;
        AtomicU8::from_ptr(&raw mut (*entry).flags).fetch_or(UCS_CONFIG_TABLE_FLAG_LOADED, Relaxed);
        Ok(())
    })
}

/// Fills `dst` with a deep copy of `src`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_clone_opts(
    src: *const c_void,
    dst: *mut c_void,
    fields: *mut ucs_config_field_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        Ok(copy_all(&table(fields, src)?.slots(), &table(fields, dst)?.slots()))
    })
}

/// Frees what the values in `opts` own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_release_opts(
    opts: *mut c_void,
    fields: *mut ucs_config_field_t,
) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { table(fields, opts) }.map(release));
}

/// Changes the settings that `name`, a shell pattern, matches, or answers `UCS_ERR_NO_ELEM`.
/// `prefix` is that of the table, or null. An invalid value changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_set_value(
    opts: *mut c_void,
    fields: *mut ucs_config_field_t,
    prefix: *const c_char,
    name: *const c_char,
    value: *const c_char,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let settings = table(fields, opts)?.settings(args::optional_text(prefix));
        set(settings, &args::text(name, "name")?, &args::text(value, "value")?)
    })
}

/// Writes the value of a setting, whose `name` has the prefixes of all the tables around it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_get_value(
    opts: *mut c_void,
    fields: *mut ucs_config_field_t,
    name: *const c_char,
    value: *mut c_char,
    max: usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let (settings, name) = (table(fields, opts)?.settings(None), args::text(name, "name")?);
        let is_named =
            |it: &&Setting<'_>| !it.row.is_retired() && it.prefixes.concat() + &it.row.name == name;
        let Some(setting) = settings.iter().find(is_named) else { return Ok(Status::NO_ELEM) };
        text::write(args::non_null(value, "value")?.as_ptr(), max, setting.row.slot.text());
        Ok(Status::OK)
    })
}

/// Whether `ucs_config_parser_set_value` would find `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_has_field(
    fields: *const ucs_config_field_t,
    prefix: *const c_char,
    name: *const c_char,
) -> c_int {
    // SAFETY: the API's contract, and no value is touched.
    let found = unsafe {
        matching(
            Table::new(fields, ptr::null()).settings(args::optional_text(prefix)),
            &text::read(name),
        )
    };
    (!found.is_empty()).into()
}

/// Fills the nested table `arg` with its defaults, and then from `NAME=value;NAME=value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_table(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    let read = || {
        // SAFETY: the API's contract.
        let (table, changes) = unsafe { (table(arg.cast(), dest)?, text::read(buf)) };
        fill_defaults(table)?;
        let apply = |change: &str| match change.split_once('=') {
            Some((name, value)) if set(table.settings(None), name, value)? == Status::OK => Ok(()),
            _ => Err(error!(INVALID_PARAM, "{change:?} sets nothing in its table")),
        };
        let mut changes = changes.split(';').filter(|change| !clean(change).is_empty());
        changes.try_for_each(apply).inspect_err(|_| release(table)).map(|()| 1)
    };
    boundary::or_else(read, |_| 0)
}

/// Copies the nested table `arg`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_table(
    src: *const c_void,
    dest: *mut c_void,
    arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { ucs_config_parser_clone_opts(src, dest, arg.cast_mut().cast()) }
}

/// Releases the nested table `arg`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_table(ptr: *mut c_void, arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe { ucs_config_parser_release_opts(ptr, arg.cast_mut().cast()) }
}

/// Describes the text of a nested table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_table(buf: *mut c_char, max: usize, _arg: *const c_void) {
    // SAFETY: the API's contract.
    unsafe { text::write(buf, max, "NAME=value;NAME=value") };
}
