//! A worker's address, and the list of named byte strings that keys are made of too.

use ucs::sealed::Format;
use ucs::{Result, error};
use zerocopy::{FromBytes, IntoBytes};

use crate::wire;

const MAX_NAME: usize = 48;

/// A transport's address or a domain's key, under its name.
pub(crate) struct Entry<'a> {
    pub(crate) name: &'a str,
    /// Which of its owner's ifaces this is.
    pub(crate) number: u8,
    /// Which of its owner's domains it is of.
    pub(crate) domain: u8,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Entry<'a> {
    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        let length =
            |bytes: &[u8]| u8::try_from(bytes.len()).expect("transports keep to 255 bytes");
        out.extend([self.number, self.domain, length(self.name.as_bytes()), length(self.bytes)]);
        out.extend(self.name.as_bytes().iter().chain(self.bytes));
    }

    /// Reads entries until the bytes run out or stop making sense.
    pub(crate) fn parse_all(mut list: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (&[number, domain, name_length, length], rest) = list.split_first_chunk()?;
            let (name, rest) = rest.split_at_checked(name_length.into())?;
            let (bytes, rest) = rest.split_at_checked(length.into())?;
            list = rest;
            Some(Self { name: str::from_utf8(name).ok()?, number, domain, bytes })
        })
    }
}

/// All that a peer needs to reach a worker. Holding it is the permission to talk to that worker.
#[derive(Clone)]
pub struct Address {
    worker_id: u64,
    /// The worker's `UCX_MAX_UNEXPECTED`, which its senders keep to.
    limit: usize,
    /// The start of the worker's name, for people.
    name: Box<str>,
    entries: Box<[u8]>,
}

impl Address {
    /// For reading an address whose length is not known.
    pub const FORMAT: Format =
        Format { magic: *b"rucx", version: wire::VERSION, what: "worker address" };

    pub(crate) fn new<'a>(worker_id: u64, entries: impl Iterator<Item = Entry<'a>>) -> Self {
        let mut list = Vec::new();
        entries.for_each(|entry| entry.emit(&mut list));
        Self { worker_id, limit: usize::MAX, name: Box::default(), entries: list.into() }
    }

    pub(crate) fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn with_name(self, name: &str) -> Self {
        Self { name: name[..name.floor_char_boundary(MAX_NAME)].into(), ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub(crate) fn limit(&self) -> Option<usize> {
        Some(self.limit).filter(|limit| *limit != usize::MAX)
    }

    pub fn parse(packed: &[u8]) -> Result<Self> {
        let nameless = || error!(INVALID_PARAM, "the worker address names no worker");
        let ([worker_id, limit], rest) =
            <[u64; 2]>::read_from_prefix(Self::FORMAT.open(packed)?).map_err(|_| nameless())?;
        let (name, entries) = (rest.split_first())
            .and_then(|(length, rest)| rest.split_at_checked((*length).into()))
            .ok_or_else(nameless)?;
        let address = Self {
            worker_id,
            limit: limit as usize,
            name: Box::default(),
            entries: entries.into(),
        };
        Ok(address.with_name(&String::from_utf8_lossy(name)))
    }

    pub fn pack(&self) -> Result<Vec<u8>> {
        let (words, name) = ([self.worker_id, self.limit as u64], self.name.as_bytes());
        Self::FORMAT.seal(&[words.as_bytes(), &[name.len() as u8], name, &self.entries].concat())
    }

    pub fn worker_id(&self) -> u64 {
        self.worker_id
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        Entry::parse_all(&self.entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        let entries = [("posix", 1, &b"abc"[..]), ("tcp", 4, &b""[..])];
        let entries = entries.into_iter().map(|(name, number, bytes)| Entry {
            name,
            number,
            domain: 0,
            bytes,
        });
        Address::new(77, entries).pack().unwrap()
    }

    #[test]
    fn an_address_comes_back_whole() {
        let address = Address::parse(&sample()).unwrap();
        let entries: Vec<_> =
            address.entries().map(|entry| (entry.name, entry.number, entry.bytes)).collect();
        assert_eq!(address.worker_id(), 77);
        assert_eq!(entries, [("posix", 1, &b"abc"[..]), ("tcp", 4, &b""[..])]);
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_refused() {
        let packed = sample();
        for index in 0..packed.len() {
            assert!(Address::parse(&packed[..index]).is_err());
            for bit in 0..8 {
                let mut flipped = packed.clone();
                flipped[index] ^= 1 << bit;
                assert!(Address::parse(&flipped).is_err());
            }
        }
    }
}
