//! Sizes, order, flow control and flushes.

use std::time::Duration;

use uct::Sent;

use super::node::{Letter, Node, assert_same, deliver, fill, idle, until};
use super::rig::{Need, Rig};

crate::cases! {
    limits_are_as_promised: Messages;
    short_of_every_size: Messages;
    packed_of_every_size: Messages;
    packed_shorter_than_its_room: Messages;
    zero_copy_in_pieces: ZeroCopy;
    zero_copy_in_place: ZeroCopy, InPlace;
    order_across_ways_of_sending: Messages;
    filling_up_and_recovering: Messages;
    a_refused_send_packs_nothing: Messages;
    many_senders_keep_their_own_order: Messages, OtherIfaces;
    many_endpoints_to_one_peer: Messages;
    to_its_own_iface: Messages;
    both_sides_connect_at_once: Messages, OtherIfaces;
    both_sides_flood_at_once: Messages, OtherIfaces;
    paired_endpoints_carry_both_ways: Messages, Paired;
    endpoints_made_before_their_peers_pair_too: Messages, Paired;
    each_queued_flush_completes_once: Messages;
    done_needs_no_progress_from_either_side: Messages, OtherIfaces;
}

/// Every size up to 9 KiB, then those near each power of two and near the limit.
fn sizes(limit: usize) -> Vec<usize> {
    let landmarks = (14..usize::BITS - 1).map(|power| 1 << power).chain([limit]);
    let near = landmarks.flat_map(|size: usize| size.saturating_sub(9)..size + 9);
    (0..9 << 10).chain(near).filter(|&size| size <= limit).collect()
}

fn deliver_each(from: &Node, to: &Node, sizes: &[usize], letter: impl Fn(u64, usize) -> Letter) {
    let ep = from.connect(to, 0);
    let letters: Vec<_> = (0..).zip(sizes).map(|(serial, &size)| letter(serial, size)).collect();
    letters.chunks(10).for_each(|batch| deliver(&ep, from, to, batch));
}

fn limits_are_as_promised(rig: &Rig) {
    let (node, attr) = (rig.node(), rig.attr());
    assert!(attr.max_short >= 48 && attr.max_packed >= 4096, "{attr:?}");
    assert!(attr.max_zcopy_header >= 64 || !rig.offers(Need::ZeroCopy), "{attr:?}");
    assert!(attr.cost.latency >= 0.0 && attr.cost.overhead > 0.0 && attr.cost.bandwidth > 0.0);
    assert!((1..=255).contains(&node.iface.address().len()));
}

fn short_of_every_size(rig: &Rig) {
    let (from, to) = rig.pair();
    deliver_each(&from, &to, &sizes(rig.attr().max_short), Letter::short);
}

fn packed_of_every_size(rig: &Rig) {
    let (from, to) = rig.pair();
    deliver_each(&from, &to, &sizes(rig.attr().max_packed), Letter::packed);
}

fn packed_shorter_than_its_room(rig: &Rig) {
    let ((from, to), room) = (rig.pair(), rig.attr().max_packed);
    let ep = from.establish(&to, 0);
    for letter in [0, 1, 9, 100, room - 1].map(|length| Letter::packed(5, length)) {
        let message = letter.message();
        let pack = |buffer: &mut [u8]| {
            assert_eq!(buffer.len(), room);
            buffer.fill(0xff);
            buffer[..letter.length].copy_from_slice(&message.bytes);
            letter.length
        };
        until(&[&from, &to], || ep.send_packed(message.id, room, pack) != Sent::Full);
        to.expect(&[letter], &[&from, &to]);
    }
}

/// Returns how many bytes were written in place.
fn zero_copy(rig: &Rig, place_size: usize) -> usize {
    let ((from, to), attr) = (rig.pair(), rig.attr());
    to.place_size.set(place_size);
    let sizes = sizes(attr.max_zcopy.min(8 << 20));
    deliver_each(&from, &to, &sizes, |serial, size| {
        let header =
            if serial % 97 == 0 { attr.max_zcopy_header } else { 8 + serial as usize % 23 };
        Letter::zero_copy(serial, header, size)
    });
    let size = attr.max_zcopy.min(100_000);
    for header in [0, attr.max_zcopy_header] {
        deliver_each(&from, &to, &[size], |serial, size| Letter::zero_copy(serial, header, size));
    }
    to.placed_bytes.get()
}

fn zero_copy_in_pieces(rig: &Rig) {
    zero_copy(rig, 0);
}

fn zero_copy_in_place(rig: &Rig) {
    assert!(zero_copy(rig, 100_003) > 0, "nothing was written in place");
}

fn order_across_ways_of_sending(rig: &Rig) {
    let ((from, to), attr) = (rig.pair(), rig.attr());
    to.place_size.set(50_000);
    let letters: Vec<_> = (0..5000).map(|serial| Letter::varied(serial, &attr)).collect();
    deliver(&from.connect(&to, 0), &from, &to, &letters);
}

fn filling_up_and_recovering(rig: &Rig) {
    let ((from, to), attr) = (rig.pair(), rig.attr());
    let ep = from.establish(&to, 0);
    let kinds: [&dyn Fn(u64) -> Letter; 3] = [
        &|serial| Letter::short(serial, 40),
        &|serial| Letter::packed(serial, attr.max_packed),
        &|serial| Letter::varied(serial, &attr),
    ];
    for letter in kinds.iter().chain(&kinds) {
        // Word that there is room again may still be on its way.
        let mut accepted = Vec::new();
        until(&[&from, &to], || {
            accepted = fill(&ep, letter).0;
            !accepted.is_empty()
        });
        to.expect(&accepted, &[&from, &to]);
    }
}

fn a_refused_send_packs_nothing(rig: &Rig) {
    let ((from, to), size) = (rig.pair(), rig.attr().max_packed);
    let ep = from.establish(&to, 0);
    let (mut accepted, _) = fill(&ep, |serial| Letter::packed(serial, size));
    // Room can come back at any time, where the kernel or a device drains the queue.
    loop {
        let letter = Letter::packed(accepted.len() as u64 + 1, size);
        let (message, mut has_packed) = (letter.message(), false);
        let sent = ep.send_packed(message.id, size, |room| {
            has_packed = true;
            room.copy_from_slice(&message.bytes);
            size
        });
        assert_eq!(has_packed, sent != Sent::Full);
        if !has_packed {
            break;
        }
        accepted.push(letter);
    }
    to.expect(&accepted, &[&from, &to]);
}

/// Sends on each endpoint in turn, and checks each one's order.
fn interleave(eps: &[uct::Ep], to: &Node, nodes: &[&Node], rounds: usize) {
    let attr = *to.iface.attr();
    let letter = |serial: usize| Letter::varied(serial as u64, &attr);
    let letters: Vec<_> = (0..rounds * eps.len()).map(letter).collect();
    for (letter, ep) in letters.iter().zip(eps.iter().cycle()) {
        let _ = letter.send(ep, nodes);
    }
    let payload: usize = letters.iter().map(|letter| letter.payload).sum();
    until(nodes, || {
        let inbox = to.inbox.borrow();
        inbox.len() == letters.len()
            && inbox.iter().map(|message| message.payload.len()).sum::<usize>() == payload
    });
    let (mut inbox, mut letters, senders) = (to.inbox.take(), letters, eps.len() as u64);
    inbox.sort_by_key(|message| message.serial().unwrap() % senders);
    letters.sort_by_key(|letter| letter.serial % senders);
    assert_same(&inbox, &letters);
}

fn many_senders_keep_their_own_order(rig: &Rig) {
    let (to, senders) =
        (rig.node(), (0..rig.affordable(80)).map(|_| rig.node()).collect::<Vec<_>>());
    let eps: Vec<_> = senders.iter().map(|sender| sender.connect(&to, 0)).collect();
    let nodes: Vec<&Node> = senders.iter().chain([&to]).map(|node| &**node).collect();
    interleave(&eps, &to, &nodes, 100);
}

fn many_endpoints_to_one_peer(rig: &Rig) {
    let (from, to) = rig.pair();
    for _ in 0..3 {
        let eps: Vec<_> = (0..40).map(|cookie| from.connect(&to, cookie)).collect();
        interleave(&eps, &to, &[&from, &to], 50);
    }
}

fn to_its_own_iface(rig: &Rig) {
    let node = rig.node();
    interleave(&[node.connect(&node, 0), node.connect(&node, 1)], &node, &[&node], 500);
}

/// Sends the letters both ways, each side as fast as it is let.
pub fn cross(one: &Node, other: &Node, letters: &[Letter]) -> [uct::Ep; 2] {
    let (ep, counterpart) = one.connect_both_ways(other, [0, 0]);
    let eps = [ep, counterpart.unwrap_or_else(|| other.connect(one, 0))];
    let mut rests = [letters; 2];
    until(&[one, other], || {
        for (ep, rest) in eps.iter().zip(&mut rests) {
            *rest = &rest[rest.iter().take_while(|one| one.try_send(ep) != Sent::Full).count()..];
        }
        rests.iter().all(|rest| rest.is_empty())
    });
    one.expect(letters, &[one, other]);
    other.expect(letters, &[one, other]);
    assert_eq!([one.failed.take(), other.failed.take()], [[], []]);
    eps
}

fn both_sides_connect_at_once(rig: &Rig) {
    let letters: Vec<_> = (0..20).map(|serial| Letter::short(serial, 8)).collect();
    for _ in 0..rig.affordable(50) {
        cross(&rig.node(), &rig.node(), &letters);
    }
}

fn both_sides_flood_at_once(rig: &Rig) {
    let attr = rig.attr();
    let letters: Vec<_> = (0..4000).map(|serial| Letter::varied(serial, &attr)).collect();
    cross(&rig.node(), &rig.node(), &letters);
}

fn paired_endpoints_carry_both_ways(rig: &Rig) {
    let (one, other) = rig.pair();
    let (ep, Some(back)) = one.connect_both_ways(&other, [0, 0]) else { unreachable!() };
    assert!((1..=255).contains(&ep.address().len()));
    assert!(ep.pair(&back.address()).is_err(), "an endpoint was paired twice");
    deliver(&back, &other, &one, &[Letter::short(1, 8)]);
    deliver(&ep, &one, &other, &[Letter::packed(2, 1000)]);
}

fn endpoints_made_before_their_peers_pair_too(rig: &Rig) {
    let (one, other) = rig.pair();
    let [ep, back] =
        [&one, &other].map(|node| node.iface.connect(&node.iface.address(), 0).unwrap());
    let addresses = [ep.address(), back.address()];
    ep.pair_with(&other.iface.address(), &addresses[1]).unwrap();
    back.pair_with(&one.iface.address(), &addresses[0]).unwrap();
    deliver(&back, &other, &one, &[Letter::short(1, 8)]);
    deliver(&ep, &one, &other, &[Letter::packed(2, 1000)]);
}

fn each_queued_flush_completes_once(rig: &Rig) {
    let ((from, to), attr) = (rig.pair(), rig.attr());
    let eps = [from.establish(&to, 0), from.establish(&to, 1)];
    assert_eq!(eps[0].flush(), Sent::Done);
    let mut queued = [0, 0];
    for serial in 0..4000 {
        let cookie = serial as usize % 2;
        let sent = Letter::varied(serial, &attr).send(&eps[cookie], &[&from, &to]);
        let completed = from.flushed.borrow().iter().filter(|&&one| one == cookie as u64).count();
        match eps[cookie].flush() {
            Sent::Done => assert_eq!(completed, queued[cookie], "a flush overtook another"),
            Sent::Queued => queued[cookie] += 1,
            Sent::Full => panic!("a flush was refused after {sent:?}"),
        }
    }
    until(&[&from, &to], || from.flushed.borrow().len() >= queued[0] + queued[1]);
    // What is flushed has left, so the sender need not help any more.
    until(&[&to], || to.inbox.borrow().len() == 4000);
    idle(&[&from, &to], Duration::from_millis(20));
    let count = |cookie| from.flushed.borrow().iter().filter(|&&one| one == cookie).count();
    assert_eq!([count(0), count(1)], queued);
    assert_eq!(eps.map(|ep| ep.flush()), [Sent::Done; 2]);
}

fn done_needs_no_progress_from_either_side(rig: &Rig) {
    let (from, to) = rig.pair();
    let (ep, letter) = (from.connect(&to, 0), Letter::short(7, 16));
    if letter.send(&ep, &from.senders(&to)) == Sent::Queued {
        from.finish(&ep, &from.senders(&to));
    }
    to.expect(&[letter], &[&to]);
}
