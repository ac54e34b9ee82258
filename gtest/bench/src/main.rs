//! `make bench`: the same programs on rucx and on UCX, in turns, so that noise hits both alike.

mod netpipe;
mod plots;
mod probe;
mod report;
mod rig;
mod rows;
mod summary;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use gtest::{Result, Stop, ensure};

use crate::probe::Series;
use crate::report::Results;
use crate::rig::Rig;
use crate::rows::Row;

/// Compares rucx with UCX. A missed target is reported, and is not an error.
#[derive(Parser)]
struct Options {
    /// Runs only the rows whose names hold all of these words, such as `shm tag_lat`. Those in
    /// the RDMA guest run only with the word `emulated`
    words: Vec<String>,
    /// How many times each figure is taken
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// Leaves out the tables by size, which take most of the time
    #[arg(long)]
    no_sweeps: bool,
    /// The C benchmark, which `make bench-program` builds
    #[arg(long, default_value = "target/bench")]
    program: PathBuf,
    /// Its twin on the Rust API
    #[arg(long, default_value = "target/release/bench-rust")]
    rust_program: PathBuf,
    /// Where the plots by size go
    #[arg(long, default_value = "target/plots")]
    plots: PathBuf,
}

/// Each series with its sizes. Those that are compared with each other are neighbours.
fn runs(rows: &[Row]) -> Vec<(Series, Vec<usize>)> {
    let mut runs: Vec<(Series, BTreeSet<usize>)> = Vec::new();
    for probe in rows.iter().flat_map(Row::probes) {
        match runs.iter_mut().find(|(series, _)| *series == probe.series) {
            Some((_, sizes)) => _ = sizes.insert(probe.size),
            None => runs.push((probe.series, [probe.size].into())),
        }
    }
    runs.into_iter().map(|(series, sizes)| (series, Vec::from_iter(sizes))).collect()
}

fn take_rounds(rig: &Rig, rows: &[Row], rounds: u32) -> Results {
    let (mut results, mut runs) = (Results::default(), runs(rows));
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        for (series, sizes) in &runs {
            results.record(*series, sizes, || rig.sample(*series, sizes));
        }
        // Neither library always runs on the caches and clocks that the other left.
        runs.reverse();
    }
    results
}

fn compare(options: &Options) -> Result {
    let mut rows = rows::all();
    let mut names = Vec::from_iter(rows.iter().map(|row| {
        row.sweep.as_ref().map_or(row.name.clone(), |title| format!("sweep {title} SIZE"))
    }));
    names.dedup();
    rows.retain(|row| row.matches(&options.words) && !(options.no_sweeps && row.sweep.is_some()));
    ensure!(!rows.is_empty(), "no row has those words; the rows are:\n{}", names.join("\n"));

    let rig = Rig::find(&options.program, &options.rust_program)?;
    println!("{}", rig.describe()?);
    let results = take_rounds(&rig, &rows, options.rounds);
    println!("\n{}", results.report(&rows));
    plots::draw(&results, &options.plots)?;
    ensure!(!results.has_failure(), "some runs failed");
    Ok(())
}

fn main() -> ExitCode {
    match compare(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Stop::Failed(why) | Stop::NotInstalled(why) | Stop::Skipped(why)) => {
            eprintln!("rucx-bench: {why}");
            ExitCode::FAILURE
        }
    }
}
