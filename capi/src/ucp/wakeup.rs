//! Sleeping on a worker. All but `ucp_worker_wait_mem` need `UCP_FEATURE_WAKEUP`.

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;

use ucp::Worker;
use ucs::{Error, Result, Status, bail};

use super::operation::on_worker;
use super::types::*;
use super::worker::extras;
use crate::base::ucs_status_t;
use crate::support::masked::Params;
use crate::support::{args, boundary, handle};

/// Adds the worker to the caller's own epoll set, if the parameters name one.
pub(super) fn join_event_set(
    worker: &Worker,
    params: Params<'_, ucp_worker_params_t>,
) -> Result<()> {
    let Some((set, ours)) = params.event_fd().get().zip(worker.event_fd().ok()) else {
        return Ok(());
    };
    let edge = params.events().get().is_some_and(|events| events & UCP_WAKEUP_EDGE != 0);
    let mut event = libc::epoll_event {
        events: (libc::EPOLLIN | if edge { libc::EPOLLET } else { 0 }).cast_unsigned(),
        u64: params.user_data().get().map_or(0, |data| data.expose_provenance() as u64),
    };
    // SAFETY: the call only reads the event.
    if unsafe { libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, ours.as_raw_fd(), &mut event) } != 0 {
        let cause = std::io::Error::last_os_error();
        return Err(Error::os(format_args!("cannot add the worker to event_fd {set}"), cause));
    }
    extras(worker).has_external_event_fd.set(true);
    Ok(())
}

/// Gives the descriptor to wait on after `ucp_worker_arm`. It stays the worker's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_get_efd(worker: ucp_worker_h, fd: *mut c_int) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        on_worker(worker, |worker| {
            if extras(worker).has_external_event_fd.get() {
                bail!(UNSUPPORTED, "this worker reports to the event_fd that it was made with");
            }
            args::out(fd, "fd")?.write(worker.event_fd()?.as_raw_fd());
            Ok(())
        })
    })
}

/// Prepares to wait. `UCS_ERR_BUSY` means that there is work: call progress, and arm again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_arm(worker: ucp_worker_h) -> ucs_status_t {
    let arm = |worker: &Worker| Ok(if worker.arm()? { Status::OK } else { Status::BUSY });
    // SAFETY: the API's contract.
    boundary::status(|| unsafe { on_worker(worker, arm) })
}

/// Sleeps until progress may have something to do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_wait(worker: ucp_worker_h) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe { handle::get(worker) }?.wait())
}

/// Ends the worker's current wait, or its next. Any thread may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_signal(worker: ucp_worker_h) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe { handle::get(worker) }?.signal())
}

/// Tells the CPU that the caller is polling `address`, and returns.
#[unsafe(no_mangle)]
pub extern "C" fn ucp_worker_wait_mem(_worker: ucp_worker_h, _address: *mut c_void) {
    std::hint::spin_loop();
}
