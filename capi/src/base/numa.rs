//! NUMA nodes.

use std::ffi::c_int;

/// The node to assume when none is known.
pub const UCS_NUMA_NODE_DEFAULT: ucs_numa_node_t = 0;

/// No node.
pub const UCS_NUMA_NODE_UNDEFINED: ucs_numa_node_t = -1;

/// The kernel's relative distance between nodes.
pub type ucs_numa_distance_t = c_int;

/// The kernel's number for a node.
pub type ucs_numa_node_t = i16;
