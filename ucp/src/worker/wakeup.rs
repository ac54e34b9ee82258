//! Sleeping until there is something to do.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ucs::{Error, EventSet, Interest, Result, Signal, Timer, error};

use super::{Port, Worker};

/// A check that falls due is seen only when the coarse clock has ticked.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

pub(super) struct Wakeup {
    events: EventSet,
    signal: Signal,
    /// Ends a sleep when peers are due to be checked.
    timer: Timer,
    timer_due: Cell<Option<Duration>>,
    /// Some thread may be asleep on the event descriptor.
    armed: Cell<bool>,
    /// Work has been queued that has not been tried since.
    restless: Cell<bool>,
}

impl Wakeup {
    pub(super) fn new(ports: &[Port]) -> Result<Self> {
        let (events, signal, timer) = (EventSet::new()?, Signal::new()?, Timer::new()?);
        for fd in ports
            .iter()
            .filter_map(|port| port.iface.event_fd())
            .chain([signal.as_fd(), timer.as_fd()])
        {
            events.add(fd, 0, Interest::READ)?;
        }
        let (timer_due, armed, restless) = Default::default();
        Ok(Self { events, signal, timer, timer_due, armed, restless })
    }

    /// Setting a timer also takes back its last expiry. One that will go off sooner is left to.
    fn set_timer(&self, due: Option<Duration>) -> Result<()> {
        let now = ucs::time::coarse_now();
        match (self.timer_due.get(), due.filter(|due| due.as_secs() < u32::MAX.into())) {
            (None, None) => Ok(()),
            (Some(running), Some(due)) if now < running && running <= due => Ok(()),
            (_, Some(due)) => {
                self.timer_due.set(Some(due));
                self.timer.set(due.saturating_sub(now) + CLOCK_SLACK)
            }
            (Some(_), None) => {
                self.timer_due.set(None);
                self.timer.unset()
            }
        }
    }
}

impl Worker {
    fn wakeup(&self) -> Result<&Wakeup> {
        self.wakeup.as_ref().ok_or_else(|| {
            error!(INVALID_PARAM, "this worker cannot sleep")
                .with_remedy("give the context the wake-up feature")
        })
    }

    /// Becomes readable, after [`Self::arm`], when progress has something to do. Needs no lock.
    pub fn event_fd(&self) -> Result<BorrowedFd<'_>> {
        Ok(self.wakeup()?.events.as_fd())
    }

    /// Ends the current sleep, or the next. Needs no lock.
    pub fn signal(&self) -> Result<()> {
        self.wakeup().map(|wakeup| wakeup.signal.raise())
    }

    /// Prepares to sleep on [`Self::event_fd`]. False means: do not, call progress first.
    pub fn arm(&self) -> Result<bool> {
        let wakeup = self.wakeup()?;
        let vigil = self.next_vigil();
        wakeup.set_timer(vigil)?;
        let has_work = wakeup.signal.clear()
            || self.must_poll()
            || self.can_answer_askers()
            || vigil.is_some_and(|due| self.is_vigil_due(due));
        let idle =
            !has_work && self.switchboard.arm() && self.ports.iter().all(|port| port.iface.arm());
        wakeup.armed.set(idle);
        Ok(idle)
    }

    /// Sleeps until progress may have something to do. Takes the lock, but not across the sleep.
    pub fn wait(&self) -> Result<()> {
        let lock = self.lock();
        let armed = self.arm()?;
        drop(lock);
        if !armed {
            return Ok(());
        }
        match poll(&mut [PollFd::new(self.event_fd()?, PollFlags::POLLIN)], PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(cause) => Err(Error::os("cannot wait for events", cause)),
        }
    }

    /// Makes `fd` end a sleep, for as long as it is open.
    pub(crate) fn wake_on(&self, fd: BorrowedFd<'_>) -> Result<()> {
        self.wakeup.as_ref().map_or(Ok(()), |wakeup| wakeup.events.add(fd, 0, Interest::READ))
    }

    /// There is work that no event will announce.
    pub(crate) fn stay_awake(&self) {
        self.has_chores.set(true);
        self.wakeup.iter().for_each(|wakeup| wakeup.restless.set(true));
        self.interrupt_sleep();
    }

    pub(super) fn is_restless(&self) -> bool {
        self.wakeup.as_ref().is_some_and(|wakeup| wakeup.restless.get())
    }

    pub(super) fn allow_sleep(&self) {
        self.wakeup.iter().for_each(|wakeup| wakeup.restless.set(false));
    }

    /// A sleeper armed before this work existed, so the work's events might not wake it.
    pub(crate) fn interrupt_sleep(&self) {
        if let Some(wakeup) = self.wakeup.as_ref().filter(|wakeup| wakeup.armed.take()) {
            wakeup.signal.raise();
        }
    }
}
