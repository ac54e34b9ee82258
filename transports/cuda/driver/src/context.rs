//! Contexts. The thread's current one is always left as it was found.

use std::ffi::c_uint;
use std::marker::PhantomData;

use ucs::Result;
use ucs::system::Origin;

use crate::api::{Handle, call};
use crate::failure::Code;
use crate::{Device, Driver};

const SYNC_MEMOPS: c_uint = 0x80;

/// A context that was there a moment ago. It is not to be kept beyond the application's call.
#[derive(Clone, Copy)]
pub struct Context {
    pub(crate) driver: Driver,
    pub(crate) handle: Handle,
    pub device: Device,
}

impl Driver {
    /// `None` too if the thread's context has been reset or destroyed.
    pub fn current_context(self) -> Option<Context> {
        let (mut handle, mut device) = (0, 0);
        // SAFETY: the answers have their places.
        unsafe {
            (self.api.cuCtxGetCurrent)(&mut handle);
            // A context that has been reset still tells its device, but has no id.
            if handle == 0 || (self.api.cuCtxGetId)(0, &mut 0) != Code::SUCCESS {
                return None;
            }
            call!(self, cuCtxGetDevice(&mut device)).ok()?;
        }
        Some(Context { driver: self, handle, device: Device(device) })
    }

    /// Makes the device's primary context if it does not exist, or has been reset.
    pub fn retain_primary(self, device: Device) -> Result<Primary> {
        let mut handle = 0;
        // SAFETY: the answer has its place.
        unsafe { call!(self, cuDevicePrimaryCtxRetain(&mut handle, device.0)) }
            .map_err(|error| error.context(format_args!("cannot make a context on {device}")))?;
        Ok(Primary { context: Context { driver: self, handle, device }, origin: Origin::here() })
    }
}

impl Context {
    pub fn enter(self) -> Result<Current> {
        // SAFETY: the context was there a moment ago.
        unsafe { call!(self.driver, cuCtxPushCurrent_v2(self.handle)) }?;
        Ok(Current { context: self, on_this_thread: PhantomData })
    }
}

/// A share in a primary context, which ends with its last share.
pub struct Primary {
    context: Context,
    origin: Origin,
}

impl Primary {
    pub fn context(&self) -> Context {
        self.context
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        let Context { driver, device, .. } = self.context;
        if self.origin.is_here() {
            // SAFETY: the share is ours, and outlives a reset.
            unsafe { (driver.api.cuDevicePrimaryCtxRelease_v2)(device.0) };
        }
    }
}

/// A context, for as long as it is this thread's.
pub struct Current {
    pub(crate) context: Context,
    on_this_thread: PhantomData<*const ()>,
}

impl Current {
    /// Does for all of the context's memory what [`Driver::locate`] cannot do for some.
    pub fn synchronize_memory_operations(&self) {
        let (driver, mut flags) = (self.context.driver, 0);
        // SAFETY: the answer has its place, and the other flags stay as they are.
        unsafe {
            if call!(driver, cuCtxGetFlags(&mut flags)).is_ok() && flags & SYNC_MEMOPS == 0 {
                (driver.api.cuCtxSetFlags)(flags | SYNC_MEMOPS);
            }
        }
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed it on this thread.
        unsafe { (self.context.driver.api.cuCtxPopCurrent_v2)(&mut 0) };
    }
}
