//! The options that a program sets for itself. They can only turn off what the settings allow.

use ucm::{Events, Settings};
use ucs::config::Config;

use crate::base::*;
use crate::support::{args, boundary};

/// The options. Only `enable_events`, `mmap_hook_mode` and `cuda_hook_modes` have an effect.
#[unsafe(no_mangle)]
pub static mut ucm_global_opts: ucm_global_config_t = ucm_global_config_t {
    log_level: UCS_LOG_LEVEL_WARN,
    enable_events: 1,
    mmap_hook_mode: UCM_MMAP_HOOK_BISTRO,
    enable_malloc_hooks: 0,
    enable_malloc_reloc: 0,
    cuda_hook_modes: 1 << UCM_MMAP_HOOK_BISTRO.0,
    enable_dynamic_mmap_thresh: 0,
    alloc_alignment: 16,
    dlopen_process_rpath: 0,
    module_unload_prevent_mode: 0,
    bistro_force_far_jump: 0,
    bistro_grace_duration: 0.0,
};

/// Puts the options into effect, and returns whether they allow events at all.
pub fn apply_options() -> bool {
    // SAFETY: programs set the options before they use events.
    let (events, mmap_mode, cuda_modes) = unsafe {
        (
            ucm_global_opts.enable_events,
            ucm_global_opts.mmap_hook_mode,
            ucm_global_opts.cuda_hook_modes,
        )
    };
    let mut forbidden = Events::empty();
    forbidden.set(Events::HOST, events == 0 || mmap_mode == UCM_MMAP_HOOK_NONE);
    forbidden.set(Events::DEVICE, events == 0 || cuda_modes & !(1 << UCM_MMAP_HOOK_NONE.0) == 0);
    ucm::forbid_hooks(forbidden);
    events != 0
}

/// The environment's settings, less what the options turn off.
pub fn settings() -> ucs::Result<Settings> {
    let mut settings = Settings::read(&Config::from_env(None))?;
    settings.events &= apply_options();
    Ok(settings)
}

/// Sets the options, before any use of events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_set_global_opts(ucm_opts: *const ucm_global_config_t) {
    boundary::void(|| {
        args::non_null(ucm_opts, "ucm_opts")?;
        // SAFETY: the API's contract. Every version of the struct reaches past these fields.
        unsafe {
            ucm_global_opts.enable_events = (*ucm_opts).enable_events;
            ucm_global_opts.mmap_hook_mode = (*ucm_opts).mmap_hook_mode;
            ucm_global_opts.cuda_hook_modes = (*ucm_opts).cuda_hook_modes;
        }
        apply_options();
        Ok(())
    });
}
