//! GPUDirect: registers CUDA memory as a dma-buf, or through the peer-memory module.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::ptr::null_mut;

use libloading::os::unix::{Library, RTLD_LAZY};
use ucs::config::Ternary;
use ucs::{Error, MemoryType, MemoryTypes, Result, bail, error};

use super::sys::{Verbs, ibv_mr, ibv_pd};
use crate::seam::Registration;

const PEER_MEMORY: [&str; 3] =
    ["/sys/module/nvidia_peermem", "/sys/module/nv_peer_mem", "/sys/kernel/mm/memory_peers/nv_mem"];
const DRIVER: &str = "/dev/nvidiactl";
const REMEDY: &str =
    "load nvidia_peermem, or use NVIDIA's open kernel driver on Linux 5.12 or later";

// From the CUDA driver API.
const CU_POINTER_ATTRIBUTE_CONTEXT: c_uint = 1;
const CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: c_uint = 6;
const CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD: c_uint = 1;

type Share = unsafe extern "C" fn(*mut ibv_pd, u64, usize, u64, c_int, c_uint) -> *mut ibv_mr;

/// The ways that may work here. Only trying tells whether a GPU and an adapter agree.
#[derive(Default)]
pub(super) struct Ways {
    dma_buf: Option<Share>,
    peer_memory: bool,
}

impl Ways {
    pub fn find(verbs: &Verbs, wanted: Ternary) -> Result<Self> {
        if wanted == Ternary::No {
            return Ok(Self::default());
        }
        let ways = Self {
            dma_buf: verbs.ibv_reg_dmabuf_mr.filter(|_| Path::new(DRIVER).exists()),
            peer_memory: PEER_MEMORY.iter().any(|path| Path::new(path).exists()),
        };
        if wanted == Ternary::Yes && !ways.memory().has(MemoryType::Cuda) {
            let error = error!(UNSUPPORTED, "UCX_IB_GPU_DIRECT_RDMA=y, and there is no GPUDirect");
            return Err(error.with_remedy(REMEDY));
        }
        Ok(ways)
    }

    pub fn memory(&self) -> MemoryTypes {
        match self.dma_buf.is_some() || self.peer_memory {
            true => MemoryTypes::HOST | MemoryTypes::CUDA,
            false => MemoryTypes::HOST,
        }
    }

    /// `share` gets a dma-buf, and where `address` is in it. `pin` registers as for host memory.
    pub fn register(
        &self,
        address: usize,
        length: usize,
        memory: MemoryType,
        pin: impl FnOnce() -> Result<Registration>,
        share: impl FnOnce(Share, BorrowedFd<'_>, u64) -> Result<Registration>,
    ) -> Result<Registration> {
        if !self.memory().has(memory) {
            bail!(UNSUPPORTED, "the device cannot reach {memory} memory");
        }
        let driver = Driver::loaded()?;
        driver.order_copies(address);
        let shared = self.dma_buf.map(|function| {
            let (buffer, offset) = driver.export(address, length)?;
            share(function, buffer.as_fd(), offset)
        });
        match shared {
            Some(Ok(registration)) => Ok(registration),
            Some(Err(error)) if !self.peer_memory => Err(error.with_remedy(REMEDY)),
            _ => pin(),
        }
    }
}

/// The CUDA driver, which a process that has CUDA memory has loaded already.
struct Driver(Library);

impl Driver {
    fn loaded() -> Result<Self> {
        // SAFETY: nothing is loaded, so nothing runs.
        let library = unsafe { Library::open(Some("libcuda.so.1"), RTLD_LAZY | libc::RTLD_NOLOAD) };
        library.map(Self).map_err(|_| error!(UNSUPPORTED, "the CUDA driver is not loaded"))
    }

    /// # Safety
    /// `F` is the function's type.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: by the caller's promise.
        let symbol = unsafe { self.0.get::<F>(name.as_bytes()) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|_| error!(UNSUPPORTED, "the CUDA driver lacks {name}"))
    }

    /// Makes CUDA's synchronous copies to this allocation finish before they return, as the
    /// adapter cannot wait for them. Some kinds of allocation do not have the attribute.
    fn order_copies(&self, address: usize) {
        type Set = unsafe extern "C" fn(*const c_uint, c_uint, u64) -> c_uint;
        // SAFETY: the driver's type for the function, and for the attribute.
        unsafe {
            if let Ok(set) = self.function::<Set>("cuPointerSetAttribute") {
                set(&1, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address as u64);
            }
        }
    }

    /// A dma-buf of the whole pages around the range, and where the range starts in it.
    fn export(&self, address: usize, length: usize) -> Result<(OwnedFd, u64)> {
        type Get = unsafe extern "C" fn(*mut *mut c_void, c_uint, u64) -> c_uint;
        type Push = unsafe extern "C" fn(*mut c_void) -> c_uint;
        type Pop = unsafe extern "C" fn(*mut *mut c_void) -> c_uint;
        type Export = unsafe extern "C" fn(*mut c_int, u64, usize, c_uint, u64) -> c_uint;
        let page = ucs::system::page_size();
        let offset = address % page;
        let (start, size) = ((address - offset) as u64, (offset + length).next_multiple_of(page));
        let (mut context, mut fd) = (null_mut(), -1);
        // SAFETY: the driver's types. The thread's own context is current again at the end.
        unsafe {
            let get = self.function::<Get>("cuPointerGetAttribute")?;
            let push = self.function::<Push>("cuCtxPushCurrent_v2")?;
            let pop = self.function::<Pop>("cuCtxPopCurrent_v2")?;
            let export = self.function::<Export>("cuMemGetHandleForAddressRange")?;
            let is_pushed = get(&mut context, CU_POINTER_ATTRIBUTE_CONTEXT, address as u64) == 0
                && !context.is_null()
                && push(context) == 0;
            let code = export(&mut fd, start, size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
            if is_pushed {
                pop(&mut context);
            }
            match code {
                0 => Ok((OwnedFd::from_raw_fd(fd), offset as u64)),
                _ => Err(refused(code)),
            }
        }
    }
}

fn refused(code: c_uint) -> Error {
    error!(UNSUPPORTED, "the CUDA driver makes no dma-buf of this memory (error {code})")
}
