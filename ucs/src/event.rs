//! Waiting for descriptors.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::{Error, Result};

bitflags::bitflags! {
    /// What to wait for, or what happened.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Interest: u32 {
        const READ = libc::EPOLLIN as u32;
        const WRITE = libc::EPOLLOUT as u32;
        /// An error or a hang-up. Reported whether it was asked for or not.
        const ERROR = libc::EPOLLERR as u32;
        /// Report changes only, rather than for as long as the condition holds.
        const EDGE = libc::EPOLLET as u32;
    }
}

impl Interest {
    fn to_event(self, token: u64) -> EpollEvent {
        EpollEvent::new(EpollFlags::from_bits_retain(self.bits() as i32), token)
    }

    fn from_event(event: &EpollEvent) -> Self {
        let happened = Self::from_bits_truncate(event.events().bits() as u32);
        if event.events().contains(EpollFlags::EPOLLHUP) {
            happened | Self::ERROR
        } else {
            happened
        }
    }
}

/// A set of descriptors to wait for. It is itself readable while any of them is ready.
#[derive(Debug)]
pub struct EventSet(Epoll);

impl EventSet {
    /// The most events that one `wait` reports. The others get the next turn.
    pub const BATCH: usize = 32;

    pub fn new() -> Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC);
        epoll.map(Self).map_err(|errno| Error::os("cannot create an event set", errno))
    }

    pub fn add(&self, fd: BorrowedFd<'_>, token: u64, interest: Interest) -> Result<()> {
        self.0.add(fd, interest.to_event(token)).map_err(|errno| {
            let error = Error::os("cannot watch a descriptor", errno);
            match errno {
                Errno::ENOSPC => error.with_remedy("raise sysctl fs.epoll.max_user_watches"),
                _ => error,
            }
        })
    }

    pub fn modify(&self, fd: BorrowedFd<'_>, token: u64, interest: Interest) -> Result<()> {
        let result = self.0.modify(fd, &mut interest.to_event(token));
        result.map_err(|errno| Error::os("cannot change what a descriptor is watched for", errno))
    }

    pub fn remove(&self, fd: BorrowedFd<'_>) -> Result<()> {
        self.0.delete(fd).map_err(|errno| Error::os("cannot stop watching a descriptor", errno))
    }

    /// Hands each ready descriptor's token to `on_event`, and counts them. A signal ends the wait
    /// early. `on_event` may change the set, but a token that it removes can still follow in this
    /// batch.
    #[inline]
    pub fn wait(
        &self,
        timeout: Option<Duration>,
        on_event: impl FnMut(u64, Interest),
    ) -> Result<usize> {
        self.wait_for_up_to(Self::BATCH, timeout, on_event)
    }

    /// Like `wait`, with a smaller batch of at least one event.
    #[inline]
    pub fn wait_for_up_to(
        &self,
        limit: usize,
        timeout: Option<Duration>,
        mut on_event: impl FnMut(u64, Interest),
    ) -> Result<usize> {
        let timeout = timeout.map_or(EpollTimeout::NONE, |timeout| {
            timeout.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(EpollTimeout::MAX)
        });
        let mut events = [EpollEvent::empty(); Self::BATCH];
        let count = match self.0.wait(&mut events[..limit.min(Self::BATCH)], timeout) {
            Ok(count) => count,
            Err(Errno::EINTR) => 0,
            Err(errno) => return Err(Error::os("cannot wait for events", errno)),
        };
        for event in &events[..count] {
            on_event(event.data(), Interest::from_event(event));
        }
        Ok(count)
    }
}

impl AsFd for EventSet {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}

/// A flag that can be waited for: its descriptor is readable while it is raised.
#[derive(Debug)]
pub struct Signal(EventFd);

impl Signal {
    pub fn new() -> Result<Self> {
        let fd = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        fd.map(Self).map_err(|errno| Error::os("cannot create an event descriptor", errno))
    }

    pub fn raise(&self) {
        // This fails only on a full counter, which is a raised signal too.
        let _ = self.0.write(1);
    }

    /// Returns whether it was raised.
    pub fn clear(&self) -> bool {
        self.0.read().is_ok()
    }
}

impl AsFd for Signal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Its descriptor is readable from the time that it is set for, until it is set again or unset.
#[derive(Debug)]
pub struct Timer(TimerFd);

impl Timer {
    pub fn new() -> Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let fd = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags);
        fd.map(Self).map_err(|errno| Error::os("cannot create a timer", errno))
    }

    pub fn set(&self, delay: Duration) -> Result<()> {
        // To the kernel, zero means never.
        let delay = delay.clamp(Duration::from_nanos(1), Duration::from_secs(u32::MAX.into()));
        let set = self.0.set(Expiration::OneShot(delay.into()), TimerSetTimeFlags::empty());
        set.map_err(|errno| Error::os("cannot set a timer", errno))
    }

    pub fn unset(&self) -> Result<()> {
        self.0.unset().map_err(|errno| Error::os("cannot unset a timer", errno))
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
