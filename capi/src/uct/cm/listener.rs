//! Listeners, and the requests that they deliver.

use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use libc::{sockaddr, socklen_t};
use ucs::{Key, Result, bail, error};
use uct::cm::Request;

use super::{ConnectionManager, remote_data};
use crate::base::{ucs_sock_addr_t, ucs_status_t};
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary, masked};
use crate::ucs::sockaddr as socket_address;
use crate::uct::types::*;

#[repr(C)]
pub struct Listener {
    public: uct_listener_t,
    socket: uct::cm::Listener,
    key: Key,
    on_request: uct_cm_listener_conn_request_callback_t,
    user_data: *mut c_void,
}

impl Handle for uct_listener_t {
    type Target = Listener;
    const NAME: &str = "listener";
}

impl ConnectionManager {
    /// Tells a listener's user of a client.
    pub(super) fn offer(&self, key: Key, request: Request) {
        let Some(listener) = self.listeners.with(|all| all.get(key).cloned()) else { return };
        // The callback may answer the request, and then go on reading these.
        let (data, client) =
            (request.data().to_vec(), socket_address::storage(request.client_address()));
        let (remote_data, dev_name) =
            (remote_data(&data), self.device_with(request.local_address().ip()));
        let addrlen = socket_address::size(request.client_address()) as socklen_t;
        let request = self.requests.with(|all| all.insert((key, request)));
        let args = uct_cm_listener_conn_request_args_t {
            field_mask: UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_DEV_NAME
                | UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CONN_REQUEST
                | UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_REMOTE_DATA
                | UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CLIENT_ADDR,
            dev_name,
            conn_request: ptr::without_provenance_mut(request.to_bits() as usize),
            remote_data: &remote_data,
            client_address: ucs_sock_addr_t { addr: (&raw const client).cast(), addrlen },
        };
        if let Some(tell) = listener.on_request {
            // SAFETY: the callback came with its argument.
            unsafe { tell(handle::lend(&*listener), listener.user_data, &args) };
        }
    }

    pub(super) fn take_request(&self, request: uct_conn_request_h) -> Result<Request> {
        let taken = self.requests.with(|all| all.remove(Key::from_bits(request.addr() as u64)));
        taken.map(|(_, request)| request).ok_or_else(|| {
            error!(INVALID_PARAM, "conn_request is unknown, answered, or of a destroyed listener")
        })
    }
}

/// Listens at an IPv4 or IPv6 address. The backlog is always the longest that the kernel allows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_listener_create(
    cm: uct_cm_h,
    saddr: *const sockaddr,
    socklen: socklen_t,
    params: *const uct_listener_params_t,
    listener_p: *mut uct_listener_h,
) -> ucs_status_t {
    boundary::call(|| {
        let address = ucs_sock_addr_t { addr: saddr, addrlen: socklen };
        // SAFETY: the API's contract.
        let (owner, address, params, out) = unsafe {
            let (params, out) = (masked::params(params)?, args::out(listener_p, "listener_p")?);
            (handle::get(cm)?, super::endpoint::read_address(&address)?, params, out)
        };
        let on_request = params.conn_request_cb().require()?;
        if on_request.is_none() {
            bail!(INVALID_PARAM, "conn_request_cb is NULL");
        }
        let key = owner.listeners.with(|all| all.vacant_key());
        let listener = Rc::new(Listener {
            public: uct_listener_t { cm },
            socket: owner.manager.listen(address, key.to_bits())?,
            key,
            on_request,
            user_data: params.user_data().get().unwrap_or(ptr::null_mut()),
        });
        out.write(handle::lend(&*listener));
        owner.listeners.with(|all| all.insert(listener));
        Ok(())
    })
}

/// Destroys a listener, and rejects its clients that have had no answer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_listener_destroy(listener: uct_listener_h) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let &Listener { public, key, .. } = unsafe { handle::get(listener) }?;
        // SAFETY: a manager outlives its listeners.
        let owner = unsafe { handle::get(public.cm) }?;
        owner.listeners.with(|all| all.remove(key));
        owner.requests.with(|all| {
            let own = all.iter().filter(|(_, (listener, _))| *listener == key);
            for request in Vec::from_iter(own.map(|(request, _)| request)) {
                all.remove(request);
            }
        });
        Ok(())
    });
}

/// Rejects a client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_listener_reject(
    listener: uct_listener_h,
    conn_request: uct_conn_request_h,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let owner = unsafe { handle::get(handle::get(listener)?.public.cm) }?;
        owner.take_request(conn_request).map(Request::reject)
    })
}

/// Reports the address that a listener is bound to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_listener_query(
    listener: uct_listener_h,
    listener_attr: *mut uct_listener_attr_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (listener, attr) = unsafe { (handle::get(listener)?, masked::attrs(listener_attr)?) };
        attr.sockaddr().set(socket_address::storage(listener.socket.address()));
        Ok(())
    })
}
