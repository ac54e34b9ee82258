//! The queue pair of one connection. It has a slot for every message that either side will ever
//! send, so there is no flow control, and no receive is posted twice.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;

use rdma_sys::cm::{Cm, rdma_cm_id};
use rdma_sys::*;
use ucs::{Result, bail};
use uct::cm::{MAX_CONVERSATION, MAX_SENDS};

use crate::id::Id;

const SLOT_SIZE: usize = 1024;
/// Each send may leave its last slot part empty, and an empty message ends the stream.
const SLOTS: usize = MAX_CONVERSATION.div_ceil(SLOT_SIZE) + MAX_SENDS + 1;
/// The id of every send. That of a receive is its slot.
const SEND: u64 = u64::MAX;

/// The slots for receives, and then those for sends. They share their pages with nothing else,
/// since a forked child may get no copy of registered pages.
#[repr(C, align(4096))]
struct Slots(UnsafeCell<[[u8; SLOT_SIZE]; 2 * SLOTS]>);

/// Its fields are dropped in the order that the libraries require.
pub struct QueuePair {
    /// Destroys the identifier's queue pair, and not the identifier.
    id: Owned<rdma_cm_id>,
    region: Owned<ibv_mr>,
    slots: Box<Slots>,
    cq: Owned<ibv_cq>,
    bell: CompletionChannel,
    used_slots: usize,
    /// How many sends the peer's device has yet to acknowledge.
    pub unconfirmed: usize,
    pub input: VecDeque<u8>,
    pub input_has_ended: bool,
}

unsafe extern "C" fn destroy_queue_pair(id: *mut rdma_cm_id) -> c_int {
    // SAFETY: its owner ends the queue pair once, before the identifier.
    _ = Cm::get().map(|cm| unsafe { (cm.rdma_destroy_qp)(id) });
    0
}

impl QueuePair {
    /// # Safety
    /// `id` is on a device, has no queue pair, and outlives this one.
    pub unsafe fn new(id: &Id) -> Result<Self> {
        let (cm, verbs, id) = (Cm::get()?, Verbs::get()?, id.raw());
        let slots = Box::new(Slots([[0; SLOT_SIZE]; 2 * SLOTS].into()));
        // One more send is for a probe.
        let (max_send_wr, max_recv_wr) = (SLOTS as u32 + 1, SLOTS as u32);
        // SAFETY: each object is made from live ones, which are dropped after it.
        let this = unsafe {
            let context = (*id).verbs;
            let bell = CompletionChannel::new(verbs, context)?;
            let depth = (max_send_wr + max_recv_wr) as c_int;
            let cq = (verbs.ibv_create_cq)(context, depth, null_mut(), bell.raw(), 0);
            let cq = Owned::new(cq, verbs.ibv_destroy_cq, "create a completion queue")?;
            let cap = ibv_qp_cap {
                max_send_wr,
                max_recv_wr,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data: 0,
            };
            let (send_cq, recv_cq, qp_type) = (cq.raw(), cq.raw(), IBV_QPT_RC);
            let mut attr = ibv_qp_init_attr {
                send_cq,
                recv_cq,
                cap,
                qp_type,
                sq_sig_all: 1,
                ..Default::default()
            };
            // With no protection domain, it takes the library's own.
            status((cm.rdma_create_qp)(id, null_mut(), &mut attr), "create a queue pair")?;
            let id = Owned::new(id, destroy_queue_pair, "keep a queue pair")?;
            let (start, access) = (slots.0.get().cast(), IBV_ACCESS_LOCAL_WRITE);
            let region = (verbs.ibv_reg_mr)((*id.raw()).pd, start, size_of::<Slots>(), access);
            let region = Owned::new(region, verbs.ibv_dereg_mr, "register a connection's buffers")?;
            let (input, input_has_ended) = (VecDeque::new(), false);
            Self {
                id,
                region,
                slots,
                cq,
                bell,
                used_slots: 0,
                unconfirmed: 0,
                input,
                input_has_ended,
            }
        };
        this.ask_for_bell()?;
        (0..SLOTS).try_for_each(|slot| this.post_receive(slot))?;
        Ok(this)
    }

    fn slot(&self, index: usize) -> *mut u8 {
        assert!(index < 2 * SLOTS);
        self.slots.0.get().cast::<u8>().wrapping_add(index * SLOT_SIZE)
    }

    fn segment(&self, slot: usize, length: usize) -> ibv_sge {
        // SAFETY: the region is live.
        let lkey = unsafe { (*self.region.raw()).lkey };
        ibv_sge { addr: self.slot(slot).expose_provenance() as u64, length: length as u32, lkey }
    }

    fn operations(&self) -> &ibv_context {
        // SAFETY: a context outlives its queues.
        unsafe { &*(*self.cq.raw()).context }
    }

    fn post_receive(&self, slot: usize) -> Result<()> {
        let mut segment = self.segment(slot, SLOT_SIZE);
        let mut request =
            ibv_recv_wr { wr_id: slot as u64, next: null_mut(), sg_list: &mut segment, num_sge: 1 };
        let post = self.operations().post_recv.expect("every provider can receive");
        // SAFETY: the queue pair is live, and the slot outlives it.
        status(
            unsafe { post((*self.id.raw()).qp, &mut request, &mut null_mut()) },
            "post a receive",
        )
    }

    fn post(&mut self, opcode: u32, mut segment: Option<ibv_sge>) -> Result<()> {
        let num_sge = segment.is_some().into();
        let sg_list = segment.as_mut().map_or(null_mut(), std::ptr::from_mut);
        let mut request =
            ibv_send_wr { wr_id: SEND, sg_list, num_sge, opcode, ..Default::default() };
        let post = self.operations().post_send.expect("every provider can send");
        // SAFETY: as in `post_receive`.
        status(unsafe { post((*self.id.raw()).qp, &mut request, &mut null_mut()) }, "post a send")?;
        self.unconfirmed += 1;
        Ok(())
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        if self.used_slots + bytes.len().div_ceil(SLOT_SIZE) >= SLOTS {
            bail!(EXCEEDS_LIMIT, "a connection carries at most {MAX_CONVERSATION} bytes");
        }
        for part in bytes.chunks(SLOT_SIZE) {
            let slot = SLOTS + self.used_slots;
            self.used_slots += 1;
            // SAFETY: the slot has room, and the device has not been told of it yet.
            unsafe { self.slot(slot).copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            self.post(IBV_WR_SEND, Some(self.segment(slot, part.len())))?;
        }
        Ok(())
    }

    /// At most once.
    pub fn send_end(&mut self) -> Result<()> {
        self.post(IBV_WR_SEND, None)
    }

    /// A write of no bytes needs no key and no receive, but fails if the peer's host is gone.
    pub fn probe(&mut self) -> Result<()> {
        if self.unconfirmed == 0 { self.post(IBV_WR_RDMA_WRITE, None) } else { Ok(()) }
    }

    fn ask_for_bell(&self) -> Result<()> {
        let ask = self.operations().req_notify_cq.expect("every provider can notify");
        // SAFETY: the queue is live.
        status(unsafe { ask(self.cq.raw(), 0) }, "ask for completion events")
    }

    /// Takes all completions. The descriptor is then readable when there is another.
    pub fn poll(&mut self) -> Result<()> {
        while self.bell.take_event().is_some() {
            self.ask_for_bell()?;
        }
        let poll = self.operations().poll_cq.expect("every provider can poll");
        let mut done = ibv_wc::default();
        // SAFETY: the queue is live, and there is room for one completion.
        while unsafe { poll(self.cq.raw(), 1, &mut done) } > 0 {
            match (done.status, done.wr_id, (done.byte_len as usize).min(SLOT_SIZE)) {
                (IBV_WC_SUCCESS, SEND, _) => self.unconfirmed -= 1,
                (IBV_WC_SUCCESS, _, 0) => self.input_has_ended = true,
                (IBV_WC_SUCCESS, slot, length) => {
                    // SAFETY: the device is done with the slot.
                    let bytes =
                        unsafe { std::slice::from_raw_parts(self.slot(slot as usize), length) };
                    self.input.extend(bytes);
                }
                (IBV_WC_RETRY_EXC_ERR, ..) => bail!(CONNECTION_RESET, "the peer does not answer"),
                (other, ..) => bail!(CONNECTION_RESET, "a work request ended with status {other}"),
            }
        }
        Ok(())
    }
}

impl AsFd for QueuePair {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
