//! Pooled memory for the messages that a worker holds.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use ucs::{BufferPool, Result};

/// A vector from a worker's pool, to which it returns when dropped.
pub struct Bytes {
    vector: Vec<u8>,
    pool: Rc<BufferPool>,
}

impl Bytes {
    #[inline]
    pub(crate) fn with_capacity(pool: &Rc<BufferPool>, capacity: usize) -> Result<Self> {
        Ok(Self { vector: pool.take(capacity)?, pool: Rc::clone(pool) })
    }
}

impl Deref for Bytes {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.vector
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.vector
    }
}

impl Drop for Bytes {
    #[inline]
    fn drop(&mut self) {
        self.pool.give(std::mem::take(&mut self.vector));
    }
}
