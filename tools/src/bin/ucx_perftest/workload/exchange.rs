//! Tests in which the receiver takes part: tagged and active messages, and streams.

use anyhow::Result;

use super::Workload;
use crate::catalog::Pattern;
use crate::rig::Seat;

/// Numbered messages, to and from the other side. Each call first waits for room in its window.
pub trait Channel {
    fn send(&mut self) -> Result<()>;

    /// Starts to receive the next message.
    fn receive(&mut self) -> Result<()>;

    fn finish_sends(&mut self) -> Result<()>;

    fn finish_receives(&mut self) -> Result<()>;

    /// Tells the sender that all has arrived.
    fn give_receipt(&mut self) -> Result<()>;

    fn await_receipt(&mut self) -> Result<()>;
}

pub struct Exchange<C> {
    channel: C,
    is_client: bool,
    is_server: bool,
    is_ping_pong: bool,
}

impl<C> Exchange<C> {
    pub fn new(seat: &Seat<'_>, channel: C) -> Self {
        let is_ping_pong = seat.run.test.pattern == Pattern::PingPong;
        Self {
            channel,
            is_client: seat.role.is_client(),
            is_server: seat.role.is_server(),
            is_ping_pong,
        }
    }
}

impl<C: Channel> Workload for Exchange<C> {
    #[inline]
    fn step(&mut self) -> Result<()> {
        if self.is_client {
            self.channel.send()?;
        }
        if self.is_server || self.is_ping_pong {
            self.channel.receive()?;
        }
        if self.is_ping_pong {
            self.channel.finish_receives()?;
            if !self.is_client {
                self.channel.send()?;
            }
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        self.channel.finish_receives()?;
        self.channel.finish_sends()?;
        // A send is over before its message has arrived, so the receiver says when all have.
        match (self.is_ping_pong, self.is_client, self.is_server) {
            (false, true, false) => self.channel.await_receipt(),
            (false, false, true) => self.channel.give_receipt(),
            _ => Ok(()),
        }
    }
}
