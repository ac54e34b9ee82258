//! Running probes, and making sure that each ran on the library and the route that it names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gtest::{Job, Output, Result, Stop, Tree, ensure, peers};

use crate::netpipe;
use crate::probe::{Library, Sample, Series, Workload};

const TIME_LIMIT: Duration = Duration::from_secs(120);
const SECONDS_PER_POINT: &str = "--seconds=0.035";
const SECONDS_PER_EMULATED_POINT: &str = "--seconds=1";
const COUNTED_MESSAGES: usize = 10_000;

/// The two libraries, and the benchmark that runs on both.
pub struct Rig {
    rucx: Tree,
    ucx: Tree,
    program: PathBuf,
    rust_program: PathBuf,
}

impl Rig {
    pub fn find(program: &Path, rust_program: &Path) -> Result<Self> {
        ensure!(program.is_file(), "no {}: run `make bench-program`", program.display());
        Ok(Self {
            rucx: Tree::under_test()?,
            ucx: peers::reference_ucx().or_else(|_| peers::system_ucx())?,
            program: program.canonicalize()?,
            rust_program: std::path::absolute(rust_program)?,
        })
    }

    /// The file and the version of each library, as a running program finds them.
    pub fn describe(&self) -> Result<String> {
        let line = |name: &str, tree: &Tree| -> Result<String> {
            let job = Job::new(&self.program).args(["--seconds", "0.001", "memcpy_bw", "8"]);
            let output = job.libraries(tree).run()?;
            Ok(format!(
                "{name:<5} API {} in {}",
                field(&output.text, "version")?,
                field(&output.text, "library")?
            ))
        };
        Ok([line("rucx", &self.rucx)?, line("UCX", &self.ucx)?].join("\n"))
    }

    /// One sample for each of the `sizes`, which ascend.
    pub fn sample(&self, series: Series, sizes: &[usize]) -> Result<Vec<Sample>> {
        let tree = match series.library {
            Library::Rucx => Some(&self.rucx),
            Library::Ucx => Some(&self.ucx),
            Library::Btl | Library::Libfabric => None,
        };
        let (options, texts) = (series.variant.options, sizes.iter().map(usize::to_string));
        let lines = match (series.workload, tree) {
            (Workload::NetPipe(mpi), _) => return netpipe::sample(mpi, series, tree, sizes),
            (Workload::Instructions, Some(tree)) => return self.count_instructions(series, tree),
            (Workload::C(test), Some(tree)) => {
                let job = Job::new(&self.program).args(options);
                let job = if series.route.is_emulated() {
                    job.args([SECONDS_PER_EMULATED_POINT, test])
                        .in_guest()
                        .env("UCX_NET_DEVICES", "rxe0:1")
                } else {
                    job.args([SECONDS_PER_POINT, test])
                };
                run_on(tree, job.args(texts), series)?.text
            }
            (Workload::Rust(test), _) => {
                let job = |size| Job::new(&self.rust_program).args(options).arg(test).arg(size);
                texts.map(|size| Ok(run(job(size), series)?.text)).collect::<Result<_>>()?
            }
            (_, None) => return Err(Stop::Failed(format!("{} serves only MPI", series.library))),
        };
        let figures = lines.lines().filter(|line| line.contains("\tvalue="));
        let mut samples = figures.map(sample_of).collect::<Result<Vec<_>>>()?;
        if series.route.is_emulated() {
            // There the time of a line is the emulator's.
            samples.iter_mut().for_each(|sample| sample.line = None);
        }
        ensure!(samples.len() == sizes.len(), "figures are missing\n{lines}");
        Ok(samples)
    }

    fn count_instructions(&self, series: Series, tree: &Tree) -> Result<Vec<Sample>> {
        let job = Job::new(peers::program("valgrind", "valgrind")?)
            .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
            .arg("--toggle-collect=counted_messages")
            .arg(&self.program)
            .args(["one_message", &COUNTED_MESSAGES.to_string()]);
        let output = run_on(tree, job, series)?;
        let total = output.after("Collected :").next();
        let total: f64 =
            total.ok_or_else(|| Stop::Failed(format!("no count\n{output}")))?.trim().parse()?;
        let value = total / COUNTED_MESSAGES as f64;
        Ok(vec![Sample { value, unit: "count".into(), transport: String::new(), line: None }])
    }
}

pub fn run(job: Job, series: Series) -> Result<Output> {
    let job = series.variant.settings.iter().fold(job, |job, (name, value)| job.env(name, value));
    job.env("UCX_TLS", series.route.transports()).time_limit(TIME_LIMIT).run()
}

/// Runs the C benchmark, which says what it was bound to.
fn run_on(tree: &Tree, job: Job, series: Series) -> Result<Output> {
    let output = run(job.libraries(tree), series)?;
    let library = Path::new(field(&output.text, "library")?).canonicalize()?;
    ensure!(library.starts_with(tree.lib_dir()), "the wrong library was loaded\n{output}");
    Ok(output)
}

fn sample_of(line: &str) -> Result<Sample> {
    Ok(Sample {
        value: field(line, "value")?.parse()?,
        unit: field(line, "unit")?.into(),
        transport: field(line, "transport")?.into(),
        // A test with one process says zero.
        line: field(line, "line")
            .ok()
            .and_then(|time| time.parse().ok())
            .filter(|time| *time > 0.0),
    })
}

/// The programs print tab-separated `NAME=VALUE` fields.
fn field<'a>(text: &'a str, name: &str) -> Result<&'a str> {
    let value =
        text.split(['\t', '\n']).find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    value.ok_or_else(|| Stop::Failed(format!("no {name} was printed\n{text}")))
}
