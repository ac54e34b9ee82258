//! Makes the tables of the plugin ABI from implementations of the traits.
//!
//! Every unsafe block here rests on the terms stated in [`crate::abi`].
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;

use ucs::config::Source;
use ucs::{Allocation, MemoryType};

use super::{Component, Domain, Ep, Iface};
use crate::abi::{
    Bytes, Callback, CarrierTable, ComponentTable, Declaration, DomainTable, EpTable, IfaceTable,
    Lookup, Object, OnFault, Plugin, Slice, TransportName, carrier,
};
use crate::{
    Atomic, ConnectParams, DomainAttr, Events, IfaceAttr, IfaceParams, Loan, RegionInfo, Resource,
    Sent,
};

type This = *mut c_void;

impl Plugin {
    pub const fn new(components: &'static [&'static ComponentTable]) -> Self {
        Self { size: size_of::<Self>(), components: Slice::new(components) }
    }
}

impl<Table> Object<Table> {
    pub(crate) fn own<T>(value: T, table: &'static Table) -> Self {
        Self { this: Box::into_raw(Box::new(value)).cast(), table }
    }
}

unsafe extern "C" fn close<T>(this: This) {
    // SAFETY: `Object::own` boxed a `T`, and its owner closes it once.
    drop(unsafe { Box::from_raw(this.cast::<T>()) });
}

impl ComponentTable {
    pub const fn of<C: Component>() -> Self {
        let name = Bytes::text(C::NAME);
        let open_carrier = if C::HAS_CARRIER { Some(open_carrier::<C> as _) } else { None };
        Self {
            size: size_of::<Self>(),
            name,
            describe: describe::<C>,
            open: open::<C>,
            open_carrier,
        }
    }
}

unsafe extern "C" fn describe<C: Component>(
    on_transport: Callback<TransportName>,
    on_setting: Callback<Declaration>,
) {
    for (name, aliases) in C::TRANSPORTS {
        let transport = TransportName { name: Bytes::text(name), aliases: Bytes::text(aliases) };
        // SAFETY: the terms of the table.
        unsafe { on_transport.call(transport) };
    }
    for setting in C::SETTINGS {
        let [name, default, help, syntax] =
            [setting.name, setting.default, setting.help, setting.syntax].map(Bytes::text);
        // SAFETY: the terms of the table.
        unsafe { on_setting.call(Declaration { name, default, help, syntax }) };
    }
}

/// The host's settings, for the length of one call to `open`.
struct HostSettings(Callback<Lookup>);

impl Source for HostSettings {
    fn get(&self, name: &str) -> Option<String> {
        let mut value = None;
        // SAFETY: the answer is valid during the callback.
        let mut keep = |text: Bytes| value = Some(unsafe { text.get_text() }.to_owned());
        // SAFETY: `open`, whose argument this is, has not returned.
        unsafe {
            self.0.call(Lookup { name: Bytes::text(name), answer: Callback::new(&mut keep) })
        };
        value
    }
}

unsafe extern "C" fn open<C: Component>(
    lookup: Callback<Lookup>,
    on_domain: Callback<Object<DomainTable>>,
    on_fault: OnFault,
) {
    // SAFETY: the terms of the table.
    unsafe {
        for domain in on_fault.report(C::open(&HostSettings(lookup))).into_iter().flatten() {
            on_domain.call(Object::own(domain, &const { DomainTable::of::<C::Domain>() }));
        }
    }
}

unsafe extern "C" fn open_carrier<C: Component>(
    lookup: Callback<Lookup>,
    on_carrier: Callback<Object<CarrierTable>>,
    on_fault: OnFault,
) {
    let opened = C::open_carrier(&HostSettings(lookup)).map(carrier::export);
    // SAFETY: the terms of the table.
    unsafe { on_fault.answer(on_carrier, opened) }
}

impl DomainTable {
    const fn of<D: Domain>() -> Self {
        unsafe extern "C" fn attr<D: Domain>(this: This) -> DomainAttr {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<D>()).attr() }
        }
        unsafe extern "C" fn resources<D: Domain>(this: This, each: Callback<Resource>) {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<D>()).resources().into_iter().for_each(|one| each.call(one)) }
        }
        unsafe extern "C" fn open_iface<D: Domain>(
            this: This,
            resource: &Resource,
            params: &IfaceParams,
            on_iface: Callback<Object<IfaceTable>>,
            on_fault: OnFault,
        ) {
            // SAFETY: the terms of the table.
            unsafe {
                let opened = (*this.cast::<D>()).open_iface(resource, params);
                on_fault.answer(on_iface, opened.map(|iface| iface.0));
            }
        }
        unsafe extern "C" fn register<D: Domain>(
            this: This,
            address: usize,
            length: usize,
            memory: MemoryType,
            on_region: Callback<RegionInfo>,
            on_fault: OnFault,
        ) {
            // SAFETY: the terms of the table.
            unsafe {
                on_fault.answer(on_region, (*this.cast::<D>()).register(address, length, memory))
            }
        }
        unsafe extern "C" fn allocate<D: Domain>(
            this: This,
            address: usize,
            length: usize,
            memory: MemoryType,
            on_region: Callback<RegionInfo>,
            on_fault: OnFault,
        ) {
            let address = (address != 0).then_some(address);
            // SAFETY: the terms of the table.
            unsafe {
                on_fault.answer(on_region, (*this.cast::<D>()).allocate(address, length, memory))
            }
        }
        unsafe extern "C" fn attach<D: Domain>(
            this: This,
            key: Bytes,
            on_region: Callback<RegionInfo>,
            on_fault: OnFault,
        ) {
            // SAFETY: the terms of the table.
            unsafe { on_fault.answer(on_region, (*this.cast::<D>()).attach(key.get())) }
        }
        unsafe extern "C" fn release<D: Domain>(this: This, handle: u64) {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<D>()).release(handle) }
        }
        unsafe extern "C" fn detect<D: Domain>(
            this: This,
            address: usize,
            on_found: Callback<Allocation>,
        ) {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<D>()).detect(address).map(|found| on_found.call(found)) };
        }
        Self {
            size: size_of::<Self>(),
            close: close::<D>,
            attr: attr::<D>,
            resources: resources::<D>,
            open_iface: open_iface::<D>,
            register: register::<D>,
            allocate: allocate::<D>,
            attach: attach::<D>,
            release: release::<D>,
            detect: detect::<D>,
        }
    }
}

/// An iface of any type, so that one domain can offer several transports. Made with `into()`,
/// to be returned from [`Domain::open_iface`].
#[must_use]
pub struct AnyIface(Object<IfaceTable>);

impl<I: Iface> From<I> for AnyIface {
    fn from(iface: I) -> Self {
        Self(Object::own(iface, &const { IfaceTable::of::<I>() }))
    }
}

impl IfaceTable {
    const fn of<I: Iface>() -> Self {
        unsafe extern "C" fn progress<I: Iface>(this: This, events: &Events<'_>) -> u32 {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<I>()).progress(events) }
        }
        unsafe extern "C" fn attr<I: Iface>(this: This) -> IfaceAttr {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<I>()).attr() }
        }
        unsafe extern "C" fn address<I: Iface>(this: This, on_address: Callback<Bytes>) {
            // SAFETY: the terms of the table.
            unsafe { on_address.call(Bytes::new(&(*this.cast::<I>()).address())) }
        }
        unsafe extern "C" fn affinity<I: Iface>(this: This, address: Bytes) -> u8 {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<I>()).affinity(address.get()) }
        }
        unsafe extern "C" fn connect<I: Iface>(
            this: This,
            address: Bytes,
            params: ConnectParams,
            on_ep: Callback<Object<EpTable>>,
            on_fault: OnFault,
        ) {
            let own = |ep| Object::own(ep, &const { EpTable::of::<I::Ep>() });
            // SAFETY: the terms of the table.
            unsafe {
                on_fault.answer(on_ep, (*this.cast::<I>()).connect(address.get(), params).map(own));
            }
        }
        unsafe extern "C" fn attention<I: Iface>(this: This) -> *const u32 {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<I>()).attention().as_ptr() }
        }
        unsafe extern "C" fn event_fd<I: Iface>(this: This) -> c_int {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<I>()).event_fd().map_or(-1, |fd| fd.as_raw_fd()) }
        }
        unsafe extern "C" fn arm<I: Iface>(this: This) -> bool {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<I>()).arm() }
        }
        Self {
            size: size_of::<Self>(),
            progress: progress::<I>,
            close: close::<I>,
            attr: attr::<I>,
            address: address::<I>,
            affinity: affinity::<I>,
            connect: connect::<I>,
            attention: attention::<I>,
            event_fd: event_fd::<I>,
            arm: arm::<I>,
        }
    }
}

impl EpTable {
    const fn of<E: Ep>() -> Self {
        unsafe extern "C" fn send_short<E: Ep>(
            this: This,
            id: u8,
            header: u64,
            data: Bytes,
        ) -> Sent {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<E>()).send_short(id, header, data.get()) }
        }
        unsafe extern "C" fn send_packed<E: Ep>(
            this: This,
            id: u8,
            capacity: usize,
            pack: Callback<Bytes, usize>,
        ) -> Sent {
            // SAFETY: the terms of the table.
            unsafe {
                (*this.cast::<E>())
                    .send_packed(id, capacity, |room| pack.call(Bytes::new_mut(room)))
            }
        }
        unsafe extern "C" fn send_zcopy<E: Ep>(
            this: This,
            id: u8,
            header: Bytes,
            data: Loan,
        ) -> Sent {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<E>()).send_zcopy(id, header.get(), data) }
        }
        unsafe extern "C" fn flush<E: Ep>(this: This) -> Sent {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<E>()).flush() }
        }
        unsafe extern "C" fn fence<E: Ep>(this: This) {
            // SAFETY: the terms of the table.
            unsafe { (*this.cast::<E>()).fence() }
        }
        unsafe extern "C" fn read<E: Ep>(
            this: This,
            into: Bytes,
            at: u64,
            key: Bytes,
            fault: OnFault,
        ) {
            // SAFETY: the terms of the table.
            unsafe { fault.report((*this.cast::<E>()).read(into.get_mut(), at, key.get())) };
        }
        unsafe extern "C" fn write<E: Ep>(
            this: This,
            from: Bytes,
            at: u64,
            key: Bytes,
            fault: OnFault,
        ) {
            // SAFETY: the terms of the table.
            unsafe { fault.report((*this.cast::<E>()).write(from.get(), at, key.get())) };
        }
        unsafe extern "C" fn check<E: Ep>(this: This, on_fault: OnFault) {
            // SAFETY: the terms of the table.
            unsafe { on_fault.report((*this.cast::<E>()).check()) };
        }
        unsafe extern "C" fn get<E: Ep>(
            this: This,
            into: &Loan,
            at: u64,
            key: Bytes,
            fault: OnFault,
        ) -> Sent {
            // SAFETY: the terms of the table.
            unsafe { fault.report((*this.cast::<E>()).get(*into, at, key.get())) }
                .unwrap_or(Sent::Full)
        }
        unsafe extern "C" fn put<E: Ep>(
            this: This,
            from: &Loan,
            at: u64,
            key: Bytes,
            fault: OnFault,
        ) -> Sent {
            // SAFETY: the terms of the table.
            unsafe { fault.report((*this.cast::<E>()).put(*from, at, key.get())) }
                .unwrap_or(Sent::Full)
        }
        unsafe extern "C" fn atomic<E: Ep>(
            this: This,
            atomic: &Atomic,
            at: u64,
            key: Bytes,
            old: Option<&Loan>,
            fault: OnFault,
        ) -> Sent {
            // SAFETY: the terms of the table.
            unsafe {
                fault.report((*this.cast::<E>()).atomic(*atomic, at, key.get(), old.copied()))
            }
            .unwrap_or(Sent::Full)
        }
        unsafe extern "C" fn address<E: Ep>(this: This, on_address: Callback<Bytes>) {
            // SAFETY: the terms of the table.
            unsafe { on_address.call(Bytes::new(&(*this.cast::<E>()).address())) }
        }
        unsafe extern "C" fn pair<E: Ep>(this: This, address: Bytes, on_fault: OnFault) {
            // SAFETY: the terms of the table.
            unsafe { on_fault.report((*this.cast::<E>()).pair(address.get())) };
        }
        unsafe extern "C" fn pair_with<E: Ep>(this: This, iface: Bytes, ep: Bytes, fault: OnFault) {
            // SAFETY: the terms of the table.
            unsafe { fault.report((*this.cast::<E>()).pair_with(iface.get(), ep.get())) };
        }
        Self {
            size: size_of::<Self>(),
            send_short: send_short::<E>,
            send_packed: send_packed::<E>,
            send_zcopy: send_zcopy::<E>,
            flush: flush::<E>,
            fence: fence::<E>,
            read: read::<E>,
            write: write::<E>,
            check: check::<E>,
            close: close::<E>,
            get: get::<E>,
            put: put::<E>,
            atomic: atomic::<E>,
            address: address::<E>,
            pair: pair::<E>,
            pair_with: pair_with::<E>,
        }
    }
}
