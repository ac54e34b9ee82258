//! NetPIPE's ping-pong through an unmodified MPI.

use gtest::mpi::{MPICH_ON_UCX, OPEN_MPI_ON_UCX};
use gtest::{Job, Output, Result, Stop, Tree, ensure, log, peers};

use crate::probe::{Library, Mpi, Route, Sample, Series, Variant};
use crate::rig::run;

/// NetPIPE would take a third of a second to calibrate each point. So sizes up to each of these
/// share a count of round trips through shared memory. TCP gets a tenth of it.
const CLASSES: [(usize, usize); 3] = [(1 << 10, 5000), (64 << 10, 600), (usize::MAX, 20)];

/// Two pinned ranks.
fn job(mpi: Mpi, series: Series, tree: Option<&Tree>) -> Result<Job> {
    let (program, package) = match mpi {
        Mpi::OpenMpi4 => ("NPopenmpi", "netpipe-openmpi"),
        Mpi::Mpich4 | Mpi::Mpich5 => ("NPmpich2", "netpipe-mpich2"),
    };
    let mut preloaded = Vec::from_iter(tree.map(Tree::preload));
    let launcher = match mpi {
        Mpi::OpenMpi4 => peers::program("mpiexec.openmpi", package)?,
        Mpi::Mpich4 => peers::program("mpiexec.mpich", package)?,
        Mpi::Mpich5 => {
            let prefix = peers::fetched("mpich5")?;
            preloaded.push(prefix.join("lib/libmpi.so.12").into());
            prefix.join("bin/mpiexec")
        }
    };
    let settings = match (mpi, series.library) {
        (Mpi::Mpich5, Library::Libfabric) => {
            &[("MPIR_CVAR_CH4_NETMOD", "ofi"), ("MPIR_CVAR_NOLOCAL", "1"), ("FI_PROVIDER", "shm")]
        }
        (Mpi::Mpich4 | Mpi::Mpich5, _) => MPICH_ON_UCX,
        (_, Library::Btl) => &[("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,vader")],
        (_, Library::Libfabric) => &[
            ("OMPI_MCA_pml", "cm"),
            ("OMPI_MCA_mtl", "ofi"),
            ("OMPI_MCA_mtl_ofi_provider_include", "tcp;ofi_rxm"),
        ],
        _ => OPEN_MPI_ON_UCX,
    };
    let is_rootless = series.variant == Variant::ROOTLESS;
    Ok(Job::new(launcher)
        .args((mpi == Mpi::OpenMpi4).then_some("--allow-run-as-root"))
        .args(["--bind-to", "core", "-n", "2", "env", "UCX_LOG_LEVEL=info"])
        .args(settings.iter().map(|(name, value)| format!("{name}={value}")))
        .arg(["LD_PRELOAD".into(), preloaded.join(":".as_ref())].join("=".as_ref()))
        .args(["unshare", "--map-root-user"].into_iter().filter(|_| is_rootless))
        .arg(peers::program(program, package)?))
}

/// Half the round trip at each of the `sizes`, which ascend and are powers of two.
pub fn sample(
    mpi: Mpi,
    series: Series,
    tree: Option<&Tree>,
    sizes: &[usize],
) -> Result<Vec<Sample>> {
    let repeats = |size: &usize| CLASSES.iter().find(|(last, _)| size <= last).map(|class| class.1);
    let mut samples = Vec::new();
    for class in sizes.chunk_by(|a, b| repeats(a) == repeats(b)) {
        let repeats =
            repeats(&class[0]).unwrap_or(1) / if series.route == Route::Tcp { 10 } else { 1 };
        let [first, last, repeats] =
            [class[0], class[class.len() - 1], repeats].map(|n| n.to_string());
        let sweep = ["-l", &first, "-u", &last, "-p", "0", "-n", &repeats, "-o", "/dev/stdout"];
        let output = run(job(mpi, series, tree)?.args(sweep), series)?;
        let transport = tree.map_or(Ok(""), |tree| transport_used(tree, &output))?;
        for &size in class {
            let time = output.text.lines().find_map(|line| microseconds(line, size));
            let missing =
                || Stop::Failed(format!("no rate was printed for {size} bytes\n{output}"));
            let value = time.ok_or_else(missing)?;
            samples.push(Sample {
                value,
                unit: "us".into(),
                transport: transport.into(),
                line: None,
            });
        }
    }
    Ok(samples)
}

/// At the info level, rucx logs the bytes that it carried, and UCX where it was loaded from.
fn transport_used<'a>(tree: &Tree, output: &'a Output) -> Result<&'a str> {
    let lanes = log::bytes_sent(&output.text);
    let busiest = lanes.into_iter().max_by_key(|&(_, bytes)| bytes).map(|(lane, _)| lane);
    let named_itself = output.text.contains(&*tree.lib_dir().to_string_lossy());
    let was_used = if tree.is_rucx() { busiest.is_some() } else { named_itself };
    ensure!(was_used, "MPI did not use the library\n{output}");
    Ok(busiest.unwrap_or_default())
}

/// From the end of a line of `BYTES MIBIT_PER_SECOND SECONDS`, whose own time has too few digits.
fn microseconds(line: &str, size: usize) -> Option<f64> {
    let [.., bytes, rate, seconds] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_point = bytes.parse() == Ok(size) && seconds.parse::<f64>().is_ok();
    Some(size as f64 * 8.0 / (rate.parse::<f64>().ok().filter(|_| is_point)? * 1.048_576))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn netpipe_counts_binary_megabits() {
        let time = microseconds(" 1048576 8000.000000   0.00100000", 1 << 20).unwrap();
        assert_eq!(time.round(), 1000.0);
        assert_eq!(microseconds("  0:  8 bytes  2000 times -->  9.1 Mbps in  6.70 usec", 8), None);
    }
}
