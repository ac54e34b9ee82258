//! The queues of `ud_mlx5`.
#![allow(unsafe_code)]

use std::sync::Arc;

use ucs::Result;

use super::common::{Common, OVERHEAD};
use super::objects::{DirectQp, Kind};
use super::ring::segment::{self, AddressVector, Control, Opcode};
use super::ring::{CyclicQueue, ReceiveQueue, SendQueue};
use crate::seam::{
    Arrival, Bell, Completion, DatagramQueues, Flags, Path, Plan, Queues, Span, Target,
};
use crate::verbs::Context;
use crate::verbs::sys::ibv_qp_cap;

/// What an entry of 256 bytes holds, which is as much as BlueFlame takes.
const USUAL_INLINE: u32 = 188;
/// What one of 512 holds, which is as much as every adapter takes.
const MAX_INLINE: u32 = 444;

pub struct UdQueues {
    queue: SendQueue,
    buffers: CyclicQueue,
    made: DirectQp,
    common: Common,
}

impl Queues for UdQueues {
    type Device = Context;

    const OVERHEAD: f64 = OVERHEAD;

    unsafe fn open(context: &Arc<Context>, plan: &Plan) -> Result<Self> {
        let mut common = Common::open(context, plan, false)?;
        let request = ibv_qp_cap {
            max_send_wr: plan.send_depth,
            max_recv_wr: plan.receive.count,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: plan.inline.clamp(USUAL_INLINE, MAX_INLINE),
        };
        let made = common.maker.make(Kind::Datagram, request)?;
        made.qp.prepare_datagram(plan)?;
        // SAFETY: the queue pair is new and is kept, and the caller answers for the buffers.
        let (queue, buffers) = unsafe {
            (common.maker.send_queue(&made)?, CyclicQueue::new(&made.layout()?, plan.receive))
        };
        Ok(Self { queue, buffers, made, common })
    }

    fn max_inline(&self) -> usize {
        self.made.qp.max_inline().min(MAX_INLINE) as usize
    }

    #[inline(always)]
    fn poll_receive(&mut self) -> Option<Arrival> {
        self.common.receives.poll_receive(&mut self.buffers)
    }

    #[inline(always)]
    unsafe fn recycle(&mut self, slot: u32) {
        // SAFETY: by the caller's promise.
        unsafe { self.buffers.post(slot) }
    }

    #[inline(always)]
    fn poll_send(&mut self) -> Option<Completion> {
        self.common.sends.poll_send()
    }

    fn bell(&self) -> Option<Arc<dyn Bell>> {
        self.common.bell()
    }

    fn notify(&mut self, sends: bool) -> Result<()> {
        self.common.notify(sends);
        Ok(())
    }
}

#[inline(always)]
fn send(flags: Flags) -> Control {
    Control { opcode: Opcode::SEND, flags, label: 0 }
}

impl DatagramQueues for UdQueues {
    type Route = AddressVector;

    fn number(&self) -> u32 {
        self.queue.number()
    }

    fn route(&mut self, path: &Path, target: Target) -> Result<AddressVector> {
        Ok(self.common.address_vector(path)?.to_datagrams(target))
    }

    #[inline]
    fn send_inline(
        &mut self,
        route: &AddressVector,
        header: &[u8],
        payload: &[u8],
        flags: Flags,
    ) -> Result<()> {
        self.queue.ring();
        self.queue.entry(&route.0).inline(header, payload).post(send(flags));
        Ok(())
    }

    #[inline]
    unsafe fn stage(&mut self, route: &AddressVector, packet: Span, flags: Flags) -> Result<()> {
        self.queue.entry(&route.0).push(segment::pointer(packet)).stage(send(flags));
        Ok(())
    }

    #[inline(always)]
    fn ring(&mut self) -> Result<()> {
        self.queue.ring();
        Ok(())
    }
}
