//! One real GPU's source of queues, and the runtime's own programs on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use device_rocm::{Buffer, Caching, PAGE, Vm};
use once_cell::sync::OnceCell;

use super::compute_queue::KfdComputeQueue;
use super::copy_queue::KfdCopyQueue;
use super::save_area::SaveAreas;
use crate::abi::packet;
use crate::abi::signal::Mailbox;
use crate::abi::trap::TrapRecord;
use crate::code::CodeObject;
use crate::error::{Error, Result};
use crate::launch::{KernelNames, Programs};
use crate::memory::{GpuVisibleMemory, address_of};
use crate::queue::QueueClass;
use crate::queue::driver::{ComputeQueue, CopyQueue, Driver};
use crate::target::GpuModel;

/// It is never dropped, since the kernel keeps its trap handler.
pub struct GpuDriver {
    pub(super) vm: &'static Vm,
    model: &'static GpuModel,
    pub(super) record: &'static TrapRecord,
    names: &'static KernelNames,
    pub(super) save_areas: SaveAreas,
    programs: OnceCell<Programs>,
    grid_sync: OnceCell<Buffer>,
}

impl GpuDriver {
    /// Failures are reported in `record`, with an interrupt to `mailbox`.
    pub fn new(
        gpu_index: usize,
        vm: &'static Vm,
        model: &'static GpuModel,
        record: &'static TrapRecord,
        mailbox: Mailbox,
        names: &'static KernelNames,
    ) -> &'static Self {
        record.mailbox.store(mailbox.address, Relaxed);
        record.event_id.store(mailbox.event_id.into(), Relaxed);
        record.queue_inactive.connect(mailbox);
        let save_areas = SaveAreas {
            gpu_index,
            vm,
            format: &model.generation.save_area,
            needs_default_size: AtomicBool::new(false),
        };
        let programs = OnceCell::new();
        Box::leak(Box::new(Self {
            vm,
            model,
            record,
            names,
            save_areas,
            programs,
            grid_sync: OnceCell::new(),
        }))
    }

    /// Memory for the programs. No queue exists yet, so the CPU must be able to write to it.
    fn allocate_code(&self, size: u64) -> Result<Buffer> {
        if self.model.node.vram.large_bar {
            match Buffer::visible_vram(self.vm, size) {
                Ok(buffer) => return Ok(buffer),
                Err(error) => log::info!("keeping the runtime's kernels in host memory: {error}"),
            }
        }
        Ok(Buffer::gtt(self.vm, size, Caching::Cached)?)
    }

    /// Loads the programs, and installs the trap handler.
    fn load_programs(&self) -> Result<Programs> {
        let generation = self.model.generation;
        let mut object = CodeObject::parse(generation.programs)?;
        let (handler_offset, _) = object
            .symbol("coxa_trap_handler")
            .ok_or_else(|| Error::invalid_code("the trap handler is missing"))?;
        let code = self.allocate_code(object.size_with_prefetch())?;
        let load_address = code.address();
        let contents = object.contents_at(load_address).to_vec();
        // SAFETY: the buffer is new, mapped for the CPU, and at least as large as the contents.
        unsafe { write_through_bar(load_address, &contents) };

        let commands = generation.invalidate_code;
        let command_memory = GpuVisibleMemory::new(&[self.vm], PAGE)?;
        for (place, &word) in command_memory
            .slice::<AtomicU32>(0, commands.len())
            .iter()
            .zip(commands)
        {
            place.store(word, Relaxed);
        }
        let invalidate_code = packet::indirect_buffer(command_memory.address(), commands.len());

        let owner = Arc::new((code, command_memory));
        let programs = Programs::new(&object, load_address, invalidate_code, owner, self.names)?;
        // SAFETY: `programs` keeps the handler's code and is never dropped, and the record is
        // static.
        unsafe {
            self.vm
                .set_trap_handler(load_address + handler_offset, address_of(self.record))
        }?;
        Ok(programs)
    }
}

/// Copies `bytes`, and waits until they have arrived. Stores to VRAM are write-combined and posted,
/// and a read cannot pass them. ROCr loads small code objects so (`GpuAgent::PcieWcFlush`).
///
/// # Safety
///
/// The bytes at `address` must be the caller's to write.
unsafe fn write_through_bar(address: u64, bytes: &[u8]) {
    let Some(&last_byte) = bytes.last() else {
        return;
    };
    let start = address as *mut u8;
    // SAFETY: the caller's promise.
    unsafe {
        std::ptr::copy_nonoverlapping(bytes.as_ptr(), start, bytes.len());
        let last = start.add(bytes.len() - 1);
        std::arch::x86_64::_mm_sfence();
        last.write_volatile(last_byte);
        std::arch::x86_64::_mm_mfence();
        last.read_volatile();
    }
}

impl Driver for GpuDriver {
    fn programs(&self) -> Result<&Programs> {
        self.programs.get_or_try_init(|| self.load_programs())
    }

    fn create_compute_queue(&self, class: &QueueClass) -> Result<Box<dyn ComputeQueue>> {
        // The trap handler must be in place before any wave runs.
        self.programs()?;
        Ok(Box::new(KfdComputeQueue::create(
            self.vm,
            self.model,
            &self.save_areas,
            self.record,
            class,
        )?))
    }

    fn create_copy_queue(&self) -> Result<Box<dyn CopyQueue>> {
        Ok(Box::new(KfdCopyQueue::create(
            self.vm,
            &self.model.generation.sdma,
        )?))
    }

    fn grid_sync_address(&self) -> Result<u64> {
        Ok(self
            .grid_sync
            .get_or_try_init(|| Buffer::private_vram(self.vm, PAGE))?
            .address())
    }
}
