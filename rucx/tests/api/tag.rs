use std::sync::Arc;

use rucx::{MemoryType, Part, Selector, Status, TagInfo};

use crate::pair::{LARGE, Pair, Route, SIZES, pattern};

on_each_route! {
    every_size_arrives_expected_or_not,
    both_buffers_come_back,
    a_mask_picks_the_oldest_match,
    a_long_message_fails_with_its_length_and_the_buffer,
    a_synchronous_send_waits_for_its_receive,
    a_cancelled_receive_takes_nothing,
    a_cancelled_send_is_never_received_and_a_dropped_one_is,
    a_claimed_message_is_kept_from_other_receives,
    dropping_a_claim_releases_its_sender,
    borrowed_calls_do_only_what_needs_no_waiting,
    a_part_sends_and_fills_only_its_range,
    a_device_buffer_passes_a_message_on,
}

fn every_size_arrives_expected_or_not(route: Route) {
    let pair = Pair::new(route);
    let carrier = pair.to_b.transports()[0].transport;
    assert_eq!(carrier.as_str() == "tcp", route == Route::Tcp);
    for size in SIZES {
        let message: Arc<[u8]> = pattern(size).into();
        let early = pair.b.tag_receive(1, vec![0; size + 5]);
        let sends = [1, 2].map(|tag| pair.to_b.tag_send(tag, Arc::clone(&message)));
        pair.until(|| pair.b.tag_probe(2).is_some());
        let late = pair.b.tag_receive(2, vec![0; size + 5]);
        for (tag, receive) in [(1, early), (2, late)] {
            let received = pair.finish(receive).unwrap();
            assert!(received.tag == tag && received.bytes() == &*message, "{size} bytes");
            assert_eq!(received.buffer[size..], [0; 5]);
        }
        sends.into_iter().for_each(|send| drop(pair.finish(send).unwrap()));
    }
}

fn both_buffers_come_back(route: Route) {
    let pair = Pair::new(route);
    let (from, into) = (pattern(LARGE), vec![0; LARGE].into_boxed_slice());
    let addresses = (from.as_ptr(), into.as_ptr());
    let (send, receive) = (pair.to_b.tag_send(1, from), pair.b.tag_receive(1, into));
    let (from, into) = (pair.finish(send).unwrap(), pair.finish(receive).unwrap().buffer);
    assert_eq!((from.as_ptr(), into.as_ptr()), addresses);
}

fn a_mask_picks_the_oldest_match(route: Route) {
    let pair = Pair::new(route);
    for tag in [0x11, 0x22, 0x32] {
        pair.finish(pair.to_b.tag_send(tag, "")).unwrap();
    }
    let twos = Selector { tag: 2, mask: 0xf };
    let tags = [twos, Selector::ANY, twos]
        .map(|selector| pair.finish(pair.b.tag_receive(selector, Vec::new())).unwrap().tag);
    assert_eq!(tags, [0x22, 0x11, 0x32]);
}

fn a_long_message_fails_with_its_length_and_the_buffer(route: Route) {
    let pair = Pair::new(route);
    for size in [8, LARGE] {
        let send = pair.to_b.tag_send(1, pattern(size));
        let failure = pair.finish(pair.b.tag_receive(1, vec![9; 4])).unwrap_err();
        assert_eq!(failure.error.status(), Status::MESSAGE_TRUNCATED);
        assert!(failure.error.cause().contains(&format!(" {size} bytes")), "{failure}");
        assert_eq!(failure.buffer, pattern(4));
        pair.finish(send).unwrap();
    }
}

fn a_synchronous_send_waits_for_its_receive(route: Route) {
    let pair = Pair::new(route);
    let send = pair.to_b.tag_send_sync(1, "sync");
    pair.settle();
    assert!(!send.is_done());
    assert_eq!(pair.finish(pair.b.tag_receive(1, vec![0; 4])).unwrap().buffer, b"sync");
    pair.finish(send).unwrap();
}

fn a_cancelled_receive_takes_nothing(route: Route) {
    let pair = Pair::new(route);
    let receive = pair.b.tag_receive(1, vec![7; 4]);
    receive.cancel();
    let failure = receive.wait().unwrap_err();
    assert_eq!((failure.error.status(), failure.buffer), (Status::CANCELED, vec![7; 4]));
    pair.finish(pair.to_b.tag_send(1, "kept")).unwrap();
    assert_eq!(pair.finish(pair.b.tag_receive(1, vec![0; 4])).unwrap().buffer, b"kept");
}

fn a_cancelled_send_is_never_received_and_a_dropped_one_is(route: Route) {
    let pair = Pair::new(route);
    let send = pair.to_b.tag_send(1, vec![7; LARGE]);
    drop(pair.to_b.tag_send(1, pattern(LARGE)));
    send.cancel();
    let failure = pair.finish(send).unwrap_err();
    assert!(failure.error.status() == Status::CANCELED && failure.buffer == vec![7; LARGE]);
    assert!(pair.finish(pair.b.tag_receive(1, vec![0; LARGE])).unwrap().buffer == pattern(LARGE));
}

fn a_claimed_message_is_kept_from_other_receives(route: Route) {
    let pair = Pair::new(route);
    let _send = pair.to_b.tag_send(3, pattern(LARGE));
    pair.until(|| pair.b.tag_probe(3).is_some());
    let claimed = pair.b.tag_claim(Selector::ANY).unwrap();
    assert_eq!(claimed.info(), TagInfo { sender_tag: 3, length: LARGE });
    assert_eq!(pair.b.tag_probe(Selector::ANY), None);
    assert!(pair.finish(claimed.receive(vec![0; LARGE])).unwrap().buffer == pattern(LARGE));
}

fn dropping_a_claim_releases_its_sender(route: Route) {
    let pair = Pair::new(route);
    let send = pair.to_b.tag_send(3, pattern(LARGE));
    pair.until(|| pair.b.tag_claim(3).is_some());
    pair.finish(send).unwrap();
}

fn borrowed_calls_do_only_what_needs_no_waiting(route: Route) {
    let pair = Pair::new(route);
    let mut room = [0; 8];
    assert_eq!(pair.b.try_tag_receive(1, &mut room), Ok(None));
    assert_eq!(pair.to_b.try_tag_send(1, &pattern(LARGE)), Ok(false));
    assert_eq!(pair.to_b.try_tag_send(1, b"now"), Ok(true));
    pair.until(|| pair.b.tag_probe(1).is_some());
    assert_eq!(
        pair.b.try_tag_receive(1, &mut room),
        Ok(Some(TagInfo { sender_tag: 1, length: 3 }))
    );
    assert_eq!(&room[..3], b"now");
}

fn a_part_sends_and_fills_only_its_range(route: Route) {
    let pair = Pair::new(route);
    pair.finish(pair.to_b.tag_send(1, Part::new("abcdef", 2..4).unwrap())).unwrap();
    let room = Part::new(Box::new(*b"......"), 1..3).unwrap();
    let whole = pair.finish(pair.b.tag_receive(1, room)).unwrap().buffer.into_whole();
    assert_eq!(&*whole, b".cd...");
    assert_eq!(Part::new(whole, 5..7).unwrap_err().error.status(), Status::OUT_OF_RANGE);
}

/// No GPU transport is linked in here, so its memory is the host's.
fn a_device_buffer_passes_a_message_on(route: Route) {
    let (pair, context) = (Pair::new(route), route.context());
    let refusal = context.device_buffer(8, MemoryType::Cuda).unwrap_err();
    assert_eq!(refusal.status(), Status::UNSUPPORTED);
    for size in SIZES {
        let receive = pair.b.tag_receive(1, context.device_buffer(size, MemoryType::Host).unwrap());
        let first = pair.to_b.tag_send(1, pattern(size));
        let second = pair.to_a.tag_send(2, pair.finish(receive).unwrap().buffer);
        let back = pair.finish(pair.a.tag_receive(2, vec![0; size])).unwrap();
        assert!(back.bytes() == pattern(size));
        pair.finish(first).unwrap();
        assert_eq!(pair.finish(second).unwrap().length(), size);
    }
}
