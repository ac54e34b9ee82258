//! MPICH's own tests, from Debian's source package, on Debian's MPICH.
//!
//! Each must pass wherever it passes on UCX 1.22.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gtest::{Job, Result, Tree, Trial, ensure, long_test, peers, wants_long_tests, work_dir};

use crate::evidence::{self, Route};
use crate::mpi::{Launch, Mpi};

const MPI: Mpi = Mpi::Mpich4;
const FOLDERS: [&str; 8] = [
    "pt2pt",
    "rma",
    "coll",
    "datatype",
    "threads/pt2pt",
    "threads/rma",
    "threads/coll",
    "threads/comm",
];

/// A line of a list of tests: `PROGRAM RANKS KEY=VALUE...`.
#[derive(Clone)]
struct Entry {
    dir: PathBuf,
    program: String,
    ranks: u32,
    options: Vec<(String, String)>,
}

impl Entry {
    fn parse(dir: &Path, line: &str) -> Option<Self> {
        let mut words = line.split('#').next()?.split_whitespace();
        let (program, ranks) = (words.next()?.into(), words.next()?.parse().ok()?);
        let options = words.filter_map(|word| word.split_once('='));
        let options = options.map(|(key, value)| (key.into(), value.into())).collect();
        Some(Self { dir: dir.into(), program, ranks, options })
    }

    fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |(found, _)| found == key).map(|(_, value)| value.as_str())
    }

    /// Leaves out what MPICH expects to fail, what needs gigabytes, and what is for libfabric.
    fn applies(&self) -> bool {
        self.values("xfail").chain(self.values("mem")).next().is_none()
            && !self.values("env").any(|setting| setting.contains("_OFI_"))
    }

    fn judge(&self, route: Route) -> Result {
        make(&self.dir, &self.program)?;
        evidence::as_on_ucx(|tree| self.run(tree, route))
    }

    fn run(&self, tree: &Tree, route: Route) -> Result {
        let seconds = self.values("timeLimit").next().map_or(Ok(180), str::parse)?;
        let mut job =
            Launch::new(MPI, self.ranks, route).job(tree, &self.dir.join(&self.program))?;
        for (name, value) in self.values("env").filter_map(|setting| setting.split_once('=')) {
            job = job.env(name, value);
        }
        let job = job.args(self.values("arg")).current_dir(&self.dir);
        let output = job.time_limit(Duration::from_secs(seconds)).output()?;
        ensure!(output.text.contains("No Errors"), "{output}");
        // UCX's hang in MPI_Finalize comes after the verdict, and must not excuse a fault of ours.
        if !tree.is_rucx() {
            return Ok(());
        }
        evidence::ensure_loaded(tree, &output.success()?)
    }
}

pub fn trials() -> Vec<Trial> {
    // Even the lists of tests take a while to make.
    if !wants_long_tests() {
        return Vec::new();
    }
    listed_trials().unwrap_or_else(|stop| vec![long_test("mpich_suite", || Err(stop))])
}

fn listed_trials() -> Result<Vec<Trial>> {
    let source = peers::fetched("mpich-tests")?;
    let build = configure(&source)?;
    let mut trials = Vec::new();
    for folder in FOLDERS {
        // Some lists are generated, and some are in the source.
        let dir = build.join(folder);
        let lists =
            [dir.join("testlist"), dir.join("testlist.dtp"), source.join(folder).join("testlist")];
        let text: String = lists.iter().filter_map(|list| fs::read_to_string(list).ok()).collect();
        let entries: Vec<_> = text.lines().filter_map(|line| Entry::parse(&dir, line)).collect();
        ensure!(!entries.is_empty(), "{} lists no tests", dir.display());
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.applies()) {
            trials.extend(Route::BOTH.map(|route| {
                let name = format!("mpich_suite::{folder}::{}::{index}::{route}", entry.program);
                let entry = entry.clone();
                long_test(name, move || entry.judge(route))
            }));
        }
    }
    Ok(trials)
}

/// Returns the folder in which the tests are built.
fn configure(source: &Path) -> Result<PathBuf> {
    let build = work_dir("mpich-tests")?;
    let done = build.join("configured");
    if !done.exists() {
        Job::new(source.join("configure"))
            .args(["--disable-cxx", "--disable-fortran", "--disable-shared"])
            .args(["--disable-dependency-tracking", "--enable-threads=multiple"])
            .env("CC", MPI.tool("mpicc")?)
            .env("MPICC", MPI.tool("mpicc")?)
            .env("MPIEXEC", MPI.tool("mpiexec")?)
            .current_dir(&build)
            .time_limit(Duration::from_secs(600))
            .run()?;
        make(&build.join("dtpools"), "all")?;
        fs::write(done, "")?;
    }
    Ok(build)
}

fn make(dir: &Path, target: &str) -> Result {
    Job::new(peers::program("make", "make")?).arg(target).current_dir(dir).run().map(drop)
}
