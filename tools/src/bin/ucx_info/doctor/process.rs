//! Runs a task in child processes, within a time limit.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rucx::Error;
use serde::de::DeserializeOwned;

use super::channel::PATIENCE;
use super::report::Problem;
use super::task::{Task, VERDICT};

/// A child that has not given up by itself this long after its time is stuck in a call.
const GRACE: Duration = Duration::from_secs(3);
/// No task starts later than this.
const TOTAL_TIME: Duration = Duration::from_secs(120);
const SEE_KERNEL: &str = "see the kernel's log (dmesg), and any seccomp filter or device driver";

pub struct Runner {
    program: PathBuf,
    start: Instant,
}

pub struct Outcome<T> {
    pub result: Result<T, Problem>,
    /// What the children have logged, each line once.
    pub warnings: Vec<String>,
}

impl Runner {
    pub fn new() -> Self {
        // Without /proc, the name that we were started by must do.
        let program = env::current_exe().ok().or_else(|| env::args_os().next().map(Into::into));
        Self { program: program.unwrap_or_default(), start: Instant::now() }
    }

    pub fn run<T: DeserializeOwned>(&self, task: &Task) -> Outcome<T> {
        if self.start.elapsed() > TOTAL_TIME {
            let cause = format!("not tried, since the others have taken {TOTAL_TIME:?}");
            let result = Err(Problem::new(cause, "mend those that ran out of time"));
            return Outcome { result, warnings: Vec::new() };
        }
        let mut children = Vec::new();
        let started = self.start_children(task, &mut children);
        let output = started.map(|pipe| read_until(pipe, Instant::now() + PATIENCE + GRACE));
        let (text, has_ended) = output.as_ref().map_or(("", false), |(text, end)| (text, *end));
        let accident = reap(children, has_ended);

        let (verdicts, log): (Vec<_>, Vec<_>) =
            text.lines().partition(|line| line.starts_with(VERDICT));
        let mut warnings = Vec::from_iter(log.into_iter().map(|line| message_of(line).to_owned()));
        warnings.sort();
        warnings.dedup();
        let verdicts =
            verdicts.iter().flat_map(|line| serde_json::from_str(&line[VERDICT.len()..]));
        // The first error is the cause of any other.
        let result = verdicts.collect::<Result<Vec<T>, Problem>>().and_then(|mut answers| {
            output.map_err(|cause| Error::os("cannot start a process", cause))?;
            let is_complete = accident.is_none() && answers.len() == task.processes();
            let cause = accident.unwrap_or_else(|| "a process has ended with no answer".into());
            answers.pop().filter(|_| is_complete).ok_or_else(|| Problem::new(cause, SEE_KERNEL))
        });
        Outcome { result, warnings }
    }

    /// Returns the pipe that all their output goes to.
    fn start_children(&self, task: &Task, children: &mut Vec<Child>) -> io::Result<PipeReader> {
        let (reader, writer) = io::pipe()?;
        let inputs = <[UnixStream; 2]>::from(UnixStream::pair()?);
        for (number, input) in inputs.into_iter().take(task.processes()).enumerate() {
            let mut command = Command::new(&self.program);
            command.arg("--doctor-task").arg(serde_json::to_string(&(task, number))?);
            command.env("UCX_LOG_LEVEL", "warn").env("UCX_LOG_FILE", "stdout");
            if !matches!(task, Task::Default) {
                command.env("UCX_WARN_UNUSED_ENV_VARS", "n");
            }
            command.stdin(Stdio::from(OwnedFd::from(input)));
            children.push(command.stdout(writer.try_clone()?).stderr(writer.try_clone()?).spawn()?);
        }
        Ok(reader)
    }
}

/// Returns the text, and whether its end came in time.
fn read_until(mut pipe: PipeReader, deadline: Instant) -> (String, bool) {
    let (mut bytes, mut chunk) = (Vec::new(), [0; 4096]);
    let has_ended = loop {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { break false };
        let timeout = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
        if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], timeout) == Ok(1) {
            match pipe.read(&mut chunk) {
                Ok(count @ 1..) => bytes.extend_from_slice(&chunk[..count]),
                _ => break true,
            }
        }
    };
    (String::from_utf8_lossy(&bytes).into_owned(), has_ended)
}

/// Says how a child has ended, if not well. One that is stuck in the kernel is left behind.
fn reap(mut children: Vec<Child>, have_ended: bool) -> Option<String> {
    if !have_ended {
        children.iter_mut().for_each(|child| _ = child.kill());
    }
    let deadline = Instant::now() + GRACE;
    let wait = |child: &mut Child| loop {
        match child.try_wait() {
            Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(1)),
            ended => break ended.ok().flatten(),
        }
    };
    let statuses = Vec::from_iter(children.iter_mut().filter_map(wait));
    if !have_ended {
        return Some(format!("a process was stuck for {:?}", PATIENCE + GRACE));
    }
    let failure = statuses.into_iter().find(|status| !status.success());
    failure.map(|status| format!("a process has ended with {status}"))
}

/// A line of the log, without its time, place and level.
fn message_of(line: &str) -> &str {
    let after_level = line.split_once(" UCX ").and_then(|(_, rest)| rest.trim().split_once(' '));
    after_level.map_or(line, |(_, message)| message.trim())
}
