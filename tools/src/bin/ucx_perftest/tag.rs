//! The tests of tagged messages. With `SYNC`, each send waits to be matched.

use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;

use anyhow::{Context, Result};
use rucx::{Error, Operation, Receiving, Selector, Sending};

use crate::catalog::Workload;
use crate::options::Plan;
use crate::rig::Rig;

const TAG: u64 = 1;
/// Each posted receive owns a buffer. More bytes of them than this would measure cache misses.
const POSTED_BYTES: usize = 1 << 20;

type Payload = Rc<Vec<u8>>;

/// Its pages are all touched, so that no test pays for their faults.
fn buffer(size: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).with_context(|| format!("no room for {size} bytes (-s)"))?;
    bytes.resize(size, 0x5a);
    Ok(bytes)
}

struct Channel<'r, const SYNC: bool> {
    rig: &'r Rig<'r>,
    payload: Payload,
    selector: Selector,
}

impl<'r, const SYNC: bool> Channel<'r, SYNC> {
    fn new(rig: &'r Rig<'r>, plan: &Plan) -> Result<Self> {
        let selector = if plan.wildcard { Selector::ANY } else { TAG.into() };
        Ok(Self { rig, payload: Rc::new(buffer(plan.size)?), selector })
    }

    #[inline]
    fn send(&self) -> Operation<Sending<Payload>> {
        match SYNC {
            true => self.rig.endpoint.tag_send_sync(TAG, self.payload.clone()),
            false => self.rig.endpoint.tag_send(TAG, self.payload.clone()),
        }
    }

    #[inline]
    fn receive(&self, room: Vec<u8>) -> Operation<Receiving<Vec<u8>>> {
        self.rig.worker.tag_receive(self.selector, room)
    }

    #[inline]
    fn sent(&self, send: Operation<Sending<Payload>>) -> Result<()> {
        Ok(self.rig.wait(send)?.map(drop).map_err(Error::from)?)
    }

    #[inline]
    fn received(&self, receive: Operation<Receiving<Vec<u8>>>) -> Result<Vec<u8>> {
        Ok(self.rig.wait(receive)?.map_err(Error::from)?.buffer)
    }
}

struct PingPong<'r, const SYNC: bool> {
    channel: Channel<'r, SYNC>,
    room: Vec<u8>,
}

pub fn ping_pong<'r, const SYNC: bool>(
    rig: &'r Rig<'r>,
    plan: &Plan,
    _window: usize,
) -> Result<Box<dyn Workload + 'r>> {
    Ok(Box::new(PingPong::<SYNC> { channel: Channel::new(rig, plan)?, room: buffer(plan.size)? }))
}

impl<const SYNC: bool> Workload for PingPong<'_, SYNC> {
    fn step(&mut self) -> Result<()> {
        let Self { channel, room } = self;
        let early_send = channel.rig.role.is_client().then(|| channel.send());
        *room = channel.received(channel.receive(mem::take(room)))?;
        channel.sent(early_send.unwrap_or_else(|| channel.send()))
    }
}

struct Stream<'r, const SYNC: bool> {
    channel: Channel<'r, SYNC>,
    window: usize,
    sends: VecDeque<Operation<Sending<Payload>>>,
    receives: VecDeque<Operation<Receiving<Vec<u8>>>>,
    spares: Vec<Vec<u8>>,
}

pub fn stream<'r, const SYNC: bool>(
    rig: &'r Rig<'r>,
    plan: &Plan,
    window: usize,
) -> Result<Box<dyn Workload + 'r>> {
    let fitting = (POSTED_BYTES / plan.size.max(1)).max(2);
    let posted = if rig.role.is_server() { window.min(fitting) } else { 0 };
    Ok(Box::new(Stream::<SYNC> {
        channel: Channel::new(rig, plan)?,
        window,
        sends: VecDeque::with_capacity(window),
        receives: VecDeque::with_capacity(posted),
        spares: (0..posted).map(|_| buffer(plan.size)).collect::<Result<_>>()?,
    }))
}

impl<const SYNC: bool> Workload for Stream<'_, SYNC> {
    fn step(&mut self) -> Result<()> {
        let Self { channel, window, sends, receives, spares } = self;
        if let Some(room) = spares.pop() {
            receives.push_back(channel.receive(room));
        } else if let Some(oldest) = receives.pop_front() {
            receives.push_back(channel.receive(channel.received(oldest)?));
        }
        if channel.rig.role.is_client() {
            if sends.len() == *window {
                sends.drain(..1).try_for_each(|oldest| channel.sent(oldest))?;
            }
            let send = channel.send();
            if send.is_done() { channel.sent(send)? } else { sends.push_back(send) }
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        let Self { channel, sends, receives, spares, .. } = self;
        sends.drain(..).try_for_each(|send| channel.sent(send))?;
        for receive in receives.drain(..) {
            spares.push(channel.received(receive)?);
        }
        // A send is over before its message has arrived, so the receiver says when all have.
        let rig = channel.rig;
        if rig.role.is_server() {
            rig.wait(rig.endpoint.tag_send(TAG, ""))?.map_err(Error::from)?;
        }
        if rig.role.is_client() {
            channel.received(channel.receive(Vec::new()))?;
        }
        Ok(())
    }
}
