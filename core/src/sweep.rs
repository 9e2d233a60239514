//! Collections that drop their dead entries only when they would otherwise have to grow.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

/// Drops the entries that are no longer needed, if the map is full. It then makes room for as many
/// entries as are left, so that sweeps stay rare.
pub fn sweep_if_full<K: Hash + Eq, V, S: BuildHasher>(
    map: &mut HashMap<K, V, S>,
    mut is_needed: impl FnMut(&mut V) -> bool,
) {
    if map.len() == map.capacity() {
        map.retain(|_, value| is_needed(value));
        map.reserve(map.len());
    }
}

/// Adds a weak reference, after dropping the dead ones if the list is full.
pub fn push_weak<T>(list: &mut Vec<Weak<T>>, item: &Arc<T>) {
    if list.len() == list.capacity() {
        list.retain(|other| other.strong_count() > 0);
    }
    list.push(Arc::downgrade(item));
}
