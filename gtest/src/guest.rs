//! A shell in the RDMA guest, which runs all of a test program's jobs, so that they share one boot.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::{Result, Stop, ensure, peers, source_path};

/// How many times its limit a job may take on an emulated CPU.
pub(crate) const SLOWNESS: u32 = 5;
/// Starts the line that ends a job's output, and has its status.
const END: &str = "\x1eend of job: ";
/// How much longer than its job the guest may take, to boot and to stop the job.
const GRACE: Duration = Duration::from_secs(180);
/// The status with which `timeout` says that it has sent SIGKILL.
const KILLED: i32 = 137;

pub(crate) fn script() -> PathBuf {
    source_path("rdma/guest")
}

/// Runs a line of shell. Returns its status, unless the time ran out, and its output.
pub(crate) fn run(line: &str, time: Duration, most_bytes: u64) -> Result<(Option<i32>, String)> {
    static SHELL: Mutex<Option<Shell>> = Mutex::new(None);
    let mut kept = SHELL.lock()?;
    // A guest that fails is not put back, so the next job gets a new one.
    let mut shell = kept.take().map_or_else(Shell::start, Ok)?;
    let ending = shell.run(line, time, most_bytes)?;
    *kept = Some(shell);
    Ok(ending)
}

/// The guest stops when its input ends, which it does at the latest when this process exits.
struct Shell {
    guest: Child,
    lines: mpsc::Receiver<Vec<u8>>,
}

impl Shell {
    fn start() -> Result<Self> {
        if env::consts::ARCH != "x86_64" {
            return Err(Stop::Skipped("the RDMA guest needs an x86-64 machine".into()));
        }
        let peers = peers::fetched("guest")?.with_file_name("");
        let (reader, writer) = io::pipe()?;
        let guest = Command::new(script())
            .args(["--interactive", "--limit", "0", "sh"])
            .env("RUCX_PEERS", peers)
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let (sender, lines) = mpsc::sync_channel(1024);
        thread::spawn(move || {
            let lines = BufReader::new(reader).split(b'\n').map_while(io::Result::ok);
            lines.into_iter().try_for_each(|line| sender.send(line))
        });
        Ok(Self { guest, lines })
    }

    fn run(&mut self, line: &str, time: Duration, most: u64) -> Result<(Option<i32>, String)> {
        let (start, mut text) = (Instant::now(), String::new());
        let (input, seconds) = (self.guest.stdin.as_mut().expect("a pipe"), time.as_secs_f64());
        let job = format!("timeout --foreground --signal KILL {seconds} {line} </dev/null 2>&1");
        // If the guest is gone, its last words say more than the broken pipe.
        _ = writeln!(input, "{job}; echo \"{END}$?\"");
        loop {
            let Ok(line) = self.lines.recv_timeout((time + GRACE).saturating_sub(start.elapsed()))
            else {
                return Err(Stop::Failed(format!("$ {line}\n{text}[the guest stopped or hangs]")));
            };
            text += &String::from_utf8_lossy(&line);
            let last_line = text.rfind('\n').map_or(0, |end| end + 1);
            if let Some(at) = text[last_line..].find(END).map(|at| last_line + at) {
                let code = text.split_off(at)[END.len()..].parse()?;
                let is_late = code == KILLED && start.elapsed() >= time;
                return Ok(((!is_late).then_some(code), text));
            }
            text.push('\n');
            ensure!(text.len() as u64 <= most, "more than {most} bytes of output");
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // This closes the input first.
        _ = self.guest.wait();
    }
}
