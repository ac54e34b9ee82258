//! Sleeping without missing an event.

use std::time::Duration;

use uct::Sent;

use super::node::{Letter, Node, PATIENCE, fill, until};
use super::peer::Peer;
use super::rig::Rig;

crate::cases! {
    arming_is_refused_while_a_message_waits: Messages;
    each_arrival_wakes_a_sleeper: Messages, OtherIfaces;
    room_wakes_a_sender: Messages, OtherIfaces;
    two_sleepers_never_miss_each_other: Messages, OtherIfaces;
}

const A_WHILE: Duration = Duration::from_millis(5);

/// As `until`, but asleep whenever the iface allows it.
#[track_caller]
fn sleep_until(node: &Node, mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        assert!(!node.iface.arm() || node.wakes_within(PATIENCE), "an event was missed");
        node.progress();
    }
}

fn arming_is_refused_while_a_message_waits(rig: &Rig) {
    let (from, to) = rig.open_pair(true);
    let (ep, letter) = (from.establish(&to, 0), Letter::short(1, 8));
    from.send_at_once(&ep, letter);
    // A network may still be carrying it, and a packet of the transport's own may come first.
    let mut refusals_in_a_row = 0;
    until(&[], || {
        let is_armed = to.iface.arm();
        assert!(!is_armed || to.wakes_within(PATIENCE));
        refusals_in_a_row = if is_armed { 0 } else { refusals_in_a_row + 1 };
        refusals_in_a_row == 10
    });
    to.expect(&[letter], &[&to]);
    to.arm();
}

fn each_arrival_wakes_a_sleeper(rig: &Rig) {
    let ((from, to), attr) = ((rig.node(), rig.open(true)), rig.attr());
    let (mut ep, mut false_alarms) = (None, 0);
    for serial in 0..40 {
        to.arm();
        // A timer of the transport may fall into one of these waits, but not into many.
        if to.wakes_within(A_WHILE) {
            false_alarms += 1;
            assert!(false_alarms <= 4, "woken for nothing");
            // One delay can leave many probes on their way.
            until(&[&to], || to.iface.arm() && !to.wakes_within(A_WHILE));
        }
        let letter = Letter::packed(serial, attr.max_packed >> (4 + serial % 6));
        let _ = letter.send(ep.get_or_insert_with(|| from.connect(&to, 0)), &[&from]);
        assert!(to.wakes_within(PATIENCE));
        to.expect(&[letter], &[&from, &to]);
    }
}

fn room_wakes_a_sender(rig: &Rig) {
    let (from, to) = (rig.open(true), rig.node());
    let ep = from.establish(&to, 0);
    for size in [40, rig.attr().max_packed] {
        let mut accepted = Vec::new();
        // Room can appear by itself for a while, as buffers along the way fill.
        until(&[&from], || {
            accepted.extend(fill(&ep, |serial| Letter::packed(serial, size)).0);
            from.iface.arm() && !from.wakes_within(20 * A_WHILE)
        });
        until(&[&to], || from.wakes_within(Duration::ZERO));
        let last = Letter::packed(0, size);
        until(&[&from, &to], || {
            let is_sent = last.try_send(&ep) != Sent::Full;
            // The receiver works on while the sender sleeps, since more may be on its way to it.
            if !is_sent && from.iface.arm() {
                until(&[&to], || from.wakes_within(Duration::ZERO));
            }
            is_sent
        });
        accepted.push(last);
        to.expect(&accepted, &[&from, &to]);
    }
}

fn two_sleepers_never_miss_each_other(rig: &Rig) {
    let node = rig.open(true);
    let mut peer = Peer::start(rig, "echo", &node);
    let ep = peer.connect(&node, 0);
    let mut serial = 0;
    for burst in (0..1000).map(|round| if round % 100 == 99 { 2000 } else { 1 }) {
        let letters: Vec<_> = (serial..serial + burst).map(|one| Letter::short(one, 0)).collect();
        for letter in &letters {
            sleep_until(&node, || letter.try_send(&ep) != Sent::Full);
        }
        sleep_until(&node, || node.inbox.borrow().len() >= letters.len());
        node.expect(&letters, &[]);
        serial += burst;
    }
    peer.kill();
}
