//! Tagged and active messages, and streams.

use std::rc::Rc;

use anyhow::{Result, ensure};
use rucx::{Am, Error, Parts, Received, Selector};

use super::Link;
use super::buffers::Buffers;
use super::inbox::{AM_ID, Inbox};
use super::window::{Inspect, Receives, Sends};
use crate::catalog::{Action, Pattern};
use crate::payload;
use crate::plan::StreamMode;
use crate::rig::Rig;
use crate::workload::Channel;

const TAG: u64 = 1;

/// How messages are received.
enum Way {
    Posted(Selector),
    Probed(Selector),
    Stream,
    /// With how many of the stream's bytes have been taken.
    StreamData(u64),
    Handler(Rc<Inbox>),
}

pub struct Messages<'r> {
    link: &'r Link<'r>,
    action: Action,
    way: Way,
    source: Rc<Parts>,
    header: Vec<u8>,
    sends: Sends,
    receives: Receives,
    sent: u64,
    received: u64,
    size: usize,
    /// With `--verify`.
    checker: Option<Buffers>,
}

impl<'r> Messages<'r> {
    pub fn new(link: &'r Link<'r>, buffers: Buffers) -> Result<Self> {
        let (run, action) = (link.seat.run, link.seat.run.test.action);
        let selector = if run.wildcard { Selector::ANY } else { TAG.into() };
        let way = match action {
            Action::Am => Way::Handler(Inbox::open(link, &buffers)?),
            Action::Stream if run.stream_mode == Some(StreamMode::RecvData) => Way::StreamData(0),
            Action::Stream => Way::Stream,
            _ if run.unexpected => Way::Probed(selector),
            _ => Way::Posted(selector),
        };
        let (header, limit) =
            (if action == Action::Am { run.header() } else { 0 }, link.worker.max_am_header());
        ensure!(header <= limit, "a header (-H) has at most {limit} bytes");
        let receives = link.seat.role.is_server() || run.test.pattern == Pattern::PingPong;
        Ok(Self {
            link,
            action,
            way,
            source: Rc::new(buffers.source(run)?),
            header: payload::numbered(0, header)?,
            sends: Sends::new(run.window()),
            receives: Receives::new(link, receives, run.memories.receive, || buffers.room(run))?,
            sent: 0,
            received: 0,
            size: run.size(),
            checker: run.verify.then_some(buffers),
        })
    }

    #[cold]
    fn number_source(&mut self) -> Result<()> {
        let Some(buffers) = &self.checker else { return Ok(()) };
        if Rc::get_mut(&mut self.source).is_none() {
            self.source = Rc::new(buffers.source(self.link.seat.run)?);
        }
        let source = Rc::get_mut(&mut self.source).expect("no send has it");
        buffers.write(source, &payload::numbered(self.sent, self.size)?)?;
        self.sent += 1;
        Ok(())
    }
}

#[inline(always)]
fn inspector(checker: Option<&Buffers>, size: usize) -> impl Inspect {
    move |number, received: &Received<Parts>| match checker {
        Some(buffers) => {
            payload::verify_whole(number, size, &buffers.read(&received.buffer)?[..received.length])
        }
        None => Ok(()),
    }
}

/// Checks bytes that start `at` bytes into a stream of messages of one size.
fn verify_run(mut at: u64, size: usize, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        let offset = (at % size as u64) as usize;
        let (part, rest) = bytes.split_at(bytes.len().min(size - offset));
        payload::verify(at / size as u64, offset, part)?;
        (at, bytes) = (at + part.len() as u64, rest);
    }
    Ok(())
}

impl Channel for Messages<'_> {
    #[inline(always)]
    fn send(&mut self) -> Result<()> {
        if self.checker.is_some() {
            self.number_source()?;
        }
        let (link, source) = (self.link, Rc::clone(&self.source));
        let endpoint = &link.endpoint;
        match self.action {
            Action::Tag => self.sends.start(link, || endpoint.tag_send(TAG, source)),
            Action::TagSync => self.sends.start(link, || endpoint.tag_send_sync(TAG, source)),
            Action::Stream => self.sends.start(link, || endpoint.stream_send(source)),
            _ => self
                .sends
                .start(link, || endpoint.am_send(Am::new(AM_ID).header(&self.header), source)),
        }
    }

    #[inline(always)]
    fn receive(&mut self) -> Result<()> {
        let Self { link, receives, checker, size, .. } = self;
        let (number, inspect) = (self.received, inspector(checker.as_ref(), *size));
        self.received += 1;
        match &mut self.way {
            &mut Way::Posted(selector) => receives
                .start(link, number, inspect, |room| link.worker.tag_receive(selector, room)),
            &mut Way::Probed(selector) => {
                link.until(|| Ok(link.worker.tag_probe(selector).is_some()))?;
                receives
                    .start(link, number, inspect, |room| link.worker.tag_receive(selector, room))
            }
            Way::Stream => receives
                .start(link, number, inspect, |room| link.endpoint.stream_receive_exact(room)),
            Way::StreamData(taken) => link.until(|| {
                let wanted = self.received * *size as u64;
                while *taken < wanted {
                    let Some(bytes) = link.endpoint.stream_take()? else { return Ok(false) };
                    if checker.is_some() {
                        verify_run(*taken, *size, &bytes)?;
                    }
                    *taken += bytes.len() as u64;
                }
                Ok(true)
            }),
            Way::Handler(inbox) => match inbox.await_message(link, number)? {
                Some(offer) => receives.start(link, number, inspect, |room| offer.receive(room)),
                None => Ok(()),
            },
        }
    }

    fn finish_sends(&mut self) -> Result<()> {
        self.sends.finish(self.link)
    }

    #[inline(always)]
    fn finish_receives(&mut self) -> Result<()> {
        self.receives.finish(self.link, inspector(self.checker.as_ref(), self.size))
    }

    fn give_receipt(&mut self) -> Result<()> {
        self.link.wait(self.link.endpoint.tag_send(TAG, ""))?.map_err(Error::from)?;
        Ok(())
    }

    fn await_receipt(&mut self) -> Result<()> {
        self.link.wait(self.link.worker.tag_receive(TAG, Vec::new()))?.map_err(Error::from)?;
        Ok(())
    }
}
