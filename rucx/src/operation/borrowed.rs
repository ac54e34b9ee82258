//! Operations that end inside the call or do not start, and so can borrow their buffers.

use std::any::type_name_of_val;

use ucp::{Immediacy, Options, Sink, Source, Started};
use ucs::profile::calls;

use super::Origin;
use crate::{Result, Status, TagInfo};

/// Returns whether the bytes were sent.
#[inline(always)]
pub(crate) fn send_now(
    origin: Origin<'_>,
    bytes: &[u8],
    start: impl FnOnce(Source, &Options) -> Result<Started>,
) -> Result<bool> {
    // SAFETY: `at_once` does not return while the engine has the bytes.
    let source = unsafe { Source::contiguous(bytes.as_ptr(), bytes.len()) };
    Ok(at_once(origin, |options| start(source, options))?.is_some())
}

#[inline(always)]
pub(crate) fn receive_now(
    origin: Origin<'_>,
    room: &mut [u8],
    start: impl FnOnce(Sink, &Options) -> Result<Started>,
) -> Result<Option<TagInfo>> {
    // SAFETY: as in `send_now`.
    let sink = unsafe { Sink::contiguous(room.as_mut_ptr(), room.len()) };
    at_once(origin, |options| start(sink, options))
}

#[inline(always)]
fn at_once(
    origin: Origin<'_>,
    start: impl FnOnce(&Options) -> Result<Started>,
) -> Result<Option<TagInfo>> {
    let _call = calls::enter(type_name_of_val(&start));
    let mut options = Options::default();
    options.immediacy = Immediacy::Required;
    let _inside = origin.shared.enter();
    match start(&options)? {
        Started::Done(outcome) if outcome.status == Status::NO_RESOURCE => Ok(None),
        Started::Done(outcome) => origin.explain(outcome).map(Some),
        Started::Pending(_) => {
            // Unwinding would end the borrow just as returning would.
            ucs::logging::abort(file!(), line!(), &"a bug in rucx: it has kept a borrowed buffer")
        }
    }
}
