//! Regions, keys, and access to a peer's memory.
#![allow(unsafe_code)] // Makes windows on memory that outlives them.

use ucs::MemoryType;
use uct::{Loan, Region, Window};

use super::node::pattern;
use super::peer::{EXPOSED_LENGTH, Peer};
use super::rig::{Need, Rig};

crate::cases! {
    allocated_memory_is_zeroed_and_separate: Allocate;
    an_absurd_allocation_is_an_error: Allocate;
    attached_memory_is_the_owners: Attach;
    attaching_another_process: Attach, OtherIfaces;
    a_stale_or_damaged_key_attaches_nothing: Attach;
    reads_and_writes_of_many_sizes: RemoteCopy, Register;
    copying_with_another_process: RemoteCopy, Register, OtherIfaces;
    an_access_outside_the_region_changes_nothing: RemoteCopy, Register;
    a_stale_or_damaged_key_copies_nothing: RemoteCopy, Register;
}

/// Memory with a key: registered if the domain can do that, and otherwise allocated.
pub struct Exposed {
    region: Region,
    window: Window,
}

impl Exposed {
    pub fn new(rig: &Rig, content: &[u8]) -> Self {
        let region = if rig.offers(Need::Register) {
            let memory = vec![0u8; content.len()].leak();
            // SAFETY: the memory is never freed.
            rig.domain.register(&unsafe {
                Window::new(memory.as_mut_ptr().expose_provenance(), memory.len())
            })
        } else {
            rig.domain.allocate(content.len())
        };
        let exposed = Self::of(region.unwrap());
        assert!(exposed.key().len() <= rig.domain.attr().key_length);
        exposed.overwrite(content);
        exposed
    }

    fn of(region: Region) -> Self {
        // SAFETY: the window is dropped with its region, and registered memory is never freed.
        Self { window: unsafe { region.window() }, region }
    }

    pub fn key(&self) -> &[u8] {
        self.region.key().as_bytes()
    }

    pub fn address(&self) -> u64 {
        self.region.info().owner_address
    }

    pub fn content(&self) -> Vec<u8> {
        let mut content = vec![0; self.window.length()];
        self.window.get(self.address(), &mut content).unwrap();
        content
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    /// The key of a second registration, which has ended.
    pub fn second_key(&self, rig: &Rig) -> Vec<u8> {
        rig.domain.register(&self.window).unwrap().key().as_bytes().to_vec()
    }

    /// All of the memory. The case must end the loan before it drops this.
    pub fn loan(&self) -> Loan {
        let (address, length) = (self.window.address(), self.window.length());
        // SAFETY: the memory is otherwise only copied, through the window.
        unsafe { Loan::from_raw(address, length, MemoryType::Host).registered(&self.region) }
    }

    pub fn overwrite(&self, content: &[u8]) {
        self.window.put(self.address(), content).unwrap();
    }
}

/// Bytes that were never a key or an address, made from ones that are.
pub fn damaged(bytes: &[u8]) -> Vec<Vec<u8>> {
    let cut = (0..bytes.len()).map(|length| bytes[..length].to_vec());
    let filled = [0, 0xff].map(|byte| vec![byte; bytes.len()]);
    cut.chain(filled).chain((0..20).map(|seed| pattern(seed, bytes.len()).to_vec())).collect()
}

fn allocated_memory_is_zeroed_and_separate(rig: &Rig) {
    let lengths = [1, 4095, 4096, 4097, 3 << 20];
    let all = lengths.map(|length| Exposed::of(rig.domain.allocate(length).unwrap()));
    for (one, length) in all.iter().zip(lengths) {
        assert!(one.content()[..length] == vec![0; length]);
        one.overwrite(pattern(length as u64, length));
    }
    for (one, length) in all.iter().zip(lengths) {
        assert!(one.content()[..length] == *pattern(length as u64, length));
    }
}

fn an_absurd_allocation_is_an_error(rig: &Rig) {
    for length in [1 << 60, usize::MAX] {
        assert!(rig.domain.allocate(length).is_err());
    }
}

fn attached_memory_is_the_owners(rig: &Rig) {
    let owned = Exposed::new(rig, pattern(1, 10_000));
    for seed in 1..4 {
        let attached = Exposed::of(rig.domain.attach(owned.key()).unwrap());
        assert_eq!(attached.address(), owned.address());
        assert!(attached.content() == pattern(seed, 10_000));
        attached.overwrite(pattern(seed + 1, 10_000));
        assert!(owned.content() == pattern(seed + 1, 10_000));
    }
}

fn attaching_another_process(rig: &Rig) {
    let node = rig.node();
    let mut peer = Peer::start(rig, "expose", &node);
    let _ep = peer.connect(&node, 0);
    let attached = Exposed::of(rig.domain.attach(&peer.hear()).unwrap());
    assert_eq!(attached.address(), peer.hear_number());
    assert!(attached.content() == pattern(1, EXPOSED_LENGTH));
    attached.overwrite(pattern(2, EXPOSED_LENGTH));
    peer.tell(&[]);
    peer.join();
    if rig.domain.attr().shares_segments() {
        assert!(attached.content() == pattern(2, EXPOSED_LENGTH), "a segment outlives its owner");
    }
}

fn a_stale_or_damaged_key_attaches_nothing(rig: &Rig) {
    let stale = Exposed::new(rig, &[1; 100]).key().to_vec();
    // Likely to get the same descriptor, slot or address.
    let successor = Exposed::new(rig, &[2; 100]);
    for key in damaged(successor.key()).iter().chain([&stale]) {
        assert!(rig.domain.attach(key).is_err(), "attached {key:?}");
    }
}

fn reads_and_writes_of_many_sizes(rig: &Rig) {
    const LENGTH: usize = 3 << 20;
    let ((from, to), exposed) = (rig.pair(), Exposed::new(rig, pattern(0, LENGTH)));
    let (ep, mut model) = (from.connect(&to, 0), pattern(0, LENGTH).to_vec());
    for (seed, length) in (1..).zip((0..70).chain([4095, 4096, 4097, 1 << 20, LENGTH])) {
        let offset = (seed as usize * 4099).min(LENGTH - length);
        let (address, mut read) = (exposed.address() + offset as u64, vec![0; length]);
        ep.read(&mut read, address, exposed.key()).unwrap();
        assert!(read == model[offset..][..length]);
        ep.write(pattern(seed, length), address, exposed.key()).unwrap();
        ep.fence();
        model[offset..][..length].copy_from_slice(pattern(seed, length));
        assert!(exposed.content() == model);
    }
}

fn copying_with_another_process(rig: &Rig) {
    let node = rig.node();
    let mut peer = Peer::start(rig, "expose", &node);
    let (ep, key, address) = (peer.connect(&node, 0), peer.hear(), peer.hear_number());
    let mut read = vec![0; EXPOSED_LENGTH];
    ep.read(&mut read, address, &key).unwrap();
    assert!(read == pattern(1, EXPOSED_LENGTH));
    ep.write(pattern(2, EXPOSED_LENGTH), address, &key).unwrap();
    peer.tell(&[]);
    peer.join();
    assert!(ep.read(&mut read, address, &key).is_err(), "read from a process that is gone");
}

fn an_access_outside_the_region_changes_nothing(rig: &Rig) {
    let ((from, to), exposed) = (rig.pair(), Exposed::new(rig, &[7; 100]));
    let (ep, start) = (from.connect(&to, 0), exposed.address());
    for (address, length) in [(start - 1, 2), (start + 99, 2), (start, 101), (0, 1), (!0, 2)] {
        let mut buffer = vec![0; length];
        assert!(ep.write(&buffer, address, exposed.key()).is_err());
        assert!(ep.read(&mut buffer, address, exposed.key()).is_err());
        assert_eq!(buffer, vec![0; length]);
    }
    assert_eq!(exposed.content(), [7; 100]);
}

fn a_stale_or_damaged_key_copies_nothing(rig: &Rig) {
    let ((from, to), exposed) = (rig.pair(), Exposed::new(rig, &[7; 100]));
    let stale = exposed.second_key(rig);
    let _successor = rig.domain.register(&exposed.window).unwrap();
    let ep = from.connect(&to, 0);
    for key in damaged(exposed.key()).iter().chain([&stale]) {
        assert!(ep.write(&[0; 8], exposed.address(), key).is_err(), "wrote with {key:?}");
        assert!(ep.read(&mut [0; 8], exposed.address(), key).is_err(), "read with {key:?}");
    }
    assert_eq!(exposed.content(), [7; 100]);
}
