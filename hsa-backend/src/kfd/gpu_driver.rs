//! One real GPU's source of queues, and the runtime's own programs on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use device_rocm::{Buffer, PAGE, Vm};
use once_cell::sync::OnceCell;

use super::compute_queue::KfdComputeQueue;
use super::constants::{ArgumentStore, allocate_constants, write_through_bar};
use super::copy_queue::KfdCopyQueue;
use super::save_area::SaveAreas;
use crate::abi::packet;
use crate::abi::signal::Mailbox;
use crate::abi::trap::TrapRecord;
use crate::code::CodeObject;
use crate::error::{Error, Result};
use crate::launch::{KernelNames, Programs, StoredArguments};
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
    arguments: ArgumentStore,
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
            arguments: ArgumentStore::default(),
        }))
    }

    /// Loads the programs, and installs the trap handler.
    fn load_programs(&self) -> Result<Programs> {
        let generation = self.model.generation;
        let mut object = CodeObject::parse(generation.programs)?;
        let (handler_offset, _) = object
            .symbol("coxa_trap_handler")
            .ok_or_else(|| Error::invalid_code("the trap handler is missing"))?;
        let code = allocate_constants(self.vm, object.size_with_prefetch())?;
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

    fn store_arguments(&self, bytes: &[u8], alignment: u64) -> Result<StoredArguments> {
        self.arguments.store(self.vm, bytes, alignment)
    }

    fn grid_sync_address(&self) -> Result<u64> {
        Ok(self
            .grid_sync
            .get_or_try_init(|| Buffer::private_vram(self.vm, PAGE))?
            .address())
    }
}
