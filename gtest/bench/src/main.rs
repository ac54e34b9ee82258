//! `make bench`: the same programs on rucx and on UCX, in turns, so that noise hits both alike.

mod probe;
mod report;
mod rig;
mod rows;
mod summary;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use gtest::{Result, Stop, ensure};

use crate::report::Results;
use crate::rig::Rig;
use crate::rows::Row;

/// Compares rucx with UCX. A missed target is reported, and is not an error.
#[derive(Parser)]
struct Options {
    /// Runs only the rows whose names hold all of these words, such as `shm tag_lat`
    words: Vec<String>,
    /// How many times each figure is taken
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The C benchmark, which `make bench-program` builds
    #[arg(long, default_value = "target/bench")]
    program: PathBuf,
    /// Its twin on the Rust API
    #[arg(long, default_value = "target/release/bench-rust")]
    rust_program: PathBuf,
}

fn take_rounds(rig: &Rig, rows: &[Row], rounds: u32) -> Results {
    let mut results = Results::default();
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        let mut taken = HashSet::new();
        for row in rows {
            let mut probes = row.probes();
            // Neither library always runs on the caches and clocks that the other left.
            if round % 2 == 0 {
                probes.reverse();
            }
            for probe in probes.into_iter().filter(|&probe| taken.insert(probe)) {
                results.record(probe, || rig.sample(probe));
            }
        }
    }
    results
}

fn compare(options: &Options) -> Result {
    let mut rows = rows::all();
    let names: Vec<_> = rows.iter().map(|row| row.name.clone()).collect();
    rows.retain(|row| row.matches(&options.words));
    ensure!(!rows.is_empty(), "no row has those words; the rows are:\n{}", names.join("\n"));

    let rig = Rig::find(&options.program, &options.rust_program)?;
    println!("{}", rig.describe()?);
    let results = take_rounds(&rig, &rows, options.rounds);
    println!("\n{}", results.report(&rows));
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
