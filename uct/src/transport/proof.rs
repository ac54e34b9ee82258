//! A driver's first test on each machine, before anything relies on it.

use std::hint::black_box;

use ucs::{MemoryType, Result, bail, error};

use super::{Domain, Ep, Iface};
use crate::RegionInfo;

/// Crosses a page boundary, and is not a whole number of words.
const LENGTH: usize = 64 * 1024 + 13;

/// Reads and writes this process's own memory through a
/// [`REMOTE_COPY`](crate::Capabilities::REMOTE_COPY) iface, and compares the bytes.
pub fn prove_copies(domain: &impl Domain, iface: &impl Iface) -> Result<()> {
    let mut memory = pattern(1);
    let address = memory.as_mut_ptr().expose_provenance();
    let outcome = domain.register(address, LENGTH, MemoryType::Host).and_then(|region| {
        let outcome = read_and_write(iface, &region);
        domain.release(region.handle);
        outcome?;
        if *black_box(&mut memory) != pattern(2) {
            bail!(IO_ERROR, "a write left the wrong bytes");
        }
        Ok(())
    });
    outcome.map_err(|why| {
        error!(IO_ERROR, "its loop-back test failed, so it is not used: {}", why.cause())
            .with_remedy("check that the driver was built for this kernel")
    })
}

fn read_and_write(iface: &impl Iface, region: &RegionInfo) -> Result<()> {
    let (ep, mut found) = (iface.connect(&iface.address(), 0.into())?, vec![0; LENGTH]);
    ep.read(&mut found, region.owner_address, region.key.as_bytes())?;
    if found != pattern(1) {
        bail!(IO_ERROR, "a read gave the wrong bytes");
    }
    ep.write(&pattern(2), region.owner_address, region.key.as_bytes())
}

fn pattern(step: usize) -> Vec<u8> {
    (1..=LENGTH).map(|at| (at * step % 251) as u8).collect()
}
