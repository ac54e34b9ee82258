//! Version 1 of the Process Management Interface, which MPICH's and Intel's launchers and
//! `srun --mpi=pmi2` serve: lines of `name=value` words over an inherited socket.
#![allow(unsafe_code)] // Borrows that socket.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result, ensure};

const MAX_LINE: u64 = 4096;

struct Server(BufReader<File>);

/// Returns rank 0's value for `key`, which that rank gives.
pub fn share(fd: u32, key: &str, value: Option<&str>) -> Result<String> {
    let fd = i32::try_from(fd)?;
    // SAFETY: the launcher has left this descriptor to us, and nothing here closes it. If it has
    // not, duplicating fails.
    let socket = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
    let socket = socket.with_context(|| format!("PMI_FD={fd}"))?;
    let mut server = Server(BufReader::new(socket.into()));
    server.ask("init pmi_version=1 pmi_subversion=1")?;
    let space = field(&server.ask("get_my_kvsname")?, "kvsname")?;
    if let Some(value) = value {
        server.ask(&format!("put kvsname={space} key={key} value={value}"))?;
    }
    server.ask("barrier_in")?;
    let shared = field(&server.ask(&format!("get kvsname={space} key={key}"))?, "value")?;
    server.ask("finalize")?;
    Ok(shared)
}

impl Server {
    fn ask(&mut self, command: &str) -> Result<String> {
        let mut answer = String::new();
        self.0.get_mut().write_all(format!("cmd={command}\n").as_bytes())?;
        self.0.by_ref().take(MAX_LINE).read_line(&mut answer)?;
        let has_failed = answer.is_empty() || field(&answer, "rc").is_ok_and(|code| code != "0");
        ensure!(!has_failed, "it has answered {command:?} with {answer:?}");
        Ok(answer)
    }
}

fn field(answer: &str, name: &str) -> Result<String> {
    let mut words = answer.split_whitespace();
    let found = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    found.map(Into::into).with_context(|| format!("its answer {answer:?} has no {name}"))
}
