//! What the transports and the connection managers read. Their parsers are private and need no
//! I/O, so their files are included as they are.
#![allow(dead_code, unused_imports)]

#[path = "../../../ucp/src/connection/wire.rs"]
mod call;
#[path = "../../../uct/src/cm/wire.rs"]
mod connection;
#[path = "../../../transports/ib/src/wire/mod.rs"]
mod rdma;
#[path = "../../../transports/tcp/src/wire/mod.rs"]
mod tcp;

use ucs::sealed::Format;

pub fn transport_frames(input: &[u8]) {
    let Some((which, bytes)) = input.split_first() else { return };
    match which % 6 {
        0 => tcp_stream(bytes),
        1 => tcp_handshake(bytes),
        2 => _ = tcp::Address::parse(&sealed(b"rTCP", bytes)),
        3 => rdma(bytes),
        4 => _ = connection::decode(bytes),
        _ => _ = (call::Call::parse(bytes).is_ok(), call::Answer::parse(bytes).is_ok()),
    }
}

/// With a version and a body of the fuzzer's choice, and the right checksums.
fn sealed(magic: &[u8; 4], bytes: &[u8]) -> Vec<u8> {
    let (&version, body) = bytes.split_first().unwrap_or((&0, &[]));
    Format { magic: *magic, version, what: "blob" }.seal(body).unwrap_or_default()
}

fn rdma(bytes: &[u8]) {
    _ = (
        rdma::Address::parse(&sealed(b"rxIB", bytes)),
        rdma::PairAddress::parse(&sealed(b"rxQP", bytes)),
    );
    _ = (rdma::RemoteKey::parse(bytes), rdma::Request::parse(bytes), rdma::Packet::parse(bytes));
    _ = bytes.first_chunk().map(|label| rdma::Label::parse(u32::from_le_bytes(*label)));
}

/// The payloads and messages of a stream, up to its first error or hop.
fn decode<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let (mut decoder, mut seen) = (tcp::Decoder::default(), Vec::new());
    for part in parts {
        let fed = decoder.feed(part, |item| match item {
            tcp::Item::Message { id, bytes } => seen.extend([id].iter().chain(bytes)),
            tcp::Item::Piece { bytes, .. } => seen.extend(bytes),
            other => seen.extend(format!("{other:?}").bytes()),
        });
        if !matches!(fed, Ok(None)) {
            break;
        }
    }
    seen
}

fn tcp_stream(input: &[u8]) {
    let whole = Vec::from_iter(crate::pieces(input).flatten().copied());
    assert_eq!(
        decode(crate::pieces(input)),
        decode([&whole[..]].into_iter()),
        "cuts changed a stream"
    );
}

/// The bytes follow the magic of a real note, since no fuzzer would guess that.
fn tcp_handshake(input: &[u8]) {
    let (_, stranger) = tcp::Handshake::dial(tcp::Secret::random(), [0; 16]);
    let mut acceptor = tcp::Handshake::accept(tcp::Secret::random(), [1; 16]);
    for byte in stranger[..8].iter().chain(input) {
        acceptor.space()[0] = *byte;
        match acceptor.advance(1) {
            Ok(step) => assert_eq!(step, tcp::Step::Wait, "a stranger got an answer"),
            Err(_) => return,
        }
    }
}
