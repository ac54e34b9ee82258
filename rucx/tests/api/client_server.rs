use std::sync::mpsc::{Receiver, channel};
use std::thread;

use rucx::{ConnectionRequest, Listener, Status, Worker};

use crate::pair::{LARGE, Pair, Route, finish, pattern, until};

on_each_route! {
    a_client_sends_before_it_is_accepted_and_is_seen_to_leave,
    a_rejected_client_gets_its_buffer_back,
    another_thread_may_accept,
    a_port_has_one_listener_until_that_is_dropped,
}

fn listen(worker: &Worker) -> (Listener, Receiver<ConnectionRequest>) {
    let (post, requests) = channel();
    let listener = worker.listen(([127, 0, 0, 1], 0).into(), move |one| post.send(one).unwrap());
    (listener.unwrap(), requests)
}

fn a_client_sends_before_it_is_accepted_and_is_seen_to_leave(route: Route) {
    let pair = Pair::new(route);
    let (listener, requests) = listen(&pair.b);
    let client = pair.a.endpoint().client_id(77).local_address(([127, 0, 0, 2], 0).into());
    let client = client.dial(listener.address()).unwrap();
    let send = client.stream_send(pattern(LARGE));

    let request = pair.next(&requests);
    let own = client.socket_addresses().unwrap().local;
    assert_eq!((request.client_id(), request.client_address()), (Some(77), own));
    assert_eq!(own.ip().to_string(), "127.0.0.2");
    let server = pair.b.accept(request).unwrap();
    assert!(
        pair.finish(server.stream_receive_exact(vec![0; LARGE])).unwrap().buffer == pattern(LARGE)
    );
    pair.finish(send).unwrap();

    pair.finish(client.close()).unwrap();
    let failure = pair.finish(server.stream_receive(vec![0])).unwrap_err();
    assert_eq!(failure.error.status(), Status::CONNECTION_RESET);
}

fn a_rejected_client_gets_its_buffer_back(route: Route) {
    let pair = Pair::new(route);
    let (listener, requests) = listen(&pair.b);
    let client = pair.a.dial(listener.address()).unwrap();
    let send = client.tag_send(1, "unwanted");
    pair.next(&requests).reject();
    let failure = pair.finish(send).unwrap_err();
    assert_eq!((failure.error.status(), failure.buffer), (Status::REJECTED, "unwanted"));
}

fn another_thread_may_accept(route: Route) {
    let pair = Pair::new(route);
    let (listener, requests) = listen(&pair.b);
    let client = pair.a.dial(listener.address()).unwrap();
    let (request, context) = (pair.next(&requests), pair.b.context());
    let servant = thread::spawn(move || {
        let worker = context.worker().unwrap();
        let server = worker.accept(request).unwrap();
        finish(&[&worker], server.stream_send("welcome")).unwrap();
        until(&[&worker], || server.error().is_some());
    });
    assert_eq!(pair.finish(client.stream_receive_exact(vec![0; 7])).unwrap().buffer, b"welcome");
    drop(client);
    pair.until(|| servant.is_finished());
    servant.join().unwrap();
}

fn a_port_has_one_listener_until_that_is_dropped(route: Route) {
    let worker = route.context().worker().unwrap();
    let (listener, _requests) = listen(&worker);
    let address = listener.address();
    assert_eq!(worker.listen(address, drop).unwrap_err().status(), Status::BUSY);
    drop(listener);
    assert_eq!(worker.listen(address, drop).unwrap().address(), address);
}
