//! Puts, gets and atomics.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use rucx::transport::{Atomic, AtomicOp, Capabilities, Ep, Loan, Sent, Width};

use super::Port;
use super::block::{Block, Mapping};
use crate::catalog::Action;
use crate::plan::Layout;
use crate::workload::Remote;

enum Way {
    /// Loads and stores.
    Mapped(Mapping),
    /// Calls that return when they are done.
    Copies,
    /// The device works while we go on.
    Transfers { is_registered: bool },
}

pub struct Target<'r> {
    port: &'r Port<'r>,
    own: &'r Block,
    way: Way,
    address: u64,
    key: Vec<u8>,
    old_value: u64,
}

type Transfer = fn(&Ep, Loan, u64, &[u8]) -> rucx::Result<Sent>;

impl<'r> Target<'r> {
    pub fn new(port: &'r Port<'r>) -> Result<Self> {
        let (run, attr, resource) = (port.seat.run, port.iface.attr(), port.iface.resource());
        let (domain, action, layout) = (port.iface.domain(), run.test.action, run.layouts().send);
        let maps = domain.attr().attaches();
        let [copies, transfers] =
            [Capabilities::REMOTE_COPY, Capabilities::TRANSFERS].map(|it| port.can(it));
        ensure!(
            maps || copies || transfers,
            "{resource} has no puts, gets or atomics; UCP's tests emulate them"
        );
        for memory in [run.memories.send, run.memories.receive] {
            ensure!(attr.memory.has(memory), "{resource} cannot reach {memory} memory (-m)");
        }
        let own = port.blocks.exposed.as_ref().expect("the test is one-sided");
        let Some(region) = &own.region else {
            bail!("{resource} cannot expose {} memory (-m)", run.memories.receive);
        };
        let offer = [&region.info().owner_address.to_le_bytes(), region.key().as_bytes()].concat();
        let offer = port.seat.swap(&offer)?;
        let (address, key) = offer.split_first_chunk().context("the peer has sent no key")?;

        let is_registered = layout == Layout::Zcopy;
        let way = match port.blocks.local[0].is_on_host() {
            true if maps => Way::Mapped(Mapping::new(domain, key)?),
            true if copies && !(transfers && is_registered) => Way::Copies,
            _ => Way::Transfers { is_registered },
        };
        if let Way::Transfers { .. } = way {
            let limit = if is_registered { attr.max_transfer } else { attr.max_unregistered };
            ensure!(transfers, "{resource} copies only from and to host memory (-m)");
            ensure!(
                run.size() <= limit,
                "a {} access of {resource} has at most {limit} bytes (-s, -D)",
                layout.name()
            );
        }
        if let Some(width) = Width::from_bytes(run.size()).filter(|_| action.is_atomic()) {
            let op = if let Action::Fetch(op) = action { op } else { AtomicOp::Add };
            let can = maps || attr.can_apply(&Atomic { op, width, operand: 0, expected: 0 });
            ensure!(can, "{resource} has no such atomic of {} bytes", run.size());
        }
        Ok(Self {
            port,
            own,
            way,
            address: u64::from_le_bytes(*address),
            key: key.into(),
            old_value: 0,
        })
    }

    /// Gives `access` each part of `block`, and its address at the peer.
    #[inline(always)]
    fn each_part(
        &self,
        block: &Block,
        mut access: impl FnMut(Range<usize>, u64) -> Result<()>,
    ) -> Result<()> {
        let mut parts = block.parts.iter().filter(|part| !part.is_empty());
        let next =
            |at, part: &Range<usize>| access(part.clone(), at).map(|()| at + part.len() as u64);
        parts.try_fold(self.address, next).map(drop)
    }

    #[inline(always)]
    fn transfer(&self, block: &Block, is_registered: bool, start: Transfer) -> Result<()> {
        self.each_part(block, |part, at| {
            let loan = block.loan(part, is_registered);
            self.port.lend(|| start(&self.port.ep, loan, at, &self.key))
        })
    }
}

impl Remote for Target<'_> {
    #[inline(always)]
    fn put(&mut self, source: usize) -> Result<()> {
        let (block, ep) = (&self.port.blocks.local[source], &self.port.ep);
        match &self.way {
            Way::Mapped(mapping) => self.each_part(block, |part, at| {
                Ok(block.with_bytes(part, |bytes| mapping.window().put(at, bytes))?)
            }),
            Way::Copies => self.each_part(block, |part, at| {
                Ok(block.with_bytes(part, |bytes| ep.write(bytes, at, &self.key))?)
            }),
            Way::Transfers { is_registered } => self.transfer(block, *is_registered, Ep::put),
        }
    }

    #[inline(always)]
    fn get(&mut self) -> Result<()> {
        let (block, ep) = (&self.port.blocks.local[0], &self.port.ep);
        match &self.way {
            Way::Mapped(mapping) => self.each_part(block, |part, at| {
                Ok(block.with_bytes(part, |room| mapping.window().get(at, room))?)
            }),
            Way::Copies => self.each_part(block, |part, at| {
                Ok(block.with_bytes(part, |room| ep.read(room, at, &self.key))?)
            }),
            Way::Transfers { is_registered } => self.transfer(block, *is_registered, Ep::get),
        }
    }

    #[inline(always)]
    fn atomic(&mut self, atomic: Atomic, fetches: bool) -> Result<()> {
        if let Way::Mapped(mapping) = &self.way {
            self.old_value = mapping.window().apply(self.address, atomic)?;
            return Ok(());
        }
        let old = fetches.then(|| self.port.blocks.local[0].loan(0..atomic.width.bytes(), false));
        let attempt = || self.port.ep.atomic(atomic, self.address, &self.key, old);
        if fetches { self.port.lend(attempt) } else { self.port.post(attempt).map(drop) }
    }

    fn flush(&mut self) -> Result<()> {
        self.port.flush()
    }

    fn load(&mut self, source: usize, bytes: &[u8]) -> Result<()> {
        self.port.blocks.write(&self.port.blocks.local[source], bytes)
    }

    fn take_got(&mut self) -> Result<Vec<u8>> {
        let bytes = self.port.blocks.read(&self.port.blocks.local[0])?;
        self.load(0, &vec![0; bytes.len()]).map(|()| bytes)
    }

    fn old_value(&self) -> Result<u64> {
        if let Way::Mapped(_) = self.way {
            return Ok(self.old_value);
        }
        let bytes = self.port.blocks.read(&self.port.blocks.local[0])?;
        Ok(match bytes.try_into() {
            Ok(wide) => u64::from_ne_bytes(wide),
            Err(narrow) => u32::from_ne_bytes(narrow[..].try_into()?).into(),
        })
    }

    #[inline(always)]
    fn read_own(&self, offset: usize, room: &mut [u8]) -> Result<()> {
        self.port.blocks.read_at(self.own, offset, room)
    }

    fn write_own(&self, bytes: &[u8]) -> Result<()> {
        self.port.blocks.write(self.own, bytes)
    }
}
