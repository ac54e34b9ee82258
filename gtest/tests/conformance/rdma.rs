//! The cases of the verbs transports alone: small queues, peers that pause, and secrets.

use std::rc::Rc;
use std::time::{Duration, Instant};

use gtest::conformance::peer::Peer;
use ucs::Status;
use ucs::sealed::Format;
use uct::{Ep, Sent};

use crate::messages::cross;
use crate::node::{Letter, Node, deliver, fill, idle, until};
use crate::rig::Rig;

crate::cases! {
    the_smallest_queues_and_packets_lose_nothing: Messages;
    a_peer_that_computes_is_never_given_up: Messages;
    a_stopped_peer_goes_on_and_an_idle_killed_one_is_noticed: Messages, OtherIfaces;
    a_closed_peer_is_reported_after_its_last_messages: Messages;
    a_stranger_gets_nothing: Messages;
    an_unused_iface_is_not_polled_until_it_is_needed: Messages;
}

/// After this, [`impatient`] gives up a peer that does not answer.
const LIMIT: Duration = Duration::from_secs(3);

fn with(rig: &Rig, settings: &[(&str, &str)]) -> Rig {
    Rig::configured(&rig.folder, &rig.resource.to_string(), settings)
}

fn impatient(rig: &Rig) -> Rig {
    with(rig, &[("UD_TIMEOUT", "3s"), ("RC_TIMEOUT", "270ms")])
}

/// Makes progress, and checks the endpoint as the engine does. Returns whether it has survived.
fn survives(node: &Node, ep: &Ep, time: Duration) -> bool {
    let start = Instant::now();
    while start.elapsed() < time && ep.check().is_ok() {
        idle(&[node], Duration::from_millis(100));
    }
    ep.check().is_ok() && node.failed.borrow().is_empty()
}

/// The receive queues overflow: RC's adapter then retries, and UD's packets are lost.
fn the_smallest_queues_and_packets_lose_nothing(rig: &Rig) {
    let small = [("IB_RX_QUEUE_LEN", "2"), ("IB_TX_QUEUE_LEN", "8"), ("IB_PATH_MTU", "256")];
    for flow_control in ["y", "n"] {
        let rig = with(rig, &[&small[..], &[("RC_FC_ENABLE", flow_control)]].concat());
        let attr = rig.attr();
        let letters: Vec<_> = (0..200).map(|serial| Letter::varied(serial, &attr)).collect();
        cross(&rig.node(), &rig.node(), &letters);
    }
}

fn a_peer_that_computes_is_never_given_up(rig: &Rig) {
    let (from, to) = impatient(rig).pair();
    let (ep, mut letters) = (from.establish(&to, 0), Vec::new());
    for _ in 0..6 {
        letters.extend(fill(&ep, |serial| Letter::short(serial, 8)).0);
        assert!(survives(&from, &ep, LIMIT / 4));
    }
    to.expect(&letters, &[&from, &to]);
}

fn a_stopped_peer_goes_on_and_an_idle_killed_one_is_noticed(rig: &Rig) {
    let node = impatient(rig).node();
    let mut peer = Peer::start(rig, "echo", &node);
    let (ep, letter) = (peer.connect(&node, 7), Letter::short(1, 0));
    peer.while_stopped(|| {
        assert_eq!(letter.send(&ep, &[&node]), Sent::Done);
        // Only the process answers datagrams.
        let is_datagram = rig.resource.transport.as_str().starts_with("ud");
        assert!(survives(&node, &ep, if is_datagram { LIMIT / 6 } else { LIMIT }));
    });
    node.expect(&[letter], &[&node]);
    assert!(survives(&node, &ep, LIMIT / 6));
    peer.kill();
    assert!(!survives(&node, &ep, 10 * LIMIT));
    until(&[&node], || !node.failed.borrow().is_empty());
    let failures = node.failed.take();
    assert!(matches!(&failures[..], [(7, error)] if error.status() == Status::ENDPOINT_TIMEOUT));
}

fn a_closed_peer_is_reported_after_its_last_messages(rig: &Rig) {
    let (node, peer) = rig.pair();
    let (_ep, paired) = node.connect_both_ways(&peer, [7, 0]);
    let back = paired.unwrap_or_else(|| peer.connect(&node, 0));
    let (letters, _) = fill(&back, |serial| Letter::short(serial, 8));
    drop((back, peer));
    until(&[&node], || !node.failed.borrow().is_empty());
    node.expect(&letters, &[]);
    let failures = node.failed.take();
    assert!(matches!(&failures[..], [(7, error)] if error.status() == Status::NOT_CONNECTED));
}

/// The address with another secret, from which the same Q_Key follows.
fn forged(address: &[u8]) -> Vec<u8> {
    const FORMAT: Format = Format { magic: *b"rxIB", version: 1, what: "address" };
    const END_OF_SECRET: usize = 35;
    let mut body = FORMAT.open(address).unwrap().to_vec();
    body[END_OF_SECRET] ^= 1;
    FORMAT.seal(&body).unwrap()
}

fn a_stranger_gets_nothing(rig: &Rig) {
    let (stranger, node) = impatient(rig).pair();
    let ep = stranger.iface.connect(&forged(&node.iface.address()), 0).unwrap();
    if node.pairs() {
        let own = node.iface.connect(&stranger.iface.address(), 0).unwrap();
        assert_eq!(own.pair(&ep.address()).unwrap_err().status(), Status::INVALID_ADDR);
    } else {
        let _ = Letter::short(1, 8).send(&ep, &[&stranger]);
        until(&[&stranger, &node], || !stranger.failed.borrow().is_empty());
        assert!(stranger.failed.take()[0].1.cause().contains("has not answered"));
    }
    assert_eq!(node.inbox.take(), []);
    stranger.establish(&node, 1);
}

fn an_unused_iface_is_not_polled_until_it_is_needed(rig: &Rig) {
    let (from, to) = rig.pair();
    let rests = |node: &Rc<Node>| !node.iface.wants_progress();
    for serial in 0..3 {
        until(&[&from, &to], || rests(&from) && rests(&to));
        deliver(&from.connect(&to, 0), &from, &to, &[Letter::short(serial, 8)]);
        to.counterparts.take();
    }
}
