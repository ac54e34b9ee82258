//! The queue pair, with the count of its room and the buffers that packets leave from.
#![allow(unsafe_code)] // Hands buffers to the device.

use std::collections::VecDeque;
use std::sync::Arc;

use ucs::{Error, Result};

use crate::buffers::{self, Buffers};
use crate::seam::{DatagramQueues, Flags, Plan, Span};
use crate::wire::{Kind, Packet};

pub(super) struct Outlet<Q: DatagramQueues> {
    pub queues: Q,
    /// Routes that posts up to some count may still use.
    retired: VecDeque<(u64, Q::Route)>,
    pub buffers: Buffers,
    inline: usize,
    posted: u64,
    completed: u64,
    /// The value of `posted` after each signalled post that has not completed, and after the last.
    marks: VecDeque<u64>,
    last_mark: u64,
    /// Each post has the next send buffer, whether it needs one or not.
    slot: u32,
    /// Why nothing more can be sent.
    pub fault: Option<Error>,
}

impl<Q: DatagramQueues> Outlet<Q> {
    /// The plan is for these buffers, and a send queue as long as there are send buffers.
    pub fn open(device: &Arc<Q::Device>, buffers: Buffers, plan: &Plan) -> Result<Self> {
        // SAFETY: the buffers are dropped after the queues.
        let queues = unsafe { Q::open(device, plan)? };
        Ok(Self {
            inline: queues.max_inline(),
            queues,
            retired: VecDeque::new(),
            buffers,
            posted: 0,
            completed: 0,
            marks: VecDeque::new(),
            last_mark: 0,
            slot: 0,
            fault: None,
        })
    }

    /// Whether `packets` can be posted now, or for very many of them, as many as ever can.
    #[inline]
    pub fn has_room(&mut self, packets: u32) -> bool {
        let depth = u64::from(self.buffers.send.count);
        let most_outstanding = depth - u64::from(packets).min(depth / 2);
        self.posted - self.completed <= most_outstanding || {
            self.reap();
            self.posted - self.completed <= most_outstanding
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.posted - self.completed > u64::from(self.buffers.send.count / 2)
    }

    pub fn awaits_completion(&self) -> bool {
        !self.marks.is_empty() && self.fault.is_none()
    }

    /// Only if there is room. The packet may wait for [`Self::ring`].
    #[inline]
    pub fn send(&mut self, route: &Q::Route, packet: &Packet<'_>) {
        let (header, payload, grid) = (packet.emit_header(), packet.payload, self.buffers.send);
        let (span, length) = (grid.span(self.slot), Packet::HEADER + payload.len());
        self.slot = if self.slot + 1 == grid.count { 0 } else { self.slot + 1 };
        self.posted += 1;
        let mut flags = Flags::empty();
        if self.posted - self.last_mark >= u64::from(grid.count / 4)
            || packet.head.kind == Kind::Bye
        {
            self.marks.push_back(self.posted);
            (self.last_mark, flags) = (self.posted, Flags::SIGNAL);
        }
        let posted = if length <= self.inline {
            self.queues.send_inline(route, &header, payload, flags)
        } else {
            // SAFETY: the post that last had the buffer has completed, or there would be no room.
            unsafe {
                let (start, rest) = buffers::bytes(span, length).split_at_mut(Packet::HEADER);
                start.copy_from_slice(&header);
                rest.copy_from_slice(payload);
                self.queues.stage(route, Span { length: length as u32, ..span }, flags)
            }
        };
        self.note(posted);
    }

    #[inline]
    pub fn ring(&mut self) {
        let rung = self.queues.ring();
        self.note(rung);
    }

    /// Drops `route` when no post can be using it.
    pub fn retire(&mut self, route: Q::Route) {
        self.retired.push_back((self.posted, route));
    }

    /// Returns whether there was a completion.
    pub fn reap(&mut self) -> bool {
        self.ring();
        let before = self.completed;
        while let Some(completion) = self.queues.poll_send() {
            match completion.outcome {
                Ok(()) => self.completed = self.marks.pop_front().unwrap_or(self.completed),
                failure => self.note(failure),
            }
        }
        while self.retired.pop_front_if(|(posted, _)| *posted <= self.completed).is_some() {}
        self.completed != before
    }

    #[inline]
    fn note(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.fault.get_or_insert(error);
        }
    }
}
