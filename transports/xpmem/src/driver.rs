//! `libxpmem`, loaded at run time. Vendors' drivers differ, and each comes with its own library.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use libloading::Library;
use ucs::system::Origin;
use ucs::{Error, Result, error};

const LIBRARY: &str = "libxpmem.so.0";
const WHOLE_ADDRESS_SPACE: usize = usize::MAX;
const PERMIT_MODE: c_int = 1;
const READ_WRITE: c_int = 2;
const OWNER_ONLY: usize = 0o600;

#[repr(C)]
struct Place {
    permit: i64,
    offset: libc::off_t,
}

struct Driver {
    version: unsafe extern "C" fn() -> c_int,
    make: unsafe extern "C" fn(*mut c_void, usize, c_int, usize) -> i64,
    remove: unsafe extern "C" fn(i64) -> c_int,
    get: unsafe extern "C" fn(i64, c_int, c_int, usize) -> i64,
    release: unsafe extern "C" fn(i64) -> c_int,
    attach: unsafe extern "C" fn(Place, usize, *mut c_void) -> *mut c_void,
    detach: unsafe extern "C" fn(usize) -> c_int,
    _library: Library,
}

impl Driver {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the types are those of `xpmem.h`, and the library is kept with its functions.
        unsafe {
            let library = Library::new(LIBRARY)?;
            Ok(Self {
                version: *library.get(b"xpmem_version")?,
                make: *library.get(b"xpmem_make")?,
                remove: *library.get(b"xpmem_remove")?,
                get: *library.get(b"xpmem_get")?,
                release: *library.get(b"xpmem_release")?,
                attach: *library.get(b"xpmem_attach")?,
                detach: *library.get(b"xpmem_detach")?,
                _library: library,
            })
        }
    }

    fn get() -> Result<&'static Self> {
        static LOADED: LazyLock<Result<Driver>> = LazyLock::new(|| {
            Driver::load().map_err(|why| {
                error!(NO_DEVICE, "cannot load XPMEM's library: {why}")
                    .with_remedy("install XPMEM, and put its library on the loader's path")
            })
        });
        LOADED.as_ref().map_err(Error::clone)
    }
}

/// Each call reports a failure as -1.
fn checked(call: &str, result: i64) -> Result<i64> {
    if result != -1 {
        return Ok(result);
    }
    // The driver's codes are no statuses of ours: its EINVAL does not mean a bad setting.
    let cause = io::Error::last_os_error();
    Err(error!(IO_ERROR, "{call} failed: {cause}"))
}

/// This process's address space, offered to the other processes of its user.
pub(crate) struct Segment {
    driver: &'static Driver,
    id: i64,
    origin: Origin,
}

impl Segment {
    pub(crate) fn new() -> Result<Self> {
        let driver = Driver::get()?;
        // SAFETY: the call takes nothing.
        if unsafe { (driver.version)() } == -1 {
            let cause = io::Error::last_os_error();
            return Err(error!(NO_DEVICE, "cannot open /dev/xpmem: {cause}")
                .with_remedy("load the driver (modprobe xpmem), and let users read and write it"));
        }
        let start = std::ptr::null_mut();
        // SAFETY: the call touches no memory.
        let id = unsafe { (driver.make)(start, WHOLE_ADDRESS_SPACE, PERMIT_MODE, OWNER_ONLY) };
        Ok(Self { driver, id: checked("xpmem_make", id)?, origin: Origin::here() })
    }

    pub(crate) fn id(&self) -> i64 {
        self.id
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if self.origin.is_here() {
            // SAFETY: the call touches no memory.
            unsafe { (self.driver.remove)(self.id) };
        }
    }
}

/// The right to map a peer's segment.
pub(crate) struct Permit {
    driver: &'static Driver,
    id: i64,
    origin: Origin,
}

impl Permit {
    pub(crate) fn new(segment: i64) -> Result<Self> {
        let driver = Driver::get()?;
        // SAFETY: the call touches no memory.
        let id = unsafe { (driver.get)(segment, READ_WRITE, PERMIT_MODE, 0) };
        Ok(Self { driver, id: checked("xpmem_get", id)?, origin: Origin::here() })
    }

    /// Maps whole pages. The owner need not have anything there until they are touched.
    pub(crate) fn attach(self: &Arc<Self>, range: Range<u64>) -> Result<Attachment> {
        let place = Place { permit: self.id, offset: range.start as libc::off_t };
        let length = (range.end - range.start) as usize;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let mapped = unsafe { (self.driver.attach)(place, length, std::ptr::null_mut()) };
        let address = checked("xpmem_attach", mapped.expose_provenance() as i64)? as usize;
        Ok(Attachment { permit: Arc::clone(self), range, address })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.origin.is_here() {
            // SAFETY: this unmaps the permit's attachments, but each of those keeps it alive.
            unsafe { (self.driver.release)(self.id) };
        }
    }
}

/// A range of a peer's addresses, mapped here. It follows the peer's own mappings as they change,
/// and raises `SIGBUS` where the peer has none.
pub(crate) struct Attachment {
    permit: Arc<Permit>,
    range: Range<u64>,
    address: usize,
}

impl Attachment {
    pub(crate) fn range(&self) -> &Range<u64> {
        &self.range
    }

    pub(crate) fn covers(&self, range: &Range<u64>) -> bool {
        self.range.start <= range.start && range.end <= self.range.end
    }

    /// Where the owner's `length` bytes at `address` are in this process.
    ///
    /// # Panics
    /// If they are not all covered.
    pub(crate) fn locate(&self, address: u64, length: usize) -> usize {
        assert!(self.covers(&(address..address + length as u64)));
        self.address + (address - self.range.start) as usize
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if self.permit.origin.is_here() {
            // SAFETY: whoever uses the mapping holds the attachment.
            unsafe { (self.permit.driver.detach)(self.address) };
        }
    }
}
