//! Profiles in the Trace Event Format, which is JSON that Perfetto and Chromium open.

use std::io::{Result, Write};

use serde_json::{Value, json};
use ucs::profile::{Location, Profile};

use crate::spans::{self, Span};

/// Each profile is a process. They are numbered afresh, since ids repeat between hosts.
pub fn write(mut out: impl Write, profiles: &[Profile]) -> Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut separator = "";
    let mut emit =
        |event: Value| writeln!(out, "{}{event}", std::mem::replace(&mut separator, ","));
    let mut thread_numbers = profiles.len() + 1..;
    for (profile, pid) in profiles.iter().zip(1..) {
        let title = |what: &str, tid: usize, name: String| json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}});
        let Profile { host, command, .. } = profile;
        emit(title("process_name", pid, format!("{host}:{} {command}", profile.pid)))?;
        let origin = origin(profile, profiles);
        for (thread, tid) in profile.threads.iter().zip(&mut thread_numbers) {
            emit(title("thread_name", tid, format!("thread {}", thread.id)))?;
            for span in spans::of(profile, thread) {
                emit(event(profile, &span, origin, (pid, tid)))?;
            }
        }
    }
    writeln!(out, "]}}")?;
    out.flush()
}

/// The earliest start among the profiles that have the same kind of clock as this one.
fn origin(profile: &Profile, all: &[Profile]) -> u64 {
    let alike = |other: &&Profile| other.ticks_per_second == profile.ticks_per_second;
    let threads = all.iter().filter(alike).flat_map(|other| &other.threads);
    threads.map(|thread| thread.start).min().unwrap_or(0)
}

fn event(profile: &Profile, span: &Span, origin: u64, (pid, tid): (usize, usize)) -> Value {
    // Whole nanoseconds, so that rounding cannot take a scope outside the one that holds it.
    let nanoseconds =
        |time: u64| (spans::seconds(profile, time.saturating_sub(origin)) * 1e9).round();
    let Location { name, file, line, .. } = &profile.locations[span.location];
    let start = nanoseconds(span.start);
    let mut event = json!({
        "name": name, "pid": pid, "tid": tid, "ts": start / 1e3, "ph": "i",
        "args": {"place": format!("{file}:{line}")},
    });
    if let Some(ticks) = span.ticks {
        event["ph"] = "X".into();
        event["dur"] = ((nanoseconds(span.start + ticks) - start) / 1e3).into();
        event["args"]["calls"] = span.calls.into();
    }
    if let Some(address) = span.request {
        event["args"]["request"] = format!("{address:#x}").into();
    }
    event
}
