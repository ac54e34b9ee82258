//! Timings of marked places in a program, saved in the format that `ucx_read_profile` reads.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

bitflags::bitflags! {
    /// What a profile keeps.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Modes: u32 {
        /// A count and a total time for each location.
        const ACCUMULATE = 1;
        /// The latest events.
        const LOG = 1 << 1;
    }
}

/// A marked place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub name: String,
    pub file: String,
    pub line: i32,
    pub function: String,
    /// A `ucs_profile_type_t`.
    pub kind: u8,
}

const SCOPE_BEGIN: u8 = 1;
const SCOPE_END: u8 = 2;
const FILE_VERSION: u32 = 3;
const HEADER_LEN: usize = 2184;
const EVENT_LEN: usize = 24;

pub struct Profile {
    modes: Modes,
    events_per_thread: usize,
    started: Instant,
    locations: Vec<Location>,
    threads: BTreeMap<u32, Thread>,
}

#[derive(Default)]
struct Thread {
    first_seen: u64,
    open_scopes: Vec<u64>,
    totals: Vec<Total>,
    events: VecDeque<Event>,
}

#[derive(Clone, Copy, Default)]
struct Total {
    time: u64,
    count: u64,
}

struct Event {
    time: u64,
    parameters: (u32, u64),
    location: u32,
}

impl Profile {
    /// Each thread's log is cut to its latest `log_bytes`.
    pub fn new(modes: Modes, log_bytes: usize) -> Self {
        Self {
            modes,
            events_per_thread: if modes.contains(Modes::LOG) { log_bytes / EVENT_LEN } else { 0 },
            started: Instant::now(),
            locations: Vec::new(),
            threads: BTreeMap::new(),
        }
    }

    pub fn modes(&self) -> Modes {
        self.modes
    }

    pub fn location(&self, index: usize) -> Option<&Location> {
        self.locations.get(index)
    }

    /// The index of `location`, which is added if it is new.
    pub fn locate(&mut self, location: Location) -> usize {
        self.locations.iter().position(|known| *known == location).unwrap_or_else(|| {
            self.locations.push(location);
            self.locations.len() - 1
        })
    }

    /// Notes that this thread is passing the location with this index.
    pub fn record(&mut self, location: usize, parameters: (u32, u64)) {
        thread_local!(static ID: u32 = nix::unistd::gettid().as_raw().cast_unsigned());
        let time = self.now();
        let new_thread = || Thread { first_seen: time, ..Thread::default() };
        let thread = self.threads.entry(ID.with(|&id| id)).or_insert_with(new_thread);
        if self.modes.contains(Modes::ACCUMULATE) {
            thread.totals.resize(self.locations.len(), Total::default());
            let total = &mut thread.totals[location];
            total.count += 1;
            match self.locations[location].kind {
                SCOPE_BEGIN => thread.open_scopes.push(time),
                SCOPE_END => total.time += time - thread.open_scopes.pop().unwrap_or(time),
                _ => {}
            }
        }
        thread.events.push_back(Event { time, parameters, location: location as u32 });
        if thread.events.len() > self.events_per_thread {
            thread.events.pop_front();
        }
    }

    /// The contents of a profile file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let blocks = [settings_block(), self.locations_block(), self.threads_block()];
        let command = Vec::from_iter(std::env::args_os()).join(" ".as_ref());
        let mut file = Vec::new();
        file.extend([FILE_VERSION, 0].map(u32::to_ne_bytes).as_flattened());
        file.extend(padded::<1024>("librucx.so.0"));
        file.extend(padded::<1024>(&command.to_string_lossy()));
        file.extend(padded::<64>(&crate::system::host_name()));
        file.extend([std::process::id(), self.modes.bits()].map(u32::to_ne_bytes).as_flattened());
        let mut offset = HEADER_LEN;
        for block in &blocks {
            put(&mut file, [offset as u64, block.len() as u64]);
            offset += block.len();
        }
        put(&mut file, [1_000_000_000]);
        debug_assert_eq!(file.len(), HEADER_LEN);
        file.extend(blocks.concat());
        file
    }

    fn now(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    fn locations_block(&self) -> Vec<u8> {
        let mut block = Vec::new();
        for Location { name, file, line, function, kind } in &self.locations {
            block.extend(padded::<64>(file.rsplit('/').next().unwrap_or(file)));
            block.extend(padded::<64>(function));
            block.extend(padded::<32>(name));
            block.extend(line.to_ne_bytes());
            block.push(*kind);
        }
        block
    }

    fn threads_block(&self) -> Vec<u8> {
        let mut block = Vec::new();
        for (id, thread) in &self.threads {
            block.extend(id.to_ne_bytes());
            put(&mut block, [thread.first_seen, self.now(), thread.events.len() as u64]);
            for location in 0..self.locations.len() {
                let total = thread.totals.get(location).copied().unwrap_or_default();
                put(&mut block, [total.time, total.count]);
            }
            for &Event { time, parameters: (short, long), location } in &thread.events {
                put(&mut block, [time, long]);
                block.extend([short, location].map(u32::to_ne_bytes).as_flattened());
            }
        }
        block
    }
}

fn settings_block() -> Vec<u8> {
    let config = crate::config::Config::from_env(None);
    Vec::from_iter(config.iter().map(|(name, value)| format!("UCX_{name}={value}")))
        .join(" ")
        .into()
}

fn put<const N: usize>(bytes: &mut Vec<u8>, words: [u64; N]) {
    bytes.extend(words.map(u64::to_ne_bytes).as_flattened());
}

/// A C string in a field of fixed size.
fn padded<const N: usize>(text: &str) -> [u8; N] {
    let mut bytes = text.bytes().take(N - 1);
    std::array::from_fn(|_| bytes.next().unwrap_or(0))
}
