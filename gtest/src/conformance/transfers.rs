//! Gets, puts and atomics that a device carries out.
#![allow(unsafe_code)] // Lends memory that outlives its loans.

use std::time::Duration;

use ucs::Result;
use uct::{Atomic, AtomicOp, Ep, Loan, Sent, Width, Window};

use super::memory::{Exposed, damaged};
use super::node::{Node, idle, pattern, until};
use super::peer::{EXPOSED_LENGTH, Peer};
use super::rig::Rig;

crate::cases! {
    gets_and_puts_of_many_sizes: Transfers;
    small_transfers_need_no_registration: Transfers;
    a_put_that_is_done_has_ended_its_loan: Transfers;
    one_flush_ends_more_transfers_than_fit: Transfers;
    a_fence_orders_transfers: Transfers;
    read_only_memory_can_be_put: Transfers;
    transfers_need_no_help_from_the_owner: Transfers, OtherIfaces;
    dropping_an_endpoint_ends_its_gets: Transfers;
    a_bad_transfer_changes_nothing: Transfers;
    atomics_do_what_the_cpu_would: Transfers, Atomics;
    atomics_of_many_endpoints_lose_nothing: Transfers, Atomics;
}

/// Makes progress until a transfer is accepted.
#[track_caller]
pub fn start(node: &Node, mut attempt: impl FnMut() -> Result<Sent>) -> Sent {
    let mut sent = Sent::Full;
    until(&[node], || {
        sent = attempt().unwrap();
        sent != Sent::Full
    });
    sent
}

/// A loan of memory that has no registration, and is never freed.
fn unregistered(content: &[u8]) -> Loan {
    let memory = content.to_vec().leak();
    // SAFETY: nothing else has the memory.
    unsafe { Loan::from_raw(memory.as_mut_ptr().expose_provenance(), memory.len(), <_>::default()) }
}

/// What an ended loan of [`unregistered`] memory holds.
fn content(loan: Loan) -> Vec<u8> {
    // SAFETY: the memory is never freed, and the device is done with it.
    unsafe { loan.bytes() }.to_vec()
}

fn gets_and_puts_of_many_sizes(rig: &Rig) {
    let ((from, to), length) = (rig.pair(), rig.attr().max_transfer.min(3 << 20));
    let (remote, local) =
        (Exposed::new(rig, pattern(0, length)), Exposed::new(rig, pattern(1, length)));
    let ep = from.connect(&to, 0);
    let (mut remote_model, mut local_model) = (remote.content(), local.content());
    let sizes = (0..300).chain([1023, 1024, 1025, 4095, 4096, 4097, 1 << 20, length]);
    for (turn, size) in sizes.filter(|&size| size <= length).enumerate() {
        let [here, there, next] = [4099, 8209, 12289].map(|step| (turn * step).min(length - size));
        let loan = local.loan().part(here..here + size);
        let _ = start(&from, || ep.get(loan, remote.address() + there as u64, remote.key()));
        from.finish(&ep, &[&from]);
        local_model[here..][..size].copy_from_slice(&remote_model[there..][..size]);
        let _ = start(&from, || ep.put(loan, remote.address() + next as u64, remote.key()));
        from.finish(&ep, &[&from]);
        remote_model[next..][..size].copy_from_slice(&local_model[here..][..size]);
        // A larger transfer would hide what a smaller one did wrong.
        if size > 299 || turn % 100 == 99 {
            assert!(local.content() == local_model, "a get of up to {size} bytes");
            assert!(remote.content() == remote_model, "a put of up to {size} bytes");
        }
    }
}

fn small_transfers_need_no_registration(rig: &Rig) {
    let ((from, to), limit) = (rig.pair(), rig.attr().max_unregistered.min(1 << 20));
    assert!(limit >= 8);
    let (ep, remote) = (from.connect(&to, 0), Exposed::new(rig, &vec![0; limit]));
    for size in (1..200).chain([limit - 1, limit]).filter(|&size| size <= limit) {
        let (source, sink) = (pattern(size as u64, size), unregistered(&vec![0; size]));
        let source_loan = unregistered(source);
        let _ = start(&from, || ep.put(source_loan, remote.address(), remote.key()));
        from.finish(&ep, &[&from]);
        assert!(remote.content()[..size] == *source, "a put of {size} bytes");
        let _ = start(&from, || ep.get(sink, remote.address(), remote.key()));
        from.finish(&ep, &[&from]);
        assert!(content(sink) == source, "a get of {size} bytes");
    }
}

fn a_put_that_is_done_has_ended_its_loan(rig: &Rig) {
    const SIZE: usize = 8;
    let ((from, to), expected) = (rig.pair(), pattern(3, 1000 * SIZE));
    let (ep, remote) = (from.connect(&to, 0), Exposed::new(rig, &vec![0; expected.len()]));
    for (part, address) in expected.chunks(SIZE).zip((remote.address()..).step_by(SIZE)) {
        let mut loan = unregistered(part);
        if start(&from, || ep.put(loan, address, remote.key())) == Sent::Done {
            // SAFETY: the loan is over, so the memory is ours again.
            unsafe { loan.bytes_mut() }.fill(0);
        }
    }
    from.finish(&ep, &[&from]);
    assert!(remote.content() == expected);
}

fn one_flush_ends_more_transfers_than_fit(rig: &Rig) {
    const SIZE: usize = 100;
    let ((from, to), expected) = (rig.pair(), pattern(4, 3000 * SIZE));
    let zeros = || Exposed::new(rig, &vec![0; expected.len()]);
    let (source, remote, sink) = (Exposed::new(rig, expected), zeros(), zeros());
    let ep = from.connect(&to, 0);
    for (local, transfer) in [(&source, Ep::put as Transfer), (&sink, Ep::get)] {
        for offset in (0..expected.len()).step_by(SIZE) {
            let (loan, address) =
                (local.loan().part(offset..offset + SIZE), remote.address() + offset as u64);
            let _ = start(&from, || transfer(&ep, loan, address, remote.key()));
        }
        from.finish(&ep, &[&from]);
        assert!(remote.content() == expected);
    }
    assert!(sink.content() == expected);
    assert_eq!(ep.flush(), Sent::Done);
}

type Transfer = fn(&Ep, Loan, u64, &[u8]) -> Result<Sent>;

fn a_fence_orders_transfers(rig: &Rig) {
    let ((from, to), size) = (rig.pair(), rig.attr().max_transfer.min(200_000));
    let (ep, remote) = (from.connect(&to, 0), Exposed::new(rig, pattern(0, size)));
    let [before, new, after] = [1, 2, 3].map(|seed| Exposed::new(rig, pattern(seed, size)));
    for (local, transfer) in [(&before, Ep::get as Transfer), (&new, Ep::put), (&after, Ep::get)] {
        let _ = start(&from, || transfer(&ep, local.loan(), remote.address(), remote.key()));
        ep.fence();
    }
    from.finish(&ep, &[&from]);
    assert!(before.content() == pattern(0, size), "a put overtook a get");
    assert!(after.content() == pattern(2, size), "a get overtook a put");
}

fn read_only_memory_can_be_put(rig: &Rig) {
    static CONSTANT: [u8; 20_000] = [0x5a; _];
    let ((from, to), remote) = (rig.pair(), Exposed::new(rig, &[0; 20_000]));
    let ep = from.connect(&to, 0);
    // SAFETY: the memory is static and only read, and the region outlives the flush.
    let (loan, _region) = unsafe {
        let window = Window::new(CONSTANT.as_ptr().expose_provenance(), CONSTANT.len());
        let region = rig.domain.register(&window).unwrap();
        (Loan::new(&CONSTANT).registered(&region), region)
    };
    let _ = start(&from, || ep.put(loan, remote.address(), remote.key()));
    from.finish(&ep, &[&from]);
    assert!(remote.content() == CONSTANT);
}

fn transfers_need_no_help_from_the_owner(rig: &Rig) {
    let node = rig.node();
    let mut peer = Peer::start(rig, "expose", &node);
    let (ep, key, address) = (peer.connect(&node, 0), peer.hear(), peer.hear_number());
    let [sink, source] = [0, 2].map(|seed| Exposed::new(rig, pattern(seed, EXPOSED_LENGTH)));
    for (local, transfer) in [(&sink, Ep::get as Transfer), (&source, Ep::put)] {
        let _ = start(&node, || transfer(&ep, local.loan(), address, &key));
        node.finish(&ep, &[&node]);
    }
    assert!(sink.content() == pattern(1, EXPOSED_LENGTH));
    peer.tell(&[]);
    peer.join();
}

fn dropping_an_endpoint_ends_its_gets(rig: &Rig) {
    let ((from, to), size) = (rig.pair(), rig.attr().max_transfer.min(1 << 20));
    let [remote, local] = [0, 1].map(|seed| Exposed::new(rig, pattern(seed, size)));
    let ep = from.connect(&to, 0);
    for _ in 0..4 {
        let _ = start(&from, || ep.get(local.loan(), remote.address(), remote.key()));
    }
    drop(ep);
    local.overwrite(pattern(2, size));
    idle(&[&from, &to], Duration::from_millis(200));
    assert!(local.content() == pattern(2, size), "a get went on after its endpoint");
}

fn a_bad_transfer_changes_nothing(rig: &Rig) {
    let ((from, to), remote) = (rig.pair(), Exposed::new(rig, &[7; 100]));
    let (stale, local) = (remote.second_key(rig), Exposed::new(rig, &[1; 8]));
    let (bystander, address) = (from.connect(&to, 0), remote.address());
    // A device may check whole pages.
    let outside = [address - (1 << 20), address + (1 << 20), 0, !3].map(|at| (at, remote.key()));
    let bad_keys = damaged(remote.key());
    let bad_keys = bad_keys.iter().rev().skip(18).chain([&stale]).map(|key| (address, &key[..]));
    for (cookie, (address, key)) in (1..).zip(outside.into_iter().chain(bad_keys)) {
        for transfer in [Ep::put as Transfer, Ep::get] {
            let ep = from.connect(&to, cookie);
            if let Ok(sent) = transfer(&ep, local.loan(), address, key) {
                assert_eq!((sent == Sent::Full, ep.flush()), (false, Sent::Queued));
                until(&[&from, &to], || !from.failed.borrow().is_empty());
                assert!(matches!(from.failed.take()[..], [(failed, _)] if failed == cookie));
            }
        }
    }
    assert_eq!(from.flushed.take(), []);
    assert_eq!((remote.content(), local.content()), (vec![7; 100], vec![1; 8]));
    let _ = start(&from, || bystander.get(local.loan(), address, remote.key()));
    from.finish(&bystander, &[&from]);
    assert_eq!(local.content(), [7; 8]);
}

/// One of each operation that the transport has, in each width.
fn possible_atomics(rig: &Rig) -> Vec<Atomic> {
    use AtomicOp::{Add, And, CompareSwap, Or, Swap, Xor};
    let attr = rig.attr();
    let in_width = |width| {
        [Add, Swap, CompareSwap, And, Or, Xor].map(|op| Atomic {
            op,
            width,
            operand: 1,
            expected: 0,
        })
    };
    let all = [Width::Bits32, Width::Bits64].into_iter().flat_map(in_width);
    all.filter(|atomic| attr.can_apply(atomic)).collect()
}

fn word(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(short) => u32::from_ne_bytes(short).into(),
        Err(_) => u64::from_ne_bytes(bytes.try_into().unwrap()),
    }
}

fn atomics_do_what_the_cpu_would(rig: &Rig) {
    let (from, to) = rig.pair();
    let (remote, model) = (Exposed::new(rig, pattern(5, 32)), Exposed::new(rig, pattern(5, 32)));
    let ep = from.connect(&to, 0);
    for (turn, kind) in (0..240).zip(possible_atomics(rig).into_iter().cycle()) {
        let (dice, width) = (pattern(turn * 17, 19), kind.width.bytes());
        let offset = usize::from(dice[16]) % (32 / width) * width;
        let found = word(&model.content()[offset..][..width]);
        let expected = if dice[17] & 1 == 0 { found } else { word(&dice[8..][..width]) };
        let atomic = Atomic { operand: word(&dice[..width]), expected, ..kind };
        let old = (dice[18] & 3 != 0).then(|| unregistered(&vec![0; width]));
        let address = remote.address() + offset as u64;
        let _ = start(&from, || ep.atomic(atomic, address, remote.key(), old));
        from.finish(&ep, &[&from]);
        model.window().apply(model.address() + offset as u64, atomic).unwrap();
        assert_eq!(remote.content(), model.content(), "{atomic:x?} at {offset}");
        assert!(old.is_none_or(|old| word(&content(old)) == found), "{atomic:x?} at {offset}");
    }
}

fn atomics_of_many_endpoints_lose_nothing(rig: &Rig) {
    const COUNT: u64 = 2000;
    let Some(add) = possible_atomics(rig).into_iter().rfind(|one| one.op == AtomicOp::Add) else {
        super::skip("needs an atomic addition");
    };
    let ((from, to), zero) = (rig.pair(), vec![0; add.width.bytes()]);
    let (counter, eps) = (Exposed::new(rig, &zero), [0, 1, 2].map(|one| from.connect(&to, one)));
    let places: Vec<_> = (0..COUNT).map(|_| unregistered(&zero)).collect();
    for (&old, ep) in places.iter().zip(eps.iter().cycle()) {
        let _ = start(&from, || ep.atomic(add, counter.address(), counter.key(), Some(old)));
    }
    eps.iter().for_each(|ep| from.finish(ep, &[&from]));
    let mut seen: Vec<_> = places.into_iter().map(|old| word(&content(old))).collect();
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..COUNT), "two additions saw the same value");
    assert_eq!(word(&counter.content()), COUNT);
}
