mod config;
mod containers;
mod errors;
mod events;
mod logging;
mod rcache;
mod sealed;
mod values;

/// The same cases on every run.
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

/// A path for a file that only this test uses.
fn scratch(name: &str) -> String {
    format!("{}/{name}-{:x}", env!("CARGO_TARGET_TMPDIR"), ucs::random::u64())
}
