use std::collections::BTreeMap;

use proptest::prelude::*;
use ucs::{BufferPool, Key, RangeMap, Slab, Status};

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_slab_is_a_map_whose_keys_never_return(steps: Vec<(bool, usize)>) {
        let (mut slab, mut model, mut issued) = (Slab::new(), BTreeMap::new(), Vec::new());
        for (insert, value) in steps {
            if insert || issued.is_empty() {
                let (promised, key) = (slab.vacant_key(), slab.insert(value));
                prop_assert!(key == promised && key.to_bits() != 0 && !issued.contains(&key));
                issued.push(Key::from_bits(key.to_bits()));
                model.insert(key, value);
            } else {
                let key = issued[value % issued.len()];
                prop_assert_eq!(slab.get_mut(key), model.get_mut(&key));
                prop_assert_eq!(slab.remove(key), model.remove(&key));
                prop_assert_eq!(slab.remove(slab.vacant_key()), None);
            }
            prop_assert!(slab.iter().eq(model.iter().map(|(&key, value)| (key, value))));
            prop_assert_eq!(slab.len(), model.len());
        }
        prop_assert_eq!(slab.get(Key::from_bits(0)).or(slab.get(Key::from_bits(u64::MAX))), None);
    }

    #[test]
    fn a_range_map_agrees_with_an_array(steps: Vec<(bool, u8, u8)>) {
        let (mut map, mut owners) = (RangeMap::new(), [None; 300]);
        for (id, (insert, start, len)) in steps.into_iter().enumerate() {
            let range = usize::from(start)..usize::from(start) + usize::from(len % 20);
            let mut met = Vec::from_iter(owners[range.clone()].iter().flatten().copied());
            met.dedup();
            prop_assert!(map.overlapping(range.clone()).map(|(_, id)| id).eq(&met));
            if !insert {
                let owner = owners[range.start];
                prop_assert_eq!(map.remove(range.start), owner);
                owners = owners.map(|other| other.filter(|_| other != owner));
            } else if met.is_empty() && !range.is_empty() {
                prop_assert_eq!(map.insert(range.clone(), id), Ok(()));
                owners[range].fill(Some(id));
            } else {
                prop_assert_eq!(map.insert(range, id), Err(id));
            }
        }
    }

    #[test]
    fn a_pool_is_bounded_and_never_gives_too_little(sizes: Vec<(u32, u8)>) {
        let pool = BufferPool::default();
        for size in sizes.iter().map(|&(size, shift)| size as usize >> (9 + shift % 23)) {
            pool.give(Vec::with_capacity(size));
            let buffer = pool.take(size).unwrap();
            prop_assert!(buffer.is_empty() && buffer.capacity() >= size);
            pool.give(buffer);
            prop_assert!(pool.kept_bytes() <= BufferPool::KEPT_BYTES);
        }
    }
}

#[test]
fn a_pool_full_of_other_sizes_still_recycles() {
    let pool = BufferPool::default();
    (0..8).for_each(|_| pool.give(Vec::with_capacity(1 << 20)));
    pool.give(vec![1; 128]);
    let kept = pool.kept_bytes();
    assert!(pool.take(100).unwrap().is_empty());
    assert_eq!(pool.kept_bytes(), kept - 128);
}

#[test]
fn an_impossible_buffer_is_an_error() {
    for size in [1 << 60, usize::MAX] {
        assert_eq!(BufferPool::default().take(size).unwrap_err().status(), Status::NO_MEMORY);
    }
}
