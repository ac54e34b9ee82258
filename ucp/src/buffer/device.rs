//! Buffers that are, in whole or in part, a device's memory, which only its driver can copy.

use std::rc::Rc;
use std::sync::Arc;

use ucs::{MemoryType, Result};

use super::{Buffer, IoVec, Shape, Sink, Source};
use crate::device::Devices;
use crate::{Context, Worker};

pub(super) struct OnDevice {
    /// The same addresses, as they would be laid out in host memory.
    layout: Buffer,
    pub(super) devices: Rc<Devices>,
    memory: MemoryType,
    /// Finds the type of each part, for an iov whose type the caller has not named.
    finder: Option<Arc<Context>>,
}

impl OnDevice {
    /// `None` for an iov.
    pub(super) fn extent(&self) -> Option<(usize, MemoryType)> {
        self.layout.bytes().map(|bytes| (bytes.expose_provenance(), self.memory))
    }

    /// Calls `copy` for each stretch of the range with its type, its place and its part of the range.
    fn visit(
        &mut self,
        at: usize,
        length: usize,
        mut copy: impl FnMut(&Devices, MemoryType, *mut u8, std::ops::Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let Self { layout, devices, memory, finder } = self;
        assert!(at <= layout.length && length <= layout.length - at);
        let mut result = Ok(());
        let mut visit = |place: *mut u8, done: usize, here: usize| {
            let memory = finder.as_ref().map_or(*memory, |one| one.memory_type(place.addr()));
            if result.is_ok() && here > 0 {
                result = copy(devices, memory, place, done..done + here);
            }
        };
        match layout.bytes() {
            Some(bytes) => visit(bytes.cast::<u8>().wrapping_add(at), 0, length),
            None => layout.visit_parts(at, length, visit),
        }
        result.inspect_err(|error| {
            log::error!("cannot copy {length} bytes of {memory} memory: {error}")
        })
    }

    pub(super) fn read(&mut self, at: usize, room: &mut [u8]) -> Result<()> {
        self.visit(at, room.len(), |devices, memory, from, part| match (memory, &mut room[part]) {
            (MemoryType::Host, room) => {
                // SAFETY: by the promise with which the buffer was made.
                unsafe { ucs::copy::overlapping(from, room.as_mut_ptr(), room.len()) };
                Ok(())
            }
            (memory, room) => devices.read(memory, from.expose_provenance(), room),
        })
    }

    pub(super) fn write(&mut self, at: usize, bytes: &[u8]) -> Result<()> {
        self.visit(at, bytes.len(), |devices, memory, into, part| match (memory, &bytes[part]) {
            (MemoryType::Host, bytes) => {
                // SAFETY: by the promise with which the buffer was made.
                unsafe { ucs::copy::overlapping(bytes.as_ptr(), into, bytes.len()) };
                Ok(())
            }
            (memory, bytes) => devices.write(memory, into.expose_provenance(), bytes),
        })
    }
}

impl Buffer {
    #[inline(always)]
    fn located(self, worker: &Worker, named: Option<MemoryType>) -> Result<Self> {
        match named {
            Some(MemoryType::Host) => Ok(self),
            None if worker.devices.is_none() => Ok(self),
            _ => self.look_up(worker, named),
        }
    }

    #[inline(never)]
    fn look_up(self, worker: &Worker, named: Option<MemoryType>) -> Result<Self> {
        let context = worker.context();
        let memory = match self.shape {
            // A generic datatype's functions make their own copies.
            Shape::Generic(_) | Shape::Device(_) => return Ok(self),
            _ if self.length == 0 => return Ok(self),
            Shape::Contiguous => named.unwrap_or_else(|| context.memory_type(self.start.addr())),
            Shape::Parts { .. } => named.unwrap_or_else(|| self.type_of_parts(context)),
        };
        if memory == MemoryType::Host {
            return Ok(self);
        }
        let devices = Rc::clone(worker.devices_for(memory)?);
        let finder = (named.is_none() && self.bytes().is_none()).then(|| Arc::clone(context));
        let (start, length) = (self.start, self.length);
        let shape = Shape::Device(Box::new(OnDevice { layout: self, devices, memory, finder }));
        Ok(Self { start, length, shape })
    }

    /// That of the first part which is not host memory.
    fn type_of_parts(&self, context: &Context) -> MemoryType {
        let (mut part, mut left) = (self.start.cast::<IoVec>(), self.length);
        while left > 0 {
            // SAFETY: the parts so far are short of their total, so this one exists.
            let IoVec { buffer, length } = unsafe { part.read() };
            match (length > 0).then(|| context.memory_type(buffer.addr())) {
                None | Some(MemoryType::Host) => {
                    (part, left) = (part.wrapping_add(1), left - length)
                }
                Some(device) => return device,
            }
        }
        MemoryType::Host
    }
}

impl Source {
    /// The value in a buffer of up to 8 bytes, wherever that is.
    #[inline(never)]
    pub fn into_word(mut self) -> Result<u64> {
        let mut word = [0; 8];
        let length = self.length().min(word.len());
        match self.read_fully(0, &mut word[..length]) == length {
            true => Ok(u64::from_le_bytes(word)),
            false => Err(ucs::error!(IO_ERROR, "cannot read an atomic's operand")),
        }
    }

    /// Makes a buffer that may be a device's fit for `worker`. `named` spares the look-up.
    #[inline(always)]
    pub fn located(self, worker: &Worker, named: Option<MemoryType>) -> Result<Self> {
        self.0.located(worker, named).map(Self)
    }
}

impl Sink {
    /// As [`Source::located`].
    #[inline(always)]
    pub fn located(self, worker: &Worker, named: Option<MemoryType>) -> Result<Self> {
        self.0.located(worker, named).map(Self)
    }
}
