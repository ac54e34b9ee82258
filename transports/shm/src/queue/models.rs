//! Every interleaving of senders and a receiver, under the C++ memory model. `loom` fails a model
//! whose bytes race, that deadlocks, or that spins for ever.

use std::cell::RefCell;

use loom::sync::{Arc, Notify, mpsc};
use loom::thread;

use super::ring::INLINE;
use super::{Inbox, MAX_MESSAGE, Pace, Receiver, Rest, SeatNumber, Sender, Turn};

fn explore(preemptions: usize, model: impl Fn(Arc<Inbox>) + Send + Sync + 'static) {
    let mut explorer = loom::model::Builder::new();
    explorer.preemption_bound = Some(preemptions);
    explorer.max_branches = 10_000;
    explorer.check(move || model(Arc::new(Inbox::default())));
}

fn seated(inbox: &Inbox) -> (Sender, SeatNumber) {
    let seat = inbox.seats.take().unwrap();
    (Sender::new(seat), seat)
}

fn sender(inbox: &Inbox) -> Sender {
    seated(inbox).0
}

fn try_send(sender: &Sender, inbox: &Inbox, id: u8, length: usize) -> bool {
    sender.send(inbox, id, length, &Pace::default(), |room| {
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

fn wakes(sender: &Sender, inbox: &Inbox) -> bool {
    let mut rang = false;
    sender.wake(inbox, || rang = true);
    rang
}

#[derive(Default)]
struct Listener {
    receiver: Receiver,
    pace: Pace,
    heard: RefCell<Vec<(u8, usize)>>,
}

#[derive(Clone, Copy)]
struct Listening<'a> {
    listener: &'a Listener,
    inbox: &'a Inbox,
    ring_bell: &'a dyn Fn(u64),
}

impl Turn for Listening<'_> {
    fn inbox(&self) -> &Inbox {
        self.inbox
    }

    fn pace(&self) -> &Pace {
        &self.listener.pace
    }

    fn deliver(&self, id: u8, payload: &[u8]) {
        assert!(payload.iter().all(|byte| *byte == id));
        self.listener.heard.borrow_mut().push((id, payload.len()));
    }

    fn ring(&self, bell: u64) {
        (self.ring_bell)(bell);
    }
}

impl Listener {
    fn poll(&self, inbox: &Inbox, ring_bell: impl Fn(u64)) -> u32 {
        self.receiver.poll(Listening { listener: self, inbox, ring_bell: &ring_bell })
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
    let (sender, listener) = (sender(inbox), Listener::default());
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
            let sender = sender(&theirs);
            MESSAGES.into_iter().for_each(|(id, length)| send(&sender, &theirs, id, length));
        });
        assert_eq!(Listener::default().hear(&inbox, MESSAGES.len()), MESSAGES);
    });
}

#[test]
fn two_senders_share_a_ring_and_race_for_the_private_one() {
    explore(2, |inbox| {
        let senders = [1, 2].map(|id| {
            let (sender, inbox) = (sender(&inbox), Arc::clone(&inbox));
            thread::spawn(move || try_send(&sender, &inbox, id, MAX_MESSAGE).then_some(id))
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
            let second = sender(&theirs);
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
            let (sender, listener) =
                if private { promoted(&inbox) } else { (sender(&inbox), Listener::default()) };
            let theirs = Arc::clone(&inbox);
            let sending = thread::spawn(move || {
                send(&sender, &theirs, 1, 1);
                wakes(&sender, &theirs)
            });
            let rest = listener.receiver.fall_asleep(&inbox);
            assert!(sending.join().unwrap() || rest == Rest::Refused);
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

#[test]
fn a_late_waker_does_not_end_the_next_nap() {
    explore(3, |inbox| {
        let (late, next, listener) = (sender(&inbox), sender(&inbox), Listener::default());
        assert_eq!(listener.receiver.fall_asleep(&inbox), Rest::UntilRung);
        let (theirs, (bell, rung)) = (Arc::clone(&inbox), mpsc::channel());
        let waking = thread::spawn(move || late.wake(&theirs, || bell.send(()).unwrap()));
        rung.recv().unwrap();
        assert_eq!(listener.receiver.fall_asleep(&inbox), Rest::UntilRung);
        waking.join().unwrap();
        assert!(wakes(&next, &inbox));
    });
}

#[test]
fn the_shared_ring_outlives_a_sender_that_dies_in_mid_write() {
    explore(2, |inbox| {
        let (doomed, survivor) = (seated(&inbox).1, sender(&inbox));
        // With the private ring taken, the survivor needs all the space that the dead one held.
        inbox.owners.claim(inbox.seats.take().unwrap()).unwrap();
        let theirs = Arc::clone(&inbox);
        thread::spawn(move || {
            drop(theirs.reserve_shared(doomed, MAX_MESSAGE));
            theirs.seats.presence(doomed).die();
        });
        let listener = Listener::default();
        for id in 1..=2 {
            send(&survivor, &inbox, id, MAX_MESSAGE);
            assert_eq!(listener.hear(&inbox, 1), [(id, MAX_MESSAGE)]);
        }
    });
}

#[test]
fn a_slow_sender_keeps_its_slot_behind_a_dead_one() {
    explore(3, |inbox| {
        let (dead, slow) = (seated(&inbox).1, sender(&inbox));
        drop(inbox.reserve_shared(dead, INLINE + 1));
        inbox.seats.presence(dead).die();
        let theirs = Arc::clone(&inbox);
        thread::spawn(move || send(&slow, &theirs, 1, MAX_MESSAGE));
        assert_eq!(Listener::default().hear(&inbox, 1), [(1, MAX_MESSAGE)]);
    });
}

#[test]
fn a_sleeper_behind_an_unfinished_message_looks_again() {
    explore(1, |inbox| {
        let (doomed, survivor, listener) = (seated(&inbox).1, sender(&inbox), Listener::default());
        drop(inbox.reserve_shared(doomed, 1));
        send(&survivor, &inbox, 1, 1);
        assert_eq!(listener.receiver.fall_asleep(&inbox), Rest::Brief);
        inbox.seats.presence(doomed).die();
        assert_eq!(listener.receiver.fall_asleep(&inbox), Rest::Refused);
        assert_eq!(listener.hear(&inbox, 1), [(1, 1)]);
    });
}

#[test]
fn a_dead_sender_is_heard_out_before_its_ring_and_seat_are_free() {
    for marker_is_written in [true, false] {
        explore(2, move |inbox| {
            let ((doomed, seat), listener) = (seated(&inbox), Listener::default());
            let theirs = Arc::clone(&inbox);
            let dying = thread::spawn(move || {
                if marker_is_written {
                    (1..=2).for_each(|id| assert!(try_send(&doomed, &theirs, id, 1)));
                } else {
                    drop(theirs.reserve_shared(seat, 1));
                    theirs.owners.claim(seat).unwrap();
                }
                theirs.seats.presence(seat).die();
            });
            (0..2).for_each(|_| _ = listener.poll(&inbox, |_| {}));
            dying.join().unwrap();
            (0..4).for_each(|_| _ = listener.poll(&inbox, |_| {}));
            let last_words: &[_] = if marker_is_written { &[(1, 1), (2, 1)] } else { &[] };
            assert_eq!(listener.heard.take(), last_words);

            let (heir, its_seat) = seated(&inbox);
            (3..=4).for_each(|id| assert!(try_send(&heir, &inbox, id, 1)));
            assert_eq!((its_seat, inbox.owners.of(0)), (seat, Some(seat)));
            assert_eq!(listener.hear(&inbox, 2), [(3, 1), (4, 1)]);
        });
    }
}
