//! Proving that a peer's memory is within reach, and copying to and from it.

use std::io::{IoSlice, IoSliceMut};

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use ucs::{Error, Result, bail, error};
use uct::transport::Guard;
use uct::{Capabilities, ConnectParams, Cost, IfaceAttr, Window};
use zerocopy::{FromBytes, IntoBytes};

use crate::domain::RegionKey;
use crate::process::{Address, Process, SHARE_PIDS, UnforkedWord};
use crate::ptracer::Refusal;

/// The kernel moves a little under 2 GiB in one call.
const MAX_COPY: usize = 1 << 30;

pub(crate) struct Iface {
    address: Address,
    _identity: UnforkedWord,
    cost: Cost,
}

impl Iface {
    pub(crate) fn new(process: &Process, speeds: &ucs::Speeds) -> Result<Self> {
        let cost =
            Cost { latency: 0.0, overhead: speeds.kernel_call, bandwidth: speeds.kernel_copy };
        let word = UnforkedWord::new()?;
        let identity = Guard::set(word.get(), ucs::random::u64().max(1));
        Ok(Self { address: process.address(identity), _identity: word, cost })
    }
}

impl uct::transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        IfaceAttr::new(Capabilities::REMOTE_COPY, self.cost)
    }

    fn address(&self) -> Vec<u8> {
        self.address.as_bytes().to_vec()
    }

    fn connect(&self, address: &[u8], _: ConnectParams) -> Result<Ep> {
        let Ok(peer) = Address::read_from_bytes(address) else {
            bail!(INVALID_PARAM, "these {} bytes are not a cma address", address.len());
        };
        let pid = self.address.locate(&peer)?;
        let ep = Ep { pid, other_user_namespace: self.address.is_in_another_user_namespace(&peer) };
        if !ep.read_guarded(&mut [], 0, peer.identity)? {
            return Err(
                error!(UNREACHABLE, "process {pid} is not the peer").with_remedy(SHARE_PIDS)
            );
        }
        Ok(ep)
    }
}

pub(crate) struct Ep {
    pid: Pid,
    other_user_namespace: bool,
}

fn remote(address: u64, len: usize) -> RemoteIoVec {
    RemoteIoVec { base: address as usize, len }
}

/// The guard of the region behind `key`, if the access is inside it.
fn admit(key: &[u8], address: u64, length: usize) -> Result<Guard> {
    let key = RegionKey::read_from_bytes(key)
        .map_err(|_| error!(INVALID_PARAM, "{} bytes are not a cma key", key.len()))?;
    Window::offset_in(key.start, key.length, address, length).map(|_| key.guard)
}

fn stale_key() -> Error {
    error!(INVALID_PARAM, "the key's memory is no longer registered")
}

impl Ep {
    /// Reads the guard last, so that true means that it stood for the whole copy.
    fn read_guarded(&self, into: &mut [u8], address: u64, guard: Guard) -> Result<bool> {
        let mut found = 0u64;
        let from = [remote(address, into.len()), remote(guard.address, size_of::<u64>())];
        let expected = into.len() + size_of::<u64>();
        let mut into = [IoSliceMut::new(into), IoSliceMut::new(found.as_mut_bytes())];
        self.judge("process_vm_readv", process_vm_readv(self.pid, &mut into, &from), expected)?;
        Ok(found == guard.value)
    }

    fn judge(&self, call: &str, result: nix::Result<usize>, expected: usize) -> Result<()> {
        let cause = match result {
            Ok(copied) if copied == expected => return Ok(()),
            // A copy stops short only at a page that it cannot use.
            Ok(_) => Errno::EFAULT,
            Err(cause) => cause,
        };
        let error = Error::os(format_args!("{call} on process {} failed", self.pid), cause);
        Err(match cause {
            Errno::EPERM | Errno::EACCES | Errno::ENOSYS => {
                error.with_remedy(Refusal::examine(self.other_user_namespace).remedy())
            }
            _ => error,
        })
    }
}

impl uct::transport::Ep for Ep {
    fn read(&self, into: &mut [u8], address: u64, key: &[u8]) -> Result<()> {
        let guard = admit(key, address, into.len())?;
        for (part, address) in into.chunks_mut(MAX_COPY).zip((address..).step_by(MAX_COPY)) {
            self.read_guarded(part, address, guard)?.then_some(()).ok_or_else(stale_key)?;
        }
        Ok(())
    }

    fn write(&self, from: &[u8], address: u64, key: &[u8]) -> Result<()> {
        let guard = admit(key, address, from.len())?;
        self.read_guarded(&mut [], 0, guard)?.then_some(()).ok_or_else(stale_key)?;
        for (part, address) in from.chunks(MAX_COPY).zip((address..).step_by(MAX_COPY)) {
            let written =
                process_vm_writev(self.pid, &[IoSlice::new(part)], &[remote(address, part.len())]);
            self.judge("process_vm_writev", written, part.len())?;
        }
        Ok(())
    }
}
