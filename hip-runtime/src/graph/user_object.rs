//! User objects: the application's data, kept for as long as a graph may use it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use coxa_core::work::{HostFunction, destructors};

use crate::error::{Result, error};
use crate::handles::{Handle, Table, Tag};
use crate::status::Status;

pub static USER_OBJECTS: Table<UserObject> =
    Table::new(Tag::UserObject, "user object", Status::InvalidValue);

pub struct UserObject {
    pub(super) handle: Handle<Self>,
    data: u64,
    destructor: HostFunction,
    /// The application's references and the graphs' together. Once it is 0, it stays so.
    references: AtomicU64,
}

/// The references that one graph or exec has to an object. A clone takes one new reference, however
/// many this has.
pub(super) struct References {
    pub object: Arc<UserObject>,
    pub count: u64,
}

impl UserObject {
    pub fn create(data: u64, destructor: HostFunction, references: u64) -> Result<Handle<Self>> {
        USER_OBJECTS.insert(|handle| {
            Arc::new(Self {
                handle,
                data,
                destructor,
                references: references.into(),
            })
        })
    }

    pub fn retain(&self, count: u64) -> Result {
        let retained = self
            .references
            .fetch_update(AcqRel, Acquire, |old| (old != 0).then(|| old + count));
        retained.map(drop).map_err(|_| {
            error!(
                InvalidValue,
                "user object {} has been destroyed", self.handle
            )
        })
    }

    /// The last release has the destructor run.
    pub fn release(&self, count: u64) -> Result {
        let had = self
            .references
            .fetch_update(AcqRel, Acquire, |old| old.checked_sub(count));
        let had = had.map_err(|left| {
            error!(
                InvalidValue,
                "the user object has {left} references, not {count}"
            )
        })?;
        if had == count && USER_OBJECTS.remove(self.handle).is_ok() {
            destructors::run(self.destructor, self.data);
        }
        Ok(())
    }
}

impl Clone for References {
    fn clone(&self) -> Self {
        Self {
            object: self.object.clone(),
            count: self.object.retain(1).is_ok().into(),
        }
    }
}

impl Drop for References {
    fn drop(&mut self) {
        // This fails only if the application has released references that it had given to the
        // graph.
        self.object.release(self.count).ok();
    }
}
