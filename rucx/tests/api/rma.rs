use rucx::{Access, Atomic, Endpoint, Memory, RemoteKey, Status, Worker};

use crate::pair::{LARGE, Pair, Route, SIZES, finish, pattern};

on_each_route! {
    puts_and_gets_move_every_size,
    atomics_of_both_widths_give_the_old_value,
    a_fence_orders_a_get_before_a_put,
    an_access_that_the_key_forbids_changes_nothing,
    a_key_that_outlives_its_memory_reaches_no_other,
    a_key_unpacked_after_its_memory_has_gone_gets_an_error,
}

fn expose(pair: &Pair, length: usize, access: Access) -> (Memory, RemoteKey) {
    let memory = pair.b.context().allocate(length, access).unwrap();
    let key = pair.to_b.unpack_key(&memory.pack_key().unwrap()).unwrap();
    (memory, key)
}

fn contents(memory: &Memory) -> Vec<u8> {
    let mut bytes = vec![1; memory.length()];
    memory.read(0, &mut bytes).unwrap();
    bytes
}

fn puts_and_gets_move_every_size(route: Route) {
    let pair = Pair::new(route);
    for size in SIZES {
        let (memory, key) = expose(&pair, size + 3, Access::all());
        pair.finish(pair.to_b.put(&key, 3, pattern(size))).unwrap();
        pair.finish(pair.a.flush()).unwrap();
        assert!(contents(&memory) == [vec![0; 3], pattern(size)].concat());

        memory.write(0, &pattern(size + 3)).unwrap();
        let got = pair.finish(pair.to_b.get(&key, 3, vec![0; size])).unwrap();
        assert!(got.bytes() == &pattern(size + 3)[3..]);
    }
    let (_memory, key) = expose(&pair, 4, Access::all());
    let (mut room, is_mapped) = ([0; 4], route == Route::SharedMemory);
    assert_eq!(pair.to_b.try_put(&key, 0, b"lent"), Ok(true));
    assert_eq!(pair.to_b.try_get(&key, 0, &mut room), Ok(is_mapped));
    assert_eq!(&room == b"lent", is_mapped);
}

fn atomics_of_both_widths_give_the_old_value(route: Route) {
    let pair = Pair::new(route);
    let (memory, key) = expose(&pair, 16, Access::all());
    let steps = [
        (Atomic::Add(12 << 32), 0u64),
        (Atomic::And(6 << 32), 12 << 32),
        (Atomic::Or(1), 4 << 32),
        (Atomic::Xor(4 << 32), 4 << 32 | 1),
        (Atomic::CompareSwap { expected: 2, new: 8 }, 1),
        (Atomic::CompareSwap { expected: 1, new: 9 }, 1),
        (Atomic::Swap(7), 9),
    ];
    for (atomic, old) in steps {
        assert_eq!(pair.finish(pair.to_b.fetch(&key, 0, atomic)), Ok(old));
    }
    pair.finish(pair.to_b.atomic(&key, 8, Atomic::Add(u32::MAX))).unwrap();
    pair.finish(pair.to_b.flush()).unwrap();
    assert_eq!(pair.finish(pair.to_b.fetch(&key, 8, Atomic::Add(3))), Ok(u32::MAX));
    assert_eq!([8, 12].map(|at| memory.fetch(at, Atomic::Add(0u32))), [Ok(2), Ok(0)]);
}

fn a_fence_orders_a_get_before_a_put(route: Route) {
    let pair = Pair::new(route);
    let (memory, key) = expose(&pair, LARGE, Access::all());
    memory.write(0, &pattern(LARGE)).unwrap();
    let get = pair.to_b.get(&key, 0, vec![0; LARGE]);
    pair.a.fence();
    pair.finish(pair.to_b.put(&key, LARGE - 4, "late")).unwrap();
    assert!(pair.finish(get).unwrap().buffer == pattern(LARGE));
}

fn an_access_that_the_key_forbids_changes_nothing(route: Route) {
    let pair = Pair::new(route);
    let (memory, key) = expose(&pair, 16, Access::all());
    for offset in [13, 17, usize::MAX] {
        let failure = pair.to_b.put(&key, offset, "four").wait().unwrap_err();
        assert_eq!((failure.error.status(), failure.buffer), (Status::INVALID_ADDR, "four"));
        assert_eq!(memory.write(offset, b"four").unwrap_err().status(), Status::INVALID_ADDR);
    }
    assert!(pair.to_b.fetch(&key, 4, Atomic::Add(1u64)).wait().is_err());
    let (read_only, key) = expose(&pair, 16, Access::READ);
    assert!(pair.to_b.put(&key, 0, "four").wait().is_err());
    pair.finish(pair.to_b.flush()).unwrap();
    assert_eq!([contents(&memory), contents(&read_only)], [[0; 16]; 2]);

    let mut corrupt = memory.pack_key().unwrap();
    *corrupt.last_mut().unwrap() ^= 1;
    assert!(pair.to_b.unpack_key(&corrupt).unwrap_err().cause().contains("remote key"));
}

/// Puts through a key whose memory has gone, and returns what the flush says.
fn put_after_free(workers: &[&Worker], owner: &Worker, endpoint: &Endpoint) -> rucx::Result<()> {
    let memory = owner.context().allocate(LARGE, Access::all()).unwrap();
    let key = endpoint.unpack_key(&memory.pack_key().unwrap()).unwrap();
    drop(memory);
    // The kernel is likely to give one of these the same address.
    let heirs = [(); 4].map(|()| owner.context().allocate(LARGE, Access::all()).unwrap());
    finish(workers, endpoint.put(&key, 0, vec![0xff; LARGE])).unwrap();
    let flushed = finish(workers, endpoint.flush());
    assert!(heirs.iter().all(|heir| contents(heir) == vec![0; LARGE]));
    flushed
}

fn a_key_that_outlives_its_memory_reaches_no_other(route: Route) {
    let pair = Pair::new(route);
    let flushed = put_after_free(&[&pair.a, &pair.b], &pair.b, &pair.to_b);
    assert_eq!(flushed.is_ok(), route == Route::SharedMemory);
}

#[test]
fn a_key_to_a_workers_own_freed_memory_gets_an_error() {
    let worker = Route::Loopback.context().worker().unwrap();
    let flushed = put_after_free(&[&worker], &worker, &worker.connect(&worker.address()).unwrap());
    assert_eq!(flushed.unwrap_err().status(), Status::INVALID_PARAM);
}

fn a_key_unpacked_after_its_memory_has_gone_gets_an_error(route: Route) {
    let pair = Pair::new(route);
    let packed = pair.b.context().allocate(LARGE, Access::all()).unwrap().pack_key().unwrap();
    let _heir = pair.b.context().allocate(LARGE, Access::all()).unwrap();
    let key = pair.to_b.unpack_key(&packed).unwrap();
    let failure = pair.finish(pair.to_b.get(&key, 0, vec![1; LARGE])).unwrap_err();
    assert!(failure.error.status() == Status::INVALID_PARAM && failure.buffer == vec![1; LARGE]);
}
