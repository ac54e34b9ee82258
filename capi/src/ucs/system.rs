//! Facts about the machine.

/// A number that is the same in all processes on one running system.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_get_system_id() -> u64 {
    ucs::system::boot_id()
}
