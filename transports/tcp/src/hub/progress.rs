//! One turn of progress. Handlers run from here, with no ledger or table lent.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::time::Duration;

use ucs::{Error, Interest, Key, Status};
use uct::{Events, Handler};

use super::Hub;
use crate::agent::News;
use crate::input::{Intake, Stop, Turn};
use crate::link::{Ledger, Link, Stage};
use crate::pace::Polling;
use crate::wire::frame::Kind;

impl Hub {
    #[inline]
    pub(crate) fn progress(&self, events: &Events<'_>) -> u32 {
        let mut count = 0;
        if self.mailbox.has_mail() {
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
            && !self.mailbox.has_mail()
            && self.to_visit.with(|keys| keys.is_empty())
            && self.events.wait(Some(Duration::ZERO), |_, _| ()) == Ok(0)
    }

    #[cold]
    fn collect_mail(&self, events: &Events<'_>) -> u32 {
        let (mut failures, mut changed, mut count) = (Vec::new(), Vec::new(), 0);
        for (pair, news) in self.mailbox.take() {
            let waiting = || {
                self.table.with(|table| {
                    table
                        .find(pair, Link::lacks_socket)
                        .unwrap_or_else(|| table.add(pair, Stage::Dialing))
                })
            };
            match news {
                News::Opened { channel, we_dialed } => {
                    let link = waiting();
                    self.open(&link, channel);
                    if we_dialed && link.ledger.with(|ledger| ledger.members.is_empty()) {
                        self.send_control(&link, Kind::Idle);
                    }
                    count += self.announce_room(&link);
                }
                News::Unreachable(error) => {
                    let link = waiting();
                    self.close(&link);
                    self.note_dead_end(&link);
                    failures.push((link, error));
                }
                News::Changed => changed.extend(
                    self.table
                        .with(|table| table.by_pair.get(&pair).cloned())
                        .into_iter()
                        .flatten(),
                ),
            }
        }
        // Only now may handlers run: one that dialed earlier would overlook the mail in our hands.
        count += failures.iter().map(|(link, error)| report(link, error, events)).sum::<u32>();
        count + changed.iter().map(|link| self.on_changed(link, events)).sum::<u32>()
    }

    fn note_dead_end(&self, link: &Link) {
        let Some(peer) = link.peer.get() else { return };
        link.ledger.with(|ledger| {
            ledger
                .members
                .iter()
                .for_each(|(_, member)| self.dead_ends.note(member.cookie, link.pair, peer));
        });
    }

    fn sweep(&self, events: &Events<'_>) -> u32 {
        let mut count = 0;
        let waited = self.events.wait(Some(Duration::ZERO), |token, ready| {
            let Some(link) = self.link(Key::from_bits(token)) else { return };
            // The socket that has failed may not be the one that is being read.
            if ready.intersects(Interest::WRITE | Interest::ERROR) {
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

    #[inline(always)]
    fn visit_listed(&self, events: &Events<'_>) -> u32 {
        match self.to_visit.with(|keys| keys.len()) {
            0 => 0,
            listed => self.visit_oldest(listed, events),
        }
    }

    fn visit_oldest(&self, links: usize, events: &Events<'_>) -> u32 {
        let mut count = 0;
        for _ in 0..links {
            if let Some(link) = self.to_visit.with(VecDeque::pop_front).and_then(|k| self.link(k)) {
                link.ledger.with(|ledger| ledger.is_listed = false);
                count += self.visit(&link, events);
            }
        }
        count
    }

    /// Writes what waits on a link, and acts on what that completes.
    pub(super) fn visit(&self, link: &Link, events: &Events<'_>) -> u32 {
        let wrote = self.write(link);
        if link.is_resumable.get() {
            self.send_receipt(link);
        }
        let count = complete_flushes(link, events) + self.announce_room(link);
        link.ledger.with(|ledger| {
            if ledger.has_complete_flush() {
                self.visit_later(link, ledger);
            }
        });
        self.close_if_spent(link);
        count.max(wrote.into())
    }

    pub(super) fn announce_room(&self, link: &Link) -> u32 {
        let is_news = link.ledger.with(|ledger| ledger.has_refused) && self.has_room(link);
        if is_news {
            link.ledger.with(|ledger| ledger.has_refused = false);
            self.made_room.set(true);
        }
        is_news.into()
    }

    #[inline]
    pub(super) fn receive(&self, link: &Link, events: &Events<'_>) -> u32 {
        let mut intake = Intake::default();
        let result = link.if_open(|channel| {
            let buffers = &mut self.buffers.borrow_mut();
            link.input.borrow_mut().read(&mut Turn {
                channel,
                buffers,
                events,
                intake: &mut intake,
            })
        });
        if intake.bytes > 0 {
            self.polling.with(|polling| polling.heard_from(link.key));
            if intake.is_eventful || link.is_resumable.get() {
                intake.events += self.follow_up(link, &intake, events);
            }
        }
        intake.events
            + match result {
                Some(Err(Stop::Lost(error))) => self.on_lost(link, error, events),
                Some(Err(Stop::Garbled(error))) => self.fail(link, error, events),
                _ => 0,
            }
    }

    /// Acts on the frames that were not for the user.
    #[inline(never)]
    fn follow_up(&self, link: &Link, intake: &Intake, events: &Events<'_>) -> u32 {
        link.if_open(|channel| self.watch_input(link, channel));
        if let Err(error) = self.exchange_receipts(link, intake.receipt) {
            return self.fail(link, error, events);
        }
        if intake.heard_end {
            return self.on_end(link, events);
        }
        if intake.heard_idle || intake.heard_bye {
            self.consider_release(link, intake);
        }
        self.announce_room(link)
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
        if !link.ledger.with(|ledger| ledger.is_spent()) {
            return;
        }
        if link.is_resumable.get() {
            self.say_end(link);
        } else if let Some(channel) = self.close(link) {
            channel.with_bundle(|bundle| {
                bundle.outbound().iter().for_each(|ours| ours.shut_down(Shutdown::Write))
            });
        }
    }

    #[cold]
    pub(super) fn fail(&self, link: &Link, error: Error, events: &Events<'_>) -> u32 {
        let Some(channel) = self.close(link) else { return 0 };
        // A failed write or the patrol may have known the cause before the reader did.
        let (error, written) = channel.with_bundle(|bundle| (bundle.fail(error), bundle.written()));
        link.ledger.with(|ledger| ledger.written = written);
        complete_flushes(link, events) + report(link, &error, events)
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
