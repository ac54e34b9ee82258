//! The output, in UCX's layout: scripts read it by column.

use std::io::{Result, Write};

use crate::catalog::{Pattern, Test};
use crate::meter::Figures;
use crate::options::{Plan, Style};

const BOX_WIDTH: usize = 106;
const GROUPS_RULE: &str = "+--------------+--------------+------------------------------+---------------------+-----------------------+";
const COLUMNS_RULE: &str = "+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+";
const WIDTHS: [usize; 8] = [18, 10, 9, 9, 11, 10, 11, 11];
const MEBIBYTE: f64 = (1 << 20) as f64;

pub struct Report<'a> {
    pub out: &'a mut dyn Write,
    pub style: Style,
    pub test: &'static Test,
    pub plan: &'a Plan,
}

impl Report<'_> {
    /// Says what is being tested, in a box that is open at the bottom.
    pub fn describe(&mut self) -> Result<()> {
        self.rule()?;
        [
            ("API:", "protocol layer"),
            ("Test:", self.test.title),
            ("Data layout:", "(automatic)"),
            ("Send memory:", self.plan.memories.send.name()),
            ("Recv memory:", self.plan.memories.receive.name()),
            ("Message size:", &self.plan.size.to_string()),
            ("Window size:", &self.plan.window(self.test).to_string()),
        ]
        .iter()
        .try_for_each(|(label, value)| writeln!(self.out, "| {label:<13} {value:<90} |"))
    }

    pub fn rule(&mut self) -> Result<()> {
        writeln!(self.out, "+{:-<BOX_WIDTH$}+", "")
    }

    pub fn heading(&mut self) -> Result<()> {
        let Style { final_only, csv, rank, .. } = self.style;
        if csv {
            let rest = "avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr";
            return writeln!(self.out, "iterations,{rank:.1}_percentile_lat,{rest}");
        }
        let time = match self.test.pattern {
            Pattern::PingPong => " latency",
            Pattern::Stream => "overhead",
        };
        let first = if final_only { " Test" } else { "Stage" };
        writeln!(
            self.out,
            "{GROUPS_RULE}\n\
             |              |              |       {time} (usec)        \
             |   bandwidth (MB/s)  |  message rate (msg/s) |\n\
             {COLUMNS_RULE}\n\
             |    {first}     | # iterations |{rank:5.1}%ile | average | overall \
             |  average |  overall |  average  |  overall  |\n\
             {COLUMNS_RULE}"
        )
    }

    pub fn interim(&mut self, figures: Figures) -> Result<()> {
        if self.style.final_only { Ok(()) } else { self.row("[thread 0]", figures) }
    }

    pub fn last(&mut self, figures: Figures) -> Result<()> {
        self.row(if self.style.final_only { "" } else { "Final:" }, figures)
    }

    fn row(&mut self, stage: &str, figures: Figures) -> Result<()> {
        let Figures { iterations, percentile, recent, overall } = figures;
        let time = |seconds: f64| format!("{:.3}", seconds * 1e6);
        let bandwidth = |seconds| format!("{:.2}", self.plan.size as f64 / MEBIBYTE / seconds);
        let rate = |seconds: f64| format!("{:.0}", seconds.recip());
        let cells = [
            iterations.to_string(),
            time(percentile),
            time(recent),
            time(overall),
            bandwidth(recent),
            bandwidth(overall),
            rate(recent),
            rate(overall),
        ];
        if self.style.csv {
            return writeln!(self.out, "{}", cells.join(","));
        }
        let cells = cells.map(|cell| if self.style.grouped { grouped(&cell) } else { cell });
        let padded = cells.iter().zip(WIDTHS).map(|(cell, width)| format!("{cell:>width$}"));
        writeln!(self.out, "{stage:<10}{}", Vec::from_iter(padded).join(" "))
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
