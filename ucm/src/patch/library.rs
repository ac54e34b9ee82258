//! Finds functions in loaded libraries.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};
use std::{fmt, mem, slice};

/// A library that stays loaded for good.
pub struct Library(NonNull<c_void>);

/// A function's own code, whatever else has taken over its name.
pub struct Function {
    pub name: &'static CStr,
    pub address: usize,
    pub(super) size: usize,
}

impl Library {
    pub fn load(name: &CStr) -> Option<Self> {
        Self::open(name, 0)
    }

    pub fn if_loaded(name: &CStr) -> Option<Self> {
        Self::open(name, libc::RTLD_NOLOAD)
    }

    fn open(name: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: the callers name only libraries that are safe to load.
        found(unsafe { libc::dlopen(name.as_ptr(), flags | libc::RTLD_LAZY | libc::RTLD_NODELETE) })
            .map(Self)
    }

    /// Hooks outlive any `dlclose` of the library that this crate is linked into.
    pub(super) fn keep_ours_loaded() {
        // SAFETY: the call only fills the struct, with a name that lasts as long as we do.
        unsafe {
            let mut info: libc::Dl_info = mem::zeroed();
            if libc::dladdr(Self::keep_ours_loaded as *const c_void, &raw mut info) != 0 {
                Self::if_loaded(CStr::from_ptr(info.dli_fname));
            }
        }
    }

    pub fn function(&self, name: &'static CStr) -> Option<Function> {
        const SYMBOL_TABLE_ENTRY: c_int = 1;
        // SAFETY: the handle is open, and the calls only fill in what they are given.
        unsafe {
            let address = found(libc::dlsym(self.0.as_ptr(), name.as_ptr()))?.as_ptr();
            let (mut info, mut symbol) = (mem::zeroed(), ptr::null_mut());
            libc::dladdr1(address, &raw mut info, &raw mut symbol, SYMBOL_TABLE_ENTRY);
            let symbol = symbol.cast::<libc::Elf64_Sym>().as_ref();
            let size = symbol.filter(|_| info.dli_saddr == address).map_or(0, |it| it.st_size);
            Some(Function { name, address: address.expose_provenance(), size: size as usize })
        }
    }
}

/// Whether the program, or a library that it started with, has this symbol.
pub fn is_defined(name: &CStr) -> bool {
    // SAFETY: it only looks the name up.
    found(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).is_some()
}

/// Leaves no message behind for the application's next `dlerror`.
fn found(result: *mut c_void) -> Option<NonNull<c_void>> {
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
    NonNull::new(result)
}

impl Function {
    /// A copy, since the code is about to change.
    pub(super) fn code(&self) -> Vec<u8> {
        // SAFETY: the symbol table gave the size, and the library stays loaded.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.size) }
            .to_vec()
    }

    /// # Safety
    /// `F` is a pointer to a function of this one's type.
    pub unsafe fn typed<F: Copy>(&self) -> F {
        // SAFETY: the caller's terms.
        unsafe { mem::transmute_copy(&self.address) }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.to_string_lossy().fmt(f)
    }
}
