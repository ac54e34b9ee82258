//! Once its buffers have grown, the transport allocates nothing. Uses loopback only.
#![allow(unsafe_code)] // Lends a static payload.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ucs::config::Config;
use uct::{Events, Handler, IfaceParams, Loan, Registry, Sent};

static PAYLOAD: [u8; 1 << 20] = [0; 1 << 20];

/// Counts the bytes that are still to arrive.
#[derive(Default)]
struct Due(Cell<usize>);

impl Handler for Due {
    fn message(&self, _: u8, bytes: &[u8]) {
        self.0.update(|due| due - bytes.len());
    }

    fn piece(&self, id: u8, _: &[u8], _: usize, bytes: &[u8]) {
        self.message(id, bytes);
    }

    fn flushed(&self, _: u64) {}

    fn failed(&self, _: u64, error: ucs::Error) {
        panic!("{error}");
    }
}

#[test]
fn sending_and_receiving_allocate_nothing() {
    let mut registry = Registry::default();
    registry.add(&uct_tcp::PLUGIN);
    let domain = &registry.components()[0].open(&Config::default()).unwrap()[0];
    let loopback = domain.resources()[0];
    assert_eq!(loopback.device.as_str(), "lo");
    let ifaces = [(); 2].map(|()| domain.open_iface(&loopback, &IfaceParams::default()).unwrap());
    let (ep, due) = (ifaces[0].connect(&ifaces[1].address(), 0).unwrap(), Due::default());

    let deadline = Instant::now() + Duration::from_secs(60);
    let until = |is_done: &dyn Fn() -> bool| {
        while !is_done() {
            assert!(Instant::now() < deadline);
            ifaces.iter().for_each(|iface| _ = iface.progress(&Events::new(&due)));
        }
    };
    let burst = |count: usize, bytes: usize, send: &dyn Fn() -> Sent| {
        due.0.set(count * bytes);
        for _ in 0..count {
            until(&|| send() != Sent::Full);
            let _ = ep.flush();
        }
        until(&|| due.0.get() == 0);
    };
    let round = || {
        burst(1, 16, &|| ep.send_short(0, 0, &[0; 8]));
        burst(64, 16, &|| ep.send_short(0, 0, &[0; 8]));
        burst(16, 60_000, &|| ep.send_packed(0, 60_000, |room| room.len()));
        // SAFETY: the payload is static.
        burst(8, PAYLOAD.len(), &|| ep.send_zcopy(0, &[], unsafe { Loan::new(&PAYLOAD) }));
    };
    let allocations_of_a_round = || allocation_counter::measure(round).count_total;

    assert!(allocations_of_a_round() > 0, "allocations are not being counted");
    // Timing decides in which round a buffer reaches its full size, but each does so only once.
    let rounds_that_allocate = (0..50).filter(|_| allocations_of_a_round() > 0).count();
    assert!(rounds_that_allocate <= 10, "{rounds_that_allocate} of 50 rounds allocated");
}
