//! A profile as text: totals by location, and each thread's log.

use std::cmp::Reverse;
use std::io::{Result, Write};

use clap::ValueEnum;
use ucs::profile::{Kind, Location, Modes, Profile, Thread, Total};

use crate::spans::{self, Span};

/// Deeper scopes are indented no further.
const MAX_INDENT: usize = 32;

#[derive(Clone, Copy, ValueEnum)]
pub enum Unit {
    Sec,
    Msec,
    Usec,
    Nsec,
}

struct Printer<'a> {
    out: &'a mut dyn Write,
    profile: &'a Profile,
    unit: &'static str,
    per_second: f64,
    decimals: usize,
}

pub fn print(out: &mut dyn Write, profile: &Profile, unit: Unit, with_log: bool) -> Result<()> {
    let (unit, per_second, decimals) = match unit {
        Unit::Sec => ("sec", 1.0, 9),
        Unit::Msec => ("msec", 1e3, 6),
        Unit::Usec => ("usec", 1e6, 3),
        Unit::Nsec => ("nsec", 1e9, 0),
    };
    let mut printer = Printer { out, profile, unit, per_second, decimals };
    printer.heading()?;
    printer.totals()?;
    if with_log && profile.modes.contains(Modes::LOG) {
        profile.threads.iter().try_for_each(|thread| printer.log(thread))?;
    }
    Ok(())
}

impl Printer<'_> {
    fn time(&self, ticks: u64, calls: u64) -> String {
        let time = spans::seconds(self.profile, ticks) * self.per_second / calls as f64;
        format!("{time:.*}", self.decimals)
    }

    fn heading(&mut self) -> Result<()> {
        let Profile { host, pid, command, settings, threads, .. } = self.profile;
        let threads = Vec::from_iter(threads.iter().map(|thread| thread.id.to_string()));
        for (label, text) in [
            ("host", host.as_str()),
            ("command", command),
            ("pid", &pid.to_string()),
            ("env", settings),
            ("threads", &threads.join(" ")),
            ("units", self.unit),
        ] {
            writeln!(self.out, "   {label:<8}: {}", printable(text))?;
        }
        writeln!(self.out)
    }

    fn totals(&mut self) -> Result<()> {
        if !self.profile.modes.contains(Modes::ACCUMULATE) {
            writeln!(self.out, "These totals cover only what the log still holds.")?;
        }
        let mut rows = Vec::from_iter(self.profile.locations.iter().zip(totals(self.profile)));
        rows.retain(|(location, total)| location.kind != Kind::ScopeBegin && total.count > 0);
        rows.sort_by_key(|(_, total)| Reverse((total.time, total.count)));
        let row = |[name, average, total, count, place]: [String; 5]| {
            format!("{name:<32} {average:>14} {total:>16} {count:>12}  {place}")
        };
        let titles = ["NAME", "AVG", "TOTAL", "COUNT", "PLACE"].map(String::from);
        writeln!(self.out, "{}", row(titles))?;
        for (location, Total { time, count }) in rows {
            let is_timed = location.kind == Kind::ScopeEnd;
            let [average, total] =
                [count, 1].map(|calls| if is_timed { self.time(time, calls) } else { "-".into() });
            let cells =
                [printable(&location.name), average, total, count.to_string(), place(location)];
            writeln!(self.out, "{}", row(cells))?;
        }
        writeln!(self.out)
    }

    fn log(&mut self, thread: &Thread) -> Result<()> {
        writeln!(self.out, "Thread {}\n{:>16} {:>16}  NAME", thread.id, "START", "DURATION")?;
        let origin = spans::start(self.profile);
        for Span { location, start, ticks, depth, calls, request } in
            spans::of(self.profile, thread)
        {
            let start = self.time(start.saturating_sub(origin), 1);
            let duration = ticks.map_or("-".into(), |ticks| self.time(ticks, 1));
            let name = printable(&self.profile.locations[location].name);
            let indent = 2 * depth.min(MAX_INDENT);
            write!(self.out, "{start:>16} {duration:>16}  {:indent$}{name}", "")?;
            match request {
                Some(address) => writeln!(self.out, " (request {address:#x})")?,
                None if calls > 1 => writeln!(self.out, " ({calls} calls)")?,
                None => writeln!(self.out)?,
            }
        }
        writeln!(self.out)
    }
}

/// For each location, over all threads.
fn totals(profile: &Profile) -> Vec<Total> {
    let mut sums = vec![Total::default(); profile.locations.len()];
    let mut add = |location: usize, Total { time, count }| {
        let sum = &mut sums[location];
        *sum =
            Total { time: sum.time.saturating_add(time), count: sum.count.saturating_add(count) };
    };
    for thread in &profile.threads {
        if profile.modes.contains(Modes::ACCUMULATE) {
            thread.totals.iter().enumerate().for_each(|(location, &total)| add(location, total));
        } else {
            for Span { location, ticks, calls, .. } in spans::of(profile, thread) {
                add(location, Total { time: ticks.unwrap_or(0), count: calls });
            }
        }
    }
    sums
}

fn place(Location { file, line, .. }: &Location) -> String {
    format!("{}:{line}", printable(file))
}

/// A file's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
