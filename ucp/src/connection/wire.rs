//! The private data of a connection, with integers in little-endian order. Parsing never panics.
//!
//! ```text
//! call:    connection: 8 | has client id: 1 | client id: 8 | card
//! answer:  WELCOME: 1 | card       or       UNREACHABLE: 1 | text
//! card:    ports: 8 | the worker's address, which bears the version
//! ```

use ucs::{Error, Result, error};

use crate::Address;

const WELCOME: u8 = 1;
const UNREACHABLE: u8 = 2;
/// Keeps an answer within what the connection manager carries.
const MAX_REASON_CHARS: usize = 2000;

/// How to reach a worker.
pub(super) struct Card {
    pub(super) address: Address,
    /// A bit for each of its ifaces on the device that the connection goes through.
    pub(super) ports: u64,
}

pub(super) struct Call {
    /// Random. Both endpoints' names come from it.
    pub(super) connection: u64,
    pub(super) client_id: Option<u64>,
    pub(super) card: Card,
}

pub(super) enum Answer {
    Welcome(Card),
    /// The server would have accepted, but for this.
    Unreachable(String),
}

impl Card {
    fn emit_after(&self, start: &[u8]) -> Result<Vec<u8>> {
        Ok([start, &self.ports.to_le_bytes(), &self.address.pack()?].concat())
    }

    fn parse(mut bytes: &[u8]) -> Result<Self> {
        let ports = u64::from_le_bytes(take(&mut bytes)?);
        Ok(Self { address: Address::parse(bytes)?, ports })
    }
}

impl Call {
    pub(super) fn emit(&self) -> Result<Vec<u8>> {
        let (has_id, id) = ([self.client_id.is_some().into()], self.client_id.unwrap_or(0));
        self.card
            .emit_after(&[&self.connection.to_le_bytes()[..], &has_id, &id.to_le_bytes()].concat())
    }

    pub(super) fn parse(mut bytes: &[u8]) -> Result<Self> {
        let connection = u64::from_le_bytes(take(&mut bytes)?);
        let ([has_id], id) = (take(&mut bytes)?, u64::from_le_bytes(take(&mut bytes)?));
        Ok(Self { connection, client_id: (has_id != 0).then_some(id), card: Card::parse(bytes)? })
    }
}

impl Answer {
    pub(super) fn emit(&self) -> Result<Vec<u8>> {
        match self {
            Self::Welcome(card) => card.emit_after(&[WELCOME]),
            Self::Unreachable(why) => {
                let why = String::from_iter(why.chars().take(MAX_REASON_CHARS));
                Ok([&[UNREACHABLE], why.as_bytes()].concat())
            }
        }
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [WELCOME, card @ ..] => Card::parse(card).map(Self::Welcome),
            // It goes into our log, where it must stay one line.
            [UNREACHABLE, why @ ..] => {
                Ok(Self::Unreachable(String::from_utf8_lossy(why).replace(char::is_control, " ")))
            }
            _ => Err(foreign()),
        }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let first = bytes.split_off(..N).ok_or_else(foreign)?;
    first.try_into().map_err(|_| foreign())
}

fn foreign() -> Error {
    error!(UNREACHABLE, "the peer's private data does not come from a rucx worker")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(ports: u64) -> Card {
        Card { address: Address::new(77, std::iter::empty()), ports }
    }

    #[test]
    fn a_call_comes_back_whole_or_not_at_all() {
        for (client_id, ports) in [(None, 1), (Some(0), 0), (Some(u64::MAX), 1 << 63)] {
            let bytes = Call { connection: 5, client_id, card: card(ports) }.emit().unwrap();
            let call = Call::parse(&bytes).unwrap();
            assert_eq!((call.connection, call.client_id, call.card.ports), (5, client_id, ports));
            assert_eq!(call.card.address.worker_id(), 77);
            assert!((0..bytes.len()).all(|cut| Call::parse(&bytes[..cut]).is_err()));
        }
    }

    #[test]
    fn an_answer_is_a_card_or_one_line_of_text() {
        let round_trip = |answer: Answer| Answer::parse(&answer.emit().unwrap()).unwrap();
        let welcome = round_trip(Answer::Welcome(card(6)));
        assert!(matches!(welcome, Answer::Welcome(Card { ports: 6, .. })));
        let refusal = round_trip(Answer::Unreachable("no\nway".into()));
        assert!(matches!(refusal, Answer::Unreachable(why) if why == "no way"));
        assert!(Answer::parse(b"").is_err() && Answer::parse(b"hello").is_err());
    }
}
