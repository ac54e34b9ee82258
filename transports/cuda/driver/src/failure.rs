//! The driver's result codes, as errors.

use std::ffi::{CStr, c_int};

use ucs::{Error, Result, Status, error};

use crate::Driver;

/// A `CUresult`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Code(c_int);

impl Code {
    pub(crate) const SUCCESS: Self = Self(0);
    const INVALID_VALUE: Self = Self(1);
    const OUT_OF_MEMORY: Self = Self(2);
    const NOT_INITIALIZED: Self = Self(3);
    const STUB_LIBRARY: Self = Self(34);
    const NO_DEVICE: Self = Self(100);
    const INVALID_DEVICE: Self = Self(101);
    pub(crate) const NOT_READY: Self = Self(600);
    const NOT_SUPPORTED: Self = Self(801);
    const SYSTEM_NOT_READY: Self = Self(802);
    const DRIVER_MISMATCH: Self = Self(803);
    const COMPAT_NOT_SUPPORTED: Self = Self(804);
}

impl Driver {
    #[inline]
    pub(crate) fn judge(self, function: &str, code: Code) -> Result<()> {
        if code == Code::SUCCESS { Ok(()) } else { Err(self.failure(function, code)) }
    }

    #[cold]
    fn failure(self, function: &str, code: Code) -> Error {
        let status = match code {
            Code::INVALID_VALUE => Status::INVALID_PARAM,
            Code::OUT_OF_MEMORY => Status::NO_MEMORY,
            Code::NOT_SUPPORTED => Status::UNSUPPORTED,
            _ => Status::IO_ERROR,
        };
        Error::new(status, format!("{function} failed: {}", self.name_of(code)))
    }

    fn name_of(self, code: Code) -> String {
        let mut name = std::ptr::null();
        // SAFETY: the driver leaves the pointer null, or points it to a static string.
        let name = unsafe {
            (self.api.cuGetErrorName)(code, &mut name);
            (!name.is_null()).then(|| CStr::from_ptr(name))
        };
        name.map_or_else(|| format!("CUDA error {}", code.0), |name| name.to_string_lossy().into())
    }

    pub(crate) fn explain_failed_start(self, code: Code) -> Error {
        let visible = std::env::var_os("CUDA_VISIBLE_DEVICES");
        let (cause, remedy) = match (code, visible) {
            (Code::STUB_LIBRARY, _) => (
                "libcuda.so.1 is the CUDA toolkit's stub, not a driver".into(),
                "take the toolkit's stubs folder out of LD_LIBRARY_PATH",
            ),
            (Code::DRIVER_MISMATCH | Code::COMPAT_NOT_SUPPORTED, _) => (
                "there is a mismatch between the versions of libcuda.so.1 and NVIDIA's kernel module"
                    .into(),
                "reboot if the driver was updated; in a container, use the host's libcuda.so.1",
            ),
            (Code::NO_DEVICE | Code::INVALID_DEVICE, Some(visible)) => (
                format!("CUDA_VISIBLE_DEVICES={visible:?} leaves this process no GPU"),
                "unset it, or name a GPU of this machine in it",
            ),
            (Code::NO_DEVICE, None) => (
                "the CUDA driver finds no GPU".into(),
                "see whether nvidia-smi lists one, and whether /dev/nvidia* can be opened",
            ),
            (Code::SYSTEM_NOT_READY, _) => {
                ("the GPUs are not ready".into(), "see whether nvidia-fabricmanager is running")
            }
            (Code::NOT_INITIALIZED, _) => (
                "the CUDA driver cannot start in this process".into(),
                "a forked child cannot use CUDA once its parent has: fork earlier, or exec",
            ),
            _ => (
                format!("the CUDA driver cannot start: {}", self.name_of(code)),
                "see whether nvidia-smi works",
            ),
        };
        error!(NO_DEVICE, "{cause}").with_remedy(remedy)
    }
}
