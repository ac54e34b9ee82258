//! Long copies by AVX2.

use std::arch::asm;
use std::arch::x86_64::{
    __m256i, _mm_sfence, _mm256_loadu_si256, _mm256_store_si256, _mm256_stream_si256,
};

use crate::prefetch;

const LINE: usize = 64;
/// Up to here the C library copies by vectors itself.
const STRING_COPY_FROM: usize = 2 << 10;
/// Past this, a string copy gains more by not reading its destination.
const LONGEST: usize = 64 << 10;
/// A copy this long is likely a part of one from memory, and asks for its lines this far ahead.
/// The CPU's own prefetcher stops at each page.
const PREFETCHED_FROM: usize = 16 << 10;
const AHEAD: usize = 16 * LINE;

/// `rep movsb`, which glibc 2.36 takes, is slow on lines that another core holds: on Zen 3 as on
/// Skylake.
#[inline]
pub(super) fn beats_library(length: usize) -> bool {
    (STRING_COPY_FROM..=LONGEST).contains(&length) && is_x86_feature_detected!("avx2")
}

/// With `STREAM` the whole lines go to memory, and are there before any later store is seen.
///
/// # Safety
/// The CPU has AVX2.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn copy<const STREAM: bool>(into: &mut [u8], from: &[u8]) {
    let prefetches = !STREAM && from.len() >= PREFETCHED_FROM;
    let ragged = (into.as_ptr().addr().wrapping_neg() % LINE).min(into.len());
    let ((head, into), (from_head, from)) = (into.split_at_mut(ragged), from.split_at(ragged));
    let (lines, tail) = into.as_chunks_mut::<LINE>();
    let (from_lines, from_tail) = from.as_chunks::<LINE>();
    super::bytes(head, from_head);
    for (into, from) in lines.iter_mut().zip(from_lines) {
        let (into, from) = (into.as_mut_ptr().cast::<__m256i>(), from.as_ptr().cast::<__m256i>());
        if prefetches {
            prefetch::for_reading(from.addr() + AHEAD);
            prefetch::for_writing(into.addr() + AHEAD);
        }
        // SAFETY: each is two vectors long, and `into` starts a line.
        unsafe {
            let (low, high) = (_mm256_loadu_si256(from), _mm256_loadu_si256(from.add(1)));
            if STREAM {
                _mm256_stream_si256(into, low);
                _mm256_stream_si256(into.add(1), high);
            } else {
                _mm256_store_si256(into, low);
                _mm256_store_si256(into.add(1), high);
                // Or the compiler would make the loop a call to the C library.
                asm!("", options(nostack, preserves_flags));
            }
        }
    }
    super::bytes(tail, from_tail);
    if STREAM {
        _mm_sfence();
    }
}
