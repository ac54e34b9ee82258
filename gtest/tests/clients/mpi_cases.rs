//! Our own MPI program, which verifies every payload, on each MPI and each of its ways to UCX.

use std::time::Duration;

use gtest::{CProgram, Output, Result, Tree, Trial, ensure, long_test, test};

use crate::evidence::{self, Route};
use crate::mpi::{Launch, Mpi, launches};
use crate::{MIB, program_path};

const TWO_SIDED: &[&str] = &[
    "expected_messages",
    "unexpected_messages",
    "synchronous_sends",
    "ordering",
    "wildcards",
    "probes",
    "cancel",
    "truncation",
    "datatypes",
    "collectives",
];
const ONE_SIDED: &[&str] = &["put_and_get", "atomics"];

/// What a rank sends to the next one, at least, in a case that goes through all payload sizes.
const SWEEP: u64 = 5 * MIB;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for launch in launches(&Mpi::ALL, &[2, 8]) {
        trials.push(trial("two_sided", launch.clone(), two_sided));
        trials.push(trial("one_sided", launch, one_sided));
    }
    for mpi in Mpi::ALL {
        let launch = Launch::new(mpi, 4, Route::SharedMemory).on_two_hosts();
        trials.push(trial("two_hosts", launch, two_hosts));
    }
    for launch in launches(&[Mpi::OpenMpi5], &[2, 4]) {
        trials.push(trial("ucc", launch, ucc));
    }
    for launch in launches(&[Mpi::OpenMpi5], &[2]) {
        trials.extend(btl_uct_trials(launch));
    }
    let ring_of = |mpi| Launch::new(mpi, 3, Route::Tcp).set("UCX_TLS", "tcp,self");
    trials.push(trial("named_ring", ring_of(Mpi::Mpich4), named_ring));
    trials.push(trial("wildcard_ring", ring_of(Mpi::Mpich5), wildcard_ring));
    trials
}

fn trial(name: &str, launch: Launch, body: fn(&Tree, Launch) -> Result) -> Trial {
    test(format!("mpi::{name}::{launch}"), move || body(&Tree::under_test()?, launch))
}

/// Runs the cases, in which each rank must send at least `bytes_per_rank` through UCP.
fn run(tree: &Tree, launch: &Launch, cases: &[&str], bytes_per_rank: u64) -> Result<Output> {
    let sources = ["mpi_point_to_point.c", "mpi_collective.c"].map(program_path);
    let program = CProgram::new(program_path("mpi_cases.c")).sources(sources);
    let job = launch.job(tree, &launch.mpi.build("mpicc", program)?)?;
    let output = job.args(cases).time_limit(Duration::from_secs(40)).run()?;
    evidence::ensure_quiet(tree, &output)?;
    launch.ensure_used(tree, &output, bytes_per_rank * u64::from(launch.ranks))?;
    Ok(output)
}

fn two_sided(tree: &Tree, launch: Launch) -> Result {
    run(tree, &launch, TWO_SIDED, 2 * SWEEP).map(drop)
}

/// Loads and stores on a mapped window are not traffic, so a ring shows the route.
fn one_sided(tree: &Tree, launch: Launch) -> Result {
    run(tree, &launch, &[ONE_SIDED, &["named_ring"]].concat(), SWEEP).map(drop)
}

/// MPICH 4 closes its endpoints, and then waits in the launcher's barrier without any progress.
/// So closing must not wait for an answer from the peer.
fn named_ring(tree: &Tree, launch: Launch) -> Result {
    run(tree, &launch, &["named_ring"], SWEEP).map(drop)
}

/// MPICH 5 links a wildcard receive to its request only after `ucp_tag_recv_nbx` has returned.
/// So the callback for a message that had already arrived must wait for the next progress.
fn wildcard_ring(tree: &Tree, launch: Launch) -> Result {
    run(tree, &launch, &["wildcard_ring"], SWEEP).map(drop)
}

/// Of the four links of the ring, two are inside a host and two cross the wire.
fn two_hosts(tree: &Tree, launch: Launch) -> Result {
    let output = run(tree, &launch, &[TWO_SIDED, ONE_SIDED].concat(), SWEEP)?;
    evidence::ensure_carried(tree, &output, Route::Tcp, 4 * SWEEP)
}

/// Open MPI falls back quietly when UCC declines, so UCC's trace must name each collective.
fn ucc(tree: &Tree, launch: Launch) -> Result {
    let launch = launch
        .set("OMPI_MCA_coll_ucc_enable", "1")
        .set("OMPI_MCA_coll_ucc_priority", "100")
        .set("UCC_CLS", "basic")
        .set("UCC_TLS", "ucp")
        .set("UCC_COLL_TRACE", "info");
    let output = run(tree, &launch, &["collectives"], MIB)?;
    for collective in ["Bcast", "Allreduce", "Alltoall", "Allgather"] {
        let is_over_ucp = |line: &str| line.contains(collective) && line.contains("TL_UCP");
        let ran = output.after("coll_init:").any(is_over_ucp);
        ensure!(ran, "UCC did not run {collective} over tl/ucp\n{output}");
    }
    Ok(())
}

/// With no other BTL but `self`, ranks can only reach each other through the UCT API.
fn btl_uct_trials(launch: Launch) -> Vec<Trial> {
    let (transport, broken_on_ucx): (_, &[_]) = match launch.route {
        Route::SharedMemory => ("posix", &["datatypes", "put_and_get"]),
        Route::Tcp => ("tcp", &["datatypes", "put_and_get"]),
    };
    let launch = launch
        .set("OMPI_MCA_pml", "ob1")
        .set("OMPI_MCA_osc", "rdma")
        .set("OMPI_MCA_btl", "uct,self")
        .set("OMPI_MCA_btl_uct_memory_domains", transport)
        .set("OMPI_MCA_btl_uct_transports", transport);
    let trial = |cases: Vec<&'static str>| {
        let launch = launch.clone();
        move |tree: &Tree| run(tree, &launch, &cases, 0).map(drop)
    };

    let mut sound = [TWO_SIDED, ONE_SIDED].concat();
    sound.retain(|case| !broken_on_ucx.contains(case));
    let check = trial(sound);
    let sound = test(format!("mpi::btl_uct::{launch}"), move || check(&Tree::under_test()?));
    let doubtful = broken_on_ucx.iter().map(|&case| {
        let check = trial(vec![case]);
        long_test(format!("mpi::btl_uct::{launch}::{case}"), || evidence::as_on_ucx(check))
    });
    [sound].into_iter().chain(doubtful).collect()
}
