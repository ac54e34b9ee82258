//! Puts an eager message's fragments together: in the user's buffer if it has matched, or aside.

use std::rc::Rc;

use ucs::growth::Room;
use ucs::{Key, Result, Status};

use super::Landing;
use crate::inspect::report::Waiting;
use crate::wire;
use crate::{Bytes, Endpoint, Worker};

/// Where the fragments from one endpoint go.
#[derive(Default)]
pub(crate) enum Assembly {
    /// Nowhere: no message is open, or the open one could not be held.
    #[default]
    None,
    Matched(Landing),
    /// A tagged message, in the worker's `arrivals`.
    Unmatched(Key),
    Am {
        head: wire::Am,
        header: Bytes,
        payload: Bytes,
        length: usize,
    },
}

/// [`Landing::append`] or [`Landing::append_piece`].
type Land = fn(&mut Landing, &[u8]);

/// An unexpected tagged message of several fragments.
pub(crate) struct Arrival {
    bytes: Bytes,
    length: usize,
    /// How a user's buffer would have taken the last of the bytes.
    land: Land,
    /// Its sender while more is to come, or why no more will.
    rest: Result<Option<Rc<Endpoint>>, Status>,
}

fn extend(bytes: &mut Bytes, more: &[u8], length: usize) -> bool {
    let wanted = more.len().min(length - bytes.len());
    bytes.extend_from_slice(&more[..wanted]);
    bytes.len() == length
}

impl Endpoint {
    pub(crate) fn assemble_into(&self, landing: Landing) {
        self.assembly.set(Assembly::Matched(landing));
    }

    pub(crate) fn assemble_aside(&self, length: usize) -> Result<Key> {
        self.worker().arrivals.with(|arrivals| arrivals.make_room(1))?;
        let arrival = Arrival {
            bytes: self.worker().buffer(length)?,
            length,
            land: Landing::append,
            rest: Ok(Some(self.share())),
        };
        let key = self.worker().arrivals.with(|arrivals| arrivals.insert(arrival));
        self.assembly.set(Assembly::Unmatched(key));
        Ok(key)
    }

    pub(crate) fn assemble_am(&self, head: wire::Am, header: &[u8], length: usize) -> Result<()> {
        let (header, payload) = (self.worker().copy_of(header)?, self.worker().buffer(length)?);
        self.assembly.set(Assembly::Am { head, header, payload, length });
        Ok(())
    }

    /// `land` is how a user's buffer takes the bytes.
    pub(crate) fn assemble(&self, bytes: &[u8], land: Land) {
        match self.assembly.take() {
            Assembly::None => {}
            Assembly::Matched(mut landing) => {
                land(&mut landing, bytes);
                self.continue_into(landing);
            }
            Assembly::Unmatched(key) => self.worker().arrivals.with(|arrivals| {
                let Some(arrival) = arrivals.get_mut(key) else { return };
                arrival.land = land;
                if extend(&mut arrival.bytes, bytes, arrival.length) {
                    arrival.rest = Ok(None);
                } else {
                    self.assembly.set(Assembly::Unmatched(key));
                }
            }),
            Assembly::Am { head, header, mut payload, length } => {
                if extend(&mut payload, bytes, length) {
                    self.worker().on_am(head, &header, crate::AmData::Owned(payload), Some(self));
                } else {
                    self.assembly.set(Assembly::Am { head, header, payload, length });
                }
            }
        }
    }

    pub(crate) fn assemble_in_place(&self, fill: &mut dyn FnMut(&mut [u8]) -> usize) -> bool {
        match self.assembly.take() {
            Assembly::Matched(mut landing) => {
                let placed = landing.place(fill);
                self.continue_into(landing);
                placed
            }
            other => {
                self.assembly.set(other);
                false
            }
        }
    }

    fn continue_into(&self, landing: Landing) {
        if landing.is_whole() { landing.complete() } else { self.assemble_into(landing) }
    }

    pub(crate) fn list_assembly(&self, list: &mut dyn FnMut(Waiting)) {
        let assembly = self.assembly.take();
        if let Assembly::Matched(landing) = &assembly {
            list(landing.describe("the rest of its fragments"));
        }
        self.assembly.set(assembly);
    }

    /// Gives up the open message, and says whether there was one.
    pub(crate) fn abort_assembly(&self, status: Status) -> bool {
        match self.assembly.take() {
            Assembly::None => return false,
            Assembly::Matched(landing) => landing.fail(status),
            Assembly::Unmatched(key) => self.worker().arrivals.with(|arrivals| {
                arrivals.get_mut(key).into_iter().for_each(|arrival| arrival.rest = Err(status));
            }),
            Assembly::Am { .. } => {}
        }
        true
    }
}

impl Worker {
    /// Gives `landing` what has arrived of an unexpected message, and the rest as it comes.
    pub(crate) fn redirect_arrival(&self, key: Key, mut landing: Landing) {
        let Some(Arrival { bytes, land, rest, .. }) =
            self.arrivals.with(|arrivals| arrivals.remove(key))
        else {
            return landing.fail(Status::CANCELED);
        };
        match rest {
            Err(status) => landing.fail(status),
            Ok(None) => {
                landing.append(&bytes);
                landing.complete();
            }
            Ok(Some(sender)) => {
                // Until the landing is in place, a fragment would have nowhere to go.
                self.without_progress(|| land(&mut landing, &bytes));
                sender.assemble_into(landing);
            }
        }
    }
}
