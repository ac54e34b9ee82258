//! Putting a client on a tree, and proving that it ran there.
//!
//! Clients have transports of their own, and find UCX by `RPATH`, so a job that passes has not yet
//! shown anything about rucx.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use gtest::{Output, Result, Stop, Tree, ensure, log, peers};

use crate::shared_library;

/// Variables for the processes of a client.
pub type Settings = Vec<(&'static str, OsString)>;

/// The way by which bytes are meant to travel.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    SharedMemory,
    Tcp,
    /// The last two exist in the RDMA guest.
    Rc,
    Ud,
}

impl Route {
    pub const BOTH: [Self; 2] = [Self::SharedMemory, Self::Tcp];
    pub const RDMA: [Self; 2] = [Self::Rc, Self::Ud];

    /// Shared memory needs no setting: the library must choose it.
    pub fn setting(self) -> Option<(&'static str, OsString)> {
        (self != Self::SharedMemory).then(|| ("UCX_TLS", self.to_string().into()))
    }

    fn includes(self, lane: &str) -> bool {
        let transport = lane.split('/').next().unwrap_or(lane);
        match self {
            Self::SharedMemory => ["posix", "sysv", "cma"].contains(&transport),
            Self::Tcp => transport == "tcp",
            Self::Rc => transport == "rc_verbs",
            Self::Ud => transport == "ud_verbs",
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SharedMemory => "shm",
            Self::Tcp => "tcp",
            Self::Rc => "rc",
            Self::Ud => "ud",
        })
    }
}

/// Libraries that put a process on `tree` and make it say so, as a value for `LD_PRELOAD`.
pub fn preload(tree: &Tree) -> Result<OsString> {
    Ok([tree.preload(), shared_library("witness.c")?].join(":".as_ref()))
}

/// Makes rucx count its traffic. UCX has no such lines, and is wordy at this level.
pub fn traffic_log(tree: &Tree) -> Option<(&'static str, OsString)> {
    let level = std::env::var_os("UCX_LOG_LEVEL").unwrap_or_else(|| "info".into());
    tree.is_rucx().then_some(("UCX_LOG_LEVEL", level))
}

/// The client mapped the core of `tree`, and no library of any other rucx or UCX.
pub fn ensure_loaded(tree: &Tree, output: &Output) -> Result {
    let core = if tree.is_rucx() { "librucx.so.0" } else { "libucp.so.0" };
    let core = tree.lib_dir().join(core).canonicalize()?;
    // A launcher may cut a line in two, so only names of real files count.
    let mapped = || output.after("mapped:").map(Path::new).filter(|path| path.is_file());
    ensure!(mapped().any(|path| path == core), "{} was not loaded\n{output}", core.display());
    let is_foreign = |path: &&Path| !path.starts_with(tree.lib_dir());
    let foreign: Vec<_> = mapped().filter(is_foreign).collect();
    ensure!(foreign.is_empty(), "these were loaded too: {foreign:?}\n{output}");
    Ok(())
}

/// rucx says that it sent at least this many bytes by `route`.
pub fn ensure_carried(tree: &Tree, output: &Output, route: Route, at_least: u64) -> Result {
    let mut lanes = log::bytes_sent(&output.text);
    // A put or a get is no message, and a message's bytes may have gone as a transfer.
    for (lane, bytes) in log::bytes_transferred(&output.text) {
        let sent = lanes.entry(lane).or_default();
        *sent = bytes.max(*sent);
    }
    let sent: u64 = lanes.iter().filter(|(lane, _)| route.includes(lane)).map(|(_, n)| n).sum();
    ensure!(
        sent >= at_least || !tree.is_rucx(),
        "expected {at_least} bytes or more over {route}, but the log shows {lanes:?}\n{output}"
    );
    Ok(())
}

/// rucx logged no warning or error. UCX does, when ranks leave a job at different times.
pub fn ensure_quiet(tree: &Tree, output: &Output) -> Result {
    if tree.is_rucx() { log::ensure_clean(output) } else { Ok(()) }
}

/// Runs a check that need only pass where it passes on UCX 1.22. Where both fail, it is skipped.
pub fn as_on_ucx(check: impl Fn(&Tree) -> Result) -> Result {
    let tree = Tree::under_test()?;
    let ours = check(&tree);
    let Err(Stop::Failed(_)) = ours else { return ours };
    let ucx = peers::reference_ucx()?;
    if ucx.prefix() != tree.prefix() && check(&ucx).is_ok() { ours } else { Err(fails_on_ucx()) }
}

pub fn fails_on_ucx() -> Stop {
    Stop::Skipped("fails on UCX 1.22 too".into())
}
