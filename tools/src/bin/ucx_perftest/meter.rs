//! Times iterations, and turns the times into figures.

use hdrhistogram::Histogram;
use quanta::Clock;

/// In seconds.
const REPORT_EVERY: f64 = 1.0;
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

/// All that a test has measured, on one thread or on several.
pub struct Outcome {
    /// For several threads, their mean.
    pub figures: Figures,
    pub threads: usize,
    /// Messages a second, of all the threads together.
    pub rate: f64,
    pub transports: Vec<String>,
    times: Histogram<u64>,
    /// What a tick of an iteration is worth, in seconds for one message.
    scale: f64,
}

impl Outcome {
    pub fn join(mut self, other: Self) -> Self {
        let threads = self.threads + other.threads;
        let total = |one: &Self| one.figures.overall * one.threads as f64;
        let overall = (total(&self) + total(&other)) / threads as f64;
        self.times.add(other.times).expect("the bounds are the same");
        let figures = Figures { overall, recent: overall, ..self.figures };
        Self { figures, threads, rate: self.rate + other.rate, ..self }
    }

    /// Seconds for one message.
    pub fn percentile(&self, rank: f64) -> f64 {
        self.times.value_at_percentile(rank) as f64 * self.scale
    }
}

/// A moment in a run, in the clock's own ticks.
#[derive(Clone, Copy)]
struct Mark {
    ticks: u64,
    iterations: u64,
}

pub struct Meter {
    clock: Clock,
    scale: f64,
    rank: f64,
    ticks_per_report: u64,
    times: Histogram<u64>,
    start: Mark,
    reported: Mark,
    latest: Mark,
}

impl Meter {
    /// An iteration is `hops` messages, one after another. The first meter takes a moment to make,
    /// to calibrate the clock.
    pub fn new(hops: u32, rank: f64) -> Self {
        Self::with_clock(Clock::new(), hops, rank)
    }

    fn with_clock(clock: Clock, hops: u32, rank: f64) -> Self {
        const SAMPLE: u64 = 1 << 30;
        let tick = clock.delta(0, SAMPLE).as_secs_f64() / SAMPLE as f64;
        let (scale, ticks_per_report) = (tick / f64::from(hops), (REPORT_EVERY / tick) as u64);
        let times = Histogram::new_with_max(u64::MAX, SIGNIFICANT_DIGITS).expect("valid bounds");
        let start = Mark { ticks: clock.raw(), iterations: 0 };
        Self { clock, scale, rank, ticks_per_report, times, start, reported: start, latest: start }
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
    pub fn finish(mut self, transports: impl FnOnce() -> Vec<String>) -> Outcome {
        self.latest.ticks = self.clock.raw().max(self.latest.ticks);
        if self.reported.iterations == self.latest.iterations {
            self.reported = self.start;
        }
        let (figures, transports) = (self.figures(), transports());
        let Self { times, scale, .. } = self;
        Outcome { figures, threads: 1, rate: figures.overall.recip(), transports, times, scale }
    }

    #[cold]
    fn figures(&mut self) -> Figures {
        let seconds = |ticks: u64| ticks as f64 * self.scale;
        let Mark { ticks, iterations } = self.latest;
        let mean = |from: Mark| seconds(ticks - from.ticks) / (iterations - from.iterations) as f64;
        let figures = Figures {
            iterations,
            percentile: seconds(self.times.value_at_percentile(self.rank)),
            recent: mean(self.reported),
            overall: mean(self.start),
        };
        self.reported = self.latest;
        figures
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn threads_add_their_rates_and_share_their_percentiles() {
        let thread = |usual, slowest| {
            let (clock, time) = Clock::mock();
            let mut meter = Meter::with_clock(clock, 1, 50.0);
            for microseconds in [usual; 249].into_iter().chain([slowest]) {
                time.increment(Duration::from_micros(microseconds));
                meter.lap();
            }
            meter.finish(Vec::new)
        };
        let both = thread(1, 251).join(thread(4, 4));
        let [low, middle, high] = [0.0, 99.0, 99.9].map(|rank| both.percentile(rank) * 1e6);
        let found = [low, middle, high, both.figures.overall * 1e6, both.rate / 1e6];
        for (found, expected) in found.into_iter().zip([1.0, 4.0, 251.0, 3.0, 0.75]) {
            assert!((found / expected - 1.0).abs() < 2e-3, "{found} is not {expected}");
        }
    }

    #[test]
    fn a_round_trip_counts_as_two_messages_and_each_second_gives_a_row() {
        let (clock, time) = Clock::mock();
        let mut meter = Meter::with_clock(clock, 2, 50.0);
        let rows = [200, 200, 800, 100].map(|milliseconds| {
            time.increment(Duration::from_millis(milliseconds));
            meter.lap().map(|figures| figures.iterations)
        });
        assert_eq!(rows, [None, None, Some(3), None]);
        let Figures { iterations, percentile, recent, overall } = meter.finish(Vec::new).figures;
        assert_eq!(iterations, 4);
        for (found, expected) in [(percentile, 0.1), (recent, 0.05), (overall, 0.1625)] {
            assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
        }
    }
}
