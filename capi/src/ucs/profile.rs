//! Profiling of places that a client marks with macros.
#![allow(dead_code, reason = "only C uses some of the constants")]

use std::ffi::{c_char, c_int, c_short, c_uint};
use std::ptr;
use std::sync::atomic::{AtomicI16, Ordering::Relaxed};

use ucs::profile::{Event, Kind, Location, Modes, Recorder};

use super::text;
use crate::base::{name_table, ucs_status_t};
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

/// The number of the mode bit for totals.
pub const UCS_PROFILE_MODE_ACCUM: c_int = 0;
/// The number of the mode bit for a log of events.
pub const UCS_PROFILE_MODE_LOG: c_int = 1;
/// How many modes there are.
pub const UCS_PROFILE_MODE_LAST: c_int = 2;

/// Where a marked place keeps its number.
pub type ucs_profile_loc_id_t = c_short;

/// The place has not been passed yet.
pub const UCS_PROFILE_LOC_ID_UNKNOWN: ucs_profile_loc_id_t = -1;
/// The place is not recorded.
pub const UCS_PROFILE_LOC_ID_DISABLED: ucs_profile_loc_id_t = 0;

c_enum! {
    /// What a marked place stands for.
    pub enum ucs_profile_type_t {
        UCS_PROFILE_TYPE_SAMPLE = 0,
        UCS_PROFILE_TYPE_SCOPE_BEGIN = 1,
        UCS_PROFILE_TYPE_SCOPE_END = 2,
        UCS_PROFILE_TYPE_REQUEST_NEW = 3,
        UCS_PROFILE_TYPE_REQUEST_EVENT = 4,
        UCS_PROFILE_TYPE_REQUEST_FREE = 5,
        UCS_PROFILE_TYPE_LAST = 6,
    }
}

/// A profile that is being collected. Threads may share it.
#[doc(alias = "ucs_profile_context")]
pub struct ucs_profile_context_t;

impl Handle for ucs_profile_context_t {
    type Target = Recorder;
    const NAME: &str = "profile context";
}

/// The name of each mode, and then null.
#[unsafe(no_mangle)]
pub static mut ucs_profile_mode_names: [*const c_char; 3] = name_table(&[c"accum", c"log"]);

/// Null, which records nothing: a client makes a profile of its own.
#[unsafe(no_mangle)]
pub static mut ucs_profile_default_ctx: *mut ucs_profile_context_t = ptr::null_mut();

/// Starts a profile with the modes whose bits are set. Each thread logs its latest
/// `max_file_size` bytes of events. `file_name` may have the `%` fields of `UCX_LOG_FILE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_profile_init(
    profile_mode: c_uint,
    file_name: *const c_char,
    max_file_size: usize,
    ctx_p: *mut *mut ucs_profile_context_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (file_template, out) =
            unsafe { (text::read(file_name).into_owned(), args::out(ctx_p, "ctx_p")?) };
        let modes = Modes::from_bits_truncate(profile_mode);
        out.write(handle::give(Recorder::new(modes, max_file_size, file_template)));
        Ok(())
    })
}

/// Writes the profile so far to its file, unless it has no mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_profile_dump(ctx: *mut ucs_profile_context_t) {
    if !ctx.is_null() {
        // SAFETY: the API's contract.
        boundary::void(|| unsafe { handle::get(ctx) }?.save());
    }
}

/// Writes the profile, and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_profile_cleanup(ctx: *mut ucs_profile_context_t) {
    if !ctx.is_null() {
        // SAFETY: the API's contract.
        boundary::void(|| unsafe { handle::take(ctx) }?.save());
    }
}

/// Notes that a marked place is being passed. Places beyond the first 32767 are not recorded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_profile_record(
    ctx: *mut ucs_profile_context_t,
    kind: ucs_profile_type_t,
    name: *const c_char,
    param32: u32,
    param64: u64,
    file: *const c_char,
    line: c_int,
    function: *const c_char,
    loc_id_p: *mut ucs_profile_loc_id_t,
) {
    if loc_id_p.is_null() {
        return;
    }
    // SAFETY: the API's contract.
    let (id, recorder) = unsafe { (AtomicI16::from_ptr(loc_id_p), handle::get(ctx)) };
    let recorder = recorder.ok().filter(|recorder| !recorder.modes().is_empty());
    let Some((recorder, kind)) = recorder.zip(Kind::from_number(kind.0)) else {
        return id.store(UCS_PROFILE_LOC_ID_DISABLED, Relaxed);
    };
    // SAFETY: the API's contract.
    let [name, file, function] = [name, file, function].map(|text| unsafe { text::read(text) });
    // The number may be left from an earlier profile.
    let is_this = |it: &Location| it.line == line && it.file == file && it.name == name;
    let known = u32::try_from(id.load(Relaxed)).ok().and_then(|id| id.checked_sub(1));
    let location = known.filter(|&index| recorder.has(index, is_this)).unwrap_or_else(|| {
        let (name, file, function) = (name.into(), file.into(), function.into());
        recorder.locate(Location { name, file, line, function, kind })
    });
    id.store((location + 1).try_into().unwrap_or(UCS_PROFILE_LOC_ID_DISABLED), Relaxed);
    let track = recorder.track();
    track.record(kind, Event { time: recorder.now(), parameters: (param32, param64), location });
}
