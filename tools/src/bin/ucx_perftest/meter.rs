//! Times iterations, and turns the times into figures.

use std::time::Duration;

use hdrhistogram::Histogram;
use quanta::Clock;

const REPORT_EVERY: Duration = Duration::from_secs(1);
const SIGNIFICANT_DIGITS: u8 = 3;

/// One row of results. Times are seconds for one message.
#[derive(Clone, Copy)]
pub struct Figures {
    pub iterations: u64,
    pub percentile: f64,
    /// Since the row before.
    pub recent: f64,
    pub overall: f64,
}

/// A moment in a run, in the clock's own ticks.
#[derive(Clone, Copy)]
struct Mark {
    ticks: u64,
    iterations: u64,
}

pub struct Meter {
    clock: Clock,
    /// How many messages follow one another in an iteration.
    hops: u32,
    rank: f64,
    ticks_per_report: u64,
    times: Histogram<u64>,
    start: Mark,
    reported: Mark,
    latest: Mark,
}

impl Meter {
    /// Making one takes a moment, to calibrate the clock.
    pub fn new(hops: u32, rank: f64) -> Self {
        Self::with_clock(Clock::new(), hops, rank)
    }

    fn with_clock(clock: Clock, hops: u32, rank: f64) -> Self {
        const SAMPLE: u64 = 1 << 30;
        let reports = clock.delta(0, SAMPLE).div_duration_f64(REPORT_EVERY);
        let ticks_per_report = (SAMPLE as f64 / reports) as u64;
        let times = Histogram::new_with_max(u64::MAX, SIGNIFICANT_DIGITS).expect("valid bounds");
        let start = Mark { ticks: clock.raw(), iterations: 0 };
        Self { clock, hops, rank, ticks_per_report, times, start, reported: start, latest: start }
    }

    /// Forgets all that has been measured.
    pub fn restart(&mut self) {
        self.times.reset();
        self.start = Mark { ticks: self.clock.raw(), iterations: 0 };
        (self.reported, self.latest) = (self.start, self.start);
    }

    /// Ends an iteration. Gives figures once a second.
    #[inline]
    pub fn lap(&mut self) -> Option<Figures> {
        let ticks = self.clock.raw().max(self.latest.ticks);
        self.times.saturating_record(ticks - self.latest.ticks);
        self.latest = Mark { ticks, iterations: self.latest.iterations + 1 };
        (ticks - self.reported.ticks >= self.ticks_per_report).then(|| self.figures())
    }

    /// Ends the run, whose last operations may have completed after the last lap.
    pub fn finish(&mut self) -> Figures {
        self.latest.ticks = self.clock.raw();
        if self.reported.iterations == self.latest.iterations {
            self.reported = self.start;
        }
        self.figures()
    }

    #[cold]
    fn figures(&mut self) -> Figures {
        let seconds = |from, to| self.clock.delta(from, to).as_secs_f64() / f64::from(self.hops);
        let Mark { ticks, iterations } = self.latest;
        let mean = |from: Mark| seconds(from.ticks, ticks) / (iterations - from.iterations) as f64;
        let figures = Figures {
            iterations,
            percentile: seconds(0, self.times.value_at_percentile(self.rank)),
            recent: mean(self.reported),
            overall: mean(self.start),
        };
        self.reported = self.latest;
        figures
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_trip_counts_as_two_messages_and_each_second_gives_a_row() {
        let (clock, time) = Clock::mock();
        let mut meter = Meter::with_clock(clock, 2, 50.0);
        let rows = [200, 200, 800, 100].map(|milliseconds| {
            time.increment(Duration::from_millis(milliseconds));
            meter.lap().map(|figures| figures.iterations)
        });
        assert_eq!(rows, [None, None, Some(3), None]);
        let Figures { iterations, percentile, recent, overall } = meter.finish();
        assert_eq!(iterations, 4);
        for (found, expected) in [(percentile, 0.1), (recent, 0.05), (overall, 0.1625)] {
            assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
        }
    }
}
