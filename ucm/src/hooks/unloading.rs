//! The loader makes its own system calls. So what `dlclose` unmaps is reported after the fact.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{mem, slice};

use ucs::Result;

use crate::patch::{Function, Library, Patcher};
use crate::report_unmapped;

static ORIGINAL: AtomicUsize = AtomicUsize::new(0);

/// It moved into libc in glibc 2.34.
pub fn find() -> Option<Function> {
    let homes = [c"libc.so.6", c"libdl.so.2"].into_iter();
    homes.filter_map(Library::if_loaded).find_map(|library| library.function(c"dlclose"))
}

pub fn install(patcher: &Patcher, function: &Function) -> Result<()> {
    if patcher.is_diverted(function) {
        return Ok(());
    }
    // SAFETY: the hook calls the function, and returns its result.
    unsafe { patcher.divert(function, dlclose as _, &ORIGINAL) }
}

unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    type Dlclose = unsafe extern "C" fn(*mut c_void) -> c_int;
    let before = loaded_segments();
    // SAFETY: the patcher has stored that function, and the caller's terms are the same.
    let result = unsafe { mem::transmute::<usize, Dlclose>(ORIGINAL.load(SeqCst))(handle) };
    let after = loaded_segments();
    let is_gone =
        |old: &Range<usize>| after.binary_search_by_key(&old.start, |it| it.start).is_err();
    before.into_iter().filter(is_gone).for_each(|gone| report_unmapped(gone.start, gone.len()));
    result
}

/// In the order of their addresses.
fn loaded_segments() -> Vec<Range<usize>> {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader's record of an object, and the list from below.
        let (base, headers, all) = unsafe {
            let headers = slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            ((*object).dlpi_addr, headers, &mut *all.cast::<Vec<Range<usize>>>())
        };
        for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
            let start = base.wrapping_add(header.p_vaddr) as usize;
            all.push(start..start + header.p_memsz as usize);
        }
        0
    }
    let mut all = Vec::<Range<usize>>::new();
    // SAFETY: the callback takes such a list.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all.sort_unstable_by_key(|segment| segment.start);
    all
}
