//! Timings of marked places in a program, which `ucx_read_profile` shows.
//!
//! A [`Recorder`] collects a [`Profile`]. Clients make their own through the C API, and the library
//! has one for its [`calls`].

pub mod calls;
mod file;
mod recorder;
#[cfg(test)]
mod tests;

pub use recorder::{Recorder, Track};

bitflags::bitflags! {
    /// What a profile keeps.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Modes: u32 {
        /// A count and a total time for each location.
        const ACCUMULATE = 1;
        /// The latest events.
        const LOG = 1 << 1;
    }
}

/// What a marked place stands for, with the values of `ucs_profile_type_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sample,
    ScopeBegin,
    /// It has the scope's name, and its total time.
    ScopeEnd,
    RequestNew,
    RequestEvent,
    RequestFree,
}

impl Kind {
    pub fn from_number(number: u32) -> Option<Self> {
        use Kind::*;
        let all = [Sample, ScopeBegin, ScopeEnd, RequestNew, RequestEvent, RequestFree];
        all.into_iter().find(|&kind| kind as u32 == number)
    }
}

/// A marked place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub name: String,
    pub file: String,
    pub line: i32,
    pub function: String,
    pub kind: Kind,
}

/// What one process recorded. Times are in ticks; rucx counts nanoseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub host: String,
    pub pid: u32,
    pub command: String,
    /// The `UCX_*` settings, with spaces between them.
    pub settings: String,
    pub modes: Modes,
    pub ticks_per_second: u64,
    pub locations: Vec<Location>,
    pub threads: Vec<Thread>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    pub id: u32,
    pub start: u64,
    pub end: u64,
    /// One for each location.
    pub totals: Vec<Total>,
    /// Oldest first. The first ends may have lost their beginnings.
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub time: u64,
    pub count: u64,
}

/// One passing of a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub time: u64,
    /// For a request, the second is its address. For the end of a scope, the first is how many
    /// repeats were joined to it.
    pub parameters: (u32, u64),
    /// An index into [`Profile::locations`].
    pub location: u32,
}
