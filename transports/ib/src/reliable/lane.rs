//! A send queue, and what is outstanding on it.

use std::collections::VecDeque;

use uct::Loan;

/// The most posts that go without a completion.
const LONGEST_RUN: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The protocol's own.
    Control,
    Message,
    /// A flush waits for it.
    Transfer,
    /// A transfer in which the device uses the user's memory.
    Loan,
    /// A message that is also a loan.
    LentMessage,
}

impl Purpose {
    /// Whether it spends a credit.
    #[inline(always)]
    pub fn is_message(self) -> bool {
        matches!(self, Self::Message | Self::LentMessage)
    }
}

/// Where the content of a buffer goes when its post completes.
#[derive(Clone, Copy)]
pub(super) enum Fetch {
    Bytes(Loan),
    Number(Loan),
}

/// What the completion of a signalled post means.
pub(super) struct Mark {
    pub purpose: Purpose,
    /// This one, and the messages before it that were not signalled.
    pub posts: u32,
    pub buffer: Option<u32>,
    /// How many of those messages had buffers.
    earlier_buffers: u32,
    pub fetch: Option<Fetch>,
    pub flushes: u32,
}

impl Mark {
    pub fn new(purpose: Purpose, buffer: Option<u32>) -> Self {
        Self { purpose, posts: 1, buffer, earlier_buffers: 0, fetch: None, flushes: 0 }
    }

    fn is_transfer(&self) -> bool {
        matches!(self.purpose, Purpose::Transfer | Purpose::Loan | Purpose::LentMessage)
    }
}

pub(super) struct Lane<S> {
    /// How many short messages may be posted with no other check. They are counted when it closes.
    pub gate: u32,
    /// What the gate was opened to.
    opened: u32,
    pub sender: S,
    /// Posts that the queue can still take.
    room: u32,
    /// Posts since the last signalled one, and how many of those there may be.
    unsignalled: u32,
    longest_run: u32,
    /// The buffers of the messages that were not signalled, and how many of them no mark covers.
    buffers: VecDeque<u32>,
    uncovered_buffers: u32,
    marks: VecDeque<Mark>,
    transfers: u32,
    /// Posts since its channel got it, in a pool.
    pub turn: u32,
}

impl<S> Lane<S> {
    /// A shared lane signals every post, since it changes hands as soon as it is idle.
    pub fn new(sender: S, depth: u32, is_shared: bool) -> Box<Self> {
        Box::new(Self {
            gate: 0,
            opened: 0,
            sender,
            room: depth,
            unsignalled: 0,
            longest_run: if is_shared { 0 } else { LONGEST_RUN.min(depth / 4) },
            buffers: VecDeque::new(),
            uncovered_buffers: 0,
            marks: VecDeque::new(),
            transfers: 0,
            turn: 0,
        })
    }

    /// Opens the gate for up to `messages`.
    #[inline]
    pub fn open_gate(&mut self, messages: u32) {
        self.gate = messages.min(self.room).min(self.longest_run - self.unsignalled);
        self.opened = self.gate;
    }

    /// Returns how many messages have passed. All below expects the gate to be closed.
    #[inline]
    pub fn close_gate(&mut self) -> u32 {
        let passed = self.opened - self.gate;
        (self.gate, self.opened) = (0, 0);
        self.room -= passed;
        self.unsignalled += passed;
        passed
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.room != 0
    }

    /// Counts a post. Returns how many its completion will cover, or 0 if it need not be signalled.
    /// One that is not keeps its buffer until a later post completes, however long that takes.
    #[inline]
    pub fn count(&mut self, mut mark: Mark, may_keep_buffer: bool) -> u32 {
        self.room -= 1;
        self.turn = self.turn.saturating_add(1);
        let is_plain =
            mark.purpose == Purpose::Message && (mark.buffer.is_none() || may_keep_buffer);
        if is_plain && self.unsignalled < self.longest_run {
            self.unsignalled += 1;
            if let Some(buffer) = mark.buffer {
                self.buffers.push_back(buffer);
                self.uncovered_buffers += 1;
            }
            return 0;
        }
        mark.posts += std::mem::take(&mut self.unsignalled);
        mark.earlier_buffers = std::mem::take(&mut self.uncovered_buffers);
        self.transfers += u32::from(mark.is_transfer());
        let posts = mark.posts;
        self.marks.push_back(mark);
        posts
    }

    /// Takes the oldest mark, and adds the buffers that it covers to `spare`. The gate may be open.
    #[inline]
    pub fn complete(&mut self, spare: &mut Vec<u32>) -> Option<Mark> {
        let mark = self.marks.pop_front()?;
        if mark.earlier_buffers != 0 {
            spare.extend(self.buffers.drain(..mark.earlier_buffers as usize));
        }
        spare.extend(mark.buffer);
        self.room += mark.posts;
        self.transfers -= u32::from(mark.is_transfer());
        Some(mark)
    }

    /// Destroys the queue, and gives back all its buffers. Returns how many posts its marks covered.
    pub fn destroy(mut self, spare: &mut Vec<u32>) -> u32 {
        let posts = std::iter::from_fn(|| self.complete(spare)).map(|mark| mark.posts).sum();
        spare.extend(self.buffers);
        posts
    }

    /// Makes a flush end with the latest transfer. Returns false if there is none.
    pub fn attach_flush(&mut self) -> bool {
        self.has_transfers()
            && self.marks.iter_mut().rfind(|mark| mark.is_transfer()).is_some_and(|mark| {
                mark.flushes += 1;
                true
            })
    }

    pub fn forget_fetches(&mut self) {
        self.marks.iter_mut().for_each(|mark| mark.fetch = None);
    }

    pub fn has_transfers(&self) -> bool {
        self.transfers != 0
    }

    pub fn has_loans(&self) -> bool {
        self.marks.iter().any(|mark| matches!(mark.purpose, Purpose::Loan | Purpose::LentMessage))
    }

    /// Whether a completion, or a failure, is sure to come.
    pub fn awaits_completion(&self) -> bool {
        !self.marks.is_empty()
    }

    pub fn has_unsignalled(&self) -> bool {
        self.unsignalled != 0
    }

    /// Whether anything of the user's is not known to have arrived.
    pub fn has_undelivered(&self) -> bool {
        let is_users = |mark: &Mark| mark.purpose != Purpose::Control || mark.posts > 1;
        self.has_unsignalled() || self.marks.iter().any(is_users)
    }

    pub fn is_idle(&self) -> bool {
        !self.awaits_completion() && !self.has_unsignalled()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(lane: &mut Lane<()>, buffer: u32, may_keep_buffer: bool) -> u32 {
        lane.count(Mark::new(Purpose::Message, Some(buffer)), may_keep_buffer)
    }

    #[test]
    fn buffers_come_back_with_the_completion_that_covers_them() {
        let (mut lane, mut spare) = (Lane::new((), 8, false), Vec::new());
        assert_eq!([0, 1, 2, 3].map(|buffer| send(&mut lane, buffer, true)), [0, 0, 3, 0]);
        assert_eq!([send(&mut lane, 4, false), send(&mut lane, 5, true)], [2, 0]);
        lane.complete(&mut spare).unwrap();
        assert_eq!(spare, [0, 1, 2]);
        assert_eq!((lane.destroy(&mut spare), spare), (2, vec![0, 1, 2, 3, 4, 5]));
    }

    #[test]
    fn a_shared_lane_keeps_no_buffer_without_a_completion() {
        assert_eq!(send(&mut Lane::new((), 256, true), 0, true), 1);
    }
}
