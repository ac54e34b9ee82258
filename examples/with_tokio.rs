//! Operations as futures, on tokio. Between messages the thread sleeps, and uses no processor time.

use std::thread;
use std::time::Duration;

use rucx::{Address, Context, Features, Worker};
use tokio::time::timeout;

const NEWS: u64 = 1;
const HEADLINES: [&str; 3] = ["one", "two", "three"];

fn send_slowly(context: &Context, address: &Address) -> rucx::Result<()> {
    let worker = context.worker()?;
    let endpoint = worker.connect(address)?;
    for headline in HEADLINES {
        thread::sleep(Duration::from_millis(100));
        endpoint.tag_send(NEWS, headline).wait()?;
    }
    endpoint.close().wait()
}

async fn listen(worker: &Worker) -> rucx::Result<()> {
    let mut buffer = vec![0; 64];
    for _ in HEADLINES {
        let received = worker.tag_receive(NEWS, buffer).await?;
        println!("news: {}", String::from_utf8_lossy(received.bytes()));
        buffer = received.buffer;
    }
    // Dropping a future is safe: this one's receive is cancelled, and its buffer freed.
    if timeout(Duration::from_millis(50), worker.tag_receive(NEWS, buffer)).await.is_err() {
        println!("no more news");
    }
    Ok(())
}

// A worker stays on its thread. More tasks can share it by `Rc`, on a `LocalSet`.
#[tokio::main(flavor = "current_thread")]
async fn main() -> rucx::Result<()> {
    let context = Context::new(Features::TAG | Features::WAKEUP)?;
    let worker = context.worker()?;
    let address = worker.address();
    let sender = thread::spawn(move || send_slowly(&context, &address));

    worker.drive_on_tokio(listen(&worker)).await??;
    sender.join().expect("the sender does not panic")
}
