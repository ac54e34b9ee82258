//! Pools of objects of one size. Their insides are public, so they are kept in C's structs.

mod chunks;
mod types;

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::{iter, ptr};

use types::*;
use ucs::{Result, Status, bail, error};

use super::text;
use crate::base::ucs_status_t;
use crate::support::{args, boundary};

/// In front of each object.
const LINK: usize = size_of::<ucs_mpool_elem_t>();

impl ucs_mpool_data_t {
    fn stride(&self) -> usize {
        self.elem_size.next_multiple_of(self.alignment)
    }

    /// How far from the start of `chunk` its first element is.
    fn first_element(&self, chunk: *mut ucs_mpool_chunk_t) -> usize {
        let aligned_part = chunk.addr() + size_of::<ucs_mpool_chunk_t>() + self.align_offset;
        aligned_part.next_multiple_of(self.alignment) - self.align_offset - chunk.addr()
    }

    /// The size of a chunk for `count` elements wherever it lies, cut to the limit on chunks.
    fn chunk_size(&self, count: c_uint) -> usize {
        let slack = size_of::<ucs_mpool_chunk_t>() + self.alignment;
        let allowed = (self.max_chunk_size.saturating_sub(slack) / self.stride()).max(1);
        slack + allowed.min(count as usize) * self.stride()
    }
}

fn object_of(element: *mut ucs_mpool_elem_t) -> *mut c_void {
    element.wrapping_add(1).cast()
}

fn check(params: &ucs_mpool_params_t, ops: &ucs_mpool_ops_t) -> Result<()> {
    let problem = if params.elem_size == 0 || params.align_offset > params.elem_size {
        "elem_size must be positive and at least align_offset"
    } else if !params.alignment.is_power_of_two() {
        "alignment must be a power of two"
    } else if params.elem_size.max(params.alignment).max(params.priv_size) > 1 << 40 {
        "elem_size, alignment and priv_size may be 1 TiB at most"
    } else if params.elems_per_chunk == 0 || params.max_elems < params.elems_per_chunk {
        "elems_per_chunk must be from 1 to max_elems"
    } else if !(1.0..).contains(&params.grow_factor) {
        "grow_factor must be at least 1"
    } else if ops.chunk_alloc.is_none() || ops.chunk_release.is_none() {
        "chunk_alloc and chunk_release are required"
    } else {
        return Ok(());
    };
    bail!(INVALID_PARAM, "invalid memory pool: {problem}")
}

/// Sets the defaults. The caller then sets at least `elem_size` and `ops`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_params_reset(params: *mut ucs_mpool_params_t) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        unsafe { args::out(params, "params") }?.write(ucs_mpool_params_t {
            priv_size: 0,
            elem_size: 0,
            align_offset: 0,
            alignment: 64,
            malloc_safe: 0,
            elems_per_chunk: 128,
            max_chunk_size: 128 << 20,
            max_elems: c_uint::MAX,
            grow_factor: 1.0,
            ops: ptr::null(),
            name: c"".as_ptr(),
        });
        Ok(())
    });
}

/// Makes an empty pool. It is not thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_init(
    params: *const ucs_mpool_params_t,
    mp: *mut ucs_mpool_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (params, out) =
            unsafe { (args::non_null(params, "params")?.as_ref(), args::out(mp, "mp")?) };
        // SAFETY: the API's contract.
        check(params, unsafe { args::non_null(params.ops, "ops")?.as_ref() })?;
        // SAFETY: the allocation holds the data and then the private area.
        let data = unsafe {
            let data = libc::calloc(1, size_of::<ucs_mpool_data_t>() + params.priv_size);
            let data = ptr::NonNull::new(data.cast());
            let data = data.ok_or_else(|| error!(NO_MEMORY, "cannot allocate a memory pool"))?;
            data.write(ucs_mpool_data_t {
                elem_size: LINK + params.elem_size,
                alignment: params.alignment,
                align_offset: LINK + params.align_offset,
                grow_factor: params.grow_factor,
                max_chunk_size: params.max_chunk_size,
                elems_per_chunk: params.elems_per_chunk,
                quota: params.max_elems,
                malloc_safe: params.malloc_safe,
                tail: ptr::null_mut(),
                chunks: ptr::null_mut(),
                ops: params.ops,
                name: text::duplicate(text::bytes(params.name)),
            });
            data.as_ptr()
        };
        out.write(ucs_mpool_t { freelist: ptr::null_mut(), data });
        Ok(())
    })
}

/// Frees the pool and all its objects. With `leak_check`, it warns if some were not put back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_cleanup(mp: *mut ucs_mpool_t, leak_check: c_int) {
    if mp.is_null() {
        return;
    }
    // SAFETY: the API's contract. Each link is read before the callback that may spoil it.
    unsafe {
        let (data, ops) = ((*mp).data, &*(*(*mp).data).ops);
        let chunks = || {
            iter::successors(ptr::NonNull::new((*data).chunks), |chunk| {
                ptr::NonNull::new(chunk.as_ref().next)
            })
        };
        let mut unreturned: usize = chunks().map(|chunk| chunk.as_ref().num_elems as usize).sum();
        while unreturned != 0 && !(*mp).freelist.is_null() {
            let object = ucs_mpool_get(mp);
            unreturned -= 1;
            if let Some(obj_cleanup) = ops.obj_cleanup {
                obj_cleanup(mp, object);
            }
        }
        if leak_check != 0 && unreturned != 0 {
            log::warn!(
                "{unreturned} objects were not returned to mpool {}",
                text::read((*data).name)
            );
        }
        if let Some(release) = ops.chunk_release {
            chunks().for_each(|chunk| release(mp, chunk.as_ptr().cast()));
        }
        libc::free((*data).name.cast());
        libc::free(data.cast());
    }
}

/// An object, or null if the pool is at its limit or out of memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_get(mp: *mut ucs_mpool_t) -> *mut c_void {
    // SAFETY: the API's contract. An odd `align_offset` leaves the links unaligned.
    unsafe {
        let Some(element) = mp.as_ref().map(|pool| pool.freelist).filter(|it| !it.is_null()) else {
            return ucs_mpool_get_grow(mp);
        };
        (*mp).freelist = element.read_unaligned().next;
        element.write_unaligned(ucs_mpool_elem_t { mpool: mp });
        object_of(element)
    }
}

/// Returns an object to its pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_put(obj: *mut c_void) {
    if !obj.is_null() {
        // SAFETY: the API's contract.
        unsafe {
            let element = obj.cast::<ucs_mpool_elem_t>().sub(1);
            push(element.read_unaligned().mpool, element);
        }
    }
}

/// # Safety
/// `element` belongs to `mp`, and is not in use.
unsafe fn push(mp: *mut ucs_mpool_t, element: *mut ucs_mpool_elem_t) {
    // SAFETY: the caller's terms are the same.
    unsafe {
        element.write_unaligned(ucs_mpool_elem_t { next: (*mp).freelist });
        (*mp).freelist = element;
    }
}

/// Adds a chunk, and takes an object from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_get_grow(mp: *mut ucs_mpool_t) -> *mut c_void {
    if mp.is_null() {
        return ptr::null_mut();
    }
    // SAFETY: the API's contract.
    unsafe {
        let data = (*mp).data;
        ucs_mpool_grow(mp, (*data).elems_per_chunk);
        if (*mp).freelist.is_null() {
            return ptr::null_mut();
        }
        (*data).elems_per_chunk =
            (f64::from((*data).elems_per_chunk) * (*data).grow_factor) as c_uint;
        ucs_mpool_get(mp)
    }
}

/// Adds a chunk for `num_elems` objects, or for as many as the pool's limits allow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_grow(mp: *mut ucs_mpool_t, num_elems: c_uint) {
    // SAFETY: the API's contract. No reference to the pool lives across a callback.
    boundary::void(|| unsafe {
        let data = args::non_null(mp, "mp")?.as_ref().data;
        let (ops, count) = (&*(*data).ops, num_elems.min((*data).quota));
        let Some(allocate) = ops.chunk_alloc.filter(|_| count != 0) else { return Ok(()) };
        let (mut size, mut memory) = ((*data).chunk_size(count), ptr::null_mut());
        let status = allocate(mp, &mut size, &mut memory);
        if status != Status::OK {
            let name = text::read((*data).name);
            bail!(NO_MEMORY, "cannot add {size} bytes to mpool {name}: {status}");
        }
        let chunk = memory.cast::<ucs_mpool_chunk_t>();
        let elems = memory.byte_add((*data).first_element(chunk));
        let num_elems = ucs_mpool_num_elems_per_chunk(mp, chunk, size);
        chunk.write(ucs_mpool_chunk_t { next: (*data).chunks, elems, num_elems });
        (*data).chunks = chunk;
        if (*data).quota != c_uint::MAX {
            (*data).quota -= num_elems;
        }
        for index in 0..num_elems as usize {
            let element = elems.byte_add(index * (*data).stride()).cast();
            if let Some(obj_init) = ops.obj_init {
                obj_init(mp, object_of(element), memory);
            }
            push(mp, element);
        }
        Ok(())
    });
}

/// How many objects the pool would put in `chunk_size` bytes at `chunk`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_num_elems_per_chunk(
    mp: *mut ucs_mpool_t,
    chunk: *mut ucs_mpool_chunk_t,
    chunk_size: usize,
) -> c_uint {
    // SAFETY: the API's contract.
    unsafe { data_of(mp) }.map_or(0, |data| {
        let room = chunk_size.saturating_sub(data.first_element(chunk));
        (room / data.stride()).min(data.quota as usize) as c_uint
    })
}

unsafe fn data_of<'a>(mp: *mut ucs_mpool_t) -> Option<&'a ucs_mpool_data_t> {
    // SAFETY: the API's contract.
    unsafe { mp.as_ref()?.data.as_ref() }
}

/// The pool's name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_name(mp: *mut ucs_mpool_t) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { data_of(mp) }.map_or(ptr::null(), |data| data.name)
}

/// The `priv_size` bytes that are the caller's to use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_priv(mp: *mut ucs_mpool_t) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { mp.as_ref() }.map_or(ptr::null_mut(), |pool| pool.data.wrapping_add(1).cast())
}

/// Whether every object that the pool may have is in use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_is_empty(mp: *mut ucs_mpool_t) -> c_int {
    // SAFETY: the API's contract.
    unsafe { data_of(mp).is_none_or(|data| data.quota == 0 && (*mp).freelist.is_null()) }.into()
}
