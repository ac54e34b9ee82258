//! The library and its contexts.

use std::ffi::c_uint;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use libc::FILE;
use ucp::{Context, ContextParams, Features, RequestLayout};
use ucs::bail;
use ucs::config::Config;

use super::types::*;
use super::version::{UCP_API_MAJOR, UCP_API_MINOR};
use crate::base::{UCS_THREAD_MODE_MULTI, ucs_status_t};
use crate::registry::lean_registry;
use crate::support::handle::{self, Handle};
use crate::support::stream::Stream;
use crate::support::{args, boundary, masked};

impl Handle for ucp_context {
    type Target = Arc<Context>;
    const NAME: &str = "context";
}

/// The oldest headers that a caller in this process was built with.
static OLDEST_API_MINOR: AtomicU32 = AtomicU32::new(UCP_API_MINOR);

pub(super) fn has_older_callers() -> bool {
    OLDEST_API_MINOR.load(Relaxed) < UCP_API_MINOR
}

/// Reports what the library can do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_lib_query(attr: *mut ucp_lib_attr_t) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        unsafe { masked::attrs(attr) }
            .map(|attr| attr.max_thread_level().set(UCS_THREAD_MODE_MULTI))
    })
}

/// Makes a context for a caller that was built with this API level. Call it as `ucp_init`.
/// A null `config` stands for the environment's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_init_version(
    api_major_version: c_uint,
    api_minor_version: c_uint,
    params: *const ucp_params_t,
    config: *const ucp_config_t,
    context_p: *mut ucp_context_h,
) -> ucs_status_t {
    boundary::call(|| {
        let (major, minor) = (api_major_version, api_minor_version);
        if major != UCP_API_MAJOR {
            bail!(
                UNSUPPORTED,
                "the program was built for API {major}.{minor}; this library has {UCP_API_MAJOR}.{UCP_API_MINOR}"
            );
        } else if minor > UCP_API_MINOR {
            log::warn!(
                "the program was built for API {major}.{minor}, which is newer than {major}.{UCP_API_MINOR}"
            );
        }
        OLDEST_API_MINOR.fetch_min(minor, Relaxed);
        crate::support::rivals::warn_if_ucx_is_loaded();
        // SAFETY: the API's contract.
        let (params, config, out) = unsafe {
            let given = masked::params(params)?;
            let (init, cleanup) = (given.request_init().get(), given.request_cleanup().get());
            let params = ContextParams {
                expected_endpoints: given.estimated_num_eps().get().unwrap_or(0),
                features: Features::from_bits_truncate(given.features().require()?),
                request: RequestLayout::new(
                    given.request_size().get().unwrap_or(0),
                    init.flatten(),
                    cleanup.flatten(),
                ),
                name: given.name().get().and_then(|name| args::optional_text(name)).map(Into::into),
            };
            let config =
                if config.is_null() { &Config::from_env(None) } else { handle::get(config)? };
            (params, config.clone(), args::out(context_p, "context_p")?)
        };
        out.write(handle::give(Context::new(lean_registry(), &config, params)?));
        Ok(())
    })
}

/// Gives a context up. It lasts until its workers and mapped memory are gone too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_cleanup(context_p: ucp_context_h) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(context_p) }.map(drop));
}

/// Reports a context's attributes. Every context may be used from any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_context_query(
    context_p: ucp_context_h,
    attr: *mut ucp_context_attr_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (context, attr) = unsafe { (handle::get(context_p)?, masked::attrs(attr)?) };
        attr.request_size().set(RequestLayout::HEADER);
        attr.thread_mode().set(UCS_THREAD_MODE_MULTI);
        attr.memory_types().set(context.memory_types().bits().into());
        attr.name().set(args::name_array(context.name()));
        attr.device_counter_size().set(size_of::<u64>());
        Ok(())
    })
}

/// Prints a context's domains and resources.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_context_print_info(context: ucp_context_h, stream: *mut FILE) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { Stream::new(stream)?.print(handle::get(context)?) });
}
