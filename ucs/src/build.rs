//! What this build has in it. `configure-profiles/` holds the choices.

/// Assertions, checks that handles are live, and a log line for each call at the level `trace`.
pub const HAS_CHECKS: bool = cfg!(debug_assertions);

/// Whether `UCX_PROFILE_MODE` can time the library's calls.
pub const HAS_TIMINGS: bool = HAS_CHECKS || cfg!(feature = "prof");

/// The `NAME` of `make PROFILE=NAME`, or the profile that a build by Cargo alone amounts to.
pub const PROFILE: &str = match option_env!("RUCX_BUILD_PROFILE") {
    Some(name) => name,
    None if HAS_CHECKS => "devel",
    None if HAS_TIMINGS => "prof",
    None => "release",
};
