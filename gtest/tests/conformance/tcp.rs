//! What only the `tcp` transport promises.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use ucs::{Error, Status};
use uct::{IfaceParams, Sent};

use crate::messages::cross;
use crate::network::{OtherHost, ip};
use crate::node::{Letter, Node, PATIENCE, deliver, fill, idle, until};
use crate::rig::Rig;

crate::cases! {
    two_ifaces_share_one_connection: ;
    crossed_connections_end_as_one: ;
    a_thousand_peers_connect_at_once: ;
    a_held_burst_leaves_without_progress: ;
    the_port_range_is_kept: ;
    families_pair_up_or_say_why_not: ;
    loopback_of_another_host_is_refused: ;
    stray_bytes_get_no_answer: ;
    mute_strangers_keep_no_peer_out: ;
    a_wrong_answer_names_the_address: ;
    no_answer_ends_at_the_deadline: ;
    accepting_rests_without_descriptors: ;
    a_partition_is_noticed_idle_or_busy: ;
    a_receiver_that_does_not_read_is_not_dead: ;
}

/// Nothing else runs on the private host, so every port is free.
const PORT: &str = "7001";
const LISTENER: &str = "127.0.0.1:7001";
const IMPATIENT: &[(&str, &str)] =
    &[("TCP_KEEPIDLE", "1s"), ("TCP_KEEPINTVL", "1s"), ("TCP_KEEPCNT", "1")];

fn node_with(rig: &Rig, settings: &[(&str, &str)]) -> Rc<Node> {
    Rig::configured(&rig.folder, "tcp/lo", settings).node()
}

/// The connected sockets of this host: two for each connection. IPv6 may win a race that is slow.
fn sockets() -> usize {
    let ipv6 = fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    let table = fs::read_to_string("/proc/net/tcp").unwrap() + &ipv6;
    table.lines().filter(|line| line.split_whitespace().nth(3) == Some("01")).count()
}

/// Why the first send from `node` to `address` fails.
fn failure_to_reach(node: &Node, address: &[u8]) -> Error {
    let ep = node.iface.connect(address, 9).unwrap();
    assert_eq!(Letter::short(0, 0).try_send(&ep), Sent::Full);
    until(&[node], || !node.failed.borrow().is_empty());
    let [(9, error)] = &node.failed.take()[..] else { panic!("not one failure of this endpoint") };
    error.clone()
}

fn two_ifaces_share_one_connection(rig: &Rig) {
    let (one, other) = rig.pair();
    let made_early = other.connect(&one, 0);
    assert_eq!(sockets(), 0);
    let eps = [one.establish(&other, 0), one.establish(&other, 1), other.establish(&one, 1)];
    assert_eq!(sockets(), 2);
    drop(eps);
    idle(&[&one, &other], Duration::from_millis(20));
    deliver(&made_early, &other, &one, &[Letter::short(1, 0)]);
    assert_eq!(sockets(), 2);
    drop(made_early);
    until(&[&one, &other], || sockets() == 0);
}

fn crossed_connections_end_as_one(rig: &Rig) {
    for _ in 0..100 {
        let (one, other) = rig.pair();
        let _eps = cross(&one, &other, &[Letter::short(1, 0), Letter::short(2, 0)]);
        until(&[&one, &other], || sockets() == 2);
    }
}

fn a_thousand_peers_connect_at_once(rig: &Rig) {
    let (_, limit) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    if limit < 8000 {
        crate::skip("needs 8000 descriptors");
    }
    setrlimit(Resource::RLIMIT_NOFILE, limit, limit).unwrap();
    let (to, senders) = (rig.node(), (0..1000).map(|_| rig.node()).collect::<Vec<_>>());
    let eps: Vec<_> = senders.iter().map(|sender| sender.connect(&to, 0)).collect();
    let letter = Letter::short(1, 0);
    eps.iter().for_each(|ep| assert_eq!(letter.try_send(ep), Sent::Full));
    for (ep, sender) in eps.iter().zip(&senders) {
        assert_eq!(letter.send(ep, &[sender]), Sent::Done);
    }
    to.expect(&[letter; 1000], &[&to]);
}

fn a_held_burst_leaves_without_progress(rig: &Rig) {
    let (from, to) = rig.pair();
    let ep = from.establish(&to, 0);
    let letters: Vec<_> = (0..100).map(|serial| Letter::short(serial, 8)).collect();
    let mut was_held = false;
    for _ in 0..20 {
        from.progress();
        let answers: Vec<_> = letters.iter().map(|letter| letter.try_send(&ep)).collect();
        assert_eq!(answers[0], Sent::Done);
        was_held |= answers.contains(&Sent::Queued);
        to.expect(&letters, &[&to]);
    }
    assert!(was_held, "no send shared a system call");
}

fn the_port_range_is_kept(rig: &Rig) {
    let settings = [("TCP_PORT_RANGE", "7001-7002"), ("TCP_AF_PRIO", "inet")];
    let rig = Rig::configured(&rig.folder, "tcp/lo", &settings);
    let (one, other) = rig.pair();
    assert!([7001, 7002].iter().all(|&port| TcpListener::bind(("127.0.0.1", port)).is_err()));
    let error = rig.domain.open_iface(&rig.resource, &IfaceParams::default()).err().unwrap();
    assert!(error.to_string().contains("UCX_TCP_PORT_RANGE"), "{error}");
    one.establish(&other, 0);
    drop((one, other));
    let (one, other) = rig.pair();
    one.establish(&other, 0);
}

fn families_pair_up_or_say_why_not(rig: &Rig) {
    if TcpListener::bind("[::1]:0").is_err() {
        crate::skip("needs IPv6");
    }
    let [v4, v6, both] =
        ["inet", "inet6", "inet,inet6"].map(|list| node_with(rig, &[("TCP_AF_PRIO", list)]));
    for (from, to) in [(&v6, &both), (&both, &v4)] {
        from.establish(to, 0);
    }
    let error = v4.iface.connect(&v6.iface.address(), 0).err().unwrap();
    assert!(error.to_string().contains("no inet6 address"), "{error}");
}

fn loopback_of_another_host_is_refused(rig: &Rig) {
    let (near, far) = (rig.node(), OtherHost::new().enter(|| node_with(rig, &[])));
    let error = near.iface.connect(&far.iface.address(), 0).err().unwrap();
    assert!(error.cause().contains("another network namespace"), "{error}");
    assert!(near.iface.affinity(&near.iface.address()) > near.iface.affinity(&far.iface.address()));
}

fn stray_bytes_get_no_answer(rig: &Rig) {
    let to = node_with(rig, &[("TCP_PORT_RANGE", PORT), ("TCP_CONN_TIMEOUT", "1s")]);
    let wrong_secret = [&b"rucxtcp\x03"[..], &[0; 32]].concat();
    for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], &wrong_secret, b"rucx"] {
        let (mut stranger, mut answer) = (TcpStream::connect(LISTENER).unwrap(), Vec::new());
        stranger.set_read_timeout(Some(PATIENCE)).unwrap();
        stranger.write_all(bytes).unwrap();
        let _closed_or_reset = stranger.read_to_end(&mut answer);
        assert_eq!((answer, sockets()), (vec![], 0));
    }
    assert_eq!(to.progress(), 0);
    rig.node().establish(&to, 0);
}

fn mute_strangers_keep_no_peer_out(rig: &Rig) {
    let to = node_with(rig, &[("TCP_PORT_RANGE", PORT), ("TCP_CONN_TIMEOUT", "inf")]);
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    let (from, before) = (rig.node(), descriptors());
    let strangers: Vec<_> = (0..300).map(|_| TcpStream::connect(LISTENER).unwrap()).collect();
    let _ep = from.establish(&to, 0);
    assert!(descriptors() <= before + strangers.len() + 128 + 2);
}

/// The address of an iface that has gone, and a listener on its port.
fn impostor(rig: &Rig) -> (Vec<u8>, TcpListener) {
    let address = node_with(rig, &[("TCP_PORT_RANGE", PORT)]).iface.address();
    (address, TcpListener::bind(LISTENER).unwrap())
}

fn a_wrong_answer_names_the_address(rig: &Rig) {
    let (node, (address, listener)) = (rig.node(), impostor(rig));
    let server = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        stream
    });
    let error = failure_to_reach(&node, &address);
    assert!(error.cause().contains(LISTENER) && error.cause().contains("other than"), "{error}");
    drop(server.join());
    let error = failure_to_reach(&node, &address);
    assert!(error.cause().contains(LISTENER) && error.cause().contains("refused"), "{error}");
}

fn no_answer_ends_at_the_deadline(rig: &Rig) {
    // It comes if this process is held up for a second.
    println!("expect-log: it may be stopped");
    let (address, _listener) = impostor(rig);
    let node = node_with(rig, &[("TCP_CONN_TIMEOUT", "100ms"), ("TCP_ANSWER_TIMEOUT", "300ms")]);
    let error = failure_to_reach(&node, &address);
    assert!(error.cause().contains("its host accepted"), "{error}");
    assert_eq!(error.status(), Status::TIMED_OUT, "{error}");
}

fn accepting_rests_without_descriptors(rig: &Rig) {
    println!("expect-log: cannot accept a TCP connection");
    let node = node_with(rig, &[("TCP_PORT_RANGE", PORT)]);
    setrlimit(Resource::RLIMIT_NOFILE, 100, 100).unwrap();
    let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    hoard.pop();
    let _waiting = TcpStream::connect(LISTENER).unwrap();
    let cpu_time = || {
        let usage = getrusage(UsageWho::RUSAGE_SELF).unwrap();
        (usage.user_time() + usage.system_time()).num_milliseconds()
    };
    let before = cpu_time();
    thread::sleep(Duration::from_millis(500));
    assert!(cpu_time() - before < 50, "the background thread spins");
    drop(hoard);
    rig.node().establish(&node, 0);
}

fn a_partition_is_noticed_idle_or_busy(rig: &Rig) {
    let host = OtherHost::new();
    let on_cable = || Rig::configured(&rig.folder, "tcp/cable", IMPATIENT).node();
    let (near, far) = (on_cable(), host.enter(|| [on_cable(), on_cable()]));
    let eps = [near.establish(&far[0], 0), near.establish(&far[1], 1)];
    let cut = Instant::now();
    host.enter(|| ip("address flush dev cable"));
    let sent = Letter::short(1, 0).try_send(&eps[1]);
    // After one unanswered probe, the kernel has ended the connection.
    assert!(sent == Sent::Done || cut.elapsed() >= Duration::from_secs(1), "{sent:?}");
    until(&[&near], || near.failed.borrow().len() == 2);
    for (_, error) in near.failed.take() {
        assert!(error.cause().contains("198.51.100.2"), "{error}");
    }
}

fn a_receiver_that_does_not_read_is_not_dead(rig: &Rig) {
    let (from, to) = (node_with(rig, IMPATIENT), node_with(rig, IMPATIENT));
    let (ep, mut letters, start) = (from.establish(&to, 0), Vec::new(), Instant::now());
    while start.elapsed() < Duration::from_secs(7) {
        letters.extend(fill(&ep, |serial| Letter::packed(serial, 1000)).0);
        from.progress();
        thread::sleep(Duration::from_millis(20));
    }
    to.expect(&letters, &[&from, &to]);
    assert_eq!(from.failed.take(), []);
}
