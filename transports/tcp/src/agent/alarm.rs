use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use ucs::{Result, Timer};

/// One timer for many deadlines. It is readable from the earliest until it is acknowledged.
pub(super) struct Alarm {
    timer: Timer,
    set_for: Option<Instant>,
}

impl Alarm {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { timer: Timer::new()?, set_for: None })
    }

    pub(super) fn ring_by(&mut self, time: Instant, now: Instant) {
        if self.set_for.is_some_and(|earlier| earlier <= time) {
            return;
        }
        match self.timer.set(time.duration_since(now)) {
            Ok(()) => self.set_for = Some(time),
            Err(error) => log::error!("{error}"),
        }
    }

    /// Forgets every deadline.
    pub(super) fn acknowledge(&mut self) {
        if let Err(error) = self.timer.unset() {
            log::error!("{error}");
        }
        self.set_for = None;
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
