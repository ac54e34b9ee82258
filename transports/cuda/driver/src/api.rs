//! The driver's functions, and starting it.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use libloading::Library;
use ucs::{Result, error};

use crate::IpcHandle;
use crate::failure::Code;
use crate::station::Rectangle;

const LIBRARY: &str = "libcuda.so.1";

/// A context, stream or event. Zero is none.
pub(crate) type Handle = usize;
pub(crate) type Callback = unsafe extern "C" fn(Handle, Code, *const c_void);

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)+) => {
        #[allow(non_snake_case)]
        pub(crate) struct Api {
            $(pub(crate) $name: unsafe extern "C" fn($($parameter),*) -> Code,)+
        }

        impl Api {
            fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: each symbol has the type that the driver's manual gives it.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)+
                    })
                }
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuGetErrorName(Code, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGetUuid_v2(*mut [u8; 16], c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDeviceCanAccessPeer(*mut c_int, c_int, c_int);
    cuDevicePrimaryCtxGetState(c_int, *mut c_uint, *mut c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxGetCurrent(*mut Handle);
    cuCtxGetDevice(*mut c_int);
    cuCtxGetId(Handle, *mut u64);
    cuCtxGetFlags(*mut c_uint);
    cuCtxSetFlags(c_uint);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuPointerGetAttribute(*mut c_void, c_int, usize);
    cuPointerGetAttributes(c_uint, *const c_int, *const *mut c_void, usize);
    cuPointerSetAttribute(*const c_uint, c_int, usize);
    cuMemAlloc_v2(*mut usize, usize);
    cuMemAllocManaged(*mut usize, usize, c_uint);
    cuMemFree_v2(usize);
    cuMemHostAlloc(*mut usize, usize, c_uint);
    cuMemFreeHost(usize);
    cuMemHostRegister_v2(usize, usize, c_uint);
    cuMemHostUnregister(usize);
    cuIpcGetMemHandle(*mut IpcHandle, usize);
    cuIpcOpenMemHandle_v2(*mut usize, IpcHandle, c_uint);
    cuIpcCloseMemHandle(usize);
    cuMemcpyAsync(usize, usize, usize, Handle);
    cuMemcpy2DAsync_v2(*const Rectangle, Handle);
    cuStreamCreate(*mut Handle, c_uint);
    cuStreamDestroy_v2(Handle);
    cuStreamSynchronize(Handle);
    cuStreamAddCallback(Handle, Callback, *const c_void, c_uint);
    cuEventCreate(*mut Handle, c_uint);
    cuEventDestroy_v2(Handle);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuEventSynchronize(Handle);
}

/// Calls a function of the driver, and turns its failure into an error that names it.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),*)) => {
        $driver.judge(stringify!($function), ($driver.api.$function)($($argument),*))
    };
}
pub(crate) use call;

/// The driver, started.
#[derive(Clone, Copy)]
pub struct Driver {
    pub(crate) api: &'static Api,
}

impl Driver {
    /// Makes no context. Any failure is `NO_DEVICE`, with its cause and remedy.
    pub fn start() -> Result<Self> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        let api = API.get_or_init(load).as_ref().map_err(Clone::clone)?;
        let driver = Self { api };
        // SAFETY: the call takes no pointer, and may be repeated.
        match unsafe { (api.cuInit)(0) } {
            Code::SUCCESS => Ok(driver),
            code => Err(driver.explain_failed_start(code)),
        }
    }
}

fn load() -> Result<Api> {
    // SAFETY: the library of this name is the driver, whose constructors are its own affair.
    let library = unsafe { Library::new(LIBRARY) }.map_err(|cause| {
        error!(NO_DEVICE, "there is no CUDA driver ({cause})").with_remedy(format!(
            "for GPU memory, install NVIDIA's driver or add the folder of {LIBRARY} to \
             LD_LIBRARY_PATH"
        ))
    })?;
    // The driver has threads of its own, and cannot be unloaded.
    Api::find(&ManuallyDrop::new(library)).map_err(|cause| {
        error!(NO_DEVICE, "the CUDA driver is too old ({cause})")
            .with_remedy("install a driver for CUDA 12.1 or later (version 530)")
    })
}
