//! The copy routine for each size. Short ones stay inline: a call costs more than a small message.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod vector;

/// The longest copy that makes no call.
pub const INLINE: usize = 64;

/// Like [`slice::copy_from_slice`].
#[inline(always)]
pub fn bytes(into: &mut [u8], from: &[u8]) {
    assert!(into.len() == from.len());
    if from.len() > INLINE {
        return long(into, from);
    }
    // SAFETY: both slices have this length.
    unsafe { overlapping(from.as_ptr(), into.as_mut_ptr(), from.len()) }
}

#[inline(never)]
fn long(into: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if vector::beats_library(from.len()) {
        // SAFETY: it beats the library only on a CPU that has it.
        return unsafe { vector::copy::<false>(into, from) };
    }
    into.copy_from_slice(from);
}

/// Whether [`streaming`] differs from [`bytes`] on this CPU.
pub fn can_stream() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// As [`bytes`], but writes to memory, without fetching the lines from whichever cache has them.
pub fn streaming(into: &mut [u8], from: &[u8]) {
    assert!(into.len() == from.len());
    #[cfg(target_arch = "x86_64")]
    if can_stream() {
        // SAFETY: that says that the CPU has AVX2.
        return unsafe { vector::copy::<true>(into, from) };
    }
    into.copy_from_slice(from);
}

/// Like [`std::ptr::copy`]. A word of 1, 2, 4 or 8 bytes is written by one store, since a peer
/// that polls it may change it as soon as it arrives.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline(always)]
pub unsafe fn overlapping(from: *const u8, into: *mut u8, length: usize) {
    // SAFETY: each arm touches exactly `length` bytes.
    unsafe {
        if length == 8 {
            return whole::<u64>(from, into);
        }
        match length {
            _ if length > INLINE => std::ptr::copy(from, into, length),
            33.. => both_ends::<[u128; 2]>(from, into, length),
            17.. => both_ends::<u128>(from, into, length),
            8.. => both_ends::<u64>(from, into, length),
            5.. => both_ends::<u32>(from, into, length),
            4 => whole::<u32>(from, into),
            3 => both_ends::<u16>(from, into, length),
            2 => whole::<u16>(from, into),
            1 => whole::<u8>(from, into),
            0 => {}
        }
    }
}

#[inline(always)]
unsafe fn whole<T>(from: *const u8, into: *mut u8) {
    // SAFETY: the caller has one `T` at each pointer.
    unsafe { into.cast::<T>().write_unaligned(from.cast::<T>().read_unaligned()) }
}

#[inline(always)]
unsafe fn both_ends<T>(from: *const u8, into: *mut u8, length: usize) {
    let last = length - size_of::<T>();
    // SAFETY: the caller has from one to two `T`s at each pointer.
    unsafe {
        let head = from.cast::<T>().read_unaligned();
        let tail = from.add(last).cast::<T>().read_unaligned();
        into.cast::<T>().write_unaligned(head);
        into.add(last).cast::<T>().write_unaligned(tail);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn long_copies_write_their_range_and_no_more_at_every_alignment() {
        let from = Vec::from_iter((0..17_000u32).map(|n| (n % 251) as u8 + 1));
        for copy in [super::bytes, super::streaming] {
            for (length, start) in [0, 1, 63, 65, 200, 2048, 4097, 16_385]
                .into_iter()
                .flat_map(|length| (0..64).map(move |start| (length, start)))
            {
                let (mut ours, mut expected) = ([0; 17_000], [0; 17_000]);
                copy(&mut ours[start..][..length], &from[3..][..length]);
                expected[start..][..length].copy_from_slice(&from[3..][..length]);
                assert!(ours == expected, "{length} bytes to {start}");
            }
        }
    }

    #[test]
    fn every_short_length_copies_like_the_library_at_every_overlap() {
        for length in 0..=80 {
            for to in 0..=2 * length {
                let mut ours: Vec<u8> = (0..=255).collect();
                let mut expected = ours.clone();
                expected.copy_within(length..2 * length, to);
                let start = ours.as_mut_ptr();
                // SAFETY: both ranges end within 3 * 80 bytes.
                unsafe { super::overlapping(start.add(length), start.add(to), length) };
                assert_eq!(ours, expected, "{length} bytes to {to}");
            }
        }
    }
}
