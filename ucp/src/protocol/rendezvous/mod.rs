//! Messages that wait at the sender until they have matched.
//!
//! The sender makes an offer, with keys if the receiver could read the message. The receiver
//! chooses how it comes:
//!
//! - **Pushed** through the message lane, which in shared memory keeps two cores copying.
//! - **Split**: each side copies half, straight between the two buffers.
//! - **Read** by the receiver alone.
//! - **Fetched** or **delivered** by a device, striped over rails.
//! - **Staged**: pushed from a device's memory, through pinned fragments.
//!
//! With a key to copy by, the receiver also watches for a sender that has gone off to compute, and
//! then reads the rest itself, from the far end. Bytes that are both pushed and read are the same
//! bytes, so only a split needs the two sides to agree. The sender of an offer with a key waits for
//! its release.
//!
//! A small synchronous send **encloses** its data in the offer, and waits only for the release.

mod claim;
mod direct;
mod enclosed;
mod grant;
mod race;
mod receiver;
mod sender;
mod split;
mod staging;
mod unloading;

pub(crate) use claim::ClaimTable;
pub(crate) use direct::{Delivered, Fetched, Withdrawn};
pub(crate) use enclosed::Receipts;
pub(crate) use race::Race;
pub(crate) use receiver::{Offered, Rendezvous};
pub(super) use sender::offer;
pub(crate) use sender::{Assist, OpenOffer, Push};
pub(crate) use split::OnNeed;
pub(crate) use unloading::PeerPool;

/// What an offer waits for.
const MATCH: &str = "the peer to post a receive for it, and take it";
