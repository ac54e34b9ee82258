//! The connections of one iface, and the event set that watches them.

use std::os::fd::AsFd;
use std::rc::Rc;

use socket2::Socket;
use ucs::system::Origin;
use ucs::{EventSet, Interest, Key, Lent, Result, Slab};

pub struct Link {
    pub socket: Socket,
    pub role: Role,
}

#[derive(Clone, Copy)]
pub enum Role {
    Listening,
    Receiving,
    Sending { cookie: u64 },
}

pub struct Links {
    pub ready: EventSet,
    /// Only ever lent for a moment, since handlers connect and drop endpoints.
    all: Lent<Slab<Rc<Link>>>,
    origin: Origin,
}

impl Links {
    pub fn new() -> Result<Self> {
        Ok(Self { ready: EventSet::new()?, all: Lent::default(), origin: Origin::here() })
    }

    pub fn add(&self, socket: Socket, role: Role) -> Result<(Key, Rc<Link>)> {
        let interest = match role {
            Role::Listening | Role::Receiving => Interest::READ,
            Role::Sending { .. } => Interest::empty(),
        };
        let link = Rc::new(Link { socket, role });
        self.all.with(|all| {
            self.ready.add(link.socket.as_fd(), all.vacant_key().to_bits(), interest)?;
            Ok((all.insert(Rc::clone(&link)), link))
        })
    }

    pub fn get(&self, key: Key) -> Option<Rc<Link>> {
        self.all.with(|all| all.get(key).cloned())
    }

    /// A hang-up is reported whatever the interest.
    pub fn watch(&self, key: Key, interest: Interest) {
        if let Some(link) = self.get(key) {
            let changed = self.ready.modify(link.socket.as_fd(), key.to_bits(), interest);
            changed.expect("each link is in the set");
        }
    }

    pub fn remove(&self, key: Key) {
        // A forked child shares the set with its parent, and must leave it as it is.
        if let Some(link) = self.all.with(|all| all.remove(key))
            && self.origin.is_here()
        {
            self.ready.remove(link.socket.as_fd()).expect("each link is in the set");
        }
    }
}
