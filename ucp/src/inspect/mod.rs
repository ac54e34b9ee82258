//! Seeing inside a live job: counters, and a socket on which the process answers with a [`Report`].
//!
//! Nothing here runs until somebody asks. A thread of its own then visits each worker between two
//! of its calls, so a worker that has stopped calling progress can be looked at too.

mod counters;
mod gather;
pub mod report;
mod server;

use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use ucs::{Error, Result, bail, error};

pub(crate) use self::counters::{Tallies, Way, WorkerCounters};
pub use self::report::Report;
pub(crate) use self::server::Listing;

const ANSWER_TIME: Duration = Duration::from_secs(10);
const MAX_REPORT: u64 = 256 << 20;

/// `pid` is the process's number for itself, and `process` its folder in `/proc`.
fn socket_address(process: &str, pid: u32) -> std::io::Result<SocketAddr> {
    let namespace = std::fs::metadata(format!("{process}/ns/pid")).map_or(0, |file| file.ino());
    SocketAddr::from_abstract_name(format!("rucx-inspect-{namespace}-{pid}"))
}

/// Asks another process of this user, or as root of any, what its workers are doing.
pub fn inspect(pid: u32) -> Result<Report> {
    let process = format!("/proc/{pid}");
    let status = std::fs::read_to_string(format!("{process}/status"))
        .map_err(|cause| Error::os(format!("there is no process {pid}"), cause))?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    if field("State:").trim_start().starts_with(['T', 't']) {
        return Err(error!(BUSY, "process {pid} is stopped").with_remedy("let it continue first"));
    }
    let own_pid = field("NSpid:").split_whitespace().last().and_then(|last| last.parse().ok());
    let connected = socket_address(&process, own_pid.unwrap_or(pid))
        .and_then(|at| UnixStream::connect_addr(&at));
    let stream = connected.map_err(|_| {
        error!(UNREACHABLE, "process {pid} has no rucx worker that can be asked").with_remedy(
            "be its user, in its network namespace (nsenter -n -t PID), and leave UCX_VFS_ENABLE on",
        )
    })?;
    if getsockopt(&stream, sockopt::PeerCredentials).map(|peer| peer.pid() as u32) != Ok(pid) {
        bail!(UNREACHABLE, "another process answers in the name of process {pid}");
    }
    let mut text = String::new();
    (stream.set_read_timeout(Some(ANSWER_TIME)))
        .and_then(|()| stream.take(MAX_REPORT).read_to_string(&mut text))
        .map_err(|cause| Error::os(format!("process {pid} does not answer"), cause))?;
    if text.is_empty() {
        return Err(error!(
            REJECTED,
            "process {pid} answers only its own user and root, one at a time"
        ));
    }
    serde_json::from_str(&text).map_err(|cause| {
        error!(UNSUPPORTED, "cannot read the answer of process {pid}: {cause}")
            .with_remedy("use the ucx_info of the release that it runs on")
    })
}
