use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::seam::{Link, Place, Target};

fn address() -> Address {
    let gid = "::ffff:192.0.2.1".parse().unwrap();
    Address {
        family: Family::Dc,
        place: Place { link: Link::RoceV2, lid: 3, gid, pkey: 0x8001, mtu: 1024 },
        target: Target { number: 0xab_cdef, key: 0x0123_4567_89ab_cdef },
        max_message: 8256,
        window: 256,
    }
}

#[test]
fn what_is_emitted_is_parsed() {
    let (address, pair) = (address(), PairAddress::new(7, 9, 16));
    assert_eq!(address.parse_peer(&address.emit()), Ok(address));
    assert_eq!(PairAddress::parse(&pair.emit()), Ok(pair));
    for label in [Label::Message(0), Label::Message(255), Label::Ask, Label::Grant, Label::Bye] {
        assert_eq!(Label::parse(label.emit()), Some(label));
    }
    for (id, header) in [(0, 0), (0, 1), (2, 1), (255, 255)] {
        for asks in [false, true] {
            for label in [Label::Lent { id, header, asks }, Label::message(id, asks)] {
                assert_eq!((Label::parse(label.emit()), label.asks()), (Some(label), asks));
            }
        }
    }
    assert_eq!(Label::parse(crate::seam::Arrival::FAILED), None);
}

#[test]
fn a_request_fits_in_the_least_inline_room() {
    let request = Request { channel: u64::MAX - 1, address: address() };
    assert_eq!(Request::parse(&request.emit()), Some(request));
    assert!(request.emit().len() <= 64);
}

#[test]
fn an_address_that_is_intact_but_impossible_is_refused() {
    let good = address();
    let bad = [
        Address { family: Family::Ud, ..good },
        Address { window: 0, ..good },
        Address { place: Place { mtu: 24, ..good.place }, ..good },
        Address { place: Place { mtu: 1000, ..good.place }, ..good },
        Address { target: Target { number: 1 << 24, key: 0 }, ..good },
    ];
    assert!(bad.iter().all(|peer| good.parse_peer(&peer.emit()).is_err()));
}

#[test]
fn a_key_admits_only_its_region_and_notices_each_flipped_bit() {
    let key = RemoteKey { address: 0x1000, length: 100, key: 5 };
    assert_eq!(RemoteKey::parse(key.emit().as_bytes()), Ok(key));
    let admits = |(address, length)| key.locate(address, length).is_ok();
    let accesses = [(0x1000, 100), (0x1063, 1), (0xfff, 2), (0x1063, 2), (u64::MAX, 2)];
    assert_eq!(accesses.map(admits), [true, true, false, false, false]);
    for bit in 0..8 * RemoteKey::LENGTH {
        let mut bytes = key.emit().as_bytes().to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(RemoteKey::parse(&bytes).is_err(), "bit {bit}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn noise_is_no_address_and_no_key(bytes in vec(any::<u8>(), 0..80)) {
        prop_assert!(Address::parse(&bytes).is_err() && PairAddress::parse(&bytes).is_err());
        prop_assert!(RemoteKey::parse(&bytes).is_err() && Request::parse(&bytes).is_none());
    }

    #[test]
    fn any_packet_that_is_parsed_is_emitted_to_the_same(bytes in vec(0..8u8, 0..80)) {
        match Packet::parse(&bytes) {
            Some(packet) => {
                let again = [&packet.emit_header(), packet.payload].concat();
                prop_assert_eq!(Packet::parse(&again), Some(packet));
            }
            None => prop_assert!(bytes.get(18).is_none_or(|&kind| kind > 5) || bytes.len() < 24),
        }
    }
}
