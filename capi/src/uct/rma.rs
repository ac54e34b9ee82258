//! Put, get and atomics. Each is a copy that ends within its call, or else a device's transfer.

use std::ffi::{c_uint, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, null_mut};

use libc::ssize_t;
use ucs::{MemoryType, Result, Status, bail};
use uct::{Atomic, Capabilities, Loan, PackedKey, Width, Window};

use super::attributes::{self, Abilities};
use super::endpoint::Endpoint;
use super::flush::{Staged, Waiter};
use super::key::RemoteKey;
use super::transfers::{Promise, Step, Work};
use super::types::*;
use super::vectors::{self, Scattered};
use crate::base::ucs_status_t;
use crate::support::{args, boundary, handle};

/// The longest buffered put or get, which passes through the stack.
pub(super) const MAX_BUFFERED: usize = 8 << 10;

#[repr(align(16))]
struct Buffer {
    _bytes: [u8; MAX_BUFFERED],
}

/// A peer's memory. An access of no bytes needs no key.
pub(super) struct Target<'a> {
    endpoint: &'a Endpoint,
    rkey: uct_rkey_t,
}

impl Target<'_> {
    /// Runs `access`, unless it would overtake pending requests.
    ///
    /// # Safety
    /// `ep` and `rkey` are null or live.
    #[inline]
    pub(super) unsafe fn with(
        ep: uct_ep_h,
        rkey: uct_rkey_t,
        access: impl FnOnce(&Self) -> Result<Status>,
    ) -> Status {
        boundary::status(|| {
            // SAFETY: the caller's terms are the same.
            let endpoint = unsafe { handle::get(ep) }?;
            match endpoint.gate() {
                Status::OK => access(&Self { endpoint, rkey }),
                refusal => Ok(refusal),
            }
        })
    }

    #[inline]
    fn can(&self) -> &Abilities {
        &self.endpoint.iface().abilities
    }

    /// The peer's memory if it is mapped, and the key to it.
    #[inline]
    fn key(&self) -> Result<(Option<&Window>, &PackedKey)> {
        if self.can().stages {
            return Ok((None, &PackedKey::EMPTY));
        }
        // SAFETY: the terms of `with`.
        let key = unsafe { RemoteKey::get(self.rkey) }?;
        Ok((key.window.as_ref(), &key.packed))
    }

    /// The endpoint, for memory that is not mapped.
    fn copier(&self) -> Result<&uct::Ep> {
        let iface = &self.endpoint.iface().transport;
        if !iface.attr().capabilities.contains(Capabilities::REMOTE_COPY) {
            bail!(INVALID_PARAM, "the key is not one of {}", iface.resource());
        }
        Ok(&self.endpoint.transport)
    }

    #[inline]
    pub(super) fn put(&self, address: u64, from: &[u8]) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        match self.key()? {
            (Some(window), _) => window.put(address, from),
            (None, key) => self.copier()?.write(from, address, key.as_bytes()),
        }
    }

    #[inline]
    fn get(&self, address: u64, into: &mut [u8]) -> Result<()> {
        if into.is_empty() {
            return Ok(());
        }
        match self.key()? {
            (Some(window), _) => window.get(address, into),
            (None, key) => self.copier()?.read(into, address, key.as_bytes()),
        }
    }

    /// Gives `copy` each run and its remote address.
    fn each_run(
        &self,
        address: u64,
        list: Scattered<'_>,
        mut copy: impl FnMut(u64, *mut [u8]) -> Result<()>,
    ) -> Result<()> {
        // A list that ends outside the region must change nothing, so look at its last byte first.
        if list.runs().nth(1).is_some() {
            self.get(address.wrapping_add(list.length as u64 - 1), &mut [0])?;
        }
        let step = |at: u64, run: *mut [u8]| copy(at, run).map(|()| at + run.len() as u64);
        list.runs().try_fold(address, step).map(drop)
    }

    fn buffered(&self, length: usize) -> Result<usize> {
        let limit = attributes::max_buffered(&self.endpoint.iface().transport);
        if length > limit {
            bail!(INVALID_PARAM, "{length} bytes are more than max_bcopy, which is {limit}");
        }
        Ok(length)
    }

    /// Starts a transfer between the peer and a buffer of ours, which a flush then frees.
    ///
    /// # Safety
    /// As for [`Waiter::new`].
    unsafe fn stage(
        &self,
        (work, address): (fn(Loan) -> Work, u64),
        mut staged: Staged,
        completion: *mut uct_completion_t,
        promise: Promise,
    ) -> Result<Status> {
        let (start, length) = (staged.words.as_mut_ptr().expose_provenance(), staged.length);
        // SAFETY: the waiter keeps the buffer until the loan ends; the caller answers for the rest.
        let (loan, waiter) = unsafe {
            (Loan::from_raw(start, length, MemoryType::Host), Waiter::new(completion, Some(staged)))
        };
        let key = (length > 0).then(|| self.key()).transpose()?;
        let step = key.map(|(_, &key)| Step { work: work(loan), address, key });
        self.endpoint.transfer(step, waiter, promise)
    }

    /// Puts bytes that the caller may change as soon as this returns.
    #[inline]
    fn put_copy(&self, address: u64, from: &[u8], promise: Promise) -> Result<Status> {
        if self.can().copies {
            return self.put(address, from).map(|()| Status::OK);
        }
        let mut staged = Staged::new(self.buffered(from.len())?, (None, null_mut()));
        // SAFETY: the buffer has that length, and there is no callback.
        let status = unsafe {
            staged.words.as_mut_ptr().cast::<u8>().copy_from(from.as_ptr(), from.len());
            self.stage((Work::Put, address), staged, null_mut(), promise)?
        };
        Ok(if status == Status::IN_PROGRESS { Status::OK } else { status })
    }

    /// Starts a transfer for each run of `list`.
    ///
    /// # Safety
    /// The API's contract for a zero-copy operation.
    unsafe fn transfer_list(
        &self,
        (work, mut address): (fn(Loan) -> Work, u64),
        list: Scattered<'_>,
        completion: *mut uct_completion_t,
    ) -> Result<Status> {
        let step = |(run, memh): (*mut [u8], _)| {
            // SAFETY: the caller's terms are the same.
            let work = work(unsafe { self.endpoint.lend(run, memh) }?);
            let step = Step { work, address, key: *self.key()?.1 };
            address = address.wrapping_add(run.len() as u64);
            Ok(step)
        };
        let steps = list.runs_with_handles().map(step).collect::<Result<Vec<_>>>()?;
        // SAFETY: the caller's terms are the same.
        self.endpoint.transfer(steps, unsafe { Waiter::new(completion, None) }, Promise::None)
    }

    /// # Safety
    /// `result`, if there is one, and `completion` are valid until the operation completes.
    #[inline]
    pub(super) unsafe fn apply(
        &self,
        (atomic, address): (Atomic, u64),
        result: Option<*mut u8>,
        completion: *mut uct_completion_t,
    ) -> Result<Status> {
        let (width, (window, &key)) = (atomic.width.bytes(), self.key()?);
        let result = result.map(|result| args::non_null(result, "result")).transpose()?;
        // SAFETY: the caller's terms are the same.
        unsafe {
            if let Some(window) = window {
                match (window.apply(address, atomic)?, result, atomic.width) {
                    (old, Some(to), Width::Bits32) => to.cast().write_unaligned(old as u32),
                    (old, Some(to), Width::Bits64) => to.cast().write_unaligned(old),
                    (_, None, _) => {}
                }
                return Ok(Status::OK);
            }
            let iface = &self.endpoint.iface().transport;
            if !iface.attr().can_apply(&atomic) {
                bail!(UNSUPPORTED, "{} has no {:?} of {width} bytes", iface.resource(), atomic.op);
            }
            let lend = |to: ptr::NonNull<u8>| {
                Loan::from_raw(to.expose_provenance().get(), width, MemoryType::Host)
            };
            let step = Step { work: Work::Atomic(atomic, result.map(lend)), address, key };
            self.endpoint.transfer([step], Waiter::new(completion, None), Promise::None)
        }
    }
}

pub(super) unsafe extern "C" fn put_short(
    ep: uct_ep_h,
    buffer: *const c_void,
    length: c_uint,
    address: u64,
    rkey: uct_rkey_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |target| {
            target.put_copy(address, vectors::bytes(buffer, length as usize)?, Promise::None)
        })
    }
}

pub(super) unsafe extern "C" fn put_bcopy(
    ep: uct_ep_h,
    pack: uct_pack_callback_t,
    arg: *mut c_void,
    address: u64,
    rkey: uct_rkey_t,
) -> ssize_t {
    let (mut buffer, mut length) = (MaybeUninit::<Buffer>::uninit(), 0);
    let buffer = buffer.as_mut_ptr().cast();
    // SAFETY: the API's contract: the callback fills as many bytes as it returns.
    let status = unsafe {
        Target::with(ep, rkey, |target| {
            let Some(pack) = pack else { bail!(INVALID_PARAM, "pack_cb is NULL") };
            length = target.buffered(pack(buffer, arg))?;
            target.put_copy(address, vectors::bytes(buffer, length)?, Promise::Accepted)
        })
    };
    if status == Status::OK { length.cast_signed() } else { status.0.into() }
}

pub(super) unsafe extern "C" fn put_zcopy(
    ep: uct_ep_h,
    iov: *const uct_iov_t,
    count: usize,
    address: u64,
    rkey: uct_rkey_t,
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |target| {
            let list = Scattered::new(iov, count)?;
            if target.can().transfers {
                return target.transfer_list((Work::Put, address), list, comp);
            }
            target.each_run(address, list, |at, run| target.put(at, &*run)).map(|()| Status::OK)
        })
    }
}

pub(super) unsafe extern "C" fn get_short(
    ep: uct_ep_h,
    buffer: *mut c_void,
    length: c_uint,
    address: u64,
    rkey: uct_rkey_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |target| {
            target.get(address, vectors::bytes_mut(buffer, length as _)?).map(|()| Status::OK)
        })
    }
}

pub(super) unsafe extern "C" fn get_bcopy(
    ep: uct_ep_h,
    unpack: uct_unpack_callback_t,
    arg: *mut c_void,
    length: usize,
    address: u64,
    rkey: uct_rkey_t,
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    let mut buffer = MaybeUninit::<Buffer>::uninit();
    let buffer = buffer.as_mut_ptr().cast::<c_void>();
    // SAFETY: the API's contract, and the buffer has room for a length that is `buffered`.
    unsafe {
        Target::with(ep, rkey, |target| {
            let Some(unpack_now) = unpack else { bail!(INVALID_PARAM, "unpack_cb is NULL") };
            let length = target.buffered(length)?;
            if !target.can().copies {
                let staged = Staged::new(length, (unpack, arg));
                return target.stage((Work::Get, address), staged, comp, Promise::None);
            }
            buffer.cast::<u8>().write_bytes(0, length);
            target.get(address, vectors::bytes_mut(buffer, length)?)?;
            unpack_now(arg, buffer, length);
            Ok(Status::OK)
        })
    }
}

pub(super) unsafe extern "C" fn get_zcopy(
    ep: uct_ep_h,
    iov: *const uct_iov_t,
    count: usize,
    address: u64,
    rkey: uct_rkey_t,
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        Target::with(ep, rkey, |target| {
            let list = Scattered::new(iov, count)?;
            if target.can().transfers {
                return target.transfer_list((Work::Get, address), list, comp);
            }
            target.each_run(address, list, |at, run| target.get(at, &mut *run)).map(|()| Status::OK)
        })
    }
}
