//! Who may copy to and from a process: the kernel applies the rules of `ptrace`.
#![allow(unsafe_code)] // `PR_SET_PTRACER` has no safe wrapper.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// `None` without Yama, and without `/proc`.
fn yama_level() -> Option<u8> {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?.trim().parse().ok()
}

/// Yama at level 1 lets only a process's ancestors in, and ranks are siblings. This admits the
/// user's other processes. Stricter levels cannot be lifted: there the proof at connection fails.
pub(crate) fn admit_peers() {
    if yama_level().is_none_or(|level| level == 1) {
        // SAFETY: the call takes no pointer. Without Yama it fails, and changes nothing.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0, 0, 0) };
    }
}

/// What can be known of why the kernel has refused a copy.
#[derive(Default)]
pub(crate) struct Refusal {
    is_filtered: bool,
    other_user_namespace: bool,
    yama_level: Option<u8>,
}

impl Refusal {
    pub(crate) fn examine(other_user_namespace: bool) -> Self {
        // Only a filter keeps a process from its own memory.
        let (own, mut copy) = (0u8, [0]);
        let from = [RemoteIoVec { base: (&raw const own).expose_provenance(), len: 1 }];
        let read = process_vm_readv(Pid::this(), &mut [IoSliceMut::new(&mut copy)], &from);
        Self { is_filtered: read.is_err(), other_user_namespace, yama_level: yama_level() }
    }

    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self { is_filtered: true, .. } => {
                "allow process_vm_readv and process_vm_writev in the seccomp profile \
                 (--cap-add=SYS_PTRACE)"
            }
            Self { other_user_namespace: true, .. } => {
                "run all ranks in one user namespace (one container, or apptainer --sharens)"
            }
            Self { yama_level: Some(3..), .. } => {
                "set sysctl kernel.yama.ptrace_scope to 1 or less, which takes a reboot"
            }
            Self { yama_level: Some(2), .. } => {
                "set sysctl kernel.yama.ptrace_scope to 1 or less, or add --cap-add=SYS_PTRACE"
            }
            _ => "run both as one user and keep the peer dumpable, or add --cap-add=SYS_PTRACE",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_blamed_only_at_levels_that_cannot_be_lifted() {
        let remedy = |level| Refusal { yama_level: Some(level), ..Refusal::default() }.remedy();
        assert_eq!(
            [0, 1, 2, 3].map(|level| remedy(level).contains("yama")),
            [false, false, true, true]
        );
        assert!(!remedy(3).contains("SYS_PTRACE"));
    }
}
