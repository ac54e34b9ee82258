//! Our own MPI program, which verifies every payload, on each MPI and each of its ways to UCX.

use gtest::{CProgram, Output, Result, Tree, Trial, ensure, guest_test, log, long_test, test};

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
        let launch = Launch::new(mpi, 3, Route::SharedMemory);
        let rootless = launch.clone().unshared(&["--map-root-user"]);
        trials.push(trial("own_user_namespaces", rootless, all_in_shared_memory));
        let contained = launch.unshared(&["--map-root-user", "--ipc", "--mount"]);
        trials.push(trial("own_user_and_ipc_namespaces", contained, all_in_shared_memory));
    }
    for launch in launches(&[Mpi::OpenMpi5], &[2, 4]) {
        trials.push(trial("ucc", launch, ucc));
    }
    for launch in launches(&[Mpi::OpenMpi5], &[2]) {
        trials.extend(btl_uct_trials(&launch));
    }
    let ring_of = |mpi| Launch::new(mpi, 3, Route::Tcp).set("UCX_TLS", "tcp,self");
    trials.push(trial("named_ring", ring_of(Mpi::Mpich4), named_ring));
    trials.push(trial("wildcard_ring", ring_of(Mpi::Mpich5), wildcard_ring));
    trials.extend(trials_in_guest());
    trials
}

fn trials_in_guest() -> Vec<Trial> {
    let trial = |name: &str, short, launch: Launch, body: fn(&Tree, Launch) -> Result| {
        guest_test(format!("mpi::{name}::{launch}"), short, move || {
            body(&Tree::under_test()?, launch)
        })
    };
    let mut trials = Vec::new();
    for route in Route::RDMA {
        trials.push(trial(
            "named_ring",
            route == Route::Rc,
            Launch::new(Mpi::OpenMpi5, 2, route),
            named_ring,
        ));
        for (mpi, ranks) in [(Mpi::OpenMpi4, 2), (Mpi::OpenMpi5, 3), (Mpi::Mpich5, 2)] {
            trials.push(trial("two_sided", false, Launch::new(mpi, ranks, route), two_sided));
            trials.push(trial("one_sided", false, Launch::new(mpi, ranks, route), one_sided));
        }
    }
    let launch = Launch::new(Mpi::OpenMpi5, 2, Route::Rc);
    trials.push(trial("btl_uct", false, launch.clone(), |tree, launch| {
        btl_uct(
            tree,
            launch,
            &["expected_messages", "unexpected_messages", "collectives", "atomics"],
        )
    }));
    trials.push(trial("by_default", false, launch, by_default));
    trials
}

/// Open MPI takes UCX unasked where it finds certain transports and devices, as it would here if the
/// devices were Mellanox's. Only shared memory is left out, so that the library must choose RC.
fn by_default(tree: &Tree, launch: Launch) -> Result {
    let launch = launch.set("UCX_TLS", "^sm").set("OMPI_MCA_opal_common_ucx_tls", "rc_verbs");
    named_ring(tree, launch)
}

fn trial(name: &str, launch: Launch, body: fn(&Tree, Launch) -> Result) -> Trial {
    test(format!("mpi::{name}::{launch}"), move || body(&Tree::under_test()?, launch))
}

/// Runs the cases, in which each rank must send at least `bytes_per_rank` through UCP.
fn run(tree: &Tree, launch: &Launch, cases: &[&str], bytes_per_rank: u64) -> Result<Output> {
    let sources = ["mpi_point_to_point.c", "mpi_collective.c"].map(program_path);
    let program = CProgram::new(program_path("mpi_cases.c")).sources(sources);
    let job = launch.job(tree, &launch.mpi.build("mpicc", program)?)?;
    let output = job.args(cases).run()?;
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

/// For ranks that cannot open each other's descriptors, nor read each other's memory.
fn all_in_shared_memory(tree: &Tree, launch: Launch) -> Result {
    let output = run(tree, &launch, &[TWO_SIDED, ONE_SIDED].concat(), 2 * SWEEP)?;
    let lanes = log::bytes_sent(&output.text);
    let is_shared = lanes.keys().all(|lane| ["posix/memory", "self/memory"].contains(lane));
    ensure!(is_shared, "some bytes took another way: {lanes:?}\n{output}");
    Ok(())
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

fn btl_uct_trials(launch: &Launch) -> Vec<Trial> {
    const FAIL_ON_UCX: [&str; 2] = ["datatypes", "put_and_get"];
    let mut others = [TWO_SIDED, ONE_SIDED].concat();
    others.retain(|case| !FAIL_ON_UCX.contains(case));

    let name = format!("mpi::btl_uct::{launch}");
    let mut trials = Vec::from(FAIL_ON_UCX.map(|case| {
        let launch = launch.clone();
        let check = move |tree: &Tree| btl_uct(tree, launch.clone(), &[case]);
        long_test(format!("{name}::{case}"), || evidence::as_on_ucx(check))
    }));
    let launch = launch.clone();
    trials.push(test(name, move || btl_uct(&Tree::under_test()?, launch, &others)));
    trials
}

/// With no other BTL but `self`, ranks can only reach each other through the UCT API.
fn btl_uct(tree: &Tree, launch: Launch, cases: &[&str]) -> Result {
    let (domain, transport) = match launch.route {
        Route::SharedMemory => ("posix", "posix"),
        Route::Tcp => ("tcp", "tcp"),
        Route::Rc | Route::Ud => ("rxe0", "rc_verbs,ud_verbs"),
    };
    let mut launch = launch
        .set("OMPI_MCA_pml", "ob1")
        .set("OMPI_MCA_osc", "rdma")
        .set("OMPI_MCA_btl", "uct,self")
        .set("OMPI_MCA_btl_uct_memory_domains", domain)
        .set("OMPI_MCA_btl_uct_transports", transport);
    if !tree.is_rucx() {
        // The BTL packs up to `am.max_zcopy` bytes into a buffered send, which UCX's TCP segments
        // do not hold by default.
        launch = launch.set("UCX_TCP_TX_SEG_SIZE", "64k").set("UCX_TCP_RX_SEG_SIZE", "64k");
    }
    run(tree, &launch, cases, 0).map(drop)
}
