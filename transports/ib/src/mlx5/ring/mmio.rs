//! Barriers between the CPU and the adapter, and stores to the adapter's registers.
//!
//! The language's fences order only what other CPUs see. On aarch64 a device is outside their
//! domain, and on x86-64 they do not drain the write-combining buffers that registers are behind.
#![allow(unsafe_code)]

use std::arch::asm;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::BLOCK;

macro_rules! barriers {
    ($($(#[$doc:meta])* $name:ident: $x86_64:literal, $aarch64:literal;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub(super) fn $name() {
            // SAFETY: changes nothing. The compiler moves no access across it, even if it is empty.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                asm!($x86_64, options(nostack, preserves_flags));
                #[cfg(target_arch = "aarch64")]
                asm!($aarch64, options(nostack, preserves_flags));
            }
        }
    )*};
}

barriers! {
    /// The adapter sees earlier stores to memory before later ones.
    order_stores: "", "dmb oshst";
    /// Earlier loads are done before any later access.
    finish_loads: "", "dmb oshld";
    /// Earlier stores, to memory or to a register, have left before later ones do.
    drain_stores: "sfence", "dsb st";
}

/// A send queue's doorbell. With BlueFlame it is two buffers, which take whole entries by turns, so
/// that the adapter need not fetch them.
pub struct Register {
    /// Changed by one thread at a time, which is all that BlueFlame allows.
    next_buffer: AtomicPtr<u8>,
    buffer_size: usize,
}

impl Register {
    /// # Safety
    /// `start` is aligned to two buffers, or to 8 bytes if their size is zero, and may be written
    /// for as long as the register is used.
    pub unsafe fn new(start: *mut u8, buffer_size: usize) -> Self {
        Self { next_buffer: AtomicPtr::new(start), buffer_size }
    }

    pub fn starts_at(&self, start: *mut u8) -> bool {
        self.next_buffer.load(Relaxed).addr() & !self.buffer_size == start.addr()
    }

    /// The longest entry that [`Self::write`] takes.
    pub(super) fn capacity(&self) -> usize {
        self.buffer_size
    }

    /// Tells the adapter to fetch all up to the entry that starts with this word.
    #[inline(always)]
    pub(super) fn ring(&self, first_word: u64) {
        // SAFETY: by the terms of `new`.
        self.use_buffer(|buffer| unsafe { buffer.cast::<u64>().write_volatile(first_word) });
    }

    /// Gives the adapter a whole entry.
    ///
    /// # Safety
    /// Each block can be read, and together they are within [`Self::capacity`].
    #[inline(always)]
    pub(super) unsafe fn write(&self, blocks: usize, block: impl Fn(usize) -> *mut u8) {
        self.use_buffer(
            #[inline(always)]
            |buffer| {
                for index in 0..blocks {
                    // SAFETY: by the caller's promise.
                    unsafe { write_block(block(index), buffer.add(index * BLOCK)) };
                }
            },
        );
    }

    #[inline(always)]
    fn use_buffer(&self, store: impl FnOnce(*mut u8)) {
        let (buffer, size) = (self.next_buffer.load(Relaxed), self.buffer_size);
        // The doorbell record goes first. Afterwards nothing may linger in this core, since the
        // next post may come from another, or never.
        drain_stores();
        store(buffer);
        drain_stores();
        self.next_buffer.store(buffer.map_addr(|address| address ^ size), Relaxed);
    }
}

/// Stores a block once and in order, so that it becomes one write on the bus.
#[inline(always)]
unsafe fn write_block(from: *const u8, register: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    for index in 0..BLOCK / 16 {
        type Lane = std::arch::x86_64::__m128i;
        // SAFETY: the caller has an aligned block at each pointer.
        unsafe {
            register.cast::<Lane>().add(index).write_volatile(*from.cast::<Lane>().add(index))
        };
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the caller has a block at each pointer.
    unsafe {
        asm!(
            "ld1 {{v0.2d, v1.2d, v2.2d, v3.2d}}, [{from}]",
            "st1 {{v0.2d, v1.2d, v2.2d, v3.2d}}, [{register}]",
            from = in(reg) from,
            register = in(reg) register,
            out("v0") _, out("v1") _, out("v2") _, out("v3") _,
            options(nostack, preserves_flags),
        );
    }
}
