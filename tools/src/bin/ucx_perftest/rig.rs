//! What a thread's test runs on, and its waits, which all end if the other side goes.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::crew::Crew;
use crate::meter::Figures;
use crate::peer::{self, Control, Interrupted};
use crate::plan::Run;

/// A wait with nothing to do reads the clock once in this many turns.
const TURNS_PER_READING: u64 = 128;
/// It looks at the peer, which takes system calls, only this often.
const LOOK_EVERY: Duration = Duration::from_micros(50);
/// With `-o`, a wait that has found nothing for this long is one for progress that will not come.
const STALL: Duration = Duration::from_secs(3);
/// More time than this between two looks does not count: the process has been stopped.
const LONGEST_GAP: Duration = Duration::from_millis(100);

/// Which side of the test this process plays.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Client(&'a Control),
    Server(&'a Control),
    Both,
}

impl<'a> Role<'a> {
    pub fn is_client(self) -> bool {
        !matches!(self, Self::Server(_))
    }

    pub fn is_server(self) -> bool {
        !matches!(self, Self::Client(_))
    }

    pub fn control(self) -> Option<&'a Control> {
        match self {
            Self::Client(control) | Self::Server(control) => Some(control),
            Self::Both => None,
        }
    }

    /// Ends a test on both sides. It has failed if either says so.
    pub fn conclude<T>(self, own: Result<T>) -> Result<T> {
        match self.control() {
            Some(control) => control.conclude(own),
            None => own,
        }
    }
}

/// How long the current wait has had nothing to do.
#[derive(Clone, Copy)]
struct Idleness {
    total: Duration,
    last_look: Instant,
}

impl Idleness {
    fn new() -> Self {
        Self { total: Duration::ZERO, last_look: Instant::now() }
    }
}

/// One thread's place in a test.
pub struct Seat<'a> {
    pub run: &'a Run,
    pub role: Role<'a>,
    pub crew: &'a Crew,
    pub thread: usize,
    reports: Sender<(usize, Figures)>,
    /// `-o` is in force: targets call no progress.
    pub is_unattended: Cell<bool>,
    idleness: Cell<Idleness>,
}

impl<'a> Seat<'a> {
    pub fn new(
        run: &'a Run,
        role: Role<'a>,
        crew: &'a Crew,
        thread: usize,
        reports: Sender<(usize, Figures)>,
    ) -> Self {
        let (is_unattended, idleness) = (Cell::new(false), Cell::new(Idleness::new()));
        Self { run, role, crew, thread, reports, is_unattended, idleness }
    }

    pub fn report(&self, figures: Figures) {
        // Nobody listens only after a failure, which `check` finds.
        _ = self.reports.send((self.thread, figures));
    }

    /// Fails if another thread or the peer has.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.crew.has_failed.load(Relaxed), Interrupted);
        self.role.control().map_or(Ok(()), Control::check)
    }

    /// Gives the peer's thread `message`, and returns what that gives us. Calls `pause` meanwhile.
    fn swap_while(&self, message: &[u8], pause: impl Fn() -> Result<()>) -> Result<Vec<u8>> {
        let Some(control) = self.role.control() else { return Ok(message.to_vec()) };
        control.send(self.thread, message)?;
        loop {
            if let Some(answer) = control.try_receive(self.thread)? {
                return Ok(answer);
            }
            ensure!(!self.crew.has_failed.load(Relaxed), Interrupted);
            pause()?;
        }
    }

    /// A swap that makes no progress.
    pub fn swap(&self, message: &[u8]) -> Result<Vec<u8>> {
        self.swap_while(message, || {
            self.doze(None);
            Ok(())
        })
    }

    /// Sleeps for a moment, or until `events` or the peer has news. Says whether `events` has.
    pub fn doze(&self, events: Option<BorrowedFd<'_>>) -> bool {
        peer::doze(events, self.role.control())
    }

    /// Whether a wait that has been idle for `turns` should look at the peer now.
    #[inline(always)]
    fn is_look_due(&self, turns: u64) -> bool {
        turns.is_multiple_of(TURNS_PER_READING) && self.read_clock(turns == TURNS_PER_READING)
    }

    #[cold]
    fn read_clock(&self, is_first: bool) -> bool {
        if is_first {
            self.idleness.set(Idleness::new());
            return false;
        }
        let (Idleness { total, last_look }, now) = (self.idleness.get(), Instant::now());
        let gap = now - last_look;
        if gap >= LOOK_EVERY {
            self.idleness.set(Idleness { total: total + gap.min(LONGEST_GAP), last_look: now });
        }
        gap >= LOOK_EVERY
    }

    fn has_stalled(&self) -> bool {
        self.is_unattended.get() && self.idleness.get().total > STALL
    }
}

/// A worker or an iface, with its endpoint to the other side.
pub trait Rig {
    fn seat(&self) -> &Seat<'_>;

    fn progress(&self) -> u32;

    /// Fails if the endpoint has.
    fn check(&self) -> Result<()>;

    /// For `-X`.
    fn transports(&self) -> Vec<String>;

    /// Whether waits [sleep](Self::sleep), and do not poll.
    #[inline(always)]
    fn sleeps(&self) -> bool {
        false
    }

    /// Sleeps until progress may have something to do. False says that something else woke it.
    fn sleep(&self) -> Result<bool> {
        Ok(true)
    }

    #[inline(always)]
    fn until(&self, done: impl FnMut() -> Result<bool>) -> Result<()> {
        self.spin(true, done)
    }

    /// Waits for the peer to change our memory.
    #[inline(always)]
    fn until_written(&self, done: impl FnMut() -> Result<bool>) -> Result<()> {
        let seat = self.seat();
        self.spin(!seat.is_unattended.get() || seat.role.control().is_none(), done)
    }

    #[inline(always)]
    fn spin(&self, progresses: bool, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
        let mut idle = 0;
        while !done()? {
            if progresses && self.progress() != 0 {
                idle = 0;
            } else if self.idle_turn(&mut idle)? {
                self.look_around()?;
            }
        }
        Ok(())
    }

    /// Counts a turn with nothing to do, and perhaps sleeps. Says whether to look at the peer.
    #[inline(always)]
    fn idle_turn(&self, idle: &mut u64) -> Result<bool> {
        *idle += 1;
        // Only a second idle turn knows that the first has not ended the wait.
        if self.sleeps() && *idle > 1 {
            self.seat().read_clock(*idle == 2);
            return self.sleep().map(|has_work| !has_work);
        }
        Ok(self.seat().is_look_due(*idle))
    }

    #[cold]
    fn look_around(&self) -> Result<()> {
        self.seat().check()?;
        ensure!(
            !self.seat().has_stalled(),
            "the test has stalled: over this transport it needs the target's progress, which -o denies"
        );
        // The peer may be waiting for this very CPU.
        thread::yield_now();
        self.check()
    }

    /// Waits for the other side to get here too, and serves it meanwhile.
    fn barrier(&self) -> Result<()> {
        let seat = self.seat();
        let serve = || {
            if seat.is_unattended.get() {
                seat.doze(None);
                return Ok(());
            }
            let mut idle = 0;
            loop {
                if self.progress() != 0 {
                    idle = 0;
                } else if self.idle_turn(&mut idle)? {
                    break;
                }
            }
            thread::yield_now();
            Ok(())
        };
        seat.swap_while(&[], serve).map(drop)
    }
}
