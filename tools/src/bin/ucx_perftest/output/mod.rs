//! All that a client says: the table as it goes, notes and progress beside it, and files at the end.

mod destination;
mod json;
mod plot;
mod progress;
pub mod table;

use std::collections::HashSet;
use std::io::{self, Write};

use anyhow::{Error, Result, ensure};

pub use self::destination::Destination;
use self::json::Record;
use self::progress::Progress;
use self::table::Table;
use crate::meter::{Figures, Outcome};
use crate::options::Options;
use crate::plan::Run;

/// Of `--percentiles` and `--json`.
const RANKS: [(&str, f64); 6] =
    [("min", 0.0), ("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)];

pub struct Report<'a> {
    options: &'a Options,
    out: &'a mut dyn Write,
    /// `None` if a file has taken the standard output.
    table: Option<Table<'a>>,
    json: Option<Destination>,
    svg: Option<Destination>,
    progress: Progress,
    records: Vec<Record>,
    noted: HashSet<String>,
}

impl<'a> Report<'a> {
    pub fn new(options: &'a Options, out: &'a mut dyn Write) -> Result<Self> {
        let style = &options.style;
        let places = [&style.json, &style.svg].map(|path| std::path::absolute(path.as_ref()?).ok());
        let is_one_file = places[0].is_some() && places[0] == places[1];
        ensure!(!is_one_file, "--json and --svg name the same file");
        let [json, svg] = [&style.json, &style.svg]
            .map(|path| path.as_ref().map(|path| Destination::new(path, style.force)).transpose());
        let (json, svg) = (json?, svg?);
        let is_taken = json.iter().chain(&svg).any(Destination::is_output);
        let table = (!is_taken).then(|| Table::new(options));
        let (progress, records, noted) = (Progress::new(style), Vec::new(), HashSet::new());
        Ok(Self { options, out, table, json, svg, progress, records, noted })
    }

    /// Prints the table's heading, below a description of the test if `describes`.
    pub fn begin(&mut self, describes: bool) -> io::Result<()> {
        let Some(table) = &self.table else { return Ok(()) };
        let run = self.options.plan.clone().into_run().ok();
        if let Some(run) = run.as_ref().filter(|_| describes) {
            table::describe(self.out, run, self.options.sweep)?;
        }
        table.heading(self.out, run.as_ref())
    }

    pub fn begin_test(&mut self, names: &[String], run: &Run) -> io::Result<()> {
        for note in run.notes() {
            if self.noted.insert(note.clone()) {
                self.tell(&format!("note: {note}"));
            }
        }
        if let Some(table) = &self.table {
            table.begin_test(self.out, names)?;
        }
        self.progress.show(names, run, None);
        Ok(())
    }

    pub fn interim(
        &mut self,
        names: &[String],
        run: &Run,
        thread: usize,
        figures: Figures,
    ) -> io::Result<()> {
        self.progress.clear();
        if let Some(table) = &self.table {
            table.interim(self.out, names, run, thread, figures)?;
        }
        self.progress.show(names, run, Some(figures));
        Ok(())
    }

    pub fn succeed(&mut self, names: &[String], run: &Run, outcome: &Outcome) -> io::Result<()> {
        self.progress.clear();
        self.records.push(Record::success(names, run, outcome));
        self.table.as_ref().map_or(Ok(()), |table| table.last(self.out, names, run, outcome))
    }

    pub fn fail(&mut self, names: &[String], run: Option<&Run>, error: &Error) {
        self.progress.clear();
        self.records.push(Record::failure(names, run, error));
    }

    /// A line on the standard error.
    pub fn tell(&self, text: &str) {
        if !self.options.style.quiet {
            _ = writeln!(io::stderr(), "ucx_perftest: {text}");
        }
    }

    /// Writes the files, with as many results as there are.
    pub fn end(self) -> Result<()> {
        if let Some(json) = self.json {
            json.write(self.out, &json::text(&self.records)?)?;
        }
        self.svg.map_or(Ok(()), |svg| svg.write(self.out, &plot::svg(&self.records)?))
    }
}

/// What messages call a test.
pub fn label(names: &[String], run: Option<&Run>) -> String {
    let test = run.map(|run| format!("{} of {} bytes", run.test.name, run.size()));
    let names = (!names.is_empty()).then(|| names.join("/"));
    Vec::from_iter(names.into_iter().chain(test)).join(", ")
}
