//! Statistics.

/// One counter.
pub type ucs_stats_counter_t = u64;

/// Describes a group of counters.
#[doc(alias = "ucs_stats_class")]
pub struct ucs_stats_class_t;

/// A group of counters in the statistics tree.
#[doc(alias = "ucs_stats_node")]
pub struct ucs_stats_node_t;

/// A node of the filtered tree.
#[doc(alias = "ucs_stats_filter_node")]
pub struct ucs_stats_filter_node_t;

c_enum! {
    /// How much of the tree a report shows.
    pub enum ucs_stats_formats_t {
        UCS_STATS_FULL = 0,
        UCS_STATS_FULL_AGG = 1,
        UCS_STATS_SUMMARY = 2,
        UCS_STATS_LAST = 3,
    }
}
