//! Each function here takes any bytes, and panics only if rucx does or breaks a promise.
// The modules that it includes from other crates have tests, which build only there.
#![cfg(not(test))]

mod frames;
mod names;
mod script;
mod settings;
mod streams;

pub use frames::engine_frames;
pub use names::{address, key};
pub use settings::settings;
pub use streams::transport_frames;
// What the modules that `streams` includes expect to find here.
use {ucp::Address, uct_ib::seam};

fn context(registry: &uct::Registry, settings: &[(&str, &str)]) -> std::sync::Arc<ucp::Context> {
    let mut config = ucs::config::Config::default();
    settings.iter().for_each(|(name, value)| config.set(name, value));
    config.set("VFS_ENABLE", "n");
    let features = ucp::Features::all() - ucp::Features::WAKEUP;
    let params = ucp::ContextParams { features, ..Default::default() };
    ucp::Context::new(registry, &config, params).unwrap()
}

/// Cuts `input` into pieces, each after a byte that gives its length.
fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&length, rest) = input.split_first()?;
        let (piece, rest) = rest.split_at(rest.len().min(length.into()));
        input = rest;
        Some(piece)
    })
}
