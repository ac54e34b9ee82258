//! Settings for domains, ifaces and connection managers. The three C types are one type here.

use std::ffi::{c_char, c_void};

use ucs::config::{Config, Declaration, Source};
use ucs::{Result, Status, bail};

use super::component::Component;
use super::types::*;
use crate::base::ucs_status_t;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

#[derive(Clone)]
pub struct Settings {
    pub(super) component: &'static Component,
    pub(super) values: Config,
}

impl Handle for uct_md_config_t {
    type Target = Settings;
    const NAME: &str = "config";
}

impl Settings {
    /// Programs name a setting without its component's prefix.
    fn declaration(&self, name: &str) -> Option<&'static Declaration> {
        let name = ucs::config::clean(name);
        let full_name = format!("{}_{name}", self.component.name());
        let is = |known: &str| [name, &full_name].iter().any(|it| known.eq_ignore_ascii_case(it));
        self.component.settings().iter().find(|declared| is(declared.name))
    }

    /// These settings with what `other` says, if that changes any of them.
    pub(super) fn overlaid(&self, other: &Self) -> Option<Config> {
        let mut changed = None;
        for Declaration { name, .. } in self.component.settings() {
            if let Some(value) = other.values.get(name)
                && self.values.get(name).as_ref() != Some(&value)
            {
                changed.get_or_insert_with(|| self.values.clone()).set(name, value);
            }
        }
        changed
    }
}

/// # Safety
/// The API's contract.
unsafe fn read(
    component: &'static Component,
    env_prefix: *const c_char,
    filename: *const c_char,
    config_p: *mut *mut uct_md_config_t,
) -> Result<()> {
    // SAFETY: the caller's terms are the same.
    let (prefix, file, out) = unsafe {
        let out = args::out(config_p, "config_p")?;
        (args::optional_text(env_prefix), args::optional_text(filename), out)
    };
    let mut values = Config::from_env(prefix.as_deref());
    file.map_or(Ok(()), |file| values.load_file(&*file))?;
    out.write(handle::give(Settings { component, values }));
    Ok(())
}

/// Reads a component's settings from the places that `ucp_config_read` reads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_config_read(
    component: uct_component_h,
    env_prefix: *const c_char,
    filename: *const c_char,
    config_p: *mut *mut uct_md_config_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe { read(handle::get(component)?, env_prefix, filename, config_p) })
}

/// Reads the settings of one of a domain's transports, as `uct_md_config_read` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_md_iface_config_read(
    md: uct_md_h,
    tl_name: *const c_char,
    env_prefix: *const c_char,
    filename: *const c_char,
    config_p: *mut *mut uct_iface_config_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (md, transport) = unsafe { (handle::get(md)?, args::text(tl_name, "tl_name")?) };
        md.resource(&transport, None)?;
        // SAFETY: the API's contract.
        unsafe { read(md.settings.component, env_prefix, filename, config_p.cast()) }
    })
}

/// Frees settings of any kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_config_release(config: *mut c_void) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(config.cast::<uct_md_config_t>()) }.map(drop));
}

/// Copies a setting's text to `value`, cut to fit `max` bytes. An unknown name is `UCS_ERR_NO_ELEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_config_get(
    config: *mut c_void,
    name: *const c_char,
    value: *mut c_char,
    max: usize,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (settings, name, room) = unsafe {
            let room = super::vectors::bytes_mut(value.cast(), max)?;
            (handle::get(config.cast::<uct_md_config_t>())?, args::text(name, "name")?, room)
        };
        let Some(declared) = settings.declaration(&name) else { return Ok(Status::NO_ELEM) };
        let Some(longest) = max.checked_sub(1) else { bail!(INVALID_PARAM, "max is 0") };
        let text = settings.values.get(declared.name).unwrap_or_else(|| declared.default.into());
        let length = text.len().min(longest);
        room[..length].copy_from_slice(&text.as_bytes()[..length]);
        room[length] = 0;
        Ok(Status::OK)
    })
}

/// Changes a setting, unless `value` is invalid. An unknown name is `UCS_ERR_NO_ELEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_config_modify(
    config: *mut c_void,
    name: *const c_char,
    value: *const c_char,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (settings, name, value) = unsafe {
            let settings = handle::get_mut(config.cast::<uct_md_config_t>())?;
            (settings, args::text(name, "name")?, args::text(value, "value")?)
        };
        let Some(declared) = settings.declaration(&name) else { return Ok(Status::NO_ELEM) };
        // Only the component can parse its settings, and it does so when it is opened.
        let mut alone = Config::default();
        alone.set(declared.name, &value);
        settings.component.open(&alone)?;
        settings.values.set(declared.name, value);
        Ok(Status::OK)
    })
}
