//! Remote memory access: a visitor reads, writes and counts in memory that its owner has exposed.

use rucx::{Access, Address, Atomic, Context, Features, Result};

/// The memory holds a count of visits, and then a note.
const VISITS: usize = 0;
const NOTE: usize = 8;
const NOTE_LENGTH: usize = 7;

fn visit(context: &Context, address: &Address, packed_key: &[u8]) -> Result<()> {
    let worker = context.worker()?;
    let endpoint = worker.connect(address)?;
    let key = endpoint.unpack_key(packed_key)?;

    let visits = endpoint.fetch(&key, VISITS, Atomic::Add(1u64)).wait()?;
    let note = endpoint.get(&key, NOTE, vec![0; NOTE_LENGTH]).wait()?;
    println!("the visitor found {visits} visits and {:?}", String::from_utf8_lossy(note.bytes()));

    endpoint.put(&key, NOTE, "goodbye").wait()?;
    // Only a flush, or a close, says that a put has arrived.
    endpoint.close().wait()
}

fn main() -> Result<()> {
    let context = Context::new(Features::RMA | Features::AMO64)?;
    let worker = context.worker()?;
    let memory = context.allocate(NOTE + NOTE_LENGTH, Access::READ | Access::WRITE)?;
    memory.write(VISITS, &41u64.to_ne_bytes())?;
    memory.write(NOTE, b"welcome")?;

    let (address, key) = (worker.address(), memory.pack_key()?);
    let visitor = std::thread::spawn(move || visit(&context, &address, &key));
    // Over TCP, it is the owner's worker that carries out each access.
    while !visitor.is_finished() {
        worker.progress();
    }
    visitor.join().expect("the visitor does not panic")?;

    let (visits, mut note) = (memory.fetch(VISITS, Atomic::Add(0u64))?, [0; NOTE_LENGTH]);
    memory.read(NOTE, &mut note)?;
    println!("the owner sees {visits} visits and {:?}", String::from_utf8_lossy(&note));
    Ok(())
}
