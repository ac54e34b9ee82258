//! The samples of a run, and their table.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gtest::{Result, Stop};

use crate::probe::{Probe, Sample, Series, Workload, bytes};
use crate::rows::Row;
use crate::summary::Summary;

const HEADINGS: [&str; 8] =
    ["", "unit", "rucx", "baseline", "ratio", "target", "machine", "rucx's transport"];
const LEGEND: &str = "Each figure is the median of the rounds, ± half their range. \
                      Latency is half a round trip.\n\
                      The baseline is UCX, unless the row names another. \
                      Touched messages are written and read each time.";

const SWEEP_LEGEND: &str = "Ratios by size: of time, where less is better, and in lines with _bw of \
                            bandwidth. ! marks a missed target.";

/// The samples of each series by size, or why it has none.
#[derive(Default)]
pub struct Results(HashMap<Series, Result<BTreeMap<usize, Vec<Sample>>>>);

impl Results {
    /// Takes one more sample of each size, unless the series has failed before. A failure is shown
    /// at once.
    pub fn record(
        &mut self,
        series: Series,
        sizes: &[usize],
        run: impl FnOnce() -> Result<Vec<Sample>>,
    ) {
        let entry = self.0.entry(series).or_insert_with(|| Ok(BTreeMap::new()));
        let Ok(by_size) = entry else { return };
        match run() {
            Ok(samples) => {
                for (size, sample) in sizes.iter().zip(samples) {
                    by_size.entry(*size).or_default().push(sample);
                }
            }
            Err(stop) => {
                let (Stop::Failed(why) | Stop::NotInstalled(why) | Stop::Skipped(why)) = &stop;
                eprintln!("{series} on {}: {why}", series.library);
                *entry = Err(stop);
            }
        }
    }

    pub fn has_failure(&self) -> bool {
        self.0.values().any(|samples| matches!(samples, Err(Stop::Failed(_))))
    }

    pub fn report(&self, rows: &[Row]) -> String {
        let (cells, lines): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.sweep.is_some());
        let table = (!lines.is_empty()).then(|| {
            let lines = lines.iter().map(|row| self.cells(row));
            let lines =
                Vec::from_iter([HEADINGS.map(String::from).into()].into_iter().chain(lines));
            format!("{}\n\n{LEGEND}", align(&lines, 2..5))
        });
        let sweeps =
            (!cells.is_empty()).then(|| format!("{}\n\n{SWEEP_LEGEND}", self.sweeps(&cells)));
        Vec::from_iter(table.into_iter().chain(sweeps)).join("\n\n")
    }

    fn sweeps(&self, rows: &[&Row]) -> String {
        let sizes = BTreeSet::from_iter(rows.iter().map(|row| row.subject.size));
        let heading = [String::new()].into_iter().chain(sizes.iter().map(|size| bytes(*size)));
        let line = |sweep: &[&Row]| {
            let cell = |size: &usize| {
                let row = sweep.iter().find(|row| row.subject.size == *size)?;
                let Some(ratio) = self.ratio(row) else { return Some("- ".into()) };
                let is_met = row.target.is_none_or(|target| target.is_met(ratio));
                Some(format!("{ratio:.2}{}", if is_met { ' ' } else { '!' }))
            };
            let cells = sizes.iter().map(|size| cell(size).unwrap_or_default());
            Vec::from_iter(sweep[0].sweep.clone().into_iter().chain(cells))
        };
        let lines = rows.chunk_by(|a, b| a.sweep == b.sweep).map(line);
        align(&Vec::from_iter([heading.collect()].into_iter().chain(lines)), 1..usize::MAX)
    }

    /// At each size that the series has been run with.
    pub fn medians(&self, series: Series) -> Vec<(usize, f64)> {
        let sizes = self.0.get(&series).into_iter().flatten().flat_map(BTreeMap::keys);
        sizes.filter_map(|&size| Some((size, self.summary(series.at(size))?.median))).collect()
    }

    fn samples(&self, probe: Probe) -> impl Iterator<Item = &Sample> {
        let by_size = self.0.get(&probe.series).into_iter().flatten();
        by_size.filter_map(move |by_size| by_size.get(&probe.size)).flatten()
    }

    /// The best of the row's baselines. One with no figure leaves that open, and so wins.
    fn baseline(&self, row: &Row) -> Probe {
        let sign = if row.subject.series.more_is_better() { -1.0 } else { 1.0 };
        let badness = |probe| self.summary(probe).map_or(f64::MIN, |one| sign * one.median);
        let best = row.baselines.iter().min_by(|a, b| badness(**a).total_cmp(&badness(**b)));
        *best.expect("a row has a baseline")
    }

    fn ratio(&self, row: &Row) -> Option<f64> {
        Some(self.summary(row.subject)?.median / self.summary(self.baseline(row))?.median)
    }

    fn summary(&self, probe: Probe) -> Option<Summary> {
        Summary::of(self.samples(probe).map(|sample| sample.value))
    }

    fn figure(&self, probe: Probe) -> String {
        match (self.summary(probe), self.0.get(&probe.series)) {
            (Some(summary), _) => summary.to_string(),
            (None, Some(Err(Stop::Failed(_)))) => "failed".into(),
            (None, _) => "skipped".into(),
        }
    }

    fn cells(&self, row: &Row) -> Vec<String> {
        let (baseline, ratio) = (self.baseline(row), self.ratio(row));
        let verdict = row.target.zip(ratio).map(|(target, ratio)| {
            format!("{target} {}", if target.is_met(ratio) { "met" } else { "MISSED" })
        });
        let limit = row.limit.map(|probe| match probe.series.workload {
            Workload::C(test) => format!("{test} {}", self.figure(probe)),
            _ => self.figure(probe),
        });
        let any = self.samples(row.subject).chain(self.samples(baseline)).next();
        let ours = self.samples(row.subject).next();
        vec![
            row.name.clone(),
            any.map(|sample| sample.unit.clone()).unwrap_or_default(),
            self.figure(row.subject),
            self.figure(baseline),
            ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default(),
            verdict.unwrap_or_default(),
            limit.unwrap_or_default(),
            ours.map(|sample| sample.transport.clone()).unwrap_or_default(),
        ]
    }
}

fn align(lines: &[Vec<String>], figures: std::ops::Range<usize>) -> String {
    let pad = |(column, cell): (usize, &String)| {
        let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        if figures.contains(&column) {
            format!("{cell:>width$}  ")
        } else {
            format!("{cell:<width$}  ")
        }
    };
    let line = |cells: &Vec<String>| cells.iter().enumerate().map(pad).collect::<String>();
    lines.iter().map(|cells| line(cells).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows;

    fn record(results: &mut Results, probe: Probe, value: Option<f64>) {
        let sample = |value| vec![Sample { value, unit: "us".into(), transport: "posix".into() }];
        let run = || value.map(sample).ok_or(Stop::Failed("corrupt".into()));
        results.record(probe.series, &[probe.size], run);
    }

    #[test]
    fn a_slower_median_misses_its_target_without_failing() {
        let row = &rows::all()[0];
        let mut results = Results::default();
        for (ours, theirs) in [(0.1, 0.2), (0.3, 0.2), (0.3, 0.2)] {
            record(&mut results, row.subject, Some(ours));
            record(&mut results, row.baselines[0], Some(theirs));
        }
        assert_eq!(
            results.cells(row)[2..6],
            ["0.300 ±33%", "0.200 ± 0%", "1.50", "<= 0.90 MISSED"]
        );
        assert!(!results.has_failure());
    }

    #[test]
    fn a_failed_run_voids_the_figure_and_the_verdict() {
        let row = &rows::all()[0];
        let mut results = Results::default();
        record(&mut results, row.baselines[0], Some(0.2));
        [Some(0.1), None, Some(0.1)]
            .into_iter()
            .for_each(|one| record(&mut results, row.subject, one));
        assert_eq!(results.cells(row)[2..6], ["failed", "0.200 ± 0%", "", ""]);
        assert!(results.has_failure());
    }

    #[test]
    fn the_automatic_protocol_is_held_against_the_best_forced_one() {
        let row = rows::all().into_iter().find(|row| row.baselines.len() > 2).unwrap();
        let mut results = Results::default();
        record(&mut results, row.subject, Some(3.0));
        for (baseline, time) in row.baselines.iter().zip([4.0, 2.0, 5.0, 6.0]) {
            assert_eq!(results.ratio(&row), None);
            record(&mut results, *baseline, Some(time));
        }
        assert!(results.sweeps(&[&row]).ends_with("1.50!"));
    }
}
