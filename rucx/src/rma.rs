//! Put, get and atomics on a peer's [`Memory`](crate::Memory).

use std::fmt;

use ucp::{AtomicOp, Sink, Started, Width};

use crate::operation::{receive_now, send_now};
use crate::{Endpoint, Fetching, Operation, Receivable, Receiving, Result, Sendable, Sending};

/// The right to use a peer's memory, through the endpoint that unpacked it.
pub struct RemoteKey(ucp::RemoteKey);

impl RemoteKey {
    /// How many bytes the memory has.
    pub fn length(&self) -> usize {
        self.0.length()
    }

    #[inline]
    fn address_of(&self, offset: usize) -> u64 {
        self.0.address().wrapping_add(offset as u64)
    }
}

impl fmt::Debug for RemoteKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteKey").field("length", &self.length()).finish()
    }
}

/// What atomics work on: `u32` or `u64`.
pub trait Word: sealed::Word {}

mod sealed {
    pub trait Word: Copy + Into<u64> + 'static {
        const WIDTH: super::Width;

        fn from_bytes(bytes: &[u8]) -> Self;
        fn from_low_bits(value: u64) -> Self;
    }
}

macro_rules! word {
    ($type:ty, $width:ident) => {
        impl Word for $type {}

        impl sealed::Word for $type {
            const WIDTH: Width = Width::$width;

            #[inline]
            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(bytes.try_into().expect("the room has the word's size"))
            }

            #[inline]
            fn from_low_bits(value: u64) -> Self {
                value as Self
            }
        }
    };
}

word!(u32, Bits32);
word!(u64, Bits64);

/// A change to one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic<T> {
    /// Adds this, wrapping. Fetching with zero reads the word.
    Add(T),
    /// Keeps only these bits.
    And(T),
    /// Sets these bits.
    Or(T),
    /// Flips these bits.
    Xor(T),
    /// Stores this.
    Swap(T),
    /// Stores `new` if the word is `expected`.
    CompareSwap {
        /// What the word must hold.
        expected: T,
        /// What it then gets.
        new: T,
    },
}

impl<T: Word> From<Atomic<T>> for ucp::Atomic {
    #[inline]
    fn from(atomic: Atomic<T>) -> Self {
        let (op, operand, expected) = match atomic {
            Atomic::Add(operand) => (AtomicOp::Add, operand, 0),
            Atomic::And(operand) => (AtomicOp::And, operand, 0),
            Atomic::Or(operand) => (AtomicOp::Or, operand, 0),
            Atomic::Xor(operand) => (AtomicOp::Xor, operand, 0),
            Atomic::Swap(operand) => (AtomicOp::Swap, operand, 0),
            Atomic::CompareSwap { expected, new } => (AtomicOp::CompareSwap, new, expected.into()),
        };
        Self { op, width: T::WIDTH, operand: operand.into(), expected }
    }
}

impl Endpoint {
    /// Reads what the peer's [`Memory::pack_key`](crate::Memory::pack_key) made.
    ///
    /// ```
    /// use rucx::{Access, Atomic, Context, Features};
    ///
    /// let features = Features::RMA | Features::AMO64;
    /// let context = Context::builder(features).set("TLS", "self").build()?;
    /// let memory = context.allocate(64, Access::all())?;
    /// # let worker = context.worker()?;
    /// # let endpoint = worker.connect(&worker.address())?;
    ///
    /// let key = endpoint.unpack_key(&memory.pack_key()?)?;
    /// endpoint.put(&key, 8, "text").wait()?;
    /// assert_eq!(endpoint.fetch(&key, 0, Atomic::Add(5u64)).wait()?, 0);
    /// endpoint.flush().wait()?;
    ///
    /// let mut text = [0; 4];
    /// memory.read(8, &mut text)?;
    /// assert_eq!(&text, b"text");
    /// # Ok::<(), rucx::Error>(())
    /// ```
    pub fn unpack_key(&self, packed: &[u8]) -> Result<RemoteKey> {
        let _inside = self.shared.enter();
        self.engine.unpack_guarded_key(packed).map(RemoteKey)
    }

    /// Writes the buffer at `offset` in the peer's memory. This ends when the buffer is free; a
    /// [`flush`](Self::flush) says that the bytes are there.
    #[inline]
    pub fn put<B: Sendable>(
        &self,
        key: &RemoteKey,
        offset: usize,
        buffer: B,
    ) -> Operation<Sending<B>> {
        Operation::send(self.origin(), buffer, |source, options| {
            self.engine.put(source, key.address_of(offset), &key.0, options)
        })
    }

    /// Puts if that takes one step, as it does where the memory is mapped. Says whether it did.
    #[inline]
    pub fn try_put(&self, key: &RemoteKey, offset: usize, bytes: &[u8]) -> Result<bool> {
        send_now(self.origin(), bytes, |source, options| {
            self.engine.put(source, key.address_of(offset), &key.0, options)
        })
    }

    /// Fills the buffer from `offset` in the peer's memory.
    #[inline]
    pub fn get<B: Receivable>(
        &self,
        key: &RemoteKey,
        offset: usize,
        buffer: B,
    ) -> Operation<Receiving<B>> {
        Operation::receive(self.origin(), buffer, |sink, options| {
            self.start_get(key, offset, sink, options)
        })
    }

    /// Gets if the memory is mapped, and says whether it did.
    #[inline]
    pub fn try_get(&self, key: &RemoteKey, offset: usize, room: &mut [u8]) -> Result<bool> {
        let get = |sink, options: &_| self.start_get(key, offset, sink, options);
        Ok(receive_now(self.origin(), room, get)?.is_some())
    }

    #[inline]
    fn start_get(
        &self,
        key: &RemoteKey,
        offset: usize,
        sink: Sink,
        options: &ucp::Options,
    ) -> Result<Started> {
        let length = sink.length();
        let mut started = self.engine.get(sink, key.address_of(offset), &key.0, options)?;
        // The engine gives no length for a get that is over at once.
        if let Started::Done(outcome) = &mut started {
            outcome.info.length = length;
        }
        Ok(started)
    }

    /// Changes the aligned word at `offset`. As with a put, a flush says that it has happened.
    #[inline]
    pub fn atomic<T: Word>(
        &self,
        key: &RemoteKey,
        offset: usize,
        atomic: Atomic<T>,
    ) -> Operation<()> {
        Operation::plain(self.origin(), |options| {
            self.engine.atomic(atomic.into(), key.address_of(offset), &key.0, None, options)
        })
    }

    /// Changes the aligned word at `offset`, and gives its old value.
    #[inline]
    pub fn fetch<T: Word>(
        &self,
        key: &RemoteKey,
        offset: usize,
        atomic: Atomic<T>,
    ) -> Operation<Fetching<T>> {
        Operation::fetch(self.origin(), |old, options| {
            self.engine.atomic(atomic.into(), key.address_of(offset), &key.0, Some(old), options)
        })
    }
}
