//! What is remembered of messages for which there was not even a place in the queue.
//!
//! A receive that could have matched one of them fails, since it would otherwise wait for ever or
//! get a later message. Until all are accounted for, later unexpected messages join them.

#[derive(Clone, Copy)]
pub(super) struct Gap {
    first_tag: u64,
    /// The bits in which all the tags agree.
    common: u64,
    count: usize,
}

impl Gap {
    pub(super) fn of(tag: u64) -> Self {
        Self { first_tag: tag, common: u64::MAX, count: 1 }
    }

    pub(super) fn widen(&mut self, tag: u64) {
        self.common &= !(self.first_tag ^ tag);
        self.count += 1;
    }

    pub(super) fn tag(self) -> u64 {
        self.first_tag
    }

    pub(super) fn may_hold(self, tag: u64, mask: u64) -> bool {
        (self.first_tag ^ tag) & mask & self.common == 0
    }

    /// Whether a receive with this mask that may match one of the messages is sure to.
    pub(super) fn is_sure_of(self, mask: u64) -> bool {
        mask & !self.common == 0
    }

    pub(super) fn without_one(self) -> Option<Self> {
        (self.count > 1).then_some(Self { count: self.count - 1, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_knows_only_the_bits_that_all_tags_share() {
        let mut gap = Gap::of(0x10);
        assert!(gap.may_hold(0x10, u64::MAX) && gap.is_sure_of(u64::MAX));
        assert!(!gap.may_hold(0x13, u64::MAX));

        gap.widen(0x13);
        assert!(gap.may_hold(0x11, u64::MAX) && !gap.is_sure_of(u64::MAX));
        assert!(gap.may_hold(0x10, 0xf0) && gap.is_sure_of(0xf0));
        assert!(!gap.may_hold(0x20, 0xf0));
        assert!(gap.without_one().is_some_and(|rest| rest.without_one().is_none()));
    }
}
