//! The conformance suite on `self` and on the installed plugins, also over doubles of their devices.

mod doubles;
mod loader;
mod network;
mod rdma;
mod tcp;

use gtest::cases;
use gtest::conformance::{Suite, messages, node, plugin_folder, rig, skip};

static SUITE: Suite = Suite {
    prepare_host: network::add_devices,
    own_cases: |resource| match resource {
        "tcp/lo" => tcp::CASES,
        _ if resource.contains("_verbs/") => rdma::CASES,
        _ => doubles::own_cases(resource),
    },
    ..Suite::USUAL
};

fn main() {
    SUITE.play_any_role();
    gtest::run(
        loader::trials().into_iter().chain(SUITE.trials()).chain(doubles::trials(&SUITE)).collect(),
    )
}
