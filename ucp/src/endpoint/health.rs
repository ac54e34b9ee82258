//! Noticing that a peer has gone, and ending all that waited for it.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

use ucs::{Error, Result, Status};

use super::Endpoint;
use crate::protocol::Rendezvous;

/// Called once, from progress, when the endpoint fails.
pub type ErrorHandler = Box<dyn FnOnce(&Endpoint, &Error)>;

#[derive(Default)]
pub(super) struct Health {
    failure: OnceCell<Error>,
    /// The failure cost the user something, which a flush or a close must not hide.
    lost_work: Cell<bool>,
    expected: Cell<bool>,
    handler: Cell<Option<ErrorHandler>>,
    /// The user has the cause, from the log or a handler.
    told: Cell<bool>,
    /// The peer's last greeting was a goodbye, so its going is no accident.
    said_goodbye: Cell<bool>,
    /// The failure to come.
    doom: OnceCell<Error>,
    /// `None` if the peer has been heard since we last looked.
    silent_since: Cell<Option<Instant>>,
    peer_era: Cell<u32>,
}

impl Endpoint {
    /// Why the endpoint no longer works.
    pub fn error(&self) -> Option<&Error> {
        self.health.failure.get()
    }

    pub fn set_error_handler(&self, handler: Option<ErrorHandler>) {
        self.health.handler.set(handler);
    }

    /// Why the endpoint no longer works, for the log: once, and not if the user handles failures.
    pub fn untold_error(&self) -> Option<&Error> {
        self.error().filter(|_| !self.expects_failure() && !self.health.told.replace(true))
    }

    pub(crate) fn expects_failure(&self) -> bool {
        self.health.expected.get()
    }

    pub(super) fn expect_failure(&self) {
        self.health.expected.set(true);
        self.worker.watch_peers_strictly();
    }

    pub(super) fn note_goodbye(&self, said: bool) {
        self.health.said_goodbye.set(said);
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<Status> {
        self.error().map(Error::status)
    }

    /// What a flush or a close of a failed endpoint reports.
    pub(crate) fn loss(&self) -> Status {
        self.failure().filter(|_| self.health.lost_work.get()).unwrap_or(Status::OK)
    }

    #[inline]
    pub(crate) fn check_usable(&self) -> Result<()> {
        self.error().map_or(Ok(()), |error| Err(error.clone()))
    }

    #[inline]
    pub(crate) fn heard_from(&self) {
        self.health.silent_since.set(None);
    }

    /// For how long the peer has sent no fragment, as far as calls to this have seen.
    pub(crate) fn silence(&self, now: Instant) -> Duration {
        let since = self.health.silent_since.get().unwrap_or(now);
        self.health.silent_since.set(Some(since));
        now - since
    }

    /// Counts the peer's aborts, each of which voids its offers so far.
    pub(crate) fn peer_era(&self) -> u32 {
        self.health.peer_era.get()
    }

    pub(crate) fn check_peer(&self) {
        if let Err(error) = self.check_lane() {
            self.doom(error);
        }
    }

    /// Fails the endpoint once the peer's last words have been heard.
    pub(crate) fn doom(&self, error: Error) {
        if self.health.doom.set(error).is_ok() && self.failure().is_none() {
            self.heard_from();
            self.worker.doomed.push(self.share());
            self.worker.stay_awake();
        }
    }

    pub(crate) fn is_doomed(&self) -> bool {
        self.health.doom.get().is_some()
    }

    pub(crate) fn meet_doom(&self) {
        let Some(cause) = self.health.doom.get() else { return };
        // That is a transport's word for a peer that has left in good order.
        let has_left = cause.status() == Status::NOT_CONNECTED;
        self.peer_announced.set(false);
        self.fail(match has_left {
            true => Error::new(Status::CONNECTION_RESET, cause.cause()),
            false => cause.clone(),
        });
        let Health { said_goodbye, told, expected, .. } = &self.health;
        if !(has_left || said_goodbye.get() || told.get() || expected.get()) {
            self.worker.note_death(self.share());
        }
    }

    /// Completes everything outstanding with the error, and tells the user. The caller owns a share.
    pub(crate) fn fail(&self, error: Error) {
        if self.failure().is_some() {
            return self.release_if_unused();
        }
        if !self.close_lanes() {
            return self.doom(error);
        }
        let error = self.health.failure.get_or_init(|| match self.peer_id() {
            Some(peer) => error.context(format_args!("endpoint to worker {peer:016x}")),
            None => error,
        });
        // Set first, since callbacks below may flush or close.
        self.health.lost_work.set(self.rma.is_outstanding());
        let lost = self.abort_own_work(error.status())
            | self.abort_assembly(error.status())
            | self.worker.fail_receives(error.status(), |receive| receive.endpoint.is(self))
            | self.abort_stream(error.status());
        if !self.is_held() {
            self.give_up_stream();
        }
        self.advance();
        drop(self.worker.probing.with(|probing| probing.remove(&self.key)));
        self.health.lost_work.set(self.health.lost_work.get() || lost);
        if self.health.lost_work.get() && self.untold_error().is_some() {
            log::error!("{error}");
        } else {
            log::debug!("{error}");
        }
        if let Some(handler) = self.health.handler.take() {
            self.health.told.set(true);
            handler(self, error);
        }
        self.release_if_unused();
    }

    /// Ends the user's sends and flushes on a lane that holds no loan. True if there were any.
    pub(super) fn abort_own_work(&self, status: Status) -> bool {
        self.abort_leaving(status) | self.abort_unsent(status)
    }

    /// The same, but for those that only wait to have left.
    pub(super) fn abort_unsent(&self, status: Status) -> bool {
        self.abort_ordered(status)
            | self.worker.fail_offers(self, status)
            | self.worker.fail_receives(status, |receive| {
                receive.endpoint.is(self) && receive.rendezvous.is_none()
            })
            | self.rma.abort(status)
    }

    /// The peer has given up its unfinished sends.
    pub(super) fn void_peer_sends(&self, ends_now: fn(&Rendezvous) -> bool) {
        self.health.peer_era.set(self.peer_era().wrapping_add(1));
        self.abort_assembly(Status::CANCELED);
        self.worker.fail_receives(Status::CANCELED, |receive| {
            receive.endpoint.is(self) && receive.rendezvous.as_ref().is_some_and(ends_now)
        });
    }

    /// For a worker that is being destroyed: lets go of everything, and runs no callback.
    pub(crate) fn discard(&self) {
        self.log_traffic();
        self.say_farewell();
        self.close_lanes();
        self.health.failure.get_or_init(|| ucs::error!(CANCELED, "the worker has been destroyed"));
        self.discard_outbox();
        self.discard_stream();
        self.rma.discard();
        drop((self.assembly.take(), self.health.handler.take()));
    }
}
