//! Where requests come from when the caller brings no memory of its own.

use std::alloc::Layout;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use ucs::growth::{self, Room};
use ucs::{Lent, Result};

use super::{Header, RequestHandle};

/// The user's part of each pooled request. It is set up once, when the pool grows.
#[derive(Clone, Copy, Default)]
pub struct RequestLayout {
    size: usize,
    init: Option<unsafe extern "C" fn(*mut c_void)>,
    cleanup: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl RequestLayout {
    /// The room that a caller's own request needs in front of it, at any alignment.
    pub const HEADER: usize = size_of::<Header>() + 16;

    /// # Safety
    /// Both functions may be called, from any thread, with a pointer to `size` bytes, and do not
    /// call into the worker.
    pub unsafe fn new(
        size: usize,
        init: Option<unsafe extern "C" fn(*mut c_void)>,
        cleanup: Option<unsafe extern "C" fn(*mut c_void)>,
    ) -> Self {
        Self { size, init, cleanup }
    }
}

pub(crate) struct RequestPool {
    layout: RequestLayout,
    free: Cell<Option<RequestHandle>>,
    chunks: Lent<Vec<NonNull<u8>>>,
}

impl RequestPool {
    const PER_CHUNK: usize = 128;

    pub(crate) fn new(layout: RequestLayout) -> Self {
        Self { layout, free: Cell::new(None), chunks: Lent::default() }
    }

    #[inline(always)]
    pub(super) fn has_spare(&self) -> bool {
        self.free.get().is_some()
    }

    #[inline(always)]
    pub(super) fn take(&self) -> RequestHandle {
        let handle = self.free.get().expect("the pool has been grown");
        // SAFETY: `put` wrote the link of a free request.
        let next = unsafe { (*handle.header_ptr()).link.get() };
        self.free
            .set(NonNull::new(ptr::with_exposed_provenance_mut(next as usize)).map(RequestHandle));
        handle
    }

    /// # Safety
    /// The request is from this pool, and nobody uses it.
    #[inline]
    pub(super) unsafe fn put(&self, handle: RequestHandle) {
        let next =
            self.free.replace(Some(handle)).map_or(0, |next| next.as_ptr().expose_provenance());
        // SAFETY: by the caller's promise.
        unsafe { (&raw mut (*handle.header_ptr()).link).write(Cell::new(next as u64)) };
    }

    fn chunk_layout(&self) -> Option<Layout> {
        let stride =
            self.layout.size.checked_next_multiple_of(64)?.checked_add(size_of::<Header>())?;
        Layout::from_size_align(stride.checked_mul(Self::PER_CHUNK)?, 64).ok()
    }

    fn requests_in(chunk: NonNull<u8>, layout: Layout) -> impl Iterator<Item = RequestHandle> {
        let offsets = (0..layout.size()).step_by(layout.size() / Self::PER_CHUNK).rev();
        offsets.map(move |offset| {
            // SAFETY: each request starts after a header that is inside the chunk.
            RequestHandle(unsafe { chunk.add(offset + size_of::<Header>()) }.cast())
        })
    }

    #[cold]
    pub(super) fn grow(&self) -> Result<()> {
        let allocate = |layout| {
            // SAFETY: the layout is not empty.
            NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) }).map(|chunk| (chunk, layout))
        };
        self.chunks.with(|chunks| chunks.make_room(1))?;
        let what = format_args!("requests with {} bytes of user data", self.layout.size);
        let (chunk, layout) = growth::attempt(what, || self.chunk_layout().and_then(allocate))?;
        self.chunks.with(|chunks| chunks.push(chunk));
        for handle in Self::requests_in(chunk, layout) {
            // SAFETY: the promise of `RequestLayout::new`; and the request is new.
            unsafe {
                self.layout.init.inspect(|init| init(handle.as_ptr()));
                self.put(handle);
            }
        }
        Ok(())
    }
}

impl Drop for RequestPool {
    fn drop(&mut self) {
        let Some(layout) = self.chunk_layout() else { return };
        for chunk in self.chunks.get_mut().drain(..) {
            // SAFETY: the promise of `RequestLayout::new`; and `grow` allocated the chunk.
            unsafe {
                if let Some(cleanup) = self.layout.cleanup {
                    Self::requests_in(chunk, layout).for_each(|handle| cleanup(handle.as_ptr()));
                }
                std::alloc::dealloc(chunk.as_ptr(), layout);
            }
        }
    }
}
