//! Queue pairs, and the steps that make them ready.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::Arc;

use ucs::Result;

use super::Context;
use super::objects::{Channel, Cq, Srq, address_of, mtu_code, no_route};
use super::sys::*;
use crate::seam::{Pairing, Plan, Port, Retries, Target};

/// Where a queue pair's receives come from, and where its completions go.
#[derive(Clone)]
pub struct Attachments {
    pub context: Arc<Context>,
    pub sends: Arc<Cq>,
    pub receives: Arc<Cq>,
    pub srq: Option<Arc<Srq>>,
    /// What the completion queues ring, if the plan asked for it.
    pub channel: Option<Arc<Channel>>,
}

impl Attachments {
    pub fn open(context: &Arc<Context>, plan: &Plan, has_srq: bool) -> Result<Self> {
        let channel = plan.wakeup.then(|| Channel::new(context)).transpose()?;
        Ok(Self {
            context: context.clone(),
            sends: Cq::new(context, plan.send_completions, channel.as_ref())?,
            receives: Cq::new(context, plan.receive.count, channel.as_ref())?,
            srq: has_srq.then(|| Srq::new(context, plan.receive.count)).transpose()?,
            channel,
        })
    }

    /// What to ask for: sends of up to two parts, and receives of one.
    fn request(&self, kind: u32, plan: &Plan) -> ibv_qp_init_attr {
        let has_receives = u32::from(self.srq.is_none());
        ibv_qp_init_attr {
            send_cq: self.sends.raw(),
            recv_cq: self.receives.raw(),
            srq: self.srq.as_ref().map_or(null_mut(), |srq| srq.raw()),
            cap: ibv_qp_cap {
                max_send_wr: plan.send_depth,
                max_recv_wr: has_receives * plan.receive.count,
                max_send_sge: 2,
                max_recv_sge: has_receives,
                max_inline_data: plan.inline,
            },
            qp_type: kind,
            ..Default::default()
        }
    }
}

pub struct Qp {
    owned: Owned<ibv_qp>,
    max_inline: u32,
    made_from: Attachments,
}

impl Qp {
    pub fn reliable(attachments: &Attachments, plan: &Plan) -> Result<Self> {
        let qp = Self::new(attachments, IBV_QPT_RC, plan)?;
        qp.prepare_reliable(plan).map(|()| qp)
    }

    pub fn datagram(attachments: &Attachments, plan: &Plan) -> Result<Self> {
        let qp = Self::new(attachments, IBV_QPT_UD, plan)?;
        qp.prepare_datagram(plan).map(|()| qp)
    }

    /// Leaves a new RC queue pair waiting for [`Self::pair`].
    pub fn prepare_reliable(&self, plan: &Plan) -> Result<()> {
        let qp_access_flags = self.made_from.context.remote_access();
        let attr = ibv_qp_attr { qp_access_flags, ..Self::initial(&plan.port) };
        self.modify(attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
    }

    /// Makes a new UD queue pair ready to send.
    pub fn prepare_datagram(&self, plan: &Plan) -> Result<()> {
        let attr = ibv_qp_attr { qkey: Target::queue_key(plan.key), ..Self::initial(&plan.port) };
        self.modify(attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
        self.modify(in_state(IBV_QPS_RTR), 0)?;
        self.modify(in_state(IBV_QPS_RTS), IBV_QP_SQ_PSN)
    }

    fn new(attachments: &Attachments, kind: u32, plan: &Plan) -> Result<Self> {
        let (context, mut attr) = (&attachments.context, attachments.request(kind, plan));
        // SAFETY: all that the request names is open.
        unsafe {
            let raw = (context.verbs().ibv_create_qp)(context.pd(), &mut attr);
            Self::adopt(raw, attr.cap.max_inline_data, attachments)
        }
    }

    /// Takes the result of the call just made, which is null if that failed.
    ///
    /// # Safety
    /// `raw` was made from `attachments`, and has no other owner.
    pub unsafe fn adopt(raw: *mut ibv_qp, max_inline: u32, from: &Attachments) -> Result<Self> {
        let destroy = from.context.verbs().ibv_destroy_qp;
        // SAFETY: by the caller's promise.
        let owned = unsafe { Owned::new(raw, destroy, "create a queue pair")? };
        Ok(Self { owned, max_inline, made_from: from.clone() })
    }

    /// The start of the first step, which puts a queue pair on its port.
    pub fn initial(port: &Port) -> ibv_qp_attr {
        ibv_qp_attr { pkey_index: port.pkey_index, port_num: port.number, ..in_state(IBV_QPS_INIT) }
    }

    #[inline(always)]
    pub fn raw(&self) -> *mut ibv_qp {
        self.owned.raw()
    }

    pub fn number(&self) -> u32 {
        // SAFETY: the queue pair is open.
        unsafe { (*self.raw()).qp_num }
    }

    pub fn max_inline(&self) -> u32 {
        self.max_inline
    }

    /// Moves to the state in `attr`, and sets the fields of `mask` too.
    pub fn modify(&self, mut attr: ibv_qp_attr, mask: u32) -> Result<()> {
        let modify = self.made_from.context.verbs().ibv_modify_qp;
        // SAFETY: the queue pair is open.
        let code = unsafe { modify(self.raw(), &mut attr, mask | IBV_QP_STATE) };
        status(code, "change the state of a queue pair")
    }

    pub fn pair(&self, pairing: &Pairing) -> Result<()> {
        let Pairing { path, retries, .. } = pairing;
        let receiving = ibv_qp_attr {
            ah_attr: address_of(path),
            path_mtu: mtu_code(path.mtu),
            dest_qp_num: pairing.peer_number,
            rq_psn: pairing.peer_sequence,
            max_dest_rd_atomic: retries.reads,
            min_rnr_timer: retries.not_ready_timer,
            ..in_state(IBV_QPS_RTR)
        };
        let way = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
        self.modify(receiving, way | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
            .map_err(|error| no_route(&error, path))?;
        self.start_sending(pairing.own_sequence, retries)
    }

    /// The last step of a reliable queue.
    pub fn start_sending(&self, first_sequence: u32, retries: &Retries) -> Result<()> {
        let sending = ibv_qp_attr {
            sq_psn: first_sequence,
            timeout: retries.timeout,
            retry_cnt: retries.count,
            rnr_retry: retries.not_ready_count,
            max_rd_atomic: retries.reads,
            ..in_state(IBV_QPS_RTS)
        };
        let persistence = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.modify(sending, persistence | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
    }

    pub fn stop(&self) {
        if let Err(error) = self.modify(in_state(IBV_QPS_ERR), 0) {
            log::debug!("{error}");
        }
    }
}

pub fn in_state(qp_state: u32) -> ibv_qp_attr {
    ibv_qp_attr { qp_state, ..Default::default() }
}
