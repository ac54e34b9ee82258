//! A line on the standard error that says how far a test has come.

use std::io::{self, IsTerminal, Write};

use crate::meter::Figures;
use crate::options::Style;
use crate::plan::Run;

/// Goes to the start of the line, and wipes it.
const WIPE: &str = "\r\x1b[K";

#[derive(PartialEq, Eq)]
pub enum Progress {
    Hidden,
    /// One line, which is written over.
    Terminal,
    Lines,
}

impl Progress {
    pub fn new(style: &Style) -> Self {
        let is_able = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        match io::stderr().is_terminal() && is_able {
            true if style.progress || !style.quiet => Self::Terminal,
            _ if style.progress => Self::Lines,
            _ => Self::Hidden,
        }
    }

    pub fn show(&self, names: &[String], run: &Run, figures: Option<Figures>) {
        let state = figures.map_or("starting".into(), |Figures { iterations, recent, .. }| {
            let share = 100.0 * iterations as f64 / run.iterations() as f64;
            let done = if run.iterations == Some(0) {
                iterations.to_string()
            } else {
                format!("{share:.0}%")
            };
            format!("{done} done, {:.3} usec", recent * 1e6)
        });
        let line = format!("{}: {state}", super::label(names, Some(run)));
        _ = match self {
            Self::Hidden => Ok(()),
            // A line that wraps could not be wiped.
            Self::Terminal => write!(io::stderr(), "{WIPE}{line:.79}"),
            Self::Lines => writeln!(io::stderr(), "{line}"),
        };
    }

    pub fn clear(&self) {
        if *self == Self::Terminal {
            _ = write!(io::stderr(), "{WIPE}");
        }
    }
}
