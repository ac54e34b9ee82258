//! Messages that wait at the sender until they have matched.
//!
//! The sender makes an offer. The receiver accepts it, and the sender pushes the data through the
//! message lane; in shared memory that keeps two cores copying. If the offer has a key, the
//! receiver also watches for a sender that has gone off to compute, and reads the message itself
//! from the far end until the two meet. Bytes that come both ways are the same bytes, so the two
//! sides need not agree on where that is. The sender of such an offer waits for its release.

mod receiver;
mod sender;

pub(crate) use receiver::{Offered, Rendezvous};
pub(super) use sender::offer;
pub(crate) use sender::{OpenOffer, Push};
