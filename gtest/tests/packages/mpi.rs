//! `rucx-run` in front of each MPI's launcher, with no other setting.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gtest::mpi::Mpi;
use gtest::{CProgram, Job, Output, Result, Tree, Trial, ensure, log, source_path, test};

use crate::ensure_sent;

/// What `ring.c` sends to the next rank, and then puts into it.
const PAYLOAD: u64 = 100_000;
/// It must reach each rank as it is.
const ARGUMENT: &str = r#"two  words $HOME `id` "; exit 1" *"#;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::from(
        Mpi::ALL.map(|mpi| test(format!("rucx_run::two_hosts::{mpi}"), move || two_hosts(mpi))),
    );
    for mpi in [Mpi::OpenMpi4, Mpi::OpenMpi5] {
        trials.push(test(format!("rucx_run::program_in_the_working_folder::{mpi}"), move || {
            program_in_the_working_folder(mpi)
        }));
        trials.push(test(format!("rucx_run::the_user_chooses_another_pml::{mpi}"), move || {
            the_user_chooses_another_pml(mpi)
        }));
    }
    trials
}

/// A job of `programs/ring.c`.
pub struct Ring {
    mpi: Mpi,
    ranks: u64,
}

impl Ring {
    pub fn new(mpi: Mpi, ranks: u64) -> Self {
        Self { mpi, ranks }
    }

    /// Adds the launcher, with these options, and the program to `job`.
    pub fn launch(&self, job: Job, options: &[&str]) -> Result<Job> {
        Ok(self.launcher(job)?.args(options).arg(self.program()?).arg(ARGUMENT))
    }

    fn launcher(&self, job: Job) -> Result<Job> {
        let job = job.arg(self.mpi.tool("mpiexec")?).args(self.mpi.launcher_options());
        Ok(job.args(["-n", &self.ranks.to_string()]).time_limit(Duration::from_secs(60)))
    }

    fn program(&self) -> Result<PathBuf> {
        let source = source_path("tests/packages/programs/ring.c");
        self.mpi.build("mpicc", CProgram::new(source).flags(["-ldl"]))
    }

    /// Each rank had the tree at `prefix`, and sent through it. A launcher may run two lines
    /// together, so the log need not show every rank's bytes.
    pub fn ensure_ran_on(&self, prefix: &Path, output: &Output) -> Result {
        let expected = format!("a rank has {}/lib/librucx.so.0 [{ARGUMENT}]", prefix.display());
        let ranks = output.text.matches(&expected).count() as u64;
        ensure!(ranks == self.ranks, "{ranks} ranks said {expected}\n{output}");
        ensure_sent(output, "posix/memory", PAYLOAD)
    }
}

fn rucx_run(tree: &Tree) -> Job {
    Job::new(tree.tool("rucx-run"))
}

/// The launcher is inside a job script, and hands on a variable of the user's. Like ssh, the remote
/// shell hands on none.
fn two_hosts(mpi: Mpi) -> Result {
    let (tree, ring) = (Tree::rucx_under_test()?, Ring::new(mpi, 4));
    let job = Job::new(source_path("tests/clients/programs/two-hosts")).arg(tree.tool("rucx-run"));
    let job = ring.launcher(job.args(["sh", "-c", r#""$@""#, "script"]))?;
    let shell = source_path("tests/packages/programs/bare-shell");
    let job = job.args(mpi.remote_shell_option()).arg(shell).args(["-host", "near:2,far:2"]);
    let variable: &[_] = if mpi.is_open_mpi() { &["-x", "A=b"] } else { &["-genv", "A", "b"] };
    let output = job.args(variable).arg(ring.program()?).arg(ARGUMENT).run()?;
    ring.ensure_ran_on(tree.prefix(), &output)?;
    ensure_sent(&output, "tcp/wire", PAYLOAD)
}

/// Open MPI finds it there with no `./`, and so must the agent that starts each rank.
fn program_in_the_working_folder(mpi: Mpi) -> Result {
    let (tree, ring) = (Tree::rucx_under_test()?, Ring::new(mpi, 2));
    let job = ring.launcher(rucx_run(&tree))?.current_dir(ring.program()?.with_file_name(""));
    ring.ensure_ran_on(tree.prefix(), &job.args(["ring", ARGUMENT]).run()?)
}

fn the_user_chooses_another_pml(mpi: Mpi) -> Result {
    let job = rucx_run(&Tree::rucx_under_test()?);
    let output =
        Ring::new(mpi, 2).launch(job, &["--mca", "pml", "ob1", "--mca", "osc", "sm"])?.run()?;
    let sent: u64 = log::bytes_sent(&output.text).values().sum();
    ensure!(sent == 0 && output.text.matches("a rank has").count() == 2, "{output}");
    Ok(())
}
