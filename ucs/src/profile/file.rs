//! A profile as a file, in version 3 of UCX's format, so that either's tool reads the other's.
//!
//! A [`Header`] says where three blocks are: the settings as text, the locations, and the threads.
//! A thread is a [`ThreadHead`], a total for each location, and its events. rucx ends the file with
//! [`SEAL`] and the CRC-32 of all before that. Parsing never panics.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use zerocopy::little_endian::{I32, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Event, Kind, Location, Modes, Profile, Thread, Total};
use crate::{Error, Result, bail, error};

const VERSION: u32 = 3;
const WRITER: &str = "librucx.so.0";
const SEAL: [u8; 4] = *b"rucx";
const MAX_FILE_LEN: u64 = 4 << 30;
pub(super) const EVENT_LEN: usize = size_of::<StoredEvent>();

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Header {
    version: U32,
    features: U32,
    writer: [u8; 1024],
    command: [u8; 1024],
    host: [u8; 64],
    pid: U32,
    modes: U32,
    /// The offset and the length of each.
    blocks: [[U64; 2]; 3],
    ticks_per_second: U64,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct StoredLocation {
    file: [u8; 64],
    function: [u8; 64],
    name: [u8; 32],
    line: I32,
    kind: u8,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct ThreadHead {
    id: U32,
    start: U64,
    end: U64,
    events: U64,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct StoredEvent {
    time: U64,
    long_parameter: U64,
    short_parameter: U32,
    location: U32,
}

impl Profile {
    /// The contents of a profile file. Text is cut to the size of its field.
    pub fn to_bytes(&self) -> Vec<u8> {
        let locations = Vec::from_iter(self.locations.iter().map(StoredLocation::of));
        let mut threads = Vec::new();
        self.threads.iter().for_each(|thread| emit_thread(thread, &mut threads));
        let blocks = [self.settings.as_bytes(), locations.as_bytes(), &threads];
        let mut end = size_of::<Header>();
        let header = Header {
            version: VERSION.into(),
            features: 0.into(),
            writer: field(WRITER),
            command: field(&self.command),
            host: field(&self.host),
            pid: self.pid.into(),
            modes: self.modes.bits().into(),
            blocks: blocks.map(|block| {
                end += block.len();
                [end - block.len(), block.len()].map(|number| U64::new(number as u64))
            }),
            ticks_per_second: self.ticks_per_second.into(),
        };
        let mut file = header.as_bytes().to_vec();
        blocks.iter().for_each(|block| file.extend_from_slice(block));
        let checksum = crc32fast::hash(&file);
        file.extend([SEAL, checksum.to_le_bytes()].as_flattened());
        file
    }

    /// Reads a file of up to 4 GiB.
    pub fn load(path: &Path) -> Result<Self> {
        let read = || {
            let failed = |error| Error::os("cannot read it", error);
            let (file, mut bytes) = (File::open(path).map_err(failed)?, Vec::new());
            (&file).take(size_of_val(&VERSION) as u64).read_to_end(&mut bytes).map_err(failed)?;
            check_version(&bytes)?;
            if file.metadata().map_err(failed)?.len() > MAX_FILE_LEN {
                bail!(EXCEEDS_LIMIT, "it is over the limit of {} GiB", MAX_FILE_LEN >> 30);
            }
            file.take(MAX_FILE_LEN).read_to_end(&mut bytes).map_err(failed)?;
            Self::parse(&bytes)
        };
        read().map_err(|error| error.context(path.display()))
    }

    pub fn parse(file: &[u8]) -> Result<Self> {
        check_version(file)?;
        let header: Header = take(&mut &*file, "its header")?;
        let [settings, locations, threads] = header.blocks.map(|place| {
            let [offset, len] = place.map(|number| usize::try_from(number.get()).ok());
            file.get(offset?..)?.get(..len?)
        });
        let (Some(settings), Some(mut locations), Some(mut threads)) =
            (settings, locations, threads)
        else {
            return Err(damaged(format!("it has {} bytes, and its header names more", file.len())));
        };
        check_seal(file, text(&header.writer) == WRITER)?;
        if header.ticks_per_second == 0 {
            return Err(damaged("its clock has no rate"));
        }
        let mut profile = Self {
            host: text(&header.host),
            pid: header.pid.get(),
            command: text(&header.command),
            settings: text(settings),
            modes: Modes::from_bits_truncate(header.modes.get()),
            ticks_per_second: header.ticks_per_second.get(),
            locations: Vec::new(),
            threads: Vec::new(),
        };
        while !locations.is_empty() {
            profile.locations.push(take::<StoredLocation>(&mut locations, "a location")?.parse()?);
        }
        while !threads.is_empty() {
            profile.threads.push(parse_thread(&mut threads, profile.locations.len())?);
        }
        Ok(profile)
    }
}

/// The format has no magic number, so only a small version suggests a profile.
fn check_version(file: &[u8]) -> Result<()> {
    match file.first_chunk().copied().map(u32::from_le_bytes) {
        Some(VERSION) => Ok(()),
        Some(version @ 1..=99) => {
            let cause = error!(UNSUPPORTED, "its format has version {version}, not {VERSION}");
            Err(cause.with_remedy("use the ucx_read_profile of the library that wrote it"))
        }
        _ if file.is_empty() => bail!(INVALID_PARAM, "it is empty"),
        _ => bail!(INVALID_PARAM, "it is not a profile"),
    }
}

fn check_seal(file: &[u8], is_required: bool) -> Result<()> {
    match file.split_last_chunk::<8>() {
        Some((sealed, end)) if end[..4] == SEAL => {
            let is_right = end[4..] == crc32fast::hash(sealed).to_le_bytes();
            is_right.then_some(()).ok_or_else(|| damaged("its checksum is wrong"))
        }
        _ if is_required => Err(damaged("it does not end with its checksum")),
        _ => Ok(()),
    }
}

impl StoredLocation {
    fn of(Location { name, file, line, function, kind }: &Location) -> Self {
        Self {
            file: field(file.rsplit('/').next().unwrap_or(file)),
            function: field(function),
            name: field(name),
            line: (*line).into(),
            kind: *kind as u8,
        }
    }

    fn parse(&self) -> Result<Location> {
        let unknown = || damaged(format!("a location has the unknown kind {}", self.kind));
        Ok(Location {
            name: text(&self.name),
            file: text(&self.file),
            line: self.line.get(),
            function: text(&self.function),
            kind: Kind::from_number(self.kind.into()).ok_or_else(unknown)?,
        })
    }
}

fn emit_thread(thread: &Thread, out: &mut Vec<u8>) {
    let [start, end, events] = [thread.start, thread.end, thread.events.len() as u64].map(U64::new);
    out.extend(ThreadHead { id: thread.id.into(), start, end, events }.as_bytes());
    for total in &thread.totals {
        out.extend([total.time, total.count].map(U64::new).as_bytes());
    }
    for &Event { time, parameters: (short, long), location } in &thread.events {
        let ([time, long_parameter], [short_parameter, location]) =
            ([time, long].map(U64::new), [short, location].map(U32::new));
        out.extend(StoredEvent { time, long_parameter, short_parameter, location }.as_bytes());
    }
}

fn parse_thread(bytes: &mut &[u8], locations: usize) -> Result<Thread> {
    let ThreadHead { id, start, end, events } = take(bytes, "a thread")?;
    let total = |[time, count]: [U64; 2]| Total { time: time.get(), count: count.get() };
    let totals = (0..locations).map(|_| take(bytes, "a thread's totals").map(total));
    let totals = totals.collect::<Result<_>>()?;
    let events = (0..events.get()).map(|_| {
        let stored: StoredEvent = take(bytes, "a thread's log")?;
        let (time, location) = (stored.time.get(), stored.location.get());
        if location as usize >= locations {
            return Err(damaged(format!("an event is at location {location} of {locations}")));
        }
        let parameters = (stored.short_parameter.get(), stored.long_parameter.get());
        Ok(Event { time, parameters, location })
    });
    let events = events.collect::<Result<_>>()?;
    Ok(Thread { id: id.get(), start: start.get(), end: end.get(), totals, events })
}

fn take<T: FromBytes>(bytes: &mut &[u8], what: &str) -> Result<T> {
    let cut = |_| damaged(format!("{what} is cut short"));
    let (value, rest) = T::read_from_prefix(bytes).map_err(cut)?;
    *bytes = rest;
    Ok(value)
}

fn damaged(how: impl std::fmt::Display) -> Error {
    error!(INVALID_PARAM, "the profile is damaged: {how}")
}

/// A C string in a field of fixed size.
fn field<const N: usize>(text: &str) -> [u8; N] {
    let mut bytes = text[..text.floor_char_boundary(N - 1)].bytes();
    std::array::from_fn(|_| bytes.next().unwrap_or(0))
}

fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap_or(field)).into_owned()
}
