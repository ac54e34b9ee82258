//! The queues of `dc_mlx5`: one target, and initiators that name a peer's target in each entry.

use ucs::{Result, Status, error};

use super::common::Common;
use super::objects::{DirectQp, Kind, Maker};
use super::reliable::{Reliable, Service};
use super::ring::segment::{AddressVector, Segment};
use crate::seam::{Path, Plan, Target};
use crate::verbs::objects::{address_of, mtu_code};
use crate::verbs::qp::{Qp, in_state};
use crate::verbs::sys::*;

pub type DcQueues = Reliable<Dynamic>;

pub struct Dynamic {
    target: DirectQp,
    has_atomics: bool,
}

/// Both kinds of queue take their MTU and class of traffic from this, and ignore the destination.
fn receiving(plan: &Plan) -> ibv_qp_attr {
    ibv_qp_attr {
        ah_attr: address_of(&plan.loopback),
        path_mtu: mtu_code(plan.loopback.mtu),
        min_rnr_timer: plan.retries.not_ready_timer,
        ..in_state(IBV_QPS_RTR)
    }
}

impl Service for Dynamic {
    type Route = AddressVector;

    const KIND: Kind = Kind::Initiator;
    const ADDRESS_SEGMENTS: usize = size_of::<AddressVector>() / size_of::<Segment>();
    const MAX_ENTRY: usize = 256;

    fn open(maker: &Maker, plan: &Plan) -> Result<Self> {
        let made = maker.make(Kind::Target { key: plan.key }, ibv_qp_cap::default());
        let target = made.map_err(|error| match error.status() {
            Status::UNSUPPORTED | Status::INVALID_PARAM => {
                error!(NO_DEVICE, "the adapter has no DC on this port: {}", error.cause())
            }
            _ => error,
        })?;
        let allow = |qp_access_flags| {
            let attr = ibv_qp_attr { qp_access_flags, ..Qp::initial(&plan.port) };
            let mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
            target.qp.modify(attr, mask).map(|()| qp_access_flags)
        };
        // An adapter may have atomics for RC alone.
        let all = maker.attachments.context.remote_access();
        let allowed = allow(all).or_else(|_| allow(all & !IBV_ACCESS_REMOTE_ATOMIC))?;
        target.qp.modify(receiving(plan), IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER)?;
        Ok(Self { target, has_atomics: allowed & IBV_ACCESS_REMOTE_ATOMIC != 0 })
    }

    fn target(&self) -> u32 {
        self.target.qp.number()
    }

    fn has_atomics(&self) -> bool {
        self.has_atomics
    }

    fn prepare(qp: &Qp, plan: &Plan) -> Result<()> {
        qp.modify(Qp::initial(&plan.port), IBV_QP_PKEY_INDEX | IBV_QP_PORT)?;
        // Older kernels refuse the path, and leave the initiator on service level 0.
        let step = |mask| qp.modify(receiving(plan), IBV_QP_PATH_MTU | mask);
        step(IBV_QP_AV).or_else(|_| step(0))?;
        qp.start_sending(0, &plan.retries)
    }

    fn route(common: &mut Common, plan: &Plan, path: &Path, to: Target) -> Result<Self::Route> {
        let (ours, theirs) = (plan.loopback.mtu, path.peer.mtu);
        if ours != theirs {
            let lower = ours.min(theirs);
            return Err(error!(
                UNREACHABLE,
                "DC needs one MTU: ours is {ours}, the peer's {theirs}"
            )
            .with_remedy(format!("set UCX_IB_PATH_MTU={lower} in all processes")));
        }
        Ok(common.address_vector(path)?.to_target(to))
    }

    #[inline(always)]
    fn address(route: &AddressVector) -> &[Segment] {
        &route.0
    }
}
