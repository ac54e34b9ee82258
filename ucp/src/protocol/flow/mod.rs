//! Keeps what a worker holds for its user under `UCX_MAX_UNEXPECTED`, by making its senders wait.
//!
//! A worker's address states its limit. An endpoint to such a worker may send one window of
//! tagged bytes and one of stream bytes, and asks for the next when half is spent. The worker
//! answers while it is under its limit. An endpoint to any other worker does none of this.
//!
//! Waiting must not keep back what the receiver waits for. So a worker over its limit still lets
//! tagged messages come as offers, whose data stays with the sender, if it has a receive that
//! nothing matches or if other work is queued behind them. Stream data waits in a queue of its
//! own, and is let through when its stream has been read dry.

mod receiver;
mod sender;

pub(crate) use receiver::Intake;
pub(crate) use sender::Allowance;

/// The two kinds of data that a worker holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Tagged,
    Stream,
}

/// How badly a sender wants an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// Half of its window is spent.
    Soon,
    /// A tagged message waits.
    Stalled,
    /// Other work waits behind that.
    Urgent,
}

impl Kind {
    fn from_wire(word: u32) -> Self {
        if word == Self::Stream as u32 { Self::Stream } else { Self::Tagged }
    }
}

impl Need {
    fn from_wire(word: u32) -> Self {
        *[Self::Soon, Self::Stalled].get(word as usize).unwrap_or(&Self::Urgent)
    }
}
