//! Both queues against two plain lists that are searched from the front.

use std::cell::Cell;
use std::rc::Rc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::posted::{Cancellable, Posted};
use super::unexpected::Unexpected;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

#[derive(Clone, Debug)]
enum Step {
    Arrive {
        tag: u64,
    },
    Receive {
        tag: u64,
        mask: u64,
    },
    Probe {
        tag: u64,
        mask: u64,
    },
    /// Of any receive so far, finished or not.
    Cancel(prop::sample::Index),
}

fn step() -> impl Strategy<Value = Step> {
    // Mostly exact, so that both queues grow deep; and more masks than there are indexes.
    let mask = || prop_oneof![12 => Just(u64::MAX), 2 => Just(!1), 1 => 0..64u64];
    prop_oneof![
        5 => (0..64u64).prop_map(|tag| Step::Arrive { tag }),
        5 => (0..64u64, mask()).prop_map(|(tag, mask)| Step::Receive { tag, mask }),
        1 => (0..64u64, mask()).prop_map(|(tag, mask)| Step::Probe { tag, mask }),
        1 => any::<prop::sample::Index>().prop_map(Step::Cancel),
    ]
}

struct Receive(usize, Rc<Cell<u64>>);

impl Cancellable for Receive {
    fn set_ticket(&self, ticket: u64) {
        self.1.set(ticket);
    }
}

fn take_first<T>(list: &mut Vec<T>, matches: impl Fn(&T) -> bool) -> Option<T> {
    list.iter().position(matches).map(|position| list.remove(position))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn matching_agrees_with_linear_search(steps in prop::collection::vec(step(), 0..400)) {
        let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
        let mut receives: Vec<(u64, u64, usize)> = Vec::new();
        let mut messages: Vec<(u64, usize)> = Vec::new();
        let mut tickets = Vec::new();
        for (id, step) in steps.into_iter().enumerate() {
            match step {
                Step::Arrive { tag } => {
                    let expected = take_first(&mut receives, |(wanted, mask, _)| (wanted ^ tag) & mask == 0);
                    prop_assert_eq!(posted.take(tag).map(|receive: Receive| receive.0), expected.map(|receive| receive.2));
                    if expected.is_none() {
                        unexpected.make_room().unwrap();
                        unexpected.push(tag, id);
                        messages.push((tag, id));
                    }
                }
                Step::Receive { tag, mask } => {
                    let expected = take_first(&mut messages, |(sent, _)| (sent ^ tag) & mask == 0);
                    prop_assert_eq!(unexpected.find(tag, mask).map(|place| unexpected.remove(place)), expected);
                    if expected.is_none() {
                        let ticket = Rc::default();
                        posted.make_room().unwrap();
                        posted.post(tag, mask, Receive(id, Rc::clone(&ticket)));
                        tickets.push((ticket, id));
                        receives.push((tag, mask, id));
                    }
                }
                Step::Probe { tag, mask } => {
                    let expected = messages.iter().find(|(sent, _)| (sent ^ tag) & mask == 0);
                    prop_assert_eq!(unexpected.find(tag, mask).map(|place| unexpected.get(place)), expected);
                }
                Step::Cancel(_) if tickets.is_empty() => {}
                Step::Cancel(which) => {
                    let (ticket, whose) = which.get(&tickets);
                    let expected = take_first(&mut receives, |receive| receive.2 == *whose);
                    let cancelled = posted.cancel(|| ticket.get(), |_| true).map(|receive| receive.0);
                    prop_assert_eq!(cancelled, expected.map(|receive| receive.2));
                }
            }
        }
    }
}
