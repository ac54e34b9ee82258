//! Says in C's terms what a domain and an iface can do.

use std::ffi::c_uint;

use ucs::MemoryTypes;
use uct::{AtomicOps, Capabilities, DeviceKind, DomainAttr, Iface};

use super::domain::MemoryDomain;
use super::rma::MAX_BUFFERED;
use super::types::*;
use super::vectors::{MAX_IOV, PREFIX};
use crate::base::{UCS_SYS_DEVICE_ID_UNKNOWN, ucs_cpu_set_t, ucs_linear_func_t};
use crate::support::args;

/// A device's address is its host's id.
pub(super) type DeviceAddress = [u8; size_of::<u64>()];

/// About what it takes to pin pages and tell a device of them, in seconds: once, and for a byte.
const PINNING: ucs_linear_func_t = ucs_linear_func_t { c: 15e-6, m: 0.05e-9 };

pub(super) fn flags_if(condition: bool, flags: u64) -> u64 {
    if condition { flags } else { 0 }
}

pub(super) fn packed_key_size(attr: &DomainAttr) -> usize {
    if attr.key_length == 0 { 0 } else { PREFIX + attr.key_length }
}

/// Where there are no keys, a handle for local use is all that registration can mean.
pub(super) fn registers(attr: &DomainAttr) -> MemoryTypes {
    attr.registers | if attr.key_length == 0 { MemoryTypes::HOST } else { MemoryTypes::empty() }
}

pub(super) fn of_domain(md: &MemoryDomain) -> uct_md_attr_t {
    let own = md.domain.attr();
    let (rkey_packed_size, registered) = (packed_key_size(own), registers(own));
    let (allocates, registers) = (!own.allocates.is_empty(), !registered.is_empty());
    let accessed = registered | own.allocates | own.detects;
    uct_md_attr_t {
        cap: uct_md_cap_t {
            max_alloc: if allocates { isize::MAX as u64 } else { 0 },
            max_reg: if registers { usize::MAX } else { 0 },
            flags: flags_if(allocates, UCT_MD_FLAG_ALLOC)
                | flags_if(own.allocates_host(), UCT_MD_FLAG_FIXED)
                | flags_if(registers, UCT_MD_FLAG_REG)
                | flags_if(own.pins(), UCT_MD_FLAG_NEED_MEMH)
                | flags_if(rkey_packed_size > 0, UCT_MD_FLAG_NEED_RKEY)
                | flags_if(own.attaches(), UCT_MD_FLAG_RKEY_PTR),
            reg_mem_types: registered.bits().into(),
            detect_mem_types: own.detects.bits().into(),
            alloc_mem_types: own.allocates.bits().into(),
            access_mem_types: accessed.bits().into(),
        },
        reg_cost: if own.pins() { PINNING } else { ucs_linear_func_t { c: 0.0, m: 0.0 } },
        component_name: args::name_array(md.settings.component.name()),
        rkey_packed_size,
        local_cpus: ucs_cpu_set_t { ucs_bits: [!0; 16] },
    }
}

/// The groups of operations that an iface has.
#[derive(Clone, Copy)]
pub(super) struct Abilities {
    pub(super) messages: bool,
    /// Puts and gets that end within their call.
    pub(super) copies: bool,
    /// Those that a device ends later.
    pub(super) transfers: bool,
    pub(super) atomics: bool,
    pub(super) pairs: bool,
    /// It reaches this process's device memory, and needs no key for it.
    pub(super) stages: bool,
}

impl Abilities {
    pub(super) fn of(iface: &Iface) -> Self {
        let (attr, maps) = (iface.attr(), iface.domain().attr().attaches());
        let can = |capability| attr.capabilities.contains(capability);
        Self {
            messages: can(Capabilities::MESSAGES),
            copies: maps || can(Capabilities::REMOTE_COPY),
            transfers: can(Capabilities::TRANSFERS),
            atomics: maps || !(attr.atomics32 | attr.atomics64).is_empty(),
            pairs: can(Capabilities::PAIRED),
            stages: can(Capabilities::STAGING),
        }
    }
}

/// The longest buffered put or get.
pub(super) fn max_buffered(iface: &Iface) -> usize {
    let limit =
        if Abilities::of(iface).copies { usize::MAX } else { iface.attr().max_unregistered };
    limit.min(MAX_BUFFERED)
}

fn atomic_cap(ops: AtomicOps) -> uct_atomic_cap_t {
    let codes = [
        (AtomicOps::ADD, UCT_ATOMIC_OP_ADD),
        (AtomicOps::AND, UCT_ATOMIC_OP_AND),
        (AtomicOps::OR, UCT_ATOMIC_OP_OR),
        (AtomicOps::XOR, UCT_ATOMIC_OP_XOR),
        (AtomicOps::SWAP, UCT_ATOMIC_OP_SWAP),
        (AtomicOps::COMPARE_SWAP, UCT_ATOMIC_OP_CSWAP),
    ];
    let fop_flags = codes.iter().map(|&(op, code)| flags_if(ops.contains(op), 1 << code.0)).sum();
    // A swap always fetches.
    let op_flags = fop_flags & ((1 << UCT_ATOMIC_OP_SWAP.0) - 1);
    uct_atomic_cap_t { op_flags, fop_flags }
}

pub(super) fn of_iface(iface: &Iface) -> uct_iface_attr_t {
    // SAFETY: the struct is all numbers, and zero says that an operation is absent.
    let mut attr: uct_iface_attr_t = unsafe { std::mem::zeroed() };
    let (own, kind, cap) = (iface.attr(), iface.resource().kind, &mut attr.cap);
    let Abilities { messages, copies, transfers, atomics, pairs, .. } = Abilities::of(iface);
    cap.flags = flags_if(pairs, UCT_IFACE_FLAG_CONNECT_TO_EP)
        | flags_if(!pairs, UCT_IFACE_FLAG_CONNECT_TO_IFACE)
        | UCT_IFACE_FLAG_PENDING
        | flags_if(kind == DeviceKind::Network, UCT_IFACE_FLAG_INTER_NODE);
    if messages {
        cap.flags |= UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_AM_ZCOPY;
        cap.flags |= UCT_IFACE_FLAG_CB_SYNC | UCT_IFACE_FLAG_EP_CHECK;
        cap.flags |= flags_if(kind != DeviceKind::Loopback, UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE);
        cap.am = uct_am_cap_t {
            max_short: size_of::<u64>() + own.max_short,
            max_bcopy: own.max_packed,
            min_zcopy: 0,
            max_zcopy: own.max_packed,
            opt_zcopy_align: 1,
            align_mtu: 1,
            max_hdr: own.max_packed,
            max_iov: MAX_IOV,
        };
    }
    if copies || transfers {
        cap.flags |= UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY;
        cap.flags |= UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY;
        cap.flags |= flags_if(copies, UCT_IFACE_FLAG_GET_SHORT);
        let max_bcopy = max_buffered(iface);
        cap.put = uct_rma_cap_t {
            max_short: if copies { c_uint::MAX as usize } else { max_bcopy },
            max_bcopy,
            min_zcopy: 0,
            max_zcopy: (isize::MAX as usize).min(if transfers { own.max_transfer } else { !0 }),
            opt_zcopy_align: 1,
            align_mtu: 1,
            max_iov: MAX_IOV,
        };
        cap.get =
            uct_rma_cap_t { max_short: if copies { cap.put.max_short } else { 0 }, ..cap.put };
    }
    if iface.domain().attr().attaches() {
        cap.flags |= UCT_IFACE_FLAG_ATOMIC_CPU;
        [cap.atomic32, cap.atomic64] = [atomic_cap(AtomicOps::all()); 2];
    } else if atomics {
        cap.flags |= UCT_IFACE_FLAG_ATOMIC_DEVICE;
        cap.flags |= flags_if(own.coherent_atomics, UCT_IFACE_FLAG_ATOMIC_CPU);
        [cap.atomic32, cap.atomic64] = [own.atomics32, own.atomics64].map(atomic_cap);
    }
    // Open MPI registers the buffers of each zero-copy operation, and hangs if it cannot.
    if registers(iface.domain().attr()).is_empty() {
        cap.flags &=
            !(UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_ZCOPY);
        (cap.am.max_zcopy, cap.put.max_zcopy, cap.get.max_zcopy) = (0, 0, 0);
    }
    cap.event_flags = flags_if(
        iface.event_fd().is_some(),
        UCT_IFACE_FLAG_EVENT_SEND_COMP | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD,
    );
    uct_iface_attr_t {
        device_addr_len: size_of::<DeviceAddress>(),
        iface_addr_len: PREFIX + iface.address().len(),
        overhead: own.cost.overhead,
        bandwidth: uct_ppn_bandwidth_t { dedicated: own.cost.bandwidth, shared: 0.0 },
        latency: ucs_linear_func_t { c: own.cost.latency, m: 0.0 },
        max_num_eps: usize::MAX,
        dev_num_paths: 1,
        ctl_device: UCS_SYS_DEVICE_ID_UNKNOWN,
        ..attr
    }
}
