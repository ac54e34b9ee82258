//! What each kind of operation holds, and what it gives back.

use std::marker::PhantomData;

use crate::{Buffer, Failure, Receivable, Result, Sendable, TagInfo, Word};

/// What an [`Operation`](crate::Operation) does: [`Sending`], [`Receiving`], [`Fetching`], or `()`
/// if it has no buffer.
pub trait Kind: sealed::Sealed + 'static {
    /// What waiting for it gives.
    type Output;

    #[doc(hidden)]
    fn finish(self, result: Result<TagInfo>) -> Self::Output;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for () {}
    impl<B> Sealed for super::Sending<B> {}
    impl<B> Sealed for super::Receiving<B> {}
    impl<T> Sealed for super::Fetching<T> {}
}

impl Kind for () {
    type Output = Result<()>;

    #[inline]
    fn finish(self, result: Result<TagInfo>) -> Result<()> {
        result.map(drop)
    }
}

/// A send or a put. It gives its buffer back.
pub struct Sending<B>(pub(super) B);

impl<B: Sendable> Kind for Sending<B> {
    type Output = Result<B, Failure<B>>;

    #[inline]
    fn finish(self, result: Result<TagInfo>) -> Self::Output {
        match result {
            Ok(_) => Ok(self.0),
            Err(error) => Err(Failure { error, buffer: self.0 }),
        }
    }
}

/// A receive or a get. It gives [`Received`].
pub struct Receiving<B>(pub(super) B);

impl<B: Receivable> Kind for Receiving<B> {
    type Output = Result<Received<B>, Failure<B>>;

    #[inline]
    fn finish(self, result: Result<TagInfo>) -> Self::Output {
        match result {
            Ok(info) => Ok(Received { buffer: self.0, length: info.length, tag: info.sender_tag }),
            Err(error) => Err(Failure { error, buffer: self.0 }),
        }
    }
}

/// A buffer that has been received into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Received<B> {
    /// The buffer, as long as it was before.
    pub buffer: B,
    /// How many bytes came.
    pub length: usize,
    /// The sender's tag, for a tagged message; otherwise zero.
    pub tag: u64,
}

impl<B: Buffer> Received<B> {
    /// The bytes that came.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer.bytes()[..self.length]
    }
}

/// An atomic operation that gives the word's old value.
pub struct Fetching<T>(Option<ucp::Bytes>, PhantomData<T>);

impl<T: Word> Fetching<T> {
    pub(super) fn new() -> Self {
        Self(None, PhantomData)
    }

    /// The value needs a place that does not move, which the worker's pool has.
    #[inline]
    pub(super) fn make_room(&mut self, worker: &ucp::Worker) -> Result<&mut [u8]> {
        Ok(self.0.insert(worker.copy_of(&[0; 8][..size_of::<T>()])?))
    }
}

impl<T: Word> Kind for Fetching<T> {
    type Output = Result<T>;

    #[inline]
    fn finish(self, result: Result<TagInfo>) -> Result<T> {
        result.map(|_| T::from_bytes(&self.0.expect("it had room if it started")))
    }
}
