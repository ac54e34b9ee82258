//! The user's code, when the engine has called it.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::mpsc::{TryRecvError, channel};

use rucx::{Payload, Status, Worker};

use crate::pair::{Pair, Route, finish, until};

on_each_route! {
    a_panic_comes_out_of_progress_and_loses_no_message,
    waiting_in_a_handler_panics_instead_of_hanging,
    a_handler_may_replace_itself,
    a_removed_handler_is_dropped_and_hears_no_more,
    a_handler_may_drop_its_worker,
    dropping_a_worker_drops_a_handler_that_holds_its_endpoint,
}

fn panic_of(work: impl FnOnce()) -> &'static str {
    *catch_unwind(AssertUnwindSafe(work)).unwrap_err().downcast().unwrap()
}

fn a_panic_comes_out_of_progress_and_loses_no_message(route: Route) {
    let (pair, handled) = (Pair::new(route), Rc::new(Cell::new(0)));
    let count = Rc::clone(&handled);
    pair.b.set_am_handler(1, move |message| {
        assert!(matches!(message.payload, Payload::Here(b"good")), "a bad message");
        count.set(count.get() + 1);
    });
    let _sends = ["good", "bad", "good"].map(|text| pair.to_b.am_send(1, text));
    assert_eq!(panic_of(|| pair.until(|| false)), "a bad message");
    pair.until(|| handled.get() == 2);
}

fn waiting_in_a_handler_panics_instead_of_hanging(route: Route) {
    let pair = Pair::new(route);
    let mut receive = Some(pair.b.tag_receive(9, Vec::new()));
    pair.b.set_am_handler(1, move |_| drop(receive.take().unwrap().wait()));
    let _send = pair.to_b.am_send(1, "");
    assert!(panic_of(|| pair.until(|| false)).starts_with("a handler cannot wait"));
}

fn a_handler_may_replace_itself(route: Route) {
    let Pair { a, b, to_b, .. } = Pair::new(route);
    let (b, calls) = (Rc::new(b), Rc::new(RefCell::new(String::new())));
    let (worker, log) = (Rc::downgrade(&b), Rc::clone(&calls));
    b.set_am_handler(1, move |_| {
        let (worker, later_log) = (worker.upgrade().unwrap(), Rc::clone(&log));
        worker.set_am_handler(1, move |_| later_log.borrow_mut().push('2'));
        assert_eq!(worker.progress(), 0);
        log.borrow_mut().push('1');
    });
    let _sends = [(); 3].map(|()| to_b.am_send(1, ""));
    until(&[&a, &b], || *calls.borrow() == "122");
}

fn a_removed_handler_is_dropped_and_hears_no_more(route: Route) {
    let (pair, (post, calls)) = (Pair::new(route), channel());
    pair.b.set_am_handler(1, move |_| post.send(()).unwrap());
    pair.b.remove_am_handler(1);
    let _sends = [pair.to_b.am_send(1, ""), pair.to_b.tag_send(2, "")];
    pair.finish(pair.b.tag_receive(2, Vec::new())).unwrap();
    assert_eq!(calls.try_recv(), Err(TryRecvError::Disconnected));
}

fn a_handler_may_drop_its_worker(route: Route) {
    let Pair { a, b, to_b, .. } = Pair::new(route);
    let place: Rc<Cell<Option<Worker>>> = Rc::default();
    let handlers_place = Rc::clone(&place);
    b.set_am_handler(1, move |_| drop(handlers_place.take()));
    let receive = b.tag_receive(9, vec![4]);
    place.set(Some(b));
    for _ in 0..3 {
        finish(&[&a], to_b.am_send(1, "")).unwrap();
    }
    let failure = receive.wait().unwrap_err();
    assert_eq!((failure.error.status(), failure.buffer), (Status::CANCELED, vec![4]));
    assert_eq!(Rc::strong_count(&place), 1);
}

fn dropping_a_worker_drops_a_handler_that_holds_its_endpoint(route: Route) {
    let Pair { b, to_a, a: _a, .. } = Pair::new(route);
    let endpoint = Rc::new(to_a);
    let weak = Rc::downgrade(&endpoint);
    b.set_am_handler(1, move |_| drop(endpoint.flush()));
    drop(b);
    assert!(weak.upgrade().is_none());
}
