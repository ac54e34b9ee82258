//! Endpoints of a connection manager. They carry no messages.

use std::cell::{Cell, OnceCell};
use std::ffi::{c_uint, c_void};
use std::net::SocketAddr;
use std::ptr;
use std::rc::Rc;

use ucs::{Error, Key, Result, Status, bail, error};
use uct::cm::{Connection, MAX_PRIVATE_DATA};

use super::route::DeviceName;
use super::{ConnectionManager, remote_data};
use crate::base::{ucs_sock_addr_t, ucs_status_t};
use crate::support::masked::{self, Params};
use crate::support::{args, boundary, handle};
use crate::uct::types::*;
use crate::uct::{table, vectors};

pub(super) const TABLE: uct_iface_ops_t = uct_iface_ops_t {
    ep_create: Some(create),
    ep_connect: Some(connect),
    cm_ep_conn_notify: Some(notify),
    ep_flush: Some(flush),
    ep_disconnect: Some(disconnect),
    ep_destroy: Some(destroy),
    ..table::NOTHING
};

#[derive(Clone, Copy)]
enum Role {
    Client {
        remote: SocketAddr,
        local: Option<SocketAddr>,
        on_resolve: uct_cm_ep_resolve_callback_t,
        on_answer: uct_cm_ep_client_connect_callback_t,
    },
    Server {
        on_notify: uct_cm_ep_server_conn_notify_callback_t,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Connecting,
    Connected,
    /// We have disconnected, and the peer has not.
    Leaving,
    /// The peer has disconnected, and we have not.
    Left,
    Over,
}

#[repr(C)]
pub(in crate::uct) struct SocketEndpoint {
    public: uct_ep_t,
    key: Key,
    role: Role,
    stage: Cell<Stage>,
    connection: OnceCell<Connection>,
    pack: uct_cm_ep_priv_data_pack_callback_t,
    on_disconnect: uct_ep_disconnect_cb_t,
    user_data: *mut c_void,
}

/// # Safety
/// `address` is null, or valid.
pub(super) unsafe fn read_address(address: *const ucs_sock_addr_t) -> Result<SocketAddr> {
    // SAFETY: the caller's terms are the same.
    let ucs_sock_addr_t { addr, addrlen } = unsafe { args::non_null(address, "sockaddr")?.read() };
    // SAFETY: as above.
    let address = unsafe { crate::ucs::sockaddr::read(addr) }?;
    if (addrlen as usize) < crate::ucs::sockaddr::size(address) {
        bail!(INVALID_PARAM, "{addrlen} bytes are too few for the address {address}");
    }
    Ok(address)
}

impl SocketEndpoint {
    /// # Safety
    /// `ep` is null, or a live endpoint of a connection manager.
    pub(in crate::uct) unsafe fn get<'a>(ep: uct_ep_h) -> Result<&'a Self> {
        // SAFETY: the caller vouches for every handle but null.
        Ok(unsafe { args::non_null(ep, "ep")?.cast().as_ref() })
    }

    fn handle(&self) -> uct_ep_h {
        ptr::from_ref(self).cast_mut().cast()
    }

    fn owner(&self) -> &ConnectionManager {
        // SAFETY: a manager outlives its endpoints.
        unsafe { &*self.public.iface.cast() }
    }

    pub(in crate::uct) fn connection(&self) -> Result<&Connection> {
        self.connection.get().ok_or_else(|| error!(NOT_CONNECTED, "the endpoint has no socket yet"))
    }

    fn dial(&self, data: &[u8]) -> Result<()> {
        let (Role::Client { remote, local, .. }, None) = (self.role, self.connection.get()) else {
            bail!(INVALID_PARAM, "the endpoint has been connected already");
        };
        let connection = self.owner().manager.connect(remote, local, data, self.key.to_bits())?;
        self.connection.get_or_init(|| connection);
        Ok(())
    }

    /// The private data from the packing callback, if there is one.
    fn packed(&self, dev_name: DeviceName) -> Result<Option<Vec<u8>>> {
        let Some(pack) = self.pack else { return Ok(None) };
        let field_mask = UCT_CM_EP_PRIV_DATA_PACK_ARGS_FIELD_DEVICE_NAME;
        let args = uct_cm_ep_priv_data_pack_args_t { field_mask, dev_name };
        let mut data = vec![0u8; MAX_PRIVATE_DATA];
        // SAFETY: the callback came with its argument, and writes at most `max_conn_priv`.
        let length = unsafe { pack(self.user_data, &args, data.as_mut_ptr().cast()) };
        match usize::try_from(length) {
            Ok(length @ ..=MAX_PRIVATE_DATA) => data.truncate(length),
            Ok(_) => bail!(EXCEEDS_LIMIT, "{length} bytes are more than max_conn_priv"),
            Err(_) => return Err(Error::new(Status(length as i8), "sockaddr_pack_cb failed")),
        }
        Ok(Some(data))
    }

    /// Tells a client its device, through whichever callback it has for that.
    pub(super) fn resolve(&self) {
        let Role::Client { remote, local, on_resolve, .. } = self.role else { return };
        let device = self.owner().device_towards(remote, local);
        let outcome = if let Some(tell) = on_resolve {
            let args = uct_cm_ep_resolve_args_t {
                field_mask: UCT_CM_EP_RESOLVE_ARGS_FIELD_DEV_NAME
                    | UCT_CM_EP_RESOLVE_ARGS_FIELD_STATUS,
                dev_name: device.clone().unwrap_or_default(),
                status: device.as_ref().map_or_else(Error::status, |_| Status::OK),
            };
            // SAFETY: the callback came with its argument.
            match unsafe { tell(self.user_data, &args) } {
                Status::OK => device.map(drop),
                status => Err(Error::new(status, "cm_resolve_cb failed")),
            }
        } else {
            device.and_then(|device| self.dial(&self.packed(device)?.unwrap_or_default()))
        };
        if let Err(error) = outcome {
            self.owner().with_endpoint(self.key, |alive| alive.ended(&error));
        }
    }

    fn conclude_connecting(&self, status: Status, data: &[u8]) {
        // SAFETY: each callback came with its argument.
        unsafe {
            match self.role {
                Role::Client { on_answer: Some(tell), .. } => {
                    let field_mask = UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_REMOTE_DATA
                        | UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_STATUS;
                    let remote_data = &remote_data(data);
                    let args = uct_cm_ep_client_connect_args_t { field_mask, remote_data, status };
                    tell(self.handle(), self.user_data, &args);
                }
                Role::Server { on_notify: Some(tell) } => {
                    let field_mask = UCT_CM_EP_SERVER_CONN_NOTIFY_ARGS_FIELD_STATUS;
                    let args = uct_cm_ep_server_conn_notify_args_t { field_mask, status };
                    tell(self.handle(), self.user_data, &args);
                }
                _ => {}
            }
        }
    }

    pub(super) fn connected(&self, data: &[u8]) {
        if self.stage.get() == Stage::Connecting {
            self.stage.set(Stage::Connected);
            self.conclude_connecting(Status::OK, data);
        }
    }

    pub(super) fn ended(&self, cause: &Error) {
        log::debug!("{cause}");
        match self.stage.get() {
            Stage::Connecting => {
                self.stage.set(Stage::Over);
                return self.conclude_connecting(cause.status(), &[]);
            }
            Stage::Connected => self.stage.set(Stage::Left),
            Stage::Leaving => self.stage.set(Stage::Over),
            Stage::Left | Stage::Over => return,
        }
        // SAFETY: the callback came with its argument.
        self.on_disconnect.inspect(|tell| unsafe { tell(self.handle(), self.user_data) });
    }
}

/// # Safety
/// The API's contract.
unsafe fn role_of(params: Params<'_, uct_ep_params_t>) -> Result<Role> {
    if params.has(UCT_EP_PARAM_FIELD_CONN_REQUEST) {
        return Ok(Role::Server { on_notify: params.sockaddr_cb_server().get().flatten() });
    }
    let local = params.local_sockaddr().get().filter(|address| !address.is_null());
    // SAFETY: the caller's terms are the same.
    let (remote, local) = unsafe {
        (read_address(params.sockaddr().require()?)?, local.map(|it| read_address(it)).transpose()?)
    };
    let on_answer = params.sockaddr_cb_client().get().flatten();
    Ok(Role::Client {
        remote,
        local,
        on_resolve: params.cm_resolve_cb().get().flatten(),
        on_answer,
    })
}

/// # Safety
/// As for [`vectors::bytes`].
unsafe fn private_data<'a>(data: Option<*const c_void>, length: Option<usize>) -> Result<&'a [u8]> {
    // SAFETY: the caller's terms are the same.
    unsafe { vectors::bytes(data.unwrap_or(ptr::null()), length.unwrap_or(0)) }
}

unsafe extern "C" fn create(params: *const uct_ep_params_t, ep_p: *mut uct_ep_h) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (params, out) = unsafe { (masked::params(params)?, args::out(ep_p, "ep_p")?) };
        // SAFETY: the API's contract.
        let (role, data) = unsafe {
            let data =
                private_data(params.private_data().get(), params.private_data_length().get());
            (role_of(params)?, data?)
        };
        let cm = params.cm().require()?;
        // SAFETY: the API's contract.
        let owner = unsafe { handle::get(cm) }?;
        let mut endpoint = SocketEndpoint {
            public: uct_ep_t { iface: cm.cast() },
            key: owner.endpoints.with(|all| all.vacant_key()),
            role,
            stage: Cell::new(Stage::Connecting),
            connection: OnceCell::new(),
            pack: params.sockaddr_pack_cb().get().flatten(),
            on_disconnect: params.disconnect_cb().get().flatten(),
            user_data: params.user_data().get().unwrap_or(ptr::null_mut()),
        };
        match role {
            Role::Server { .. } => {
                let request = owner.take_request(params.conn_request().require()?)?;
                let packed = endpoint.packed(owner.device_with(request.local_address().ip()))?;
                // The callback may have made endpoints.
                endpoint.key = owner.endpoints.with(|all| all.vacant_key());
                let data = packed.as_deref().unwrap_or(data);
                endpoint.connection = request.accept(data, endpoint.key.to_bits())?.into();
            }
            Role::Client { on_resolve: None, .. } if endpoint.pack.is_none() => {
                endpoint.dial(data)?
            }
            Role::Client { .. } => owner.unresolved.push(endpoint.key),
        }
        let endpoint = Rc::new(endpoint);
        out.write(endpoint.handle());
        owner.endpoints.with(|all| all.insert(endpoint));
        Ok(())
    })
}

unsafe extern "C" fn connect(ep: uct_ep_h, params: *const uct_ep_connect_params_t) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let params = masked::params(params)?;
        let data = private_data(params.private_data().get(), params.private_data_length().get())?;
        SocketEndpoint::get(ep)?.dial(data)
    })
}

unsafe extern "C" fn notify(ep: uct_ep_h) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe { SocketEndpoint::get(ep) }?.connection()?.notify())
}

/// All that a connection sends is with the kernel at once.
extern "C" fn flush(_: uct_ep_h, _: c_uint, _: *mut uct_completion_t) -> ucs_status_t {
    Status::OK
}

unsafe extern "C" fn disconnect(ep: uct_ep_h, _flags: c_uint) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let endpoint = unsafe { SocketEndpoint::get(ep) }?;
        endpoint.stage.set(match endpoint.stage.get() {
            Stage::Connecting => return Ok(Status::BUSY),
            Stage::Leaving => return Ok(Status::IN_PROGRESS),
            Stage::Over => return Ok(Status::NOT_CONNECTED),
            Stage::Connected => Stage::Leaving,
            Stage::Left => Stage::Over,
        });
        endpoint.connection()?.disconnect();
        Ok(Status::OK)
    })
}

unsafe extern "C" fn destroy(ep: uct_ep_h) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let endpoint = unsafe { SocketEndpoint::get(ep) }?;
        let _dropped_last = endpoint.owner().endpoints.with(|all| all.remove(endpoint.key));
        Ok(())
    });
}
