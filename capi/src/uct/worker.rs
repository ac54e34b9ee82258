//! Workers: lists of progress callbacks.

use std::ffi::{c_uint, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use ucs::{Lent, bail};

use super::types::*;
use crate::base::*;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

type Progress = unsafe extern "C" fn(*mut c_void) -> c_uint;

#[derive(Clone, Copy)]
struct Callback {
    function: Progress,
    arg: *mut c_void,
    once: bool,
}

/// A callback's id is its index.
type Callbacks = Vec<Option<Callback>>;

#[repr(C)]
pub struct Worker {
    /// Holds one callback, which runs all the others.
    public: uct_worker_t,
    pub(super) thread_mode: ucs_thread_mode_t,
    /// Any thread may change this list, so progress runs from a copy.
    registered: Mutex<Callbacks>,
    copy: Lent<Callbacks>,
    copy_is_stale: AtomicBool,
}

impl Handle for uct_worker_t {
    type Target = Worker;
    const NAME: &str = "worker";
}

impl Worker {
    /// # Safety
    /// `function` may be called with `arg` until it is unregistered.
    pub(super) unsafe fn register(
        &self,
        function: Progress,
        arg: *mut c_void,
        once: bool,
    ) -> uct_worker_cb_id_t {
        let mut callbacks = self.registered.lock();
        let index = callbacks.iter().position(Option::is_none).unwrap_or(callbacks.len());
        if index == callbacks.len() {
            callbacks.push(None);
        }
        callbacks[index] = Some(Callback { function, arg, once });
        self.copy_is_stale.store(true, Ordering::Relaxed);
        index as uct_worker_cb_id_t
    }

    /// Does nothing for `UCS_CALLBACKQ_ID_NULL`.
    pub(super) fn unregister(&self, id: uct_worker_cb_id_t) {
        let mut callbacks = self.registered.lock();
        if let Some(slot) = usize::try_from(id).ok().and_then(|index| callbacks.get_mut(index)) {
            *slot = None;
            self.copy_is_stale.store(true, Ordering::Relaxed);
        }
    }

    #[cold]
    fn refresh(&self) {
        let callbacks = self.registered.lock();
        self.copy_is_stale.store(false, Ordering::Relaxed);
        self.copy.with(|copy| copy.clone_from(&callbacks));
    }

    fn progress(&self) -> c_uint {
        let mut events = 0;
        for id in 0.. {
            if self.copy_is_stale.load(Ordering::Relaxed) {
                self.refresh();
            }
            let Some(slot) = self.copy.with(|copy| copy.get(id as usize).copied()) else { break };
            let Some(Callback { function, arg, once }) = slot else { continue };
            if once {
                self.unregister(id);
            }
            // SAFETY: the terms of `register`.
            events += unsafe { function(arg) };
        }
        events
    }
}

unsafe extern "C" fn progress(worker: *mut c_void) -> c_uint {
    // SAFETY: `uct_worker_create` paired this function with its worker.
    unsafe { (*worker.cast::<Worker>()).progress() }
}

/// Creates a worker. Every callback runs inside its progress, so `async_context` is never used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_worker_create(
    async_context: *mut ucs_async_context_t,
    thread_mode: ucs_thread_mode_t,
    worker_p: *mut uct_worker_h,
) -> ucs_status_t {
    boundary::call(|| {
        args::non_null(async_context, "async_context")?;
        // SAFETY: the API's contract.
        let out = unsafe { args::out(worker_p, "worker_p") }?;
        if thread_mode.0 >= UCS_THREAD_MODE_LAST.0 {
            bail!(INVALID_PARAM, "{} is not a thread mode", thread_mode.0);
        }
        let fast_elems = [ucs_callbackq_elem_t { cb: None, arg: ptr::null_mut() }; 8];
        let progress_q = ucs_callbackq_t { fast_elems, r#priv: ptr::null_mut() };
        let worker: uct_worker_h = handle::give(Worker {
            public: uct_worker_t { progress_q },
            thread_mode,
            registered: Mutex::default(),
            copy: Lent::default(),
            copy_is_stale: AtomicBool::new(false),
        });
        let first = ucs_callbackq_elem_t { cb: Some(progress), arg: worker.cast() };
        // SAFETY: the worker starts with its public part, and is not shared yet.
        unsafe { (*worker).progress_q.fast_elems[0] = first };
        out.write(worker);
        Ok(())
    })
}

/// Destroys a worker, whose interfaces and connection managers are closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_worker_destroy(worker: uct_worker_h) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(worker) }.map(drop));
}

/// Adds `func` to the worker's progress, from any thread, if `*id_p` is `UCS_CALLBACKQ_ID_NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_worker_progress_register_safe(
    worker: uct_worker_h,
    func: ucs_callback_t,
    arg: *mut c_void,
    flags: c_uint,
    id_p: *mut uct_worker_cb_id_t,
) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe {
        let (worker, id) = (handle::get(worker)?, args::non_null(id_p, "id_p")?);
        let Some(function) = func else { bail!(INVALID_PARAM, "func is NULL") };
        if id.read() == UCS_CALLBACKQ_ID_NULL {
            id.write(worker.register(function, arg, flags & UCS_CALLBACKQ_FLAG_ONESHOT != 0));
        }
        Ok(())
    });
}

/// Removes a progress callback, from any thread, and sets `*id_p` to `UCS_CALLBACKQ_ID_NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_worker_progress_unregister_safe(
    worker: uct_worker_h,
    id_p: *mut uct_worker_cb_id_t,
) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe {
        let (worker, id) = (handle::get(worker)?, args::non_null(id_p, "id_p")?);
        worker.unregister(id.replace(UCS_CALLBACKQ_ID_NULL));
        Ok(())
    });
}
