//! Running a command on a private host.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;
use std::{env, fmt, thread};

use crate::{Result, Stop, Tree, ensure, guest, log, peers, source_path};

/// Output past this many bytes is dropped, and fails the job.
const OUTPUT_LIMIT: u64 = 64 << 20;
/// A failure shows this many lines from the end of the output.
const SHOWN_LINES: usize = 80;

/// The status with which a case says that it cannot run here. Its last line says why.
pub(crate) const SKIPPED: i32 = 77;
/// What tells `private-host` to make no network.
pub(crate) const KEEP_NETWORK: &str = "RUCX_KEEP_NETWORK";

/// A command that runs in fresh network, PID, IPC, UTS and mount namespaces.
///
/// It sees only loopback and an empty `/dev/shm`, and all that it starts ends with it.
#[derive(Clone, Debug)]
pub struct Job {
    settings: Vec<OsString>,
    words: Vec<OsString>,
    dir: Option<PathBuf>,
    time_limit: Duration,
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    PrivateHost,
    RealNetwork,
    Guest,
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let words = vec![program.as_ref().into()];
        let (time_limit, place) = (Duration::from_secs(120), Place::PrivateHost);
        Self { settings: Vec::new(), words, dir: None, time_limit, place }
    }

    /// A bash script, in which `$0` is the `prefix` of a tree whose tools it finds by name.
    pub fn script(prefix: &Path, commands: &str) -> Self {
        let commands = format!("PATH=$0/bin:$PATH; {commands}");
        Self::new("bash").args(["-o", "pipefail", "-c", &commands]).arg(prefix)
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable for the command, but not for the tools that prepare its host.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.settings.push([name.as_ref(), value.as_ref()].join("=".as_ref()));
        self
    }

    /// Runs on the libraries of `tree`.
    pub fn libraries(self, tree: &Tree) -> Self {
        self.env("LD_LIBRARY_PATH", tree.lib_dir())
    }

    pub fn current_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: Some(dir.into()), ..self }
    }

    /// Replaces the time limit of two minutes.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Keeps this machine's network, which a RoCE device cannot do without.
    pub fn on_real_network(self) -> Self {
        Self { place: Place::RealNetwork, ..self }
    }

    /// Runs beside the devices of `gtest/rdma/guest`. All of a test program's jobs share one guest,
    /// which may not see changes to a file that it has read, and keeps its own changes to itself.
    pub fn in_guest(self) -> Self {
        Self { place: Place::Guest, ..self }
    }

    /// Runs the command, which must exit with status 0.
    pub fn run(&self) -> Result<Output> {
        self.output()?.success()
    }

    /// Runs the command, and returns how it ended.
    pub fn output(&self) -> Result<Output> {
        if self.place == Place::Guest {
            let dir = self.dir.clone().map_or_else(env::current_dir, Ok)?;
            let line = format!("env --chdir={} {}", Quoted(dir.as_ref()), self.on_private_host());
            let time_limit = self.time_limit * guest::SLOWNESS;
            let (code, text) = guest::run(&line, time_limit, OUTPUT_LIMIT)?;
            return Ok(Output { code, text, job: Self { time_limit, ..self.clone() } });
        }
        let (mut reader, writer) = io::pipe()?;
        let mut command = private_host()?;
        if self.place == Place::RealNetwork {
            command.env(KEEP_NETWORK, "1");
        }
        command.arg("env").args(&self.settings).args(&self.words);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        let mut child = command.spawn()?;
        // The command holds writing ends of the pipe, which would keep it open for ever.
        drop(command);

        let (finished, wait) = mpsc::channel::<()>();
        let collector = thread::spawn(move || {
            let _finished = finished;
            let mut bytes = Vec::new();
            reader.by_ref().take(OUTPUT_LIMIT).read_to_end(&mut bytes)?;
            io::copy(&mut reader, &mut io::sink()).map(|dropped| (bytes, dropped))
        });
        if wait.recv_timeout(self.time_limit) == Err(mpsc::RecvTimeoutError::Timeout) {
            // This ends the first process of the PID namespace, and so all the others.
            child.kill()?;
        }
        let code = child.wait()?.code();
        let (bytes, dropped) = collector.join().expect("reading a pipe does not panic")?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let output = Output { code, text, job: self.clone() };
        ensure!(dropped == 0, "more than {OUTPUT_LIMIT} bytes of output\n{output}");
        Ok(output)
    }

    fn on_private_host(&self) -> String {
        let words = self.settings.iter().chain(&self.words);
        let words: String = words.map(|word| format!(" {}", Quoted(word))).collect();
        format!("{} env{words}", Quoted(source_path("private-host").as_ref()))
    }
}

/// The job as a line for a shell.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Place::PrivateHost => {}
            Place::RealNetwork => write!(f, "{KEEP_NETWORK}=1 ")?,
            Place::Guest => write!(f, "{} ", Quoted(guest::script().as_ref()))?,
        }
        f.write_str(&self.on_private_host())
    }
}

/// A word for a shell.
struct Quoted<'a>(&'a OsStr);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = self.0.to_string_lossy();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/=.,:_-".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            f.write_str(&word)
        } else {
            write!(f, "'{}'", word.replace('\'', r"'\''"))
        }
    }
}

/// How a [`Job`] ended.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit status, or 128 plus the fatal signal. `None` if the time ran out.
    pub code: Option<i32>,
    /// Standard output and standard error, in the order of writing.
    pub text: String,
    job: Job,
}

impl Output {
    /// Fails unless the exit status was 0.
    pub fn success(self) -> Result<Self> {
        ensure!(self.code == Some(0), "{self}");
        Ok(self)
    }

    /// The verdict on a case: it passes if it ends well, and logs no complaint unannounced.
    pub fn verdict(self) -> Result {
        if self.code == Some(SKIPPED) {
            return Err(Stop::Skipped(self.text.lines().last().unwrap_or_default().into()));
        }
        log::ensure_clean(&self.success()?)
    }

    /// The rest of each line that holds `marker`.
    pub fn after<'a>(&'a self, marker: &'a str) -> impl Iterator<Item = &'a str> {
        self.text.lines().filter_map(move |line| Some(line.split_once(marker)?.1.trim()))
    }
}

/// The command, the end of its output, and how it ended.
impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "$ {}", self.job)?;
        let hidden = self.text.lines().count().saturating_sub(SHOWN_LINES);
        if hidden > 0 {
            writeln!(f, "[{hidden} earlier lines]")?;
        }
        self.text.lines().skip(hidden).try_for_each(|line| writeln!(f, "{line}"))?;
        match self.code {
            Some(code) => write!(f, "[exit status {code}]"),
            None => write!(f, "[killed after {:?}]", self.job.time_limit),
        }
    }
}

/// The script that makes the namespaces, once it is known to work here.
fn private_host() -> Result<Command> {
    static WORKS: OnceLock<Result> = OnceLock::new();
    let command = || Command::new(source_path("private-host"));
    let probe = || {
        peers::program("unshare", "util-linux")?;
        peers::program("ip", "iproute2")?;
        let tried = command().arg("true").output()?;
        if tried.status.success() {
            return Ok(());
        }
        let why = String::from_utf8_lossy(&tried.stderr);
        Err(Stop::NotInstalled(format!("needs root or user namespaces: {}", why.trim())))
    };
    WORKS.get_or_init(probe).clone().map(|()| command())
}
