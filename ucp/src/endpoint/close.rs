//! Closing. It never waits for the peer's answer unless emulated writes are unconfirmed: a peer
//! that sits in a launcher's barrier calls no progress.

use std::rc::Rc;

use ucs::{Result, Status, bail};

use super::Endpoint;
use crate::link::Then;
use crate::{Immediacy, Options, Outcome, Started};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseMode {
    /// Completes when a flush would.
    Flush,
    /// This endpoint's unfinished sends complete with `CANCELED`. It waits only for what a device
    /// is doing with the user's memory.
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
                self.outlast_transfers(options)
            }
        };
        if self.names.connected {
            self.peer_announced.set(false);
            // Nothing can stop the peer's device from writing into a buffer that it has been given.
            self.void_peer_sends(|rendezvous| !rendezvous.is_delivered());
            if self.peer.get().is_none() && mode == CloseMode::Force {
                self.fail(ucs::error!(CANCELED, "the endpoint was closed before it had connected"));
            }
        }
        self.release_if_unused();
        started
    }

    /// A device's access cannot be taken back, and is soon over whatever the peer does.
    fn outlast_transfers(&self, options: &Options) -> Result<Started> {
        let mut rails = self.rails_with_accesses();
        rails.extend(self.known_rails().into_iter().filter(|_| self.moving.get() > 0));
        rails.extend(self.message_link().filter(|link| link.holds_loans()));
        match options.immediacy {
            _ if rails.is_empty() => self.worker.finished(options, Outcome::OK),
            Immediacy::Required => Ok(Started::NOT_NOW),
            _ => self.worker.start(options, |request| {
                self.worker
                    .transfer(rails.into_iter().map(|rail| (rail, None)), Then::Drained(request));
            }),
        }
    }

    /// Cancels what the user has outstanding, here and at the peer.
    pub(crate) fn abandon_sends(&self) {
        if self.failure().is_some() {
            return;
        }
        if self.is_lending() {
            // A message that a device has yet to read will arrive, so its buffer is not free.
            self.abort_unsent(Status::CANCELED);
        } else if let Err(error) = self.take_back_loans() {
            return self.fail(error);
        } else {
            self.abort_own_work(Status::CANCELED);
        }
        self.say_goodbye(true);
    }
}
