//! A short queue that is cheap at both ends: a ring in which an empty place says that it is so.

/// More than the windows in which MPI programs usually post their receives.
const PLACES: usize = if cfg!(test) { 8 } else { 128 };

pub(super) struct Lineup<T> {
    oldest: usize,
    next: usize,
    places: [Option<T>; PLACES],
}

impl<T> Default for Lineup<T> {
    fn default() -> Self {
        Self { oldest: 0, next: 0, places: [const { None }; PLACES] }
    }
}

impl<T> Lineup<T> {
    pub(super) fn len(&self) -> usize {
        self.next.wrapping_sub(self.oldest)
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.places[self.next % PLACES].is_some()
    }

    /// The queue must not be full.
    #[inline(always)]
    pub(super) fn push(&mut self, item: T) {
        debug_assert!(!self.is_full());
        // There is nothing to drop, and saying so lets the item be built in place.
        std::mem::forget(self.places[self.next % PLACES].replace(item));
        self.next = self.next.wrapping_add(1);
    }

    #[inline(always)]
    pub(super) fn pop_if(&mut self, suits: impl FnOnce(&T) -> bool) -> Option<T> {
        let item = self.places[self.oldest % PLACES].take_if(|item| suits(item))?;
        self.oldest = self.oldest.wrapping_add(1);
        Some(item)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len()).flat_map(|position| &self.places[self.index(position)])
    }

    /// Takes out the oldest that is meant.
    pub(super) fn take_first(&mut self, is_meant: impl Fn(&T) -> bool) -> Option<T> {
        let found = self.iter().position(is_meant)?;
        for position in (0..found).rev() {
            let (older, newer) = (self.index(position), self.index(position + 1));
            self.places.swap(older, newer);
        }
        self.pop_if(|_| true)
    }

    fn index(&self, position: usize) -> usize {
        self.oldest.wrapping_add(position) % PLACES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_taken_from_the_middle_leaves_the_rest_in_order_across_the_wrap() {
        let mut lineup =
            Lineup { oldest: usize::MAX - 2, next: usize::MAX - 2, ..Lineup::default() };
        (0..PLACES).for_each(|item| lineup.push(item));
        assert!(lineup.is_full());
        assert_eq!(lineup.take_first(|item| *item >= 5), Some(5));
        assert!(!lineup.is_full());
        lineup.push(8);
        assert_eq!(Vec::from_iter(lineup.iter().copied()), [0, 1, 2, 3, 4, 6, 7, 8]);
    }
}
