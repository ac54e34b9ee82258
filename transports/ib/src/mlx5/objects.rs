//! Has libmlx5 make queues, and say where they are.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;

use ucs::{Result, bail};

use super::ring::segment::AddressVector;
use super::ring::{CompletionQueue, Register, SendQueue, SharedQueue};
use super::sys::*;
use crate::seam::{Grid, Path};
use crate::verbs::Context;
use crate::verbs::objects::{Ah, Cq, Srq};
use crate::verbs::qp::{Attachments, Qp};
use crate::verbs::sys::*;

/// Says why the adapter's queues cannot be used directly.
pub fn check_support(context: &Context) -> Result<()> {
    // SAFETY: the context is open.
    if unsafe { !(Direct::get()?.mlx5dv_is_supported)((*context.raw()).device) } {
        bail!(NO_DEVICE, "it is not an mlx5 adapter");
    }
    Ok(())
}

/// # Safety
/// The object of this `kind` in `request` is open, and has a place for its answer.
unsafe fn describe(mut request: mlx5dv_obj, kind: u32) -> Result<()> {
    // SAFETY: by the caller's promise.
    status(
        unsafe { (Direct::get()?.mlx5dv_init_obj)(&mut request, kind.into()) },
        "find an mlx5 queue",
    )
}

/// # Safety
/// The queue is new, outlives the result, and is polled by nothing else.
pub unsafe fn completion_queue(cq: &Cq) -> Result<CompletionQueue> {
    let mut layout = mlx5dv_cq::default();
    let request = mlx5dv_obj { cq_in: cq.raw(), cq_out: &mut layout, ..Default::default() };
    // SAFETY: by the caller's promise.
    unsafe { describe(request, MLX5DV_OBJ_CQ).map(|()| CompletionQueue::new(&layout)) }
}

/// # Safety
/// The queue is new. It and the buffers outlive the result.
pub unsafe fn shared_queue(srq: &Srq, grid: Grid) -> Result<SharedQueue> {
    let mut layout = mlx5dv_srq::default();
    let request = mlx5dv_obj { srq_in: srq.raw(), srq_out: &mut layout, ..Default::default() };
    // SAFETY: by the caller's promise.
    unsafe { describe(request, MLX5DV_OBJ_SRQ).map(|()| SharedQueue::new(&layout, grid)) }
}

/// The vector holds all that the adapter needs, so no handle is kept for each peer.
pub fn address_vector(context: &Arc<Context>, path: &Path) -> Result<AddressVector> {
    let (handle, mut found) = (Ah::new(context, path)?, mlx5dv_ah::default());
    let request = mlx5dv_obj { ah_in: handle.raw(), ah_out: &mut found, ..Default::default() };
    // SAFETY: the handle is open, and its vector is inside it.
    unsafe { describe(request, MLX5DV_OBJ_AH).map(|()| AddressVector(*found.av.cast())) }
}

/// A protection domain whose queue pairs have a BlueFlame register that no other thread writes.
struct ThreadDomain {
    pd: Owned<ibv_pd>,
    _td: Owned<c_void>,
    _made_from: Arc<Context>,
}

impl ThreadDomain {
    fn new(context: &Arc<Context>) -> Result<Self> {
        // SAFETY: an mlx5 context is extended, and the extension is at least as long as it says.
        unsafe {
            let end = context.raw().cast::<verbs_context_end>().wrapping_sub(1);
            let functions = ((*end).sz
                >= size_of::<verbs_context_end>() + size_of::<ibv_context>())
            .then(|| ((*end).alloc_td, (*end).dealloc_td, (*end).alloc_parent_domain));
            let Some((Some(alloc_td), Some(dealloc_td), Some(alloc_parent))) = functions else {
                bail!(UNSUPPORTED, "this libibverbs has no thread domains");
            };
            let td = alloc_td(context.raw(), &mut ibv_td_init_attr::default());
            let td = Owned::new(td, dealloc_td, "make a thread domain")?;
            let mut attr = ibv_parent_domain_init_attr {
                pd: context.pd(),
                td: td.raw(),
                ..Default::default()
            };
            let pd = alloc_parent(context.raw(), &mut attr);
            let pd = Owned::new(pd, context.verbs().ibv_dealloc_pd, "make a parent domain")?;
            Ok(Self { pd, _td: td, _made_from: context.clone() })
        }
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Connected,
    Datagram,
    Initiator,
    Target { key: u64 },
}

/// A queue pair, and the domain that must outlive it.
pub struct DirectQp {
    pub qp: Qp,
    _domain: Option<Arc<ThreadDomain>>,
}

impl DirectQp {
    pub fn layout(&self) -> Result<mlx5dv_qp> {
        let mut layout = mlx5dv_qp::default();
        let request =
            mlx5dv_obj { qp_in: self.qp.raw(), qp_out: &mut layout, ..Default::default() };
        // SAFETY: the queue pair is open.
        unsafe { describe(request, MLX5DV_OBJ_QP) }.map(|()| layout)
    }
}

/// Makes the queue pairs of one iface.
pub struct Maker {
    pub attachments: Attachments,
    domain: Option<Arc<ThreadDomain>>,
    /// The domain's queue pairs share it, and so must agree on whose turn its buffers are.
    register: Option<Arc<Register>>,
}

impl Maker {
    pub fn new(attachments: Attachments, blue_flame: bool) -> Self {
        let domain = blue_flame.then(|| ThreadDomain::new(&attachments.context)).and_then(|made| {
            made.inspect_err(|error| log::info!("going on without BlueFlame: {error}")).ok()
        });
        Self { attachments, domain: domain.map(Arc::new), register: None }
    }

    /// A queue pair in its reset state.
    pub fn make(&self, kind: Kind, cap: ibv_qp_cap) -> Result<DirectQp> {
        let Attachments { context, sends, receives, srq, .. } = &self.attachments;
        let (qp_type, dc_type, dct_access_key) = match kind {
            Kind::Connected => (IBV_QPT_RC, 0, 0),
            Kind::Datagram => (IBV_QPT_UD, 0, 0),
            Kind::Initiator => (IBV_QPT_DRIVER, MLX5DV_DCTYPE_DCI, 0),
            Kind::Target { key } => (IBV_QPT_DRIVER, MLX5DV_DCTYPE_DCT, key),
        };
        let domain = self.domain.clone().filter(|_| dc_type != MLX5DV_DCTYPE_DCT);
        let srq = srq.as_ref().filter(|_| dc_type != MLX5DV_DCTYPE_DCI);
        let mut attr = ibv_qp_init_attr_ex {
            send_cq: sends.raw(),
            recv_cq: receives.raw(),
            srq: srq.map_or(std::ptr::null_mut(), |srq| srq.raw()),
            cap,
            qp_type,
            comp_mask: IBV_QP_INIT_ATTR_PD,
            pd: domain.as_ref().map_or(context.pd(), |domain| domain.pd.raw()),
            ..Default::default()
        };
        let comp_mask = if dc_type == 0 { 0 } else { MLX5DV_QP_INIT_ATTR_MASK_DC.into() };
        let mut own =
            mlx5dv_qp_init_attr { comp_mask, dc_type, dct_access_key, ..Default::default() };
        // SAFETY: all that the request names is open, and is kept with the queue pair.
        let qp = unsafe {
            let raw = (Direct::get()?.mlx5dv_create_qp)(context.raw(), &mut attr, &mut own);
            Qp::adopt(raw, attr.cap.max_inline_data, &self.attachments)?
        };
        Ok(DirectQp { qp, _domain: domain })
    }

    /// # Safety
    /// The queue pair is one of ours that has sent nothing, and outlives the result.
    pub unsafe fn send_queue(&mut self, made: &DirectQp) -> Result<SendQueue> {
        let layout = made.layout()?;
        // Other threads may share the register of a queue pair that has no thread domain.
        let buffer_size = if self.domain.is_some() { layout.bf_size as usize } else { 0 };
        self.register.take_if(|register| !register.starts_at(layout.bf_reg));
        // SAFETY: a register stays mapped as long as its context; and by the caller's promise.
        unsafe {
            let fresh = || Arc::new(Register::new(layout.bf_reg, buffer_size));
            let register = self.register.get_or_insert_with(fresh).clone();
            Ok(SendQueue::new(&layout, made.qp.number(), register))
        }
    }
}
