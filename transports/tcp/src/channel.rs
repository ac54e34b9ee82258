//! An established socket, and the output that the kernel has not taken yet.
//!
//! The iface's user and the background thread both write, so the output is under a lock.
#![allow(unsafe_code)] // Keeps a loan beyond the call that made it.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::sync::OnceLock;

use parking_lot::Mutex;
use socket2::Socket;
use ucs::Error;
use uct::Loan;

use crate::socket::transferred;

/// A rest of a payload up to this long is copied, so that other sends can queue behind it.
const MAX_COPIED: usize = 8 << 10;

pub(crate) struct Channel {
    pub socket: Socket,
    pub peer: SocketAddr,
    pub output: Mutex<Output>,
    failure: OnceLock<Error>,
}

impl Channel {
    pub(crate) fn new(socket: Socket, peer: SocketAddr) -> Self {
        Self { socket, peer, output: Mutex::default(), failure: OnceLock::new() }
    }

    /// Ends the connection. Its reader gets the remaining input, and then the end of the stream.
    #[cold]
    pub(crate) fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        let _already_reset = self.socket.shutdown(Shutdown::Both);
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub(crate) fn lost(&self, cause: io::Error) -> Error {
        Error::os(format_args!("lost the connection to {}", self.peer), cause)
    }

    /// Returns how many bytes the kernel took.
    #[inline]
    fn write(&self, parts: [&[u8]; 4]) -> usize {
        let result = match parts {
            [[], [], [], []] => return 0,
            [only, [], [], []] | [[], [], only, []] => {
                self.socket.send_with_flags(only, libc::MSG_NOSIGNAL)
            }
            _ => self.socket.send_vectored_with_flags(&parts.map(IoSlice::new), libc::MSG_NOSIGNAL),
        };
        transferred(result).unwrap_or_else(|error| {
            self.fail(self.lost(error));
            0
        })
    }
}

/// What is left of a zero-copy payload.
struct Borrowed {
    loan: Loan,
    offset: usize,
}

// SAFETY: a loan is a shared slice, and any thread may read it.
unsafe impl Send for Borrowed {}

impl Borrowed {
    fn rest(&self) -> &[u8] {
        // SAFETY: the output gives a loan up before a flush behind it completes, and an endpoint
        // calls `end_loan` as it is dropped.
        unsafe { &self.loan.bytes()[self.offset..] }
    }
}

/// Copied bytes, and then at most one loan. Nothing is added while there is a loan.
#[derive(Default)]
pub(crate) struct Output {
    pub copied: VecDeque<u8>,
    borrowed: Option<Borrowed>,
    /// How many bytes the kernel has taken, ever.
    pub written: u64,
    /// Bytes wait by our choice, rather than for room.
    pub is_held: bool,
    /// The agent will look at this output when its timer next fires.
    pub is_scheduled: bool,
}

impl Output {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.copied.is_empty() && self.borrowed.is_none()
    }

    #[inline]
    pub(crate) fn has_loan(&self) -> bool {
        self.borrowed.is_some()
    }

    /// Adds a frame, without a system call.
    #[inline]
    pub(crate) fn push(&mut self, front: &[u8], payload: Option<Loan>) {
        self.keep(front, payload, 0);
    }

    /// Writes what waits, and then a frame. Keeps whatever the kernel does not take.
    #[inline]
    pub(crate) fn send(&mut self, channel: &Channel, front: &[u8], payload: Option<Loan>) {
        let payload_in_call = payload.map(|loan| Borrowed { loan, offset: 0 });
        let taken =
            self.write(channel, front, payload_in_call.as_ref().map_or(&[], Borrowed::rest));
        self.keep(front, payload, taken);
    }

    /// Writes as much as the kernel takes in one call.
    pub(crate) fn drain(&mut self, channel: &Channel) {
        let borrowed = self.borrowed.take();
        let taken = self.write(channel, &[], borrowed.as_ref().map_or(&[], Borrowed::rest));
        if let Some(Borrowed { loan, offset }) = borrowed {
            self.keep(&[], Some(loan), offset + taken);
        }
    }

    /// Copies the rest of the loan, which the stream cannot do without.
    pub(crate) fn end_loan(&mut self) {
        if let Some(borrowed) = self.borrowed.take() {
            self.copied.extend(borrowed.rest());
        }
    }

    /// Returns how much the kernel took beyond the copied bytes.
    #[inline]
    fn write(&mut self, channel: &Channel, front: &[u8], payload: &[u8]) -> usize {
        let (older, newer) = self.copied.as_slices();
        let taken = channel.write([older, newer, front, payload]);
        self.written += taken as u64;
        self.is_held = false;
        let of_copied = taken.min(self.copied.len());
        self.copied.drain(..of_copied);
        taken - of_copied
    }

    /// Keeps a frame, but for its first `taken` bytes.
    #[inline]
    fn keep(&mut self, front: &[u8], payload: Option<Loan>, taken: usize) {
        debug_assert!(self.borrowed.is_none());
        self.copied.extend(front.get(taken..).unwrap_or_default());
        if let Some(loan) = payload {
            let offset = taken.saturating_sub(front.len());
            self.borrowed = Some(Borrowed { loan, offset });
            if loan.length() - offset <= MAX_COPIED {
                self.end_loan();
            }
        }
    }
}
