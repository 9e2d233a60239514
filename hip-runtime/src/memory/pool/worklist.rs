//! A list of objects that have something to do later, which costs one load while it is empty.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use coxa_core::sweep::push_weak;
use parking_lot::Mutex;

/// It does not keep its objects alive.
pub struct Worklist<T> {
    items: Mutex<Vec<Weak<T>>>,
    /// It changes only under the lock. A reader that misses a change leaves the work to the next
    /// reader.
    has_items: AtomicBool,
}

impl<T> Default for Worklist<T> {
    fn default() -> Self {
        Self {
            items: Mutex::default(),
            has_items: AtomicBool::new(false),
        }
    }
}

impl<T> Worklist<T> {
    pub fn push(&self, item: &Arc<T>) {
        let mut items = self.items.lock();
        push_weak(&mut items, item);
        self.has_items.store(true, Relaxed);
    }

    pub fn is_empty(&self) -> bool {
        !self.has_items.load(Relaxed)
    }

    /// Empties the list, and returns the objects that are still alive.
    pub fn take(&self) -> Vec<Arc<T>> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut items = self.items.lock();
        self.has_items.store(false, Relaxed);
        items.drain(..).filter_map(|item| item.upgrade()).collect()
    }
}
