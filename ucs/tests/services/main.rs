mod config;
mod containers;
mod crash;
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

/// What is set once in a process is tested in a new one: this runs `test` with only these variables,
/// and with one that [`is_rerun`] finds.
fn rerun(test: &str, variables: &[(&str, &str)]) -> std::process::Command {
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args([test, "--exact"]).env_clear().env("IS_RERUN", "y").envs(variables.iter().copied());
    again
}

fn is_rerun() -> bool {
    std::env::var_os("IS_RERUN").is_some()
}
