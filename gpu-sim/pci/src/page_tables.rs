//! The walk through the driver's page tables. The bits are those of `amdgpu_vm.h`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpu_sim_engines::{Caching, Mapping, PageTables};

use crate::memory::{Domain, PAGE, PhysicalMemory, Span};
use crate::model::PageTableFormat;

const AMDGPU_PTE_VALID: u64 = 1 << 0;
const AMDGPU_PTE_SYSTEM: u64 = 1 << 1;
const AMDGPU_PTE_EXECUTABLE: u64 = 1 << 4;
const AMDGPU_PTE_READABLE: u64 = 1 << 5;
const AMDGPU_PTE_WRITEABLE: u64 = 1 << 6;
const AMDGPU_PTE_FRAG_SHIFT: u32 = 7;
/// A directory's entry is a leaf.
const AMDGPU_PDE_PTE: u64 = 1 << 54;
/// "Translate further": where the format has it, an entry at the level of 2 MiB is a leaf unless it
/// has this.
const AMDGPU_PTE_TF: u64 = 1 << 56;
const MTYPE_CC: u64 = 2;
const MTYPE_UC: u64 = 3;

const PAGE_ADDRESS: u64 = 0xffff_ffff_f000;
const TABLE_ADDRESS: u64 = 0xffff_ffff_ffc0;
const ADDRESS_BITS: u32 = 48;
const ENTRIES_PER_TABLE: u64 = 512;

/// How many bits of an address an entry of each level leaves open.
const PDB2: u32 = 39;
const PDB1: u32 = 30;
const PDB0: u32 = 21;
const PTB: u32 = 12;

/// An entry of a directory or of a page table, or the register that points at the first directory.
#[derive(Clone, Copy, Debug)]
pub struct Entry(pub u64);

impl Entry {
    fn has(self, bit: u64) -> bool {
        self.0 & bit != 0
    }

    fn domain(self) -> Domain {
        if self.has(AMDGPU_PTE_SYSTEM) {
            Domain::System
        } else {
            Domain::Vram
        }
    }

    fn is_leaf(self, format: PageTableFormat, level: u32) -> bool {
        match level {
            PTB => true,
            PDB0 if format.translate_further => !self.has(AMDGPU_PTE_TF),
            _ => self.has(AMDGPU_PDE_PTE),
        }
    }

    /// The bytes around it that the driver promises to be contiguous and alike.
    fn fragment_size(self) -> u64 {
        PAGE << (self.0 >> AMDGPU_PTE_FRAG_SHIFT & 0x1f)
    }

    fn caching(self, format: PageTableFormat) -> Caching {
        match self.0 >> format.mtype_shift & 3 {
            MTYPE_CC | MTYPE_UC => Caching::Coherent,
            _ => Caching::Cached,
        }
    }

    /// Entry `index` of the table that this one points at, if both are valid.
    fn child(self, memory: &PhysicalMemory, index: u64) -> Option<Self> {
        if !self.has(AMDGPU_PTE_VALID) {
            return None;
        }
        let child = Self(
            memory
                .at(self.domain(), (self.0 & TABLE_ADDRESS) + 8 * index)?
                .load()?,
        );
        child.has(AMDGPU_PTE_VALID).then_some(child)
    }
}

/// The memory from `offset` in the GART to the end of its page. The GART has a single, flat table.
pub fn walk_gart(memory: &PhysicalMemory, root: Entry, offset: u64) -> Option<Span> {
    let leaf = root.child(memory, offset / PAGE)?;
    memory
        .at(leaf.domain(), leaf.0 & PAGE_ADDRESS)?
        .take(PAGE)
        .skip(offset % PAGE)
}

/// The readable page or fragment that holds `address`, with its memory.
pub fn walk(
    memory: &PhysicalMemory,
    format: PageTableFormat,
    root: Entry,
    address: u64,
) -> Option<(Mapping, Span)> {
    if address >> ADDRESS_BITS != 0 {
        return None;
    }
    let mut entry = root;
    for level in [PDB2, PDB1, PDB0, PTB] {
        entry = entry.child(memory, (address >> level) % ENTRIES_PER_TABLE)?;
        if entry.is_leaf(format, level) {
            let physical = (entry.0 & PAGE_ADDRESS) + address % (1 << level);
            // What is contiguous on the bus need not be so in the guest's RAM, so there a page is
            // all.
            let size = match entry.domain() {
                Domain::Vram => entry.fragment_size().max(1 << level),
                Domain::System => PAGE,
            };
            return mapping(memory, format, entry, address, physical, size);
        }
    }
    None
}

/// The aligned `size` bytes around `address`, which `leaf` translates to `physical`.
fn mapping(
    memory: &PhysicalMemory,
    format: PageTableFormat,
    leaf: Entry,
    address: u64,
    physical: u64,
    size: u64,
) -> Option<(Mapping, Span)> {
    let offset = address % size;
    let (span, place) = memory.locate(leaf.domain(), physical.checked_sub(offset)?)?;
    if !leaf.has(AMDGPU_PTE_READABLE) || span.len() < size {
        return None;
    }
    let mapping = Mapping {
        start: address - offset,
        len: size,
        host: span.host(),
        writable: leaf.has(AMDGPU_PTE_WRITEABLE),
        executable: leaf.has(AMDGPU_PTE_EXECUTABLE),
        caching: leaf.caching(format),
        place,
        may_migrate: false,
        written: false.into(),
        owner: None,
    };
    Some((mapping, span.take(size)))
}

/// The page tables of one process on one GPU.
pub struct ProcessTables {
    memory: Arc<PhysicalMemory>,
    format: PageTableFormat,
    root: AtomicU64,
}

impl ProcessTables {
    /// Tables with nothing in them, until they have a root.
    pub fn new(memory: Arc<PhysicalMemory>, format: PageTableFormat) -> Self {
        Self {
            memory,
            format,
            root: AtomicU64::new(0),
        }
    }

    /// Says where the first directory is. An eviction may move it.
    pub fn set_root(&self, root: Entry) {
        self.root.store(root.0, Ordering::Relaxed);
    }
}

// SAFETY: each mapping is a whole `Span`, which is shared with the guest and mapped for good.
unsafe impl PageTables for ProcessTables {
    fn walk(&self, address: u64) -> Option<Mapping> {
        let root = Entry(self.root.load(Ordering::Relaxed));
        walk(&self.memory, self.format, root, address).map(|(mapping, _)| mapping)
    }
}

#[cfg(test)]
mod tests {
    use gpu_sim_engines::{AddressSpace, Place};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::memory::Vram;

    const VRAM: u64 = 16 << 20;
    const PAGE_FLAGS: u64 = AMDGPU_PTE_VALID | AMDGPU_PTE_READABLE;
    /// Where the tables of the last two levels are. They lead from address 0.
    const DIRECTORY: u64 = 2 * PAGE;
    const TABLE: u64 = 3 * PAGE;

    /// A hive of two GPUs, and an address space whose tables are in the first pages of VRAM.
    fn hive() -> (Arc<PhysicalMemory>, AddressSpace) {
        hive_with(PageTableFormat::GMC_V9)
    }

    fn hive_with(format: PageTableFormat) -> (Arc<PhysicalMemory>, AddressSpace) {
        let vrams = (0..2)
            .map(|gpu| Arc::new(Vram::new(gpu, VRAM).unwrap()))
            .collect();
        let memory = Arc::new(PhysicalMemory::new(vrams));
        set(&memory, 0, PAGE | AMDGPU_PTE_VALID);
        set(&memory, PAGE, DIRECTORY | AMDGPU_PTE_VALID);
        let further = if format.translate_further {
            AMDGPU_PTE_TF
        } else {
            0
        };
        set(&memory, DIRECTORY, TABLE | AMDGPU_PTE_VALID | further);
        let tables = ProcessTables::new(memory.clone(), format);
        tables.set_root(Entry(AMDGPU_PTE_VALID));
        (memory, AddressSpace::in_front_of(Arc::new(tables)))
    }

    fn set(memory: &PhysicalMemory, address: u64, entry: u64) {
        memory
            .at(Domain::Vram, address)
            .unwrap()
            .store(entry)
            .unwrap();
    }

    fn host(memory: &PhysicalMemory, address: u64) -> usize {
        memory.at(Domain::Vram, address).unwrap().host()
    }

    #[test]
    fn a_translation_lasts_until_the_driver_invalidates_it() {
        let (memory, space) = hive();
        assert!(space.find(0x5008).is_none());
        set(&memory, TABLE + 8 * 5, 0x10_0000 | PAGE_FLAGS);
        assert_eq!(space.find(0x5008).unwrap().host, host(&memory, 0x10_0000));
        set(&memory, TABLE + 8 * 5, 0);
        assert!(space.find(0x5008).is_some());
        space.invalidate();
        assert!(space.find(0x5008).is_none());
    }

    #[test]
    fn a_large_page_may_lie_in_a_peer() {
        let (memory, space) = hive();
        set(
            &memory,
            DIRECTORY + 8,
            (VRAM + (4 << 20)) | PAGE_FLAGS | AMDGPU_PTE_WRITEABLE,
        );
        let page = space.find(0x23_4567).unwrap();
        assert_eq!(
            (page.start, page.len, page.place),
            (2 << 20, 2 << 20, Place::Vram(1))
        );
        assert_eq!(page.host, host(&memory, VRAM + (4 << 20)));
        assert!(page.writable && !page.executable);
    }

    #[test]
    fn gfx10_marks_a_large_page_and_has_its_memory_type_elsewhere() {
        let (memory, space) = hive_with(PageTableFormat::GMC_V10);
        set(&memory, TABLE, 0x10_0000 | PAGE_FLAGS | MTYPE_UC << 57);
        set(
            &memory,
            DIRECTORY + 8,
            (4 << 20) | PAGE_FLAGS | AMDGPU_PDE_PTE | MTYPE_UC << 48,
        );
        let small = space.find(0).unwrap();
        assert_eq!((small.len, small.caching), (PAGE, Caching::Cached));
        let large = space.find(2 << 20).unwrap();
        assert_eq!((large.len, large.caching), (2 << 20, Caching::Coherent));
    }

    #[test]
    fn a_fragment_is_found_from_any_of_its_pages() {
        let (memory, space) = hive();
        set(
            &memory,
            TABLE + 8 * 7,
            0x10_4000 | PAGE_FLAGS | 2 << AMDGPU_PTE_FRAG_SHIFT,
        );
        let fragment = space.find(0x7000).unwrap();
        assert_eq!(
            (fragment.start, fragment.len, fragment.host),
            (0x4000, 0x4000, host(&memory, 0x10_1000))
        );
    }

    #[test]
    fn system_memory_is_reached_only_while_the_bus_maps_it() {
        let (memory, space) = hive();
        set(
            &memory,
            TABLE,
            0x7_0000_1000 | PAGE_FLAGS | AMDGPU_PTE_SYSTEM,
        );
        assert!(space.find(0).is_none());
        memory
            .map_dma(
                0x7_0000_0000,
                2 * PAGE,
                &Vram::new(0, 4 * PAGE).unwrap().file,
                PAGE,
            )
            .unwrap();
        assert_eq!(space.find(0).unwrap().place, Place::Gtt);
        memory.unmap_dma(0x7_0000_0000, 2 * PAGE);
        space.invalidate();
        assert!(space.find(0).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn no_entry_leads_outside_memory(flags: u64, page in 0..3 * VRAM / PAGE, offset in 0..PAGE) {
            let (memory, space) = hive();
            set(&memory, TABLE + 8 * 77, flags & !PAGE_ADDRESS | (page * PAGE) | PAGE_FLAGS);
            if let Some(mapping) = space.find(77 * PAGE + offset) {
                let Place::Vram(gpu) = mapping.place else { panic!("the bus has no memory") };
                let first = host(&memory, gpu as u64 * VRAM);
                prop_assert!(first <= mapping.host && (mapping.host - first) as u64 + mapping.len <= VRAM);
            }
        }
    }
}
