//! Memory that an operation can own.
#![allow(unsafe_code)] // The traits are promises about addresses.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use crate::Failure;

/// Owned bytes that can be sent.
///
/// A borrowed slice is not one, since a leaked operation would outlive the borrow:
///
/// ```compile_fail,E0597
/// fn send(endpoint: &rucx::Endpoint) {
///     let text = vec![1, 2, 3];
///     std::mem::forget(endpoint.tag_send(0, text.as_slice()));
/// }
/// ```
///
/// Nor is an array, whose bytes move with it:
///
/// ```compile_fail,E0277
/// fn send(endpoint: &rucx::Endpoint) {
///     endpoint.tag_send(0, [1u8, 2, 3]).wait();
/// }
/// ```
///
/// # Safety
/// The slice from [`Self::bytes`] stays valid and unchanged, even if the value is moved or leaked,
/// until the value is dropped or used in another way.
pub unsafe trait Buffer: 'static {
    /// All the bytes. For a vector, that is its length and not its capacity.
    fn bytes(&self) -> &[u8];
}

/// Owned bytes that can be received into.
///
/// Shared bytes are not:
///
/// ```compile_fail,E0277
/// fn receive(worker: &rucx::Worker, shared: std::sync::Arc<[u8]>) {
///     worker.tag_receive(0, shared).wait();
/// }
/// ```
///
/// # Safety
/// As for [`Buffer`], and for that time nothing else can read the slice from [`Self::bytes_mut`].
pub unsafe trait BufferMut: Buffer {
    /// The same bytes as [`Buffer::bytes`].
    fn bytes_mut(&mut self) -> &mut [u8];
}

macro_rules! buffers {
    ($($([$($generics:tt)*])? $type:path: $view:ident),* $(,)?) => {$(
        // SAFETY: the bytes are behind a pointer, and change only through a unique owner.
        unsafe impl<$($($generics)*)?> Buffer for $type {
            #[inline]
            fn bytes(&self) -> &[u8] {
                self.$view()
            }
        }
    )*};
}

type Static<T> = &'static T;
type StaticMut<T> = &'static mut T;

buffers! {
    Vec<u8>: as_slice, Box<[u8]>: as_ref, Rc<[u8]>: as_ref, Arc<[u8]>: as_ref,
    Rc<Vec<u8>>: as_slice, Arc<Vec<u8>>: as_slice, Static<[u8]>: as_ref, StaticMut<[u8]>: as_ref,
    String: as_bytes, Static<str>: as_bytes,
    [const N: usize] Box<[u8; N]>: as_slice, [const N: usize] Static<[u8; N]>: as_slice,
}

macro_rules! mutable_buffers {
    ($($([$($generics:tt)*])? $type:path),* $(,)?) => {$(
        // SAFETY: the value is the only way to its bytes.
        unsafe impl<$($($generics)*)?> BufferMut for $type {
            #[inline]
            fn bytes_mut(&mut self) -> &mut [u8] {
                &mut self[..]
            }
        }
    )*};
}

mutable_buffers!(Vec<u8>, Box<[u8]>, StaticMut<[u8]>, [const N: usize] Box<[u8; N]>);

/// A range of a buffer, as a buffer.
///
/// ```
/// use rucx::{Buffer, Part};
///
/// let part = Part::new("header and body", 11..15)?;
/// assert_eq!(part.bytes(), b"body");
/// assert_eq!(part.into_whole(), "header and body");
/// # Ok::<(), rucx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Part<B> {
    whole: B,
    range: Range<usize>,
}

impl<B: Buffer> Part<B> {
    /// Fails unless the range is inside the buffer.
    #[inline]
    pub fn new(whole: B, range: Range<usize>) -> Result<Self, Failure<B>> {
        if whole.bytes().get(range.clone()).is_some() {
            return Ok(Self { whole, range });
        }
        let length = whole.bytes().len();
        let error = ucs::error!(OUT_OF_RANGE, "{range:?} is not inside a buffer of {length} bytes");
        Err(Failure { error, buffer: whole })
    }

    /// The buffer that this is a part of.
    #[inline]
    pub fn into_whole(self) -> B {
        self.whole
    }
}

// SAFETY: what holds for the whole holds for a part.
unsafe impl<B: Buffer> Buffer for Part<B> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.whole.bytes()[self.range.clone()]
    }
}

// SAFETY: as above.
unsafe impl<B: BufferMut> BufferMut for Part<B> {
    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.whole.bytes_mut()[self.range.clone()]
    }
}
