//! What a reliable send is, which its immediate data says.

use super::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Message(u8),
    /// A message that also asks for a grant.
    Asking(u8),
    /// A zero-copy message, whose payload follows a header of this length.
    Lent {
        id: u8,
        header: u8,
        asks: bool,
    },
    /// Asks for a grant, once all before it has been taken.
    Ask,
    /// Allows half a window of messages more.
    Grant,
    /// The sender's endpoint is closed.
    Bye,
}

impl Label {
    #[inline(always)]
    pub fn message(id: u8, asks: bool) -> Self {
        if asks { Self::Asking(id) } else { Self::Message(id) }
    }

    pub fn asks(self) -> bool {
        matches!(self, Self::Ask | Self::Asking(_) | Self::Lent { asks: true, .. })
    }

    #[inline(always)]
    pub fn emit(self) -> u32 {
        match self {
            Self::Message(id) => id.into(),
            Self::Asking(id) => u32::from_be_bytes([1, 0, 0, id]),
            Self::Lent { id, header, asks } => u32::from_be_bytes([asks.into(), 1, header, id]),
            Self::Ask => 0x100,
            Self::Grant => 0x101,
            Self::Bye => 0x102,
        }
    }

    #[inline(always)]
    pub fn parse(label: u32) -> Option<Self> {
        match u8::try_from(label) {
            Ok(id) => Some(Self::Message(id)),
            Err(_) => {
                let [asks, _, header, id] = label.to_be_bytes();
                let lent = Self::Lent { id, header, asks: asks == 1 };
                let others = [lent, Self::Asking(id), Self::Ask, Self::Grant, Self::Bye];
                others.into_iter().find(|one| one.emit() == label)
            }
        }
    }
}

/// The body of an ask or a grant where senders are shared, and a queue's number names no endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// What the iface that asks calls its endpoint.
    pub channel: u64,
    /// The sender's.
    pub address: Address,
}

impl Request {
    pub fn emit(&self) -> Vec<u8> {
        [&self.channel.to_le_bytes(), &self.address.emit()[..]].concat()
    }

    /// Changes the channel in bytes that `emit` has made.
    pub fn set_channel(bytes: &mut [u8], channel: u64) {
        bytes[..size_of::<u64>()].copy_from_slice(&channel.to_le_bytes());
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (channel, address) = bytes.split_first_chunk()?;
        Some(Self { channel: u64::from_le_bytes(*channel), address: Address::parse(address).ok()? })
    }
}
