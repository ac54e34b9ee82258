//! Slices, closures and errors in C layout. None carries a lifetime: each is valid for the call
//! that it is passed to.
#![allow(unsafe_code)]

use std::ffi::c_void;

use ucs::{Error, Result, Status};

#[repr(C)]
pub struct Slice<T> {
    start: *const T,
    length: usize,
}

// SAFETY: a slice gives no access to its elements but through unsafe methods.
unsafe impl<T: Sync> Sync for Slice<T> {}

impl<T> Slice<T> {
    #[inline]
    pub(crate) const fn new(slice: &[T]) -> Self {
        Self { start: slice.as_ptr(), length: slice.len() }
    }

    #[inline]
    pub(crate) const fn new_mut(slice: &mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), length: slice.len() }
    }

    /// # Safety
    /// The slice that this was made from is borrowed for `'a`.
    #[inline]
    pub(crate) unsafe fn get<'a>(&self) -> &'a [T] {
        // SAFETY: by the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    /// # Safety
    /// This came from [`Self::new_mut`], whose slice is borrowed for `'a`.
    #[inline]
    pub(crate) unsafe fn get_mut<'a>(self) -> &'a mut [T] {
        // SAFETY: by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast_mut(), self.length) }
    }
}

impl Slice<u8> {
    /// Runs a call that lends bytes to its callback, and returns a copy.
    pub(crate) fn collect(call: impl FnOnce(Callback<Self>)) -> Vec<u8> {
        let mut copy = Vec::new();
        // SAFETY: the bytes are valid during the callback.
        call(Callback::new(&mut |bytes: Self| copy.extend_from_slice(unsafe { bytes.get() })));
        copy
    }

    pub(crate) const fn text(text: &str) -> Self {
        Self::new(text.as_bytes())
    }

    /// # Safety
    /// As for [`Self::get`].
    pub(crate) unsafe fn get_text<'a>(&self) -> &'a str {
        // SAFETY: by the caller's promise.
        str::from_utf8(unsafe { self.get() }).unwrap_or("(not UTF-8)")
    }
}

/// A borrowed `FnMut(A) -> R`.
#[repr(C)]
pub struct Callback<A, R = ()> {
    closure: *mut c_void,
    call: unsafe extern "C" fn(*mut c_void, A) -> R,
}

impl<A, R> Callback<A, R> {
    #[inline]
    pub(crate) fn new<F: FnMut(A) -> R>(closure: &mut F) -> Self {
        unsafe extern "C" fn call<A, R, F: FnMut(A) -> R>(closure: *mut c_void, argument: A) -> R {
            // SAFETY: `new` paired this function with an `F`, and `call` promises that it lives.
            unsafe { (*closure.cast::<F>())(argument) }
        }
        Self { closure: std::ptr::from_mut(closure).cast(), call: call::<A, R, F> }
    }

    /// # Safety
    /// The closure is still borrowed, and is not running.
    #[inline]
    pub(crate) unsafe fn call(&self, argument: A) -> R {
        // SAFETY: by the caller's promise.
        unsafe { (self.call)(self.closure, argument) }
    }
}

/// A borrowed [`Error`].
#[repr(C)]
pub struct Fault {
    status: Status,
    cause: Slice<u8>,
    remedy: Slice<u8>,
}

impl Fault {
    pub(crate) fn new(error: &Error) -> Self {
        let remedy = Slice::text(error.remedy().unwrap_or_default());
        Self { status: error.status(), cause: Slice::text(error.cause()), remedy }
    }

    /// # Safety
    /// The error that this was made from is still borrowed.
    pub(crate) unsafe fn to_error(&self) -> Error {
        // SAFETY: by the caller's promise.
        let (cause, remedy) = unsafe { (self.cause.get_text(), self.remedy.get_text()) };
        let error = Error::new(self.status, cause);
        if remedy.is_empty() { error } else { error.with_remedy(remedy) }
    }
}

/// Called at most once, by a function that fails.
pub type OnFault = Callback<Fault>;

impl OnFault {
    /// Runs a call that may fail, and returns what it reported.
    #[inline]
    pub(crate) fn catch<T>(call: impl FnOnce(Self) -> T) -> Result<T> {
        let mut failure = None;
        // SAFETY: a fault is valid during the call that it is passed to.
        let mut keep = |fault: Fault| failure = Some(unsafe { fault.to_error() });
        let value = call(Self::new(&mut keep));
        failure.map_or(Ok(value), Err)
    }

    /// Runs a call that gives one value or fails.
    #[inline]
    pub(crate) fn catch_value<T>(call: impl FnOnce(Callback<T>, Self)) -> Result<T> {
        let mut value = None;
        Self::catch(|on_fault| call(Callback::new(&mut |given| value = Some(given)), on_fault))?;
        value.ok_or_else(|| ucs::error!(IO_ERROR, "a plugin gave neither a result nor an error"))
    }

    /// Passes on the error of `result`, if any.
    ///
    /// # Safety
    /// As for [`Self::call`].
    #[inline]
    pub(crate) unsafe fn report<T>(&self, result: Result<T>) -> Option<T> {
        // SAFETY: by the caller's promise.
        result.map_err(|error| unsafe { self.call(Fault::new(&error)) }).ok()
    }

    /// The other half of [`Self::catch_value`].
    ///
    /// # Safety
    /// As for [`Self::call`], for both callbacks.
    #[inline]
    pub(crate) unsafe fn answer<T>(&self, on_value: Callback<T>, result: Result<T>) {
        // SAFETY: by the caller's promise.
        unsafe { self.report(result).map(|value| on_value.call(value)) };
    }
}
