//! Spin locks. Taking and releasing them is inline, in the header.
#![allow(dead_code, reason = "only C uses some of the constants")]

use std::ffi::{c_int, c_uint};

use libc::{pthread_spinlock_t, pthread_t};

use crate::support::boundary;

/// The lock is in memory that processes share.
pub const UCS_SPINLOCK_FLAG_SHARED: c_uint = 1;

/// A spin lock.
#[doc(alias = "ucs_spinlock")]
#[repr(C)]
pub struct ucs_spinlock_t {
    pub lock: pthread_spinlock_t,
}

/// A spin lock that its holder may take again.
/// cbindgen:field-names=[super]
#[doc(alias = "ucs_recursive_spinlock")]
#[repr(C)]
pub struct ucs_recursive_spinlock_t {
    pub super_: ucs_spinlock_t,
    pub count: c_int,
    pub owner: pthread_t,
}

/// Destroys a lock that nobody holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_spinlock_destroy(lock: *mut ucs_spinlock_t) {
    if !lock.is_null() {
        // SAFETY: the API's contract.
        unsafe { libc::pthread_spin_destroy(&raw mut (*lock).lock) };
    }
}

/// Destroys a recursive lock, with a warning if it is still held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_recursive_spinlock_destroy(lock: *mut ucs_recursive_spinlock_t) {
    // SAFETY: the API's contract.
    if unsafe { ucs_recursive_spinlock_is_held(lock) } != 0 {
        boundary::init();
        log::warn!("the recursive spin lock at {lock:p} is destroyed while it is held");
    }
    // SAFETY: the plain lock is its first field.
    unsafe { ucs_spinlock_destroy(lock.cast()) }
}

/// Whether any thread holds the lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_spinlock_is_held(lock: *mut ucs_spinlock_t) -> c_int {
    let word = lock.cast::<pthread_spinlock_t>();
    // SAFETY: the API's contract.
    let is_free = lock.is_null()
        || unsafe { libc::pthread_spin_trylock(word) == 0 && libc::pthread_spin_unlock(word) == 0 };
    (!is_free).into()
}

/// Whether any thread holds the recursive lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_recursive_spinlock_is_held(
    lock: *const ucs_recursive_spinlock_t,
) -> c_int {
    // SAFETY: the API's contract.
    (!lock.is_null() && unsafe { (&raw const (*lock).count).read_volatile() } != 0).into()
}
