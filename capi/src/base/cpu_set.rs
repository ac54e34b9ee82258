//! Sets of CPUs.

use std::ffi::c_ulong;

/// One word of a CPU set.
pub type ucs_cpu_mask_t = c_ulong;

/// How many CPUs a set can hold.
pub const UCS_CPU_SETSIZE: usize = 1024;

/// How many CPUs one word holds.
pub const UCS_NCPUBITS: usize = 64;

/// A bit for each CPU.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_cpu_set_t {
    pub ucs_bits: [ucs_cpu_mask_t; 16],
}
