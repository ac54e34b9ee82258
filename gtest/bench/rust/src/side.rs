//! The two processes: starting, pinning and connecting them, and keeping them in step.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::{prctl, signal::Signal};
use nix::unistd::Pid;
use rucx::{Address, Context, Endpoint, Features, Worker};

use crate::Result;

const THIS_THREAD: Pid = Pid::from_raw(0);
const SWAP_TAG: u64 = 0;

pub struct Side {
    pub endpoint: Endpoint,
    pub worker: Worker,
    /// The first process keeps the time, and is the sender of a stream.
    second: Option<Child>,
}

impl Side {
    pub fn first() -> Result<Self> {
        let [own_cpu, other_cpu] = choose_cpus()?;
        let (near, far) = UnixStream::pair()?;
        let second = Command::new(std::env::current_exe()?)
            .arg(format!("--second-on-cpu={other_cpu}"))
            .args(std::env::args_os().skip(1))
            .stdin(OwnedFd::from(far))
            .spawn()?;
        let side = Self::connect(own_cpu, near)?;
        Ok(Self { second: Some(second), ..side })
    }

    pub fn second(cpu: usize) -> Result<Self> {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        Self::connect(cpu, std::io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    fn connect(cpu: usize, mut socket: UnixStream) -> Result<Self> {
        let mut only = CpuSet::new();
        only.set(cpu)?;
        sched_setaffinity(THIS_THREAD, &only)?;

        let worker = Context::new(Features::TAG)?.worker()?;
        let own = worker.address().pack()?;
        socket.write_all(&[&u16::try_from(own.len())?.to_ne_bytes(), &own[..]].concat())?;
        let mut length = [0; 2];
        socket.read_exact(&mut length)?;
        let mut theirs = vec![0; u16::from_ne_bytes(length).into()];
        socket.read_exact(&mut theirs)?;

        // A receive names no peer, so it would wait for ever.
        let endpoint = worker.endpoint().on_failure(|error| {
            eprintln!("bench-rust: the other process has gone: {error}");
            std::process::exit(1);
        });
        Ok(Self { endpoint: endpoint.connect(&Address::parse(&theirs)?)?, worker, second: None })
    }

    pub fn is_first(&self) -> bool {
        self.second.is_some()
    }

    /// Waits for the other side, and returns the first one's value on both.
    pub fn agree_on(&self, own: f64) -> Result<f64> {
        self.endpoint.tag_send(SWAP_TAG, Box::new(own.to_ne_bytes())).wait()?;
        let theirs = self.worker.tag_receive(SWAP_TAG, Box::new([0; 8])).wait()?.buffer;
        Ok(if self.is_first() { own } else { f64::from_ne_bytes(*theirs) })
    }

    pub fn transports(&self) -> String {
        Vec::from_iter(self.endpoint.transports().iter().map(ToString::to_string)).join(",")
    }

    pub fn finish(self) -> Result {
        self.endpoint.close().wait()?;
        match self.second.map(|mut second| second.wait()).transpose()? {
            Some(status) if !status.success() => Err("the second process failed".into()),
            _ => Ok(()),
        }
    }
}

/// As the C benchmark: the first allowed CPU and the next one, on another core if there is one.
fn choose_cpus() -> Result<[usize; 2]> {
    let set = sched_getaffinity(THIS_THREAD)?;
    let allowed = Vec::from_iter((0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)));
    let core = |cpu| {
        let siblings = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        std::fs::read_to_string(siblings).unwrap_or_else(|_| format!("{cpu}"))
    };
    let (first, last) = (allowed[0], allowed[allowed.len() - 1]);
    Ok([first, allowed.into_iter().find(|&cpu| core(cpu) != core(first)).unwrap_or(last)])
}
