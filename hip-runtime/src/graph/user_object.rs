//! User objects: the application's data, kept for as long as a graph may use it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::{Graph, destructors};
use crate::Status;
use crate::error::{Result, error};
use crate::handles::{Handle, Table, Tag};
use crate::stream::HostFunction;

pub static USER_OBJECTS: Table<UserObject> = Table::new(Tag::UserObject, "user object", Status::InvalidValue);

pub struct UserObject {
    handle: Handle<Self>,
    data: u64,
    destructor: HostFunction,
    /// The application's and the graphs' together. Once 0, it stays so.
    references: AtomicU64,
}

/// A graph's share of an object's references. A copy of the graph needs just one.
pub(super) struct References {
    object: Arc<UserObject>,
    count: u64,
}

impl UserObject {
    pub fn create(data: u64, destructor: HostFunction, references: u64) -> Result<Handle<Self>> {
        USER_OBJECTS
            .insert(|handle| Arc::new(Self { handle, data, destructor, references: references.into() }))
    }

    pub fn retain(&self, count: u64) -> Result {
        let retained = self.references.fetch_update(AcqRel, Acquire, |old| (old != 0).then(|| old + count));
        retained.map(drop).map_err(|_| error!(InvalidValue, "user object {} has been destroyed", self.handle))
    }

    /// The last release has the destructor run.
    pub fn release(&self, count: u64) -> Result {
        let had = self.references.fetch_update(AcqRel, Acquire, |old| old.checked_sub(count));
        if had.map_err(|left| error!(InvalidValue, "the user object has {left} references, not {count}"))?
            == count
            && USER_OBJECTS.remove(self.handle).is_ok()
        {
            destructors::run(self.destructor, self.data);
        }
        Ok(())
    }
}

impl Clone for References {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), count: self.object.retain(1).is_ok().into() }
    }
}

impl Drop for References {
    fn drop(&mut self) {
        // Fails only if the application released what it had given away.
        self.object.release(self.count).ok();
    }
}

impl Graph {
    /// Takes over `count` references that the object has already.
    pub fn adopt(&self, object: Arc<UserObject>, count: u64) {
        let objects = &mut self.state.lock().objects;
        match objects.iter_mut().find(|held| held.object.handle == object.handle) {
            Some(held) => held.count += count,
            None => objects.push(References { object, count }),
        }
    }

    /// Gives up at most `count` of the references that it has.
    pub fn release(&self, object: &UserObject, count: u64) -> Result {
        let mut state = self.state.lock();
        let mut released = 0;
        state.objects.retain_mut(|held| {
            if held.object.handle == object.handle {
                released = count.min(held.count);
                held.count -= released;
            }
            held.count != 0
        });
        drop(state);
        object.release(released)
    }
}
