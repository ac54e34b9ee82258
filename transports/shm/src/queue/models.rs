//! Every interleaving of senders and a receiver, under the C++ memory model. `loom` fails a model
//! whose bytes race, that deadlocks, or that spins for ever.

use std::cell::RefCell;

use loom::sync::{Arc, Notify};
use loom::thread;

use super::{INLINE, Inbox, MAX_MESSAGE, Receiver, Sender};

fn explore(preemptions: usize, model: impl Fn(Arc<Inbox>) + Send + Sync + 'static) {
    let mut explorer = loom::model::Builder::new();
    explorer.preemption_bound = Some(preemptions);
    explorer.max_branches = 10_000;
    explorer.check(move || model(Arc::new(Inbox::default())));
}

fn try_send(sender: &Sender, inbox: &Inbox, id: u8, length: usize) -> bool {
    sender.send(inbox, id, length, |room| {
        room.fill(id);
        length
    })
}

fn send(sender: &Sender, inbox: &Inbox, id: u8, length: usize) {
    let word = u64::from_ne_bytes([id; 8]);
    while !(length == 8 && sender.send_small(inbox, id, word, &[], &Default::default())
        || try_send(sender, inbox, id, length))
    {
        thread::yield_now();
    }
}

#[derive(Default)]
struct Listener {
    receiver: Receiver,
    heard: RefCell<Vec<(u8, usize)>>,
}

impl Listener {
    fn poll(&self, inbox: &Inbox, ring_bell: impl Fn(u64)) -> u32 {
        let deliver = |id, payload: &[u8]| {
            assert!(payload.iter().all(|byte| *byte == id));
            self.heard.borrow_mut().push((id, payload.len()));
        };
        self.receiver.poll(inbox, &Default::default(), deliver, ring_bell)
    }

    fn hear(&self, inbox: &Inbox, count: usize) -> Vec<(u8, usize)> {
        while self.heard.borrow().len() < count {
            if self.poll(inbox, |_| {}) == 0 {
                thread::yield_now();
            }
        }
        self.heard.take()
    }
}

/// A sender that has moved to a private ring, and the listener that knows it.
fn promoted(inbox: &Inbox) -> (Sender, Listener) {
    let (sender, listener) = (Sender::default(), Listener::default());
    send(&sender, inbox, 0, 1);
    listener.hear(inbox, 1);
    (sender, listener)
}

#[test]
fn order_survives_the_move_to_a_private_ring_and_its_wrap() {
    const MESSAGES: [(u8, usize); 4] = [(1, 1), (2, MAX_MESSAGE), (3, 8), (4, INLINE + 1)];
    explore(2, |inbox| {
        let theirs = Arc::clone(&inbox);
        thread::spawn(move || {
            let sender = Sender::default();
            MESSAGES.into_iter().for_each(|(id, length)| send(&sender, &theirs, id, length));
        });
        assert_eq!(Listener::default().hear(&inbox, MESSAGES.len()), MESSAGES);
    });
}

#[test]
fn two_senders_share_a_ring_and_race_for_the_private_one() {
    explore(2, |inbox| {
        let senders = [1, 2].map(|id| {
            let inbox = Arc::clone(&inbox);
            thread::spawn(move || {
                try_send(&Sender::default(), &inbox, id, MAX_MESSAGE).then_some(id)
            })
        });
        let listener = Listener::default();
        listener.poll(&inbox, |_| {});
        let sent: Vec<u8> = senders.into_iter().filter_map(|one| one.join().unwrap()).collect();
        let mut heard = listener.hear(&inbox, sent.len());
        heard.sort_unstable();
        assert!(!sent.is_empty());
        assert_eq!(heard, sent.into_iter().map(|id| (id, MAX_MESSAGE)).collect::<Vec<_>>());
    });
}

#[test]
fn a_message_that_races_with_parking_still_arrives() {
    explore(3, |inbox| {
        let (sender, listener) = promoted(&inbox);
        let theirs = Arc::clone(&inbox);
        thread::spawn(move || send(&sender, &theirs, 7, 8));
        (0..3).for_each(|_| _ = listener.poll(&inbox, |_| {}));
        assert_eq!(listener.hear(&inbox, 1), [(7, 8)]);
    });
}

#[test]
fn a_retired_ring_is_emptied_before_the_next_sender_gets_it() {
    explore(2, |inbox| {
        let (first, listener) = promoted(&inbox);
        let theirs = Arc::clone(&inbox);
        thread::spawn(move || {
            send(&first, &theirs, 1, MAX_MESSAGE);
            first.retire(&theirs);
            let second = Sender::default();
            (2..=3).for_each(|id| send(&second, &theirs, id, 1));
        });
        let mut heard = listener.hear(&inbox, 3);
        assert!(heard.contains(&(1, MAX_MESSAGE)));
        heard.retain(|(id, _)| *id != 1);
        assert_eq!(heard, [(2, 1), (3, 1)]);
    });
}

#[test]
fn a_receiver_never_sleeps_through_a_message() {
    for private in [false, true] {
        explore(3, move |inbox| {
            let (sender, listener) = if private { promoted(&inbox) } else { Default::default() };
            let theirs = Arc::clone(&inbox);
            let sending = thread::spawn(move || {
                send(&sender, &theirs, 1, 1);
                sender.must_wake(&theirs)
            });
            let asleep = listener.receiver.fall_asleep(&inbox);
            assert!(sending.join().unwrap() || !asleep);
        });
    }
}

#[test]
fn a_sender_never_sleeps_through_returned_space() {
    const BELL: u64 = 9;
    explore(3, |inbox| {
        let (sender, listener) = promoted(&inbox);
        while try_send(&sender, &inbox, 1, 1) {}
        let (theirs, rung) = (Arc::clone(&inbox), Arc::new(Notify::new()));
        let bell = Arc::clone(&rung);
        thread::spawn(move || {
            listener.poll(&theirs, |whose| {
                assert_eq!(whose, BELL);
                bell.notify();
            })
        });
        while sender.wait_for_room(&inbox, 1, BELL) {
            rung.wait();
        }
        assert!(try_send(&sender, &inbox, 2, 1));
    });
}
