//! The error of an operation that owns a buffer.

use std::fmt;

use crate::Error;

/// An [`Error`], with the buffer of the operation that it ended. `?` keeps only the error.
pub struct Failure<B> {
    /// The status, the cause and the remedy.
    pub error: Error,
    /// The buffer, free for other use. A receive may have filled any part of it.
    pub buffer: B,
}

impl<B> From<Failure<B>> for Error {
    fn from(failure: Failure<B>) -> Self {
        failure.error
    }
}

impl<B> fmt::Display for Failure<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<B> fmt::Debug for Failure<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<B> std::error::Error for Failure<B> {}
