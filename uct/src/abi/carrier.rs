//! The tables of connection managers, with both of their sides: [`export`] makes a table from
//! the traits of [`cm`](crate::cm), and [`Loaded`] implements those traits on a table.
//!
//! Every unsafe block here rests on the terms stated in [`crate::abi`].
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use ucs::Result;

use super::{Bytes, Callback, Object, OnFault, This};
use crate::Name;
use crate::cm::{Carrier, Channel, Door, Ends};

#[repr(C)]
#[derive(Clone, Copy)]
struct Address {
    /// An IPv4 address is in the last four bytes.
    ip: [u8; 16],
    scope: u32,
    port: u16,
    is_v6: bool,
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let (ip, scope) = match address {
            SocketAddr::V4(v4) => (v4.ip().to_ipv6_mapped(), 0),
            SocketAddr::V6(v6) => (*v6.ip(), v6.scope_id()),
        };
        Self { ip: ip.octets(), scope, port: address.port(), is_v6: address.is_ipv6() }
    }
}

impl From<Address> for SocketAddr {
    fn from(Address { ip, scope, port, is_v6 }: Address) -> Self {
        let (v6, [.., a, b, c, d]) = (Ipv6Addr::from(ip), ip);
        if is_v6 {
            SocketAddrV6::new(v6, port, 0, scope).into()
        } else {
            (Ipv4Addr::new(a, b, c, d), port).into()
        }
    }
}

/// How each of the tables starts.
#[repr(C)]
struct Head {
    size: usize,
    close: unsafe extern "C" fn(This),
}

type OnChannel = Callback<Object<ChannelTable>>;

#[repr(C)]
pub struct CarrierTable {
    head: Head,
    listen: unsafe extern "C" fn(This, Address, Callback<Object<DoorTable>>, OnFault),
    dial: unsafe extern "C" fn(This, Address, Option<&Address>, OnChannel, OnFault),
    device_with: unsafe extern "C" fn(This, Address, Callback<Name>),
}

#[repr(C)]
struct DoorTable {
    head: Head,
    fd: unsafe extern "C" fn(This) -> c_int,
    address: unsafe extern "C" fn(This) -> Address,
    accept: unsafe extern "C" fn(This, OnChannel, OnFault),
}

#[repr(C)]
struct ChannelTable {
    head: Head,
    fd: unsafe extern "C" fn(This) -> c_int,
    ends: unsafe extern "C" fn(This, &mut [Address; 2]),
    send: unsafe extern "C" fn(This, Bytes, OnFault) -> bool,
    /// Negative for `None`.
    receive: unsafe extern "C" fn(This, Bytes, OnFault) -> isize,
    shut_down: unsafe extern "C" fn(This),
}

impl Head {
    const fn of<Table, T: ?Sized>() -> Self {
        unsafe extern "C" fn close<T: ?Sized>(this: This) {
            // SAFETY: the terms of the table.
            drop(unsafe { Box::from_raw(this.cast::<Box<T>>()) });
        }
        Self { size: size_of::<Table>(), close: close::<T> }
    }
}

unsafe extern "C" fn fd<T: AsFd + ?Sized>(this: This) -> c_int {
    // SAFETY: the terms of the table.
    unsafe { (*this.cast::<Box<T>>()).as_fd().as_raw_fd() }
}

pub(crate) fn export(carrier: Box<dyn Carrier>) -> Object<CarrierTable> {
    type Own = Box<dyn Carrier>;
    unsafe extern "C" fn listen(
        this: This,
        address: Address,
        on_door: Callback<Object<DoorTable>>,
        on_fault: OnFault,
    ) {
        // SAFETY: the terms of the table.
        unsafe {
            on_fault.answer(on_door, (*this.cast::<Own>()).listen(address.into()).map(export_door));
        }
    }
    unsafe extern "C" fn dial(
        this: This,
        remote: Address,
        local: Option<&Address>,
        on_channel: OnChannel,
        on_fault: OnFault,
    ) {
        // SAFETY: the terms of the table.
        unsafe {
            let dialed = (*this.cast::<Own>()).dial(remote.into(), local.copied().map(Into::into));
            on_fault.answer(on_channel, dialed.map(export_channel));
        }
    }
    unsafe extern "C" fn device_with(this: This, own: Address, on_name: Callback<Name>) {
        let own = SocketAddr::from(own).ip();
        // SAFETY: the terms of the table.
        unsafe { (*this.cast::<Own>()).device_with(own).map(|name| on_name.call(name)) };
    }
    const HEAD: Head = Head::of::<CarrierTable, dyn Carrier>();
    Object::own(carrier, &CarrierTable { head: HEAD, listen, dial, device_with })
}

fn export_door(door: Box<dyn Door>) -> Object<DoorTable> {
    type Own = Box<dyn Door>;
    unsafe extern "C" fn address(this: This) -> Address {
        // SAFETY: the terms of the table.
        unsafe { (*this.cast::<Own>()).address().into() }
    }
    unsafe extern "C" fn accept(this: This, on_channel: OnChannel, on_fault: OnFault) {
        // SAFETY: the terms of the table.
        unsafe {
            if let Some(accepted) = (*this.cast::<Own>()).accept().transpose() {
                on_fault.answer(on_channel, accepted.map(export_channel));
            }
        }
    }
    const HEAD: Head = Head::of::<DoorTable, dyn Door>();
    Object::own(door, &DoorTable { head: HEAD, fd: fd::<dyn Door>, address, accept })
}

fn export_channel(channel: Box<dyn Channel>) -> Object<ChannelTable> {
    type Own = Box<dyn Channel>;
    unsafe extern "C" fn ends(this: This, into: &mut [Address; 2]) {
        // SAFETY: the terms of the table.
        let Ends { local, remote } = unsafe { (*this.cast::<Own>()).ends() };
        *into = [local.into(), remote.into()];
    }
    unsafe extern "C" fn send(this: This, bytes: Bytes, on_fault: OnFault) -> bool {
        // SAFETY: the terms of the table.
        unsafe { on_fault.report((*this.cast::<Own>()).send(bytes.get())) == Some(true) }
    }
    unsafe extern "C" fn receive(this: This, into: Bytes, on_fault: OnFault) -> isize {
        // SAFETY: the terms of the table.
        let count = unsafe { on_fault.report((*this.cast::<Own>()).receive(into.get_mut())) };
        count.flatten().map_or(-1, usize::cast_signed)
    }
    unsafe extern "C" fn shut_down(this: This) {
        // SAFETY: the terms of the table.
        unsafe { (*this.cast::<Own>()).shut_down() }
    }
    const HEAD: Head = Head::of::<ChannelTable, dyn Channel>();
    let table = &ChannelTable { head: HEAD, fd: fd::<dyn Channel>, ends, send, receive, shut_down };
    Object::own(channel, table)
}

/// The owner of a plugin's object.
pub(crate) struct Loaded<Table: 'static> {
    this: This,
    table: &'static Table,
    close: unsafe extern "C" fn(This),
}

// SAFETY: the `Carrier` trait requires both of the object.
unsafe impl Send for Loaded<CarrierTable> {}
// SAFETY: as above.
unsafe impl Sync for Loaded<CarrierTable> {}
// SAFETY: the `Channel` trait requires it of the object.
unsafe impl Send for Loaded<ChannelTable> {}

impl<Table> Drop for Loaded<Table> {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner.
        unsafe { (self.close)(self.this) }
    }
}

pub(crate) fn load(Object { this, table }: Object<CarrierTable>) -> Loaded<CarrierTable> {
    Loaded { this, table, close: table.head.close }
}

fn load_channel(Object { this, table }: Object<ChannelTable>) -> Box<dyn Channel> {
    Box::new(Loaded { this, table, close: table.head.close })
}

impl Carrier for Loaded<CarrierTable> {
    fn listen(&self, address: SocketAddr) -> Result<Box<dyn Door>> {
        // SAFETY: the object is open, and the callbacks outlive the call.
        let Object { this, table } = OnFault::catch_value(|on_door, on_fault| unsafe {
            (self.table.listen)(self.this, address.into(), on_door, on_fault);
        })?;
        Ok(Box::new(Loaded { this, table, close: table.head.close }))
    }

    fn dial(&self, remote: SocketAddr, local: Option<SocketAddr>) -> Result<Box<dyn Channel>> {
        let local = local.map(Address::from);
        // SAFETY: as in `listen`.
        let channel = OnFault::catch_value(|on_channel, on_fault| unsafe {
            (self.table.dial)(self.this, remote.into(), local.as_ref(), on_channel, on_fault);
        });
        channel.map(load_channel)
    }

    fn device_with(&self, own: IpAddr) -> Option<Name> {
        let (own, mut found) = (SocketAddr::new(own, 0).into(), None);
        let mut keep = |name| found = Some(name);
        // SAFETY: as in `listen`.
        unsafe { (self.table.device_with)(self.this, own, Callback::new(&mut keep)) };
        found
    }
}

impl Door for Loaded<DoorTable> {
    fn address(&self) -> SocketAddr {
        // SAFETY: the object is open.
        unsafe { (self.table.address)(self.this) }.into()
    }

    fn accept(&mut self) -> Result<Option<Box<dyn Channel>>> {
        let mut accepted = None;
        let mut keep = |channel| accepted = Some(load_channel(channel));
        // SAFETY: the object is open, and the callbacks outlive the call.
        OnFault::catch(|on_fault| unsafe {
            (self.table.accept)(self.this, Callback::new(&mut keep), on_fault);
        })?;
        Ok(accepted)
    }
}

impl AsFd for Loaded<DoorTable> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the object is open, and keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((self.table.fd)(self.this)) }
    }
}

impl Channel for Loaded<ChannelTable> {
    fn ends(&self) -> Ends {
        let mut ends = [SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into(); 2];
        // SAFETY: the object is open.
        unsafe { (self.table.ends)(self.this, &mut ends) };
        Ends { local: ends[0].into(), remote: ends[1].into() }
    }

    fn send(&mut self, bytes: &[u8]) -> Result<bool> {
        // SAFETY: the object is open, and the arguments outlive the call.
        OnFault::catch(|fault| unsafe { (self.table.send)(self.this, Bytes::new(bytes), fault) })
    }

    fn receive(&mut self, into: &mut [u8]) -> Result<Option<usize>> {
        let into = Bytes::new_mut(into);
        // SAFETY: as in `send`.
        let count = OnFault::catch(|fault| unsafe { (self.table.receive)(self.this, into, fault) });
        Ok(count?.try_into().ok())
    }

    fn shut_down(&mut self) {
        // SAFETY: the object is open.
        unsafe { (self.table.shut_down)(self.this) }
    }
}

impl AsFd for Loaded<ChannelTable> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the object is open, and keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((self.table.fd)(self.this)) }
    }
}
