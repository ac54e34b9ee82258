//! Yama at level 1 lets only a process's ancestors reach its memory, and ranks are siblings.
#![allow(unsafe_code)]

/// Lets other processes of the same user in. Stricter levels cannot be lifted: there the proof
/// at connection fails, and another transport is used.
pub(crate) fn admit_peers() {
    let level = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    if level.is_ok_and(|level| level.trim() == "1") {
        // SAFETY: the call takes no pointer.
        if unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0, 0, 0) } != 0 {
            log::debug!("PR_SET_PTRACER failed: {}", std::io::Error::last_os_error());
        }
    }
}
