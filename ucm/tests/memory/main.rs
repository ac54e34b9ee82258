#![allow(unsafe_code)] // Maps memory, forks, and calls the CUDA driver.

mod cuda;
mod events;
mod registrations;

use std::ops::Range;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{env, thread};

use ucs::config::Config;
use ucs::rcache::Cache;

/// Hooks are for good, so a test that installs them runs again in a process of its own. Returns the
/// warnings that it logged there, or `None` in that process.
fn alone(body: impl FnOnce()) -> Option<Vec<String>> {
    const MARK: &str = "RUCX_TEST_ALONE";
    if env::var_os(MARK).is_some() {
        ucs::logging::init().unwrap();
        body();
        return None;
    }
    let test = thread::current().name().expect("tests have named threads").to_owned();
    let mut again = Command::new(env::current_exe().unwrap());
    let output = again.args(["--exact", "--nocapture", &test]).env(MARK, "1").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{}\n{text}", output.status);
    Some(text.lines().filter(|line| line.contains(" WARN ")).map(String::from).collect())
}

fn alone_and_quiet(body: impl FnOnce()) {
    assert_eq!(alone(body).unwrap_or_default(), [""; 0]);
}

fn config(settings: &[(&str, &str)]) -> Config {
    let mut config = Config::default();
    settings.iter().for_each(|(name, value)| config.set(name, value));
    config
}

/// A number that tells which registration serves the range.
fn serial(cache: &Cache<usize>, range: &Range<usize>) -> usize {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    *cache.get(range.clone(), |_| Ok(MADE.fetch_add(1, SeqCst))).unwrap()
}

/// Whether a range that has just been registered is still cached after `action`.
fn survives(cache: &Cache<usize>, range: &Range<usize>, action: impl FnOnce()) -> bool {
    let before = serial(cache, range);
    action();
    serial(cache, range) == before
}
