//! Ownership of the libraries' objects, and their errors.

use std::fmt::Display;
use std::io;
use std::ptr::NonNull;

use ucs::system::Origin;
use ucs::{Error, Result};

/// An object of the library, which is destroyed when dropped, but not by a forked child.
pub struct Owned<T> {
    raw: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> libc::c_int,
    origin: Origin,
}

// SAFETY: libibverbs' objects may be used from any thread, and lock themselves.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes the result of the call just made, which is null if it could not make `what`.
    ///
    /// # Safety
    /// `destroy` ends `raw`, and nothing else does.
    pub unsafe fn new(
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> libc::c_int,
        what: &str,
    ) -> Result<Self> {
        let cause = io::Error::last_os_error();
        let raw = NonNull::new(raw).ok_or_else(|| Error::os(format!("cannot {what}"), cause))?;
        Ok(Self { raw, destroy, origin: Origin::here() })
    }

    #[inline(always)]
    pub fn raw(&self) -> *mut T {
        self.raw.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.origin.is_here() {
            // SAFETY: by the terms of `new`.
            let code = unsafe { (self.destroy)(self.raw()) };
            if let Err(error) = status(code, "destroy an object of the RDMA device") {
                log::debug!("{error}");
            }
        }
    }
}

/// Reads the result of a call that returns zero or an error number.
#[inline(always)]
pub fn status(code: libc::c_int, what: impl Display) -> Result<()> {
    #[cold]
    fn failure(code: libc::c_int, what: &dyn Display) -> Error {
        // Some providers negate the number. Others, and librdmacm, leave it in `errno`.
        let cause = match code {
            -1 => io::Error::last_os_error(),
            _ => io::Error::from_raw_os_error(code.abs()),
        };
        Error::os(format!("cannot {what}"), cause)
    }
    if code == 0 { Ok(()) } else { Err(failure(code, &what)) }
}
