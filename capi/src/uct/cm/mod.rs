//! Connection managers and listeners. Their callbacks run inside the worker's progress.

mod endpoint;
mod listener;
mod route;

use std::ffi::{c_char, c_uint, c_void};
use std::rc::Rc;

pub(super) use endpoint::SocketEndpoint;
use ucs::{Key, Lent, Slab, Status};
use uct::Pending;
use uct::cm::{Event, MAX_PRIVATE_DATA, Manager, Request};

use super::attributes::DeviceAddress;
use super::config;
use super::table::Head;
use super::types::*;
use super::worker::Worker;
use crate::base::ucs_status_t;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary, masked};

#[repr(C)]
pub struct ConnectionManager {
    head: Head,
    manager: Manager,
    listeners: Lent<Slab<Rc<listener::Listener>>>,
    /// Clients that await an answer, each with its listener.
    requests: Lent<Slab<(Key, Request)>>,
    endpoints: Lent<Slab<Rc<SocketEndpoint>>>,
    /// Clients that have yet to be told their device.
    unresolved: Pending<Key>,
    worker: &'static Worker,
    progress_id: uct_worker_cb_id_t,
}

impl Handle for uct_cm_t {
    type Target = ConnectionManager;
    const NAME: &str = "cm";
}

impl ConnectionManager {
    fn with_endpoint(&self, key: Key, act: impl FnOnce(&SocketEndpoint)) {
        // The clone keeps it while a callback destroys it.
        self.endpoints.with(|all| all.get(key).cloned()).inspect(|endpoint| act(endpoint));
    }

    fn handle(&self, event: Event) {
        let tell = |cookie, act: &dyn Fn(&SocketEndpoint)| {
            self.with_endpoint(Key::from_bits(cookie), act);
        };
        match event {
            Event::Request { cookie, request } => self.offer(Key::from_bits(cookie), request),
            Event::Accepted { cookie, data } => tell(cookie, &|it| it.connected(&data)),
            Event::Notified { cookie } => tell(cookie, &|it| it.connected(&[])),
            Event::Disconnected { cookie } => {
                tell(cookie, &|it| it.ended(&ucs::error!(CONNECTION_RESET, "the peer has left")));
            }
            Event::Failed { cookie, error } => tell(cookie, &|it| it.ended(&error)),
        }
    }

    fn progress(&self) -> c_uint {
        let resolved = self.unresolved.dispatch(|key| {
            self.with_endpoint(key, SocketEndpoint::resolve);
            None
        });
        resolved + self.manager.progress(|event| self.handle(event))
    }
}

unsafe extern "C" fn progress(cm: *mut c_void) -> c_uint {
    // SAFETY: it is registered with its manager.
    unsafe { (*cm.cast::<ConnectionManager>()).progress() }
}

/// Describes `data`, which must outlive the use of the result.
fn remote_data(data: &[u8]) -> uct_cm_remote_data_t {
    // A socket does not tell the peer's host, and a network transport does not ask for it.
    static ANY_HOST: DeviceAddress = 0u64.to_ne_bytes();
    uct_cm_remote_data_t {
        field_mask: UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR
            | UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR_LENGTH
            | UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA
            | UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA_LENGTH,
        dev_addr: ANY_HOST.as_ptr().cast(),
        dev_addr_length: ANY_HOST.len(),
        conn_priv_data: data.as_ptr().cast(),
        conn_priv_data_length: data.len(),
    }
}

/// Reads the settings for a connection manager, as `uct_md_config_read` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_cm_config_read(
    component: uct_component_h,
    env_prefix: *const c_char,
    filename: *const c_char,
    config_p: *mut *mut uct_cm_config_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { config::uct_md_config_read(component, env_prefix, filename, config_p.cast()) }
}

/// Opens the connection manager of a component that has `UCT_COMPONENT_FLAG_CM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_cm_open(
    component: uct_component_h,
    worker: uct_worker_h,
    config: *const uct_cm_config_t,
    cm_p: *mut uct_cm_h,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (component, worker, config, out) = unsafe {
            let config = handle::get(config.cast::<uct_md_config_t>())?;
            (handle::get(component)?, handle::get(worker)?, config, args::out(cm_p, "cm_p")?)
        };
        let carriers = match component.carriers(&config.values) {
            // Programs open every manager that is listed, to see which ones work here.
            Err(error) if error.status() == Status::NO_DEVICE => {
                log::debug!("{error}");
                return Ok(Status::NO_DEVICE);
            }
            carriers => carriers?,
        };
        let cm: uct_cm_h = handle::give(ConnectionManager {
            head: Head { ops: endpoint::TABLE, is_manager: true },
            manager: Manager::new(carriers)?,
            listeners: Lent::default(),
            requests: Lent::default(),
            endpoints: Lent::default(),
            unresolved: Pending::default(),
            worker,
            progress_id: crate::base::UCS_CALLBACKQ_ID_NULL,
        });
        // SAFETY: the manager is not shared yet, and is unregistered when it is closed.
        unsafe { handle::get_mut(cm)?.progress_id = worker.register(progress, cm.cast(), false) };
        out.write(cm);
        Ok(Status::OK)
    })
}

/// Closes a connection manager, and all that it still has. Not from one of its callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_cm_close(cm: uct_cm_h) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(cm) }.map(|cm| cm.worker.unregister(cm.progress_id)));
}

/// Reports a connection manager's limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_cm_query(cm: uct_cm_h, cm_attr: *mut uct_cm_attr_t) -> ucs_status_t {
    boundary::call(|| {
        handle::address(cm)?;
        // SAFETY: the API's contract.
        unsafe { masked::attrs(cm_attr) }?.max_conn_priv().set(MAX_PRIVATE_DATA);
        Ok(())
    })
}
