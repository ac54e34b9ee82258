//! A server that the client starts on its own host.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use anyhow::{Context, Result};

use super::Control;
use crate::affinity;

pub struct Twin {
    /// Closed first, which ends the child if nothing else has.
    pub control: Control,
    _child: Awaited,
}

struct Awaited(Child);

impl Drop for Awaited {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

impl Twin {
    /// The server gets the second half of the CPUs. Returns those that are left for the client.
    pub fn start(cpus: &[usize]) -> Result<(Self, &[usize])> {
        let (own, other) =
            if cpus.len() > 1 { cpus.split_at(cpus.len() / 2) } else { (cpus, cpus) };
        let spawn = || -> io::Result<_> {
            let (socket, input) = UnixStream::pair()?;
            let mut command = Command::new(std::env::current_exe()?);
            command.arg("--serve-parent").args(other.iter().map(|cpu| format!("-c{cpu}")));
            Ok((socket, Awaited(command.stdin(OwnedFd::from(input)).spawn()?)))
        };
        let (socket, child) = spawn().context("cannot start the server")?;
        let control = Control::greet(socket.into(), format!("process {}", child.0.id()))?;
        let this = Self { control, _child: child };
        affinity::confine(own)?;
        Ok((this, own))
    }

    /// The other end, in the child.
    pub fn parent() -> Result<Control> {
        let socket = io::stdin().as_fd().try_clone_to_owned().context("no standard input")?;
        Control::greet(socket.into(), format!("process {}", std::os::unix::process::parent_id()))
    }
}
