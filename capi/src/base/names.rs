//! Tables of names that programs index by an enum. They are `mut` only because C declares them so.

use std::ffi::{CStr, c_char};
use std::ptr;

/// The pointers of `names`, and then null in any slots that are left.
pub const fn name_table<const N: usize>(names: &[&'static CStr]) -> [*const c_char; N] {
    let mut table = [ptr::null(); N];
    let mut index = 0;
    while index < names.len() {
        table[index] = names[index].as_ptr();
        index += 1;
    }
    table
}

/// The name of each `ucs_thread_mode_t`.
#[unsafe(no_mangle)]
pub static mut ucs_thread_mode_names: [*const c_char; 3] =
    name_table(&[c"single", c"serialized", c"multi"]);

/// The name of each `ucs_async_mode_t`, and then null.
#[unsafe(no_mangle)]
pub static mut ucs_async_mode_names: [*const c_char; 5] =
    name_table(&[c"signal", c"thread_spinlock", c"thread_mutex", c"poll"]);

/// The name of each `ucs_memory_type_t`, and then null.
#[unsafe(no_mangle)]
pub static mut ucs_memory_type_names: [*const c_char; 12] = name_table(&[
    c"host",
    c"cuda",
    c"cuda-managed",
    c"rocm",
    c"rocm-managed",
    c"rdma",
    c"ze-host",
    c"ze-device",
    c"ze-managed",
    c"gaudi",
    c"unknown",
]);

/// A description of each `ucs_memory_type_t`.
#[unsafe(no_mangle)]
pub static mut ucs_memory_type_descs: [*const c_char; 11] = name_table(&[
    c"main memory",
    c"CUDA device memory",
    c"CUDA managed memory",
    c"ROCm device memory",
    c"ROCm managed memory",
    c"memory on an RDMA adapter",
    c"Level Zero host memory",
    c"Level Zero device memory",
    c"Level Zero managed memory",
    c"Gaudi device memory",
    c"unknown",
]);

/// The name of each `uct_alloc_method_t`, and then null.
#[unsafe(no_mangle)]
pub static mut uct_alloc_method_names: [*const c_char; 6] =
    name_table(&[c"thp", c"md", c"heap", c"mmap", c"huge"]);

/// The name of each `uct_device_type_t`.
#[unsafe(no_mangle)]
pub static mut uct_device_type_names: [*const c_char; 4] =
    name_table(&[c"network", c"intra-node", c"accelerator", c"loopback"]);
