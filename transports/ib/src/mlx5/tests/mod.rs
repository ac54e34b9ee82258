//! Compares our bytes with those that the installed `infiniband/mlx5dv.h` gives, in `oracle.c`.
#![allow(unsafe_code)]

mod completions;
mod entries;

use std::process::Command;
use std::sync::LazyLock;

use libloading::Library;
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    let usual = ProptestConfig::with_cases(200);
    ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..usual }
}

/// # Safety
/// `T` is the type of the oracle's function, or a pointer to that of its table.
unsafe fn oracle<T: Copy>(name: &str) -> T {
    static BUILT: LazyLock<Library> = LazyLock::new(|| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/mlx5/tests/oracle.c");
        let built = std::env::current_exe().unwrap().with_extension(std::process::id().to_string());
        let flags = ["-shared", "-fPIC", "-Wall", "-Werror", source, "-o"];
        let is_built = Command::new("cc").args(flags).arg(&built).status().unwrap().success();
        assert!(is_built, "the oracle needs libibverbs-dev, which gtest/get-peers installs");
        // SAFETY: it has no constructor.
        let library = unsafe { Library::new(&built) }.unwrap();
        std::fs::remove_file(built).unwrap();
        library
    });
    // SAFETY: by the caller's promise.
    unsafe { *BUILT.get(format!("oracle_{name}").as_bytes()).unwrap() }
}

/// Stands for a ring or a register. It is aligned like one, and starts out as noise.
struct Memory(*mut u8, std::alloc::Layout);

impl Memory {
    fn new(size: usize) -> Self {
        let layout = std::alloc::Layout::from_size_align(size, 4096).unwrap();
        // SAFETY: no size is zero.
        let memory = Self(unsafe { std::alloc::alloc(layout) }, layout);
        memory.write(0, &Vec::from_iter((0..size).map(|at| (at * 37 + 11) as u8)));
        memory
    }

    fn at<T>(&self, offset: usize) -> *mut T {
        assert!(offset < self.1.size());
        self.0.wrapping_add(offset).cast()
    }

    /// Goes on at the start after the end.
    fn read(&self, offset: usize, length: usize) -> Vec<u8> {
        // SAFETY: each byte is inside.
        (offset..offset + length).map(|at| unsafe { *self.at(at % self.1.size()) }).collect()
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_be_bytes(self.read(offset, 4).try_into().unwrap())
    }

    fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: each byte is inside.
        (offset..).zip(bytes).for_each(|(at, &byte)| unsafe { *self.at(at) = byte });
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it came from `new`.
        unsafe { std::alloc::dealloc(self.0, self.1) }
    }
}
