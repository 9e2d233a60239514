//! Finds missing fences without modelling a cache.
//!
//! The first byte that each workgroup reads or writes in a cached mapping becomes a *sample*: a
//! byte that the GPU's L2 is known to hold. A written one is dirty until a system-scope release. A
//! read one goes stale when it changes from outside, until a system-scope acquire. Reading a dirty
//! byte from outside, or a stale one from inside, is reported.
//!
//! Every report is about one exact byte, so programs that share a page among streams are safe from
//! false ones. A dirty byte counts only once its queue has signalled completion, since a program
//! that reads it earlier has a race of its own, not a missing fence.

use std::ops::Range;

use crate::halt::Origin;
use crate::hazard::{Hazard, Sample, Suspect};
use crate::memory::Use;
use crate::{Caching, Lock, Mapping, Monitor, Place, Windows, guard};

/// The samples kept of each kind for one launch, and for one GPU.
const SAMPLES_PER_LAUNCH: usize = 16;
const SAMPLES_PER_GPU: usize = 64;

/// What some waves have left in the L2.
#[derive(Default)]
pub(crate) struct Samples {
    written: Vec<Sample>,
    /// With the byte's value, if only the CPU can change it unseen.
    read: Vec<(Sample, Option<u8>)>,
    /// The waves write back or invalidate the L2 themselves.
    pub manages_cache: bool,
}

pub(crate) struct Coherence {
    monitor: Monitor,
    windows: &'static Windows,
    is_on: bool,
    caches: Lock<Vec<Cache>>,
}

#[derive(Default)]
struct Cache {
    /// Written by finished work, whose queue has not signalled since.
    dirty: Vec<Sample>,
    /// Written by work that has signalled completion.
    announced: Vec<Sample>,
    clean: Vec<(Sample, Option<u8>)>,
    stale: Vec<Suspect>,
}

impl Samples {
    pub fn note(&mut self, mapping: &Mapping, address: u64, purpose: Use, origin: Origin) {
        let sample = Sample {
            host: mapping.host_of(address),
            address,
            origin,
        };
        match (purpose, mapping.caching) {
            (Use::Write, Caching::Cached | Caching::Probed)
                if self.written.len() < SAMPLES_PER_LAUNCH =>
            {
                self.written.push(sample)
            }
            (Use::Read, Caching::Cached) if self.read.len() < SAMPLES_PER_LAUNCH => {
                let in_host_memory = !matches!(mapping.place, Place::Vram(_));
                self.read
                    .push((sample, in_host_memory.then(|| peek(sample.host)).flatten()));
            }
            _ => {}
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.written.extend(
            other
                .written
                .into_iter()
                .take(SAMPLES_PER_LAUNCH - self.written.len()),
        );
        self.read.extend(
            other
                .read
                .into_iter()
                .take(SAMPLES_PER_LAUNCH - self.read.len()),
        );
        self.manages_cache |= other.manages_cache;
    }
}

impl Coherence {
    pub fn new(monitor: Monitor, windows: &'static Windows) -> Self {
        Self {
            monitor,
            windows,
            is_on: monitor.options.checks_caches() && monitor.host.can_watch_caches(),
            caches: Lock::new(
                monitor
                    .machine
                    .gpus
                    .iter()
                    .map(|_| Cache::default())
                    .collect(),
            ),
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// The bytes that a launch on `gpu` must not read. `unwritten` says of an address that no wave
    /// has written to its mapping, so that any change in it came from outside.
    pub fn suspects(&self, gpu: usize, unwritten: impl Fn(u64) -> bool) -> Vec<Suspect> {
        let mut caches = self.caches.lock();
        let Cache { clean, stale, .. } = &mut caches[gpu];
        let changed = |(sample, value): &mut (Sample, Option<u8>)| {
            value.is_some() && peek(sample.host) != *value && unwritten(sample.address)
        };
        stale.retain(Suspect::is_live);
        stale.extend(
            clean
                .extract_if(.., changed)
                .map(|(sample, _)| Suspect::new(Hazard::Stale(sample))),
        );
        let mut suspects = stale.clone();
        for (_, other) in caches.iter().enumerate().filter(|&(index, _)| index != gpu) {
            suspects.extend(
                other
                    .announced
                    .iter()
                    .map(|&sample| Suspect::new(Hazard::Dirty(sample))),
            );
        }
        suspects.extend(self.windows.unflushed());
        suspects
    }

    /// A suspect byte is read, which is reported, or overwritten, which ends the suspicion.
    pub fn touch(&self, suspect: &Suspect, purpose: Use, origin: Origin) {
        if let Some(hazard) = suspect.take()
            && purpose != Use::Write
        {
            hazard.report(self.monitor, origin);
        }
    }

    /// A launch on `gpu` has finished.
    pub fn finished(&self, gpu: usize, samples: Samples) {
        let mut caches = self.caches.lock();
        for (_, other) in caches
            .iter_mut()
            .enumerate()
            .filter(|&(index, _)| index != gpu)
        {
            samples
                .written
                .iter()
                .for_each(|sample| other.changed_from_outside(&(sample.host..sample.host + 1)));
        }
        if !samples.manages_cache {
            let cache = &mut caches[gpu];
            keep_latest(&mut cache.dirty, samples.written);
            keep_latest(&mut cache.clean, samples.read);
        }
    }

    /// A DMA engine moves `len` bytes at `address`. `through_l2` says whether it shares its GPU's
    /// L2.
    pub fn transfer(
        &self,
        origin: Origin,
        through_l2: bool,
        purpose: Use,
        mapping: &Mapping,
        address: u64,
        len: u64,
    ) {
        if !self.is_on() {
            return;
        }
        let host = mapping.host_of(address);
        let range = host..host + len as usize;
        for suspect in self
            .windows
            .unflushed()
            .iter()
            .filter(|suspect| range.contains(&suspect.host()))
        {
            self.touch(suspect, purpose, origin);
        }
        let mut caches = self.caches.lock();
        for (gpu, cache) in caches.iter_mut().enumerate() {
            if gpu == origin.gpu && through_l2 {
                if purpose == Use::Write {
                    cache
                        .clean
                        .retain(|(sample, _)| !range.contains(&sample.host));
                    cache
                        .stale
                        .retain(|suspect| !range.contains(&suspect.host()));
                    let cached = mapping.caching != Caching::Coherent;
                    keep_latest(
                        &mut cache.dirty,
                        cached.then_some(Sample {
                            host,
                            address,
                            origin,
                        }),
                    );
                }
            } else if purpose == Use::Write {
                cache.changed_from_outside(&range);
            } else if let Some(&sample) = cache
                .announced
                .iter()
                .find(|sample| range.contains(&sample.host))
            {
                cache.announced.clear();
                Hazard::Dirty(sample).report(self.monitor, origin);
            }
        }
    }

    /// The queue of `origin` tells the world that its work so far is done.
    pub fn announce(&self, origin: Origin) {
        if self.is_on() {
            let cache = &mut self.caches.lock()[origin.gpu];
            let announced: Vec<_> = cache
                .dirty
                .extract_if(.., |sample| sample.origin.queue == origin.queue)
                .collect();
            announced
                .iter()
                .for_each(|&sample| self.windows.hide(sample));
            keep_latest(&mut cache.announced, announced);
        }
    }

    /// `gpu` writes its L2 back.
    pub fn release(&self, gpu: usize) {
        if self.is_on() {
            let cache = &mut self.caches.lock()[gpu];
            cache.dirty.clear();
            cache.announced.clear();
            self.windows.reveal(gpu);
        }
    }

    /// `gpu` invalidates its L2.
    pub fn acquire(&self, gpu: usize) {
        if self.is_on() {
            let cache = &mut self.caches.lock()[gpu];
            cache.clean.clear();
            cache.stale.drain(..).for_each(|suspect| suspect.clear());
        }
    }

    /// `gpu` no longer maps this memory, whose host addresses may be reused.
    pub fn forget(&self, gpu: usize, mapping: &Mapping) {
        if !self.is_on() {
            return;
        }
        let (cache, range) = (&mut self.caches.lock()[gpu], mapping.host_range());
        let inside = |sample: &Sample| {
            range.contains(&sample.host) && sample.address == mapping.fault_at(sample.host).address
        };
        // The CPU's reads of its own pages cannot be watched, but it is taking them back.
        if let Some(&sample) = cache
            .announced
            .iter()
            .find(|sample| mapping.place == Place::User && inside(sample))
        {
            Hazard::Dirty(sample).report(self.monitor, "the CPU after UNMAP_MEMORY_FROM_GPU");
        }
        cache.dirty.retain(|sample| !inside(sample));
        cache.announced.retain(|sample| !inside(sample));
        cache.clean.retain(|(sample, _)| !inside(sample));
        cache
            .stale
            .retain(|suspect| !range.contains(&suspect.host()));
    }
}

impl Cache {
    fn changed_from_outside(&mut self, range: &Range<usize>) {
        let changed = self
            .clean
            .extract_if(.., |(sample, _)| range.contains(&sample.host));
        keep_latest(
            &mut self.stale,
            changed.map(|(sample, _)| Suspect::new(Hazard::Stale(sample))),
        );
    }
}

fn keep_latest<T>(list: &mut Vec<T>, new: impl IntoIterator<Item = T>) {
    list.extend(new);
    list.drain(..list.len().saturating_sub(SAMPLES_PER_GPU));
}

fn peek(host: usize) -> Option<u8> {
    let mut byte = 0;
    // SAFETY: the destination is our own byte.
    unsafe { guard::copy(host, &raw mut byte as usize, 1) }
        .ok()
        .map(|()| byte)
}
