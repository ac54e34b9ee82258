//! The tests of one command: each line of each batch file, at each size of the sweep.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, Command, Parser};
use rucx::config::{Size, clean, numbered_lines};

use crate::options::Options;
use crate::plan::{Plan, Run, Sweep};

const MAX_FILE_SIZE: Size = Size(1 << 20);
const MAX_TESTS: usize = 100_000;
/// Unless `-n` says otherwise, a sweep moves this much at each size, in so many iterations.
const SWEEP_BYTES: u64 = 1 << 30;
const SWEEP_ITERATIONS: (u64, u64) = (20, 200_000);

/// One test, as the command line that asks for it alone. A later flag replaces an earlier one.
#[derive(Clone)]
pub struct Item {
    /// From each batch file.
    pub names: Vec<String>,
    pub words: Vec<OsString>,
}

impl Item {
    pub fn new(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { names: Vec::new(), words: Vec::new() }.with(words)
    }

    pub fn with(mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    fn plan(&self) -> Result<Plan> {
        Ok(Options::try_parse_from(&self.words).map_err(complaint)?.plan)
    }

    pub fn run(&self) -> Result<Run> {
        self.plan()?.into_run()
    }

    fn swept(&self, sweep: Sweep) -> Result<impl Iterator<Item = Self>> {
        let given = self.plan()?.iterations;
        Ok(sweep.sizes().map(move |size| {
            let (least, most) = SWEEP_ITERATIONS;
            let iterations = given.unwrap_or((SWEEP_BYTES / size.max(1) as u64).clamp(least, most));
            self.clone().with([format!("-s{size}"), format!("-n{iterations}")])
        }))
    }
}

pub fn read(options: &Options) -> Result<Vec<Item>> {
    // After `--`, the flags that we add would be taken for addresses.
    let words = std::env::args_os().filter(|word| word != "--");
    let batches = options.batches.iter().map(|path| read_batch(path));
    let batches = batches.collect::<Result<Vec<_>>>()?;
    let sizes = options.sweep.map_or(1, |sweep| sweep.sizes().count());
    let count = batches.iter().map(Vec::len).fold(sizes, usize::saturating_mul);
    ensure!(count <= MAX_TESTS, "the batch files and sizes make more than {MAX_TESTS} tests");

    let mut items = vec![Item::new(words)];
    for lines in &batches {
        let extend = |item: &Item, line: &Item| Item {
            names: [&item.names[..], &line.names].concat(),
            words: [&item.words[..], &line.words].concat(),
        };
        items = items.iter().flat_map(|item| lines.iter().map(|line| extend(item, line))).collect();
    }
    let Some(sweep) = options.sweep else { return Ok(items) };
    let swept = items.iter().map(|item| item.swept(sweep)).collect::<Result<Vec<_>>>()?;
    Ok(swept.into_iter().flatten().collect())
}

fn read_batch(path: &Path) -> Result<Vec<Item>> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE.0 as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the batch file {name}"))?;
    ensure!(bytes.len() <= MAX_FILE_SIZE.0, "{name} is over the limit of {MAX_FILE_SIZE}");
    ensure!(!bytes.contains(&0), "{name} is not plain text: save it as UTF-8");
    let mut flags = Plan::augment_args(Command::new("ucx_perftest"))
        .args_override_self(true)
        .disable_help_flag(true);
    let mut items = Vec::new();
    let text = String::from_utf8_lossy(&bytes);
    for (line, number) in numbered_lines(&text) {
        items.extend(parse_line(line, &mut flags).with_context(|| format!("{name}:{number}"))?);
    }
    ensure!(!items.is_empty(), "the batch file {name} has no test");
    Ok(items)
}

fn parse_line(line: &str, flags: &mut Command) -> Result<Option<Item>> {
    let words = clean(line).split_whitespace().take_while(|word| !word.starts_with('#'));
    let words = Vec::from_iter(words.map(clean).filter(|word| *word != "--"));
    let Some((name, rest)) = words.split_first() else { return Ok(None) };
    if name.starts_with('-') {
        bail!("a line starts with a name for its test, and not with the flag {name}");
    }
    // Neither a terminal nor an SVG file could show it.
    ensure!(!name.contains(char::is_control), "the name {name:?} has a control character");
    flags.try_get_matches_from_mut(&words).map_err(complaint)?;
    Ok(Some(Item { names: vec![(*name).to_owned()], ..Item::new(rest) }))
}

/// What is wrong, without the advice that is for a command line.
fn complaint(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    anyhow!(Vec::from_iter(first.split_whitespace()).join(" "))
}
