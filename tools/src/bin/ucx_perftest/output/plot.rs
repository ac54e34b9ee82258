//! `--svg`: a curve for each test, by size.

use std::collections::HashSet;

use anyhow::Result;
use tools::plot::{Curve, Panel};

use super::json::{Measured, Record};
use super::table::MEBIBYTE;

pub fn svg(records: &[Record]) -> Result<String> {
    let panel = |title: &str, unit: &str, figure| Panel {
        title: title.into(),
        unit: unit.into(),
        curves: curves(records, figure),
    };
    tools::plot::svg(&[
        panel("Time for each message", "µs", |it| it.microseconds["mean"]),
        panel("Bandwidth", "MiB/s", |it| it.bytes_per_second / MEBIBYTE),
    ])
}

fn curves(records: &[Record], figure: fn(&Measured) -> f64) -> Vec<Curve> {
    let results = || {
        records.iter().filter_map(|it| Some((&it.names, it.test.as_ref()?, it.measured.as_ref()?)))
    };
    // A batch file that gives the sizes has a name for each, which is no part of a curve's.
    let gives_sizes = |level: usize| {
        let pairs: HashSet<_> =
            results().map(|(names, test, _)| (&names[level], test.size)).collect();
        let names: HashSet<_> = pairs.iter().map(|(name, _)| name).collect();
        let sizes: HashSet<_> = pairs.iter().map(|(_, size)| size).collect();
        pairs.len() > 1 && names.len() == pairs.len() && sizes.len() == pairs.len()
    };
    let levels = records.first().map_or(0, |first| first.names.len());
    let kept = Vec::from_iter((0..levels).filter(|&level| !gives_sizes(level)));
    let mut curves: Vec<Curve> = Vec::new();
    for (names, test, measured) in results() {
        let names = Vec::from_iter(kept.iter().map(|&level| &*names[level]));
        let name = if names.is_empty() { test.test.into() } else { names.join("/") };
        let point = (test.size, figure(measured));
        match curves.iter_mut().find(|curve| curve.name == name) {
            Some(curve) => curve.points.push(point),
            None => curves.push(Curve { name, points: vec![point] }),
        }
    }
    curves.iter_mut().for_each(|curve| curve.points.sort_by_key(|(size, _)| *size));
    curves
}
