//! The process-wide settings that C reads from a global struct.

use std::ffi::{c_char, c_int, c_uint};
use std::mem;

use libc::FILE;
use ucs::config::{self, Config, PrintFlags, Source};
use ucs::logging::{self, Level};
use ucs::{Result, Status, bail};

use super::text;
use crate::base::*;
use crate::support::stream::Stream;
use crate::support::{args, boundary};

pub(super) const LOG_BUFFER_SIZE: usize = 1024;

/// It differs between CPUs, so the header declares it by hand.
#[repr(C)]
pub(crate) struct ucs_arch_global_opts_t {
    #[cfg(target_arch = "x86_64")]
    thresholds: [usize; 4],
    #[cfg(not(target_arch = "x86_64"))]
    dummy: c_char,
}

/// A list of signals.
#[repr(C)]
pub struct ucs_config_signals_array_t {
    pub signals: *mut c_int,
    pub count: c_uint,
    pub truncated: c_uint,
}

/// The cost of each kind of path between devices.
#[repr(C)]
pub struct ucs_global_distances_t {
    pub phb: ucs_sys_dev_distance_t,
    pub node: ucs_sys_dev_distance_t,
    pub sys: ucs_sys_dev_distance_t,
}

/// Process-wide settings. The library uses `log_component`; other strings are empty, and most
/// other fields are zero.
#[repr(C)]
pub struct ucs_global_opts_t {
    pub log_component: ucs_log_component_config_t,
    pub log_file: *mut c_char,
    pub log_file_size: usize,
    pub log_file_rotate: c_uint,
    pub log_buffer_size: usize,
    pub log_data_size: usize,
    pub log_print_enable: c_int,
    pub mpool_fifo: c_int,
    pub handle_errors: u64,
    pub error_signals: ucs_config_signals_array_t,
    pub error_mail_to: *mut c_char,
    pub error_mail_footer: *mut c_char,
    pub gdb_command: *mut c_char,
    pub debug_signo: c_uint,
    pub log_level_trigger: ucs_log_level_t,
    pub warn_unused_env_vars: c_int,
    pub enable_memtype_cache: ucs_ternary_auto_value_t,
    pub stats_dest: *mut c_char,
    pub stats_trigger: *mut c_char,
    pub tuning_path: *mut c_char,
    pub perf_stall_loops: usize,
    pub async_signo: c_uint,
    pub memtrack_dest: *mut c_char,
    pub memtrack_limit: usize,
    pub profile_mode: u64,
    pub profile_file: *mut c_char,
    pub profile_log_size: usize,
    pub stats_filter: ucs_config_names_array_t,
    pub stats_format: ucs_stats_formats_t,
    pub topo_prio: ucs_config_names_array_t,
    pub vfs_enable: c_int,
    pub vfs_sock_path: *mut c_char,
    pub rcache_check_pfn: c_uint,
    pub module_dir: *mut c_char,
    pub module_log_level: ucs_log_level_t,
    pub modules: ucs_config_allow_list_t,
    pub plugin_path: ucs_config_names_array_t,
    pub arch: ucs_arch_global_opts_t,
    pub vfs_thread_affinity: c_int,
    pub rcache_stat_min: usize,
    pub rcache_stat_max: usize,
    pub dist: ucs_global_distances_t,
}

/// Until the library has read its settings, the log level is `UCS_LOG_LEVEL_LAST`. That sends the
/// first message to the library, which then decides.
#[unsafe(no_mangle)]
pub static mut ucs_global_opts: ucs_global_opts_t = {
    // SAFETY: every field is a number or a raw pointer.
    let mut opts: ucs_global_opts_t = unsafe { mem::zeroed() };
    let empty = c"".as_ptr().cast_mut();
    opts.log_component.log_level = UCS_LOG_LEVEL_LAST;
    [opts.log_component.name[0], opts.log_component.name[1], opts.log_component.name[2]] =
        [b'U' as c_char, b'C' as c_char, b'X' as c_char];
    opts.log_component.file_filter = c"*".as_ptr();
    opts.log_file_size = usize::MAX;
    opts.log_buffer_size = LOG_BUFFER_SIZE;
    opts.warn_unused_env_vars = 1;
    opts.log_file = empty;
    opts.error_mail_to = empty;
    opts.error_mail_footer = empty;
    opts.gdb_command = empty;
    opts.stats_dest = empty;
    opts.stats_trigger = empty;
    opts.tuning_path = empty;
    opts.memtrack_dest = empty;
    opts.profile_file = empty;
    opts.vfs_sock_path = empty;
    opts.module_dir = empty;
    opts
};

pub(super) fn own_component() -> *const ucs_log_component_config_t {
    // SAFETY: it only takes an address.
    unsafe { &raw const ucs_global_opts.log_component }
}

pub(super) fn own_level() -> ucs_log_level_t {
    // SAFETY: every version of the struct starts with this field.
    unsafe { (&raw const ucs_global_opts.log_component.log_level).read_volatile() }
}

fn set_level(level: Level) {
    logging::set_level(level);
    // SAFETY: every version of the struct starts with this field.
    unsafe {
        (&raw mut ucs_global_opts.log_component.log_level)
            .write_volatile(ucs_log_level_t(level as c_uint))
    }
}

/// Makes C's log level and ours agree. One that the program has already stored wins.
pub fn publish_log_settings() {
    set_level(Level::ALL.get(own_level().0 as usize).copied().unwrap_or_else(logging::level));
}

/// Sets the level if `name` is that of its setting, and says whether it is.
pub fn change_log_level(name: &str, value: &str) -> Result<bool> {
    let mut given = Config::default();
    given.set(name, value);
    let is_level = given.get("LOG_LEVEL").is_some();
    if is_level {
        set_level(config::read(&given, "LOG_LEVEL", "")?);
    }
    Ok(is_level)
}

/// The settings in force.
fn current() -> Config {
    boundary::init();
    let mut config = Config::from_env(None);
    config.set("LOG_LEVEL", logging::level().name().to_ascii_uppercase());
    config
}

fn process_setting(name: &str) -> Option<config::Declaration> {
    ucs::process_settings().into_iter().find(|it| it.name.eq_ignore_ascii_case(name))
}

/// Changes a process-wide setting, or answers `UCS_ERR_NO_ELEM`. Only `LOG_LEVEL` can be changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_global_opts_set_value(
    name: *const c_char,
    value: *const c_char,
) -> ucs_status_t {
    boundary::init();
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (name, value) = unsafe { (args::text(name, "name")?, args::text(value, "value")?) };
        if change_log_level(&name, &value)? {
            return Ok(Status::OK);
        } else if process_setting(&name).is_some() {
            bail!(UNSUPPORTED, "{name} cannot be changed in a running process");
        }
        Ok(Status::NO_ELEM)
    })
}

/// Writes the value of a process-wide setting, or answers `UCS_ERR_NO_ELEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_global_opts_get_value(
    name: *const c_char,
    value: *mut c_char,
    max: usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    let name = unsafe { text::read(name) };
    let Some(declared) = process_setting(&name) else {
        return Status::NO_ELEM;
    };
    // SAFETY: the API's contract.
    unsafe {
        text::write(value, max, current().get(declared.name).unwrap_or(declared.default.into()))
    };
    Status::OK
}

/// Prints the process-wide settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_global_opts_print(
    stream: *mut FILE,
    print_flags: ucs_config_print_flags_t,
) {
    let flags = PrintFlags::from_bits_truncate(print_flags);
    let listing =
        config::print("Global configuration", &ucs::process_settings(), &current(), flags);
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { Stream::new(stream) }?.print(listing));
}
