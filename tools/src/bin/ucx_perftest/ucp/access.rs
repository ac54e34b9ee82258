//! Puts, gets and atomics.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context, Result};
use rucx::transport::{self, AtomicOp, Width};
use rucx::{Access, Atomic, Fetching, Memory, MemoryType, Operation, Parts, Received, RemoteKey};

use super::Link;
use super::buffers::Buffers;
use super::window::{Receives, Sends};
use crate::catalog::{Action, Pattern};
use crate::workload::Remote;

enum InFlight {
    Posted(Operation<()>),
    Narrow(Operation<Fetching<u32>>),
    Wide(Operation<Fetching<u64>>),
}

pub struct Target<'r> {
    link: &'r Link<'r>,
    key: RemoteKey,
    sources: Vec<Rc<Parts>>,
    puts: Sends,
    gets: Receives,
    atomics: VecDeque<InFlight>,
    window: usize,
    old_value: u64,
    own: Memory,
    is_own_on_host: bool,
    buffers: Buffers,
}

impl<'r> Target<'r> {
    pub fn new(link: &'r Link<'r>, buffers: Buffers) -> Result<Self> {
        let (run, action) = (link.seat.run, link.seat.run.test.action);
        let (memories, window) = (run.memories, run.window());
        let own = buffers.context.allocate_as(run.size().max(1), Access::all(), memories.receive);
        let own = own.with_context(|| {
            format!("no room for {} bytes of {} memory", run.size(), memories.receive)
        })?;
        let key = link.endpoint.unpack_key(&link.seat.swap(&own.pack_key()?)?)?;
        let is_client = link.seat.role.is_client();
        let sources = match (action, run.test.pattern) {
            (Action::Put, Pattern::PingPong) => 2,
            _ => usize::from(action == Action::Put && is_client),
        };
        let gets = is_client && (action == Action::Get || action == Action::Put && run.verify);
        Ok(Self {
            link,
            key,
            sources: (0..sources)
                .map(|_| buffers.source(run).map(Rc::new))
                .collect::<Result<_>>()?,
            puts: Sends::new(window),
            gets: Receives::new(link, gets, memories.send, || buffers.source(run))?,
            atomics: VecDeque::with_capacity(window),
            window,
            old_value: 0,
            own,
            is_own_on_host: memories.receive == MemoryType::Host,
            buffers,
        })
    }

    #[inline(always)]
    fn finish_atomic(&mut self, atomic: InFlight) -> Result<()> {
        match atomic {
            InFlight::Posted(posted) => self.link.wait(posted)??,
            InFlight::Narrow(fetch) => self.old_value = self.link.wait(fetch)??.into(),
            InFlight::Wide(fetch) => self.old_value = self.link.wait(fetch)??,
        }
        Ok(())
    }
}

#[inline(always)]
fn narrowed<T>(atomic: transport::Atomic, cut: fn(u64) -> T) -> Atomic<T> {
    let operand = cut(atomic.operand);
    match atomic.op {
        AtomicOp::Add => Atomic::Add(operand),
        AtomicOp::And => Atomic::And(operand),
        AtomicOp::Or => Atomic::Or(operand),
        AtomicOp::Xor => Atomic::Xor(operand),
        AtomicOp::Swap => Atomic::Swap(operand),
        AtomicOp::CompareSwap => {
            Atomic::CompareSwap { expected: cut(atomic.expected), new: operand }
        }
    }
}

fn unseen(_: u64, _: &Received<Parts>) -> Result<()> {
    Ok(())
}

impl Remote for Target<'_> {
    #[inline(always)]
    fn put(&mut self, source: usize) -> Result<()> {
        let source = Rc::clone(&self.sources[source]);
        self.puts.start(self.link, || self.link.endpoint.put(&self.key, 0, source))
    }

    #[inline(always)]
    fn get(&mut self) -> Result<()> {
        self.gets.start(self.link, 0, unseen, |room| self.link.endpoint.get(&self.key, 0, room))
    }

    #[inline(always)]
    fn atomic(&mut self, atomic: transport::Atomic, fetches: bool) -> Result<()> {
        let is_full = self.atomics.len() == self.window;
        if let Some(oldest) = self.atomics.pop_front_if(|_| is_full) {
            self.finish_atomic(oldest)?;
        }
        let (endpoint, key) = (&self.link.endpoint, &self.key);
        let (narrow, wide) = (narrowed(atomic, |it| it as u32), narrowed(atomic, |it| it));
        self.atomics.push_back(match (atomic.width, fetches) {
            (Width::Bits32, false) => InFlight::Posted(endpoint.atomic(key, 0, narrow)),
            (Width::Bits64, false) => InFlight::Posted(endpoint.atomic(key, 0, wide)),
            (Width::Bits32, true) => InFlight::Narrow(endpoint.fetch(key, 0, narrow)),
            (Width::Bits64, true) => InFlight::Wide(endpoint.fetch(key, 0, wide)),
        });
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.puts.finish(self.link)?;
        self.gets.finish(self.link, unseen)?;
        while let Some(oldest) = self.atomics.pop_front() {
            self.finish_atomic(oldest)?;
        }
        Ok(self.link.wait(self.link.endpoint.flush())??)
    }

    fn load(&mut self, source: usize, bytes: &[u8]) -> Result<()> {
        self.buffers.write(Rc::get_mut(&mut self.sources[source]).expect("no put has it"), bytes)
    }

    fn take_got(&mut self) -> Result<Vec<u8>> {
        let room = self.gets.spares.last_mut().expect("no get has it");
        let bytes = self.buffers.read(room)?;
        self.buffers.write(room, &vec![0; bytes.len()]).map(|()| bytes)
    }

    fn old_value(&self) -> Result<u64> {
        Ok(self.old_value)
    }

    #[inline(always)]
    fn read_own(&self, offset: usize, room: &mut [u8]) -> Result<()> {
        match self.is_own_on_host {
            true => Ok(self.own.read(offset, room)?),
            false => self.buffers.gpu().read(self.own.address() + offset, room),
        }
    }

    fn write_own(&self, bytes: &[u8]) -> Result<()> {
        match self.is_own_on_host {
            true => Ok(self.own.write(0, bytes)?),
            false => self.buffers.gpu().write(self.own.address(), bytes),
        }
    }
}
