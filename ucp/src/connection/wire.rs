//! The private data of a connection, with integers in little-endian order. Parsing never panics.
//!
//! ```text
//! call:    connection: 8 | has client id: 1 | client id: 8 | card
//! answer:  WELCOME: 1 | card       or       UNREACHABLE: 1 | text
//! card:    has port: 1 | port: 1 | the worker's address, which bears the version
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
    /// The number of its iface on the device that the connection goes through.
    pub(super) port: Option<u8>,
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
        let port = [self.port.is_some().into(), self.port.unwrap_or(0)];
        Ok([start, &port, &self.address.pack()?].concat())
    }

    fn parse(mut bytes: &[u8]) -> Result<Self> {
        let [has_port, port] = take(&mut bytes)?;
        Ok(Self { address: Address::parse(bytes)?, port: (has_port != 0).then_some(port) })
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

    fn card(port: Option<u8>) -> Card {
        Card { address: Address::new(77, std::iter::empty()), port }
    }

    #[test]
    fn a_call_comes_back_whole_or_not_at_all() {
        for (client_id, port) in [(None, Some(0)), (Some(0), None), (Some(u64::MAX), Some(3))] {
            let bytes = Call { connection: 5, client_id, card: card(port) }.emit().unwrap();
            let call = Call::parse(&bytes).unwrap();
            assert_eq!((call.connection, call.client_id, call.card.port), (5, client_id, port));
            assert_eq!(call.card.address.worker_id(), 77);
            assert!((0..bytes.len()).all(|cut| Call::parse(&bytes[..cut]).is_err()));
        }
    }

    #[test]
    fn an_answer_is_a_card_or_one_line_of_text() {
        let round_trip = |answer: Answer| Answer::parse(&answer.emit().unwrap()).unwrap();
        let welcome = round_trip(Answer::Welcome(card(Some(2))));
        assert!(matches!(welcome, Answer::Welcome(Card { port: Some(2), .. })));
        let refusal = round_trip(Answer::Unreachable("no\nway".into()));
        assert!(matches!(refusal, Answer::Unreachable(why) if why == "no way"));
        assert!(Answer::parse(b"").is_err() && Answer::parse(b"hello").is_err());
    }
}
