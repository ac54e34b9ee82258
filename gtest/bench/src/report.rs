//! The samples of a run, and their table.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gtest::{Result, Stop};

use crate::probe::{Cores, Probe, Sample, Series, Workload, bytes};
use crate::rows::Row;
use crate::summary::Summary;

const HEADINGS: [&str; 10] = [
    "",
    "cores",
    "unit",
    "rucx",
    "baseline",
    "ratio",
    "rounds",
    "target",
    "machine",
    "rucx's transport",
];
const LEGEND: &str = "Each figure is the median of the rounds, ± half their range. \
                      Latency is half a round trip.\n\
                      The baseline is UCX, unless the row names another. \
                      Touched messages are written and read each time.\n\
                      Rounds in which a cache line took over twice its usual best between the cores (far) are kept apart.";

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
            let lines = lines
                .iter()
                .flat_map(|row| self.views(&[row]).into_iter().map(|view| view.cells(row)));
            let lines =
                Vec::from_iter([HEADINGS.map(String::from).into()].into_iter().chain(lines));
            format!("{}\n\n{LEGEND}", align(&lines, 3..7))
        });
        let sweeps =
            (!cells.is_empty()).then(|| format!("{}\n\n{SWEEP_LEGEND}", self.sweeps(&cells)));
        Vec::from_iter(table.into_iter().chain(sweeps)).join("\n\n")
    }

    /// One for each place of the cores that gives some row a ratio, or else one of all samples.
    fn views(&self, rows: &[&Row]) -> Vec<View<'_>> {
        let has_ratio = |view: &View<'_>| rows.iter().any(|row| view.ratio(row).is_some());
        let views = Vec::from_iter(
            Cores::BOTH.map(|cores| self.view(Some(cores))).into_iter().filter(has_ratio),
        );
        if views.is_empty() { vec![self.view(None)] } else { views }
    }

    pub fn view(&self, cores: Option<Cores>) -> View<'_> {
        let by_size = self.0.values().flatten().flat_map(BTreeMap::values);
        let mut lines = Vec::from_iter(by_size.flatten().filter_map(|sample| sample.line));
        lines.sort_by(f64::total_cmp);
        // Not the very shortest, which may be a fluke.
        let near_line = lines.get(lines.len() / 10).copied().unwrap_or_default();
        View { results: self, cores, near_line }
    }

    fn sweeps(&self, rows: &[&Row]) -> String {
        let sizes = BTreeSet::from_iter(rows.iter().map(|row| row.subject.size));
        let heading =
            [String::new(), String::new()].into_iter().chain(sizes.iter().map(|size| bytes(*size)));
        let line = |sweep: &[&Row], view: View<'_>| {
            let cell = |size: &usize| {
                let row = sweep.iter().find(|row| row.subject.size == *size)?;
                let Some(ratio) = view.ratio(row) else { return Some("- ".into()) };
                let is_met = row.target.is_none_or(|target| target.is_met(ratio));
                Some(format!("{ratio:.2}{}", if is_met { ' ' } else { '!' }))
            };
            let cells = sizes.iter().map(|size| cell(size).unwrap_or_default());
            Vec::from_iter(sweep[0].sweep.clone().into_iter().chain([view.label()]).chain(cells))
        };
        let lines = rows
            .chunk_by(|a, b| a.sweep == b.sweep)
            .flat_map(|sweep| self.views(sweep).into_iter().map(|view| line(sweep, view)));
        align(&Vec::from_iter([heading.collect()].into_iter().chain(lines)), 2..usize::MAX)
    }
}

/// The samples that were taken with the cores in one place, or all of them.
#[derive(Clone, Copy)]
pub struct View<'a> {
    results: &'a Results,
    cores: Option<Cores>,
    near_line: f64,
}

impl View<'_> {
    fn label(&self) -> String {
        self.cores.map(|cores| cores.to_string()).unwrap_or_default()
    }

    /// At each size that the series has been run with.
    pub fn medians(&self, series: Series) -> Vec<(usize, f64)> {
        let sizes = self.results.0.get(&series).into_iter().flatten().flat_map(BTreeMap::keys);
        sizes.filter_map(|&size| Some((size, self.summary(series.at(size))?.median))).collect()
    }

    /// None, unless a quarter of the rounds had the cores in this place.
    fn samples(&self, probe: Probe) -> Vec<&Sample> {
        let by_size = self.results.0.get(&probe.series).and_then(|all| all.as_ref().ok());
        let all =
            by_size.and_then(|by_size| by_size.get(&probe.size)).map_or(&[][..], Vec::as_slice);
        let place = |sample: &Sample| sample.line.map(|line| Cores::of_line(line, self.near_line));
        let is_here = |sample: &&Sample| self.cores.is_none() || place(sample) == self.cores;
        let here = Vec::from_iter(all.iter().filter(is_here));
        if 4 * here.len() >= all.len() { here } else { Vec::new() }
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
        Summary::of(self.samples(probe).iter().map(|sample| sample.value))
    }

    fn figure(&self, probe: Probe) -> String {
        match (self.summary(probe), self.results.0.get(&probe.series)) {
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
        let [ours, theirs] = [row.subject, baseline].map(|probe| self.samples(probe));
        let any = ours.first().or(theirs.first());
        vec![
            row.name.clone(),
            self.label(),
            any.map(|sample| sample.unit.clone()).unwrap_or_default(),
            self.figure(row.subject),
            self.figure(baseline),
            ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default(),
            ours.len().min(theirs.len()).to_string(),
            verdict.unwrap_or_default(),
            limit.unwrap_or_default(),
            ours.first().map(|sample| sample.transport.clone()).unwrap_or_default(),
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
        record_with(results, probe, value, None);
    }

    fn record_with(results: &mut Results, probe: Probe, value: Option<f64>, line: Option<f64>) {
        let sample =
            |value| vec![Sample { value, unit: "us".into(), transport: "posix".into(), line }];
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
            results.view(None).cells(row)[3..8],
            ["0.300 ±33%", "0.200 ± 0%", "1.50", "3", "<= 0.90 MISSED"]
        );
        assert!(!results.has_failure());
    }

    #[test]
    fn only_rounds_with_the_cores_in_one_place_are_compared() {
        let (row, mut results) = (&rows::all()[0], Results::default());
        let mut take = |probe, near, far, far_rounds| {
            for round in 0..5 {
                let (value, line) = if round < far_rounds { (far, 0.29) } else { (near, 0.07) };
                record_with(&mut results, probe, Some(value), Some(line));
            }
        };
        take(row.subject, 0.1, 0.3, 3);
        take(row.baselines[0], 0.2, 0.4, 2);
        let ratios = results.views(&[row]).into_iter().map(|view| view.cells(row)[5].clone());
        assert_eq!(Vec::from_iter(ratios), ["0.50", "0.75"]);
    }

    #[test]
    fn a_failed_run_voids_the_figure_and_the_verdict() {
        let row = &rows::all()[0];
        let mut results = Results::default();
        record(&mut results, row.baselines[0], Some(0.2));
        [Some(0.1), None, Some(0.1)]
            .into_iter()
            .for_each(|one| record(&mut results, row.subject, one));
        assert_eq!(results.view(None).cells(row)[3..8], ["failed", "0.200 ± 0%", "", "0", ""]);
        assert!(results.has_failure());
    }

    #[test]
    fn the_automatic_protocol_is_held_against_the_best_forced_one() {
        let row = rows::all().into_iter().find(|row| row.baselines.len() > 2).unwrap();
        let mut results = Results::default();
        record(&mut results, row.subject, Some(3.0));
        for (baseline, time) in row.baselines.iter().zip([4.0, 2.0, 5.0, 6.0]) {
            assert_eq!(results.view(None).ratio(&row), None);
            record(&mut results, *baseline, Some(time));
        }
        assert!(results.sweeps(&[&row]).ends_with("1.50!"));
    }
}
