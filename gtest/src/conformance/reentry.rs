//! User code that calls back into the transport.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use uct::Sent;

use super::node::{Letter, assert_same, deliver, until};
use super::rig::Rig;

crate::cases! {
    a_handler_replies: Messages;
    a_handler_connects_and_drops_endpoints: Messages;
    a_handler_drops_the_endpoint_that_sent: Messages;
    packing_sends_on_another_endpoint: Messages;
    packing_sends_on_its_own_endpoint: Messages;
    packing_makes_progress: Messages;
}

fn shorts(count: u64) -> Vec<Letter> {
    (1..=count).map(|serial| Letter::short(serial, 24)).collect()
}

fn a_handler_replies(rig: &Rig) {
    const LAST: u64 = 2000;
    let (one, other) = rig.pair();
    let eps = [one.establish(&other, 0), other.establish(&one, 0)].map(Rc::new);
    let latest = Rc::new(Cell::new(0));
    for (node, ep) in [&one, &other].into_iter().zip(eps.clone()) {
        let latest = latest.clone();
        node.on_message(move |message| {
            let serial = latest.get() + 1;
            assert_eq!(*message, Letter::packed(serial, 200).message());
            latest.set(serial);
            assert!(serial == LAST || Letter::packed(serial + 1, 200).try_send(&ep) != Sent::Full);
            assert_ne!(ep.flush(), Sent::Full);
        });
    }
    let _ = Letter::packed(1, 200).send(&eps[0], &[&one]);
    until(&[&one, &other], || latest.get() == LAST);
}

fn a_handler_connects_and_drops_endpoints(rig: &Rig) {
    let (from, to) = rig.pair();
    let (address, receiver, kept) = (from.iface.address(), Rc::downgrade(&to), RefCell::new(None));
    to.on_message(move |message| {
        let ep = receiver.upgrade().unwrap().iface.connect(&address, 0).unwrap();
        kept.replace(Some(ep).filter(|_| message.id % 3 != 0));
    });
    deliver(&from.connect(&to, 0), &from, &to, &shorts(300));
}

fn a_handler_drops_the_endpoint_that_sent(rig: &Rig) {
    let ((from, to), letters) = (rig.pair(), shorts(2));
    let eps = [from.establish(&to, 0), to.establish(&from, 0)];
    letters.iter().for_each(|letter| from.send_at_once(&eps[0], *letter));
    let eps = RefCell::new(Some(eps));
    to.on_message(move |_| drop(eps.take()));
    to.expect(&letters, &[&from, &to]);
    deliver(&from.connect(&to, 0), &from, &to, &letters);
}

/// Sends `letter`, and calls `meanwhile` halfway through packing it.
fn pack_around(ep: &uct::Ep, letter: Letter, meanwhile: impl FnMut()) {
    assert!(try_pack_around(ep, letter, meanwhile), "there was no room");
}

fn try_pack_around(ep: &uct::Ep, letter: Letter, mut meanwhile: impl FnMut()) -> bool {
    let (message, half) = (letter.message(), letter.length / 2);
    let sent = ep.send_packed(message.id, letter.length, |room| {
        room[..half].copy_from_slice(&message.bytes[..half]);
        meanwhile();
        room[half..].copy_from_slice(&message.bytes[half..]);
        letter.length
    });
    sent != Sent::Full
}

fn packing_sends_on_another_endpoint(rig: &Rig) {
    let ((from, to), (_, third)) = (rig.pair(), rig.pair());
    let third = if Rc::ptr_eq(&from, &to) { to.clone() } else { third };
    let (outer_ep, inner_ep) = (from.establish(&to, 0), from.establish(&third, 1));
    for length in [16, 3000] {
        let (outer, inner) = (Letter::packed(1, length), Letter::packed(2, length));
        let mut sent = Sent::Full;
        pack_around(&outer_ep, outer, || sent = inner.try_send(&inner_ep));
        to.expect(&[outer], &[&from, &to]);
        if sent == Sent::Full {
            let _ = inner.send(&inner_ep, &[&from]);
        }
        third.expect(&[inner], &[&from, &third]);
    }
}

fn packing_sends_on_its_own_endpoint(rig: &Rig) {
    let (from, to) = rig.pair();
    let ep = from.establish(&to, 0);
    for length in [16, 3000] {
        let (outer, inner) = (Letter::packed(1, length), Letter::packed(2, length));
        let mut sent = Sent::Full;
        pack_around(&ep, outer, || sent = inner.try_send(&ep));
        if sent == Sent::Full {
            let _ = inner.send(&ep, &[&from]);
        }
        to.expect(&[outer, inner], &[&from, &to]);
    }
}

fn packing_makes_progress(rig: &Rig) {
    let (from, to) = rig.pair();
    let ep = from.establish(&to, 0);
    let letters: Vec<_> =
        (0..200).map(|serial| Letter::packed(serial, 16 << (serial % 8))).collect();
    for &letter in &letters {
        let meanwhile = || {
            from.progress();
            to.progress();
            drop(from.connect(&to, 1));
        };
        until(&[&from, &to], || try_pack_around(&ep, letter, meanwhile));
        to.progress();
    }
    until(&[&from, &to], || to.inbox.borrow().len() >= letters.len());
    assert_same(&to.inbox.take(), &letters);
}
