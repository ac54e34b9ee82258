use crate::growth::{self, Room};
use crate::{Lent, Result};

const SMALLEST: usize = 64;
const LARGEST: usize = BufferPool::KEPT_BYTES / 2;
const CLASSES: usize = class_of(LARGEST) + 1;

/// The largest class whose buffers are no larger than `capacity`.
const fn class_of(capacity: usize) -> usize {
    (capacity.ilog2() - SMALLEST.ilog2()) as usize
}

/// Recycles byte buffers within one thread, in power-of-two classes from 64 B to 4 MiB.
#[derive(Debug, Default)]
pub struct BufferPool(Lent<Spares>);

#[derive(Debug, Default)]
struct Spares {
    by_class: [Vec<Vec<u8>>; CLASSES],
    bytes: usize,
}

impl BufferPool {
    /// The most that a pool keeps. Buffers given beyond that are freed.
    pub const KEPT_BYTES: usize = 8 << 20;

    /// An empty buffer with room for at least `capacity` bytes.
    #[inline]
    pub fn take(&self, capacity: usize) -> Result<Vec<u8>> {
        if capacity > LARGEST {
            return allocate(capacity);
        }
        let capacity = capacity.max(SMALLEST).next_power_of_two();
        self.0.with(|spares| match spares.by_class[class_of(capacity)].pop() {
            Some(buffer) => {
                spares.bytes -= buffer.capacity();
                Ok(buffer)
            }
            None => allocate(capacity),
        })
    }

    /// Keeps `buffer`, which may come from anywhere, for a later `take`.
    #[inline]
    pub fn give(&self, mut buffer: Vec<u8>) {
        let capacity = buffer.capacity();
        if !(SMALLEST..=LARGEST).contains(&capacity) {
            return;
        }
        buffer.clear();
        self.0.with(|spares| {
            if spares.bytes + capacity > Self::KEPT_BYTES {
                spares.evict(capacity);
            }
            let class = &mut spares.by_class[class_of(capacity)];
            if class.make_room(1).is_ok() {
                class.push(buffer);
                spares.bytes += capacity;
            }
        });
    }

    /// How many bytes are kept now.
    pub fn kept_bytes(&self) -> usize {
        self.0.with(|spares| spares.bytes)
    }
}

impl Spares {
    /// Frees spares, so that sizes no longer in use cannot fill the pool for good. Those of the
    /// class in use go last.
    #[cold]
    fn evict(&mut self, capacity: usize) {
        let in_use = class_of(capacity);
        for class in (0..CLASSES).rev().filter(|&class| class != in_use).chain([in_use]) {
            while self.bytes + capacity > BufferPool::KEPT_BYTES
                && let Some(spare) = self.by_class[class].pop()
            {
                self.bytes -= spare.capacity();
            }
        }
    }
}

#[cold]
fn allocate(capacity: usize) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    let what = format_args!("a buffer of {capacity} bytes");
    growth::attempt(what, || buffer.try_reserve_exact(capacity).ok()).map(|()| buffer)
}
