//! The queues of `rc_verbs`.
#![allow(unsafe_code)]

use std::sync::Arc;

use ucs::Result;
use uct::{AtomicOp, AtomicOps};

use super::Context;
use super::qp::Qp;
use super::queues::{Common, PostSend, inline, send_flags};
use super::sys::*;
use crate::seam::{
    Arrival, Bell, Completion, Data, Flags, Pairing, Path, Plan, Queues, ReliableQueues, Remote,
    Sender, Target, Work,
};

pub struct RcQueues {
    common: Common,
    plan: Plan,
}

impl Queues for RcQueues {
    type Device = Context;

    const OVERHEAD: f64 = 75e-9;

    unsafe fn open(context: &Arc<Context>, plan: &Plan) -> Result<Self> {
        let mut common = Common::open(context, plan, true)?;
        // Only making a queue pair tells how much a device takes inline, and some take nothing.
        let trial = |inline| Qp::reliable(&common.attachments, &Plan { inline, ..*plan });
        let inline = trial(plan.inline).or_else(|_| trial(0))?.max_inline();
        common.refill(None)?;
        Ok(Self { common, plan: Plan { inline, ..*plan } })
    }

    fn max_inline(&self) -> usize {
        self.plan.inline as usize
    }

    #[inline]
    fn poll_receive(&mut self) -> Option<Arrival> {
        self.common.poll_receive()
    }

    #[inline]
    unsafe fn recycle(&mut self, slot: u32) {
        // SAFETY: by the caller's promise.
        unsafe { self.common.recycle(slot, None) }
    }

    #[inline]
    fn poll_send(&mut self) -> Option<Completion> {
        self.common.poll_send()
    }

    fn bell(&self) -> Option<Arc<dyn Bell>> {
        self.common.bell()
    }

    fn notify(&mut self, sends: bool) -> Result<()> {
        self.common.notify(sends)
    }
}

impl ReliableQueues for RcQueues {
    type Sender = RcSender;
    type Route = ();

    const SHARED: bool = false;

    fn route(&mut self, _: &Path, _: Target) -> Result<()> {
        Ok(())
    }

    fn open_sender(&mut self) -> Result<RcSender> {
        let qp = Qp::reliable(&self.common.attachments, &self.plan)?;
        Ok(RcSender { qp, post: self.common.post_send })
    }

    fn atomics(&self) -> (AtomicOps, AtomicOps) {
        let (none, wide) = (AtomicOps::empty(), AtomicOps::ADD | AtomicOps::COMPARE_SWAP);
        (none, if self.common.attachments.context.has_atomics() { wide } else { none })
    }
}

pub struct RcSender {
    qp: Qp,
    post: PostSend,
}

impl Sender for RcSender {
    type Route = ();

    fn number(&self) -> u32 {
        self.qp.number()
    }

    fn pair(&mut self, pairing: &Pairing) -> Result<()> {
        self.qp.pair(pairing)
    }

    #[inline(always)]
    fn send_short(
        &mut self,
        (): &(),
        label: u32,
        header: u64,
        payload: &[u8],
        flags: Flags,
    ) -> Result<()> {
        let request = ibv_send_wr {
            opcode: IBV_WR_SEND_WITH_IMM,
            send_flags: send_flags(flags) | IBV_SEND_INLINE,
            imm_data: label.to_be(),
            ..Default::default()
        };
        let header = header.to_ne_bytes();
        // SAFETY: inline parts are copied during the call.
        unsafe { self.post.one(&self.qp, request, &mut [inline(&header), inline(payload)]) }
    }

    #[inline]
    unsafe fn post(&mut self, (): &(), work: Work<'_>, flags: Flags) -> Result<()> {
        let mut request = ibv_send_wr { send_flags: send_flags(flags), ..Default::default() };
        let rdma = |at: Remote| wr_rdma { remote_addr: at.address, rkey: at.key };
        let data = match work {
            Work::Send { label, data } => {
                (request.opcode, request.imm_data) = (IBV_WR_SEND_WITH_IMM, label.to_be());
                data
            }
            Work::Gather { label, header, payload } => {
                (request.opcode, request.imm_data) = (IBV_WR_SEND_WITH_IMM, label.to_be());
                let parts = &mut [header.into(), payload.into()];
                // SAFETY: by the caller's promise.
                return unsafe { self.post.one(&self.qp, request, parts) };
            }
            Work::Write { data, to } => {
                (request.opcode, request.wr.rdma) = (IBV_WR_RDMA_WRITE, rdma(to));
                data
            }
            Work::Read { into, from } => {
                (request.opcode, request.wr.rdma) = (IBV_WR_RDMA_READ, rdma(from));
                Data::Registered(into)
            }
            Work::Atomic { atomic, old, at } => {
                let (opcode, compare_add) = match atomic.op {
                    AtomicOp::CompareSwap => (IBV_WR_ATOMIC_CMP_AND_SWP, atomic.expected),
                    _ => (IBV_WR_ATOMIC_FETCH_AND_ADD, atomic.operand),
                };
                let (remote_addr, rkey, swap) = (at.address, at.key, atomic.operand);
                request.opcode = opcode;
                request.wr.atomic = wr_atomic { remote_addr, compare_add, swap, rkey };
                Data::Registered(old)
            }
        };
        let part = match data {
            Data::Inline(bytes) => {
                request.send_flags |= if bytes.is_empty() { 0 } else { IBV_SEND_INLINE };
                inline(bytes)
            }
            Data::Registered(span) => span.into(),
        };
        // SAFETY: by the caller's promise.
        unsafe { self.post.one(&self.qp, request, &mut [part]) }
    }

    fn stop(&mut self) {
        self.qp.stop();
    }
}
