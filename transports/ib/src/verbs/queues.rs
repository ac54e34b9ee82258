//! What the two verbs transports share: polling, receive buffers and notification.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

use ucs::{Error, Result, Status};

use super::Context;
use super::objects::Cq;
use super::qp::{Attachments, Qp};
use super::sys::*;
use crate::seam::{Arrival, Bell, Completion, Flags, Grid, Plan, Span};

/// How many completions one poll takes, and how many requests one call posts.
pub(super) const BATCH: usize = 16;

/// A provider's table has every function of the data path.
const PROVIDED: &str = "a function of the provider";

/// A completion queue that is read in batches.
struct Poller {
    cq: Arc<Cq>,
    poll: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
    batch: [ibv_wc; BATCH],
    next: usize,
    count: usize,
}

impl Poller {
    fn new(cq: &Arc<Cq>, functions: &ibv_context) -> Self {
        let (poll, batch) = (functions.poll_cq.expect(PROVIDED), Default::default());
        Self { cq: cq.clone(), poll, batch, next: 0, count: 0 }
    }

    #[inline]
    fn next(&mut self) -> Option<&ibv_wc> {
        if self.next == self.count {
            // SAFETY: the queue is open, and the batch has this size.
            let count = unsafe { (self.poll)(self.cq.raw(), BATCH as _, self.batch.as_mut_ptr()) };
            // A queue that cannot be read is reported as an asynchronous event.
            (self.next, self.count) = (0, count.max(0) as usize);
        }
        let completion = self.batch[..self.count].get(self.next)?;
        self.next += 1;
        Some(completion)
    }
}

/// An iface's completion queues, and the receive buffers that wait to be posted.
pub(super) struct Common {
    pub attachments: Attachments,
    pub post_send: PostSend,
    sends: Poller,
    receives: Poller,
    grid: Grid,
    spent: Vec<u32>,
    refill_at: usize,
}

impl Common {
    pub fn open(context: &Arc<Context>, plan: &Plan, has_srq: bool) -> Result<Self> {
        let (grid, attachments) = (plan.receive, Attachments::open(context, plan, has_srq)?);
        // SAFETY: the context is open, and its table does not change.
        let functions = unsafe { &*context.raw() };
        Ok(Self {
            post_send: PostSend(functions.post_send.expect(PROVIDED)),
            sends: Poller::new(&attachments.sends, functions),
            receives: Poller::new(&attachments.receives, functions),
            attachments,
            grid,
            spent: (0..grid.count).collect(),
            refill_at: (grid.count as usize / 4).clamp(1, BATCH),
        })
    }

    #[inline]
    pub fn poll_receive(&mut self) -> Option<Arrival> {
        let done = self.receives.next()?;
        let is_good = done.status == IBV_WC_SUCCESS;
        let label = if is_good { u32::from_be(done.imm_data) } else { Arrival::FAILED };
        let length = if is_good { done.byte_len } else { 0 };
        Some(Arrival { slot: done.wr_id as u32, length, label, queue: done.qp_num })
    }

    #[inline]
    pub fn poll_send(&mut self) -> Option<Completion> {
        let done = self.sends.next()?;
        let outcome = match done.status {
            IBV_WC_SUCCESS => Ok(()),
            status => Err(completion_error(status, done.vendor_err)),
        };
        Some(Completion { queue: done.qp_num, outcome })
    }

    /// `own` is the queue pair to post to, unless there is a shared queue.
    ///
    /// # Safety
    /// Nothing refers to the buffer.
    #[inline]
    pub unsafe fn recycle(&mut self, slot: u32, own: Option<&Qp>) {
        self.spent.push(slot);
        if self.spent.len() >= self.refill_at
            && let Err(error) = self.refill(own)
        {
            log::error!("{error}");
        }
    }

    /// Posts the buffers that are spent, which at first are all.
    pub fn refill(&mut self, own: Option<&Qp>) -> Result<()> {
        let posted = self.spent.chunks(BATCH).try_for_each(|slots| self.post_receives(slots, own));
        self.spent.clear();
        posted
    }

    fn post_receives(&self, slots: &[u32], own: Option<&Qp>) -> Result<()> {
        let mut parts = [ibv_sge::default(); BATCH];
        let mut requests = [ibv_recv_wr::default(); BATCH];
        let mut next = null_mut();
        for ((&slot, part), request) in slots.iter().zip(&mut parts).zip(&mut requests).rev() {
            *part = self.grid.span(slot).into();
            *request = ibv_recv_wr { wr_id: slot.into(), next, sg_list: part, num_sge: 1 };
            next = request;
        }
        // SAFETY: the queue is open, and nothing refers to a spent buffer.
        let code = unsafe {
            let (functions, mut bad) = (&*self.attachments.context.raw(), null_mut());
            match (own, &self.attachments.srq) {
                (Some(qp), _) => functions.post_recv.expect(PROVIDED)(qp.raw(), next, &mut bad),
                (_, Some(srq)) => {
                    functions.post_srq_recv.expect(PROVIDED)(srq.raw(), next, &mut bad)
                }
                (None, None) => unreachable!("receives come from one queue or the other"),
            }
        };
        status(code, "post receive buffers")
    }

    pub fn bell(&self) -> Option<Arc<dyn Bell>> {
        self.attachments.channel.clone().map(|channel| channel as _)
    }

    pub fn notify(&self, sends: bool) -> Result<()> {
        // A failure counts as a solicited completion, and no other send does.
        let queues = [(&self.receives.cq, false), (&self.sends.cq, !sends)];
        queues.into_iter().try_for_each(|(cq, only_solicited)| {
            // SAFETY: the context and the queue are open.
            let code = unsafe {
                let notify = (*self.attachments.context.raw()).req_notify_cq.expect(PROVIDED);
                notify(cq.raw(), only_solicited.into())
            };
            status(code, "ask for a completion event")
        })
    }
}

/// The provider's function that posts sends.
#[derive(Clone, Copy)]
pub(super) struct PostSend(
    unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int,
);

impl PostSend {
    /// # Safety
    /// `first` starts a valid list, whose memory lasts for as long as the device uses it.
    #[inline(always)]
    pub unsafe fn list(self, qp: &Qp, first: *mut ibv_send_wr) -> Result<()> {
        // SAFETY: by the caller's promise.
        status(unsafe { self.0(qp.raw(), first, &mut null_mut()) }, "post a send")
    }

    /// Posts `request` with these parts, of which only the last may be empty.
    ///
    /// # Safety
    /// The parts' memory lasts for as long as the device uses it.
    #[inline(always)]
    pub unsafe fn one(
        self,
        qp: &Qp,
        mut request: ibv_send_wr,
        parts: &mut [ibv_sge],
    ) -> Result<()> {
        // To some devices a length of zero means 2 GiB.
        let count = parts.len() - usize::from(parts.last().is_some_and(|part| part.length == 0));
        (request.sg_list, request.num_sge) = (parts.as_mut_ptr(), count as _);
        // SAFETY: by the caller's promise.
        unsafe { self.list(qp, &mut request) }
    }
}

impl From<Span> for ibv_sge {
    #[inline(always)]
    fn from(span: Span) -> Self {
        Self { addr: span.address, length: span.length, lkey: span.key }
    }
}

/// A part of an inline send.
#[inline(always)]
pub(super) fn inline(bytes: &[u8]) -> ibv_sge {
    ibv_sge { addr: bytes.as_ptr().expose_provenance() as u64, length: bytes.len() as u32, lkey: 0 }
}

#[inline(always)]
pub(super) fn send_flags(flags: Flags) -> u32 {
    let bit = |flag, bit| if flags.contains(flag) { bit } else { 0 };
    bit(Flags::SIGNAL, IBV_SEND_SIGNALED) | bit(Flags::FENCE, IBV_SEND_FENCE)
}

/// What an `ibv_wc_status` means to the user.
#[cold]
pub fn completion_error(status: u32, vendor_code: u32) -> Error {
    let (code, cause) = match status {
        IBV_WC_RETRY_EXC_ERR => {
            (Status::ENDPOINT_TIMEOUT, "the peer is gone, or its adapter cannot be reached")
        }
        IBV_WC_RNR_RETRY_EXC_ERR => {
            (Status::ENDPOINT_TIMEOUT, "the peer had no buffer for UCX_RC_RNR_RETRY_COUNT tries")
        }
        IBV_WC_REM_ACCESS_ERR => {
            (Status::CONNECTION_RESET, "the peer refused an access: the key is stale or forbids it")
        }
        IBV_WC_REM_INV_REQ_ERR | IBV_WC_REM_OP_ERR | IBV_WC_REM_ABORT_ERR => {
            (Status::CONNECTION_RESET, "the peer's adapter refused a request")
        }
        IBV_WC_WR_FLUSH_ERR => {
            (Status::CONNECTION_RESET, "the queue has stopped, as after a bad access by the peer")
        }
        IBV_WC_LOC_PROT_ERR | IBV_WC_LOC_ACCESS_ERR => {
            (Status::IO_ERROR, "a local buffer is not registered for this access")
        }
        _ => (Status::IO_ERROR, "the adapter failed a request"),
    };
    Error::new(code, format!("{cause} (completion status {status}, vendor code {vendor_code:#x})"))
}
