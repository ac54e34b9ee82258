//! PMIx, which Open MPI's launcher and `srun --mpi=pmix` serve. Its wire format is its library's
//! secret, so that is loaded, and the six calls that we need are in the standard's ABI.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

const SONAME: &str = "libpmix.so.2";
const PMIX_STRING: u16 = 3;
const PMIX_GLOBAL: u8 = 3;

/// `pmix_proc_t`.
#[repr(C)]
struct Process {
    namespace: [c_char; 256],
    rank: u32,
}

/// `pmix_value_t`, whose union is three words.
#[repr(C)]
struct Value {
    kind: u16,
    string: *const c_char,
    rest: [usize; 2],
}

type NoInfo = *const c_void;
type Init = unsafe extern "C" fn(*mut Process, NoInfo, usize) -> c_int;
type Put = unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int;
type Commit = unsafe extern "C" fn() -> c_int;
type Fence = unsafe extern "C" fn(*const Process, usize, NoInfo, usize) -> c_int;
type Get =
    unsafe extern "C" fn(*const Process, *const c_char, NoInfo, usize, *mut *mut Value) -> c_int;
type Finalize = unsafe extern "C" fn(NoInfo, usize) -> c_int;

/// Returns rank 0's value for `key`, which that rank gives.
pub fn share(key: &str, value: Option<&str>) -> Result<String> {
    let (key, own) = (CString::new(key)?, value.map(CString::new).transpose()?);
    let path = parents_library().unwrap_or_else(|| SONAME.into());
    let mut process = Process { namespace: [0; _], rank: 0 };
    // SAFETY: the library is PMIx, these are its signatures, and each pointer outlives its call.
    // It is never unloaded, and the one value that it gives us is never freed.
    unsafe {
        let library = Library::open(Some(&path), RTLD_LAZY | RTLD_GLOBAL)
            .with_context(|| format!("put the folder of {SONAME} in LD_LIBRARY_PATH"))?;
        let library = ManuallyDrop::new(library);
        macro_rules! call {
            ($name:literal as $type:ty, $($argument:expr),*) => {
                let status = library.get::<$type>($name.as_bytes())?($($argument),*);
                ensure!(status == 0, "{} has failed with {status}", $name);
            };
        }
        call!("PMIx_Init" as Init, &raw mut process, null(), 0);
        if let Some(own) = &own {
            let value = Value { kind: PMIX_STRING, string: own.as_ptr(), rest: [0; _] };
            call!("PMIx_Put" as Put, PMIX_GLOBAL, key.as_ptr(), &raw const value);
            call!("PMIx_Commit" as Commit,);
        }
        call!("PMIx_Fence" as Fence, null(), 0, null(), 0);
        let mut found: *mut Value = null_mut();
        process.rank = 0;
        call!("PMIx_Get" as Get, &raw const process, key.as_ptr(), null(), 0, &raw mut found);
        let text = found.as_ref().filter(|it| it.kind == PMIX_STRING && !it.string.is_null());
        let text =
            CStr::from_ptr(text.context("the value is no text")?.string).to_str()?.to_owned();
        // Another host fetches the value only when asked, so rank 0 stays until then.
        call!("PMIx_Fence" as Fence, null(), 0, null(), 0);
        call!("PMIx_Finalize" as Finalize, null(), 0);
        Ok(text)
    }
}

/// The launcher's own copy suits it best, and is often in no search path.
fn parents_library() -> Option<String> {
    let parent = std::os::unix::process::parent_id();
    let maps = std::fs::read_to_string(format!("/proc/{parent}/maps")).ok()?;
    let line = maps.lines().find(|line| line.contains(&format!("/{SONAME}")))?;
    let path = &line[line.find('/')?..];
    std::path::Path::new(path).exists().then(|| path.to_owned())
}
