//! A queue in order of arrival that can be searched by key.
//!
//! Most matches are at or near the front, where a scan beats a hash. So an index is asked only
//! when a search goes deeper.

use ucs::growth::Room;
use ucs::{Result, bail};

/// How many items a search looks at before it turns to an index.
const SCAN: usize = 6;
/// The node that the list is a circle through, and "none" in every link.
const ANCHOR: u32 = 0;

#[derive(Clone, Copy, Default)]
struct Links {
    previous: u32,
    next: u32,
}

struct Node<T> {
    links: Links,
    serial: u64,
    item: Option<T>,
}

/// Where an item is, for as long as it is queued.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Place(u32);

impl Place {
    /// At most the queue's [`Queue::high_water`].
    #[inline]
    pub(super) fn number(self) -> usize {
        self.0 as usize
    }
}

pub(super) enum Scan {
    Found(Place),
    Absent,
    /// Not near the front: ask an index.
    Deeper,
}

pub(super) struct Queue<T> {
    nodes: Vec<Node<T>>,
    vacant: u32,
    next_serial: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            nodes: vec![Node { links: Links::default(), serial: 0, item: None }],
            vacant: ANCHOR,
            next_serial: 1,
        }
    }
}

impl<T> Queue<T> {
    pub(super) const ITEM_BYTES: usize = size_of::<Node<T>>();

    /// The most items that it has held at once.
    #[inline(always)]
    pub(super) fn high_water(&self) -> usize {
        self.nodes.len() - 1
    }

    /// Frees the memory of its items.
    pub(super) fn clear(&mut self) {
        self.nodes.truncate(1);
        self.nodes.shrink_to_fit();
        (self.nodes[ANCHOR as usize].links, self.vacant) = (Links::default(), ANCHOR);
    }

    /// Must come before each push.
    #[inline(always)]
    pub(super) fn make_room(&mut self) -> Result<()> {
        if self.vacant == ANCHOR { self.grow() } else { Ok(()) }
    }

    /// `make` is given a number, never zero, that [`Self::find_ticket`] finds the item by.
    #[inline(always)]
    pub(super) fn push(&mut self, make: impl FnOnce(u64) -> T) {
        debug_assert_ne!(self.vacant, ANCHOR);
        let (index, serial) = (self.vacant, self.next_serial);
        self.next_serial += 1;
        let previous = std::mem::replace(&mut self.nodes[ANCHOR as usize].links.previous, index);
        self.nodes[previous as usize].links.next = index;
        let node = &mut self.nodes[index as usize];
        self.vacant = node.links.next;
        (node.links, node.serial) = (Links { previous, next: ANCHOR }, serial);
        // A vacant node holds nothing to drop, and saying so lets the item be built in place.
        std::mem::forget(node.item.replace(make(serial << 32 | u64::from(index))));
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let Ok(index) = u32::try_from(self.nodes.len()) else {
            bail!(NO_MEMORY, "a queue holds at most {} items", u32::MAX);
        };
        self.nodes.make_room(1)?;
        self.nodes.push(Node { links: Links::default(), serial: 0, item: None });
        self.vacant = index;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, Place(index): Place) -> T {
        let Links { previous, next } = self.nodes[index as usize].links;
        self.nodes[previous as usize].links.next = next;
        self.nodes[next as usize].links.previous = previous;
        let node = &mut self.nodes[index as usize];
        node.links.next = std::mem::replace(&mut self.vacant, index);
        node.item.take().expect("a place holds an item")
    }

    #[inline]
    pub(super) fn get(&self, Place(index): Place) -> &T {
        self.nodes[index as usize].item.as_ref().expect("a place holds an item")
    }

    /// Lower for an earlier item.
    #[inline]
    pub(super) fn serial(&self, Place(index): Place) -> u64 {
        self.nodes[index as usize].serial
    }

    pub(super) fn find_ticket(&self, ticket: u64) -> Option<Place> {
        let node = self.nodes.get(ticket as u32 as usize)?;
        (node.item.is_some() && node.serial << 32 == ticket >> 32 << 32)
            .then_some(Place(ticket as u32))
    }

    #[inline(always)]
    pub(super) fn scan(&self, matches: impl Fn(&T) -> bool) -> Scan {
        let mut index = self.nodes[ANCHOR as usize].links.next;
        for _ in 0..SCAN {
            let node = &self.nodes[index as usize];
            match &node.item {
                None => return Scan::Absent,
                Some(item) if matches(item) => return Scan::Found(Place(index)),
                Some(_) => index = node.links.next,
            }
        }
        Scan::Deeper
    }

    /// The oldest item that matches, for when there is no memory for an index.
    pub(super) fn search(&self, matches: impl Fn(&T) -> bool) -> Option<Place> {
        self.walk(|links| links.next).find(|place| matches(self.get(*place)))
    }

    /// Any item that matches, soon if it is among the oldest or the newest.
    pub(super) fn search_from_both_ends(&self, matches: impl Fn(&T) -> bool) -> Option<Place> {
        let pairs = self.walk(|links| links.next).zip(self.walk(|links| links.previous));
        let halves = pairs.take_while(|(old, new)| self.serial(*old) <= self.serial(*new));
        halves.flat_map(<[Place; 2]>::from).find(|place| matches(self.get(*place)))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.walk(|links| links.next).map(|place| self.get(place))
    }

    fn walk(&self, step: fn(Links) -> u32) -> impl Iterator<Item = Place> {
        let after = move |index: &u32| {
            Some(step(self.nodes[*index as usize].links)).filter(|next| *next != ANCHOR)
        };
        std::iter::successors(after(&ANCHOR), after).map(Place)
    }

    /// The items from `serial` on, oldest first.
    pub(super) fn since(&self, serial: u64) -> impl Iterator<Item = Place> {
        let links = |index: u32| self.nodes[index as usize].links;
        let mut before = links(ANCHOR).previous;
        while before != ANCHOR && self.serial(Place(before)) >= serial {
            before = links(before).previous;
        }
        let after = move |index: &u32| Some(links(*index).next).filter(|next| *next != ANCHOR);
        std::iter::successors(after(&before), after).map(Place)
    }
}
