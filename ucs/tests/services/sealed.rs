#![allow(unsafe_code)] // Puts blobs in front of an inaccessible page.

use std::ptr;

use ucs::Status;
use ucs::sealed::{Format, MAX_BODY_LEN};

const KEY: Format = Format { magic: *b"rxKY", version: 1, what: "remote key" };

fn copy_from_end_of_page(bytes: &[u8]) -> ucs::Result<Vec<u8>> {
    let (page, flags) = (ucs::system::page_size(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: only the new mapping is touched.
    unsafe {
        let pages = libc::mmap(ptr::null_mut(), 3 * page, libc::PROT_NONE, flags, -1, 0);
        assert_eq!(libc::mprotect(pages, 2 * page, libc::PROT_READ | libc::PROT_WRITE), 0);
        let start = pages.cast::<u8>().add(2 * page - bytes.len());
        start.copy_from(bytes.as_ptr(), bytes.len());
        let copy = KEY.copy_from_ptr(start);
        libc::munmap(pages, 3 * page);
        copy
    }
}

#[test]
fn a_body_comes_back() {
    for len in [0, 1, 5000] {
        let body = vec![7; len];
        let blob = KEY.seal(&body).unwrap();
        assert_eq!(KEY.open(&[&blob[..], b"more"].concat()), Ok(&body[..]));
        assert_eq!(copy_from_end_of_page(&blob), Ok(blob));
    }
    assert!(KEY.open(&KEY.seal(&[0; MAX_BODY_LEN]).unwrap()).is_ok());
    assert_eq!(KEY.seal(&[0; MAX_BODY_LEN + 1]).unwrap_err().status(), Status::EXCEEDS_LIMIT);
}

#[test]
fn every_truncation_is_refused_without_a_fault() {
    let blob = KEY.seal(b"the body").unwrap();
    for cut in (1..blob.len()).map(|len| &blob[..len]) {
        assert!(KEY.open(cut).unwrap_err().cause().contains("truncated"));
        assert!(copy_from_end_of_page(cut).unwrap_err().cause().contains("truncated"));
    }
}

#[test]
fn every_flipped_bit_is_refused() {
    let blob = KEY.seal(b"the body").unwrap();
    for bit in 0..8 * blob.len() {
        let mut flipped = blob.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        let error = copy_from_end_of_page(&flipped).unwrap_err();
        assert!(error.cause().contains(if bit < 32 { "not from rucx" } else { "corrupt" }));
        assert_eq!(error.status(), Status::INVALID_PARAM);
    }
}

#[test]
fn another_version_is_named() {
    let blob = Format { version: 2, ..KEY }.seal(b"").unwrap();
    assert_eq!(KEY.open(&blob).unwrap_err().cause(), "the remote key has wire version 2, not 1");
}
