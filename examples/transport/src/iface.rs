//! Connecting, receiving and sleeping.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use nix::libc::{SOCK_CLOEXEC, SOCK_NONBLOCK};
use socket2::{Domain, Socket, Type};
use ucs::{Error, Interest, Key, Result, error};
use uct::{Capabilities, ConnectParams, Cost, Events, Handler, IfaceAttr};
use zerocopy::{FromZeros, IntoBytes};

use crate::ep::Ep;
use crate::links::{Links, Role};
use crate::wire::{Address, MAX_MESSAGE, Packet};

/// How many messages one turn of progress takes from one sender.
const BATCH: u32 = 16;
/// Rough figures, which put this transport behind shared memory and ahead of TCP.
const COST: Cost = Cost { latency: 1e-6, overhead: 1e-6, bandwidth: 2e9 };

pub struct Iface {
    address: Address,
    links: Rc<Links>,
    send_buffer: usize,
    /// Only progress borrows this, and progress is never re-entered.
    packet: RefCell<Packet>,
    has_warned: Cell<bool>,
}

fn new_socket() -> io::Result<Socket> {
    Socket::new(Domain::UNIX, Type::SEQPACKET.nonblocking(), None)
}

impl Iface {
    pub fn open(send_buffer: usize) -> Result<Self> {
        let (address, links) = (Address::random(), Rc::new(Links::new()?));
        let listen = || -> io::Result<Socket> {
            let socket = new_socket()?;
            socket.bind(&address.of_socket())?;
            socket.listen(i32::MAX)?;
            Ok(socket)
        };
        let socket =
            listen().map_err(|cause| Error::os("cannot listen on a Unix socket", cause))?;
        links.add(socket, Role::Listening)?;
        let packet = RefCell::new(Packet::new_zeroed());
        Ok(Self { address, links, send_buffer, packet, has_warned: Cell::new(false) })
    }

    /// Returns how many events there were.
    fn serve(&self, key: Key, happened: Interest, events: &Events<'_>) -> u32 {
        // A handler may have dropped the endpoint earlier in this turn.
        let Some(link) = self.links.get(key) else { return 0 };
        match link.role {
            Role::Listening => self.accept(&link.socket),
            Role::Receiving => self.receive(key, &link.socket, events),
            Role::Sending { cookie } if happened.contains(Interest::ERROR) => {
                self.links.remove(key);
                events.failed(cookie, error!(CONNECTION_RESET, "the Unix socket was closed"));
                1
            }
            // There is room again, which the sender finds at its next try.
            Role::Sending { .. } => {
                self.links.watch(key, Interest::empty());
                1
            }
        }
    }

    fn accept(&self, listener: &Socket) -> u32 {
        let added = match listener.accept4(SOCK_CLOEXEC | SOCK_NONBLOCK) {
            Ok((socket, _)) => self.links.add(socket, Role::Receiving),
            Err(cause) => Err(Error::os("cannot accept a Unix socket", cause)),
        };
        // A caller that was not accepted waits, and is tried again at each turn.
        if let Err(error) = &added
            && !self.has_warned.replace(true)
        {
            log::warn!("{error}");
        }
        added.is_ok().into()
    }

    fn receive(&self, key: Key, mut socket: &Socket, events: &Events<'_>) -> u32 {
        let mut packet = self.packet.borrow_mut();
        for count in 0..BATCH {
            match socket.read(packet.as_mut_bytes()) {
                Ok(length @ Packet::HEADER..) if packet.secret == self.address.secret => {
                    events.message(packet.id as u8, &packet.message[..length - Packet::HEADER]);
                }
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return count,
                // The sender has gone, or is a stranger.
                _ => {
                    self.links.remove(key);
                    return count + 1;
                }
            }
        }
        BATCH
    }

    fn for_each_ready(&self, on_ready: impl FnMut(u64, Interest)) -> usize {
        self.links.ready.wait(Some(Duration::ZERO), on_ready).expect("the event set is open")
    }
}

impl uct::transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        IfaceAttr {
            max_short: MAX_MESSAGE - size_of::<u64>(),
            max_packed: MAX_MESSAGE,
            ..IfaceAttr::new(Capabilities::MESSAGES, COST)
        }
    }

    fn address(&self) -> Vec<u8> {
        self.address.pack()
    }

    /// The kernel connects at once, and keeps what is sent until the peer accepts. It also refuses
    /// at once if the name is not here, which proves whether the peer is in reach.
    fn connect(&self, address: &[u8], params: ConnectParams) -> Result<Ep> {
        let peer = Address::parse(address)?;
        let dial = || -> io::Result<Socket> {
            let socket = new_socket()?;
            socket.set_send_buffer_size(self.send_buffer)?;
            socket.connect(&peer.of_socket())?;
            Ok(socket)
        };
        let socket = dial().map_err(|cause| Error::os("cannot reach the peer's socket", cause))?;
        Ep::new(&self.links, socket, peer.secret, params.cookie)
    }

    /// Only a system call can tell whether a packet has come, so progress always has to look.
    fn attention(&self) -> &AtomicU32 {
        static ALWAYS: AtomicU32 = AtomicU32::new(1);
        &ALWAYS
    }

    fn progress(&self, events: &Events<'_>) -> u32 {
        let mut count = 0;
        self.for_each_ready(|key, happened| {
            count += self.serve(Key::from_bits(key), happened, events);
        });
        count
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.links.ready.as_fd())
    }

    /// The set is readable for as long as there is work, so no event can be missed.
    fn arm(&self) -> bool {
        self.for_each_ready(|_, _| {}) == 0
    }
}
