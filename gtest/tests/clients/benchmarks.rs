//! Debian's benchmarks that check their own results.

use std::fs;
use std::time::Duration;

use gtest::{Result, Stop, Tree, Trial, ensure, peers, test, work_dir};

use crate::MIB;
use crate::mpi::{Launch, Mpi, launches};

/// Four ranks solve a system of 1000 equations.
const HPCC_INPUT: &str = "/usr/share/doc/hpcc/examples/_hpccinf.txt";

pub fn trials() -> Vec<Trial> {
    let netpipes = launches(&[Mpi::OpenMpi4, Mpi::Mpich4], &[2]).into_iter();
    let netpipes =
        netpipes.map(|launch| test(format!("netpipe::{launch}"), move || netpipe(&launch)));
    let hpccs = launches(&[Mpi::OpenMpi4], &[4]).into_iter();
    let hpccs = hpccs.map(|launch| test(format!("hpcc::{launch}"), move || hpcc(&launch)));
    netpipes.chain(hpccs).collect()
}

fn netpipe(launch: &Launch) -> Result {
    let tree = Tree::under_test()?;
    let program = match launch.mpi {
        Mpi::Mpich4 => peers::program("NPmpich2", "netpipe-mpich2")?,
        _ => peers::program("NPopenmpi", "netpipe-openmpi")?,
    };
    let options = ["-i", "-n", "5", "-u", "4194304", "-o", "/dev/null"];
    let output = launch.job(&tree, &program)?.args(options).run()?;
    let sizes_passed = output.after("Integrity check passed").count();
    ensure!(sizes_passed == 40, "{sizes_passed} of 40 sizes passed\n{output}");
    launch.ensure_used(&tree, &output, 50 * MIB)
}

fn hpcc(launch: &Launch) -> Result {
    let tree = Tree::under_test()?;
    let program = peers::program("hpcc", "hpcc")?;
    let dir = work_dir(&format!("hpcc-{}", launch.route))?;
    fs::copy(HPCC_INPUT, dir.join("hpccinf.txt")).map_err(|error| {
        Stop::NotInstalled(format!("{HPCC_INPUT}, of the package hpcc: {error}"))
    })?;
    // hpcc appends to its report.
    let report_path = dir.join("hpccoutf.txt");
    fs::write(&report_path, "")?;

    let job = launch.job(&tree, &program)?.current_dir(&dir);
    let output = job.time_limit(Duration::from_secs(300)).run()?;
    let report = fs::read_to_string(&report_path)?;
    for verdict in ["Success=1", "MPIRandomAccess_Errors=0", "MPIRandomAccess_LCG_Errors=0"] {
        let found = report.lines().any(|line| line == verdict);
        ensure!(found, "{} lacks {verdict}\n{output}", report_path.display());
    }
    launch.ensure_used(&tree, &output, 10 * MIB)
}
