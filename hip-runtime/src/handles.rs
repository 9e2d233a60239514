//! Handles are looked up, never followed.
//!
//! A handle looks like an aligned 47-bit pointer, and holds a kind, a slot and that slot's
//! generation. A slot whose generations are used up is never reused, so a stale handle never finds
//! a new object. A lookup takes only its own slot's lock, so threads with different objects share
//! no cache line.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use once_cell::race::OnceBox;
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};

use crate::boxed_array::boxed_array;
use crate::error::{Error, Result, error};
use crate::status::Status;

const INDEX_SHIFT: u32 = 4;
const INDEX_BITS: u32 = 22;
const GENERATION_SHIFT: u32 = INDEX_SHIFT + INDEX_BITS;
const GENERATION_BITS: u32 = 17;
const KIND_SHIFT: u32 = GENERATION_SHIFT + GENERATION_BITS;
/// The table grows by this many slots at a time, and never moves any.
const CHUNK_SLOTS: usize = 1024;

/// The kinds of object, so that a handle of one is never taken for another.
#[derive(Clone, Copy)]
pub enum Tag {
    Stream = 1,
    Event,
    Module,
    Function,
    Pool,
    ExternalMemory,
    ExternalSemaphore,
    Graph,
    Node,
    Exec,
    UserObject,
    Link,
    GraphicsResource,
}

/// What the application holds for a `T`.
#[repr(transparent)]
pub struct Handle<T>(pub u64, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub const NULL: Self = Self::from_bits(0);

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits, PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Handle<T> {}

impl<T> std::hash::Hash for Handle<T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Display for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// An object, with the bits of its handle. Each slot has a cache line to itself.
#[repr(align(64))]
struct Slot<T>(RwLock<Option<(u64, Arc<T>)>>);

/// An object whose handle cannot be removed meanwhile.
pub type Lent<'a, T> = MappedRwLockReadGuard<'a, Arc<T>>;

#[derive(Default)]
struct FreeSlots {
    /// For each empty slot, the handle of its next generation.
    next_handles: Vec<u64>,
    /// How many slots have ever been used.
    slots_used: u64,
}

/// The objects of one kind that the application has handles to.
pub struct Table<T> {
    tag: Tag,
    noun: &'static str,
    /// The error code for a bad handle.
    status: Status,
    chunks: [OnceBox<[Slot<T>; CHUNK_SLOTS]>; (1 << INDEX_BITS) / CHUNK_SLOTS],
    free_slots: Mutex<FreeSlots>,
}

impl<T> Table<T> {
    pub const fn new(tag: Tag, noun: &'static str, status: Status) -> Self {
        let free_slots = Mutex::new(FreeSlots {
            next_handles: Vec::new(),
            slots_used: 0,
        });
        Self {
            tag,
            noun,
            status,
            chunks: [const { OnceBox::new() }; _],
            free_slots,
        }
    }

    /// The chunk of a handle's slot, and its place in that chunk.
    fn position(bits: u64) -> (usize, usize) {
        let index = (bits >> INDEX_SHIFT) as usize % (1 << INDEX_BITS);
        (index / CHUNK_SLOTS, index % CHUNK_SLOTS)
    }

    #[inline(always)]
    fn slot(&self, bits: u64) -> Option<&Slot<T>> {
        let (chunk, offset) = Self::position(bits);
        self.chunks[chunk].get()?.get(offset)
    }

    /// Adds an object that may want to know its own handle.
    pub fn insert(&self, make: impl FnOnce(Handle<T>) -> Arc<T>) -> Result<Handle<T>> {
        let mut free_slots = self.free_slots.lock();
        let bits = match free_slots.next_handles.pop() {
            Some(bits) => bits,
            None if free_slots.slots_used >> INDEX_BITS != 0 => {
                return Err(error!(OutOfMemory, "too many {}s exist", self.noun));
            }
            None => {
                free_slots.slots_used += 1;
                (self.tag as u64) << KIND_SHIFT | (free_slots.slots_used - 1) << INDEX_SHIFT
            }
        };
        drop(free_slots);
        let (chunk, offset) = Self::position(bits);
        let slots = self.chunks[chunk].get_or_init(|| boxed_array(|| Slot(RwLock::new(None))));
        let object = make(Handle::from_bits(bits));
        *slots[offset].0.write() = Some((bits, object));
        Ok(Handle::from_bits(bits))
    }

    pub fn add(&self, object: T) -> Result<Handle<T>> {
        self.insert(|_| Arc::new(object))
    }

    #[inline(always)]
    fn try_lend(&self, handle: Handle<T>) -> Option<Lent<'_, T>> {
        // A call may look one handle up twice, while another thread waits to remove it.
        let slot = self.slot(handle.0)?.0.read_recursive();
        let lent = RwLockReadGuard::try_map(slot, |slot| match slot {
            Some((bits, object)) if *bits == handle.0 => Some(object),
            _ => None,
        });
        lent.ok()
    }

    /// Like [`get`](Self::get), with half of its locked instructions. A removal of the handle waits
    /// for the loan's end, so the borrower must not wait for the application.
    #[inline(always)]
    pub fn lend(&self, handle: Handle<T>) -> Result<Lent<'_, T>> {
        self.try_lend(handle).ok_or_else(|| self.bad(handle))
    }

    #[inline(always)]
    pub fn find(&self, handle: Handle<T>) -> Option<Arc<T>> {
        self.try_lend(handle).map(|object| Arc::clone(&object))
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle<T>) -> Result<Arc<T>> {
        self.find(handle).ok_or_else(|| self.bad(handle))
    }

    pub fn remove(&self, handle: Handle<T>) -> Result<Arc<T>> {
        let taken = self
            .slot(handle.0)
            .and_then(|slot| slot.0.write().take_if(|(bits, _)| *bits == handle.0));
        let (bits, object) = taken.ok_or_else(|| self.bad(handle))?;
        let next = bits + (1 << GENERATION_SHIFT);
        // When the generations are used up, the carry changes the kind.
        if next >> KIND_SHIFT == self.tag as u64 {
            self.free_slots.lock().next_handles.push(next);
        }
        Ok(object)
    }

    pub fn handles_where(&self, wanted: impl Fn(&T) -> bool) -> Vec<Handle<T>> {
        let entries = self
            .chunks
            .iter()
            .filter_map(OnceBox::get)
            .flatten()
            .filter_map(|slot| slot.0.read_recursive().clone());
        entries
            .filter(|(_, object)| wanted(object))
            .map(|(bits, _)| Handle::from_bits(bits))
            .collect()
    }

    pub fn remove_where(&self, doomed: impl Fn(&T) -> bool) {
        self.handles_where(doomed)
            .into_iter()
            .for_each(|handle| drop(self.remove(handle)));
    }

    #[cold]
    fn bad(&self, handle: Handle<T>) -> Error {
        let noun = self.noun;
        match handle.0 {
            0 => Error::new(self.status, format_args!("the {noun} is null")),
            bits if bits >> KIND_SHIFT == self.tag as u64 => Error::new(
                self.status,
                format_args!("{noun} {handle} has been destroyed"),
            ),
            _ => Error::new(self.status, format_args!("{handle} names no {noun}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_handle_never_finds_a_later_object() {
        let table = Table::new(Tag::Event, "event", Status::InvalidHandle);
        let first = table.add(0).unwrap();
        table.remove(first).unwrap();
        for value in 1..3 << GENERATION_BITS {
            let handle = table.add(value).unwrap();
            assert!(table.find(first).is_none() && handle.0 < 1 << 47);
            assert_eq!(*table.remove(handle).unwrap(), value);
        }
    }

    #[test]
    fn a_removal_waits_for_a_loan_whose_borrower_can_still_look_the_handle_up() {
        let table = Table::new(Tag::Event, "event", Status::InvalidHandle);
        let handle = table.add(7).unwrap();
        let lent = table.lend(handle).unwrap();
        std::thread::scope(|scope| {
            let remover = scope.spawn(|| *table.remove(handle).unwrap());
            while !table.slot(handle.0).unwrap().0.is_locked_exclusive() {
                std::thread::yield_now();
            }
            assert_eq!((**lent, *table.get(handle).unwrap()), (7, 7));
            assert!(!remover.is_finished());
            drop(lent);
            assert_eq!(remover.join().unwrap(), 7);
        });
        assert!(table.lend(handle).is_err());
    }

    #[test]
    fn made_up_and_foreign_handles_are_errors() {
        let events = Table::new(Tag::Event, "event", Status::InvalidHandle);
        let streams = Table::new(Tag::Stream, "stream", Status::InvalidHandle);
        let handles: Vec<_> = (0..1000).map(|value| events.add(value).unwrap()).collect();
        assert!(
            (0..)
                .zip(&handles)
                .all(|(value, &handle)| *events.get(handle).unwrap() == value)
        );
        for bits in [0, 1, u64::MAX, handles[0].0 + 1, streams.add(0).unwrap().0] {
            assert_eq!(
                events.get(Handle::from_bits(bits)).unwrap_err().status(),
                Status::InvalidHandle
            );
        }
    }
}
