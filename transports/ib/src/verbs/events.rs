//! An adapter's asynchronous events, which the background thread takes.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, OnceLock};

use ucs::{Error, Interest, Result, error};
use uct::transport::Watch;

use super::context::Adapter;
use super::sys::*;

pub(super) struct Monitor {
    _watch: Watch,
    fault: Arc<OnceLock<Error>>,
}

impl Monitor {
    pub fn start(adapter: &Arc<Adapter>) -> Result<Self> {
        // SAFETY: the context owns the descriptor, and the watch's handler owns the context.
        let fd = unsafe { BorrowedFd::borrow_raw((*adapter.context.raw()).async_fd) };
        never_block(fd)?;
        let fault = Arc::<OnceLock<Error>>::default();
        let (adapter, noted) = (adapter.clone(), fault.clone());
        // A device that has been removed stays ready for ever.
        let watch = Watch::new(fd, Interest::READ | Interest::EDGE, move || {
            while let Some(event) = take(&adapter) {
                report(&adapter, &event, &noted);
            }
        })?;
        Ok(Self { _watch: watch, fault })
    }

    pub fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }
}

fn take(adapter: &Adapter) -> Option<ibv_async_event> {
    let mut event = ibv_async_event::default();
    // SAFETY: the context is open. The object that the event names is not used after this.
    unsafe {
        ((adapter.verbs.ibv_get_async_event)(adapter.context.raw(), &mut event) == 0).then(|| {
            (adapter.verbs.ibv_ack_async_event)(&mut event);
            event
        })
    }
}

fn report(adapter: &Adapter, event: &ibv_async_event, fault: &OnceLock<Error>) {
    // SAFETY: the library has a static text for every number.
    let what = unsafe { CStr::from_ptr((adapter.verbs.ibv_event_type_str)(event.event_type)) };
    let (device, port, what) = (&adapter.name, event.element as u8, what.to_string_lossy());
    match event.event_type {
        IBV_EVENT_DEVICE_FATAL | IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR => {
            let error =
                error!(IO_ERROR, "{device} has failed: {what}").with_remedy("see the kernel's log");
            log::error!("{}", fault.get_or_init(|| error));
        }
        IBV_EVENT_PORT_ERR => log::warn!("{device}:{port} is down"),
        IBV_EVENT_LID_CHANGE => log::warn!("{device}:{port} has a new LID, which peers lack"),
        IBV_EVENT_PORT_ACTIVE => log::info!("{device}:{port} is up"),
        // The endpoint finds out from its next post.
        IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
            log::info!("{device}: {what}");
        }
        _ => log::debug!("{device}: {what}"),
    }
}
