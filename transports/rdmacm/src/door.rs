//! A listening identifier.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use ucs::Result;
use uct::cm;

use crate::channel::Channel;
use crate::id::{Event, Id};

pub struct Door(Id);

impl Door {
    pub fn open(address: SocketAddr) -> Result<Self> {
        let id = Id::new()?;
        id.bind(address)?;
        id.listen()?;
        Ok(Self(id))
    }
}

impl cm::Door for Door {
    fn address(&self) -> SocketAddr {
        self.0.ends().local
    }

    /// A client that cannot be served is rejected, and then tries its next connection manager.
    fn accept(&mut self) -> Result<Option<Box<dyn cm::Channel>>> {
        match self.0.next_event()? {
            Some(Event { request: Some(request), .. }) if request.is_greeting => {
                match Id::adopt(request).and_then(Channel::accept) {
                    Ok(channel) => return Ok(Some(Box::new(channel))),
                    Err(error) => log::info!("rdmacm turned a client away: {error}"),
                }
            }
            Some(Event { request: Some(_), .. }) => {
                log::debug!("rdmacm turned a client away that is not this version of rucx");
            }
            Some(Event { name, .. }) => log::info!("the listener at {} got {name}", self.address()),
            None => {}
        }
        Ok(None)
    }
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
