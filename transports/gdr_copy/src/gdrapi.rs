//! GDRCopy's library, found at run time.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_ulong};
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use libloading::Library;
use ucs::system::Origin;
use ucs::{Error, Result, error};

const LIBRARY: &str = "libgdrapi.so.2";
/// The GPU maps its memory in pages of this size.
pub(crate) const PAGE: usize = 64 << 10;

type Session = usize;

#[repr(C)]
#[derive(Clone, Copy)]
struct Pin(c_ulong);

struct Api {
    open: unsafe extern "C" fn() -> Session,
    close: unsafe extern "C" fn(Session) -> c_int,
    pin: unsafe extern "C" fn(Session, usize, usize, u64, u32, *mut Pin) -> c_int,
    unpin: unsafe extern "C" fn(Session, Pin) -> c_int,
    map: unsafe extern "C" fn(Session, Pin, *mut usize, usize) -> c_int,
    unmap: unsafe extern "C" fn(Session, Pin, usize, usize) -> c_int,
    write: unsafe extern "C" fn(Pin, usize, *const u8, usize) -> c_int,
    read: unsafe extern "C" fn(Pin, *mut u8, usize, usize) -> c_int,
}

impl Api {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the library of this name is GDRCopy's, whose header gives these types.
        unsafe {
            let library = ManuallyDrop::new(Library::new(LIBRARY)?);
            Ok(Self {
                open: *library.get(b"gdr_open")?,
                close: *library.get(b"gdr_close")?,
                pin: *library.get(b"gdr_pin_buffer")?,
                unpin: *library.get(b"gdr_unpin_buffer")?,
                map: *library.get(b"gdr_map")?,
                unmap: *library.get(b"gdr_unmap")?,
                write: *library.get(b"gdr_copy_to_mapping")?,
                read: *library.get(b"gdr_copy_from_mapping")?,
            })
        }
    }
}

/// The library answers with an `errno`.
fn judge(function: &str, code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(Error::os(function, io::Error::from_raw_os_error(code))) }
}

/// A session with the kernel module. One thread at a time makes and drops its windows.
pub(crate) struct Gdr {
    api: &'static Api,
    session: Session,
    origin: Origin,
}

impl Gdr {
    pub(crate) fn open() -> Result<Arc<Self>> {
        static API: OnceLock<Result<Api, libloading::Error>> = OnceLock::new();
        let api = API.get_or_init(Api::load).as_ref().map_err(|cause| {
            error!(NO_DEVICE, "GDRCopy is not installed ({cause})")
                .with_remedy("with a GPU, installing it makes small messages quicker")
        })?;
        // SAFETY: the call takes nothing.
        match unsafe { (api.open)() } {
            0 => Err(error!(NO_DEVICE, "GDRCopy cannot open /dev/gdrdrv")
                .with_remedy("load the gdrdrv kernel module, and give containers that device")),
            session => Ok(Arc::new(Self { api, session, origin: Origin::here() })),
        }
    }

    /// Maps whole pages of device memory.
    pub(crate) fn map(self: &Arc<Self>, range: Range<usize>) -> Result<Window> {
        let (Self { api, session, .. }, mut pin) = (&**self, Pin(0));
        // SAFETY: the answers have their places, and the kernel checks the range.
        unsafe {
            judge("gdr_pin_buffer", (api.pin)(*session, range.start, range.len(), 0, 0, &mut pin))?;
            let mut window = Window { gdr: self.clone(), pin, mapped: 0, range };
            judge("gdr_map", (api.map)(*session, pin, &mut window.mapped, window.range.len()))?;
            Ok(window)
        }
    }
}

impl Drop for Gdr {
    fn drop(&mut self) {
        if self.origin.is_here() {
            // SAFETY: each window holds the session, so none is left.
            unsafe { (self.api.close)(self.session) };
        }
    }
}

/// Device memory that the CPU reaches. Once the memory is freed, it may only be dropped.
pub(crate) struct Window {
    gdr: Arc<Gdr>,
    pin: Pin,
    mapped: usize,
    range: Range<usize>,
}

impl Window {
    pub(crate) fn read(&self, address: usize, into: &mut [u8]) -> Result<()> {
        let from = self.locate(address, into.len());
        // SAFETY: both ranges are valid.
        let code = unsafe { (self.gdr.api.read)(self.pin, into.as_mut_ptr(), from, into.len()) };
        judge("gdr_copy_from_mapping", code)
    }

    pub(crate) fn write(&self, address: usize, from: &[u8]) -> Result<()> {
        let to = self.locate(address, from.len());
        // SAFETY: both ranges are valid.
        let code = unsafe { (self.gdr.api.write)(self.pin, to, from.as_ptr(), from.len()) };
        judge("gdr_copy_to_mapping", code)
    }

    fn locate(&self, address: usize, length: usize) -> usize {
        assert!(self.range.start <= address && address + length <= self.range.end);
        self.mapped + (address - self.range.start)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let Gdr { api, session, origin } = *self.gdr;
        if !origin.is_here() {
            return;
        }
        // SAFETY: both are ours, and may be ended after the memory has been freed.
        unsafe {
            if self.mapped != 0 {
                (api.unmap)(session, self.pin, self.mapped, self.range.len());
            }
            (api.unpin)(session, self.pin);
        }
    }
}
