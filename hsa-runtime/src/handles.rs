//! Handles are looked up, never followed.
//!
//! A handle holds a kind and a number. The numbers of objects are never used twice, so a stale
//! handle never finds a new object. Signals and queues are apart: the ABI makes them addresses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

use crate::error::{Error, Result};
use crate::status::Status;

const TAG_SHIFT: u32 = 42;
/// Handles look like aligned pointers, which some clients hash as such.
const NUMBER_SHIFT: u32 = 4;

/// The kinds of handle, so that one is never taken for another.
#[derive(Clone, Copy)]
pub enum Tag {
    Cpu = 1,
    Gpu,
    Cache,
    Pool,
    Isa,
    Wavefront,
    SignalGroup,
    Reader,
    CodeObject,
    Executable,
    LoadedCode,
    Symbol,
}

impl Tag {
    pub fn handle(self, number: u64) -> u64 {
        (self as u64) << TAG_SHIFT | number << NUMBER_SHIFT
    }

    /// The number in a handle of this kind.
    pub fn number(self, handle: u64) -> Option<u64> {
        let number = (handle % (1 << TAG_SHIFT)) >> NUMBER_SHIFT;
        (self.handle(number) == handle).then_some(number)
    }
}

/// The objects of one kind that the application has handles to.
pub struct Table<T> {
    tag: Tag,
    noun: &'static str,
    /// The status for a bad handle.
    status: Status,
    objects: RwLock<BTreeMap<u64, Arc<T>>>,
    count: AtomicU64,
}

impl<T> Table<T> {
    pub const fn new(tag: Tag, noun: &'static str, status: Status) -> Self {
        Self {
            tag,
            noun,
            status,
            objects: RwLock::new(BTreeMap::new()),
            count: AtomicU64::new(0),
        }
    }

    pub fn add(&self, object: T) -> u64 {
        let handle = self.tag.handle(self.count.fetch_add(1, Relaxed));
        self.objects.write().insert(handle, Arc::new(object));
        handle
    }

    pub fn get(&self, handle: u64) -> Result<Arc<T>> {
        let found = self.objects.read().get(&handle).cloned();
        found.ok_or_else(|| self.bad(handle))
    }

    pub fn remove(&self, handle: u64) -> Result<Arc<T>> {
        let found = self.objects.write().remove(&handle);
        found.ok_or_else(|| self.bad(handle))
    }

    /// Each handle with its object, the oldest first.
    pub fn all(&self) -> Vec<(u64, Arc<T>)> {
        self.objects.read().clone().into_iter().collect()
    }

    pub fn clear(&self) {
        let objects = std::mem::take(&mut *self.objects.write());
        drop(objects);
    }

    fn bad(&self, handle: u64) -> Error {
        let noun = self.noun;
        match self.tag.number(handle) {
            Some(number) if number < self.count.load(Relaxed) => Error::new(
                self.status,
                format_args!("{noun} {handle:#x} has been destroyed"),
            ),
            _ => Error::new(self.status, format_args!("{handle:#x} names no {noun}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_or_foreign_handle_finds_nothing() {
        let table = Table::new(Tag::Reader, "reader", Status::INVALID_CODE_OBJECT_READER);
        let first = table.add(1);
        table.remove(first).unwrap();
        let second = table.add(2);
        assert_eq!(*table.get(second).unwrap(), 2);
        assert!(
            table
                .get(first)
                .unwrap_err()
                .to_string()
                .contains("destroyed")
        );
        for wrong in [0, second + 1, Tag::Symbol.handle(1), u64::MAX] {
            assert!(
                table
                    .get(wrong)
                    .unwrap_err()
                    .to_string()
                    .contains("names no")
            );
        }
    }
}
