//! Tagged messages: the receiver picks them by tag, in any order, and can ask for a length first.

use rucx::{Address, Context, Features, Result};

const GREETING: u64 = 1;
const NUMBER: u64 = 2;

/// Another process would do the same, with the address from a file, a socket or a launcher.
fn send_both(context: &Context, packed_address: &[u8]) -> Result<()> {
    let worker = context.worker()?;
    let endpoint = worker.connect(&Address::parse(packed_address)?)?;
    let first = endpoint.tag_send(GREETING, "hello from another worker");
    let second = endpoint.tag_send(NUMBER, Box::new(42u32.to_le_bytes()));
    first.wait()?;
    second.wait()?;
    endpoint.close().wait()
}

fn main() -> Result<()> {
    let context = Context::new(Features::TAG)?;
    let worker = context.worker()?;
    let address = worker.address().pack()?;
    let sender = std::thread::spawn(move || send_both(&context, &address));

    let number = u32::from_le_bytes(*worker.tag_receive(NUMBER, Box::new([0; 4])).wait()?.buffer);
    let message = worker.progress_until_some(|| worker.tag_claim(GREETING));
    let buffer = vec![0; message.info().length];
    let greeting = message.receive(buffer).wait()?;
    println!("received {number}, then {:?}", String::from_utf8_lossy(greeting.bytes()));
    sender.join().expect("the sender does not panic")
}
