//! Hints that move a cache line before it is needed. They change no memory and never fault.
#![allow(unsafe_code)]

macro_rules! hint {
    ($address:expr, $x86:literal, $arm:literal) => {
        // SAFETY: a prefetch has no effect that a program can see.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!($x86, in(reg) $address, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!($arm, in(reg) $address, options(nostack, readonly, preserves_flags));
        }
    };
}

#[inline(always)]
pub fn for_reading(address: usize) {
    hint!(address, "prefetcht0 [{}]", "prfm pldl1keep, [{}]");
}

#[inline(always)]
pub fn for_writing(address: usize) {
    hint!(address, "prefetchw [{}]", "prfm pstl1keep, [{}]");
}
