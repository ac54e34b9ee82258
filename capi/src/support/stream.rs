//! Writing to a caller's `FILE`.

use std::fmt::{self, Write};
use std::marker::PhantomData;
use std::ptr::NonNull;

use libc::FILE;
use ucs::{Error, Result, Status};

use super::args::non_null;

/// A caller's `FILE`. It is written through stdio, as it may be a memory stream with no descriptor.
pub struct Stream<'a>(NonNull<FILE>, PhantomData<&'a FILE>);

impl Stream<'_> {
    /// # Safety
    /// `file` is null, or stays open while the stream lives.
    pub unsafe fn new(file: *mut FILE) -> Result<Self> {
        Ok(Self(non_null(file, "stream")?, PhantomData))
    }

    /// Writes `text`.
    pub fn print(&mut self, text: impl fmt::Display) -> Result<()> {
        write!(self, "{text}")
            .map_err(|_| Error::new(Status::IO_ERROR, "cannot write to the given stream"))
    }
}

impl Write for Stream<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the file is open, and the range is that of `text`.
        let written = unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), self.0.as_ptr()) };
        if written == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}
