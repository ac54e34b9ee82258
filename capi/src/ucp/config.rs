//! Settings for a context.

use std::ffi::c_char;

use libc::FILE;
use ucs::config::{self, Config, PrintFlags};
use ucs::error;

use super::types::*;
use crate::base::{ucs_config_print_flags_t, ucs_status_t};
use crate::registry::registry;
use crate::support::handle::{self, Handle};
use crate::support::stream::Stream;
use crate::support::{args, boundary};

impl Handle for ucp_config_t {
    type Target = Config;
    const NAME: &str = "config";
}

/// Reads settings from the `ucx.conf` files, from `filename` if that exists, and from the
/// environment. Each wins over those before it, and `PREFIX_UCX_NAME` over any `UCX_NAME`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_config_read(
    env_prefix: *const c_char,
    filename: *const c_char,
    config_p: *mut *mut ucp_config_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (prefix, file, out) = unsafe {
            (
                args::optional_text(env_prefix),
                args::optional_text(filename),
                args::out(config_p, "config_p")?,
            )
        };
        let mut config = Config::from_env(prefix.as_deref());
        file.map_or(Ok(()), |file| config.load_file(&*file))?;
        ucp::check_settings(&config)?;
        out.write(handle::give(config));
        Ok(())
    })
}

/// Frees settings. A context that was made from them keeps its own copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_config_release(config: *mut ucp_config_t) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(config) }.map(drop));
}

/// Changes one setting, named without `UCX_`. A value that is refused changes nothing.
/// `LOG_LEVEL` is the whole process's, and changes at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_config_modify(
    config: *mut ucp_config_t,
    name: *const c_char,
    value: *const c_char,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (config, name, value) = unsafe {
            (handle::get_mut(config)?, args::text(name, "name")?, args::text(value, "value")?)
        };
        if config::clean(&name).is_empty() {
            return Err(error!(INVALID_PARAM, "the setting's name is empty"));
        }
        // An unknown name may be a newer UCX's, so it only gets the warning of `ucp_init`.
        let mut changed = config.clone();
        changed.set(&name, &value);
        ucp::check_settings(&changed)?;
        crate::ucs::change_log_level(&name, &value)?;
        *config = changed;
        Ok(())
    })
}

/// Prints the settings, as much of them as the flags ask for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_config_print(
    config: *const ucp_config_t,
    stream: *mut FILE,
    title: *const c_char,
    print_flags: ucs_config_print_flags_t,
) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let (config, mut stream, title) =
            unsafe { (handle::get(config)?, Stream::new(stream)?, args::optional_text(title)) };
        let (declared, flags) =
            (ucp::declared_settings(registry()), PrintFlags::from_bits_truncate(print_flags));
        stream.print(config::print(&title.unwrap_or_default(), &declared, config, flags))
    });
}
