use std::collections::VecDeque;

use ucs::growth::Room;
use ucs::{Lent, Result};

/// Work that waits, in order, for an endpoint to have room.
///
/// Work runs user code, which may add more. So the queue is not borrowed while an item runs, and
/// does not count as empty either: nothing new can overtake it.
pub struct Pending<T> {
    waiting: Lent<VecDeque<T>>,
    running: std::cell::Cell<bool>,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self { waiting: Lent::new(VecDeque::new()), running: false.into() }
    }
}

impl<T> Pending<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.running.get() && self.waiting.with(|waiting| waiting.is_empty())
    }

    /// Not counting an item that is running.
    pub fn len(&self) -> usize {
        self.waiting.with(|waiting| waiting.len())
    }

    /// After this, that many pushes allocate nothing, nor does handing back a running item.
    #[inline]
    pub fn make_room(&self, more: usize) -> Result<()> {
        self.waiting.with(|waiting| waiting.make_room(more + 1))
    }

    #[inline]
    pub fn push(&self, item: T) {
        self.waiting.with(|waiting| waiting.push_back(item));
    }

    /// Runs the items that wait now, oldest first, until `run` hands one back. Returns how many
    /// it kept. From inside `run`, does nothing.
    #[inline]
    pub fn dispatch(&self, mut run: impl FnMut(T) -> Option<T>) -> u32 {
        if self.running.replace(true) {
            return 0;
        }
        let mut finished = 0;
        for _ in 0..self.len() {
            let Some(item) = self.waiting.with(VecDeque::pop_front) else { break };
            if let Some(item) = run(item) {
                self.waiting.with(|waiting| waiting.push_front(item));
                break;
            }
            finished += 1;
        }
        self.running.set(false);
        finished
    }

    /// Runs work that has found the queue empty, as [`Self::dispatch`] would have.
    #[inline(always)]
    pub fn run_ahead(&self, run: impl FnOnce() -> Option<T>) {
        debug_assert!(self.is_empty());
        self.running.set(true);
        if let Some(rest) = run() {
            self.waiting.with(|waiting| waiting.push_front(rest));
        }
        self.running.set(false);
    }

    /// Takes out an item that waits. It looks from both ends, where most such items are.
    pub fn take_one(&self, is_meant: impl Fn(&T) -> bool) -> Option<T> {
        self.waiting.with(|waiting| {
            let length = waiting.len();
            let mut order = (0..length.div_ceil(2)).flat_map(|step| [step, length - 1 - step]);
            waiting.remove(order.find(|index| is_meant(&waiting[*index]))?)
        })
    }

    /// Shows what waits, oldest first, to a closure that runs no user code.
    pub fn for_each(&self, look: impl FnMut(&T)) {
        self.waiting.with(|waiting| waiting.iter().for_each(look));
    }

    /// Takes out everything that waits, oldest first.
    pub fn purge(&self) -> VecDeque<T> {
        self.waiting.with(std::mem::take)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_handed_back_stays_first() {
        let queue = Pending::default();
        (1..=4).for_each(|item| queue.push(item));
        assert_eq!(queue.dispatch(|item| (item == 3).then_some(30)), 2);
        assert_eq!(queue.purge(), [30, 4]);
        assert!(queue.is_empty());
    }

    #[test]
    fn any_one_item_can_be_taken_out() {
        let queue = Pending::default();
        (1..=5).for_each(|item| queue.push(item));
        let taken = [3, 5, 3, 1].map(|meant| queue.take_one(|item| *item == meant));
        assert_eq!(taken, [Some(3), Some(5), None, Some(1)]);
        assert_eq!(queue.purge(), [2, 4]);
    }

    #[test]
    fn work_added_by_a_running_item_waits_behind_it() {
        let queue = Pending::default();
        queue.push(1);
        queue.dispatch(|item| {
            assert!(!queue.is_empty());
            queue.push(2);
            assert_eq!(queue.dispatch(|_| None), 0);
            Some(item)
        });
        assert_eq!(queue.purge(), [1, 2]);
    }
}
