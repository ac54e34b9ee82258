//! Client and server: only a socket address is known beforehand. The server squares one number.
//!
//! ```text
//! client_server listen 127.0.0.1:4000
//! client_server connect 127.0.0.1:4000
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::sync::mpsc;

use rucx::{Context, Features, Result, Worker};

const PROTOCOL_VERSION: u64 = 1;

fn serve(worker: &Worker, address: SocketAddr) -> Result<()> {
    let (post, requests) = mpsc::channel();
    let listener = worker.listen(address, move |request| match request.client_id() {
        Some(PROTOCOL_VERSION) => _ = post.send(request),
        _ => request.reject(),
    })?;
    println!("listening on {}", listener.address());

    let client = worker.accept(worker.progress_until_some(|| requests.try_recv().ok()))?;
    let question = client.stream_receive_exact(Box::new([0; 4])).wait()?;
    let number = u64::from(u32::from_le_bytes(*question.buffer));
    client.stream_send(Box::new((number * number).to_le_bytes())).wait()?;

    worker.progress_until(|| client.error().is_some());
    println!("the client has left");
    Ok(())
}

fn ask(worker: &Worker, address: SocketAddr) -> Result<()> {
    let server = worker.endpoint().client_id(PROTOCOL_VERSION).dial(address)?;
    server.stream_send(Box::new(12u32.to_le_bytes())).wait()?;
    let answer = server.stream_receive_exact(Box::new([0; 8])).wait()?;
    println!("the square of 12 is {}", u64::from_le_bytes(*answer.buffer));
    server.close().wait()
}

fn main() -> Result<(), Box<dyn Error>> {
    // With the wake-up feature, a worker sleeps while it waits.
    let worker = Context::new(Features::STREAM | Features::WAKEUP)?.worker()?;
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [role, address] if role == "listen" => Ok(serve(&worker, address.parse()?)?),
        [role, address] if role == "connect" => Ok(ask(&worker, address.parse()?)?),
        _ => Err("usage: client_server listen|connect IP:PORT".into()),
    }
}
