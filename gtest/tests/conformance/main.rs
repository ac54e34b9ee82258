//! The conformance suite on `self` and on the installed plugins, also over doubles of their devices.

mod doubles;
mod example;
mod loader;
mod network;
mod postponing;
mod rdma;
mod tcp;

use gtest::cases;
use gtest::conformance::{Suite, messages, node, rig, skip};

static SUITE: Suite = Suite {
    prepare_host: network::add_devices,
    own_cases: |resource| match resource {
        "tcp/lo" => tcp::CASES,
        _ if resource.contains("_verbs/") => rdma::CASES,
        _ => doubles::own_cases(resource),
    },
    ..Suite::USUAL
};

/// What `make test` has time for in the RDMA guest.
const SHORT: &[&str] = &[
    "filling_up_and_recovering",
    "each_arrival_wakes_a_sleeper",
    "a_fence_orders_transfers",
    "atomics_do_what_the_cpu_would",
    "what_is_flushed_survives_the_senders_exit",
];

fn main() {
    SUITE.play_any_role();
    let on_host = [
        loader::trials(),
        postponing::trials(),
        SUITE.trials(),
        doubles::trials(&SUITE),
        example::trials(),
    ];
    let in_guest =
        ["rc_verbs/rxe0:1", "ud_verbs/rxe0:1"].map(|one| SUITE.trials_in_guest(one, SHORT));
    gtest::run(on_host.into_iter().chain(in_guest).flatten().collect())
}
