use std::collections::VecDeque;

use ucs::Lent;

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
