//! The ways that a message can travel, and the choice among them.
//!
//! An operation that cannot finish at once becomes a piece of [`Work`] in one of its endpoint's
//! queues. Each kind has its own state, and must say both how it advances and how it is aborted.

mod assembly;
mod cancel;
mod contest;
mod eager;
mod flow;
mod fragments;
mod handover;
mod landing;
mod message;
mod rendezvous;
mod select;
mod spool;
mod table;

pub(crate) use assembly::{Arrival, Assembly};
pub(crate) use flow::{Allowance, Intake};
pub(crate) use fragments::Fragments;
use fragments::Step;
pub(crate) use handover::Handover;
pub(crate) use landing::{Landing, Receive};
pub use message::Delivery;
pub(crate) use message::Envelope;
pub(crate) use rendezvous::{
    ClaimTable, Delivered, Fetched, Offered, OnNeed, OpenOffer, PeerPool, Race, Receipts,
    Rendezvous, Withdrawn,
};
pub(crate) use select::{Plan, Thresholds};
pub(crate) use table::Scheme;
use ucs::Status;

use crate::Endpoint;
use crate::inspect::report::Waiting;

pub(crate) trait Protocol: Into<Work> {
    /// Does what the lane has room for. Returns what is left, which stays first in its queue.
    fn advance(self, endpoint: &Endpoint) -> Option<Work>;

    /// Completes whatever the user is waiting for with `status`.
    fn abort(self, status: Status);

    /// `None` for what is no operation of the user's.
    fn describe(&self) -> Option<Waiting> {
        None
    }
}

/// What queued work waits for.
pub(crate) const ROOM: &str = "room at the peer, which has to call progress or post receives";

macro_rules! work {
    ($($kind:ident($state:ty),)*) => {
        /// An enum, not a box, so that queueing allocates nothing.
        pub(crate) enum Work {
            $($kind($state),)*
        }

        $(impl From<$state> for Work {
            fn from(state: $state) -> Self {
                Self::$kind(state)
            }
        })*

        impl Protocol for Work {
            fn advance(self, endpoint: &Endpoint) -> Option<Work> {
                match self {
                    $(Self::$kind(state) => state.advance(endpoint),)*
                }
            }

            fn abort(self, status: Status) {
                match self {
                    $(Self::$kind(state) => state.abort(status),)*
                }
            }

            fn describe(&self) -> Option<Waiting> {
                match self {
                    $(Self::$kind(state) => state.describe(),)*
                }
            }
        }
    };
}

work! {
    Notice(crate::endpoint::Notice),
    Greeting(crate::endpoint::Greeting),
    Message(message::Message),
    Eager(eager::Eager),
    Push(rendezvous::Push),
    Assist(rendezvous::Assist),
    Stream(crate::stream::StreamSend),
    Put(crate::rma::Put),
    Ask(crate::rma::Ask),
    GetReply(crate::rma::GetReply),
    Barrier(crate::rma::Barrier),
    LateAtomic(crate::rma::LateAtomic),
    Letter(crate::link::Letter),
}
