//! Small allocations: slots of one size, in slabs of 2 MiB.
//!
//! The *coarse* classes of slots are the powers of two, so a small program needs few slabs. Once
//! one of them has many slabs, its new ones get the *fine* classes in between, which waste less.

use std::sync::Arc;

use super::block::{Block, Pages};

/// A slab is aligned to its size.
pub const SLAB_SIZE: u64 = 2 << 20;
pub const LARGEST_SLOT: u64 = 512 << 10;
/// HIP promises this alignment, and every slot's size is a multiple of it.
const SMALLEST_SLOT: u64 = 256;
const COARSE_CLASSES: usize = (LARGEST_SLOT / SMALLEST_SLOT).ilog2() as usize + 1;
const CLASSES: usize = COARSE_CLASSES + 56;
/// A coarse class gets at most this many slabs for sizes that a fine class suits better.
const COARSE_SLABS: usize = 8;

/// The coarse classes and then the fine ones, each in rising order. A size that is a multiple of a
/// page gets a slot that is one too, so it stays aligned to a page.
const SLOT_SIZES: [u64; CLASSES] = {
    let mut sizes = [0; CLASSES];
    let mut class = 0;
    while class < COARSE_CLASSES {
        sizes[class] = SMALLEST_SLOT << class;
        class += 1;
    }
    // There are up to eight steps from one power of two to the next.
    let mut size = SMALLEST_SLOT;
    while size < LARGEST_SLOT / 2 {
        let eighth = (1 << size.ilog2()) / 8;
        size += if eighth > SMALLEST_SLOT {
            eighth
        } else {
            SMALLEST_SLOT
        };
        if !size.is_power_of_two() {
            sizes[class] = size;
            class += 1;
        }
    }
    // The last are the largest of which seven, six and five fit in a slab.
    let mut slots = 7;
    while slots > 4 {
        sizes[class] = SLAB_SIZE / slots / device_rocm::PAGE * device_rocm::PAGE;
        class += 1;
        slots -= 1;
    }
    assert!(class == CLASSES);
    sizes
};

/// The class whose slots are the smallest power of two that holds `size` bytes.
pub fn coarse_class(size: u64) -> usize {
    ((size.max(SMALLEST_SLOT) - 1) / (SMALLEST_SLOT / 2)).ilog2() as usize
}

/// The class, coarse or fine, with the smallest slots that hold `size` bytes.
fn tightest_class(size: u64) -> usize {
    let coarse = coarse_class(size);
    let fine = COARSE_CLASSES + SLOT_SIZES[COARSE_CLASSES..].partition_point(|&slot| slot < size);
    if fine < CLASSES && SLOT_SIZES[fine] < SLOT_SIZES[coarse] {
        fine
    } else {
        coarse
    }
}

/// Names the slab that a slot is in.
#[derive(Clone, Copy)]
pub struct Slot {
    slab: u32,
    bits: u32,
}

impl Slot {
    /// The base 2 logarithm of its size, rounded down.
    pub fn bits(self) -> u32 {
        self.bits
    }
}

struct Slab {
    pages: Pages,
    class: usize,
    slot_size: u64,
    slot_bits: u32,
    slots: usize,
    /// The offsets of the free slots, in units of `SMALLEST_SLOT`.
    free: Vec<u16>,
    /// How many slots are freed, but still open in another process.
    withheld: usize,
    /// Its index in its class's `open`, while it has a free slot.
    position: usize,
    /// Whether it stays when it is empty and its class's only open slab. A slab in a shared buffer
    /// does not, as it would keep all of that buffer. Nor do those of the fine classes, which
    /// are too many.
    is_kept_when_empty: bool,
}

pub struct Slabs {
    slabs: Vec<Option<Slab>>,
    /// The indices of `slabs` that are `None`.
    vacant: Vec<usize>,
    /// For each class, the slabs with a free slot.
    open: [Vec<usize>; CLASSES],
    counts: [usize; CLASSES],
    unused_bytes: u64,
}

impl Default for Slabs {
    fn default() -> Self {
        Self {
            slabs: Vec::new(),
            vacant: Vec::new(),
            open: [const { Vec::new() }; CLASSES],
            counts: [0; CLASSES],
            unused_bytes: 0,
        }
    }
}

fn slab_at(slabs: &mut [Option<Slab>], index: usize) -> &mut Slab {
    slabs[index].as_mut().expect("a slab in use exists")
}

impl Slabs {
    pub fn unused_bytes(&self) -> u64 {
        self.unused_bytes
    }

    /// Makes a slab of `pages`, for allocations of `size` bytes, and takes its first slot.
    pub fn add(&mut self, size: u64, pages: Pages) -> (Slot, Arc<Block>, u64) {
        let coarse = coarse_class(size);
        let class = if self.counts[coarse] < COARSE_SLABS {
            coarse
        } else {
            tightest_class(size)
        };
        let slot_size = SLOT_SIZES[class];
        let slots = SLAB_SIZE / slot_size;
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.slabs.push(None);
            self.slabs.len() - 1
        });
        self.slabs[index] = Some(Slab {
            class,
            slot_size,
            slot_bits: slot_size.ilog2(),
            slots: slots as usize,
            free: (0..slots as u16)
                .rev()
                .map(|slot| slot * (slot_size / SMALLEST_SLOT) as u16)
                .collect(),
            withheld: 0,
            position: self.open[class].len(),
            is_kept_when_empty: class < COARSE_CLASSES && pages.is_whole(),
            pages,
        });
        self.open[class].push(index);
        self.counts[class] += 1;
        self.unused_bytes += slots * slot_size;
        self.take(class).expect("a new slab has a free slot")
    }

    /// Removes the slab that `slot` is in.
    pub fn remove(&mut self, slot: Slot) -> Pages {
        self.remove_at(slot.slab as usize)
    }

    fn remove_at(&mut self, index: usize) -> Pages {
        let slab = self.slabs[index].take().expect("a slab in use exists");
        if !slab.free.is_empty() {
            let open = &mut self.open[slab.class];
            open.swap_remove(slab.position);
            if let Some(&moved) = open.get(slab.position) {
                slab_at(&mut self.slabs, moved).position = slab.position;
            }
        }
        self.vacant.push(index);
        self.counts[slab.class] -= 1;
        self.unused_bytes -= slab.free.len() as u64 * slab.slot_size;
        slab.pages
    }

    /// Removes the slabs that were kept though they are empty.
    pub fn remove_empty(&mut self) -> Vec<Pages> {
        let mut emptied = Vec::new();
        for class in 0..COARSE_CLASSES {
            // An empty slab stays only while it is its class's one open slab. So it is the first in
            // the list.
            if let Some(&first) = self.open[class].first() {
                let slab = slab_at(&mut self.slabs, first);
                if slab.free.len() == slab.slots {
                    emptied.push(self.remove_at(first));
                }
            }
        }
        emptied
    }

    /// A free slot of a class, with its block and its address.
    #[inline(always)]
    pub fn take(&mut self, class: usize) -> Option<(Slot, Arc<Block>, u64)> {
        let index = *self.open[class].last()?;
        let slab = slab_at(&mut self.slabs, index);
        let address = slab.pages.address + u64::from(slab.free.pop()?) * SMALLEST_SLOT;
        if slab.free.is_empty() {
            self.open[class].pop();
        }
        self.unused_bytes -= slab.slot_size;
        Some((
            Slot {
                slab: index as u32,
                bits: slab.slot_bits,
            },
            slab.pages.block.clone(),
            address,
        ))
    }

    /// A free slot of either class that suits `size` bytes.
    pub fn take_any(&mut self, size: u64) -> Option<(Slot, Arc<Block>, u64)> {
        self.take(tightest_class(size))
            .or_else(|| self.take(coarse_class(size)))
    }

    /// Frees a slot. Returns true if its slab is now empty and should be removed.
    #[inline(always)]
    pub fn free(&mut self, slot: Slot, address: u64) -> bool {
        let slab = slab_at(&mut self.slabs, slot.slab as usize);
        slab.free.push((address % SLAB_SIZE / SMALLEST_SLOT) as u16);
        self.unused_bytes += slab.slot_size;
        let free = slab.free.len();
        if free == 1 {
            slab.position = self.open[slab.class].len();
            self.open[slab.class].push(slot.slab as usize);
        }
        // The only open slab stays. Otherwise a loop of one allocation and one free would make and
        // drop it.
        free == slab.slots && !(slab.is_kept_when_empty && self.open[slab.class].len() == 1)
    }

    pub fn size_of(&mut self, slot: Slot) -> u64 {
        slab_at(&mut self.slabs, slot.slab as usize).slot_size
    }

    /// Notes that a freed slot is still open in another process. Returns true if that now holds for
    /// every slot of its buffer.
    pub fn withhold(&mut self, slot: Slot) -> bool {
        let slab = slab_at(&mut self.slabs, slot.slab as usize);
        slab.withheld += 1;
        slab.withheld == slab.slots && slab.pages.is_whole()
    }

    pub fn stop_withholding(&mut self, slot: Slot) {
        slab_at(&mut self.slabs, slot.slab as usize).withheld -= 1;
    }
}

#[cfg(test)]
mod tests {
    use device_rocm::PAGE;

    use super::*;

    #[test]
    fn a_size_gets_the_smallest_power_of_two_that_holds_it() {
        for size in [
            1,
            255,
            256,
            257,
            512,
            513,
            4096,
            4097,
            LARGEST_SLOT - 1,
            LARGEST_SLOT,
        ] {
            assert_eq!(
                SLOT_SIZES[coarse_class(size)],
                size.next_power_of_two().max(SMALLEST_SLOT)
            );
        }
    }

    #[test]
    fn the_tightest_class_fills_four_fifths_of_a_slab_and_keeps_pages_aligned() {
        for size in (SMALLEST_SLOT..=LARGEST_SLOT).step_by(SMALLEST_SLOT as usize) {
            let slot_size = SLOT_SIZES[tightest_class(size)];
            assert!(slot_size >= size && slot_size.is_multiple_of(SMALLEST_SLOT));
            assert!(
                SLAB_SIZE / slot_size * size >= SLAB_SIZE * 79 / 100,
                "{size} bytes"
            );
            assert!(
                !size.is_multiple_of(PAGE) || slot_size.is_multiple_of(PAGE),
                "{size} bytes"
            );
        }
    }
}
