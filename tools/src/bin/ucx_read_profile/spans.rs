//! Pairs the beginnings and ends in a thread's log.

use ucs::profile::{Event, Kind, Profile, Thread};

/// A scope, or a moment.
#[derive(Debug, PartialEq, Eq)]
pub struct Span {
    /// The index of the location that names it.
    pub location: usize,
    pub start: u64,
    /// `None` for a moment.
    pub ticks: Option<u64>,
    /// How many scopes hold it.
    pub depth: usize,
    /// More than one for polls that followed each other closely.
    pub calls: u64,
    /// The address of the request that it is about.
    pub request: Option<u64>,
}

/// In the order of their starts. Scopes of which the log has only one end are left out.
pub fn of(profile: &Profile, thread: &Thread) -> Vec<Span> {
    let mut spans: Vec<Option<Span>> = Vec::new();
    let mut open = Vec::new();
    for &Event { time, parameters: (repeats, address), location } in &thread.events {
        let location = location as usize;
        let moment =
            Span { location, start: time, ticks: None, depth: open.len(), calls: 1, request: None };
        match profile.locations[location].kind {
            Kind::ScopeBegin => {
                open.push((spans.len(), time));
                spans.push(None);
            }
            Kind::ScopeEnd => {
                let Some((index, start)) = open.pop() else { continue };
                let (ticks, calls) = (Some(time.saturating_sub(start)), u64::from(repeats) + 1);
                spans[index] = Some(Span { start, ticks, depth: open.len(), calls, ..moment });
            }
            Kind::Sample => spans.push(Some(moment)),
            Kind::RequestNew | Kind::RequestEvent | Kind::RequestFree => {
                spans.push(Some(Span { request: Some(address), ..moment }));
            }
        }
    }
    spans.into_iter().flatten().collect()
}

pub fn seconds(profile: &Profile, ticks: u64) -> f64 {
    ticks as f64 / profile.ticks_per_second as f64
}

/// When the first thread began to record.
pub fn start(profile: &Profile) -> u64 {
    profile.threads.iter().map(|thread| thread.start).min().unwrap_or(0)
}
