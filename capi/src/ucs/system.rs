//! Facts about the machine.

/// A number that is the same in all processes on one running system.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_get_system_id() -> u64 {
    ucs::system::boot_id()
}

/// Leaves a signal to the application, whatever `UCX_ERROR_SIGNALS` says.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_debug_disable_signal(signum: std::ffi::c_int) {
    crate::support::boundary::init();
    ucs::crash::release(signum);
}

/// The same, for every signal.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_debug_disable_signals() {
    (1..=libc::SIGRTMAX()).for_each(|signum| ucs_debug_disable_signal(signum));
}
