//! Ties each opaque C handle to one Rust type. Entry points cast no pointers themselves.

use std::collections::BTreeSet;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard};

use ucs::build::HAS_CHECKS;
use ucs::profile::calls;
use ucs::system::PerProcess;
use ucs::{Result, bail};

use super::args::non_null;

/// Implemented by the struct that a C handle points to: `ucp_worker`, for `ucp_worker_h`.
pub trait Handle {
    /// What the handle really points to.
    type Target;
    /// What error messages call it.
    const NAME: &str;
}

/// The handles that [`take`] has ended, in a build with checks.
fn released() -> MutexGuard<'static, BTreeSet<(usize, &'static str)>> {
    static RELEASED: PerProcess<Mutex<BTreeSet<(usize, &str)>>> = PerProcess::new();
    ucs::lock(RELEASED.get())
}

/// Gives `value` to C, which owns it until [`take`].
pub fn give<H: Handle>(value: H::Target) -> *mut H {
    lend(Box::leak(Box::new(value)))
}

/// Shows C an object that Rust goes on owning. It must not move while C may use the handle.
#[inline]
pub fn lend<H: Handle>(target: impl Into<NonNull<H::Target>>) -> *mut H {
    let handle = target.into().as_ptr();
    if HAS_CHECKS {
        released().remove(&(handle.addr(), H::NAME));
    }
    handle.cast()
}

/// The address of the handle's object, for types that manage their own lifetime.
#[inline]
pub fn address<H: Handle>(handle: *const H) -> Result<NonNull<H::Target>> {
    if HAS_CHECKS && released().contains(&(handle.addr(), H::NAME)) {
        bail!(INVALID_PARAM, "the {} at {handle:p} has already been released", H::NAME);
    }
    Ok(non_null(handle, H::NAME)?.cast())
}

/// Borrows the handle's object. The reference is shared because callbacks re-enter the API.
///
/// # Safety
/// `handle` is null, or came from [`give`] or [`lend`] and its object outlives `'a`.
#[inline]
pub unsafe fn get<'a, H: Handle>(handle: *const H) -> Result<&'a H::Target> {
    // SAFETY: the caller vouches for every handle but null.
    Ok(unsafe { address(handle)?.as_ref() })
}

/// As [`get`], for a short cut past the boundary, with no error to build for null. While calls
/// are timed or logged it gives nothing, so that they take the way on which they are seen.
///
/// # Safety
/// As for [`get`].
#[inline]
pub unsafe fn if_given<'a, H: Handle>(handle: *const H) -> Option<&'a H::Target> {
    if calls::are_watched() {
        return None;
    }
    // SAFETY: the caller vouches for every handle but null.
    unsafe { handle.cast::<H::Target>().as_ref() }
}

/// Borrows the object of a handle whose methods run no user code, such as a configuration.
///
/// # Safety
/// As for [`get`], and nothing else uses the object during `'a`.
pub unsafe fn get_mut<'a, H: Handle>(handle: *mut H) -> Result<&'a mut H::Target> {
    // SAFETY: the caller vouches for every handle but null.
    Ok(unsafe { address(handle)?.as_mut() })
}

/// Takes back what [`give`] gave. It stays boxed, so that it is dropped where it lived.
///
/// # Safety
/// `handle` is null, or came from [`give`] and is never used again.
pub unsafe fn take<H: Handle>(handle: *mut H) -> Result<Box<H::Target>> {
    let target = address(handle)?;
    if HAS_CHECKS {
        released().insert((handle.addr(), H::NAME));
    }
    // SAFETY: `give` made this pointer from a box, and C has given it up.
    Ok(unsafe { Box::from_raw(target.as_ptr()) })
}
