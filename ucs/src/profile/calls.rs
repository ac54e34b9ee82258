//! Times the library's own calls, and logs them, in the builds that [can](crate::build).

use std::cell::RefCell;
use std::panic;
use std::sync::{Arc, OnceLock};

use super::{Event, Kind, Location, Modes, Recorder, Track};
use crate::build::{HAS_CHECKS, HAS_TIMINGS, PROFILE};
use crate::config::{Auto, Config, Declaration, Size, Value, clean, expected};
use crate::logging::{self, Level};
use crate::system::Origin;
use crate::{IntMap, Result};

crate::settings! {
    struct Settings {
        /// What to record about each call of the library, for ucx_read_profile: `accum` keeps counts
        /// and total times, and `log` the latest calls one by one. It needs the build profile
        /// `prof` or `devel`.
        modes: Modes = ("PROFILE_MODE", ""),
        /// Where the profile is written when the process exits, with the fields of UCX_LOG_FILE.
        file: String = ("PROFILE_FILE", "ucx_%h_%p.prof"),
        /// How much of the log each thread keeps. A call takes 48 bytes.
        log_size: Auto<Size> = ("PROFILE_LOG_SIZE", "4M"),
    }
}

pub const DECLARED: &[Declaration] = Settings::DECLARED;

impl Value for Modes {
    const SYNTAX: &'static str = "comma-separated list of: [accum|log]";

    fn parse(text: &str) -> Result<Self, String> {
        let words = clean(text).split(',').map(clean).filter(|word| !word.is_empty());
        let mode = |word: &str| match &*word.to_ascii_lowercase() {
            "accum" => Ok(Self::ACCUMULATE),
            "log" => Ok(Self::LOG),
            _ => Err(expected::<Self>()),
        };
        words.map(mode).collect()
    }
}

static RECORDER: OnceLock<Result<Option<(Origin, Recorder)>>> = OnceLock::new();

/// Starts recording, if the settings ask for it. Calling it again is harmless.
pub fn init() -> Result<()> {
    RECORDER.get_or_init(start).as_ref().map(drop).map_err(Clone::clone)
}

fn start() -> Result<Option<(Origin, Recorder)>> {
    extern "C" fn save() {
        if let Some(Err(error)) = recorder().map(Recorder::save) {
            log::error!("{error}");
        }
    }
    let Settings { modes, file, log_size } = Settings::read(&Config::from_env(None))?;
    if modes.is_empty() {
        return Ok(None);
    }
    if !HAS_TIMINGS {
        log::warn!(
            "UCX_PROFILE_MODE has no effect in a `{PROFILE}` build; use one made with PROFILE=prof"
        );
        return Ok(None);
    }
    #[allow(unsafe_code)]
    // SAFETY: libc runs the handler early if the library that holds it is unloaded.
    unsafe {
        libc::atexit(save)
    };
    Ok(Some((Origin::here(), Recorder::new(modes, log_size.or(Size(4 << 20)).0, file))))
}

/// A forked child has none: its locks may be held for good, and its times are its parent's.
#[inline]
fn recorder() -> Option<&'static Recorder> {
    let (origin, recorder) = RECORDER.get()?.as_ref().ok()?.as_ref()?;
    origin.is_here().then_some(recorder)
}

#[inline]
fn are_logged() -> bool {
    HAS_CHECKS && log::max_level() == log::LevelFilter::Trace
}

/// Whether [`enter`] does anything. In a release build this is the constant `false`.
#[inline(always)]
pub fn are_watched() -> bool {
    HAS_TIMINGS && (recorder().is_some() || are_logged())
}

/// Notes a call, which lasts until the result is dropped.
///
/// `path` is that of the function, or the `type_name` of a closure in it.
#[inline(always)]
#[track_caller]
#[must_use]
pub fn enter(path: &'static str) -> Option<Call> {
    enter_renamed(path, &[])
}

/// Names of functions, each with the name that its calls are shown by.
pub type Aliases = &'static [(&'static str, &'static str)];

/// As [`enter`], for a function that may be working for another.
#[inline(always)]
#[track_caller]
#[must_use]
pub fn enter_renamed(path: &'static str, aliases: Aliases) -> Option<Call> {
    if are_watched() { Call::begin(path, aliases, panic::Location::caller()) } else { None }
}

/// A call that is being timed.
pub struct Call(Site);

#[derive(Clone, Copy)]
struct Site {
    begin: u32,
    end: u32,
    is_poll: bool,
}

/// What a thread remembers, so that it shares no lock with the others.
struct Local {
    track: Arc<Track>,
    /// By the address of the path.
    sites: IntMap<usize, Site>,
}

/// Does nothing in a thread that is ending, or was interrupted in here.
fn with_local<T>(work: impl FnOnce(&Recorder, &mut Local) -> T) -> Option<T> {
    thread_local!(static LOCAL: RefCell<Option<Local>> = const { RefCell::new(None) });
    let recorder = recorder()?;
    let new = || Local { track: recorder.track(), sites: IntMap::default() };
    let lend = |local: &RefCell<Option<Local>>| {
        Some(work(recorder, local.try_borrow_mut().ok()?.get_or_insert_with(new)))
    };
    LOCAL.try_with(lend).ok()?
}

impl Call {
    #[inline(never)]
    fn begin(path: &'static str, aliases: Aliases, place: &panic::Location<'_>) -> Option<Self> {
        let name = || {
            let name = name_of(path);
            aliases.iter().find(|(own, _)| *own == name).map_or(name, |&(_, alias)| alias.into())
        };
        if are_logged() {
            let name = name();
            if !is_poll(&name) || logging::level() == Level::Poll {
                let (file, line) = (Some(place.file()), Some(place.line()));
                let mut record = log::Record::builder();
                record.level(log::Level::Trace).target(module_path!()).file(file).line(line);
                log::logger().log(&record.args(format_args!("calling {name}")).build());
            }
        }
        with_local(|recorder, local| {
            let site = local.sites.entry(path.as_ptr().addr());
            let site = *site.or_insert_with(|| Site::new(recorder, &name(), place));
            let event = Event { time: recorder.now(), parameters: (0, 0), location: site.begin };
            local.track.record(Kind::ScopeBegin, event);
            Self(site)
        })
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        with_local(|recorder, local| {
            let event = Event { time: recorder.now(), parameters: (0, 0), location: self.0.end };
            if self.0.is_poll {
                local.track.end_poll(event);
            } else {
                local.track.record(Kind::ScopeEnd, event);
            }
        });
    }
}

impl Site {
    fn new(recorder: &Recorder, function: &str, place: &panic::Location<'_>) -> Self {
        let locate = |name: &str, kind| {
            let (file, line) = (place.file().into(), place.line().cast_signed());
            let (name, function) = (name.into(), function.into());
            recorder.locate(Location { name, file, line, function, kind })
        };
        let (begin, end) = (locate("", Kind::ScopeBegin), locate(function, Kind::ScopeEnd));
        Self { begin, end, is_poll: is_poll(function) }
    }
}

fn is_poll(name: &str) -> bool {
    name.ends_with("progress")
}

/// The function that holds the innermost closure in `path`: a C function, also for one inside it,
/// by its name, and any other after its module or type.
pub(super) fn name_of(path: &str) -> String {
    let function = path.split("::{{closure}}").next().unwrap_or(path);
    let (mut backwards, mut depth) = (Vec::new(), 0);
    for char in function.chars().rev() {
        match char {
            '>' => depth += 1,
            '<' | ' ' if depth == 0 => break,
            '<' => depth -= 1,
            _ if depth == 0 => backwards.push(char),
            _ => {}
        }
    }
    let plain = String::from_iter(backwards.iter().rev());
    let is_c_function = |name: &str| name.starts_with("ucp_") || name.starts_with("uct_");
    let mut parts = plain.rsplit("::").filter(|part| !part.is_empty());
    match (parts.next().unwrap_or(path), parts.next()) {
        (_, Some(outer)) if is_c_function(outer) => outer.into(),
        (name, Some(owner)) if !is_c_function(name) => format!("{owner}::{name}"),
        (name, _) => name.into(),
    }
}
