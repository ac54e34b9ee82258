//! Running probes, and making sure that each ran on the library and the route that it names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gtest::{Job, Output, Result, Stop, Tree, ensure, log, peers};

use crate::probe::{Library, Mpi, Probe, Route, Sample, Workload};

const TIME_LIMIT: Duration = Duration::from_secs(60);
/// NetPIPE shows latency up to this size, and bandwidth above it.
const LATENCY_SIZE: usize = 1024;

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
                field(&output, "version")?,
                field(&output, "library")?
            ))
        };
        Ok([line("rucx", &self.rucx)?, line("UCX", &self.ucx)?].join("\n"))
    }

    pub fn sample(&self, probe: Probe) -> Result<Sample> {
        let tree = if probe.library == Library::Rucx { &self.rucx } else { &self.ucx };
        match probe.workload {
            Workload::C { test, touch } => {
                let job = Job::new(&self.program).args(touch.then_some("--touch")).arg(test);
                sample_benchmark(job, probe, tree)
            }
            Workload::Rust { test, touch } => {
                let job = Job::new(&self.rust_program).args(touch.then_some("--touch")).arg(test);
                sample_of(&run(job.arg(probe.size.to_string()), probe)?)
            }
            Workload::NetPipe(mpi) => sample_netpipe(mpi, probe, tree),
        }
    }
}

fn run(job: Job, probe: Probe) -> Result<Output> {
    job.env("UCX_TLS", probe.route.transports()).time_limit(TIME_LIMIT).run()
}

/// Runs a program that takes a size and prints tab-separated `NAME=VALUE` fields.
fn sample_benchmark(job: Job, probe: Probe, tree: &Tree) -> Result<Sample> {
    let output = run(job.arg(probe.size.to_string()).libraries(tree), probe)?;
    let library = Path::new(field(&output, "library")?).canonicalize()?;
    ensure!(library.starts_with(tree.lib_dir()), "the wrong library was loaded\n{output}");
    sample_of(&output)
}

fn sample_of(output: &Output) -> Result<Sample> {
    Ok(Sample {
        value: field(output, "value")?.parse()?,
        unit: field(output, "unit")?.into(),
        transport: field(output, "transport")?.into(),
    })
}

fn field<'a>(output: &'a Output, name: &str) -> Result<&'a str> {
    let mut fields = output.text.split(['\t', '\n']);
    let value = fields.find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    value.ok_or_else(|| Stop::Failed(format!("no {name} was printed\n{output}")))
}

/// Two pinned ranks on `tree`. Left alone, both MPIs would use shared memory of their own.
fn netpipe_job(mpi: Mpi, tree: &Tree) -> Result<Job> {
    let (launcher, program, package, options) = match mpi {
        Mpi::OpenMpi => (
            "mpiexec.openmpi",
            "NPopenmpi",
            "netpipe-openmpi",
            "--allow-run-as-root --mca pml ucx --mca btl self \
             --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any",
        ),
        Mpi::Mpich => (
            "mpiexec.mpich",
            "NPmpich2",
            "netpipe-mpich2",
            "-genv MPIR_CVAR_CH4_NETMOD ucx -genv MPIR_CVAR_NOLOCAL 1",
        ),
    };
    let preload = ["LD_PRELOAD".into(), tree.preload()].join("=".as_ref());
    Ok(Job::new(peers::program(launcher, package)?)
        .args(options.split_whitespace())
        .args(["--bind-to", "core", "-n", "2", "env", "UCX_LOG_LEVEL=info"])
        .arg(preload)
        .arg(peers::program(program, package)?))
}

fn sample_netpipe(mpi: Mpi, probe: Probe, tree: &Tree) -> Result<Sample> {
    let is_small = probe.size <= LATENCY_SIZE;
    // NetPIPE calibrates only along a sweep from small sizes, so one point needs a count.
    let repeats = match (probe.route, is_small) {
        (Route::SharedMemory, true) => "50000",
        (Route::SharedMemory, false) => "150",
        (Route::Tcp, true) => "2000",
        (Route::Tcp, false) => "20",
    };
    let size = probe.size.to_string();
    let point = ["-l", &size, "-u", &size, "-p", "0", "-n", repeats, "-o", "/dev/stdout"];
    let output = run(netpipe_job(mpi, tree)?.args(point), probe)?;

    // At the info level, rucx logs the bytes that it carried, and UCX where it was loaded from.
    let lanes = log::bytes_sent(&output.text);
    let busiest = lanes.into_iter().max_by_key(|&(_, bytes)| bytes).map(|(lane, _)| lane);
    let named_itself = output.text.contains(&*tree.lib_dir().to_string_lossy());
    let was_used = if tree.is_rucx() { busiest.is_some() } else { named_itself };
    ensure!(was_used, "MPI did not use the library\n{output}");

    let rate = output.text.lines().find_map(|line| netpipe_rate(line, probe.size));
    let rate = rate.ok_or_else(|| Stop::Failed(format!("no rate was printed\n{output}")))?;
    let (value, unit) = if is_small { (probe.size as f64 / rate, "us") } else { (rate, "MB/s") };
    Ok(Sample { value, unit: unit.into(), transport: busiest.unwrap_or_default().into() })
}

/// MB/s from the end of a line of `BYTES MIBIT_PER_SECOND SECONDS`, whose time has too few digits.
fn netpipe_rate(line: &str, size: usize) -> Option<f64> {
    let [.., bytes, rate, seconds] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_point = bytes.parse() == Ok(size) && seconds.parse::<f64>().is_ok();
    Some(rate.parse::<f64>().ok().filter(|_| is_point)? * 1.048_576 / 8.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn netpipe_counts_binary_megabits() {
        // One MiB in a millisecond.
        assert_eq!(netpipe_rate(" 1048576 8000.000000   0.00100000", 1 << 20), Some(1048.576));
        assert_eq!(netpipe_rate("  0:  8 bytes  2000 times -->  9.1 Mbps in  6.70 usec", 8), None);
    }
}
