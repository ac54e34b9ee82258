//! Chooses between a usual way and its rival by timing both, now and then.
//!
//! That is for choices which turn on what two cores share. A virtual machine cannot tell where its
//! cores are, and they move.

/// How many trials in a row make us sure. So one that is interrupted changes nothing.
const SURE: i8 = 2;

pub(super) struct Rules {
    /// How many times as fast the rival has to be.
    pub(super) margin: f32,
    /// Turns from one trial to the next: after trials that agreed, and otherwise.
    pub(super) periods: (u8, u8),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Contest {
    /// Above zero for the rival.
    votes: i8,
    turns_to_trial: u8,
    /// The usual way's time, between the two turns of a trial.
    usual: Option<f32>,
}

impl Contest {
    pub(super) fn is_rivals_turn(self) -> bool {
        if self.is_timed() { self.usual.is_some() } else { self.votes > 0 }
    }

    pub(super) fn is_timed(self) -> bool {
        self.turns_to_trial == 0
    }

    /// `time` is asked only if the turn was timed.
    pub(super) fn end_turn(&mut self, rules: &Rules, time: impl FnOnce() -> f32) {
        if !self.is_timed() {
            return self.turns_to_trial -= 1;
        }
        let Some(usual) = self.usual.take() else { return self.usual = Some(time()) };
        let vote = if usual > rules.margin * time() { 1 } else { -1 };
        self.votes = (self.votes + vote).clamp(-SURE, SURE);
        self.turns_to_trial =
            if self.votes.abs() == SURE { rules.periods.0 } else { rules.periods.1 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 turns are the rival's, if that takes one unit of time.
    fn rivals_turns(contest: &mut Contest, mut usual: impl FnMut() -> f32) -> usize {
        let turn = |_: &usize| {
            let is_rivals = contest.is_rivals_turn();
            let rules = Rules { margin: 1.4, periods: (128, 4) };
            contest.end_turn(&rules, || if is_rivals { 1.0 } else { usual() });
            is_rivals
        };
        (0..1000).filter(turn).count()
    }

    #[test]
    fn nearly_all_turns_go_the_faster_way_and_follow_it_when_it_changes() {
        let mut contest = Contest::default();
        assert!(rivals_turns(&mut contest, || 0.6) < 10);
        assert!(rivals_turns(&mut contest, || 2.3) > 850);
        assert!(rivals_turns(&mut contest, || 2.3) > 990);
        assert!(rivals_turns(&mut contest, || 1.1) < 150);
    }

    #[test]
    fn one_interrupted_trial_changes_nothing() {
        let mut times = [0.6, 0.6, 90.0].into_iter();
        assert!(rivals_turns(&mut Contest::default(), || times.next().unwrap_or(0.6)) < 15);
    }
}
