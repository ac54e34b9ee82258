//! The queues of `rc_mlx5`: a queue pair for each peer.

use ucs::Result;

use super::common::Common;
use super::objects::{Kind, Maker};
use super::reliable::{Reliable, Service};
use super::ring::segment::Segment;
use crate::seam::{Path, Plan, Target};
use crate::verbs::qp::Qp;

pub type RcQueues = Reliable<Connected>;

pub struct Connected {
    has_atomics: bool,
}

impl Service for Connected {
    type Route = ();

    const KIND: Kind = Kind::Connected;
    const ADDRESS_SEGMENTS: usize = 0;
    const MAX_ENTRY: usize = 512;

    fn open(maker: &Maker, _: &Plan) -> Result<Self> {
        Ok(Self { has_atomics: maker.attachments.context.has_atomics() })
    }

    fn target(&self) -> u32 {
        0
    }

    fn has_atomics(&self) -> bool {
        self.has_atomics
    }

    fn prepare(qp: &Qp, plan: &Plan) -> Result<()> {
        qp.prepare_reliable(plan)
    }

    fn route(_: &mut Common, _: &Plan, _: &Path, _: Target) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn address((): &()) -> &[Segment] {
        &[]
    }
}
