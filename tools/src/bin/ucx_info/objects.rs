//! `-p`, `-w` and `-e`: a context, a worker and an endpoint, as a program would get them.

use std::io::Write;

use anyhow::Result;
use clap::Args;
use rucx::{Context, Features};

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "What a program would get")]
pub struct Options {
    /// A context, with the resources that the settings allow
    #[arg(short = 'p', group = "topic", requires = "features")]
    context: bool,
    /// A worker
    #[arg(short, group = "topic", requires = "features")]
    worker: bool,
    /// An endpoint from that worker to itself, with its lanes and protocols
    #[arg(short, group = "topic", requires = "features")]
    endpoint: bool,
    /// What the program uses, as letters: t tags, m active messages, s streams, r remote memory,
    /// a atomics, x exported memory, w wake-up, e error handling
    #[arg(short = 'u', value_name = "LETTERS", value_parser = features)]
    features: Option<Features>,
}

fn features(letters: &str) -> Result<Features, String> {
    let feature = |letter: char| match letter.to_ascii_lowercase() {
        't' => Ok(Features::TAG),
        'm' => Ok(Features::AM),
        's' => Ok(Features::STREAM),
        'r' => Ok(Features::RMA),
        'a' => Ok(Features::AMO32 | Features::AMO64),
        'x' => Ok(Features::EXPORTED_MEMH),
        'w' => Ok(Features::WAKEUP),
        // Every lane reports failures, so asking for that changes nothing.
        'e' => Ok(Features::empty()),
        _ => Err(format!("{letter:?} is none of t, m, s, r, a, x, w and e")),
    };
    letters.trim().chars().map(feature).collect()
}

impl Options {
    pub fn print(&self, out: &mut dyn Write) -> Result<()> {
        let needs_worker = self.worker || self.endpoint;
        let Some(features) = self.features.filter(|_| self.context || needs_worker) else {
            return Ok(());
        };
        let context = Context::new(features)?;
        if self.context {
            write!(out, "{context}")?;
        }
        if needs_worker {
            let worker = context.worker()?;
            if self.worker {
                write!(out, "{worker}")?;
            }
            if self.endpoint {
                write!(out, "{}", worker.connect(&worker.address())?)?;
            }
        }
        Ok(())
    }
}
