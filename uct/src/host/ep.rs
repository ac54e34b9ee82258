#![allow(unsafe_code)]

use std::ffi::c_void;
use std::rc::Rc;

use ucs::Result;

use crate::abi::{Bytes, Callback, EpTable, Object, OnFault, Transfer};
use crate::{Atomic, Loan, Sent};

/// An endpoint, which its clones share. [`transport::Ep`](crate::transport::Ep) says what its
/// methods do.
#[derive(Clone)]
pub struct Ep {
    /// Copied out of the table, to save the commonest send a load.
    send_short: unsafe extern "C" fn(*mut c_void, u8, u64, Bytes) -> Sent,
    object: Object<EpTable>,
    _owner: Rc<Owner>,
}

struct Owner(Object<EpTable>);

impl Ep {
    pub(super) fn new(object: Object<EpTable>) -> Self {
        Self { send_short: object.table.send_short, object, _owner: Rc::new(Owner(object)) }
    }

    #[inline]
    pub fn send_short(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        // SAFETY: the object is open, and the arguments outlive the call.
        unsafe { (self.send_short)(self.object.this, id, header, Bytes::new(payload)) }
    }

    #[inline]
    pub fn send_packed(
        &self,
        id: u8,
        capacity: usize,
        mut pack: impl FnMut(&mut [u8]) -> usize,
    ) -> Sent {
        // SAFETY: the transport lends its buffer for the callback.
        let mut pack = |room: Bytes| pack(unsafe { room.get_mut() });
        let Object { this, table } = self.object;
        // SAFETY: as in `send_short`.
        unsafe { (table.send_packed)(this, id, capacity, Callback::new(&mut pack)) }
    }

    pub fn send_zcopy(&self, id: u8, header: &[u8], payload: Loan) -> Sent {
        // SAFETY: as in `send_short`; whoever made the loan answers for it.
        unsafe { (self.object.table.send_zcopy)(self.object.this, id, Bytes::new(header), payload) }
    }

    pub fn flush(&self) -> Sent {
        // SAFETY: the object is open.
        unsafe { (self.object.table.flush)(self.object.this) }
    }

    pub fn fence(&self) {
        // SAFETY: the object is open.
        unsafe { (self.object.table.fence)(self.object.this) }
    }

    pub fn read(&self, into: &mut [u8], address: u64, key: &[u8]) -> Result<()> {
        let Object { this, table } = self.object;
        // SAFETY: as in `send_short`.
        OnFault::catch(|on_fault| unsafe {
            (table.read)(this, Bytes::new_mut(into), address, Bytes::new(key), on_fault);
        })
    }

    pub fn write(&self, from: &[u8], address: u64, key: &[u8]) -> Result<()> {
        let Object { this, table } = self.object;
        // SAFETY: as in `send_short`.
        OnFault::catch(|on_fault| unsafe {
            (table.write)(this, Bytes::new(from), address, Bytes::new(key), on_fault);
        })
    }

    pub fn get(&self, into: Loan, address: u64, key: &[u8]) -> Result<Sent> {
        self.transfer(self.object.table.get, into, address, key)
    }

    pub fn put(&self, from: Loan, address: u64, key: &[u8]) -> Result<Sent> {
        self.transfer(self.object.table.put, from, address, key)
    }

    fn transfer(&self, start: Transfer, loan: Loan, address: u64, key: &[u8]) -> Result<Sent> {
        // SAFETY: as in `send_zcopy`.
        OnFault::catch(|on_fault| unsafe {
            start(self.object.this, &loan, address, Bytes::new(key), on_fault)
        })
    }

    pub fn atomic(
        &self,
        atomic: Atomic,
        address: u64,
        key: &[u8],
        old: Option<Loan>,
    ) -> Result<Sent> {
        let Object { this, table } = self.object;
        // SAFETY: as in `send_zcopy`.
        OnFault::catch(|on_fault| unsafe {
            (table.atomic)(this, &atomic, address, Bytes::new(key), old.as_ref(), on_fault)
        })
    }

    pub fn address(&self) -> Vec<u8> {
        // SAFETY: the object is open.
        Bytes::collect(|keep| unsafe { (self.object.table.address)(self.object.this, keep) })
    }

    pub fn pair(&self, address: &[u8]) -> Result<()> {
        let Object { this, table } = self.object;
        // SAFETY: as in `send_short`.
        OnFault::catch(|on_fault| unsafe { (table.pair)(this, Bytes::new(address), on_fault) })
    }

    pub fn pair_with(&self, iface_address: &[u8], address: &[u8]) -> Result<()> {
        let Object { this, table } = self.object;
        // SAFETY: as in `send_short`.
        OnFault::catch(|on_fault| unsafe {
            (table.pair_with)(this, Bytes::new(iface_address), Bytes::new(address), on_fault);
        })
    }

    pub fn check(&self) -> Result<()> {
        // SAFETY: as in `send_short`.
        OnFault::catch(|on_fault| unsafe { (self.object.table.check)(self.object.this, on_fault) })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner.
        unsafe { (self.0.table.close)(self.0.this) }
    }
}
