//! Where the handler of active messages leaves word of them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context, Error, Result};
use rucx::{ActiveMessage, Offer, Parts, Payload};

use super::Link;
use super::buffers::Buffers;
use crate::payload;
use crate::rig::Rig;

pub const AM_ID: u16 = 1;

#[derive(Default)]
pub struct Inbox {
    arrived: Cell<u64>,
    /// The payloads that are still at the sender, each with the number of its message.
    offers: RefCell<VecDeque<(u64, Offer)>>,
    failure: RefCell<Option<Error>>,
}

struct Handler {
    inbox: Rc<Inbox>,
    buffers: Buffers,
    /// For `-y`.
    room: Option<Parts>,
    /// For `--verify`: the sizes of the header and the payload.
    expected: Option<(usize, usize)>,
}

impl Inbox {
    pub fn open(link: &Link<'_>, buffers: &Buffers) -> Result<Rc<Self>> {
        let (run, inbox) = (link.seat.run, Rc::<Self>::default());
        inbox.offers.borrow_mut().reserve(run.window());
        let mut handler = Handler {
            inbox: Rc::clone(&inbox),
            buffers: buffers.clone(),
            room: run.copy_out.then(|| buffers.room(run)).transpose()?,
            expected: run.verify.then(|| (run.header(), run.size())),
        };
        link.worker.set_am_handler(AM_ID, move |message| {
            if let Err(error) = handler.take(message) {
                handler.inbox.failure.borrow_mut().get_or_insert(error);
            }
        });
        Ok(inbox)
    }

    /// Waits for a message, and returns its payload if that has yet to be fetched.
    #[inline(always)]
    pub fn await_message(&self, link: &Link<'_>, number: u64) -> Result<Option<Offer>> {
        link.until(|| Ok(self.arrived.get() > number))?;
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let offer = self.offers.borrow_mut().pop_front_if(|(offered, _)| *offered == number);
        Ok(offer.map(|(_, offer)| offer))
    }
}

impl Handler {
    #[inline(always)]
    fn take(&mut self, ActiveMessage { header, payload, .. }: ActiveMessage<'_>) -> Result<()> {
        let number = self.inbox.arrived.replace(self.inbox.arrived.get() + 1);
        if let Some((size, _)) = self.expected {
            payload::verify_whole(0, size, header).context("in a header")?;
        }
        match payload {
            Payload::Offered(offer) => self.inbox.offers.borrow_mut().push_back((number, offer)),
            Payload::Here(bytes) => {
                if let Some((_, size)) = self.expected {
                    payload::verify_whole(number, size, bytes)?;
                }
                if let Some(room) = &mut self.room {
                    self.buffers.write(room, bytes)?;
                }
            }
        }
        Ok(())
    }
}
