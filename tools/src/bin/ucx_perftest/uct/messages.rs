//! Active messages.

use anyhow::{Result, ensure};
use rucx::transport::{Capabilities, Sent};

use super::Port;
use super::block::Block;
use super::mailbox::{ACKNOWLEDGEMENT, DATA};
use crate::catalog::Pattern;
use crate::payload;
use crate::plan::Layout;
use crate::rig::Rig;
use crate::workload::Channel;

enum Way {
    Short,
    Packed,
    /// With a header of this size.
    Lent(usize),
}

pub struct Messages<'r> {
    port: &'r Port<'r>,
    source: &'r Block,
    way: Way,
    size: usize,
    verifies: bool,
    /// How many messages may lack their acknowledgement. A ping-pong needs none.
    credit: u64,
    sent: u64,
    received: u64,
    acknowledged: u64,
}

impl<'r> Messages<'r> {
    pub fn new(port: &'r Port<'r>) -> Result<Self> {
        let (run, attr, resource) = (port.seat.run, port.iface.attr(), port.iface.resource());
        ensure!(port.can(Capabilities::MESSAGES), "{resource} carries no messages");
        let (source, layout, size) = (&port.blocks.local[0], run.layouts().send, run.size());
        // As in the C API, what the transport cannot send from our buffer is packed.
        let lends = port.can(Capabilities::ZCOPY) && source.parts.len() == 1 && size > run.header();
        let (way, limit) = match layout {
            Layout::Short => (Way::Short, size_of::<u64>() + attr.max_short),
            Layout::Zcopy if lends => {
                let limit = attr.max_zcopy_header;
                ensure!(
                    run.header() <= limit,
                    "a header (-H) of {resource} has at most {limit} bytes"
                );
                (Way::Lent(run.header()), run.header().saturating_add(attr.max_zcopy))
            }
            _ => (Way::Packed, attr.max_packed),
        };
        ensure!(
            size <= limit,
            "a {} message of {resource} has at most {limit} bytes (-s, -D)",
            layout.name()
        );
        let needs_credit = run.test.pattern == Pattern::Flow;
        let credit = if needs_credit { run.credit() } else { u64::MAX };
        let verifies = run.verify;
        Ok(Self {
            port,
            source,
            way,
            size,
            verifies,
            credit,
            sent: 0,
            received: 0,
            acknowledged: 0,
        })
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.acknowledged = self.received;
        self.port
            .post(|| Ok(self.port.ep.send_short(ACKNOWLEDGEMENT, self.received, &[])))
            .map(drop)
    }

    #[cold]
    fn number_source(&self) -> Result<()> {
        if matches!(self.way, Way::Lent(_)) {
            self.port.flush()?;
        }
        self.port.blocks.write(self.source, &payload::numbered(self.sent, self.size)?)
    }

    #[inline(always)]
    fn try_short(&self) -> Sent {
        self.source.with_bytes(0..self.size, |bytes| {
            let (header, rest) = bytes.split_first_chunk().expect("the plan was checked");
            self.port.ep.send_short(DATA, u64::from_ne_bytes(*header), rest)
        })
    }

    #[inline(always)]
    fn try_packed(&self) -> Sent {
        self.port.ep.send_packed(DATA, self.size, |room| {
            self.source.parts.iter().fold(0, |at, part| {
                let room = &mut room[at..at + part.len()];
                self.source.with_bytes(part.clone(), |bytes| ucs::copy::bytes(room, bytes));
                at + part.len()
            })
        })
    }

    #[inline(always)]
    fn try_lent(&self, header: usize) -> Sent {
        let loan = self.source.loan(header..self.size, true);
        self.source.with_bytes(0..header, |header| self.port.ep.send_zcopy(DATA, header, loan))
    }
}

impl Channel for Messages<'_> {
    #[inline(always)]
    fn send(&mut self) -> Result<()> {
        let port = self.port;
        port.until(|| Ok(self.sent - port.mailbox.acknowledged.get() < self.credit))?;
        if self.verifies {
            self.number_source()?;
        }
        self.sent += 1;
        match self.way {
            Way::Short => port.post(|| Ok(self.try_short())).map(drop),
            Way::Packed => port.post(|| Ok(self.try_packed())).map(drop),
            Way::Lent(header) => port.lend(|| Ok(self.try_lent(header))),
        }
    }

    #[inline(always)]
    fn receive(&mut self) -> Result<()> {
        self.port.until(|| Ok(self.port.mailbox.arrived.get() > self.received))?;
        self.received += 1;
        if self.verifies {
            self.port.mailbox.check()?;
        }
        if self.received - self.acknowledged > self.credit / 2 {
            self.acknowledge()
        } else {
            Ok(())
        }
    }

    fn finish_sends(&mut self) -> Result<()> {
        self.port.flush()
    }

    #[inline(always)]
    fn finish_receives(&mut self) -> Result<()> {
        Ok(())
    }

    fn give_receipt(&mut self) -> Result<()> {
        self.acknowledge()?;
        self.port.flush()
    }

    fn await_receipt(&mut self) -> Result<()> {
        self.port.until(|| Ok(self.port.mailbox.acknowledged.get() == self.sent))
    }
}
