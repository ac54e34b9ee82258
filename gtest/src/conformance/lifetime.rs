//! Bad addresses, peers that go away, and what is left behind.
#![allow(unsafe_code)] // Forks, and lends a buffer that is then reused.

use std::fs;
use std::time::{Duration, Instant};

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use uct::{Ep, Loan, Sent, Window};

use super::memory::{Exposed, damaged};
use super::node::{Letter, Node, assert_same, deliver, fill, idle, pattern, until};
use super::peer::{Peer, flushed_letters};
use super::rig::{Need, Rig};

crate::cases! {
    a_damaged_address_is_refused: ;
    a_damaged_endpoint_address_is_refused: Paired;
    the_address_of_a_dropped_iface_fails: OtherIfaces;
    a_killed_peer_is_noticed: Messages, OtherIfaces;
    what_is_flushed_survives_the_senders_exit: Messages, OtherIfaces;
    done_survives_the_senders_exit: Messages, DoneAtOnce, OtherIfaces;
    done_survives_the_endpoint: Messages, DoneAtOnce;
    done_survives_the_iface_with_input_unread: Messages, DoneAtOnce, OtherIfaces;
    dropping_an_endpoint_ends_its_loans: ZeroCopy;
    endpoints_come_and_go_on_both_sides: Messages, OtherIfaces;
    an_endpoint_outlives_its_iface: ;
    a_forked_child_leaves_the_parent_alone: Messages;
    nothing_is_leaked: ;
}

fn a_damaged_address_is_refused(rig: &Rig) {
    let (from, to) = rig.pair();
    for address in damaged(&to.iface.address()) {
        from.iface.affinity(&address);
        let error = from.iface.connect(&address, 0).err();
        assert!(error.is_some_and(|error| !error.cause().is_empty()), "took {address:?}");
    }
    from.connect(&to, 0);
}

fn a_damaged_endpoint_address_is_refused(rig: &Rig) {
    let (from, to) = rig.pair();
    let address = to.iface.connect(&from.iface.address(), 0).unwrap().address();
    let ep = from.iface.connect(&to.iface.address(), 0).unwrap();
    for length in 0..address.len() {
        assert!(ep.pair(&address[..length]).is_err(), "took {length} bytes of {address:?}");
    }
    ep.pair(&address).unwrap();
}

fn is_known_dead(node: &Node, ep: &Ep) -> bool {
    ep.check().is_err() || !node.failed.borrow().is_empty()
}

fn the_address_of_a_dropped_iface_fails(rig: &Rig) {
    if rig.offers(Need::DeviceTransfers) && !rig.offers(Need::Messages) {
        super::skip("its endpoints lead to a process's memory, and need no iface there");
    }
    let (node, gone) = rig.pair();
    let paired = node.pairs().then(|| node.connect(&gone, 0));
    let address = gone.iface.address();
    drop(gone);
    // Likely to get the same descriptors.
    let successor = rig.node();
    if let Some(ep) = paired.or_else(|| node.iface.connect(&address, 0).ok()) {
        assert!(rig.offers(Need::Messages), "only a send could find out now");
        let _ = Letter::short(1, 0).try_send(&ep);
        until(&[&node, &successor], || is_known_dead(&node, &ep));
    }
    assert_eq!(successor.inbox.take(), []);
}

fn a_killed_peer_is_noticed(rig: &Rig) {
    let (node, bystander) = rig.pair();
    let (mut peer, other_ep) = (Peer::start(rig, "idle", &node), node.establish(&bystander, 1));
    let ep = peer.connect(&node, 7);
    let _ = Letter::short(1, 0).send(&ep, &[&node]);
    assert!(!is_known_dead(&node, &ep));
    peer.kill();
    fill(&ep, |serial| Letter::packed(serial, 1000));
    until(&[&node], || is_known_dead(&node, &ep));
    deliver(&other_ep, &node, &bystander, &[Letter::short(2, 0)]);
    other_ep.check().unwrap();
    let cookies: Vec<_> = node.failed.take().into_iter().map(|(cookie, _)| cookie).collect();
    assert!(matches!(cookies[..], [] | [7]), "{cookies:?}");
}

/// Waits for at least the first `count` letters. What was only queued may or may not follow.
#[track_caller]
fn expect_first(to: &Node, count: usize, letters: impl Iterator<Item = Letter>) {
    until(&[to], || to.inbox.borrow().len() >= count);
    let inbox = to.inbox.take();
    assert_same(&inbox, &letters.take(inbox.len()).collect::<Vec<_>>());
}

fn count_done(answers: &[Sent]) -> usize {
    answers.iter().rposition(|&sent| sent == Sent::Done).expect("a send that is done") + 1
}

fn what_is_flushed_survives_the_senders_exit(rig: &Rig) {
    let node = rig.node();
    let mut peer = Peer::start(rig, "flush and exit", &node);
    let _ep = node.pairs().then(|| peer.connect(&node, 0));
    until(&[&node], || peer.has_exited());
    peer.join();
    node.expect(&flushed_letters(), &[&node]);
}

fn done_survives_the_senders_exit(rig: &Rig) {
    let node = rig.node();
    let mut peer = Peer::start(rig, "flood and exit", &node);
    let _ep = node.pairs().then(|| peer.connect(&node, 0));
    let done = peer.hear_number() as usize;
    peer.join();
    expect_first(&node, done, (0..).map(|serial| Letter::packed(serial, 1000)));
}

fn done_survives_the_endpoint(rig: &Rig) {
    let (from, to) = rig.pair();
    let (letters, answers) = fill(&from.establish(&to, 0), |serial| Letter::packed(serial, 1000));
    expect_first(&to, count_done(&answers), letters.into_iter());
}

fn done_survives_the_iface_with_input_unread(rig: &Rig) {
    let (from, to) = rig.pair();
    let (ep, back) = (from.establish(&to, 0), to.establish(&from, 0));
    let (letters, answers) = fill(&ep, |serial| Letter::packed(serial, 1000));
    assert_eq!(Letter::short(1, 0).try_send(&back), Sent::Done);
    let start = Instant::now();
    drop((ep, from));
    assert!(start.elapsed() < Duration::from_secs(5));
    let _ = Letter::short(2, 0).try_send(&back);
    expect_first(&to, count_done(&answers), letters.into_iter());
}

fn dropping_an_endpoint_ends_its_loans(rig: &Rig) {
    let ((from, to), size) = (rig.pair(), rig.attr().max_zcopy.min(4 << 20));
    let (ep, other_ep) = (from.establish(&to, 0), from.establish(&to, 1));
    let mut buffer = pattern(0, size).to_vec();
    // SAFETY: the buffer and its region stay as they are until the endpoint is dropped.
    let (loan, _region) = unsafe {
        let window = Window::new(buffer.as_mut_ptr().expose_provenance(), size);
        let region = rig.domain.attr().pins().then(|| rig.domain.register(&window).unwrap());
        let loan = Loan::new(&buffer);
        (region.as_ref().map_or(loan, |region| loan.registered(region)), region)
    };
    let send = |serial: u64| ep.send_zcopy(0, &serial.to_ne_bytes(), loan);
    assert!((1..100).map(send).any(|sent| sent == Sent::Queued), "no loan outlasted its send");
    drop(ep);
    buffer.fill(0);
    let last = Letter::short(0, 0);
    let _ = last.send(&other_ep, &[&from, &to]);
    until(&[&from, &to], || to.inbox.borrow().contains(&last.message()));
    for message in to.inbox.take() {
        assert!(pattern(0, size).starts_with(&message.payload), "{message:?} saw the reuse");
    }
}

fn endpoints_come_and_go_on_both_sides(rig: &Rig) {
    let nodes = [rig.node(), rig.node()];
    let (mut eps, mut expected) = ([None, None], [0, 0]);
    for (serial, dice) in (0..).zip(pattern(0, 3000)) {
        let (side, node) = (usize::from(dice & 1), &nodes[usize::from(dice & 1)]);
        match dice >> 1 & 3 {
            0 => eps[side] = None,
            1 => drop(node.progress()),
            _ => {
                let ep = eps[side].get_or_insert_with(|| node.connect(&nodes[1 - side], 0));
                let senders = node.senders(&nodes[1 - side]);
                if Letter::short(serial, 0).send(ep, &senders) == Sent::Queued {
                    node.finish(ep, &senders);
                }
                expected[1 - side] += 1;
            }
        }
    }
    let all = [&*nodes[0], &*nodes[1]];
    until(&all, || all.map(|node| node.inbox.borrow().len()) == expected);
    assert_eq!(all.map(|node| node.failed.take()), [[], []]);
}

fn an_endpoint_outlives_its_iface(rig: &Rig) {
    let before = holdings_after_first_use(rig);
    let (from, to) = rig.pair();
    let eps = [from.connect(&to, 0), use_once(rig, &from, &to)];
    drop((from, to));
    drop(eps);
    assert_eq!(holdings(), before);
}

fn a_forked_child_leaves_the_parent_alone(rig: &Rig) {
    let (from, to) = rig.pair();
    let ep = from.establish(&to, 0);
    // SAFETY: the child only drops objects, which the contract allows, and exits.
    match unsafe { fork() }.unwrap() {
        ForkResult::Child => {
            drop((ep, from, to));
            std::process::exit(0);
        }
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        }
    }
    idle(&[&from, &to], Duration::from_millis(10));
    deliver(&ep, &from, &to, &[Letter::short(1, 0)]);
    assert!(!is_known_dead(&from, &ep));
    if rig.offers(Need::OtherIfaces) {
        rig.node().establish(&to, 0);
    }
}

/// Open descriptors, shared mappings, System V segments, and files in `/dev/shm`.
fn holdings() -> [usize; 4] {
    let lines = |path, mark| fs::read_to_string(path).unwrap().matches(mark).count();
    let files = |path| fs::read_dir(path).unwrap().count();
    let (mappings, segments) = (lines("/proc/self/maps", "-s "), lines("/proc/sysvipc/shm", "\n"));
    [files("/proc/self/fd"), mappings, segments, files("/dev/shm")]
}

fn use_once(rig: &Rig, from: &Node, to: &Node) -> Ep {
    if rig.offers(Need::Attach) {
        rig.domain.attach(Exposed::new(rig, &[1; 100]).key()).unwrap();
    }
    if rig.offers(Need::Messages) { from.establish(to, 0) } else { from.connect(to, 0) }
}

/// The first use may start what lasts as long as the process, such as the background thread.
fn holdings_after_first_use(rig: &Rig) -> [usize; 4] {
    let (from, to) = rig.open_pair(true);
    use_once(rig, &from, &to);
    drop((from, to));
    holdings()
}

fn nothing_is_leaked(rig: &Rig) {
    let before = holdings_after_first_use(rig);
    let (from, to) = rig.open_pair(true);
    let with_ifaces = holdings();
    for _ in 0..20 {
        drop([use_once(rig, &from, &to), use_once(rig, &to, &from)]);
        drop([from.counterparts.take(), to.counterparts.take()]);
        until(&[&from, &to], || holdings() == with_ifaces);
    }
    drop((from, to));
    assert_eq!(holdings(), before);
}
