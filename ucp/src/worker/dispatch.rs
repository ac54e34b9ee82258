//! Hands what the ifaces report to the part of the engine that it is for.

use std::rc::Rc;

use ucs::{Error, Key, Result, Status, bail};
use zerocopy::FromBytes;

use super::Worker;
use crate::protocol::{Landing, Offered};
use crate::wire::{self, Addressee, Head};
use crate::{AmData, AmOffer, Endpoint};

/// A worker as the handler of its ifaces' events, which are not for its users to raise.
#[repr(transparent)]
pub(super) struct Dispatch(Worker);

impl Dispatch {
    #[allow(unsafe_code)]
    #[inline]
    pub(super) fn of(worker: &Worker) -> &Self {
        // SAFETY: the two types have one layout.
        unsafe { &*std::ptr::from_ref(worker).cast() }
    }
}

impl uct::Handler for Dispatch {
    #[inline]
    fn message(&self, id: u8, bytes: &[u8]) {
        if id != wire::Tag::ID {
            return self.0.on_untagged(id, bytes);
        }
        match bytes.split_first_chunk() {
            Some((tag, payload)) => self.0.on_tagged(u64::from_ne_bytes(*tag), payload),
            None => self.0.on_other_message(id, bytes),
        }
    }

    fn piece(&self, id: u8, header: &[u8], offset: usize, bytes: &[u8]) {
        self.0.on_piece(id, header, offset, bytes).unwrap_or_else(report);
    }

    fn place(
        &self,
        id: u8,
        header: &[u8],
        _: usize,
        fill: &mut dyn FnMut(&mut [u8]) -> usize,
    ) -> bool {
        let Ok((wire::More { from: first_word }, _)) = wire::More::parse(header) else {
            return false;
        };
        let placed = match id {
            wire::Eager::ID | wire::More::ID => {
                self.0.sender(first_word).map(|from| from.assemble_in_place(fill))
            }
            wire::Data::ID => self.0.with_data(first_word, |landing| landing.place(fill)),
            _ => None,
        };
        placed.unwrap_or(false)
    }

    fn flushed(&self, cookie: u64) {
        if let Some(endpoint) = self.0.endpoint_at(Key::from_bits(cookie)) {
            endpoint.on_lane_flushed();
        } else if let Some(link) = self.0.links.with_cookie(cookie) {
            link.on_flushed();
        }
    }

    fn failed(&self, cookie: u64, error: Error) {
        if let Some(endpoint) = self.0.endpoint_at(Key::from_bits(cookie)) {
            endpoint.on_lane_failed(error);
        } else if let Some(link) = self.0.links.with_cookie(cookie) {
            link.fail(error);
        }
    }
}

#[cold]
fn report(error: Error) {
    log::error!("dropped a message from a peer: {error}");
}

impl Worker {
    /// `None` for what was in flight when our side of the pair went away.
    pub(crate) fn sender(&self, name: u64) -> Option<Rc<Endpoint>> {
        let sender = self.endpoint_from(name);
        match &sender {
            Some(sender) => sender.heard_from(),
            None => log::debug!("dropped a message from the closed endpoint {name:016x}"),
        }
        sender
    }

    fn with_data<R>(&self, receive: u64, land: impl FnOnce(&mut Landing) -> R) -> Option<R> {
        self.with_receive(Key::from_bits(receive), |receive| {
            receive.endpoint.heard_from();
            land(&mut receive.landing)
        })
    }

    #[inline(never)]
    fn on_untagged(&self, id: u8, bytes: &[u8]) {
        let (wire::Am::ID, Ok((head, tail))) = (id, wire::Am::read_from_prefix(bytes)) else {
            return self.on_other_message(id, bytes);
        };
        match head.split(tail) {
            Ok((header, payload)) => self.on_am(head, header, AmData::Lent(payload), None),
            Err(error) => report(error),
        }
    }

    #[inline(never)]
    fn on_other_message(&self, id: u8, bytes: &[u8]) {
        self.parse_and_handle(id, bytes).unwrap_or_else(report);
    }

    #[inline(always)]
    fn parse_and_handle(&self, id: u8, bytes: &[u8]) -> Result<()> {
        match id {
            // These come here only if they are too short for their heads.
            wire::Tag::ID | wire::Am::ID => _ = wire::Tag::parse(bytes)?,
            wire::Eager::ID => {
                wire::Eager::parse(bytes).and_then(|(head, tail)| self.on_eager(head, tail))?
            }
            wire::More::ID => {
                let (head, tail) = wire::More::parse(bytes)?;
                self.sender(head.from).inspect(|from| from.assemble(tail, Landing::append));
            }
            wire::Stream::ID => {
                wire::Stream::parse(bytes).map(|(head, tail)| self.on_stream(head, tail))?
            }
            wire::Offer::ID => {
                wire::Offer::parse(bytes).and_then(|(head, tail)| self.on_offer(head, tail))?
            }
            wire::Enclosed::ID => wire::Enclosed::parse(bytes)
                .and_then(|(head, tail)| self.on_enclosed(head, tail))?,
            wire::Accept::ID => self.on_accept(wire::Accept::parse(bytes)?.0),
            wire::Invite::ID => {
                wire::Invite::parse(bytes).map(|(head, tail)| self.on_invite(&head, tail))?
            }
            wire::Data::ID => {
                let (head, tail) = wire::Data::parse(bytes)?;
                self.with_data(head.receive, |landing| landing.append(tail));
            }
            wire::Release::ID => self.on_release(wire::Release::parse(bytes)?.0),
            wire::Put::ID => {
                wire::Put::parse(bytes).map(|(head, tail)| self.on_put(head, 0, tail))?
            }
            wire::Get::ID => self.on_get(wire::Get::parse(bytes)?.0),
            wire::Atomic::ID => self.on_atomic(wire::Atomic::parse(bytes)?.0),
            wire::Refuse::ID => {
                let (head, _) = wire::Refuse::parse(bytes)?;
                let status = Some(Status::from(head.status)).filter(|status| status.is_error());
                self.fail_receive(Key::from_bits(head.receive), status.unwrap_or(Status::IO_ERROR));
            }
            wire::Flush::ID => self.on_flush(wire::Flush::parse(bytes)?.0),
            wire::Flushed::ID => self.on_flushed(wire::Flushed::parse(bytes)?.0),
            wire::Hello::ID => {
                wire::Hello::parse(bytes).and_then(|(head, tail)| self.on_hello(head, tail))?
            }
            wire::Goodbye::ID => self.on_goodbye(wire::Goodbye::parse(bytes)?.0),
            wire::Withdraw::ID => self.on_withdraw(wire::Withdraw::parse(bytes)?.0),
            wire::AskCredit::ID => self.on_ask_credit(wire::AskCredit::parse(bytes)?.0),
            wire::Credit::ID => self.on_credit(wire::Credit::parse(bytes)?.0),
            wire::Place::ID => {
                wire::Place::parse(bytes).map(|(head, tail)| self.on_place(head, tail))?
            }
            wire::Placed::ID => {
                _ = self.with_data(wire::Placed::parse(bytes)?.0.receive, Landing::mark_whole)
            }
            wire::Staged::ID => self.on_staged(wire::Staged::parse(bytes)?.0)?,
            wire::Taken::ID => self.on_taken(wire::Taken::parse(bytes)?.0),
            wire::PairRequest::ID => wire::PairRequest::parse(bytes)
                .and_then(|(head, tail)| self.on_pair_request(head, tail))?,
            wire::PairAnswer::ID => wire::PairAnswer::parse(bytes)
                .map(|(head, tail)| self.on_pair_answer(head, tail))?,
            wire::PairProbe::ID => self.on_pair_probe(wire::PairProbe::parse(bytes)?.0),
            wire::PairRefusal::ID => wire::PairRefusal::parse(bytes)
                .map(|(head, tail)| self.on_pair_refusal(head, tail))?,
            _ => bail!(IO_ERROR, "there is no message of kind {id}"),
        }
        Ok(())
    }

    fn on_piece(&self, id: u8, header: &[u8], offset: usize, bytes: &[u8]) -> Result<()> {
        match id {
            // Both heads start with the sender's name.
            wire::Eager::ID | wire::More::ID => {
                let (head, _) = wire::More::parse(header)?;
                self.sender(head.from).inspect(|from| from.assemble(bytes, Landing::append_piece));
            }
            wire::Data::ID => {
                _ = self.with_data(wire::Data::parse(header)?.0.receive, |landing| {
                    landing.append_piece(bytes)
                })
            }
            wire::Stream::ID => self.on_stream(wire::Stream::parse(header)?.0, bytes),
            wire::Put::ID => self.on_put(wire::Put::parse(header)?.0, offset, bytes),
            _ => bail!(IO_ERROR, "a message of kind {id} has no payload in pieces"),
        }
        Ok(())
    }

    fn on_eager(&self, head: wire::Eager, tail: &[u8]) -> Result<()> {
        let (addressee, first) = head.subject.split(tail)?;
        let Some(from) = self.sender(head.from) else { return Ok(()) };
        from.abort_assembly(Status::CANCELED);
        let length = head.length as usize;
        match addressee {
            Addressee::Am(am, header) if first.len() == length => {
                self.on_am(am, header, AmData::Lent(first), Some(&from));
                return Ok(());
            }
            Addressee::Am(am, header) => from.assemble_am(am, header, length)?,
            Addressee::Tag(tag) => self.on_tagged_start(&from, tag, length),
        }
        from.assemble(first, Landing::append);
        Ok(())
    }

    fn on_offer(&self, head: wire::Offer, tail: &[u8]) -> Result<()> {
        let (addressee, tail) = head.subject.split(tail)?;
        let Some(from) = self.sender(head.from) else { return Ok(()) };
        let offered = Offered::new(Rc::clone(&from), &head, tail)
            .inspect_err(|error| from.refuse_offer(head.offer, error.status()))?;
        match addressee {
            Addressee::Tag(tag) => self.on_tagged_offer(tag, offered),
            Addressee::Am(am, header) => {
                self.on_am(am, header, AmData::Offered(AmOffer::new(offered)), Some(&from))
            }
        }
        Ok(())
    }
}
