//! Closing. It never waits for the peer's answer unless emulated writes are unconfirmed: a peer
//! that sits in a launcher's barrier calls no progress.

use std::rc::Rc;

use ucs::{Result, Status, bail};

use super::Endpoint;
use crate::{Options, Outcome, Started};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseMode {
    /// Completes when a flush would.
    Flush,
    /// Completes at once, and this endpoint's unfinished sends complete with `CANCELED`.
    Force,
}

impl Endpoint {
    /// The endpoint goes on answering its peer for as long as that needs it.
    pub fn close(self: Rc<Self>, mode: CloseMode, options: &Options) -> Result<Started> {
        if self.is_packing() {
            bail!(BUSY, "an endpoint cannot be closed from a datatype function that packs for it");
        }
        self.held.set(false);
        self.set_error_handler(None);
        self.abort_stream(Status::CANCELED);
        self.discard_stream();
        // A server may never answer, and with nothing sent there is no reason to wait for it.
        let mode = if self.has_only_called() { CloseMode::Force } else { mode };
        let started = match mode {
            CloseMode::Flush => {
                let flushed = self.flush_or_report(options, self.loss());
                self.say_goodbye(false);
                flushed
            }
            CloseMode::Force => {
                self.abandon_sends();
                // A device's access cannot be taken back, and is soon over.
                match self.has_transfers() {
                    true => self.flush_or_report(options, Status::OK),
                    false => self.worker.finished(options, Outcome::OK),
                }
            }
        };
        if self.names.connected {
            self.peer_announced.set(false);
            self.void_peer_sends();
            if self.peer.get().is_none() && mode == CloseMode::Force {
                self.fail(ucs::error!(CANCELED, "the endpoint was closed before it had connected"));
            }
        }
        self.release_if_unused();
        started
    }

    /// Cancels what the user has outstanding, here and at the peer.
    pub(crate) fn abandon_sends(&self) {
        if self.failure().is_some() {
            return;
        }
        if let Err(error) = self.take_back_loans() {
            return self.fail(error);
        }
        self.abort_own_work(Status::CANCELED);
        self.say_goodbye(true);
    }
}
