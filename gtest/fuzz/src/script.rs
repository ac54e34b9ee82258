//! A transport that delivers what it is told to, and takes whatever is sent.

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;

use ucs::Result;
use uct::transport::{self, AnyIface};
use uct::{
    Capabilities, ConnectParams, Cost, DeviceKind, DomainAttr, Events, Handler, IfaceAttr,
    IfaceParams, Resource, Sent,
};

const NAME: &str = "script";

/// An id, the message's bytes, and perhaps a piece of payload that follows it.
type Message = (u8, Vec<u8>, Vec<u8>);

thread_local! {
    pub static NEXT: RefCell<Option<Message>> = const { RefCell::new(None) };
}

struct Script;

uct::plugin!(rucx_plugin_script: Script);

impl transport::Component for Script {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "")];

    type Domain = Self;

    fn open(_: &dyn ucs::config::Source) -> Result<Vec<Self>> {
        Ok(vec![Self])
    }
}

impl transport::Domain for Script {
    fn attr(&self) -> DomainAttr {
        DomainAttr::named(NAME)
    }

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::in_memory(NAME, DeviceKind::IntraNode)]
    }

    fn open_iface(&self, _: &Resource, _: &IfaceParams) -> Result<AnyIface> {
        Ok(Self.into())
    }
}

impl transport::Iface for Script {
    type Ep = Self;

    fn attr(&self) -> IfaceAttr {
        let cost = Cost { latency: 1e-7, overhead: 1e-8, bandwidth: 1e10 };
        IfaceAttr {
            max_short: 48,
            max_packed: 4096,
            ..IfaceAttr::new(Capabilities::MESSAGES, cost)
        }
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&self, _: &[u8], _: ConnectParams) -> Result<Self> {
        Ok(Self)
    }

    fn attention(&self) -> &AtomicU32 {
        static ALWAYS: AtomicU32 = AtomicU32::new(1);
        &ALWAYS
    }

    fn progress(&self, events: &Events<'_>) -> u32 {
        let Some((id, message, piece)) = NEXT.take() else { return 0 };
        events.message(id, &message);
        let mut fill = |room: &mut [u8]| {
            let length = room.len().min(piece.len());
            room[..length].copy_from_slice(&piece[..length]);
            length
        };
        if !piece.is_empty() && (piece[0] % 2 == 0 || !events.place(id, &message, 0, &mut fill)) {
            events.piece(id, &message, 0, &piece);
        }
        1
    }

    fn arm(&self) -> bool {
        false
    }
}

impl transport::Ep for Script {
    fn send_packed(&self, _: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        assert!(pack(&mut [0; 4096][..capacity]) <= capacity);
        Sent::Done
    }
}
