//! Worker addresses and remote keys, down to the transports' own parts of them. They name files,
//! sockets and processes, so these two belong under `gtest/private-host`.

use std::rc::Rc;

use ucp::{
    Access, Address, CloseMode, Endpoint, EndpointParams, Memory, Options, RemoteKey, Worker,
};
use ucs::sealed::Format;

struct Pair {
    workers: [Rc<Worker>; 2],
    endpoint: Rc<Endpoint>,
    memory: Memory,
}

thread_local! {
    static PAIR: &'static Pair = {
        let mut registry = uct::Registry::default();
        [&uct_self::PLUGIN, &uct_shm::PLUGIN, &uct_cma::PLUGIN].into_iter().for_each(|plugin| registry.add(plugin));
        let context = crate::context(&registry, &[]);
        let workers = [(); 2].map(|()| Worker::new(&context, Default::default()).unwrap());
        let endpoint = workers[0].connect(&workers[1].address(false), EndpointParams::default());
        let memory = context.allocate(4096, Access::all()).unwrap();
        Box::leak(Box::new(Pair { workers, endpoint: endpoint.unwrap(), memory }))
    };
}

/// A good blob with `input` laid over its body, and sealed again so that it gets past the checksum.
/// The first byte says how much of the body is cut off.
fn damaged(format: &Format, good: &[u8], input: &[u8]) -> Vec<u8> {
    let mut body = format.open(good).unwrap().to_vec();
    let (cut, flips) = input.split_first().map_or((0, input), |(cut, flips)| (*cut, flips));
    body.resize(body.len().max(flips.len()), 0);
    body.iter_mut().zip(flips).for_each(|(byte, flip)| *byte ^= flip);
    format.seal(&body[..body.len().saturating_sub(cut.into())]).unwrap_or_default()
}

pub fn address(input: &[u8]) {
    let [worker, peer] = &PAIR.with(|pair| *pair).workers;
    let good = peer.address(false).pack().unwrap();
    for packed in [input, &damaged(&Address::FORMAT, &good, input)] {
        let Ok(address) = Address::parse(packed) else { continue };
        assert_eq!(
            Address::parse(&address.pack().unwrap()).unwrap().worker_id(),
            address.worker_id()
        );
        if let Ok(endpoint) = worker.connect(&address, EndpointParams::default()) {
            assert!(!endpoint.resources().is_empty());
            _ = endpoint.close(CloseMode::Force, &Options::default()).unwrap();
        }
        worker.progress();
    }
}

pub fn key(input: &[u8]) {
    let Pair { endpoint, memory, .. } = PAIR.with(|pair| *pair);
    for packed in [input, &damaged(&RemoteKey::FORMAT, &memory.pack_key().unwrap(), input)] {
        drop(endpoint.worker().context().import(packed));
        let Ok(key) = endpoint.unpack_key(packed) else { continue };
        let last = key.address().wrapping_add(key.length() as u64).wrapping_sub(1);
        assert!(key.pointer(last.wrapping_add(1)).is_err());
        for place in [key.address(), last].into_iter().filter_map(|at| key.pointer(at).ok()) {
            #[allow(unsafe_code)]
            // SAFETY: that a key gives out only pointers to mapped memory is what is being tested.
            std::hint::black_box(unsafe { place.read_volatile() });
        }
    }
}
