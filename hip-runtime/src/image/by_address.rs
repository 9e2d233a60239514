//! A table of objects whose handles are addresses.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::error::{Error, Result};
use crate::handles::Handle;
use crate::status::Status;

pub struct ByAddress<T> {
    noun: &'static str,
    /// The error code for a bad handle.
    status: Status,
    objects: RwLock<BTreeMap<u64, Arc<T>>>,
}

impl<T> ByAddress<T> {
    pub const fn new(noun: &'static str, status: Status) -> Self {
        Self {
            noun,
            status,
            objects: RwLock::new(BTreeMap::new()),
        }
    }

    pub(super) fn insert_at(&self, address: u64, object: Arc<T>) -> Handle<T> {
        self.objects.write().insert(address, object);
        Handle::from_bits(address)
    }

    /// Adds an object whose handle is its own address.
    pub(super) fn insert(&self, object: T) -> Handle<T> {
        let object = Arc::new(object);
        self.insert_at(Arc::as_ptr(&object) as u64, object)
    }

    pub fn get(&self, handle: Handle<T>) -> Result<Arc<T>> {
        let found = self.objects.read().get(&handle.0).cloned();
        found.ok_or_else(|| self.bad(handle))
    }

    pub fn contains(&self, handle: Handle<T>) -> bool {
        self.objects.read().contains_key(&handle.0)
    }

    pub(super) fn remove(&self, handle: Handle<T>) -> Result<Arc<T>> {
        let removed = self.objects.write().remove(&handle.0);
        removed.ok_or_else(|| self.bad(handle))
    }

    pub(super) fn handles_where(&self, wanted: impl Fn(&T) -> bool) -> Vec<Handle<T>> {
        let objects = self.objects.read();
        let matching = objects.iter().filter(|(_, object)| wanted(object));
        matching
            .map(|(&address, _)| Handle::from_bits(address))
            .collect()
    }

    fn bad(&self, handle: Handle<T>) -> Error {
        let noun = self.noun;
        if handle.is_null() {
            Error::new(self.status, format_args!("the {noun} is null"))
        } else {
            Error::new(
                self.status,
                format_args!("the {noun} {handle} was destroyed, or never existed"),
            )
        }
    }
}
