//! Says in C's terms what a domain and an iface can do.

use std::ffi::c_uint;

use uct::{Capabilities, DeviceKind, DomainAttr, Iface};

use super::domain::MemoryDomain;
use super::rma::MAX_BUFFERED;
use super::types::*;
use super::vectors::{MAX_IOV, PREFIX};
use crate::base::{
    UCS_MEMORY_TYPE_HOST, UCS_SYS_DEVICE_ID_UNKNOWN, ucs_cpu_set_t, ucs_linear_func_t,
};
use crate::support::args;

/// A device's address is its host's id.
pub(super) type DeviceAddress = [u8; size_of::<u64>()];

/// Each bit of a set of operations.
const fn up_to(last: uct_atomic_op_t) -> u64 {
    (2 << last.0) - 1
}

pub(super) fn flags_if(condition: bool, flags: u64) -> u64 {
    if condition { flags } else { 0 }
}

pub(super) fn packed_key_size(attr: &DomainAttr) -> usize {
    if attr.key_length == 0 { 0 } else { PREFIX + attr.key_length }
}

/// Where there are no keys, a handle for local use is all that registration can mean.
pub(super) fn registers(attr: &DomainAttr) -> bool {
    attr.registers_host() || attr.key_length == 0
}

pub(super) fn of_domain(md: &MemoryDomain) -> uct_md_attr_t {
    let host = 1 << UCS_MEMORY_TYPE_HOST.0;
    let rkey_packed_size = packed_key_size(md.domain.attr());
    let allocates = md.domain.attr().allocates_host();
    let registers = registers(md.domain.attr());
    uct_md_attr_t {
        cap: uct_md_cap_t {
            max_alloc: if allocates { isize::MAX as u64 } else { 0 },
            max_reg: if registers { usize::MAX } else { 0 },
            flags: flags_if(allocates, UCT_MD_FLAG_ALLOC | UCT_MD_FLAG_FIXED)
                | flags_if(registers, UCT_MD_FLAG_REG)
                | flags_if(rkey_packed_size > 0, UCT_MD_FLAG_NEED_RKEY)
                | flags_if(md.domain.attr().attaches(), UCT_MD_FLAG_RKEY_PTR),
            reg_mem_types: flags_if(registers, host),
            detect_mem_types: 0,
            alloc_mem_types: flags_if(allocates, host),
            access_mem_types: host,
        },
        reg_cost: ucs_linear_func_t { c: 0.0, m: 0.0 },
        component_name: args::name_array(md.settings.component.name()),
        rkey_packed_size,
        local_cpus: ucs_cpu_set_t { ucs_bits: [!0; 16] },
    }
}

/// The groups of operations that an iface has.
#[derive(Clone, Copy)]
pub(super) struct Abilities {
    pub(super) messages: bool,
    pub(super) copies: bool,
    pub(super) atomics: bool,
}

impl Abilities {
    pub(super) fn of(iface: &Iface) -> Self {
        let can = |capability| iface.attr().capabilities.contains(capability);
        let maps = iface.domain().attr().attaches();
        let copies = maps || can(Capabilities::REMOTE_COPY);
        Self { messages: can(Capabilities::MESSAGES), copies, atomics: maps }
    }
}

pub(super) fn of_iface(iface: &Iface) -> uct_iface_attr_t {
    // SAFETY: the struct is all numbers, and zero says that an operation is absent.
    let mut attr: uct_iface_attr_t = unsafe { std::mem::zeroed() };
    let (own, kind, cap) = (iface.attr(), iface.resource().kind, &mut attr.cap);
    let Abilities { messages, copies, atomics } = Abilities::of(iface);
    cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE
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
    if copies {
        cap.flags |= UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY;
        cap.flags |= UCT_IFACE_FLAG_GET_SHORT | UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY;
        cap.put = uct_rma_cap_t {
            max_short: c_uint::MAX as usize,
            max_bcopy: MAX_BUFFERED,
            min_zcopy: 0,
            max_zcopy: isize::MAX as usize,
            opt_zcopy_align: 1,
            align_mtu: 1,
            max_iov: MAX_IOV,
        };
        cap.get = cap.put;
    }
    if atomics {
        cap.flags |= UCT_IFACE_FLAG_ATOMIC_CPU;
        let (op_flags, fop_flags) = (up_to(UCT_ATOMIC_OP_XOR), up_to(UCT_ATOMIC_OP_CSWAP));
        cap.atomic32 = uct_atomic_cap_t { op_flags, fop_flags };
        cap.atomic64 = cap.atomic32;
    }
    // Open MPI registers the buffers of each zero-copy operation, and hangs if it cannot.
    if !registers(iface.domain().attr()) {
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
