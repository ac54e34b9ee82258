//! Two ranks that a launcher starts on two hosts.

use std::path::PathBuf;

use gtest::{Job, Result, Tree, Trial, ensure, long_test, peers, source_path, test};

use super::results;

const TEST: [&str; 6] = ["-t", "tag_bw", "-n", "5", "--json", "-"];

fn helper(name: &str) -> PathBuf {
    source_path("tests/clients/programs").join(name)
}

fn measures_over(job: Job, transport: &str) -> Result {
    let output = job.arg(Tree::under_test()?.tool("ucx_perftest")).args(TEST).run()?;
    let results = results(&output)?;
    ensure!(results.len() == 1 && results[0]["transports"][0] == transport, "{output}");
    Ok(())
}

/// `shell` is how the launcher is told what to use in place of ssh.
fn on_two_hosts(launcher: PathBuf, shell: &str) -> Result {
    let job = Job::new(helper("two-hosts")).arg(launcher).args(shell.split(' '));
    measures_over(job.arg(helper("far-shell")).args(["-host", "far,near", "-n", "2"]), "tcp/wire")
}

/// Sets the variables that `srun --mpi=none` does. The client starts first.
fn as_srun_would() -> Result {
    let script = r#"export SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=far,near
        SLURM_PROCID=1 "$@" & "$0" far SLURM_PROCID=0 "'$1'" && wait $!"#;
    let job = Job::new(helper("two-hosts")).args(["bash", "-c", script]).arg(helper("far-shell"));
    measures_over(job, "tcp/wire")
}

pub fn trials() -> Vec<Trial> {
    let name = |name: &str| format!("tools::perftest::launched::{name}");
    let fetched = |mpi| peers::fetched(mpi).map(|prefix| prefix.join("bin/mpiexec"));
    vec![
        test(name("srun_variables"), as_srun_would),
        test(name("openmpi5"), move || {
            on_two_hosts(fetched("openmpi5")?, "--allow-run-as-root --prtemca plm_ssh_agent")
        }),
        test(name("openmpi4"), || {
            let job = Job::new(peers::program("mpiexec.openmpi", "libopenmpi-dev")?);
            measures_over(
                job.args(["--allow-run-as-root", "--oversubscribe", "-n", "2"]),
                "posix/memory",
            )
        }),
        test(name("mpich5"), move || {
            on_two_hosts(fetched("mpich5")?, "-launcher ssh -launcher-exec")
        }),
        long_test(name("mpich4"), || {
            let job = Job::new(peers::program("mpiexec.mpich", "libmpich-dev")?);
            measures_over(job.args(["-n", "2"]), "posix/memory")
        }),
    ]
}
