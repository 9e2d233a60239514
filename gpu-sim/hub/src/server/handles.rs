//! A table that hands out the lowest free number from 1, as the kernel's IDR does.

use std::collections::{BTreeSet, HashMap};

use nix::errno::Errno;

use crate::Result;

pub(super) struct Handles<T> {
    entries: HashMap<u32, T>,
    freed: BTreeSet<u32>,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            freed: Default::default(),
        }
    }
}

impl<T> Handles<T> {
    pub fn insert(&mut self, value: T) -> u32 {
        let handle = self
            .freed
            .pop_first()
            .unwrap_or(self.entries.len() as u32 + 1);
        self.entries.insert(handle, value);
        handle
    }

    /// Takes a number that has just been removed.
    pub fn insert_at(&mut self, handle: u32, value: T) {
        self.freed.remove(&handle);
        self.entries.insert(handle, value);
    }

    pub fn get(&self, handle: u32) -> Result<&T> {
        self.entries.get(&handle).ok_or(Errno::ENOENT)
    }

    pub fn remove(&mut self, handle: u32) -> Result<T> {
        let value = self.entries.remove(&handle).ok_or(Errno::EINVAL)?;
        self.freed.insert(handle);
        Ok(value)
    }
}
