use std::sync::mpsc::{Receiver, channel};

use rucx::{Am, Delivery, Offer, Payload, Status};

use crate::pair::{LARGE, Pair, Route, SIZES, finish, pattern};

on_each_route! {
    eager_messages_bring_header_and_payload,
    an_offer_is_received_after_its_handler_has_returned,
    an_offer_may_be_dropped_or_rejected,
    an_offer_that_outlives_its_worker_fails_cleanly,
    a_reply_endpoint_may_be_kept_and_closes_nothing,
    a_header_over_the_limit_is_refused,
}

fn eager_messages_bring_header_and_payload(route: Route) {
    let (pair, (post, inbox)) = (Pair::new(route), channel());
    pair.b.set_am_handler(700, move |message| {
        let Payload::Here(bytes) = message.payload else { panic!("it was offered") };
        assert!(message.reply.is_none());
        post.send((message.header.to_vec(), bytes.to_vec())).unwrap();
    });
    let envelope = Am::new(700).header(b"head").delivery(Delivery::Eager);
    for size in SIZES {
        pair.finish(pair.to_b.am_send(envelope, pattern(size))).unwrap();
        assert!(pair.next(&inbox) == (b"head".to_vec(), pattern(size)), "{size} bytes");
    }
    assert_eq!(pair.to_b.try_am_send(700, b"lent"), Ok(true));
    assert_eq!(pair.next(&inbox), (vec![], b"lent".to_vec()));
}

fn keep_offers(pair: &Pair) -> Receiver<Offer> {
    let (post, offers) = channel();
    pair.b.set_am_handler(1, move |message| match message.payload {
        Payload::Offered(offer) => post.send(offer).unwrap(),
        Payload::Here(_) => panic!("it was not offered"),
    });
    offers
}

fn an_offer_is_received_after_its_handler_has_returned(route: Route) {
    let pair = Pair::new(route);
    let (offers, send) = (keep_offers(&pair), pair.to_b.am_send(1, pattern(LARGE)));
    let offer = pair.next(&offers);
    assert!(offer.length() == LARGE && !send.is_done());
    assert!(pair.finish(offer.receive(vec![0; LARGE + 1])).unwrap().bytes() == pattern(LARGE));
    pair.finish(send).unwrap();
}

fn an_offer_may_be_dropped_or_rejected(route: Route) {
    let pair = Pair::new(route);
    let offers = keep_offers(&pair);
    let [dropped, rejected] = [(); 2].map(|()| pair.to_b.am_send(1, pattern(LARGE)));
    drop(pair.next(&offers));
    pair.next(&offers).reject();
    pair.finish(dropped).unwrap();
    assert_eq!(pair.finish(rejected).unwrap_err().error.status(), Status::REJECTED);
}

fn an_offer_that_outlives_its_worker_fails_cleanly(route: Route) {
    let pair = Pair::new(route);
    let (offers, _send) = (keep_offers(&pair), pair.to_b.am_send(1, pattern(LARGE)));
    let offer = pair.next(&offers);
    drop(pair.b);
    let failure = finish(&[&pair.a], offer.receive(vec![0; LARGE])).unwrap_err();
    assert_eq!(failure.error.status(), Status::CANCELED);
}

fn a_reply_endpoint_may_be_kept_and_closes_nothing(route: Route) {
    let (pair, (post, replies)) = (Pair::new(route), channel());
    pair.b.set_am_handler(1, move |message| post.send(message.reply.unwrap()).unwrap());
    let stream = pair.to_a.stream_receive(vec![0; 4]);
    pair.finish(pair.to_b.am_send(Am::new(1).with_reply(), "")).unwrap();

    pair.finish(pair.next(&replies).tag_send(2, "back")).unwrap();
    assert_eq!(pair.finish(pair.a.tag_receive(2, vec![0; 4])).unwrap().buffer, b"back");
    pair.finish(pair.to_b.stream_send("open")).unwrap();
    assert_eq!(pair.finish(stream).unwrap().bytes(), b"open");
}

fn a_header_over_the_limit_is_refused(route: Route) {
    let pair = Pair::new(route);
    let header = vec![0; pair.a.max_am_header() + 1];
    let failure = pair.to_b.am_send(Am::new(1).header(&header), "kept").wait().unwrap_err();
    assert_eq!((failure.error.status(), failure.buffer), (Status::INVALID_PARAM, "kept"));
}
