//! `/dev/kfd`: a process's state, and the ioctls that set it up.

mod events;
mod interrupts;
mod memory;
mod queues;
mod svm;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use gpu_sim_abi::drm::{create, domain};
use gpu_sim_abi::kfd::{self as abi, ioctl};
use gpu_sim_engines::{Context, LDS_APERTURE, Lock, SCRATCH_APERTURE};
use gpu_sim_hub::protocol::{NewBuffer, Request};
use gpu_sim_hub::{Kind, Result};
use gpu_sim_machine::{Gpu, Rule};
use nix::errno::Errno;

use self::events::Events;
use crate::buffer::Buffer;
use crate::client::Client;
use crate::user::{self, Ioctl};
use crate::{ADDRESS_LIMIT, PAGE};

/// The top bits of an `mmap` offset say what it names, and the next 16 on which GPU.
const OFFSET_DOORBELLS: u64 = 3 << 62;
const OFFSET_EVENTS: u64 = 2 << 62;
const OFFSET_MMIO: u64 = 0;
const OFFSET_GPU_SHIFT: u32 = 46;

const DOORBELLS_SIZE: u64 = 2 * PAGE;
const EVENT_PAGE_SIZE: u64 = 8 * abi::limit::SIGNAL_EVENT_LIMIT as u64;

/// A KFD process.
pub(crate) struct Kfd {
    client: &'static Client,
    /// The kernel's own event page, and then each GPU's doorbells and MMIO page.
    pages: Arc<Buffer>,
    events: Events,
    state: Lock<State>,
    svm: Lock<svm::Ranges>,
    xnack: AtomicBool,
    runtime_enabled: AtomicBool,
    /// The context save area of the queue at each GPU and doorbell.
    save_areas: Lock<HashMap<(usize, u32), u64>>,
}

#[derive(Default)]
struct State {
    devices: Vec<Device>,
    allocations: HashMap<u64, memory::Allocation>,
    last_handle: u32,
    /// How many userptrs have been asked for.
    userptr_requests: u64,
    /// The handles of each buffer's allocations, by its id.
    handles_of_buffer: HashMap<u64, Vec<u64>>,
    /// The buffers that have lost the process's eviction fence while an import of theirs was
    /// mapped.
    unfenced: HashSet<u64>,
    event_page: Option<u64>,
    queues: BTreeMap<u32, queues::UserQueue>,
}

/// The process's state on one GPU.
struct Device {
    context: Arc<Context>,
    /// The render file whose VM it has acquired.
    file: Option<u64>,
    has_memory_policy: bool,
    /// Whether `kfd_bind_process_to_device` has run, which keeps the GPU from being suspended.
    is_bound: bool,
}

impl State {
    fn device(&mut self, gpu_id: u32) -> Result<&mut Device> {
        self.devices
            .iter_mut()
            .find(|device| device.context.gpu.id() == gpu_id)
            .ok_or(Errno::EINVAL)
    }

    /// The address space on a GPU, which is there only after `ACQUIRE_VM`.
    fn bound(&mut self, gpu_id: u32, otherwise: Errno) -> Result<Arc<Context>> {
        let device = self.device(gpu_id)?;
        device.file.ok_or(otherwise)?;
        device.is_bound = true;
        Ok(device.context.clone())
    }
}

impl Kfd {
    pub fn new(client: &'static Client) -> Result<&'static Self> {
        let machine = &client.link.machine;
        let size = EVENT_PAGE_SIZE + machine.gpus.len() as u64 * (DOORBELLS_SIZE + PAGE);
        let pages = NewBuffer {
            gpu: 0,
            size,
            alignment: PAGE,
            domains: domain::CPU,
            flags: create::UNCACHED,
        };
        let kfd: &'static Self = Box::leak(Box::new(Self {
            client,
            pages: Buffer::obtain(client, &Request::Allocate(pages))?,
            events: Events::default(),
            state: Lock::default(),
            svm: Lock::default(),
            xnack: AtomicBool::new(false),
            runtime_enabled: AtomicBool::new(false),
            save_areas: Lock::default(),
        }));
        kfd.state.lock().devices = machine
            .usable_gpus()
            .map(|gpu| kfd.new_device(gpu))
            .collect();
        client
            .engines
            .on_reset(|gpu| kfd.gpu_was_reset(&machine.gpus[gpu]));
        Ok(kfd)
    }

    fn new_device(&'static self, gpu: &'static Gpu) -> Device {
        // SAFETY: the word is aligned, and `pages` stays mapped for ever.
        let hdp_register = unsafe {
            AtomicU32::from_ptr((self.pages.host() + mmio_position(gpu) as usize) as *mut u32)
        };
        let context = self
            .client
            .engines
            .new_context(gpu, Some(hdp_register), |cause| self.interrupt(gpu, cause));
        Device {
            context: Arc::new(context),
            file: None,
            has_memory_policy: false,
            is_bound: false,
        }
    }

    fn doorbell(&'static self, gpu: &Gpu, id: u32) -> &'static AtomicU64 {
        let position = doorbells_position(gpu) + 8 * u64::from(id) % DOORBELLS_SIZE;
        // SAFETY: the word is aligned, and `pages` stays mapped for ever.
        unsafe { AtomicU64::from_ptr((self.pages.host() + position as usize) as *mut u64) }
    }

    /// The buffer and the position in it that an `mmap` of `/dev/kfd` names.
    pub fn pages_at(&self, offset: u64, length: u64) -> Result<(Arc<Buffer>, u64)> {
        let gpu = || {
            self.state
                .lock()
                .device((offset >> OFFSET_GPU_SHIFT) as u32 & 0xffff)
                .map(|device| device.context.gpu)
        };
        let position = match offset & OFFSET_DOORBELLS {
            OFFSET_DOORBELLS if length == DOORBELLS_SIZE => {
                doorbells_position(gpu().map_err(|_| Errno::ENODEV)?)
            }
            OFFSET_MMIO if length == PAGE => mmio_position(gpu().map_err(|_| Errno::ENODEV)?),
            OFFSET_EVENTS if length <= EVENT_PAGE_SIZE => self
                .events
                .map_kernel_page(self.pages.host(), length)
                .map(|()| 0)?,
            _ => {
                return Err(self.client.refuse(
                    Errno::EINVAL,
                    format_args!("/dev/kfd has no {length} bytes at {offset:#x}"),
                ));
            }
        };
        Ok((self.pages.clone(), position))
    }

    /// The address space that a render file has given to KFD.
    pub fn context_of(&self, file: u64) -> Option<Arc<Context>> {
        self.state
            .lock()
            .devices
            .iter()
            .find(|device| device.file == Some(file))
            .map(|device| device.context.clone())
    }

    /// `has_gem_mappings` tells whether GEM_VA has mapped anything on a render file.
    pub fn ioctl(&'static self, call: Ioctl, has_gem_mappings: &dyn Fn(u64) -> bool) -> Result<()> {
        let client = self.client;
        match call.number() {
            ioctl::GET_VERSION => call.with(|version| {
                *version = abi::Version {
                    major_version: 1,
                    minor_version: client.link.machine.kernel.kfd_minor(),
                };
                Ok(())
            }),
            ioctl::GET_PROCESS_APERTURES_NEW => call.with(|args| self.get_apertures(args)),
            ioctl::ACQUIRE_VM => call.with(|args| self.acquire_vm(args, has_gem_mappings)),
            ioctl::SET_MEMORY_POLICY => call.with(|args| self.set_memory_policy(args)),
            ioctl::GET_CLOCK_COUNTERS => call.with(|args| self.get_clock_counters(args)),
            ioctl::SET_TRAP_HANDLER => call.with(|args: &mut abi::TrapHandler| {
                self.state
                    .lock()
                    .bound(args.gpu_id, Errno::ESRCH)?
                    .set_trap_handler(args.tba_addr, args.tma_addr);
                Ok(())
            }),
            // From gfx9 on, waves take their scratch address from the queue.
            ioctl::SET_SCRATCH_BACKING_VA => call.with(|args: &mut abi::ScratchBacking| {
                self.state
                    .lock()
                    .bound(args.gpu_id, Errno::ENODEV)
                    .map(drop)
            }),
            ioctl::GET_TILE_CONFIG => call.with(|args: &mut abi::TileConfig| {
                self.state.lock().device(args.gpu_id)?;
                (args.num_tile_configs, args.num_macro_tile_configs) = (0, 0);
                args.gb_addr_config = crate::GB_ADDR_CONFIG;
                Ok(())
            }),
            ioctl::SET_XNACK_MODE => call.with(|args| self.set_xnack_mode(args)),
            ioctl::RUNTIME_ENABLE if client.is_6_12() => {
                call.with(|args| self.runtime_enable(args))
            }
            ioctl::SVM => call.with(|args| self.svm(args, call.argument)),

            ioctl::AVAILABLE_MEMORY => call.with(|args| self.available_memory(args)),
            ioctl::ALLOC_MEMORY_OF_GPU => call.with(|args| self.allocate(args)),
            ioctl::FREE_MEMORY_OF_GPU => call.with(|args| self.free(args)),
            ioctl::MAP_MEMORY_TO_GPU => call.with(|args| self.map(args)),
            ioctl::UNMAP_MEMORY_FROM_GPU => call.with(|args| self.unmap(args)),
            ioctl::GET_DMABUF_INFO => call.with(|args| self.dma_buf_info(args)),
            ioctl::IMPORT_DMABUF => call.with(|args| self.import(args)),
            ioctl::EXPORT_DMABUF if client.is_6_12() => call.with(|args| self.export(args)),

            ioctl::CREATE_QUEUE => call.with(|args| self.create_queue(args)),
            ioctl::DESTROY_QUEUE => call.with(|args| self.destroy_queue(args)),
            ioctl::UPDATE_QUEUE => call.with(|args| self.update_queue(args)),
            ioctl::SET_CU_MASK => call.with(|args| self.set_cu_mask(args)),
            ioctl::ALLOC_QUEUE_GWS => call.with(|args| self.allocate_gws(args)),

            ioctl::CREATE_EVENT => call.with(|args| self.create_event(args)),
            ioctl::DESTROY_EVENT => {
                call.with(|args: &mut abi::EventId| self.events.destroy(args.event_id))
            }
            ioctl::SET_EVENT => call.with(|args: &mut abi::EventId| self.events.set(args.event_id)),
            ioctl::RESET_EVENT => {
                call.with(|args: &mut abi::EventId| self.events.reset(args.event_id))
            }
            ioctl::WAIT_EVENTS => call.with(|args| self.events.wait(client, args)),

            number => {
                let kernel = client.link.machine.kernel;
                Err(client.refuse(
                    Errno::ENOTTY,
                    format_args!("KFD ioctl {number:#04x} is not modelled for Linux {kernel}"),
                ))
            }
        }
    }

    fn get_apertures(&self, args: &mut abi::GetApertures) -> Result<()> {
        let machine = &self.client.link.machine;
        if args.num_of_nodes as usize > machine.gpus.len() + 1 {
            return Err(Errno::EINVAL);
        }
        let apertures = machine.usable_gpus().map(|gpu| abi::Apertures {
            lds_base: LDS_APERTURE,
            lds_limit: LDS_APERTURE | 0xffff_ffff,
            scratch_base: SCRATCH_APERTURE,
            scratch_limit: SCRATCH_APERTURE | 0xffff_ffff,
            gpuvm_base: self.lowest_address(),
            gpuvm_limit: ADDRESS_LIMIT - 1,
            gpu_id: gpu.id(),
            _pad: 0,
        });
        let mut apertures: Vec<_> = apertures.collect();
        if args.num_of_nodes != 0 {
            apertures.truncate(args.num_of_nodes as usize);
            user::write_all(args.kfd_process_device_apertures_ptr, &apertures)?;
        }
        args.num_of_nodes = apertures.len() as u32;
        Ok(())
    }

    fn lowest_address(&self) -> u64 {
        if self.client.is_6_12() {
            64 << 10
        } else {
            16 << 10
        }
    }

    fn acquire_vm(
        &self,
        args: &mut abi::AcquireVm,
        has_gem_mappings: &dyn Fn(u64) -> bool,
    ) -> Result<()> {
        let token = self
            .client
            .token(args.drm_fd as i32)
            .map_err(|_| Errno::EINVAL)?;
        let mut state = self.state.lock();
        let device = state.device(args.gpu_id)?;
        match device.file {
            Some(file) if file == token.id => return Ok(()),
            Some(_) => return Err(Errno::EBUSY),
            None if token.kind != Kind::Render(device.context.gpu.index) => {
                return Err(Errno::EINVAL);
            }
            None if !self.client.is_6_12() && has_gem_mappings(token.id) => {
                return Err(Errno::EINVAL);
            }
            None => {}
        }
        self.client.engines.start().map_err(|_| Errno::ENOMEM)?;
        self.client.link.call::<()>(&Request::Acquire(token.id))?;
        device.file = Some(token.id);
        Ok(())
    }

    fn set_memory_policy(&self, args: &mut abi::MemoryPolicy) -> Result<()> {
        if args.default_policy > 1 || args.alternate_policy > 1 {
            return Err(Errno::EINVAL);
        }
        let mut state = self.state.lock();
        state.bound(args.gpu_id, Errno::ESRCH)?;
        state.device(args.gpu_id)?.has_memory_policy = true;
        Ok(())
    }

    fn get_clock_counters(&self, args: &mut abi::ClockCounters) -> Result<()> {
        use nix::time::{ClockId, clock_gettime};
        let read = |clock| clock_gettime(clock).map(|time| Duration::from(time).as_nanos() as u64);
        let gpu = self
            .client
            .link
            .machine
            .usable_gpus()
            .find(|gpu| gpu.id() == args.gpu_id);
        args.gpu_clock_counter = gpu.map_or(0, Context::clock);
        args.cpu_clock_counter = read(ClockId::CLOCK_MONOTONIC_RAW)?;
        args.system_clock_counter = read(ClockId::CLOCK_BOOTTIME)?;
        args.system_clock_freq = 1_000_000_000;
        Ok(())
    }

    fn runtime_enable(&self, args: &mut abi::RuntimeEnable) -> Result<()> {
        let (enable, state) = (args.mode_mask & 1 != 0, self.state.lock());
        if enable && self.runtime_enabled.load(Ordering::Relaxed) {
            return Err(Errno::EBUSY);
        }
        if enable && !state.queues.is_empty() {
            return Err(Errno::EEXIST);
        }
        // The kernel sends a command to the MES firmware of every GPU that the process may use.
        let may_sleep =
            |device: &&Device| device.context.gpu.chip.generation() >= 11 && !device.is_bound;
        if enable && let Some(device) = state.devices.iter().find(may_sleep) {
            let gpu = device.context.gpu;
            let message = format_args!(
                "RUNTIME_ENABLE waits for GPU {} (id {:#x}), which is not bound and may be suspended",
                gpu.index,
                gpu.id()
            );
            self.client.monitor.report(Rule::SleepingGpu, message);
        }
        self.runtime_enabled.store(enable, Ordering::Relaxed);
        Ok(())
    }

    fn create_event(&self, args: &mut abi::CreateEvent) -> Result<()> {
        if args.event_page_offset != 0 {
            let mut state = self.state.lock();
            let buffer = state
                .allocations
                .get(&args.event_page_offset)
                .and_then(memory::Allocation::buffer);
            let buffer = buffer.filter(|buffer| buffer.info.spec.size >= EVENT_PAGE_SIZE);
            let buffer = buffer.ok_or_else(|| {
                self.client
                    .refuse(Errno::EINVAL, "the event page must be 32 KiB of GTT")
            })?;
            self.events.set_page(buffer.host())?;
            state.event_page = Some(args.event_page_offset);
        }
        self.events.create(args, self.pages.host())
    }
}

fn doorbells_position(gpu: &Gpu) -> u64 {
    EVENT_PAGE_SIZE + gpu.index as u64 * (DOORBELLS_SIZE + PAGE)
}

fn mmio_position(gpu: &Gpu) -> u64 {
    doorbells_position(gpu) + DOORBELLS_SIZE
}

fn gpu_offset(gpu: &Gpu) -> u64 {
    u64::from(gpu.id()) << OFFSET_GPU_SHIFT
}
