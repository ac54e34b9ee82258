//! The output in UCX's layout: scripts read it by column.

use std::borrow::Cow;
use std::io::{Result, Write};

use super::RANKS;
use crate::catalog::{Action, Pattern};
use crate::meter::{Figures, Outcome};
use crate::options::Options;
use crate::plan::{Run, Sweep};

pub const MEBIBYTE: f64 = (1 << 20) as f64;

const BOX_WIDTH: usize = 106;
const GROUPS_RULE: &str = "+--------------+--------------+------------------------------+---------------------+-----------------------+";
const COLUMNS_RULE: &str = "+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+";
const WIDTHS: &[usize] = &[18, 10, 9, 9, 11, 10, 11, 11];
/// The last row of several threads has only the overall figures.
const THREADED_WIDTHS: &[usize] = &[18, 29, 22, 23];

/// Says what is being tested, in a box that is open at the bottom.
pub fn describe(out: &mut dyn Write, run: &Run, sweep: Option<Sweep>) -> Result<()> {
    let (api, layout) = match run.is_ucp() {
        true => ("protocol layer", "(automatic)"),
        false => ("transport layer", run.layouts().send.name()),
    };
    let size = sweep.map_or(run.size().to_string(), |Sweep { from, to }| format!("{from} to {to}"));
    let (window, header) = (run.window().to_string(), run.header().to_string());
    let lines = [
        ("API:", api),
        ("Test:", run.test.title),
        ("Data layout:", layout),
        ("Send memory:", run.memories.send.name()),
        ("Recv memory:", run.memories.receive.name()),
        ("Message size:", &size),
        ("Window size:", &window),
    ];
    let has_header = run.is_ucp() && run.test.action == Action::Am;
    close_box(out)?;
    for (label, value) in
        lines.into_iter().chain(has_header.then_some(("AM header size:", &*header)))
    {
        writeln!(out, "|{:<BOX_WIDTH$}|", format!(" {label:<13} {value}"))?;
    }
    Ok(())
}

pub fn close_box(out: &mut dyn Write) -> Result<()> {
    writeln!(out, "+{:-<BOX_WIDTH$}+", "")
}

pub struct Table<'a> {
    options: &'a Options,
    /// A sweep has one row for each size.
    final_only: bool,
}

impl<'a> Table<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, final_only: options.style.final_only || options.sweep.is_some() }
    }

    /// A batch file may name the tests only later.
    pub fn heading(&self, out: &mut dyn Write, run: Option<&Run>) -> Result<()> {
        let Options { style, batches, sweep, .. } = self.options;
        let rank = style.rank;
        if style.csv {
            let files =
                batches.iter().map(|path| path.file_name().unwrap_or_default().to_string_lossy());
            let mut cells = Vec::from_iter(files.map(|name| quoted(&name).into_owned()));
            cells.extend(sweep.map(|_| "size".into()));
            cells.push(format!("iterations,{rank:.1}_percentile_lat"));
            cells.push("avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr".into());
            cells.extend(
                RANKS.iter().filter(|_| style.percentiles).map(|(name, _)| format!("{name}_lat")),
            );
            cells.extend(style.extra.then(|| "transports".into()));
            return writeln!(out, "{}", cells.join(","));
        }
        let waits = run.is_some_and(|run| run.test.pattern != Pattern::Flow);
        let time = if waits { " latency" } else { "overhead" };
        let first = match (sweep, self.final_only) {
            (Some(_), _) if batches.is_empty() => " Size",
            (_, true) => " Test",
            (_, false) => "Stage",
        };
        writeln!(
            out,
            "{GROUPS_RULE}\n\
             |              |              |       {time} (usec)        \
             |   bandwidth (MB/s)  |  message rate (msg/s) |\n\
             {COLUMNS_RULE}\n\
             |    {first}     | # iterations |{rank:5.1}%ile | average | overall \
             |  average |  overall |  average  |  overall  |\n\
             {COLUMNS_RULE}"
        )
    }

    /// A rule with the test's names in it.
    pub fn begin_test(&self, out: &mut dyn Write, names: &[String]) -> Result<()> {
        if names.is_empty() || self.final_only || self.options.style.csv {
            return Ok(());
        }
        let name = names.join("/");
        let rest = COLUMNS_RULE.get(1 + name.chars().count()..).unwrap_or_default();
        writeln!(out, "+{name}{rest}")
    }

    pub fn interim(
        &self,
        out: &mut dyn Write,
        names: &[String],
        run: &Run,
        thread: usize,
        figures: Figures,
    ) -> Result<()> {
        if self.final_only {
            return Ok(());
        }
        writeln!(
            out,
            "{}",
            self.row(names, &format!("[thread {thread}]"), cells(run, figures), WIDTHS)
        )
    }

    pub fn last(
        &self,
        out: &mut dyn Write,
        names: &[String],
        run: &Run,
        outcome: &Outcome,
    ) -> Result<()> {
        let (Options { style, sweep, .. }, Outcome { figures, rate, .. }) = (self.options, outcome);
        let names =
            Vec::from_iter(names.iter().cloned().chain(sweep.map(|_| run.size().to_string())));
        let stage = match (self.final_only, sweep) {
            (false, _) => "Final:".into(),
            (true, None) => format!("{}{:10}", names.join("/"), ""),
            (true, Some(_)) => names.join("/"),
        };
        let mut row = if outcome.threads == 1 {
            self.row(&names, &stage, cells(run, *figures), WIDTHS)
        } else {
            let totals = [time(figures.overall), bandwidth(run, *rate), format!("{rate:.0}")];
            let cells = [figures.iterations.to_string()].into_iter().chain(totals).collect();
            self.row(&names, &stage, cells, THREADED_WIDTHS)
        };
        let ranks = RANKS.iter().filter(|_| style.percentiles);
        let percentiles = ranks.map(|&(name, rank)| (name, time(outcome.percentile(rank))));
        let transports = style.extra.then(|| outcome.transports.join(" "));
        if style.csv {
            row.extend(percentiles.map(|(_, time)| format!(",{time}")));
            row.extend(transports.map(|names| format!(",{}", quoted(&names))));
        } else {
            row.extend(transports.map(|names| format!("  {names}")));
            row.extend(style.percentiles.then(|| format!("\n{:>28}", "usec:")));
            row.extend(percentiles.map(|(name, time)| format!("  {name} {time}")));
        }
        writeln!(out, "{row}")
    }

    fn row(
        &self,
        names: &[String],
        stage: &str,
        mut cells: Vec<String>,
        widths: &[usize],
    ) -> String {
        let style = &self.options.style;
        if style.csv {
            cells[0] = format!("{:>4}", cells[0]);
            let names = names.iter().map(|name| quoted(name).into_owned());
            return Vec::from_iter(names.chain(cells)).join(",");
        }
        let cells = cells.into_iter().map(|cell| if style.grouped { grouped(&cell) } else { cell });
        let padded = cells.zip(widths).map(|(cell, &width)| format!("{cell:>width$}"));
        format!("{stage:<10}{}", Vec::from_iter(padded).join(" "))
    }
}

fn cells(run: &Run, Figures { iterations, percentile, recent, overall }: Figures) -> Vec<String> {
    let rates = [recent.recip(), overall.recip()];
    let mut cells = vec![iterations.to_string()];
    cells.extend([percentile, recent, overall].map(time));
    cells.extend(rates.map(|rate| bandwidth(run, rate)));
    cells.extend(rates.map(|rate| format!("{rate:.0}")));
    cells
}

fn time(seconds: f64) -> String {
    format!("{:.3}", seconds * 1e6)
}

fn bandwidth(run: &Run, rate: f64) -> String {
    format!("{:.2}", run.size() as f64 * rate / MEBIBYTE)
}

/// A cell of CSV, which a spreadsheet does not take for a formula either.
fn quoted(text: &str) -> Cow<'_, str> {
    let guard = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    match text.contains([',', '"', '\n', '\r']) || !guard.is_empty() {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")).into(),
        false => text.into(),
    }
}

/// Puts commas between the thousands.
fn grouped(number: &str) -> String {
    let mut text = number.to_owned();
    let point = number.find('.').unwrap_or(number.len());
    (1..=point).rev().step_by(3).skip(1).for_each(|place| text.insert(place, ','));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_thousands_are_grouped() {
        let numbers = ["0.0351", "999", "1000", "123456.78", "1234567"];
        assert_eq!(numbers.map(grouped), ["0.0351", "999", "1,000", "123,456.78", "1,234,567"]);
    }
}
