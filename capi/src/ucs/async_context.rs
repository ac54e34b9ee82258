//! Contexts for events that are handled between calls to progress.

use ucs::bail;

use crate::base::*;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

pub struct Context {
    _mode: ucs_async_mode_t,
}

impl Handle for ucs_async_context_t {
    type Target = Context;
    const NAME: &str = "async";
}

/// Creates a context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_async_context_create(
    mode: ucs_async_mode_t,
    async_p: *mut *mut ucs_async_context_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let out = unsafe { args::out(async_p, "async_p") }?;
        if mode.0 >= UCS_ASYNC_MODE_LAST.0 {
            bail!(INVALID_PARAM, "{} is not an async mode", mode.0);
        }
        out.write(handle::give(Context { _mode: mode }));
        Ok(())
    })
}

/// Destroys a context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_async_context_destroy(context: *mut ucs_async_context_t) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(context) }.map(drop));
}
