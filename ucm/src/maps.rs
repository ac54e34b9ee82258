//! Reads `/proc/self/maps` without allocating, and without a point at which a thread is cancelled.
#![allow(unsafe_code)] // Makes its own system calls.

use std::ops::Range;
use std::{io, mem};

use crate::kernel::syscall;

pub struct Mapping<'a> {
    pub range: Range<usize>,
    pub is_accessible: bool,
    /// Of its start, in its file.
    pub offset: usize,
    /// A long one is cut short.
    pub name: &'a [u8],
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| usize::from_str_radix(digits, 16).ok();
        let ((start, end), rights, offset) = (text()?.split_once('-')?, text()?, text()?);
        Some(Self {
            range: hex(start)?..hex(end)?,
            is_accessible: !rights.starts_with("---"),
            offset: hex(offset)?,
            name: fields.nth(2).unwrap_or_default().trim_ascii(),
        })
    }

    pub fn name_has(&self, part: &str) -> bool {
        self.name.windows(part.len()).any(|window| window == part.as_bytes())
    }
}

/// Visits the mappings in the order of their addresses.
pub fn for_each(mut visit: impl FnMut(Mapping<'_>)) -> io::Result<()> {
    let (path, flags) = (c"/proc/self/maps", libc::O_RDONLY | libc::O_CLOEXEC);
    // SAFETY: it only reads the path.
    let fd = checked(unsafe { syscall!(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) })?;
    let (mut chunk, mut line, mut line_len) = ([0; 1024], [0; 512], 0);
    let result = loop {
        // SAFETY: the buffer has that size.
        match checked(unsafe { syscall!(libc::SYS_read, fd, chunk.as_mut_ptr(), chunk.len()) }) {
            Ok(0) => break Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => break Err(error),
            Ok(count) => {
                for &byte in &chunk[..count] {
                    if byte == b'\n' {
                        Mapping::parse(&line[..mem::take(&mut line_len)]).map(&mut visit);
                    } else if line_len < line.len() {
                        line[line_len] = byte;
                        line_len += 1;
                    }
                }
            }
        }
    };
    // SAFETY: the descriptor is ours.
    unsafe { syscall!(libc::SYS_close, fd) };
    result
}

fn checked(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
