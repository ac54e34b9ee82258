//! The background thread's part: it acknowledges and repeats packets while the user computes, and
//! watches an unused iface so that progress need not poll it.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use ucs::{EventSet, Interest, Result, Signal, Timer};
use uct::transport::Watch;

use super::hub::Hub;
use crate::baton::Visitor;
use crate::seam::{Bell, DatagramQueues};
use crate::settings::Settings;

/// What wakes a user who sleeps: a packet, or a failure that the keeper has found.
struct Alarm {
    events: EventSet,
    signal: Signal,
    is_raised: AtomicBool,
}

pub(super) struct Keeper {
    /// Zero while the iface dozes. The bell is then armed, and the timer is not.
    pub attention: AtomicU32,
    /// The user's progress has made a tick since the timer last fired.
    pub has_user_ticked: AtomicBool,
    timer: Timer,
    /// The timer's period while packets come, and while none do.
    brisk: Duration,
    slow: Duration,
    bell: Arc<dyn Bell>,
    /// If there is one, the bell is the user's, and the iface never dozes.
    alarm: Option<Alarm>,
}

impl Keeper {
    /// The keeper works for as long as the watches exist.
    pub fn start<Q: DatagramQueues>(
        hub: Visitor<Hub<Q>>,
        bell: Arc<dyn Bell>,
        settings: &Settings,
        wakeup: bool,
    ) -> Result<(Arc<Self>, Vec<Watch>)> {
        let slow = settings.background_tick.clamp(Duration::from_millis(1), Duration::from_secs(1));
        let keeper = Arc::new(Self {
            attention: 0.into(),
            has_user_ticked: false.into(),
            timer: Timer::new()?,
            brisk: settings.tick.clamp(Duration::from_millis(1), slow),
            slow,
            alarm: wakeup.then(|| Alarm::new(&*bell)).transpose()?,
            bell,
        });
        let (timed, mut arrivals) = (keeper.clone(), 0);
        let on_timer = move || timed.on_timer(&hub, &mut arrivals);
        let mut watches = vec![Watch::new(keeper.timer.as_fd(), Interest::READ, on_timer)?];
        if !wakeup {
            let rung = keeper.clone();
            watches.push(Watch::new(
                keeper.bell.as_fd(),
                Interest::READ | Interest::EDGE,
                move || {
                    rung.bell.clear();
                    rung.rouse();
                },
            )?);
        }
        keeper.rouse();
        Ok((keeper, watches))
    }

    pub fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.alarm.as_ref().map(|alarm| alarm.events.as_fd())
    }

    /// Makes the event descriptor unreadable. Returns false if there is none.
    pub fn silence(&self) -> bool {
        let Some(alarm) = &self.alarm else { return false };
        self.bell.clear();
        if alarm.is_raised.swap(false, SeqCst) {
            alarm.signal.clear();
        }
        true
    }

    pub fn rouse(&self) {
        if self.attention.swap(1, SeqCst) == 0 {
            self.fire_in(Some(self.slow));
        }
    }

    /// Stops all polling of an unused iface, until the bell rings or an endpoint is made.
    pub fn try_to_doze<Q: DatagramQueues>(&self, hub: &mut Hub<Q>) {
        if self.alarm.is_none() && hub.is_unused() {
            self.attention.store(0, SeqCst);
            if !hub.arm() {
                self.rouse();
            }
        }
    }

    /// Also makes the timer unreadable.
    fn fire_in(&self, delay: Option<Duration>) {
        if let Err(error) = delay.map_or_else(|| self.timer.unset(), |delay| self.timer.set(delay))
        {
            log::error!("{error}");
        }
    }

    fn on_timer<Q: DatagramQueues>(&self, hub: &Visitor<Hub<Q>>, arrivals: &mut u64) {
        self.fire_in(Some(self.slow));
        if self.has_user_ticked.swap(false, Relaxed) {
            return;
        }
        hub.visit(|hub| {
            let (before, had_backlog) = (hub.arrivals, hub.has_backlog());
            hub.look_after();
            if let Some(alarm) = self.alarm.as_ref().filter(|_| hub.has_backlog() && !had_backlog) {
                alarm.signal.raise();
                alarm.is_raised.store(true, SeqCst);
            }
            if hub.arrivals != before {
                self.attention.store(1, SeqCst);
                self.fire_in(Some(self.brisk));
            } else if std::mem::replace(arrivals, before) == before {
                self.try_to_doze(hub);
            }
            // The user cannot connect during a visit, and the bell's handler runs on this thread.
            if self.attention.load(SeqCst) == 0 {
                self.fire_in(None);
            }
        });
    }
}

impl Alarm {
    fn new(bell: &dyn Bell) -> Result<Self> {
        let (events, signal) = (EventSet::new()?, Signal::new()?);
        events.add(bell.as_fd(), 0, Interest::READ)?;
        events.add(signal.as_fd(), 0, Interest::READ)?;
        Ok(Self { events, signal, is_raised: false.into() })
    }
}
