//! The tests of tagged messages. With `SYNC`, each send waits to be matched.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use rucx::MemoryType::Host;
use rucx::{DeviceBuffer, Error, Operation, Receivable, Receiving, Selector, Sendable, Sending};

use crate::catalog::Workload;
use crate::memory::Room;
use crate::options::Plan;
use crate::rig::Rig;

const TAG: u64 = 1;
/// Each posted receive owns a buffer. More bytes of them than this would measure cache misses.
const POSTED_BYTES: usize = 1 << 20;
/// A GPU needs several copies in flight to reach its speed.
const POSTED_ON_GPU: usize = 128 << 20;

/// Calls `$prepare` with the types of the buffers that the plan sends from and receives into.
macro_rules! for_memories {
    ($plan:expr, $prepare:ident($($argument:expr),*)) => {
        match ($plan.memories.send, $plan.memories.receive) {
            (Host, Host) => $prepare::<SYNC, Vec<u8>, Vec<u8>>($($argument),*),
            (Host, _) => $prepare::<SYNC, Vec<u8>, DeviceBuffer>($($argument),*),
            (_, Host) => $prepare::<SYNC, DeviceBuffer, Vec<u8>>($($argument),*),
            (_, _) => $prepare::<SYNC, DeviceBuffer, DeviceBuffer>($($argument),*),
        }
    };
}

fn room<R: Room>(rig: &Rig<'_>, plan: &Plan) -> Result<R> {
    R::allocate(&rig.context, plan.size, plan.memories.receive)
}

struct Channel<'r, const SYNC: bool, S> {
    rig: &'r Rig<'r>,
    payload: Rc<S>,
    selector: Selector,
}

impl<'r, const SYNC: bool, S: Room> Channel<'r, SYNC, S>
where
    Rc<S>: Sendable,
{
    fn new(rig: &'r Rig<'r>, plan: &Plan) -> Result<Self> {
        let selector = if plan.wildcard { Selector::ANY } else { TAG.into() };
        let payload = Rc::new(S::allocate(&rig.context, plan.size, plan.memories.send)?);
        Ok(Self { rig, payload, selector })
    }

    #[inline]
    fn send(&self) -> Operation<Sending<Rc<S>>> {
        match SYNC {
            true => self.rig.endpoint.tag_send_sync(TAG, self.payload.clone()),
            false => self.rig.endpoint.tag_send(TAG, self.payload.clone()),
        }
    }

    #[inline]
    fn receive<R: Receivable>(&self, room: R) -> Operation<Receiving<R>> {
        self.rig.worker.tag_receive(self.selector, room)
    }

    #[inline]
    fn sent(&self, send: Operation<Sending<Rc<S>>>) -> Result<()> {
        Ok(self.rig.wait(send)?.map(drop).map_err(Error::from)?)
    }

    #[inline]
    fn received<R: Receivable>(&self, receive: Operation<Receiving<R>>) -> Result<R> {
        Ok(self.rig.wait(receive)?.map_err(Error::from)?.buffer)
    }
}

struct PingPong<'r, const SYNC: bool, S, R> {
    channel: Channel<'r, SYNC, S>,
    /// Missing only after a step that failed.
    room: Option<R>,
}

pub fn ping_pong<'r, const SYNC: bool>(
    rig: &'r Rig<'r>,
    plan: &Plan,
    _window: usize,
) -> Result<Box<dyn Workload + 'r>> {
    for_memories!(plan, ping_pong_in(rig, plan))
}

fn ping_pong_in<'r, const SYNC: bool, S: Room, R: Room>(
    rig: &'r Rig<'r>,
    plan: &Plan,
) -> Result<Box<dyn Workload + 'r>>
where
    Rc<S>: Sendable,
{
    let (channel, room) = (Channel::new(rig, plan)?, Some(room(rig, plan)?));
    Ok(Box::new(PingPong::<SYNC, S, R> { channel, room }))
}

impl<const SYNC: bool, S: Room, R: Room> Workload for PingPong<'_, SYNC, S, R>
where
    Rc<S>: Sendable,
{
    fn step(&mut self) -> Result<()> {
        let Self { channel, room } = self;
        let early_send = channel.rig.role.is_client().then(|| channel.send());
        *room = room.take().map(|room| channel.received(channel.receive(room))).transpose()?;
        channel.sent(early_send.unwrap_or_else(|| channel.send()))
    }
}

struct Stream<'r, const SYNC: bool, S: Room, R: Room>
where
    Rc<S>: Sendable,
{
    channel: Channel<'r, SYNC, S>,
    window: usize,
    sends: VecDeque<Operation<Sending<Rc<S>>>>,
    receives: VecDeque<Operation<Receiving<R>>>,
    spares: Vec<R>,
}

pub fn stream<'r, const SYNC: bool>(
    rig: &'r Rig<'r>,
    plan: &Plan,
    window: usize,
) -> Result<Box<dyn Workload + 'r>> {
    for_memories!(plan, stream_in(rig, plan, window))
}

fn stream_in<'r, const SYNC: bool, S: Room, R: Room>(
    rig: &'r Rig<'r>,
    plan: &Plan,
    window: usize,
) -> Result<Box<dyn Workload + 'r>>
where
    Rc<S>: Sendable,
{
    let posted_bytes = if plan.memories.receive == Host { POSTED_BYTES } else { POSTED_ON_GPU };
    let fitting = (posted_bytes / plan.size.max(1)).max(2);
    let posted = if rig.role.is_server() { window.min(fitting) } else { 0 };
    Ok(Box::new(Stream::<SYNC, S, R> {
        channel: Channel::new(rig, plan)?,
        window,
        sends: VecDeque::with_capacity(window),
        receives: VecDeque::with_capacity(posted),
        spares: (0..posted).map(|_| room(rig, plan)).collect::<Result<_>>()?,
    }))
}

impl<const SYNC: bool, S: Room, R: Room> Workload for Stream<'_, SYNC, S, R>
where
    Rc<S>: Sendable,
{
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
