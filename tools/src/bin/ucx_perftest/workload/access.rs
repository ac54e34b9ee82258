//! Tests of one side's access to the other's memory: puts, gets and atomics.

use anyhow::{Result, ensure};
use rucx::transport::{Atomic, AtomicOp, Width};

use super::Workload;
use crate::catalog::{Action, Pattern};
use crate::payload;
use crate::rig::Rig;

/// The peer's memory, as long as a message, and ours that the peer reaches in the same way. Each
/// access first waits for room in its window.
pub trait Remote {
    /// Puts source 0 or 1. Only a ping-pong has the second.
    fn put(&mut self, source: usize) -> Result<()>;

    fn get(&mut self) -> Result<()>;

    fn atomic(&mut self, atomic: Atomic, fetches: bool) -> Result<()>;

    /// Waits until every access is complete, on both sides.
    fn flush(&mut self) -> Result<()>;

    /// Fills a source that no put is using.
    fn load(&mut self, source: usize, bytes: &[u8]) -> Result<()>;

    /// After a flush: what the last get has brought. Its buffer is wiped for the next.
    fn take_got(&mut self) -> Result<Vec<u8>>;

    /// After a flush: what the last fetching atomic has found.
    fn old_value(&self) -> Result<u64>;

    fn read_own(&self, offset: usize, room: &mut [u8]) -> Result<()>;

    fn write_own(&self, bytes: &[u8]) -> Result<()>;
}

pub struct Accesses<'r, G, R> {
    rig: &'r G,
    remote: R,
    action: Action,
    size: usize,
    width: Width,
    is_client: bool,
    is_ping_pong: bool,
    verifies: bool,
    /// The iterations so far, which is what an atomic finds in its word.
    count: u64,
}

/// What the last byte of a ping-pong's put is, in an iteration.
fn flag(count: u64) -> u8 {
    1 + (count % 2) as u8
}

impl<'r, G: Rig, R: Remote> Accesses<'r, G, R> {
    pub fn new(rig: &'r G, mut remote: R) -> Result<Self> {
        let (run, is_client) = (rig.seat().run, rig.seat().role.is_client());
        let (action, size, verifies) = (run.test.action, run.size(), run.verify);
        let is_ping_pong = run.test.pattern == Pattern::PingPong;
        let mut bytes = if verifies { payload::numbered(0, size) } else { payload::filler(size) }?;
        if action != Action::Get {
            bytes.fill(0);
        }
        remote.write_own(&bytes)?;
        if action == Action::Put && is_ping_pong {
            for source in [0, 1] {
                bytes[size - 1] = flag(source as u64);
                remote.load(source, &bytes)?;
            }
        }
        let width = Width::from_bytes(size).unwrap_or(Width::Bits64);
        Ok(Self { rig, remote, action, size, width, is_client, is_ping_pong, verifies, count: 0 })
    }

    #[inline(always)]
    fn start(&mut self) -> Result<()> {
        let atomic = |op, operand| Atomic { op, width: self.width, operand, expected: self.count };
        match self.action {
            Action::Get => self.remote.get(),
            Action::Add => self.remote.atomic(atomic(AtomicOp::Add, 1), false),
            Action::Fetch(op @ AtomicOp::Add) => self.remote.atomic(atomic(op, 1), true),
            Action::Fetch(op) => self.remote.atomic(atomic(op, self.count + 1), true),
            _ if self.verifies => self.put_numbered(),
            _ => self.remote.put(if self.is_ping_pong { (self.count % 2) as usize } else { 0 }),
        }
    }

    /// Waits for the peer's put or addition of this iteration.
    #[inline(always)]
    fn await_peer(&self) -> Result<()> {
        let (offset, expected) = match self.action {
            Action::Put => (self.size - 1, flag(self.count)),
            _ if cfg!(target_endian = "big") => (self.size - 1, (self.count + 1) as u8),
            _ => (0, (self.count + 1) as u8),
        };
        self.rig.until_written(|| {
            let mut found = [0];
            // The peer's stores are unknown to the compiler.
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            self.remote.read_own(offset, &mut found).map(|()| found[0] == expected)
        })?;
        if self.verifies && self.action == Action::Put { self.verify_own() } else { Ok(()) }
    }

    #[cold]
    fn put_numbered(&mut self) -> Result<()> {
        let mut bytes = payload::numbered(self.count, self.size)?;
        // A put's last byte may land before the others, so the flag goes in a second one.
        let flags = [Some(0), Some(flag(self.count))];
        for &flag in if self.is_ping_pong { &flags[..] } else { &[None] } {
            bytes.last_mut().zip(flag).into_iter().for_each(|(last, flag)| *last = flag);
            self.remote.load(0, &bytes)?;
            self.remote.put(0)?;
            self.remote.flush()?;
        }
        Ok(())
    }

    #[cold]
    fn verify_own(&self) -> Result<()> {
        let mut bytes = payload::filler(self.size - 1)?;
        self.remote.read_own(0, &mut bytes)?;
        payload::verify(self.count, 0, &bytes)
    }

    /// Checks the access that has just been started.
    #[cold]
    fn verify(&mut self) -> Result<()> {
        self.remote.flush()?;
        let expected = match self.action {
            Action::Get => return payload::verify_whole(0, self.size, &self.remote.take_got()?),
            Action::Put => {
                self.remote.get()?;
                self.remote.flush()?;
                return payload::verify_whole(self.count, self.size, &self.remote.take_got()?);
            }
            Action::Add => {
                let read = Atomic { op: AtomicOp::Add, width: self.width, operand: 0, expected: 0 };
                self.remote.atomic(read, true)?;
                self.remote.flush()?;
                self.count + 1
            }
            _ => self.count,
        };
        let (found, expected) =
            (self.remote.old_value()?, expected & (u64::MAX >> (64 - 8 * self.size)));
        ensure!(
            found == expected,
            "atomic {} is damaged: found {found}, not {expected}",
            self.count
        );
        Ok(())
    }
}

impl<G: Rig, R: Remote> Workload for Accesses<'_, G, R> {
    #[inline]
    fn step(&mut self) -> Result<()> {
        if self.is_client {
            self.start()?;
        }
        if self.is_ping_pong {
            self.await_peer()?;
            if !self.is_client {
                self.start()?;
            }
        } else if self.verifies {
            self.verify()?;
        }
        self.count += 1;
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        self.remote.flush()
    }
}
