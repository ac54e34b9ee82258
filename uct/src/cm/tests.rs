use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use ucs::config::Config;
use ucs::{EventSet, Interest, Status};

use super::*;
use crate::Registry;

const ANY_PORT: &str = "127.0.0.1:0";

/// One manager that is both the server and its clients.
struct Rig {
    manager: Manager,
    listener: Listener,
    heard: VecDeque<Event>,
}

impl Rig {
    fn new(limits: Limits) -> Self {
        Self::over(Carriers::tcp(), limits)
    }

    fn over(carriers: Carriers, limits: Limits) -> Self {
        let manager = Manager::with_limits(carriers, limits).unwrap();
        let listener = manager.listen(ANY_PORT.parse().unwrap(), 1).unwrap();
        Self { manager, listener, heard: VecDeque::new() }
    }

    fn connect(&self, data: &[u8]) -> Connection {
        self.manager.connect(self.listener.address(), None, data, 2).unwrap()
    }

    fn stranger(&self) -> TcpStream {
        let stream = TcpStream::connect(self.listener.address()).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream
    }

    fn until(&mut self, mut done: impl FnMut(&Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            assert!(start.elapsed() < Duration::from_secs(20), "nothing happened");
            self.manager.progress(|event| self.heard.push_back(event));
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn next(&mut self) -> Event {
        self.until(|rig| !rig.heard.is_empty());
        self.heard.pop_front().unwrap()
    }

    fn request(&mut self) -> Request {
        let Event::Request { cookie: 1, request } = self.next() else { panic!("no request") };
        request
    }

    fn failure(&mut self) -> Status {
        let Event::Failed { cookie: 2, error } = self.next() else { panic!("no failure") };
        error.status()
    }

    fn until_dismissed(&mut self, mut stranger: TcpStream) {
        self.until(|_| stranger.read(&mut [0; 64]).is_ok_and(|read| read == 0));
    }
}

/// Bound, so that the port stays ours, but not listening.
fn closed_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&ANY_PORT.parse::<SocketAddr>().unwrap().into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[test]
fn both_sides_get_the_data_the_addresses_and_the_disconnection() {
    let mut rig = Rig::new(Limits::default());
    let client = rig.connect(&[5; MAX_PRIVATE_DATA]);
    assert_eq!(client.notify().unwrap_err().status(), Status::NOT_CONNECTED);
    let request = rig.request();
    assert_eq!(request.data(), [5; MAX_PRIVATE_DATA]);
    assert_eq!(request.client_address(), client.local_address());
    let server = request.accept(b"welcome", 3).unwrap();
    assert_eq!(server.local_address(), client.remote_address());
    assert!(matches!(rig.next(), Event::Accepted { cookie: 2, data } if data == b"welcome"));
    client.notify().unwrap();
    client.disconnect();
    assert!(matches!(rig.next(), Event::Notified { cookie: 3 }));
    assert!(matches!(rig.next(), Event::Disconnected { cookie: 3 }));
    server.disconnect();
    assert!(matches!(rig.next(), Event::Disconnected { cookie: 2 }));
    rig.until(|rig| rig.manager.arm());
}

#[test]
fn the_answer_outlives_a_dropped_connection() {
    let mut rig = Rig::new(Limits::default());
    let _client = rig.connect(b"");
    drop(rig.request().accept(&[9; MAX_PRIVATE_DATA], 3).unwrap());
    assert!(matches!(rig.next(), Event::Accepted { data, .. } if data == [9; MAX_PRIVATE_DATA]));
    assert!(matches!(rig.next(), Event::Disconnected { cookie: 2 }));
}

#[test]
fn each_refusal_has_its_own_status() {
    let mut rig = Rig::new(Limits::default());
    let _rejected = rig.connect(b"");
    rig.request().reject();
    assert_eq!(rig.failure(), Status::REJECTED);

    let deaf = TcpListener::bind(ANY_PORT).unwrap();
    let in_use = rig.manager.listen(deaf.local_addr().unwrap(), 4).err();
    assert_eq!(in_use.map(|error| error.status()), Some(Status::BUSY));

    let (_closed, address) = closed_port();
    let _refused = rig.manager.connect(address, None, b"", 2);
    assert_eq!(rig.failure(), Status::NOT_CONNECTED);

    let web_server = TcpListener::bind(ANY_PORT).unwrap();
    let _misled = rig.manager.connect(web_server.local_addr().unwrap(), None, b"", 2);
    let (mut stream, _) = web_server.accept().unwrap();
    stream.write_all(b"HTTP/1.1 400 Bad Request\r\n").unwrap();
    assert_eq!(rig.failure(), Status::UNREACHABLE);
}

#[test]
fn stray_bytes_are_refused_and_the_listener_goes_on() {
    let mut rig = Rig::new(Limits::default());
    for stray in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\x05", b"rucm\x01\x04\0\0"] {
        let mut stranger = rig.stranger();
        stranger.write_all(stray).unwrap();
        rig.until_dismissed(stranger);
    }
    let _client = rig.connect(b"me");
    assert_eq!(rig.request().data(), b"me");
}

#[test]
fn a_silent_stranger_runs_out_of_time() {
    let mut rig = Rig::new(Limits { patience: Duration::from_millis(50), ..Limits::default() });
    rig.until_dismissed(rig.stranger());
}

#[test]
fn a_crowd_of_strangers_gives_way_to_a_client() {
    let crowded_patience = Duration::from_millis(150);
    let mut rig = Rig::new(Limits { strangers: 2, crowded_patience, ..Limits::default() });
    let (start, [first, _second]) = (Instant::now(), [rig.stranger(), rig.stranger()]);
    let _client = rig.connect(b"me");
    assert_eq!(rig.request().data(), b"me");
    assert!(start.elapsed() > crowded_patience);
    rig.until_dismissed(first);
}

#[test]
fn a_sleeper_is_woken_and_its_next_progress_finds_the_work() {
    let rig = Rig::new(Limits::default());
    let sleeper = EventSet::new().unwrap();
    sleeper.add(rig.manager.event_fd(), 0, Interest::READ).unwrap();
    assert!(rig.manager.arm());
    let _client = rig.connect(b"");
    let mut requests = 0;
    while requests == 0 {
        assert_eq!(sleeper.wait(Some(Duration::from_secs(20)), |_, _| {}), Ok(1));
        assert!(!rig.manager.arm());
        requests = rig.manager.progress(|event| assert!(matches!(event, Event::Request { .. })));
    }
}

/// A carrier that never reaches the listener.
enum Useless {
    Absent,
    /// Dials this address instead.
    Astray(SocketAddr),
    Silent,
}

struct Silence(ucs::EventSet, Ends);

impl Carrier for Useless {
    fn listen(&self, _: SocketAddr) -> ucs::Result<Box<dyn Door>> {
        ucs::bail!(NO_DEVICE, "no device")
    }

    fn dial(&self, remote: SocketAddr, local: Option<SocketAddr>) -> ucs::Result<Box<dyn Channel>> {
        match self {
            Self::Absent => ucs::bail!(NO_DEVICE, "no device"),
            Self::Astray(elsewhere) => tcp::Tcp.dial(*elsewhere, local),
            Self::Silent => Ok(Box::new(Silence(EventSet::new()?, Ends { local: remote, remote }))),
        }
    }

    fn device_with(&self, _: std::net::IpAddr) -> Option<crate::Name> {
        None
    }
}

impl Channel for Silence {
    fn ends(&self) -> Ends {
        self.1
    }

    fn send(&mut self, _: &[u8]) -> ucs::Result<bool> {
        Ok(false)
    }

    fn receive(&mut self, _: &mut [u8]) -> ucs::Result<Option<usize>> {
        Ok(None)
    }

    fn shut_down(&mut self) {}
}

impl std::os::fd::AsFd for Silence {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Each of these, through the tables of the plugin ABI, and then TCP.
fn before_tcp(useless: impl IntoIterator<Item = Useless>) -> Carriers {
    let boxed = useless.into_iter().map(|one| Box::new(one) as Box<dyn Carrier>);
    let exported = boxed.chain([Box::new(tcp::Tcp) as _]).map(crate::abi::carrier::export);
    let loaded = exported.map(crate::abi::carrier::load);
    Carriers(loaded.map(|one| ("a carrier", std::sync::Arc::new(one) as _)).collect())
}

#[test]
fn a_client_passes_over_carriers_that_are_absent_refused_or_silent() {
    let (_closed, nowhere) = closed_port();
    let carriers = before_tcp([Useless::Absent, Useless::Astray(nowhere), Useless::Silent]);
    let dialing_patience = Duration::from_millis(50);
    let mut rig = Rig::over(carriers, Limits { dialing_patience, ..Limits::default() });
    let client = rig.connect(b"me");
    let request = rig.request();
    assert_eq!((request.data(), request.client_address()), (&b"me"[..], client.local_address()));
    request.reject();
    assert_eq!(rig.failure(), Status::REJECTED);
}

#[test]
fn a_client_that_no_carrier_connects_hears_each_cause_that_tells_something() {
    let (_closed, nowhere) = closed_port();
    let mut rig =
        Rig::over(before_tcp([Useless::Astray(nowhere), Useless::Absent]), <_>::default());
    let _client = rig.manager.connect(nowhere, None, b"", 2);
    let Event::Failed { error, .. } = rig.next() else { panic!("no failure") };
    assert_eq!(error.status(), Status::NOT_CONNECTED);
    assert_eq!(error.cause().matches("nothing listens").count(), 2, "{error}");
    assert!(!error.cause().contains("no device"), "{error}");
}

#[test]
fn the_priority_is_read_as_people_type_it() {
    let names = |list| {
        let carriers = Priority::new(list, &Registry::default(), &Config::default())?.carriers()?;
        ucs::Result::<_>::Ok(Vec::from_iter(carriers.0.iter().map(|(name, _)| *name)))
    };
    for list in ["rdmacm,tcp,sockcm", " TCP , ", "*", "sockcm,*"] {
        assert_eq!(names(list).unwrap(), [TCP], "{list}");
    }
    assert!(names("rdmacm").unwrap_err().to_string().contains("add tcp"));
    assert!(names("tcp,udp").unwrap_err().cause().contains("\"udp\""));
}
