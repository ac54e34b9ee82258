//! `ucx_read_profile`: shows the timings that a process recorded.

mod spans;
mod table;
mod trace;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ucs::profile::{Modes, Profile};

use crate::table::Unit;

/// Shows the timings that a process recorded.
///
/// A process records them when UCX_PROFILE_MODE is accum (totals), log (the latest calls) or both,
/// in a rucx that was built with PROFILE=prof or PROFILE=devel. UCX's profiles can be read too.
#[derive(Parser)]
#[command(name = "ucx_read_profile", args_override_self = true, arg_required_else_help = true)]
struct Options {
    /// Accepted for UCX's sake: the output is always plain text
    #[arg(short)]
    raw: bool,
    /// The threads to show, counted from 1, such as 1,3
    #[arg(short = 'T', value_name = "THREADS", default_value = "all", value_parser = parse_threads)]
    threads: Threads,
    /// The unit of time
    #[arg(short = 't', default_value = "usec", ignore_case = true)]
    unit: Unit,
    /// Print only the totals, and not the log
    #[arg(short, long, conflicts_with = "trace")]
    summary: bool,
    /// Instead, write the logs of all the files as one JSON trace for Perfetto; - is standard output
    #[arg(long, value_name = "OUTPUT")]
    trace: Option<PathBuf>,
    /// The profiles, such as one from each rank
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// `None` is all of them.
#[derive(Clone)]
struct Threads(Option<Vec<NonZeroUsize>>);

fn parse_threads(text: &str) -> Result<Threads, &'static str> {
    if text.trim().eq_ignore_ascii_case("all") {
        return Ok(Threads(None));
    }
    let numbers = text.split(',').map(|number| number.trim().parse()).collect::<Result<_, _>>();
    numbers.map(Some).map(Threads).map_err(|_| "expected \"all\", or numbers from 1 with commas")
}

fn main() -> ExitCode {
    tools::run_without_transports(|options: Options, out| {
        let load = |path: &PathBuf| load(path, &options.threads);
        let profiles = options.files.iter().map(load).collect::<Result<Vec<_>>>()?;
        let mut out = BufWriter::new(out);
        let Some(output) = &options.trace else {
            for profile in &profiles {
                table::print(&mut out, profile, options.unit, !options.summary)?;
            }
            return Ok(out.flush()?);
        };
        for (path, profile) in options.files.iter().zip(&profiles) {
            let (has_log, path) = (profile.modes.contains(Modes::LOG), path.display());
            ensure!(has_log, "{path} has only totals; a trace needs UCX_PROFILE_MODE=log");
        }
        if output == Path::new("-") {
            return Ok(trace::write(out, &profiles)?);
        }
        // As in `--trace *.prof`, where the output's name was forgotten.
        let is_profile = output.is_file() && Profile::load(output).is_ok();
        ensure!(!is_profile, "{} is a profile; give --trace another name", output.display());
        let written = File::create(output).map(BufWriter::new);
        let written = written.and_then(|file| trace::write(file, &profiles));
        written.with_context(|| format!("cannot write {}", output.display()))
    })
}

/// The profile, with only the chosen threads.
fn load(path: &Path, Threads(chosen): &Threads) -> Result<Profile> {
    let mut profile = Profile::load(path)?;
    if let Some(chosen) = chosen {
        let count = profile.threads.len();
        if let Some(missing) = chosen.iter().find(|number| number.get() > count) {
            anyhow::bail!("{} has no thread {missing}: it has {count}", path.display());
        }
        let mut numbers = 1..;
        let is_chosen = |number| chosen.iter().any(|chosen| chosen.get() == number);
        profile.threads.retain(|_| numbers.next().is_some_and(is_chosen));
    }
    Ok(profile)
}
