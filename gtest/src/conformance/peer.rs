//! A second process on the same resource. It trades lines with the case over pipes.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use ucs::MemoryType;
use uct::{Ep, Sent};

use super::device::OnDevice;
use super::memory::Exposed;
use super::node::{Letter, Node, PATIENCE, fill, idle, pattern};
use super::rig::Rig;

pub const EXPOSED_LENGTH: usize = 100_000;

pub fn flushed_letters() -> Vec<Letter> {
    (0..3000).map(|serial| Letter::packed(serial, 1000)).collect()
}

fn tell(out: &mut impl Write, bytes: &[u8]) {
    writeln!(out, "{}", bytes.iter().map(|byte| format!("{byte} ")).collect::<String>()).unwrap();
}

fn hear(input: &mut impl BufRead) -> Vec<u8> {
    let line = input.lines().next().expect("the other process has more to say").unwrap();
    line.split_whitespace().map(|byte| byte.parse().unwrap()).collect()
}

/// Returns when both processes have paired.
fn pair(ep: &Ep, input: &mut impl BufRead, output: &mut impl Write) {
    tell(output, &ep.address());
    ep.pair(&hear(input)).unwrap();
    tell(output, &[]);
    hear(input);
}

pub struct Peer {
    child: Child,
    output: BufReader<ChildStdout>,
    pub address: Vec<u8>,
}

impl Peer {
    /// Starts a process that does what [`play`] says for `role`, and trades addresses with it.
    pub fn start(rig: &Rig, role: &str, node: &Node) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--peer", &rig.folder, &rig.resource.to_string(), role])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut peer = Self { child, address: hear(&mut output), output };
        peer.tell(&node.iface.address());
        peer
    }

    /// Makes our endpoint to the peer. A role starts only then, if the transport pairs.
    pub fn connect(&mut self, node: &Node, cookie: u64) -> Ep {
        let ep = node.iface.connect(&self.address, cookie).unwrap();
        if node.pairs() {
            pair(&ep, &mut self.output, self.child.stdin.as_mut().unwrap());
        }
        ep
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn tell(&mut self, bytes: &[u8]) {
        tell(self.child.stdin.as_mut().unwrap(), bytes);
    }

    pub fn hear(&mut self) -> Vec<u8> {
        hear(&mut self.output)
    }

    pub fn hear_number(&mut self) -> u64 {
        u64::from_ne_bytes(self.hear().try_into().unwrap())
    }

    pub fn while_stopped(&self, work: impl FnOnce()) {
        let pid = Pid::from_raw(self.child.id() as _);
        kill(pid, Signal::SIGSTOP).unwrap();
        waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
        work();
        kill(pid, Signal::SIGCONT).unwrap();
    }

    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn join(mut self) {
        assert!(self.child.wait().unwrap().success());
    }
}

/// Answers each message with a short one of the same serial, sleeping whenever it can.
fn echo(node: &Node, ep: &Ep) -> ! {
    loop {
        node.progress();
        let messages = node.inbox.take();
        for message in &messages {
            let _ = Letter::short(message.serial().unwrap(), 0).send(ep, &[node]);
        }
        if messages.is_empty() && node.iface.arm() {
            assert!(node.wakes_within(PATIENCE), "the echo missed its wake-up");
        }
    }
}

pub fn play(rig: &Rig, role: &str) {
    let (input, output) = (&mut io::stdin().lock(), &mut io::stdout());
    let node = rig.open(role == "echo");
    tell(output, &node.iface.address());
    let address = hear(input);
    let paired = node.pairs().then(|| node.iface.connect(&address, 0).unwrap());
    paired.iter().for_each(|ep| pair(ep, input, output));
    let connect = || paired.unwrap_or_else(|| node.iface.connect(&address, 0).unwrap());
    match role {
        "echo" => echo(&node, &connect()),
        "idle" => idle(&[&node], Duration::MAX),
        "flood and exit" => {
            let ep = connect();
            assert_eq!(Letter::packed(0, 1000).send(&ep, &[&node]), Sent::Done);
            let (_, answers) = fill(&ep, |serial| Letter::packed(serial, 1000));
            let done = answers.iter().rposition(|&sent| sent == Sent::Done).map_or(1, |at| at + 2);
            tell(output, &(done as u64).to_ne_bytes());
            std::process::exit(0);
        }
        "flush and exit" => {
            let ep = connect();
            for letter in flushed_letters() {
                let _ = letter.send(&ep, &[&node]);
            }
            node.finish(&ep, &[&node]);
            std::process::exit(0);
        }
        "expose device memory" => {
            let exposed = OnDevice::new(rig, MemoryType::Cuda, pattern(1, EXPOSED_LENGTH));
            tell(output, exposed.key());
            tell(output, &exposed.address().to_ne_bytes());
            hear(input);
            assert!(exposed.content(EXPOSED_LENGTH) == pattern(2, EXPOSED_LENGTH));
        }
        "expose" => {
            let exposed = Exposed::new(rig, pattern(1, EXPOSED_LENGTH));
            tell(output, exposed.key());
            tell(output, &exposed.address().to_ne_bytes());
            hear(input);
            assert!(exposed.content() == pattern(2, EXPOSED_LENGTH));
        }
        _ => panic!("no such role: {role}"),
    }
}
