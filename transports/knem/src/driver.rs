//! The requests of `/dev/knem`, as `knem_io.h` lays them out.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::ioctl::ioctl_num_type;
use nix::{request_code_read, request_code_readwrite, request_code_write};
use ucs::system::Origin;
use ucs::{Error, Result, bail, error};

const PATH: &str = "/dev/knem";
const OLDEST_ABI: u32 = 0xd;
const COPIED: u32 = 1;

/// The argument of one request.
trait Request {
    const CODE: ioctl_num_type;
}

#[repr(C)]
#[derive(Default)]
struct Info {
    abi: u32,
    features: u32,
    ignored_flags: u32,
    forced_flags: u32,
}

impl Request for Info {
    const CODE: ioctl_num_type = request_code_write!(b'K', 0x10, size_of::<Self>());
}

#[repr(C)]
pub(crate) struct Span {
    pub(crate) address: u64,
    pub(crate) length: u64,
}

impl Span {
    pub(crate) fn of(bytes: *const [u8]) -> Self {
        Self { address: bytes.expose_provenance() as u64, length: bytes.len() as u64 }
    }
}

#[repr(C)]
#[derive(Default)]
struct CreateRegion {
    spans: u64,
    span_count: u32,
    flags: u32,
    protection: u32,
    padding: u32,
    cookie: u64,
}

impl Request for CreateRegion {
    const CODE: ioctl_num_type = request_code_readwrite!(b'K', 0x21, size_of::<Self>());
}

#[repr(C)]
struct DestroyRegion(u64);

impl Request for DestroyRegion {
    const CODE: ioctl_num_type = request_code_read!(b'K', 0x22, size_of::<Self>());
}

#[repr(C)]
#[derive(Default)]
struct InlineCopy {
    spans: u64,
    span_count: u32,
    write: u32,
    cookie: u64,
    offset: u64,
    flags: u32,
    status: u32,
    status_index: u32,
    padding: u32,
}

impl Request for InlineCopy {
    const CODE: ioctl_num_type = request_code_read!(b'K', 0x33, size_of::<Self>());
}

pub(crate) struct Device {
    file: File,
    origin: Origin,
}

impl Device {
    pub(crate) fn open() -> Result<Self> {
        let file = File::options().read(true).write(true).open(PATH).map_err(|cause| {
            error!(NO_DEVICE, "cannot open {PATH}: {cause}")
                .with_remedy("load the driver (modprobe knem), and let users read and write it")
        })?;
        let (device, mut info) = (Self { file, origin: Origin::here() }, Info::default());
        // SAFETY: the request holds no pointer.
        unsafe { device.ask(&mut info) }
            .map_err(|cause| error!(IO_ERROR, "{PATH} does not tell its version: {cause}"))?;
        if info.abi < OLDEST_ABI {
            return Err(error!(UNSUPPORTED, "the driver's interface has version {}", info.abi)
                .with_remedy(format!("install a KNEM with version {OLDEST_ABI} or later")));
        }
        Ok(device)
    }

    /// # Safety
    /// The driver may use the memory that the request points to.
    unsafe fn ask<R: Request>(&self, request: &mut R) -> nix::Result<()> {
        // SAFETY: the code is for this layout, and the caller answers for the rest.
        Errno::result(unsafe { libc::ioctl(self.file.as_raw_fd(), R::CODE, &raw mut *request) })
            .map(drop)
    }

    /// Pins the spans as one region, which is read-only if any of them is.
    pub(crate) fn declare(self: &Arc<Self>, spans: &[Span]) -> Result<Region> {
        let create = |protection: i32| {
            let mut request = CreateRegion {
                spans: spans.as_ptr().expose_provenance() as u64,
                span_count: spans.len() as u32,
                protection: protection as u32,
                ..CreateRegion::default()
            };
            // SAFETY: the driver only reads the list.
            unsafe { self.ask(&mut request) }.map(|()| request.cookie)
        };
        let cookie = match create(libc::PROT_READ | libc::PROT_WRITE) {
            Err(Errno::EFAULT) => create(libc::PROT_READ),
            outcome => outcome,
        };
        let cookie = cookie.map_err(|cause| Error::os("knem cannot pin the memory", cause))?;
        Ok(Region { device: Arc::clone(self), cookie })
    }

    /// The driver stops at the end of the region without a word, so callers check the bounds.
    pub(crate) fn read(&self, cookie: u64, offset: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the buffer is lent for writing.
        unsafe { self.copy(cookie, offset, &Span::of(&raw mut *into), false) }
    }

    pub(crate) fn write(&self, cookie: u64, offset: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the buffer is only read.
        unsafe { self.copy(cookie, offset, &Span::of(from), true) }
    }

    /// # Safety
    /// Unless this is a `write` to the region, `local` may be overwritten.
    unsafe fn copy(&self, cookie: u64, offset: u64, local: &Span, write: bool) -> Result<()> {
        if local.length == 0 {
            return Ok(());
        }
        let mut request = InlineCopy {
            spans: std::ptr::from_ref(local).expose_provenance() as u64,
            span_count: 1,
            write: write.into(),
            cookie,
            offset,
            ..InlineCopy::default()
        };
        // SAFETY: by the caller's promise. With no flags, the copy is over when this returns.
        match unsafe { self.ask(&mut request) } {
            Ok(()) if request.status == COPIED => Ok(()),
            Ok(()) => bail!(IO_ERROR, "knem failed to copy {} bytes", local.length),
            Err(Errno::EINVAL) => bail!(INVALID_PARAM, "the region, or its process, is gone"),
            Err(cause) => Err(Error::os("knem refused a copy", cause)),
        }
    }
}

/// Memory that any process on this host can copy, if it knows the cookie.
pub(crate) struct Region {
    device: Arc<Device>,
    cookie: u64,
}

impl Region {
    pub(crate) fn cookie(&self) -> u64 {
        self.cookie
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // A forked child shares the open file, and so could destroy its parent's regions.
        if self.device.origin.is_here()
            // SAFETY: the request holds no pointer.
            && let Err(cause) = unsafe { self.device.ask(&mut DestroyRegion(self.cookie)) }
        {
            log::warn!("cannot destroy a knem region: {cause}");
        }
    }
}
