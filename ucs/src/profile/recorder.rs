//! Collects a profile from any number of threads.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use super::file::EVENT_LEN;
use super::{Event, Kind, Location, Modes, Profile, Thread, Total};
use crate::config::Config;
use crate::{Error, Result, lock, logging, system};

/// A poll that ends this soon after the last one shares its entry in the log.
const JOINING_NANOSECONDS: u64 = 10_000;

pub struct Recorder {
    modes: Modes,
    events_per_thread: usize,
    file_template: String,
    /// The wall clock lines processes up with each other, and the monotonic one measures.
    started: (u64, Instant),
    locations: Mutex<Vec<Location>>,
    tracks: Mutex<BTreeMap<u32, Arc<Track>>>,
}

impl Recorder {
    /// Each thread's log is cut to its latest `log_bytes`. The file's name may have the `%` fields
    /// of `UCX_LOG_FILE`.
    pub fn new(modes: Modes, log_bytes: usize, file_template: String) -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            modes,
            events_per_thread: if modes.contains(Modes::LOG) { log_bytes / EVENT_LEN } else { 0 },
            file_template,
            started: (since_1970.as_nanos() as u64, Instant::now()),
            locations: Mutex::default(),
            tracks: Mutex::default(),
        }
    }

    pub fn modes(&self) -> Modes {
        self.modes
    }

    pub fn now(&self) -> u64 {
        self.started.0 + self.started.1.elapsed().as_nanos() as u64
    }

    /// The index of `location`, which is added if it is new.
    pub fn locate(&self, location: Location) -> u32 {
        let mut locations = lock(&self.locations);
        let known = locations.iter().position(|known| *known == location);
        known.unwrap_or_else(|| {
            locations.push(location);
            locations.len() - 1
        }) as u32
    }

    /// Whether there is a location with this index, and it passes `test`.
    pub fn has(&self, index: u32, test: impl FnOnce(&Location) -> bool) -> bool {
        lock(&self.locations).get(index as usize).is_some_and(test)
    }

    /// The calling thread's part.
    pub fn track(&self) -> Arc<Track> {
        thread_local!(static ID: u32 = nix::unistd::gettid().as_raw().cast_unsigned());
        let new = || {
            let (start, capacity) = (self.now(), self.events_per_thread);
            let accumulates = self.modes.contains(Modes::ACCUMULATE);
            Arc::new(Track { start, capacity, accumulates, notes: Mutex::default() })
        };
        lock(&self.tracks).entry(ID.with(|&id| id)).or_insert_with(new).clone()
    }

    /// All that was recorded so far.
    pub fn profile(&self) -> Profile {
        // While this is held, no event can name a location that the profile lacks.
        let locations = lock(&self.locations);
        let thread = |(&id, track): (&u32, &Arc<Track>)| {
            let notes = lock(&track.notes);
            let (mut totals, events) = (notes.totals.clone(), notes.events.clone().into());
            totals.resize(locations.len(), Total::default());
            Thread { id, start: track.start, end: self.now(), totals, events }
        };
        let config = Config::from_env(None);
        let settings = config.iter().map(|(name, value)| format!("UCX_{name}={value}"));
        Profile {
            host: system::host_name(),
            pid: std::process::id(),
            command: Vec::from_iter(std::env::args_os()).join(" ".as_ref()).display().to_string(),
            settings: Vec::from_iter(settings).join(" "),
            modes: self.modes,
            ticks_per_second: 1_000_000_000,
            threads: lock(&self.tracks).iter().map(thread).collect(),
            locations: locations.clone(),
        }
    }

    /// Writes the profile so far to its file, unless it has no mode.
    pub fn save(&self) -> Result<()> {
        if self.modes.is_empty() {
            return Ok(());
        }
        let path = logging::expand_path(&self.file_template);
        let failed = |error| Error::os(format!("cannot write the profile {path}"), error);
        std::fs::write(&path, self.profile().to_bytes()).map_err(failed)
    }
}

/// What one thread has recorded. Only saving competes for its lock.
pub struct Track {
    start: u64,
    capacity: usize,
    accumulates: bool,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    open_scopes: Vec<u64>,
    totals: Vec<Total>,
    events: VecDeque<Event>,
    /// Whether the last event is the beginning of a scope.
    has_just_begun: bool,
}

impl Track {
    /// Notes the passing of a location of this kind.
    pub fn record(&self, kind: Kind, event: Event) {
        let mut notes = lock(&self.notes);
        self.count(&mut notes, kind, event);
        self.log(&mut notes, event);
        notes.has_just_begun = kind == Kind::ScopeBegin;
    }

    /// Notes the end of a scope that programs repeat without rest. Quick repeats share an entry in
    /// the log, from which they would otherwise drive everything else.
    pub fn end_poll(&self, event: Event) {
        let mut notes = lock(&self.notes);
        self.count(&mut notes, Kind::ScopeEnd, event);
        // Only a poll with nothing inside it is joined, and its beginning is then dropped.
        if std::mem::take(&mut notes.has_just_begun)
            && let Some(last) = notes.events.iter_mut().nth_back(1)
            && last.location == event.location
            && event.time - last.time < JOINING_NANOSECONDS
            && let Some(repeats) = last.parameters.0.checked_add(1)
        {
            (last.time, last.parameters.0) = (event.time, repeats);
            notes.events.pop_back();
        } else {
            self.log(&mut notes, event);
        }
    }

    fn count(&self, notes: &mut Notes, kind: Kind, Event { time, location, .. }: Event) {
        if !self.accumulates {
            return;
        }
        let index = location as usize;
        notes.totals.resize(notes.totals.len().max(index + 1), Total::default());
        let total = &mut notes.totals[index];
        total.count += 1;
        match kind {
            Kind::ScopeBegin => notes.open_scopes.push(time),
            Kind::ScopeEnd => total.time += time - notes.open_scopes.pop().unwrap_or(time),
            _ => {}
        }
    }

    fn log(&self, notes: &mut Notes, event: Event) {
        if notes.events.len() == self.capacity {
            notes.events.pop_front();
        }
        if self.capacity > 0 {
            notes.events.push_back(event);
        }
    }
}
