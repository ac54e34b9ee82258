//! Finds and opens adapters, and registers memory with them.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;

use ucs::config::Ternary;
use ucs::{Error, MemoryType, Result, Status, bail, error};

use super::events::Monitor;
use super::sys::*;
use super::{gpu, ports};
use crate::seam::{Device, DeviceInfo, Limits, Registration};
use crate::settings::Settings;
use crate::topology::Position;

/// An open adapter and its protection domain, which outlive all that is made from them.
pub(super) struct Adapter {
    pub verbs: &'static Verbs,
    pub name: String,
    pd: Owned<ibv_pd>,
    pub context: Owned<ibv_context>,
}

pub struct Context {
    monitor: Monitor,
    adapter: Arc<Adapter>,
    attr: ibv_device_attr,
    info: DeviceInfo,
    gpu: gpu::Ways,
}

impl Context {
    /// Every adapter that has a usable port. `NO_DEVICE` says why there is none.
    pub fn open_all(settings: &Settings) -> Result<Vec<Arc<Self>>> {
        let verbs = Verbs::get()?;
        let (mut count, mut opened, mut failures) = (0, Vec::new(), Vec::new());
        // SAFETY: the list holds `count` devices until it is freed, and those opened last longer.
        unsafe {
            let list = (verbs.ibv_get_device_list)(&mut count);
            if !list.is_null() {
                for &device in std::slice::from_raw_parts(list, count as usize) {
                    match Self::open(verbs, device, settings) {
                        Ok(context) => opened.push(Arc::new(context)),
                        Err(error) => failures.push(error.context(text(&(*device).name))),
                    }
                }
                (verbs.ibv_free_device_list)(list);
            }
        }
        for failure in &failures {
            match failure.status() {
                Status::NO_DEVICE => log::debug!("{failure}"),
                _ if opened.is_empty() => return Err(failure.clone()),
                _ => log::info!("going on without {failure}"),
            }
        }
        if opened.is_empty() {
            return Err(failures.into_iter().next().unwrap_or_else(|| {
                error!(NO_DEVICE, "libibverbs finds no RDMA device").with_remedy(
                    "check `ibv_devinfo`; a container needs /dev/infiniband and ibverbs-providers",
                )
            }));
        }
        prepare_for_fork(verbs, settings.fork_init)?;
        Ok(opened)
    }

    /// # Safety
    /// `device` is in a list that has not been freed.
    unsafe fn open(
        verbs: &'static Verbs,
        device: *mut ibv_device,
        settings: &Settings,
    ) -> Result<Self> {
        let mut attr = ibv_device_attr::default();
        // SAFETY: by the caller's promise. Each object is made from one that is open.
        let (adapter, folder) = unsafe {
            if (*device).transport_type != IBV_TRANSPORT_IB {
                bail!(NO_DEVICE, "it is neither InfiniBand nor RoCE");
            }
            let raw = (verbs.ibv_open_device)(device);
            let context = Owned::new(raw, verbs.ibv_close_device, "open it").map_err(|error| {
                error!(NO_DEVICE, "{}", error.cause())
                    .with_remedy("allow this user and container to use /dev/infiniband")
            })?;
            status((verbs.ibv_query_device)(raw, &mut attr), "query it")?;
            let pd = (verbs.ibv_alloc_pd)(raw);
            let pd = Owned::new(pd, verbs.ibv_dealloc_pd, "make a protection domain")?;
            (
                Adapter { verbs, name: text(&(*device).name), pd, context },
                text(&(*device).ibdev_path),
            )
        };
        let (adapter, gpu) = (Arc::new(adapter), gpu::Ways::find(verbs, settings.gpu_direct)?);
        let position = Position::of(&Path::new(&folder).join("device"), settings.prefer_nearest);
        let shared = if attr.max_srq > 0 { attr.max_srq_wr } else { attr.max_qp_wr };
        let info = DeviceInfo {
            name: adapter.name.clone(),
            ports: ports::usable(&adapter, attr.phys_port_cnt, position, settings)?,
            limits: Limits {
                queue: attr.max_qp_wr.min(shared) as u32,
                completions: attr.max_cqe as u32,
                reads: attr.max_qp_rd_atom.min(attr.max_qp_init_rd_atom).clamp(0, 255) as u8,
            },
            memory: gpu.memory(),
            coherent_atomics: attr.atomic_cap == IBV_ATOMIC_GLOB,
        };
        Ok(Self { monitor: Monitor::start(&adapter)?, adapter, attr, info, gpu })
    }

    pub fn verbs(&self) -> &'static Verbs {
        self.adapter.verbs
    }

    pub fn raw(&self) -> *mut ibv_context {
        self.adapter.context.raw()
    }

    pub fn pd(&self) -> *mut ibv_pd {
        self.adapter.pd.raw()
    }

    pub fn attr(&self) -> &ibv_device_attr {
        &self.attr
    }

    pub fn has_atomics(&self) -> bool {
        self.attr.atomic_cap != IBV_ATOMIC_NONE
    }

    /// All that a peer may be allowed to do.
    pub fn remote_access(&self) -> u32 {
        let atomics = if self.has_atomics() { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | atomics
    }

    /// Takes the result of a call that registers memory.
    unsafe fn adopt(&self, raw: *mut ibv_mr) -> Result<Registration> {
        // So the kernel answers when the limit on locked memory is zero.
        if raw.is_null() && io::Error::last_os_error().raw_os_error() == Some(libc::EPERM) {
            bail!(NO_MEMORY, "cannot register memory: this process may lock none");
        }
        // SAFETY: the caller has just made it, in our protection domain.
        unsafe {
            let region = Owned::new(raw, self.verbs().ibv_dereg_mr, "register memory")?;
            let owner = Box::new((region, self.adapter.clone()));
            Ok(Registration { local_key: (*raw).lkey, remote_key: (*raw).rkey, owner })
        }
    }
}

impl Device for Context {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    unsafe fn register(
        &self,
        address: usize,
        length: usize,
        memory: MemoryType,
        is_exposed: bool,
    ) -> Result<Registration> {
        let access = if is_exposed { self.remote_access() } else { IBV_ACCESS_LOCAL_WRITE };
        let start = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the kernel checks the range, and the caller answers for the access.
        let pin = |access| unsafe {
            self.adopt((self.verbs().ibv_reg_mr)(self.pd(), start, length, access))
        };
        if memory == MemoryType::Host {
            return pin(access).or_else(|error| match error.status() {
                Status::INVALID_ADDR if is_exposed => pin(IBV_ACCESS_REMOTE_READ),
                _ => Err(error),
            });
        }
        self.gpu.register(
            address,
            length,
            memory,
            || pin(access),
            |share, buffer, offset| {
                // SAFETY: as above. The registration holds its own reference to the buffer.
                unsafe {
                    self.adopt(share(
                        self.pd(),
                        offset,
                        length,
                        address as u64,
                        buffer.as_raw_fd(),
                        access,
                    ))
                }
            },
        )
    }

    fn check(&self) -> Result<()> {
        self.monitor.check()
    }
}

/// Before Linux 5.12, a write after a fork could move the parent off its registered pages.
fn prepare_for_fork(verbs: &Verbs, wanted: Ternary) -> Result<()> {
    // SAFETY: both calls take no argument.
    let code = unsafe {
        let is_needed = verbs.ibv_is_fork_initialized.is_none_or(|is| is() != IBV_FORK_UNNEEDED);
        if wanted != Ternary::No && is_needed { (verbs.ibv_fork_init)() } else { 0 }
    };
    if code != 0 {
        let cause = io::Error::from_raw_os_error(code);
        let error = Error::os("cannot protect registered memory from fork", cause)
            .with_remedy("set RDMAV_FORK_SAFE=1, or UCX_IB_FORK_INIT=n if the program never forks");
        if wanted == Ternary::Yes {
            return Err(error);
        }
        log::info!("{error}");
    }
    Ok(())
}

fn text(field: &[c_char]) -> String {
    let bytes = zerocopy::IntoBytes::as_bytes(field);
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}
