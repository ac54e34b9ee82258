//! Handles. What they point to is private to the library.

/// Room for the name of a context, a worker or an endpoint, with its NUL.
pub const UCP_ENTITY_NAME_MAX: usize = 32;

/// Settings for a context.
#[doc(alias = "ucp_config")]
pub struct ucp_config_t;

/// The bytes by which a worker is reached.
#[doc(alias = "ucp_address")]
pub struct ucp_address_t;

/// The transports and memory that a set of workers shares.
pub type ucp_context_h = *mut ucp_context;
pub struct ucp_context;

/// A progress engine, with its own queues.
pub type ucp_worker_h = *mut ucp_worker;
pub struct ucp_worker;

/// A connection from a worker to one peer.
pub type ucp_ep_h = *mut ucp_ep;
pub struct ucp_ep;

/// Waits for clients at a socket address.
pub type ucp_listener_h = *mut ucp_listener;
pub struct ucp_listener;

/// A client that is waiting to be accepted or rejected.
pub type ucp_conn_request_h = *mut ucp_conn_request;
pub struct ucp_conn_request;

/// Memory that is registered for remote access.
pub type ucp_mem_h = *mut ucp_mem;
pub struct ucp_mem;

/// The permission to access a peer's memory.
pub type ucp_rkey_h = *mut ucp_rkey;
pub struct ucp_rkey;

/// A message that a probe found.
pub type ucp_tag_message_h = *mut ucp_recv_desc;
pub struct ucp_recv_desc;

/// Local buffers, described for a GPU kernel.
pub type ucp_device_local_mem_list_h = *mut ucp_device_local_mem_list;
pub struct ucp_device_local_mem_list;

/// Remote buffers, described for a GPU kernel.
pub type ucp_device_remote_mem_list_h = *mut ucp_device_remote_mem_list;
pub struct ucp_device_remote_mem_list;
