//! The queues of `ud_verbs`.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::Arc;

use ucs::Result;

use super::Context;
use super::objects::Ah;
use super::qp::Qp;
use super::queues::{BATCH, Common, inline, send_flags};
use super::sys::*;
use crate::seam::{
    Arrival, Bell, Completion, DatagramQueues, Flags, Path, Plan, Queues, Span, Target,
};

pub struct UdQueues {
    qp: Qp,
    common: Common,
    /// Posted together, which on some devices saves a system call for each.
    staged: Vec<(ibv_send_wr, ibv_sge)>,
}

// SAFETY: the staged requests point only to address handles, which any thread may use.
unsafe impl Send for UdQueues {}

pub struct UdRoute {
    handle: Ah,
    target: Target,
}

impl UdRoute {
    #[inline(always)]
    fn request(&self, send_flags: u32) -> ibv_send_wr {
        let (remote_qpn, remote_qkey) = (self.target.number, Target::queue_key(self.target.key));
        let mut request = ibv_send_wr { opcode: IBV_WR_SEND, send_flags, ..Default::default() };
        request.wr.ud = wr_ud { ah: self.handle.raw(), remote_qpn, remote_qkey };
        request
    }
}

impl Queues for UdQueues {
    type Device = Context;

    const OVERHEAD: f64 = 75e-9;

    unsafe fn open(context: &Arc<Context>, plan: &Plan) -> Result<Self> {
        let mut common = Common::open(context, plan, false)?;
        let with = |inline| Qp::datagram(&common.attachments, &Plan { inline, ..*plan });
        let qp = with(plan.inline).or_else(|_| with(0))?;
        common.refill(Some(&qp))?;
        Ok(Self { qp, common, staged: Vec::with_capacity(BATCH) })
    }

    fn max_inline(&self) -> usize {
        self.qp.max_inline() as usize
    }

    #[inline]
    fn poll_receive(&mut self) -> Option<Arrival> {
        self.common.poll_receive()
    }

    #[inline]
    unsafe fn recycle(&mut self, slot: u32) {
        // SAFETY: by the caller's promise.
        unsafe { self.common.recycle(slot, Some(&self.qp)) }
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

impl DatagramQueues for UdQueues {
    type Route = UdRoute;

    fn number(&self) -> u32 {
        self.qp.number()
    }

    fn route(&mut self, path: &Path, target: Target) -> Result<UdRoute> {
        Ok(UdRoute { handle: Ah::new(&self.common.attachments.context, path)?, target })
    }

    #[inline]
    fn send_inline(
        &mut self,
        route: &UdRoute,
        header: &[u8],
        payload: &[u8],
        flags: Flags,
    ) -> Result<()> {
        self.ring()?;
        let request = route.request(send_flags(flags) | IBV_SEND_INLINE);
        // SAFETY: inline parts are copied during the call.
        unsafe {
            self.common.post_send.one(&self.qp, request, &mut [inline(header), inline(payload)])
        }
    }

    #[inline]
    unsafe fn stage(&mut self, route: &UdRoute, packet: Span, flags: Flags) -> Result<()> {
        self.staged.push((route.request(send_flags(flags)), packet.into()));
        if self.staged.len() == BATCH { self.ring() } else { Ok(()) }
    }

    #[inline]
    fn ring(&mut self) -> Result<()> {
        if self.staged.is_empty() {
            return Ok(());
        }
        let mut next = null_mut();
        for (request, packet) in self.staged.iter_mut().rev() {
            (request.next, request.sg_list, request.num_sge) = (next, packet, 1);
            next = request;
        }
        // SAFETY: whoever staged the packets keeps them, and their routes.
        let posted = unsafe { self.common.post_send.list(&self.qp, next) };
        self.staged.clear();
        posted
    }
}
