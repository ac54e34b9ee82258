//! The lock-free structures in a receiver's segment. No system call, clock or address appears
//! here, so that the code which ships is the code which `loom` explores.

mod inbox;
#[cfg(all(test, loom))]
mod models;
mod pace;
mod receiver;
mod recovery;
mod ring;
mod seats;
mod sender;
mod sync;

pub(crate) use inbox::{Inbox, Nameplate};
pub(crate) use pace::Pace;
pub(crate) use receiver::{Receiver, Rest, Turn};
pub(crate) use ring::MAX_MESSAGE;
pub(crate) use seats::{SEATS, SeatNumber};
pub(crate) use sender::Sender;

/// A model has room for every interleaving only if the queues are tiny.
const fn scaled(shipped: usize, modelled: usize) -> usize {
    if cfg!(all(test, loom)) { modelled } else { shipped }
}
