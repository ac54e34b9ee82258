//! When to probe a peer that owes an answer, and when to give it up.

use std::time::Duration;

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Before the first probe. Each later pause is twice as long.
    pub pause: Duration,
    pub silence: Duration,
}

pub(super) enum Verdict {
    Wait,
    Probe,
    GiveUp,
}

/// Starts to count at its first tick, so that sending reads no clock.
#[derive(Default)]
pub(super) struct Patience {
    next_probe: Option<Duration>,
    probes: u32,
    /// When the oldest probe that has had no answer was sent.
    asked_at: Option<Duration>,
}

impl Patience {
    /// The peer exists, though we still wait for it.
    #[inline]
    pub fn hear(&mut self) {
        self.asked_at = None;
    }

    pub fn tick(&mut self, now: Duration, timing: &Timing) -> Verdict {
        if self.asked_at.is_some_and(|when| now - when >= timing.silence) {
            return Verdict::GiveUp;
        }
        let verdict = match self.next_probe {
            Some(when) if now < when => return Verdict::Wait,
            Some(_) => {
                self.probes = self.probes.saturating_add(1);
                self.asked_at.get_or_insert(now);
                Verdict::Probe
            }
            None => Verdict::Wait,
        };
        let pause = timing.pause.saturating_mul(1 << self.probes.min(20));
        self.next_probe = Some(now + pause.min(LONGEST_PAUSE).min(timing.silence / 4));
        verdict
    }
}
