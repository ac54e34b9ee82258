//! One turn of progress. Handlers run from here, with no ledger or table lent.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::time::Duration;

use ucs::{Error, Interest, Key, Status};
use uct::{Events, Handler};

use super::Hub;
use crate::agent::Mail;
use crate::input::Intake;
use crate::link::{Ledger, Link, Stage};
use crate::pace::Polling;
use crate::wire::frame::Kind;

impl Hub {
    #[inline]
    pub(crate) fn progress(&self, events: &Events<'_>) -> u32 {
        let mut count = 0;
        if self.agent.has_mail() {
            count += self.collect_mail(events);
        }
        count += self.visit_listed(events);
        let links = self.open_links.get();
        let plan = self.polling.with(|polling| polling.plan(links, ucs::time::coarse_now));
        if let Some(link) = plan.direct.and_then(|key| self.link(key)) {
            count += self.receive(&link, events);
        }
        if plan.sweep || self.blocked_links.get() > 0 {
            count += self.sweep(events);
        }
        // What the handlers sent leaves in this turn.
        count + self.visit_listed(events)
    }

    pub(crate) fn arm(&self) -> bool {
        self.polling.with(Polling::look_everywhere);
        // Sockets and mail keep the event set readable for as long as they need attention.
        !self.made_room.take()
            && !self.agent.has_mail()
            && self.to_visit.with(|keys| keys.is_empty())
            && self.events.wait(Some(Duration::ZERO), |_, _| ()) == Ok(0)
    }

    #[cold]
    fn collect_mail(&self, events: &Events<'_>) -> u32 {
        let mut failures = Vec::new();
        let mut count = 0;
        for Mail { pair, we_dialed, outcome } in self.agent.take_mail() {
            let link = self.table.with(|table| {
                table
                    .find(pair, Link::lacks_socket)
                    .unwrap_or_else(|| table.add(pair, Stage::Dialing))
            });
            match outcome.and_then(|channel| self.open(&link, channel)) {
                Ok(()) if we_dialed && link.ledger.with(|ledger| ledger.members.is_empty()) => {
                    self.send_control(&link, Kind::Idle);
                }
                Ok(()) => count += self.announce_room(&link),
                Err(error) => {
                    self.close(&link);
                    failures.push((link, error));
                }
            }
        }
        // Only now may handlers run: one that dialed earlier would overlook the mail in our hands.
        count + failures.iter().map(|(link, error)| report(link, error, events)).sum::<u32>()
    }

    fn sweep(&self, events: &Events<'_>) -> u32 {
        let mut count = 0;
        let waited = self.events.wait(Some(Duration::ZERO), |token, ready| {
            let Some(link) = self.link(Key::from_bits(token)) else { return };
            if ready.contains(Interest::WRITE) {
                count += self.visit(&link, events);
            }
            if ready.intersects(Interest::READ | Interest::ERROR) {
                count += self.receive(&link, events);
            }
        });
        if let Err(error) = waited {
            log::error!("{error}");
        }
        count
    }

    #[inline]
    fn visit_listed(&self, events: &Events<'_>) -> u32 {
        let mut count = 0;
        for _ in 0..self.to_visit.with(|keys| keys.len()) {
            if let Some(link) = self.to_visit.with(VecDeque::pop_front).and_then(|k| self.link(k)) {
                link.ledger.with(|ledger| ledger.is_listed = false);
                count += self.visit(&link, events);
            }
        }
        count
    }

    /// Writes what waits on a link, and acts on what that completes.
    fn visit(&self, link: &Link, events: &Events<'_>) -> u32 {
        let wrote = self.write(link);
        let count = complete_flushes(link, events) + self.announce_room(link);
        link.ledger.with(|ledger| {
            if ledger.has_complete_flush() {
                self.visit_later(link, ledger);
            }
        });
        self.close_if_spent(link);
        count.max(wrote.into())
    }

    fn announce_room(&self, link: &Link) -> u32 {
        let is_news = link.ledger.with(|ledger| ledger.has_refused) && self.has_room(link);
        if is_news {
            link.ledger.with(|ledger| ledger.has_refused = false);
            self.made_room.set(true);
        }
        is_news.into()
    }

    #[inline]
    fn receive(&self, link: &Link, events: &Events<'_>) -> u32 {
        let mut intake = Intake::default();
        let result = link.if_open(|channel| {
            let buffers = &mut self.buffers.borrow_mut();
            link.input.borrow_mut().read(channel, buffers, events, &mut intake)
        });
        if let Some(Err(error)) = result {
            return intake.events + self.fail(link, error, events);
        }
        if intake.bytes > 0 {
            self.polling.with(|polling| polling.heard_from(link.key));
        }
        if intake.heard_idle || intake.heard_bye {
            self.consider_release(link, &intake);
        }
        intake.events
    }

    #[cold]
    fn consider_release(&self, link: &Link, intake: &Intake) {
        let says_bye = link.ledger.with(|ledger| {
            ledger.heard_bye |= intake.heard_bye;
            let says_bye = intake.heard_idle && ledger.members.is_empty() && !ledger.said_bye;
            ledger.said_bye |= says_bye;
            says_bye
        });
        if says_bye {
            self.send_control(link, Kind::Bye);
        }
        self.close_if_spent(link);
    }

    fn close_if_spent(&self, link: &Link) {
        if link.ledger.with(|ledger| ledger.is_spent())
            && let Some(channel) = self.close(link)
        {
            // A forked child may hold the descriptor too.
            let _already_reset = channel.socket.shutdown(Shutdown::Write);
        }
    }

    #[cold]
    fn fail(&self, link: &Link, error: Error, events: &Events<'_>) -> u32 {
        let Some(channel) = self.close(link) else { return 0 };
        channel.fail(error);
        let written = channel.output.lock().written;
        link.ledger.with(|ledger| ledger.written = written);
        // A failed write or the patrol may have known the cause before the reader did.
        let reported = |error| complete_flushes(link, events) + report(link, error, events);
        channel.failure().map_or(0, reported)
    }
}

fn complete_flushes(link: &Link, events: &Events<'_>) -> u32 {
    let mut count = 0;
    // Flushes that the handler adds could go on for ever.
    for _ in 0..link.ledger.with(|ledger| ledger.flushes.len()) {
        let Some(cookie) = link.ledger.with(Ledger::next_flushed) else { break };
        events.flushed(cookie);
        count += 1;
    }
    count
}

/// Tells each endpoint of a closed link, unless a handler drops it first.
fn report(link: &Link, error: &Error, events: &Events<'_>) -> u32 {
    let keys: Vec<_> = link.ledger.with(|ledger| ledger.members.keys().collect());
    if keys.is_empty() {
        let is_usual = error.status() == Status::CONNECTION_RESET;
        log::log!(if is_usual { log::Level::Debug } else { log::Level::Info }, "{error}");
    }
    let take = |key| link.ledger.with(|ledger| ledger.members.remove(key));
    let tell = |cookie| events.failed(cookie, error.clone());
    keys.into_iter().filter_map(take).map(|member| member.cookie).map(tell).count() as u32
}
