//! The GPUs that this process sees.

use std::ffi::c_int;
use std::fmt;

use ucs::Result;

use crate::Driver;
use crate::api::call;

const CONCURRENT_MANAGED_ACCESS: c_int = 89;

/// A GPU, by its place among the visible ones. Another process may count differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Device(pub(crate) c_int);

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {}", self.0)
    }
}

impl Driver {
    pub fn devices(self) -> Result<impl Iterator<Item = Device>> {
        let mut count = 0;
        // SAFETY: the answer has its place.
        unsafe { call!(self, cuDeviceGetCount(&mut count)) }?;
        Ok((0..count).map(Device))
    }

    /// The same in every process, and different for each partition of a GPU.
    pub fn uuid(self, device: Device) -> Result<[u8; 16]> {
        let mut uuid = [0; 16];
        // SAFETY: the answer has its place.
        unsafe { call!(self, cuDeviceGetUuid_v2(&mut uuid, device.0)) }?;
        Ok(uuid)
    }

    /// Whether `device` can map the memory of `other`.
    pub fn can_reach(self, device: Device, other: Device) -> bool {
        let mut can = c_int::from(device == other);
        if can == 0 {
            // SAFETY: the answer has its place.
            unsafe { (self.api.cuDeviceCanAccessPeer)(&mut can, device.0, other.0) };
        }
        can != 0
    }

    /// Whether the CPU may touch managed memory while the device runs a kernel.
    pub fn shares_managed_memory(self, device: Device) -> bool {
        let mut shares = 0;
        // SAFETY: the answer has its place.
        unsafe {
            (self.api.cuDeviceGetAttribute)(&mut shares, CONCURRENT_MANAGED_ACCESS, device.0)
        };
        shares != 0
    }

    /// Whether the device's primary context exists.
    pub fn is_in_use(self, device: Device) -> bool {
        let (mut flags, mut active) = (0, 0);
        // SAFETY: the answers have their places.
        unsafe { (self.api.cuDevicePrimaryCtxGetState)(device.0, &mut flags, &mut active) };
        active != 0
    }
}
