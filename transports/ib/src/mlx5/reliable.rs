//! Reliable queues, whether they are connected to one peer (RC) or to any (DC).
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use ucs::system::Origin;
use ucs::{Result, bail};
use uct::AtomicOps;

use super::common::{Common, OVERHEAD};
use super::objects::{DirectQp, Kind, Maker, shared_queue};
use super::ring::segment::{Control, Opcode, Segment};
use super::ring::{BLOCK, CompletionRing, ReceiveQueue, SendQueue, SharedQueue};
use crate::seam::{
    self, Arrival, Bell, Completion, Flags, Pairing, Path, Plan, Queues, ReliableQueues, Target,
    Work,
};
use crate::verbs::Context;
use crate::verbs::objects::Cq;
use crate::verbs::qp::Qp;
use crate::verbs::sys::ibv_qp_cap;

/// What RC and DC do differently.
pub trait Service: Send + Sized + 'static {
    type Route: Send + 'static;

    const KIND: Kind;
    const ADDRESS_SEGMENTS: usize;
    /// The longest entry that every adapter takes, in bytes.
    const MAX_ENTRY: usize;

    fn open(maker: &Maker, plan: &Plan) -> Result<Self>;

    fn target(&self) -> u32;

    fn has_atomics(&self) -> bool;

    /// Takes a new sender as far as it goes without a peer.
    fn prepare(qp: &Qp, plan: &Plan) -> Result<()>;

    fn route(common: &mut Common, plan: &Plan, path: &Path, to: Target) -> Result<Self::Route>;

    fn address(route: &Self::Route) -> &[Segment];
}

pub struct Reliable<S> {
    service: S,
    buffers: SharedQueue,
    common: Common,
    plan: Plan,
    /// What to ask of libmlx5 for each sender.
    request: ibv_qp_cap,
    max_inline: usize,
}

impl<S: Service> Reliable<S> {
    /// libmlx5 sizes a ring for requests that we never make. So the smallest that it offers
    /// usually has room to spare, and its size alone says how much fits inline.
    fn size_senders(&mut self) -> Result<()> {
        let least = (self.plan.inline as usize).clamp(BLOCK, Self::inline_room(S::MAX_ENTRY));
        for max_inline_data in [0, least as u32] {
            self.request.max_inline_data = max_inline_data;
            let blocks = self.common.maker.make(S::KIND, self.request)?.layout()?.sq_wqe_cnt;
            let entry = (blocks / self.plan.send_depth) as usize * BLOCK;
            self.max_inline = Self::inline_room(entry.min(S::MAX_ENTRY));
            if self.max_inline >= least {
                return Ok(());
            }
        }
        bail!(UNSUPPORTED, "libmlx5 makes send queues with no room for {least} inline bytes")
    }

    /// A write also has a segment for the remote address. An atomic or a gather fits wherever
    /// a block does.
    fn inline_room(entry: usize) -> usize {
        SendQueue::inline_room(entry, S::ADDRESS_SEGMENTS + 1)
    }
}

impl<S: Service> Queues for Reliable<S> {
    type Device = Context;

    const OVERHEAD: f64 = OVERHEAD;

    unsafe fn open(context: &Arc<Context>, plan: &Plan) -> Result<Self> {
        let common = Common::open(context, plan, true)?;
        let srq = common.maker.attachments.srq.as_ref().expect("it was asked for");
        // SAFETY: the queue is new and is kept, and the caller answers for the buffers.
        let buffers = unsafe { shared_queue(srq, plan.receive)? };
        let request =
            ibv_qp_cap { max_send_wr: plan.send_depth, max_send_sge: 1, ..Default::default() };
        let service = S::open(&common.maker, plan)?;
        let mut queues = Self { service, buffers, common, plan: *plan, request, max_inline: 0 };
        queues.size_senders().map(|()| queues)
    }

    fn max_inline(&self) -> usize {
        self.max_inline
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

impl<S: Service> ReliableQueues for Reliable<S> {
    type Sender = Sender<S>;
    type Route = S::Route;

    const SHARED: bool = S::ADDRESS_SEGMENTS > 0;

    fn target(&self) -> u32 {
        self.service.target()
    }

    fn route(&mut self, path: &Path, target: Target) -> Result<S::Route> {
        S::route(&mut self.common, &self.plan, path, target)
    }

    fn open_sender(&mut self) -> Result<Sender<S>> {
        let made = self.common.maker.make(S::KIND, self.request)?;
        S::prepare(&made.qp, &self.plan)?;
        Ok(Sender {
            // SAFETY: the queue pair is new, and is kept beside its ring.
            queue: unsafe { self.common.maker.send_queue(&made)? },
            made: ManuallyDrop::new(made),
            completions: (self.common.sends.ring(), self.common.maker.attachments.sends.clone()),
            origin: Origin::here(),
            service: PhantomData,
        })
    }

    fn atomics(&self) -> (AtomicOps, AtomicOps) {
        let all = if self.service.has_atomics() { AtomicOps::all() } else { AtomicOps::empty() };
        (all, all)
    }

    /// The driver has the adapter answer in the host's byte order, but only for 8 bytes.
    fn fetched_narrow(old: [u8; 4]) -> u32 {
        u32::from_be_bytes(old)
    }
}

pub struct Sender<S> {
    queue: SendQueue,
    made: ManuallyDrop<DirectQp>,
    completions: (CompletionRing, Arc<Cq>),
    origin: Origin,
    service: PhantomData<S>,
}

impl<S: Service> seam::Sender for Sender<S> {
    type Route = S::Route;

    const TINY: Option<usize> = SendQueue::short_room(S::ADDRESS_SEGMENTS);

    #[inline(always)]
    fn number(&self) -> u32 {
        self.queue.number()
    }

    fn pair(&mut self, pairing: &Pairing) -> Result<()> {
        self.made.qp.pair(pairing)
    }

    #[inline(always)]
    fn send_short(
        &mut self,
        route: &S::Route,
        label: u32,
        header: u64,
        payload: &[u8],
        flags: Flags,
    ) -> Result<()> {
        let control = Control { opcode: Opcode::SEND_WITH_LABEL, flags, label };
        self.queue.send_short(S::address(route), control, header, payload);
        Ok(())
    }

    #[inline]
    unsafe fn post(&mut self, route: &S::Route, work: Work<'_>, flags: Flags) -> Result<()> {
        // SAFETY: by the caller's promise.
        unsafe { self.queue.post(S::address(route), work, flags) };
        Ok(())
    }

    fn stop(&mut self) {
        self.made.qp.stop();
    }
}

impl<S> Drop for Sender<S> {
    fn drop(&mut self) {
        // SAFETY: it is not used again. The completion queue is kept, and is polled only by the
        // thread that uses its senders. A forked child may not have it mapped.
        unsafe {
            ManuallyDrop::drop(&mut self.made);
            if self.origin.is_here() {
                self.completions.0.forget(self.queue.number());
            }
        }
    }
}
