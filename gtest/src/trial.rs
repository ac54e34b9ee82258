//! How a test ends, and how that is reported.

use std::env;
use std::fmt::Display;

use libtest_mimic::{Arguments, Completion, Trial};

/// What a step of a test returns.
pub type Result<T = ()> = std::result::Result<T, Stop>;

/// Why a test did not pass.
#[derive(Clone, Debug)]
pub enum Stop {
    /// The test found a fault.
    Failed(String),
    /// Something that can be installed is missing. This is a skip, but a failure with `CI=true`.
    NotInstalled(String),
    /// This machine cannot run the test.
    Skipped(String),
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Fails the test with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Stop::Failed(format!($($message)+)));
        }
    };
}

/// A test that `make test` runs.
pub fn test(name: impl Into<String>, body: impl FnOnce() -> Result + Send + 'static) -> Trial {
    let in_ci = env::var_os("CI").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    Trial::ignorable_test(name, move || match body() {
        Ok(()) => Ok(Completion::Completed),
        Err(Stop::Failed(why)) => Err(why.into()),
        Err(Stop::NotInstalled(what)) if in_ci => Err(what.into()),
        Err(Stop::NotInstalled(why) | Stop::Skipped(why)) => Ok(Completion::ignored_with(why)),
    })
}

/// A test that runs only with `--include-ignored`, which `make test-full` passes.
pub fn long_test(name: impl Into<String>, body: impl FnOnce() -> Result + Send + 'static) -> Trial {
    test(name, body).with_ignored_flag(true)
}

/// A test in the RDMA guest, which `make test-rdma` finds by its name. `make test` has time only for
/// those that are `short`.
pub fn guest_test(
    name: impl Display,
    short: bool,
    body: impl FnOnce() -> Result + Send + 'static,
) -> Trial {
    test(format!("guest::{name}"), body).with_ignored_flag(!short)
}

/// Whether the command line asks for the long tests.
pub fn wants_long_tests() -> bool {
    let arguments = Arguments::from_args();
    arguments.include_ignored || arguments.ignored
}

/// Runs the tests that the command line selects, and exits.
pub fn run(mut trials: Vec<Trial>) -> ! {
    // Leaving long tests out, rather than listing them as ignored, lets real skips stand out.
    if !wants_long_tests() {
        trials.retain(|trial| !trial.has_ignored_flag());
    }
    let mut arguments = Arguments::from_args();
    // The programs under test poll without rest, so two tests at once only slow each other.
    arguments.test_threads.get_or_insert(1);
    libtest_mimic::run(&arguments, trials).exit()
}
