//! One channel, and how far its conversation has come.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use ucs::system::Origin;
use ucs::{Interest, Result, bail};

use super::dialer::Dialer;
use super::wire::{self, Decoded, Kind};
use super::{Carriers, Channel, Ends, Event};

enum Phase {
    /// A client whose request has yet to leave.
    Dialing(Box<Dialer>),
    /// A client that waits for the answer.
    Asking,
    /// A server that has not answered.
    Listening,
    /// A client that may notify.
    Accepted,
    /// A server that may be notified.
    Accepting,
    /// Only the end is still to come.
    Settled,
    Ended,
}

pub(super) struct Link {
    channel: Box<dyn Channel>,
    origin: Origin,
    phase: Phase,
    input: Vec<u8>,
    pub(super) cookie: u64,
}

impl Link {
    fn new(channel: Box<dyn Channel>, phase: Phase, cookie: u64) -> Self {
        Self { channel, origin: Origin::here(), phase, input: Vec::new(), cookie }
    }

    /// `cookie` is the listener's, until the request is accepted.
    pub(super) fn incoming(channel: Box<dyn Channel>, cookie: u64) -> Self {
        Self::new(channel, Phase::Listening, cookie)
    }

    pub(super) fn dial(
        carriers: Carriers,
        remote_and_local: (SocketAddr, Option<SocketAddr>),
        data: &[u8],
        cookie: u64,
    ) -> Result<Self> {
        let request = wire::encode(Kind::Request, data)?;
        let (dialer, mut channel) = Dialer::start(carriers, remote_and_local, request)?;
        let has_left = dialer.try_early(&mut *channel);
        let phase =
            if has_left { asking(&dialer, &*channel) } else { Phase::Dialing(Box::new(dialer)) };
        Ok(Self::new(channel, phase, cookie))
    }

    pub(super) fn ends(&self) -> Ends {
        self.channel.ends()
    }

    /// What the next event waits for, unless there will be none.
    pub(super) fn interest(&self) -> Option<Interest> {
        match self.phase {
            Phase::Dialing(_) => Some(Interest::READ | Interest::WRITE),
            Phase::Ended => None,
            _ => Some(Interest::READ),
        }
    }

    /// Whether this is a client that [`Self::hurry`] may yet give another channel.
    pub(super) fn has_another_way(&self) -> bool {
        matches!(&self.phase, Phase::Dialing(dialer) if dialer.has_another_way())
    }

    pub(super) fn hurry(&mut self, patience: Duration) {
        if let Phase::Dialing(dialer) = &mut self.phase {
            dialer.hurry(&mut self.channel, patience);
        }
    }

    fn say(&mut self, kind: Kind, data: &[u8]) -> Result<()> {
        let sent = self.channel.send(&wire::encode(kind, data)?);
        sent.map(drop).map_err(|error| error.context(format_args!("to {}", self.ends().remote)))
    }

    /// Reads no further than the end of one frame, so that the channel stays ready for the next.
    fn receive(&mut self) -> Result<Received> {
        loop {
            let mut part = match wire::decode(&self.input)? {
                Decoded::Missing(missing) => vec![0; missing],
                Decoded::Frame(kind, data) => {
                    let frame = Received::Frame(kind, data.to_vec());
                    self.input = Vec::new();
                    return Ok(frame);
                }
            };
            match self.channel.receive(&mut part)? {
                None => return Ok(Received::Nothing),
                Some(0) => return Ok(Received::End),
                Some(count) => self.input.extend(&part[..count]),
            }
        }
    }

    /// The private data of a client's request, once that is whole.
    pub(super) fn receive_request(&mut self) -> Result<Option<Vec<u8>>> {
        match self.receive()? {
            Received::Nothing => Ok(None),
            Received::Frame(Kind::Request, data) => Ok(Some(data)),
            _ => bail!(CONNECTION_RESET, "it sent no request"),
        }
    }

    /// Goes on as far as one event.
    pub(super) fn step(&mut self) -> Option<Event> {
        self.try_step().unwrap_or_else(|error| {
            self.phase = Phase::Ended;
            let remote = self.ends().remote;
            let error = error.context(format_args!("the connection with {remote} failed"));
            Some(Event::Failed { cookie: self.cookie, error })
        })
    }

    fn try_step(&mut self) -> Result<Option<Event>> {
        match &mut self.phase {
            Phase::Dialing(dialer) => {
                if dialer.step(&mut self.channel)? {
                    self.phase = asking(dialer, &*self.channel);
                }
                return Ok(None);
            }
            Phase::Ended => return Ok(None),
            _ => {}
        }
        let cookie = self.cookie;
        let (phase, event) = match (self.receive()?, &self.phase) {
            (Received::Nothing, _) => return Ok(None),
            (Received::Frame(Kind::Accept, data), Phase::Asking) => {
                (Phase::Accepted, Event::Accepted { cookie, data })
            }
            (Received::Frame(Kind::Reject, _), Phase::Asking) => {
                bail!(REJECTED, "the server rejected the request")
            }
            (Received::End, Phase::Asking) => {
                bail!(CONNECTION_RESET, "the server hung up with no answer (is it rucx?)")
            }
            (Received::Frame(Kind::Notify, _), Phase::Accepting) => {
                (Phase::Settled, Event::Notified { cookie })
            }
            (Received::End, _) => (Phase::Ended, Event::Disconnected { cookie }),
            (Received::Frame(kind, _), _) => bail!(IO_ERROR, "the peer sent {kind:?} out of turn"),
        };
        self.phase = phase;
        Ok(Some(event))
    }

    pub(super) fn accept(&mut self, data: &[u8], cookie: u64) -> Result<()> {
        self.say(Kind::Accept, data)?;
        (self.phase, self.cookie) = (Phase::Accepting, cookie);
        Ok(())
    }

    pub(super) fn notify(&mut self) -> Result<()> {
        let Phase::Accepted = self.phase else {
            bail!(NOT_CONNECTED, "only a connected client can notify, and only once");
        };
        self.phase = Phase::Settled;
        self.say(Kind::Notify, &[])
    }

    pub(super) fn disconnect(&mut self) {
        self.channel.shut_down();
    }
}

enum Received {
    Nothing,
    Frame(Kind, Vec<u8>),
    End,
}

fn asking(dialer: &Dialer, channel: &dyn Channel) -> Phase {
    log::info!("connected to {} through {}", channel.ends().remote, dialer.carrier());
    Phase::Asking
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if matches!(self.phase, Phase::Listening) && self.origin.is_here() {
            let _client_is_gone = self.say(Kind::Reject, &[]);
        }
    }
}
