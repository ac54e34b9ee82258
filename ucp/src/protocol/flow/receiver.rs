//! The worker that has a limit, and decides which of its senders may go on.

use std::cell::Cell;
use std::rc::Rc;

use ucs::Lent;

use super::{Kind, Need};
use crate::{Endpoint, Worker, wire};

/// How many offers one answer lets through. The sender asks again after them.
const OFFERS_AT_ONCE: u32 = 256;

/// A worker's side of the limit.
#[derive(Default)]
pub(crate) struct Intake {
    /// The bytes that unread stream data takes.
    pub(crate) stream_weight: Cell<usize>,
    /// A probe has found nothing since offers were last let through.
    pub(crate) probed_in_vain: Cell<bool>,
    askers: Lent<Vec<Asker>>,
}

/// A sender that waits for its next window.
struct Asker {
    endpoint: Rc<Endpoint>,
    key: u64,
    kind: Kind,
    need: Need,
}

#[derive(Clone, Copy)]
enum Answer {
    Window,
    Offers,
}

impl Intake {
    #[inline]
    pub(crate) fn has_askers(&self) -> bool {
        self.askers.with(|askers| !askers.is_empty())
    }

    pub(crate) fn discard(&self) {
        drop(self.askers.with(std::mem::take));
    }
}

impl Worker {
    pub(crate) fn on_ask_credit(&self, ask: wire::AskCredit) {
        let Some(endpoint) = self.sender(ask.from) else { return };
        let (kind, need) = (Kind::from_wire(ask.kind), Need::from_wire(ask.need));
        self.intake.askers.with(|askers| {
            match askers.iter_mut().find(|one| one.endpoint.is(&endpoint) && one.kind == kind) {
                Some(known) => (known.key, known.need) = (ask.asker, need),
                None => askers.push(Asker { endpoint, key: ask.asker, kind, need }),
            }
        });
        self.stay_awake();
    }

    /// For when the user has taken data, or looked for some in vain: another thread may be asleep.
    #[inline]
    pub(crate) fn reconsider_askers(&self) {
        if self.intake.has_askers() {
            self.interrupt_sleep();
        }
    }

    pub(crate) fn can_answer_askers(&self) -> bool {
        self.intake.askers.with(|askers| askers.iter().any(|asker| self.answer_to(asker).is_some()))
    }

    /// Returns how many senders it has let go on.
    pub(crate) fn answer_askers(&self) -> u32 {
        let mut count = 0;
        // Only progress adds to the list, and this is progress.
        let mut askers = self.intake.askers.with(std::mem::take);
        askers.retain_mut(|asker| {
            let Some(answer) = self.answer_to(asker) else { return true };
            let offers = if matches!(answer, Answer::Offers) { OFFERS_AT_ONCE } else { 0 };
            asker.endpoint.notify(wire::Credit {
                asker: asker.key,
                kind: asker.kind as u32,
                offers,
            });
            asker.need = Need::Soon;
            count += 1;
            offers != 0
        });
        self.intake.askers.with(|list| *list = askers);
        if count > 0 {
            self.intake.probed_in_vain.set(false);
        }
        count
    }

    fn answer_to(&self, asker: &Asker) -> Option<Answer> {
        let held = self.unexpected_weight() + self.intake.stream_weight.get();
        // Nothing reaches a failed endpoint's peer, so this only takes it off the list.
        if held <= self.context().settings.max_unexpected.0 || asker.endpoint.failure().is_some() {
            return Some(Answer::Window);
        }
        let is_waiting = || self.has_posted_receives() || self.intake.probed_in_vain.get();
        match (asker.kind, asker.need) {
            (Kind::Stream, _) => (!asker.endpoint.has_unread_stream()).then_some(Answer::Window),
            (Kind::Tagged, Need::Soon) => None,
            (Kind::Tagged, Need::Stalled) => is_waiting().then_some(Answer::Offers),
            (Kind::Tagged, Need::Urgent) => Some(Answer::Offers),
        }
    }
}
