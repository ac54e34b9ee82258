//! The user's memory, in any datatype, seen as a run of bytes.
//!
//! A generic datatype is user code: it runs when a buffer is made, copied or dropped.
#![allow(unsafe_code)]

mod device;
mod generic;

use std::ffi::c_void;
use std::ptr::NonNull;
use std::rc::Rc;

use ucs::{MemoryType, Result, Status, error};
use uct::Loan;

use self::device::OnDevice;
pub use self::generic::{Generic, GenericOps};
use crate::device::Devices;

/// Laid out as `ucp_dt_iov_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct IoVec {
    pub buffer: *mut c_void,
    pub length: usize,
}

struct Buffer {
    /// The bytes; an iov's current part; or a generic datatype's state.
    start: *mut u8,
    length: usize,
    shape: Shape,
}

enum Shape {
    Contiguous,
    /// With the offset of the current part. Bytes are visited in order.
    Parts {
        offset: usize,
    },
    Generic(&'static GenericOps),
    Device(Box<OnDevice>),
}

impl Buffer {
    #[inline(always)]
    fn contiguous(start: *mut u8, length: usize) -> Self {
        let start = NonNull::new(start).unwrap_or(NonNull::dangling()).as_ptr();
        Self { start, length, shape: Shape::Contiguous }
    }

    fn parts(parts: &[IoVec]) -> Result<Self> {
        let length = parts.iter().try_fold(0usize, |sum, part| sum.checked_add(part.length));
        let length = length.ok_or_else(|| error!(INVALID_PARAM, "an iov's lengths overflow"))?;
        Ok(match parts {
            [only] => Self::contiguous(only.buffer.cast(), length),
            _ => Self {
                start: parts.as_ptr().cast_mut().cast(),
                length,
                shape: Shape::Parts { offset: 0 },
            },
        })
    }

    /// `start` is `None` if the datatype lacks a function that this direction needs.
    unsafe fn generic(
        datatype: &Generic,
        start: Option<impl FnOnce() -> *mut c_void>,
    ) -> Result<Self> {
        let (start, packed_size) = start.zip(datatype.ops.packed_size).ok_or_else(|| {
            error!(INVALID_PARAM, "the generic datatype lacks a function that this operation needs")
        })?;
        let state = start();
        // SAFETY: by the caller's promise.
        let length = unsafe { packed_size(state) };
        Ok(Self { start: state.cast(), length, shape: Shape::Generic(datatype.ops) })
    }

    #[inline(always)]
    fn bytes(&self) -> Option<*mut [u8]> {
        matches!(self.shape, Shape::Contiguous)
            .then(|| std::ptr::slice_from_raw_parts_mut(self.start, self.length))
    }

    /// All of a contiguous buffer, in any memory.
    #[inline]
    fn loan(&self) -> Option<Loan> {
        let (address, memory) = match &self.shape {
            Shape::Contiguous => (self.start.expose_provenance(), MemoryType::Host),
            Shape::Device(device) => device.extent()?,
            _ => return None,
        };
        // SAFETY: the constructor's promise holds until the request completes, and the engine
        // completes a request only after its loans and registrations have ended.
        Some(unsafe { Loan::from_raw(address, self.length, memory) })
    }

    /// What copies it, if it is a device's.
    #[inline]
    fn devices(&self) -> Option<&Rc<Devices>> {
        match &self.shape {
            Shape::Device(device) => Some(&device.devices),
            _ => None,
        }
    }

    /// Calls `visit(memory, bytes done, bytes here)` for each stretch of an iov in the range.
    fn visit_parts(
        &mut self,
        at: usize,
        length: usize,
        mut visit: impl FnMut(*mut u8, usize, usize),
    ) {
        let Shape::Parts { offset } = &mut self.shape else { return };
        assert!((*offset..=self.length).contains(&at) && length <= self.length - at);
        let mut done = 0;
        while done < length {
            // SAFETY: the range is inside the parts' total, so this part exists.
            let part = unsafe { self.start.cast::<IoVec>().read() };
            let skip = at + done - *offset;
            if skip < part.length {
                let here = (part.length - skip).min(length - done);
                visit(part.buffer.cast::<u8>().wrapping_add(skip), done, here);
                done += here;
            } else {
                self.start = self.start.wrapping_add(size_of::<IoVec>());
                *offset += part.length;
            }
        }
    }
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        if let Shape::Generic(ops) = &self.shape {
            // SAFETY: by the promise with which the buffer was made.
            ops.finish.inspect(|finish| unsafe { finish(self.start.cast()) });
        }
    }
}

/// What an operation sends.
///
/// Each constructor takes this promise: the memory, and an iov's array, stay valid and unchanged
/// until the operation completes or its worker is destroyed; and a generic datatype's functions
/// may be called on it until then.
pub struct Source(Buffer);

impl Source {
    /// # Safety
    /// See the type.
    #[inline]
    pub unsafe fn contiguous(start: *const u8, length: usize) -> Self {
        Self(Buffer::contiguous(start.cast_mut(), length))
    }

    /// # Safety
    /// See the type.
    pub unsafe fn parts(parts: &[IoVec]) -> Result<Self> {
        Buffer::parts(parts).map(Self)
    }

    /// # Safety
    /// See the type.
    pub unsafe fn generic(datatype: &Generic, buffer: *const c_void, count: usize) -> Result<Self> {
        let start = datatype.ops.pack.and(datatype.ops.start_pack);
        // SAFETY: by the caller's promise.
        unsafe {
            let start = start.map(|start| move || start(datatype.context, buffer, count));
            Buffer::generic(datatype, start).map(Self)
        }
    }

    #[inline]
    pub fn length(&self) -> usize {
        self.0.length
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        // SAFETY: by the constructor's promise.
        self.0.bytes().map(|bytes| unsafe { &*bytes })
    }

    #[inline]
    pub(crate) fn loan(&self) -> Option<Loan> {
        self.0.loan()
    }

    #[inline]
    pub(crate) fn devices(&self) -> Option<&Rc<Devices>> {
        self.0.devices()
    }

    /// Copies from `offset` on, and returns how much. Only a generic datatype may stop short of
    /// filling `room`, to end on a whole element. A device's copy that fails gives nothing.
    #[inline]
    pub(crate) fn read(&mut self, offset: usize, room: &mut [u8]) -> usize {
        if let Some(bytes) = self.as_bytes() {
            ucs::copy::bytes(room, &bytes[offset..offset + room.len()]);
            return room.len();
        }
        self.gather(offset, room)
    }

    fn gather(&mut self, offset: usize, room: &mut [u8]) -> usize {
        let (into, length) = (room.as_mut_ptr(), room.len());
        // SAFETY: by the constructor's promise.
        unsafe {
            match &mut self.0.shape {
                Shape::Device(device) => device.read(offset, room).map_or(0, |()| length),
                Shape::Generic(..) if length == 0 => 0,
                Shape::Generic(ops) => ops.pack.map_or(0, |pack| {
                    pack(self.0.start.cast(), offset, into.cast(), length).min(length)
                }),
                _ => {
                    let copy = |from: *mut u8, done, here| {
                        ucs::copy::overlapping(from, into.add(done), here)
                    };
                    self.0.visit_parts(offset, length, copy);
                    length
                }
            }
        }
    }

    /// Fills `room` from `offset` on, unless a generic datatype gives up.
    pub(crate) fn read_fully(&mut self, offset: usize, room: &mut [u8]) -> usize {
        let mut done = 0;
        while done < room.len() {
            match self.read(offset + done, &mut room[done..]) {
                0 => break,
                more => done += more,
            }
        }
        done
    }
}

/// Where an operation receives. Its constructors take the promise of [`Source`], for memory that
/// nobody else reads or writes.
pub struct Sink(Buffer);

impl Sink {
    /// # Safety
    /// See the type.
    #[inline]
    pub unsafe fn contiguous(start: *mut u8, length: usize) -> Self {
        Self(Buffer::contiguous(start, length))
    }

    /// # Safety
    /// See the type.
    pub unsafe fn parts(parts: &[IoVec]) -> Result<Self> {
        Buffer::parts(parts).map(Self)
    }

    /// # Safety
    /// See the type.
    pub unsafe fn generic(datatype: &Generic, buffer: *mut c_void, count: usize) -> Result<Self> {
        let start = datatype.ops.unpack.and(datatype.ops.start_unpack);
        // SAFETY: by the caller's promise.
        unsafe {
            let start = start.map(|start| move || start(datatype.context, buffer, count));
            Buffer::generic(datatype, start).map(Self)
        }
    }

    #[inline]
    pub fn length(&self) -> usize {
        self.0.length
    }

    #[inline]
    pub(crate) fn loan(&self) -> Option<Loan> {
        self.0.loan()
    }

    #[inline]
    pub(crate) fn devices(&self) -> Option<&Rc<Devices>> {
        self.0.devices()
    }

    pub(crate) fn is_generic(&self) -> bool {
        matches!(self.0.shape, Shape::Generic(..))
    }

    #[inline]
    pub(crate) fn as_bytes(&mut self) -> Option<&mut [u8]> {
        // SAFETY: by the constructor's promise.
        self.0.bytes().map(|bytes| unsafe { &mut *bytes })
    }

    /// Whether the buffer is contiguous, and large enough for a message.
    #[inline(always)]
    pub(crate) fn is_plain_for(&self, message: &[u8]) -> bool {
        self.0.bytes().is_some_and(|room| message.len() <= room.len())
    }

    /// Copies a whole message, if the buffer [is plain for it](Self::is_plain_for).
    #[inline(always)]
    pub(crate) fn fill_plain(&mut self, bytes: &[u8]) -> bool {
        let Some(room) = self.as_bytes().and_then(|room| room.get_mut(..bytes.len())) else {
            return false;
        };
        ucs::copy::bytes(room, bytes);
        true
    }

    /// Copies `bytes`, which must fit, to `offset`. Only a generic datatype or a device can fail.
    #[inline(always)]
    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) -> Status {
        if let Some(room) = self.as_bytes() {
            ucs::copy::bytes(&mut room[offset..offset + bytes.len()], bytes);
            return Status::OK;
        }
        self.scatter(offset, bytes)
    }

    fn scatter(&mut self, offset: usize, bytes: &[u8]) -> Status {
        let (from, length) = (bytes.as_ptr(), bytes.len());
        // SAFETY: by the constructor's promise.
        unsafe {
            match &mut self.0.shape {
                Shape::Device(device) => {
                    device.write(offset, bytes).map_or_else(|error| error.status(), |()| Status::OK)
                }
                Shape::Generic(..) if length == 0 => Status::OK,
                Shape::Generic(ops) => {
                    let unpacked = ops
                        .unpack
                        .map(|unpack| unpack(self.0.start.cast(), offset, from.cast(), length));
                    unpacked.filter(|status| status.is_error()).unwrap_or(Status::OK)
                }
                _ => {
                    let copy =
                        |into, done, here| ucs::copy::overlapping(from.add(done), into, here);
                    self.0.visit_parts(offset, length, copy);
                    Status::OK
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tag::seeded())]

        #[test]
        fn an_iov_reads_and_writes_as_its_parts_joined(
            mut parts in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..9), 0..7),
            mut cuts in prop::collection::vec(0..50usize, 2..10),
        ) {
            let mut joined = parts.concat();
            let iov: Vec<IoVec> = parts
                .iter_mut()
                .map(|part| IoVec { buffer: part.as_mut_ptr().cast(), length: part.len() })
                .collect();
            // SAFETY: the parts outlive both, which are used in turn.
            let (mut source, mut sink) = unsafe { (Source::parts(&iov)?, Sink::parts(&iov)?) };
            cuts.sort_unstable();
            for ends in cuts.chunks_exact(2) {
                let range = ends[0].min(joined.len())..ends[1].min(joined.len());
                let mut read = vec![0; range.len()];
                prop_assert_eq!(source.read(range.start, &mut read), read.len());
                prop_assert_eq!(&read, &joined[range.clone()]);
                joined[range.clone()].reverse();
                prop_assert_eq!(sink.write(range.start, &joined[range]), Status::OK);
            }
            prop_assert_eq!(parts.concat(), joined);
        }
    }
}
