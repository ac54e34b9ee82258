use std::mem;

use crate::Result;
use crate::growth::Room;

/// Names a value in a [`Slab`]. A stale or made-up key finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    index: u32,
    generation: u32,
}

impl Key {
    /// Never 0 for a key that a slab gave out, so 0 can stand for "none" on the wire.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        (self.generation as u64) << 32 | self.index as u64
    }

    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self { index: bits as u32, generation: (bits >> 32) as u32 }
    }

    /// A small number that no other live value of the slab has.
    #[inline]
    pub const fn index(self) -> usize {
        self.index as usize
    }
}

/// Values named by index and generation. Slots are reused, so a steady state allocates nothing.
#[derive(Debug)]
pub struct Slab<T> {
    slots: Vec<Slot<T>>,
    /// The head of the list of vacant slots, which ends at `slots.len()`.
    next_vacant: u32,
    len: usize,
}

#[derive(Debug)]
struct Slot<T> {
    generation: u32,
    content: Content<T>,
}

#[derive(Debug)]
enum Content<T> {
    Occupied(T),
    Vacant { next: u32 },
}

const FIRST_GENERATION: u32 = 1;

impl<T> Slab<T> {
    pub const fn new() -> Self {
        Self { slots: Vec::new(), next_vacant: 0, len: 0 }
    }

    /// The key that `insert` returns if it is the next change.
    #[inline]
    pub fn vacant_key(&self) -> Key {
        let slot = self.slots.get(self.next_vacant as usize);
        Key { index: self.next_vacant, generation: slot.map_or(FIRST_GENERATION, |s| s.generation) }
    }

    #[inline]
    pub fn insert(&mut self, value: T) -> Key {
        let key = self.vacant_key();
        if key.index() == self.slots.len() {
            self.grow();
        }
        let content = &mut self.slots[key.index()].content;
        let Content::Vacant { next } = *content else { unreachable!("a listed slot is vacant") };
        *content = Content::Occupied(value);
        self.next_vacant = next;
        self.len += 1;
        key
    }

    #[cold]
    fn grow(&mut self) {
        let next = u32::try_from(self.slots.len() + 1).expect("a slab has under 2^32 slots");
        // Doubling a large slab would leave as much unused as its values take.
        if self.slots.len() >= 1024 && self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(self.slots.len() / 8);
        }
        self.slots.push(Slot { generation: FIRST_GENERATION, content: Content::Vacant { next } });
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&T> {
        let slot = self.slots.get(key.index())?;
        match &slot.content {
            Content::Occupied(value) if slot.generation == key.generation => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let slot = self.slots.get_mut(key.index())?;
        match &mut slot.content {
            Content::Occupied(value) if slot.generation == key.generation => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        let slot = &mut self.slots[key.index()];
        slot.generation = slot.generation.checked_add(1).unwrap_or(FIRST_GENERATION);
        let next = mem::replace(&mut self.next_vacant, key.index);
        self.len -= 1;
        match mem::replace(&mut slot.content, Content::Vacant { next }) {
            Content::Occupied(value) => Some(value),
            Content::Vacant { .. } => None,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.slots.iter().zip(0..).filter_map(|(slot, index)| match &slot.content {
            Content::Occupied(value) => Some((Key { index, generation: slot.generation }, value)),
            Content::Vacant { .. } => None,
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.iter().map(|(key, _)| key)
    }
}

impl<T> Room for Slab<T> {
    #[inline]
    fn make_room(&mut self, more: usize) -> Result<()> {
        let vacant = self.slots.len() - self.len;
        self.slots.make_room(more.saturating_sub(vacant))
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self::new()
    }
}
