//! Sending.

use std::cell::{Cell, RefCell};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::{Rc, Weak};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, send};
use socket2::Socket;
use ucs::{Interest, Key, Result};
use uct::Sent;
use zerocopy::{FromZeros, IntoBytes};

use crate::links::{Link, Links, Role};
use crate::wire::Packet;

pub struct Ep {
    link: Rc<Link>,
    key: Key,
    /// Weak, so that the iface's sockets close with the iface.
    links: Weak<Links>,
    /// Borrowed while a message is packed, so a send from inside `pack` finds no room.
    packet: RefCell<Packet>,
    has_lost_a_packet: Cell<bool>,
}

impl Ep {
    pub fn new(links: &Rc<Links>, socket: Socket, secret: u64, cookie: u64) -> Result<Self> {
        let (key, link) = links.add(socket, Role::Sending { cookie })?;
        Ok(Self {
            link,
            key,
            links: Rc::downgrade(links),
            packet: RefCell::new(Packet { secret, ..Packet::new_zeroed() }),
            has_lost_a_packet: Cell::new(false),
        })
    }

    /// A Unix socket that is writable takes a packet whole.
    fn has_room(&self) -> bool {
        let mut socket = [PollFd::new(self.link.socket.as_fd(), PollFlags::POLLOUT)];
        poll(&mut socket, PollTimeout::ZERO).is_ok()
            && socket[0].revents() == Some(PollFlags::POLLOUT)
    }

    /// A sender that sleeps after this wakes when there is room.
    fn refuse(&self) -> Sent {
        if let Some(links) = self.links.upgrade() {
            links.watch(self.key, Interest::WRITE);
        }
        Sent::Full
    }
}

impl uct::transport::Ep for Ep {
    fn send_packed(&self, id: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        let Some(mut packet) = self.packet.try_borrow_mut().ok().filter(|_| self.has_room()) else {
            return self.refuse();
        };
        packet.id = id.into();
        let length = Packet::HEADER + pack(&mut packet.message[..capacity]);
        let socket = &self.link.socket;
        let sent = send(socket.as_raw_fd(), &packet.as_bytes()[..length], MsgFlags::MSG_NOSIGNAL);
        if let Err(errno) = sent {
            // Nothing may follow a lost packet. Progress finds the hang-up, and fails the endpoint.
            log::debug!("cannot send on a Unix socket: {errno}");
            _ = socket.shutdown(Shutdown::Both);
            self.has_lost_a_packet.set(true);
        }
        self.flush()
    }

    /// The kernel has all that was sent. What is queued here ends in the endpoint's failure.
    fn flush(&self) -> Sent {
        if self.has_lost_a_packet.get() { Sent::Queued } else { Sent::Done }
    }
}

impl Drop for Ep {
    fn drop(&mut self) {
        if let Some(links) = self.links.upgrade() {
            links.remove(self.key);
        }
    }
}
