//! Keeps the event set on the sockets that the streams of a link are in.

use std::os::fd::AsFd;
use std::sync::Arc;

use ucs::{Interest, Result};

use super::Hub;
use crate::agent::News;
use crate::channel::{Channel, Output, Strand};
use crate::link::{Ledger, Link, Watched};

impl Watched {
    fn interest_in(&self, strand: &Arc<Strand>) -> Interest {
        let is = |watched: &Option<Arc<Strand>>| {
            watched.as_ref().is_some_and(|one| Arc::ptr_eq(one, strand))
        };
        let mut interest = Interest::empty();
        interest.set(Interest::READ, is(&self.reading));
        interest.set(Interest::WRITE, is(&self.writing));
        interest
    }
}

impl Hub {
    pub(super) fn watch_input(&self, link: &Link, channel: &Channel) {
        let reading = link.input.borrow().strand().cloned();
        let result = link.ledger.with(|ledger| {
            let writing = ledger.watched.writing.clone();
            self.rewatch(link, ledger, Watched { reading, writing })
        });
        if let Err(error) = result {
            channel.with_bundle(|bundle| bundle.fail(error));
            self.mailbox.post(link.pair, News::Changed);
        }
    }

    #[inline(never)]
    pub(super) fn watch_output(&self, link: &Link, ledger: &mut Ledger, output: &mut Output) {
        ledger.is_blocked = !output.is_empty();
        let writing = match ledger.is_blocked {
            true => Some(output.bundle.current()),
            false => output.bundle.lagging(),
        };
        let writing = writing.filter(|_| output.bundle.is_working()).cloned();
        let reading = ledger.watched.reading.clone();
        if let Err(error) = self.rewatch(link, ledger, Watched { reading, writing }) {
            output.bundle.fail(error);
            self.mailbox.post(link.pair, News::Changed);
        }
    }

    pub(super) fn rewatch(&self, link: &Link, ledger: &mut Ledger, to: Watched) -> Result<()> {
        let from = std::mem::replace(&mut ledger.watched, to);
        let (to, token) = (&ledger.watched, link.key.to_bits());
        let [was_waiting, is_waiting] = [&from, to].map(|one| usize::from(one.writing.is_some()));
        self.blocked_links.update(|count| count + is_waiting - was_waiting);
        let all = [&from.reading, &from.writing, &to.reading, &to.writing].map(Option::as_ref);
        for (index, strand) in all.iter().enumerate() {
            let is_first = |strand: &&Arc<Strand>| {
                !all[..index].iter().flatten().any(|earlier| Arc::ptr_eq(earlier, strand))
            };
            let Some(strand) = strand.filter(is_first) else { continue };
            let fd = strand.socket.as_fd();
            match (from.interest_in(strand), to.interest_in(strand)) {
                (old, new) if old == new => {}
                (old, new) if old.is_empty() => self.events.add(fd, token, new)?,
                (_, new) if new.is_empty() => self.events.remove(fd)?,
                (_, new) => self.events.modify(fd, token, new)?,
            }
        }
        Ok(())
    }
}
