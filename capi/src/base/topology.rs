//! Devices, and how far apart they are.

use super::{ucs_cpu_set_t, ucs_status_t};

/// The bound on device numbers.
pub const UCS_SYS_DEVICE_ID_MAX: ucs_sys_device_t = u8::MAX;

/// No particular device.
pub const UCS_SYS_DEVICE_ID_UNKNOWN: ucs_sys_device_t = u8::MAX;

/// Room for a PCI address as text.
pub const UCS_SYS_BDF_NAME_MAX: usize = 16;

/// A PCI address.
#[doc(alias = "ucs_sys_bus_id")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_sys_bus_id_t {
    pub domain: u16,
    pub bus: u8,
    pub slot: u8,
    pub function: u8,
}

/// A PCI address in one word.
pub type ucs_bus_id_bit_rep_t = i64;

/// A device's number within this process.
pub type ucs_sys_device_t = u8;

/// The cost of the path between two devices.
#[doc(alias = "ucs_sys_dev_distance")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_sys_dev_distance_t {
    /// In seconds.
    pub latency: f64,
    /// In bytes per second.
    pub bandwidth: f64,
}

/// A saved table of devices.
#[doc(alias = "ucs_global_state")]
pub struct ucs_global_state_t;

/// Gives the distance between two devices.
pub type ucs_topo_get_distance_func_t = Option<
    unsafe extern "C" fn(
        device1: ucs_sys_device_t,
        device2: ucs_sys_device_t,
        distance: *mut ucs_sys_dev_distance_t,
    ) -> ucs_status_t,
>;

/// Gives the distance from a device to the memory of this thread.
pub type ucs_topo_get_memory_distance_func_t =
    Option<unsafe extern "C" fn(device: ucs_sys_device_t, distance: *mut ucs_sys_dev_distance_t)>;

/// Gives the distance from a device to the memory of some CPUs.
pub type ucs_topo_get_memory_distance_for_cpuset_func_t = Option<
    unsafe extern "C" fn(
        device: ucs_sys_device_t,
        cpuset: *const ucs_cpu_set_t,
        distance: *mut ucs_sys_dev_distance_t,
    ),
>;

/// A source of distances.
#[doc(alias = "ucs_sys_topo_ops")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_sys_topo_ops_t {
    pub get_distance: ucs_topo_get_distance_func_t,
    pub get_memory_distance: ucs_topo_get_memory_distance_func_t,
    pub get_memory_distance_for_cpuset: ucs_topo_get_memory_distance_for_cpuset_func_t,
}
