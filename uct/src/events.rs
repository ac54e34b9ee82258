//! What an iface tells its user during progress.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;

use ucs::Error;

use crate::abi::{Bytes, Callback, EventTable, Fault, Object};

/// Takes an iface's events. Any method may send, flush, connect and drop endpoints.
pub trait Handler {
    /// A whole short or packed message, or the header of a zero-copy one.
    fn message(&self, id: u8, bytes: &[u8]);

    /// The part at `offset` of the payload of the zero-copy message that began with `header`.
    /// Parts come in order, and before any later message of the same sender.
    fn piece(&self, id: u8, header: &[u8], offset: usize, bytes: &[u8]);

    /// An offer to write the next part in place. A handler that has a place for it calls `fill`,
    /// which returns how much it wrote, perhaps nothing. One that returns false gets a `piece`.
    fn place(
        &self,
        _id: u8,
        _header: &[u8],
        _offset: usize,
        _fill: &mut dyn FnMut(&mut [u8]) -> usize,
    ) -> bool {
        false
    }

    /// The oldest queued flush of the endpoint with this cookie is complete.
    fn flushed(&self, cookie: u64);

    /// The endpoint with this cookie takes nothing more, and its flushes will not complete.
    fn failed(&self, cookie: u64, error: Error);
}

/// A [`Handler`] as a transport sees it.
#[repr(C)]
pub struct Events<'a> {
    handler: Object<EventTable>,
    borrow: PhantomData<&'a ()>,
}

impl<'a> Events<'a> {
    #[inline]
    pub fn new<H: Handler>(handler: &'a H) -> Self {
        let table = &const {
            EventTable {
                size: size_of::<EventTable>(),
                message: message::<H>,
                piece: piece::<H>,
                place: place::<H>,
                flushed: flushed::<H>,
                failed: failed::<H>,
            }
        };
        let this = std::ptr::from_ref(handler).cast_mut().cast();
        Self { handler: Object { this, table }, borrow: PhantomData }
    }
}

impl Handler for Events<'_> {
    #[inline]
    fn message(&self, id: u8, bytes: &[u8]) {
        // SAFETY: the handler is borrowed, and the bytes outlive the call.
        unsafe { (self.handler.table.message)(self.handler.this, id, Bytes::new(bytes)) }
    }

    #[inline]
    fn piece(&self, id: u8, header: &[u8], offset: usize, bytes: &[u8]) {
        let (header, bytes) = (Bytes::new(header), Bytes::new(bytes));
        // SAFETY: as in `message`.
        unsafe { (self.handler.table.piece)(self.handler.this, id, header, offset, bytes) }
    }

    fn place(
        &self,
        id: u8,
        header: &[u8],
        offset: usize,
        fill: &mut dyn FnMut(&mut [u8]) -> usize,
    ) -> bool {
        // SAFETY: the handler lends its buffer for this call.
        let mut fill = |place: Bytes| fill(unsafe { place.get_mut() });
        let (header, fill) = (Bytes::new(header), Callback::new(&mut fill));
        // SAFETY: as in `message`.
        unsafe { (self.handler.table.place)(self.handler.this, id, header, offset, fill) }
    }

    fn flushed(&self, cookie: u64) {
        // SAFETY: the handler is borrowed.
        unsafe { (self.handler.table.flushed)(self.handler.this, cookie) }
    }

    fn failed(&self, cookie: u64, error: Error) {
        // SAFETY: the handler is borrowed, and the error outlives the call.
        unsafe { (self.handler.table.failed)(self.handler.this, cookie, Fault::new(&error)) }
    }
}

unsafe extern "C" fn message<H: Handler>(this: *mut c_void, id: u8, bytes: Bytes) {
    // SAFETY: the terms of the table.
    unsafe { (*this.cast::<H>()).message(id, bytes.get()) }
}

unsafe extern "C" fn piece<H: Handler>(
    this: *mut c_void,
    id: u8,
    header: Bytes,
    offset: usize,
    bytes: Bytes,
) {
    // SAFETY: the terms of the table.
    unsafe { (*this.cast::<H>()).piece(id, header.get(), offset, bytes.get()) }
}

unsafe extern "C" fn place<H: Handler>(
    this: *mut c_void,
    id: u8,
    header: Bytes,
    offset: usize,
    fill: Callback<Bytes, usize>,
) -> bool {
    // SAFETY: the terms of the table.
    unsafe {
        let mut fill = |place: &mut [u8]| fill.call(Bytes::new_mut(place));
        (*this.cast::<H>()).place(id, header.get(), offset, &mut fill)
    }
}

unsafe extern "C" fn flushed<H: Handler>(this: *mut c_void, cookie: u64) {
    // SAFETY: the terms of the table.
    unsafe { (*this.cast::<H>()).flushed(cookie) }
}

unsafe extern "C" fn failed<H: Handler>(this: *mut c_void, cookie: u64, fault: Fault) {
    // SAFETY: the terms of the table.
    unsafe { (*this.cast::<H>()).failed(cookie, fault.to_error()) }
}
