//! The samples of a run, and their table.

use std::collections::HashMap;

use gtest::{Result, Stop};

use crate::probe::{Probe, Sample, Workload};
use crate::rows::Row;
use crate::summary::Summary;

const HEADINGS: [&str; 8] =
    ["", "unit", "rucx", "baseline", "ratio", "target", "machine", "rucx's transport"];
const FIGURE_COLUMNS: std::ops::RangeInclusive<usize> = 2..=4;
const LEGEND: &str = "Each figure is the median of the rounds, ± half their range. \
                      Latency is half a round trip.\n\
                      The baseline is UCX, unless the row names another. \
                      Touched messages are written and read each time.";

/// The samples of each probe, or why it has none.
#[derive(Default)]
pub struct Results(HashMap<Probe, Result<Vec<Sample>>>);

impl Results {
    /// Takes one more sample, unless the probe has failed before. A failure is shown at once.
    pub fn record(&mut self, probe: Probe, sample: impl FnOnce() -> Result<Sample>) {
        let entry = self.0.entry(probe).or_insert_with(|| Ok(Vec::new()));
        let Ok(samples) = entry else { return };
        match sample() {
            Ok(sample) => samples.push(sample),
            Err(stop) => {
                let (Stop::Failed(why) | Stop::NotInstalled(why) | Stop::Skipped(why)) = &stop;
                eprintln!("{probe} on {:?}: {why}", probe.library);
                *entry = Err(stop);
            }
        }
    }

    pub fn has_failure(&self) -> bool {
        self.0.values().any(|samples| matches!(samples, Err(Stop::Failed(_))))
    }

    pub fn report(&self, rows: &[Row]) -> String {
        let lines = rows.iter().map(|row| self.cells(row));
        let lines: Vec<_> = [HEADINGS.map(String::from)].into_iter().chain(lines).collect();
        format!("{}\n\n{LEGEND}", align(&lines))
    }

    fn samples(&self, probe: Probe) -> impl Iterator<Item = &Sample> {
        self.0.get(&probe).into_iter().flatten().flatten()
    }

    fn summary(&self, probe: Probe) -> Option<Summary> {
        Summary::of(self.samples(probe).map(|sample| sample.value))
    }

    fn figure(&self, probe: Probe) -> String {
        match (self.summary(probe), self.0.get(&probe)) {
            (Some(summary), _) => summary.to_string(),
            (None, Some(Err(Stop::Failed(_)))) => "failed".into(),
            (None, _) => "skipped".into(),
        }
    }

    fn cells(&self, row: &Row) -> [String; HEADINGS.len()] {
        let medians = self.summary(row.subject).zip(self.summary(row.baseline));
        let ratio = medians.map(|(subject, baseline)| subject.median / baseline.median);
        let verdict = row.target.zip(ratio).map(|(target, ratio)| {
            format!("{target} {}", if target.is_met(ratio) { "met" } else { "MISSED" })
        });
        let limit = row.limit.map(|probe| match probe.workload {
            Workload::C { test, .. } => format!("{test} {}", self.figure(probe)),
            _ => self.figure(probe),
        });
        let any = self.samples(row.subject).chain(self.samples(row.baseline)).next();
        let ours = self.samples(row.subject).next();
        [
            row.name.clone(),
            any.map(|sample| sample.unit.clone()).unwrap_or_default(),
            self.figure(row.subject),
            self.figure(row.baseline),
            ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default(),
            verdict.unwrap_or_default(),
            limit.unwrap_or_default(),
            ours.map(|sample| sample.transport.clone()).unwrap_or_default(),
        ]
    }
}

fn align<const COLUMNS: usize>(lines: &[[String; COLUMNS]]) -> String {
    let pad = |(column, cell): (usize, &String)| {
        let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        if FIGURE_COLUMNS.contains(&column) {
            format!("{cell:>width$}  ")
        } else {
            format!("{cell:<width$}  ")
        }
    };
    let line = |cells: &[String; COLUMNS]| cells.iter().enumerate().map(pad).collect::<String>();
    lines.iter().map(|cells| line(cells).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows;

    fn microseconds(value: f64) -> impl FnOnce() -> Result<Sample> {
        move || Ok(Sample { value, unit: "us".into(), transport: "posix/memory".into() })
    }

    #[test]
    fn a_slower_median_misses_its_target_without_failing() {
        let row = &rows::all()[0];
        let mut results = Results::default();
        for (ours, theirs) in [(0.1, 0.2), (0.3, 0.2), (0.3, 0.2)] {
            results.record(row.subject, microseconds(ours));
            results.record(row.baseline, microseconds(theirs));
        }
        assert_eq!(
            results.cells(row)[2..6],
            ["0.300 ±33%", "0.200 ± 0%", "1.50", "<= 1.00 MISSED"]
        );
        assert!(!results.has_failure());
    }

    #[test]
    fn a_failed_run_voids_the_figure_and_the_verdict() {
        let row = &rows::all()[0];
        let mut results = Results::default();
        results.record(row.baseline, microseconds(0.2));
        results.record(row.subject, microseconds(0.1));
        results.record(row.subject, || Err(Stop::Failed("corrupt".into())));
        results.record(row.subject, microseconds(0.1));
        assert_eq!(results.cells(row)[2..6], ["failed", "0.200 ± 0%", "", ""]);
        assert!(results.has_failure());
    }
}
