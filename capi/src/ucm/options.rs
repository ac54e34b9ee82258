//! Options. All but `enable_events` are about hooks, and the library installs none.

use crate::base::{UCM_MMAP_HOOK_NONE, UCS_LOG_LEVEL_WARN, ucm_global_config_t};
use crate::support::{args, boundary};

/// The options. Only `enable_events` has an effect.
#[unsafe(no_mangle)]
pub static mut ucm_global_opts: ucm_global_config_t = ucm_global_config_t {
    log_level: UCS_LOG_LEVEL_WARN,
    enable_events: 1,
    mmap_hook_mode: UCM_MMAP_HOOK_NONE,
    enable_malloc_hooks: 0,
    enable_malloc_reloc: 0,
    cuda_hook_modes: 0,
    enable_dynamic_mmap_thresh: 0,
    alloc_alignment: 16,
    dlopen_process_rpath: 0,
    module_unload_prevent_mode: 0,
    bistro_force_far_jump: 0,
    bistro_grace_duration: 0.0,
};

pub fn events_are_enabled() -> bool {
    // SAFETY: programs set the options before they use events.
    unsafe { ucm_global_opts.enable_events != 0 }
}

/// The environment's settings, less what the program has turned off in the options.
pub fn settings() -> ucs::Result<ucm::Settings> {
    let mut settings = ucm::Settings::read(&ucs::config::Config::from_env(None))?;
    settings.events &= events_are_enabled();
    Ok(settings)
}

/// Sets the options, before any use of events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_set_global_opts(ucm_opts: *const ucm_global_config_t) {
    boundary::void(|| {
        args::non_null(ucm_opts, "ucm_opts")?;
        // SAFETY: the API's contract. Every version of the struct has this field at one offset.
        unsafe { ucm_global_opts.enable_events = (*ucm_opts).enable_events };
        Ok(())
    });
}
