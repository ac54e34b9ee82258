//! Memory that only its device can touch.
#![allow(unsafe_code)] // Lends memory that outlives its loans.

use std::rc::Rc;

use ucs::MemoryType;
use uct::{Capabilities, Ep, Loan, Region, Window};

use super::node::{Node, pattern};
use super::peer::{EXPOSED_LENGTH, Peer};
use super::rig::{Need, Rig};
use super::skip;
use super::transfers::start;

crate::cases! {
    device_memory_is_known_by_its_address: Detect;
    staged_bytes_come_back: Staging;
    device_memory_of_another_process: DeviceTransfers, OtherIfaces;
}

/// Device memory that is registered with a rig's domain, if that takes it, and a way in and out.
pub struct OnDevice {
    registration: Option<Region>,
    memory: MemoryType,
    allocation: Region,
    ep: Ep,
    stage: Rc<Node>,
}

impl OnDevice {
    pub fn new(rig: &Rig, memory: MemoryType, content: &[u8]) -> Self {
        let mut others = rig.all();
        let Some(maker) = others.find(|one| one.domain.attr().allocates.has(memory)) else {
            skip(&format!("needs a domain that allocates {memory} memory"));
        };
        let stage = if rig.offers(Need::Staging) { rig.node() } else { maker.node() };
        let allocation = maker.domain.allocate_as(content.len(), memory).unwrap();
        // SAFETY: the registration is dropped before the allocation.
        let window = unsafe { Window::new(allocation.info().address, content.len()) };
        let registers = rig.domain.attr().registers.has(memory);
        let registration = registers.then(|| rig.domain.register_as(&window, memory).unwrap());
        let made = Self { registration, memory, allocation, ep: stage.connect(&stage, 0), stage };
        made.overwrite(content);
        made
    }

    pub fn address(&self) -> u64 {
        self.allocation.info().address as u64
    }

    pub fn key(&self) -> &[u8] {
        self.registration.as_ref().expect("a domain with keys").key().as_bytes()
    }

    fn loan(&self, length: usize) -> Loan {
        // SAFETY: each case flushes before it uses or drops the memory.
        unsafe {
            let loan = Loan::from_raw(self.allocation.info().address, length, self.memory);
            self.registration.as_ref().map_or(loan, |region| loan.registered(region))
        }
    }

    fn copies_at_once(&self) -> bool {
        self.stage.iface.attr().capabilities.contains(Capabilities::REMOTE_COPY)
    }

    fn overwrite(&self, content: &[u8]) {
        if self.copies_at_once() {
            return self.ep.write(content, self.address(), &[]).unwrap();
        }
        // SAFETY: the flush ends the loan.
        let _ =
            start(&self.stage, || self.ep.put(unsafe { Loan::new(content) }, self.address(), &[]));
        self.stage.finish(&self.ep, &[&self.stage]);
    }

    pub fn content(&self, length: usize) -> Vec<u8> {
        let mut content = vec![0; length];
        if self.copies_at_once() {
            self.ep.read(&mut content, self.address(), &[]).unwrap();
            return content;
        }
        let address = content.as_mut_ptr().expose_provenance();
        // SAFETY: the flush ends the loan.
        let loan = unsafe { Loan::from_raw(address, length, MemoryType::Host) };
        let _ = start(&self.stage, || self.ep.get(loan, self.address(), &[]));
        self.stage.finish(&self.ep, &[&self.stage]);
        content
    }
}

fn device_types(types: ucs::MemoryTypes) -> impl Iterator<Item = MemoryType> {
    MemoryType::ALL.into_iter().filter(move |&one| one != MemoryType::Host && types.has(one))
}

fn device_memory_is_known_by_its_address(rig: &Rig) {
    assert_eq!(rig.domain.detect(pattern(0, 1).as_ptr().addr()), None);
    for memory in device_types(rig.domain.attr().detects) {
        let ids = [0, 1].map(|_| {
            let buffer = OnDevice::new(rig, memory, pattern(0, 5000));
            let found = rig.domain.detect(buffer.address() as usize + 4999).expect("a detection");
            assert_eq!((found.memory, found.start as u64), (memory, buffer.address()));
            assert!(found.length >= 5000);
            found.id
        });
        assert_ne!(ids[0], ids[1], "a later allocation has the id of a freed one");
    }
}

fn staged_bytes_come_back(rig: &Rig) {
    for memory in device_types(rig.attr().memory) {
        for size in [1, 7, 4096, 100_001, 3 << 20] {
            let buffer = OnDevice::new(rig, memory, pattern(1, size));
            buffer.overwrite(pattern(2, size / 2 + 1));
            let expected = [pattern(2, size / 2 + 1), &pattern(1, size)[size / 2 + 1..]].concat();
            assert!(buffer.content(size) == expected, "{size} bytes of {memory} memory");
        }
    }
}

fn device_memory_of_another_process(rig: &Rig) {
    let node = rig.node();
    let [sink, source] =
        [0, 2].map(|seed| OnDevice::new(rig, MemoryType::Cuda, pattern(seed, EXPOSED_LENGTH)));
    let mut peer = Peer::start(rig, "expose device memory", &node);
    let (ep, key, address) = (peer.connect(&node, 0), peer.hear(), peer.hear_number());
    let _ = start(&node, || ep.get(sink.loan(EXPOSED_LENGTH), address, &key));
    node.finish(&ep, &[&node]);
    assert!(sink.content(EXPOSED_LENGTH) == pattern(1, EXPOSED_LENGTH));
    let _ = start(&node, || ep.put(source.loan(EXPOSED_LENGTH), address, &key));
    node.finish(&ep, &[&node]);
    peer.tell(&[]);
    peer.join();
}
