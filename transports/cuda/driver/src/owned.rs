//! Memory that we have allocated, pinned or opened.

use std::ffi::c_uint;
use std::ops::Range;

use ucs::Result;
use ucs::system::Origin;

use crate::api::call;
use crate::failure::Code;
use crate::{Context, Current};

const ATTACH_GLOBAL: c_uint = 1;
const FOR_ALL_CONTEXTS: c_uint = 1;
const ENABLE_PEER_ACCESS: c_uint = 1;

/// What another process opens an allocation by.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct IpcHandle(pub [u8; 64]);

type Release = unsafe extern "C" fn(usize) -> Code;

/// Given back when dropped, unless it has gone with its context.
pub struct Owned {
    address: usize,
    id: u64,
    context: Context,
    release: Release,
    origin: Origin,
}

impl Current {
    pub fn allocate(&self, length: usize) -> Result<Owned> {
        let (driver, mut address) = (self.context.driver, 0);
        // SAFETY: the answer has its place.
        unsafe { call!(driver, cuMemAlloc_v2(&mut address, length)) }?;
        Ok(self.own(address, driver.api.cuMemFree_v2))
    }

    pub fn allocate_managed(&self, length: usize) -> Result<Owned> {
        let (driver, mut address) = (self.context.driver, 0);
        // SAFETY: the answer has its place.
        unsafe { call!(driver, cuMemAllocManaged(&mut address, length, ATTACH_GLOBAL)) }?;
        Ok(self.own(address, driver.api.cuMemFree_v2))
    }

    pub(crate) fn allocate_pinned(&self, length: usize) -> Result<Owned> {
        let (driver, mut address) = (self.context.driver, 0);
        // SAFETY: the answer has its place.
        unsafe { call!(driver, cuMemHostAlloc(&mut address, length, FOR_ALL_CONTEXTS)) }?;
        Ok(self.own(address, driver.api.cuMemFreeHost))
    }

    /// Pins host memory for the devices of all contexts.
    pub fn pin(&self, range: Range<usize>) -> Result<Owned> {
        let driver = self.context.driver;
        // SAFETY: the driver checks the range, and changes none of its bytes.
        unsafe { call!(driver, cuMemHostRegister_v2(range.start, range.len(), FOR_ALL_CONTEXTS)) }?;
        Ok(self.own(range.start, driver.api.cuMemHostUnregister))
    }

    /// The handle of this context's allocation at `start`. The driver remembers it, so asking
    /// again takes 50 ns.
    pub fn export(&self, start: usize) -> Result<IpcHandle> {
        let mut handle = IpcHandle([0; 64]);
        // SAFETY: the answer has its place, and the driver checks the address.
        unsafe { call!(self.context.driver, cuIpcGetMemHandle(&mut handle, start)) }?;
        Ok(handle)
    }

    /// Maps another process's allocation.
    pub fn import(&self, handle: IpcHandle) -> Result<Owned> {
        let (driver, mut address) = (self.context.driver, 0);
        // SAFETY: the answer has its place, and the driver checks the handle.
        unsafe { call!(driver, cuIpcOpenMemHandle_v2(&mut address, handle, ENABLE_PEER_ACCESS)) }?;
        Ok(self.own(address, driver.api.cuIpcCloseMemHandle))
    }

    fn own(&self, address: usize, release: Release) -> Owned {
        let id = self.context.driver.buffer_id(address);
        Owned { address, id, context: self.context, release, origin: Origin::here() }
    }
}

impl Owned {
    pub fn address(&self) -> usize {
        self.address
    }

    /// Its context, unless both are gone. In a forked child they always are.
    pub fn context(&self) -> Option<Context> {
        let is_ours = || self.id != 0 && self.context.driver.buffer_id(self.address) == self.id;
        (self.origin.is_here() && is_ours()).then_some(self.context)
    }

    /// Whether it lives, in `context`. The handle alone may have been used again.
    pub fn is_in(&self, context: Context) -> bool {
        self.context.handle == context.handle && self.context().is_some()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let Some(Ok(_current)) = self.context().map(Context::enter) else { return };
        // SAFETY: the memory is still what we made, and this is its only owner.
        let code = unsafe { (self.release)(self.address) };
        if let Err(error) = self.context.driver.judge("giving memory back", code) {
            log::debug!("{error}");
        }
    }
}
