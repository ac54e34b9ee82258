use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use ucs::{Error, Result};

/// One timer for many deadlines. It is readable from the earliest until it is acknowledged.
pub(super) struct Alarm {
    timer: TimerFd,
    set_for: Option<Instant>,
}

impl Alarm {
    pub(super) fn new() -> Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)
            .map_err(|errno| Error::os("cannot create a timer", errno))?;
        Ok(Self { timer, set_for: None })
    }

    pub(super) fn ring_by(&mut self, time: Instant, now: Instant) {
        if self.set_for.is_some_and(|earlier| earlier <= time) {
            return;
        }
        // Zero would turn the timer off.
        let delay = time.duration_since(now).max(Duration::from_nanos(1));
        match self.timer.set(Expiration::OneShot(delay.into()), TimerSetTimeFlags::empty()) {
            Ok(()) => self.set_for = Some(time),
            Err(errno) => log::error!("cannot set a timer: {errno}"),
        }
    }

    /// Forgets every deadline.
    pub(super) fn acknowledge(&mut self) {
        let _not_yet_due = self.timer.wait();
        self.set_for = None;
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
