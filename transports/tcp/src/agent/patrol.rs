//! Looks at each channel now and then, for what neither keepalive nor its user would notice.

use std::io::ErrorKind;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ucs::Error;

use super::sentinel::Sentinel;
use crate::channel::{Bundle, Channel, Health};
use crate::settings::{Keepalive, Settings, after};
use crate::socket::Vitals;

const ROUNDS_IN_PATIENCE: u32 = 8;
/// A reset of a resumable channel is acted on this soon, even while its users compute.
const BRISK_PERIOD: Duration = Duration::from_millis(200);
/// A side that cannot dial waits for the one that can: to notice, and then to find a path.
const PATIENCES_TO_COME_BACK: u32 = 3;

/// What a channel needs from the agent.
pub(super) enum Finding {
    Broken,
    /// It is broken, we cannot dial its peer, and the peer has not dialed us.
    Forsaken,
}

/// How long a peer's host may be silent.
#[derive(Clone, Copy)]
struct Limits {
    /// When it owes us an answer.
    ignored: Duration,
    /// When it is only being probed.
    keepalive: Keepalive,
}

#[derive(Default)]
struct Watched {
    channel: Weak<Channel>,
    was_overdue: bool,
    sentinel: Option<Box<Sentinel>>,
    broken_since: Option<Instant>,
    written: u64,
}

impl Watched {
    /// Why the sockets of a working channel are to be given up, if they are.
    fn examine(
        &mut self,
        (channel, bundle): (&Channel, &Bundle),
        limits: Limits,
        settings: &Settings,
        now: Instant,
    ) -> Option<Error> {
        let (mut overdue, mut stalled) = (None, None);
        for strand in bundle.outbound() {
            let vitals = Vitals::of(&strand.socket);
            if vitals.is_dead() {
                let cause = strand.socket.take_error().ok().flatten();
                return Some(strand.lost(cause.unwrap_or(ErrorKind::ConnectionReset.into())));
            } else if vitals.is_ignored() && vitals.silence() >= limits.ignored {
                overdue = Some((strand.peer, vitals.silence()));
            } else if vitals.is_stalled() {
                stalled.get_or_insert((strand, vitals.silence()));
            }
        }
        if let Some(((strand, silence), peer)) = stalled.zip(channel.peer.get()) {
            let sentinel = self.sentinel.get_or_insert_default();
            let silence =
                silence.min(sentinel.silence((strand, peer), (limits.keepalive, settings), now));
            overdue = overdue
                .or((silence >= limits.keepalive.patience()).then_some((strand.peer, silence)));
        } else {
            self.sentinel = None;
        }
        // After a long pause, the first look may fall between a packet and its answer.
        let was_overdue = std::mem::replace(&mut self.was_overdue, overdue.is_some());
        let (peer, silence) = overdue.filter(|_| was_overdue)?;
        Some(ucs::error!(TIMED_OUT, "{peer} has not answered for {} s", silence.as_secs()))
    }

    fn visit(
        &mut self,
        channel: &Channel,
        limits: Limits,
        settings: &Settings,
        now: Instant,
    ) -> Option<Finding> {
        let mut output = channel.output.lock();
        if output.bundle.is_working()
            && let Some(error) = self.examine((channel, &output.bundle), limits, settings, now)
        {
            (self.was_overdue, self.sentinel) = (false, None);
            output.bundle.lose(error);
        }
        // What is sent again was reported complete, and so needs no call by its sender.
        if !output.bundle.is_caught_up() {
            output.drain();
        }
        let written = output.bundle.written();
        if std::mem::replace(&mut self.written, written) == written {
            output.bundle.replay().into_iter().for_each(|replay| replay.shrink());
        }
        if !matches!(output.bundle.health(), Health::Broken(_)) {
            self.broken_since = None;
            return None;
        }
        let waited = now - *self.broken_since.get_or_insert(now);
        let is_late = waited >= settings.patience().saturating_mul(PATIENCES_TO_COME_BACK);
        Some(if is_late && channel.peer.get().is_none() {
            Finding::Forsaken
        } else {
            Finding::Broken
        })
    }
}

/// The channels that are looked at with one period.
struct Beat {
    limits: Limits,
    period: Duration,
    watched: Vec<Watched>,
    due: Option<Instant>,
}

impl Beat {
    fn new(limits: Limits, period: Duration) -> Self {
        Self { limits, period, watched: Vec::new(), due: None }
    }

    fn add(&mut self, channel: &Arc<Channel>, now: Instant) {
        self.watched.push(Watched { channel: Arc::downgrade(channel), ..Watched::default() });
        self.due.get_or_insert(after(now, self.period));
    }

    /// Drops the channels for which `visit` returns false.
    fn walk(
        &mut self,
        now: Instant,
        mut visit: impl FnMut(&mut Watched, Arc<Channel>, Limits) -> bool,
    ) {
        if self.due.is_some_and(|due| due <= now) {
            self.watched.retain_mut(|watched| {
                watched
                    .channel
                    .upgrade()
                    .is_some_and(|channel| visit(watched, channel, self.limits))
            });
            self.due = (!self.watched.is_empty()).then(|| after(now, self.period));
        }
    }
}

pub(super) struct Patrol {
    /// `None` if silent peers are never given up.
    ordinary: Option<Beat>,
    resumable: Beat,
}

impl Patrol {
    pub(super) fn new(settings: &Settings) -> Self {
        let ordinary = settings.keepalive().map(|keepalive| {
            let ignored = keepalive.patience();
            Beat::new(Limits { ignored, keepalive }, ignored / ROUNDS_IN_PATIENCE)
        });
        let brisk =
            Limits { ignored: settings.failover_timeout, keepalive: settings.brisk_keepalive() };
        Self { ordinary, resumable: Beat::new(brisk, BRISK_PERIOD) }
    }

    pub(super) fn add(&mut self, channel: &Arc<Channel>, now: Instant) {
        self.ordinary.iter_mut().for_each(|beat| beat.add(channel, now));
    }

    pub(super) fn add_resumable(&mut self, channel: &Arc<Channel>, now: Instant) {
        self.resumable.add(channel, now);
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.ordinary.iter().chain([&self.resumable]).filter_map(|beat| beat.due).min()
    }

    pub(super) fn on_time(
        &mut self,
        settings: &Settings,
        now: Instant,
    ) -> Vec<(Arc<Channel>, Finding)> {
        let mut findings = Vec::new();
        if let Some(beat) = &mut self.ordinary {
            beat.walk(now, |watched, channel, limits| {
                let is_ours =
                    channel.with_bundle(|bundle| bundle.is_working() && !bundle.is_resumable());
                is_ours && watched.visit(&channel, limits, settings, now).is_none()
            });
        }
        self.resumable.walk(now, |watched, channel, limits| {
            findings.extend(
                watched.visit(&channel, limits, settings, now).map(|finding| (channel, finding)),
            );
            true
        });
        findings
    }
}
