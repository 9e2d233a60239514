//! Memory as the driver's rings see it. Their translations are never kept.

use bytemuck::Pod;

use crate::memory::{Domain, PAGE, PhysicalMemory, Span};
use crate::model::Model;
use crate::page_tables::{self, Entry};
use crate::registers::Registers;
use crate::stop::Stop;

/// The registers that place VRAM count in units of 16 MiB.
pub const APERTURE_SHIFT: u32 = 24;

/// An address space.
#[derive(Clone, Copy, Debug)]
pub enum Space {
    /// That of VMID 0: VRAM, the AGP window onto the bus, and the GART.
    Kernel,
    /// That of another VMID, with the root of its page tables.
    Tables(Entry),
}

/// A GPU's memory, with the registers that map it.
#[derive(Clone, Copy)]
pub struct Hub<'a> {
    model: &'static Model,
    registers: &'a Registers,
    memory: &'a PhysicalMemory,
}

impl<'a> Hub<'a> {
    pub fn new(
        model: &'static Model,
        registers: &'a Registers,
        memory: &'a PhysicalMemory,
    ) -> Self {
        Self {
            model,
            registers,
            memory,
        }
    }

    /// The root of `vmid`, in the hub whose `VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32` is
    /// `first_context`.
    pub fn root_of(&self, first_context: u32, vmid: u32) -> Entry {
        Entry(self.registers.pair(first_context + 2 * vmid))
    }

    /// The memory at an address of VMID 0, and as much after it as one translation gives.
    pub fn translate_for_kernel(&self, address: u64) -> Option<Span> {
        let map = &self.model.registers;
        let offset_in = |first: u64, last: u64, unit: u64| {
            (first..=last)
                .contains(&(address / unit))
                .then(|| address - first * unit)
        };
        let offset_in_aperture = |first: u32, last: u32| {
            offset_in(
                self.registers.get(first).into(),
                self.registers.get(last).into(),
                1 << APERTURE_SHIFT,
            )
        };
        if let Some(offset) =
            offset_in_aperture(map.mc_vm_fb_location_base, map.mc_vm_fb_location_top)
        {
            return self.memory.at(Domain::Vram, offset);
        }
        if let Some(offset) = offset_in_aperture(map.mc_vm_agp_bot, map.mc_vm_agp_top) {
            return self.memory.at(Domain::System, offset);
        }
        let first_page = self
            .registers
            .pair(map.vm_context0_page_table_start_addr_lo32);
        let last_page = self
            .registers
            .pair(map.vm_context0_page_table_end_addr_lo32);
        let root = Entry(
            self.registers
                .pair(map.vm_context0_page_table_base_addr_lo32),
        );
        page_tables::walk_gart(self.memory, root, offset_in(first_page, last_page, PAGE)?)
    }

    /// The memory at `address`, and as much after it as one translation gives.
    fn translate(&self, space: Space, address: u64) -> Result<Span, Stop> {
        // The hubs ignore the sign extension of addresses in the upper half.
        let address = address & 0xffff_ffff_ffff;
        let span = match space {
            Space::Kernel => self.translate_for_kernel(address),
            Space::Tables(root) => {
                page_tables::walk(self.memory, self.model.page_tables, root, address)
                    .and_then(|(mapping, span)| span.skip(address - mapping.start))
            }
        };
        span.ok_or(Stop::Fault(address))
    }

    /// As much of `len` bytes at `address` as is contiguous in this process.
    fn contiguous(&self, space: Space, address: u64, len: u64) -> Result<Span, Stop> {
        let mut span = self.translate(space, address)?;
        while span.len() < len
            && let Some(longer) =
                span.join(self.translate(space, address.wrapping_add(span.len()))?)
        {
            span = longer;
        }
        Ok(span.take(len))
    }

    /// Reads an aligned word.
    pub fn load<T: Pod>(&self, space: Space, address: u64) -> Result<T, Stop> {
        self.translate(space, address)?
            .load()
            .ok_or(Stop::Fault(address))
    }

    /// The value in two words of VMID 0, which need not be aligned as a pair.
    pub fn load_pair(&self, address: u64) -> Result<u64, Stop> {
        let low: u32 = self.load(Space::Kernel, address)?;
        let high: u32 = self.load(Space::Kernel, address.wrapping_add(4))?;
        Ok(u64::from(high) << 32 | u64::from(low))
    }

    /// Writes an aligned word.
    pub fn store<T: Pod>(&self, space: Space, address: u64, value: T) -> Result<(), Stop> {
        self.translate(space, address)?
            .store(value)
            .ok_or(Stop::Fault(address))
    }

    /// Writes words one after another.
    pub fn store_words(&self, space: Space, address: u64, words: &[u32]) -> Result<(), Stop> {
        let mut offsets = (0..).step_by(4).zip(words);
        offsets
            .try_for_each(|(offset, &word)| self.store(space, address.wrapping_add(offset), word))
    }

    /// Copies `len` bytes.
    pub fn copy(&self, space: Space, from: u64, to: u64, len: u64) -> Result<(), Stop> {
        let mut done = 0;
        while done < len {
            let source = self
                .translate(space, from.wrapping_add(done))?
                .take(len - done);
            done += self
                .translate(space, to.wrapping_add(done))?
                .copy_from(source);
        }
        Ok(())
    }

    /// Repeats `word` over `len` bytes.
    pub fn fill(&self, space: Space, to: u64, len: u64, word: u32) -> Result<(), Stop> {
        let mut done = 0;
        while done < len {
            let span = self.contiguous(space, to.wrapping_add(done), len - done)?;
            span.fill(word);
            done += span.len();
        }
        Ok(())
    }

    /// Word `index` of the memory queue descriptor at `mqd`.
    pub fn mqd_word(&self, mqd: u64, index: u64) -> Result<u32, Stop> {
        self.load(Space::Kernel, mqd.wrapping_add(4 * index))
    }

    /// The value in that word and the one after it.
    pub fn mqd_pair(&self, mqd: u64, low: u64) -> Result<u64, Stop> {
        self.load_pair(mqd.wrapping_add(4 * low))
    }
}
