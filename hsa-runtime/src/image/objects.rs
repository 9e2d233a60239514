//! The images and samplers that exist, and the memory of their descriptors.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_core::Core;
use coxa_core::memory::Kind;
use device_rocm::Caching;
use hsa_backend::image::{ALIGNMENT, Sampler};
use parking_lot::RwLock;

use super::arrangement::Arrangement;
use crate::error::{Error, Result, ensure, error};

pub static IMAGES: Objects<Image> = Objects::new("image");
pub static SAMPLERS: Objects<Sampler> = Objects::new("sampler");

/// `HSA_IMAGE_OBJECT_SIZE_DWORD`. A sampler has fewer.
const OBJECT_WORDS: usize = 12;

pub struct Image {
    pub(super) arrangement: Arrangement,
    pub(super) address: u64,
}

impl Image {
    pub fn create(core: &Core, arrangement: Arrangement, address: u64) -> Result<u64> {
        ensure!(
            address != 0 && address.is_multiple_of(ALIGNMENT),
            INVALID_ARGUMENT,
            "the image's data, at {address:#x}, is null or not aligned to {ALIGNMENT} bytes"
        );
        ensure!(
            address.checked_add(arrangement.bytes()).is_some(),
            INVALID_ARGUMENT,
            "the image at {address:#x} runs past the last address"
        );
        let descriptor = arrangement.descriptor(address)?;
        let image = Self {
            arrangement,
            address,
        };
        IMAGES.add(core, image, &descriptor.0)
    }
}

pub struct Objects<T> {
    noun: &'static str,
    by_handle: RwLock<BTreeMap<u64, Arc<T>>>,
}

impl<T> Objects<T> {
    const fn new(noun: &'static str) -> Self {
        Self {
            noun,
            by_handle: RwLock::new(BTreeMap::new()),
        }
    }

    /// Puts `descriptor` where every GPU can read it, and returns that address.
    pub fn add(&self, core: &Core, object: T, descriptor: &[u32]) -> Result<u64> {
        let mut words = [0; OBJECT_WORDS];
        words[..descriptor.len()].copy_from_slice(descriptor);
        let size = size_of_val(&words) as u64;
        let handle = core
            .memory
            .allocate_for_hsa(0, size, Kind::Pinned, Caching::Coherent)?;
        // SAFETY: this is new host memory of that size, which no one else knows of yet.
        unsafe { (handle as *mut [u32; OBJECT_WORDS]).write_unaligned(words) };
        self.by_handle.write().insert(handle, Arc::new(object));
        Ok(handle)
    }

    pub fn get(&self, handle: u64) -> Result<Arc<T>> {
        let found = self.by_handle.read().get(&handle).cloned();
        found.ok_or_else(|| self.bad(handle))
    }

    pub fn destroy(&self, core: &Core, handle: u64) -> Result {
        let found = self.by_handle.write().remove(&handle);
        found.ok_or_else(|| self.bad(handle))?;
        core.memory
            .allocations
            .remove(handle, |kind| kind == Kind::Pinned)?;
        Ok(())
    }

    /// For a shut-down, which frees the descriptors with the rest of HSA's memory.
    pub fn forget_all(&self) {
        self.by_handle.write().clear();
    }

    fn bad(&self, handle: u64) -> Error {
        error!(INVALID_ARGUMENT, "{handle:#x} names no {}", self.noun)
    }
}
