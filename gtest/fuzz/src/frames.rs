//! The engine's messages, to a worker that has a peer and one operation of each kind under way.
#![allow(unsafe_code)] // The buffers outlive the worker.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use ucp::{Access, AmSend, Context, Delivery, EndpointParams, Options, Sink, Source, Worker};
use zerocopy::IntoBytes;

use crate::script;

const EAGER: u8 = 2;
const HELLO: u8 = 15;
const ROOM: usize = 48;
const GUARD: u8 = 0x5a;

thread_local! {
    static CONTEXTS: [Arc<Context>; 2] = {
        let mut registry = uct::Registry::default();
        registry.add(&script::PLUGIN);
        ["inf", "1k"].map(|limit| crate::context(&registry, &[("MAX_UNEXPECTED", limit)]))
    };
}

fn deliver(worker: &Worker, id: u8, message: Vec<u8>, piece: &[u8]) {
    script::NEXT.set(Some((id, message, piece.to_vec())));
    worker.progress();
}

/// Lets a byte stand for a word: a small number, or the key of one of a slab's first values, with
/// or without the mark of an enclosed send.
fn widen(bytes: &[u8]) -> Vec<u8> {
    let word = |byte: &u8| match u64::from(*byte) {
        small @ ..0xe0 => small,
        key @ ..0xf8 => 1 << 32 | (key & 8) << 28 | key & 7,
        top => u64::MAX << ((top & 7) * 8),
    };
    bytes.iter().map(word).flat_map(u64::to_ne_bytes).collect()
}

pub fn engine_frames(input: &[u8]) {
    let context = CONTEXTS.with(|contexts| contexts[input.len() % 2].clone());
    let worker = Worker::new(&context, Default::default()).unwrap();
    let (address, options) = (worker.address(false), Options::default());
    let mut buffers = [[GUARD; 2 * ROOM]; 7];
    let mut rooms = buffers.iter_mut().map(|buffer| buffer.as_mut_ptr());
    let mut room = || rooms.next().unwrap();

    // The peer's endpoint is named 0, and an active message with a reply hands us our side of it.
    deliver(&worker, HELLO, [[0u64, 1, 0, 0].as_bytes(), &address.pack().unwrap()].concat(), &[]);
    let is_known = Rc::new(Cell::new(false));
    let heard = Rc::clone(&is_known);
    worker.set_am_handler(0, Some(Rc::new(move |_| heard.set(true))));
    deliver(&worker, EAGER, [0u64, 0, 1, 1 << 16].as_bytes().to_vec(), &[]);
    assert!(is_known.get(), "the hello was dropped, and so would be all that names its sender");
    let offer = AmSend { id: 0, header: &[], reply: false, delivery: Delivery::Rendezvous };
    let endpoint = worker.connect(&address, EndpointParams::default()).unwrap();
    // SAFETY: each buffer is used once, and is left alone until the worker has been destroyed.
    let memory = unsafe {
        let memory =
            context.register(room().expose_provenance(), ROOM, Access::all(), None).unwrap();
        let key = endpoint.unpack_key(&memory.pack_key().unwrap()).unwrap();
        let started = [
            worker.tag_receive(0, u64::MAX, Sink::contiguous(room(), ROOM), &options),
            worker.tag_receive(1, 1, Sink::contiguous(room(), ROOM), &options),
            endpoint.tag_send_sync(0, Source::contiguous(room(), ROOM), &options),
            endpoint.am_send(offer, Source::contiguous(room(), ROOM), &options),
            endpoint.get(Sink::contiguous(room(), ROOM), key.address(), &key, &options),
        ];
        assert!(started.iter().all(Result::is_ok));
        memory
    };

    for piece in crate::pieces(input) {
        let [id, manner, bytes @ ..] = piece else { continue };
        let (bytes, payload) = bytes.split_at(bytes.len().saturating_sub(usize::from(manner >> 1)));
        deliver(
            &worker,
            id % 40,
            if manner & 1 == 0 { widen(bytes) } else { bytes.to_vec() },
            payload,
        );
    }
    // SAFETY: as above.
    _ = worker.tag_receive(0, 0, unsafe { Sink::contiguous(room(), ROOM) }, &options);
    worker.progress();
    worker.destroy();
    drop(memory);
    assert!(buffers.iter().all(|buffer| buffer[ROOM..] == [GUARD; ROOM]), "a buffer was overrun");
}
