use std::net::{IpAddr, SocketAddr};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use zerocopy::IntoBytes;

use super::frame::{Header, Kind, MAX_MESSAGE, MAX_PAYLOAD, WORD, hop};
use super::*;

const SECRET: Secret = Secret([1; 16]);
const OTHER_SECRET: Secret = Secret([2; 16]);

fn give(handshake: &mut Handshake, note: &[u8]) -> ucs::Result<Step> {
    let mut step = Step::Wait;
    for &byte in note {
        assert_eq!(step, Step::Wait);
        handshake.space()[0] = byte;
        step = handshake.advance(1)?;
    }
    Ok(step)
}

fn answer(handshake: &mut Handshake, note: &[u8]) -> Note {
    match give(handshake, note).unwrap() {
        Step::Send(note) => note,
        Step::Found => handshake.ask(request()),
        step => panic!("no answer, but {step:?}"),
    }
}

fn dialer(secret: Secret) -> (Handshake, Note) {
    Handshake::dial(secret, [3; 16])
}

fn request() -> Request {
    Request::Open { iface: 700, pair: Pair(u64::MAX), is_resumable: true }
}

#[test]
fn a_handshake_carries_a_request_and_its_verdict() {
    let ((mut dialer, hello), mut acceptor) = (dialer(SECRET), Handshake::accept(SECRET, [4; 16]));
    let challenge = answer(&mut acceptor, &hello);
    assert!(!dialer.has_heard());
    let proof = answer(&mut dialer, &challenge);
    assert!(dialer.has_heard());
    assert_eq!(give(&mut acceptor, &proof), Ok(Step::Asked(request())));
    let verdict = acceptor.answer(Verdict::Stale);
    assert_eq!(give(&mut dialer, &verdict), Ok(Step::Answered(Verdict::Stale)));
    assert_eq!(dialer.session(), acceptor.session().other_end());
    assert!(give(&mut acceptor, &proof).is_err());
}

#[test]
fn requests_read_back_within_their_limits() {
    let (session, epoch) = (Session(u64::MAX - 1), u32::MAX - 2);
    let rail = |number| Request::Rail { session, epoch, number };
    for request in [request(), Request::Resume { session, epoch }, rail(1), rail(MAX_RAILS - 1)] {
        assert_eq!(Request::parse(request.emit()), Ok(request));
    }
    assert!([0, MAX_RAILS].iter().all(|&number| Request::parse(rail(number).emit()).is_err()));
}

#[test]
fn a_pair_depends_on_both_ifaces_but_not_on_their_order() {
    let pair = |one, other| {
        let (one, other) = (
            Identity { secret: SECRET, iface: one },
            Identity { secret: OTHER_SECRET, iface: other },
        );
        assert_eq!(Pair::of(one, other), Pair::of(other, one));
        Pair::of(one, other)
    };
    assert!(pair(0, 0) != pair(0, 1) && pair(0, 0) != pair(1, 0) && pair(0, 1) != pair(1, 0));
}

#[test]
fn a_dialer_with_the_wrong_secret_is_told_nothing() {
    let error = give(&mut Handshake::accept(SECRET, [4; 16]), &dialer(OTHER_SECRET).1).unwrap_err();
    assert!(error.cause().contains("secret"));
}

#[test]
fn an_echo_does_not_pass_for_the_acceptor() {
    let (mut dialer, hello) = dialer(SECRET);
    assert!(give(&mut dialer, &hello).is_err());
}

#[test]
fn a_recorded_handshake_proves_nothing() {
    let (mut dialer, hello) = dialer(SECRET);
    let proof = answer(&mut dialer, &answer(&mut Handshake::accept(SECRET, [4; 16]), &hello));
    let mut later = Handshake::accept(SECRET, [5; 16]);
    answer(&mut later, &hello);
    assert!(give(&mut later, &proof).is_err());
}

#[test]
fn another_protocol_is_refused_at_its_first_byte() {
    assert!(give(&mut Handshake::accept(SECRET, [4; 16]), b"G").is_err());
}

#[test]
fn lengths_past_the_limits_are_refused() {
    let longest = Header::message(9, MAX_MESSAGE, MAX_PAYLOAD);
    assert_eq!(Header::parse(longest.emit()), Ok(longest));
    for bad in [
        Header { message: MAX_MESSAGE + 1, ..longest },
        Header { payload: MAX_PAYLOAD + 1, ..longest },
        Header { message: 1, ..Header::control(Kind::Bye) },
    ] {
        assert!(Header::parse(bad.emit()).is_err());
    }
}

/// An id, a message and a payload.
type Frame = (u8, Vec<u8>, Vec<u8>);

fn encode((id, message, payload): &Frame) -> Vec<u8> {
    let header = Header::message(*id, message.len(), payload.len());
    let mut bytes = [&header.emit(), &message[..]].concat();
    bytes.resize(header.front(), 0);
    bytes.extend(payload);
    bytes
}

/// Decodes `stream` in reads of the given sizes, taking some of each payload in place.
fn decode(mut stream: &[u8], reads: &[(usize, bool)]) -> ucs::Result<Vec<Frame>> {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::<Frame>::new());
    let mut buffer = [0u64; 32];
    for &(size, in_place) in reads.iter().cycle() {
        if stream.is_empty() {
            break;
        }
        if let Some(payload) = decoder.payload().filter(|_| in_place) {
            let bytes = stream.split_off(..size.min(payload.missing).min(stream.len())).unwrap();
            frames.last_mut().unwrap().2.extend(bytes);
            decoder.skip(bytes.len());
            continue;
        }
        let bytes = stream.split_off(..size.min(stream.len())).unwrap();
        let input = &mut buffer.as_mut_bytes()[decoder.phase()..][..bytes.len()];
        input.copy_from_slice(bytes);
        let mut input = &*input;
        let mut collect = |item: Item<'_>| match item {
            Item::Message { id, bytes } => {
                assert_eq!(bytes.as_ptr().addr() % WORD, 0);
                frames.push((id, bytes.to_vec(), Vec::new()));
            }
            Item::Piece { payload, bytes } => {
                let (id, message, so_far) = frames.last_mut().unwrap();
                assert_eq!((payload.id, payload.message), (*id, &message[..]));
                assert_eq!(payload.offset, so_far.len());
                so_far.extend(bytes);
            }
            _ => {}
        };
        while let Some(hop) = decoder.feed(input, &mut collect)? {
            input = hop.rest;
        }
    }
    Ok(frames)
}

fn bytes(max: usize) -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![Just(Vec::new()), vec(any::<u8>(), 0..max)]
}

fn reads() -> impl Strategy<Value = Vec<(usize, bool)>> {
    vec((prop_oneof![1..10usize, 1..200usize], any::<bool>()), 1..8)
}

fn spot() -> impl Strategy<Value = Spot> {
    let parts = (any::<IpAddr>(), any::<u16>(), 0..128u8, any::<u8>());
    parts.prop_map(|(ip, port, wire, speed)| Spot {
        socket: SocketAddr::new(ip, port),
        wire,
        speed,
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn frames_survive_any_cuts(
        frames in vec((any::<u8>(), bytes(40), bytes(300)), 0..12),
        reads in reads(),
    ) {
        let with_hop = |frame: &Frame| [encode(frame), hop(frame.0).repeat((frame.0 % 2).into())].concat();
        let stream: Vec<u8> = frames.iter().flat_map(with_hop).collect();
        prop_assert_eq!(decode(&stream, &reads), Ok(frames));
    }

    #[test]
    fn noise_decodes_alike_however_it_is_cut(
        stream in vec(prop_oneof![5 => Just(0u8), 2 => 1..7u8, 1 => any::<u8>()], 0..200),
        reads in reads(),
    ) {
        prop_assert_eq!(decode(&stream, &reads), decode(&stream, &[(200, false)]));
    }

    #[test]
    fn any_damage_to_a_note_is_noticed(at in 0..size_of::<Note>(), bits in 1..=255u8) {
        let (_, mut hello) = dialer(SECRET);
        hello[at] ^= bits;
        prop_assert!(give(&mut Handshake::accept(SECRET, [4; 16]), &hello).is_err());
    }

    #[test]
    fn an_address_reads_back_only_when_whole(
        host in any::<u64>(),
        spots in vec(spot(), 2..30),
        own in 1..=2u8,
        limit in 0..=Address::MAX_LENGTH,
        cut in any::<prop::sample::Index>(),
    ) {
        let address = Address { identity: Identity { secret: SECRET, iface: 300 }, host, own, spots };
        let bytes = address.emit(limit);
        prop_assert!(Address::parse(&bytes[..cut.index(bytes.len())]).is_err());
        let parsed = Address::parse(&bytes).unwrap();
        prop_assert_eq!((parsed.identity, parsed.host, parsed.own_spots()), (address.identity, host, address.own_spots()));
        prop_assert!(parsed.spots.iter().all(|spot| address.spots.contains(spot)));
        prop_assert!(bytes.len() <= limit || parsed.spots == address.own_spots());
        prop_assert!(bytes.len() + 20 > limit || parsed == address);
    }
}

#[test]
fn a_long_payload_starts_clear_of_where_large_buffers_do() {
    let is_slow = |source: usize, target: usize| (1..32).contains(&target.wrapping_sub(source));
    for (message, payload) in (0..64).flat_map(|m| (0..WORD).map(move |odd| (m, 65536 + odd))) {
        let front = Header::message(0, message, payload).front();
        for buffer in [0, 16, 32, 64, 128, 256] {
            assert!(!is_slow(buffer, front) && !is_slow(front, buffer), "{front} and {buffer}");
        }
    }
}
