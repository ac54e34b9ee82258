//! Active messages: each runs a handler. A large payload waits at its sender until it is asked for.

use std::sync::mpsc;

use rucx::{Address, Am, Context, Features, Operation, Payload, Receiving, Result};

const PARCEL: u16 = 1;

enum Parcel {
    Whole(Vec<u8>),
    Coming(Operation<Receiving<Vec<u8>>>),
}

fn send_both(context: &Context, address: &Address) -> Result<()> {
    let worker = context.worker()?;
    let endpoint = worker.connect(address)?;
    endpoint.am_send(Am::new(PARCEL).header(b"small"), vec![b's'; 100]).wait()?;
    endpoint.am_send(Am::new(PARCEL).header(b"large"), vec![b'l'; 4 << 20]).wait()?;
    endpoint.close().wait()
}

fn main() -> Result<()> {
    let context = Context::new(Features::AM)?;
    let worker = context.worker()?;
    let address = worker.address();
    let sender = std::thread::spawn(move || send_both(&context, &address));

    // A handler must not wait, so this one passes on what it has, or the receive that it started.
    let (post, parcels) = mpsc::channel();
    worker.set_am_handler(PARCEL, move |message| {
        let parcel = match message.payload {
            Payload::Here(bytes) => Parcel::Whole(bytes.to_vec()),
            Payload::Offered(offer) => {
                let buffer = vec![0; offer.length()];
                Parcel::Coming(offer.receive(buffer))
            }
        };
        _ = post.send((String::from_utf8_lossy(message.header).into_owned(), parcel));
    });
    for _ in 0..2 {
        let (name, parcel) = worker.progress_until_some(|| parcels.try_recv().ok());
        let bytes = match parcel {
            Parcel::Whole(bytes) => bytes,
            Parcel::Coming(receive) => receive.wait()?.buffer,
        };
        let last = bytes.last().map_or(' ', |&byte| byte.into());
        println!("{name}: {} bytes, ending in {last:?}", bytes.len());
    }
    sender.join().expect("the sender does not panic")
}
