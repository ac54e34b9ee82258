//! `--json`. `docs/perftest.md` describes the format.

use std::collections::BTreeMap;

use anyhow::{Error, Result};
use serde::Serialize;

use super::RANKS;
use crate::meter::Outcome;
use crate::plan::Run;

/// Raised when a field goes or changes its meaning.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    format_version: u32,
    rucx_version: &'static str,
    host: String,
    results: &'a [Record],
}

#[derive(Serialize)]
pub struct Record {
    pub names: Vec<String>,
    #[serde(flatten)]
    pub test: Option<Test>,
    #[serde(flatten)]
    pub measured: Option<Measured>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
pub struct Test {
    pub test: &'static str,
    pub size: usize,
    window: usize,
    threads: usize,
    layouts: [&'static str; 2],
    memories: [&'static str; 2],
}

#[derive(Serialize)]
pub struct Measured {
    transports: Vec<String>,
    iterations: u64,
    verified: bool,
    pub microseconds: BTreeMap<&'static str, f64>,
    pub bytes_per_second: f64,
    messages_per_second: f64,
}

impl Test {
    fn of(run: &Run) -> Self {
        let (layouts, memories) = (run.layouts(), run.memories);
        Self {
            test: run.test.name,
            size: run.size(),
            window: run.window(),
            threads: run.thread_count(),
            layouts: [layouts.send.name(), layouts.receive.name()],
            memories: [memories.send.name(), memories.receive.name()],
        }
    }
}

impl Record {
    pub fn success(names: &[String], run: &Run, outcome: &Outcome) -> Self {
        let percentiles = RANKS.map(|(name, rank)| (name, outcome.percentile(rank)));
        let times = percentiles.into_iter().chain([("mean", outcome.figures.overall)]);
        let measured = Measured {
            transports: outcome.transports.clone(),
            iterations: outcome.figures.iterations,
            verified: run.verify,
            microseconds: times.map(|(name, seconds)| (name, seconds * 1e6)).collect(),
            bytes_per_second: outcome.rate * run.size() as f64,
            messages_per_second: outcome.rate,
        };
        Self {
            names: names.into(),
            test: Some(Test::of(run)),
            measured: Some(measured),
            error: None,
        }
    }

    pub fn failure(names: &[String], run: Option<&Run>, error: &Error) -> Self {
        let error = Some(format!("{error:#}"));
        Self { names: names.into(), test: run.map(Test::of), measured: None, error }
    }
}

pub fn text(results: &[Record]) -> Result<String> {
    let (rucx_version, host) = (env!("CARGO_PKG_VERSION"), ucs::system::host_name());
    let document = Document { format_version: FORMAT_VERSION, rucx_version, host, results };
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}
