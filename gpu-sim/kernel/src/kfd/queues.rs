//! User-mode queues. Linux 6.12's rules for their buffers hold under every release.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpu_sim_abi::kfd::{self as abi, limit, queue_type};
use gpu_sim_engines::{
    AqlQueue, Context, Control, Mapping, Place, QueueBuffer, QueueHandle, QueueMemory, SdmaQueue,
};
use gpu_sim_hub::protocol::Request;
use gpu_sim_hub::{Counter, Result};
use gpu_sim_machine::{Gpu, Rule};
use nix::errno::Errno;

use super::{Kfd, OFFSET_DOORBELLS, State, gpu_offset};
use crate::{PAGE, user};

const EOP_SIZE: u64 = PAGE;
/// SDMA queues have fixed doorbells in a range of their own.
const FIRST_SDMA_DOORBELL: u32 = 0x100;
const KERNEL_ENOTSUPP: Errno = Errno::EOPNOTSUPP;

pub(super) struct UserQueue {
    control: Arc<Control>,
    _running: QueueHandle,
    /// The ring's address and size.
    ring: (u64, u32),
    /// The start of each mapping that it needs.
    buffers: Vec<u64>,
    sdma_engine: Option<u32>,
    has_gws: bool,
}

impl UserQueue {
    fn gpu(&self) -> usize {
        self.control.context.gpu.index
    }

    pub fn uses(&self, gpu: usize, address: u64) -> bool {
        self.gpu() == gpu && self.buffers.contains(&address)
    }
}

impl State {
    fn queues_on(&self, gpu: usize) -> impl Iterator<Item = &UserQueue> {
        self.queues.values().filter(move |queue| queue.gpu() == gpu)
    }
}

/// Checks what CREATE_QUEUE and UPDATE_QUEUE have in common, and returns the ring's size.
fn check_properties(percentage: u32, priority: u32, ring_size: u32) -> Result<u32> {
    let valid = percentage & 0xff <= limit::MAX_QUEUE_PERCENTAGE
        && priority <= limit::MAX_QUEUE_PRIORITY
        && (ring_size == 0 || ring_size.is_power_of_two());
    if valid {
        Ok(ring_size.max(limit::MIN_QUEUE_RING_SIZE))
    } else {
        Err(Errno::EINVAL)
    }
}

impl Kfd {
    pub(super) fn create_queue(&'static self, args: &mut abi::CreateQueue) -> Result<()> {
        let client = self.client;
        args.ring_size =
            check_properties(args.queue_percentage, args.queue_priority, args.ring_size)?;
        let mut state = self.state.lock();
        let context = state.bound(args.gpu_id, Errno::ESRCH)?;
        let gpu = context.gpu;
        let sdma_engines = self.sdma_engines(args, gpu)?;
        if !state.device(args.gpu_id)?.has_memory_policy {
            let message = format_args!(
                "CREATE_QUEUE of the ring at {:#x} comes before SET_MEMORY_POLICY",
                args.ring_base_address
            );
            client.monitor.report(
                Rule::MemoryPolicy,
                format_args!("{message} on GPU {}", gpu.index),
            );
        }
        let ring = self.own_mapping(
            &context,
            "ring",
            args.ring_base_address,
            args.ring_size.into(),
        )?;
        let pointer = |name, address: u64| match address % 8 {
            0 => Ok((self.own_mapping(&context, name, address, PAGE)?, address)),
            _ => Err(self.bad_buffer(format_args!("the {name} at {address:#x} is not aligned"))),
        };
        let read_pointer = pointer("read pointer", args.read_pointer_address)?;
        let write_pointer = pointer("write pointer", args.write_pointer_address)?;
        // From gfx11 on, the scheduler reads the write pointer through the GART.
        if gpu.chip.generation() >= 11 && write_pointer.0.place != Place::Gtt {
            let address = write_pointer.1;
            return Err(self.bad_buffer(format_args!(
                "the write pointer at {address:#x} is not in GTT"
            )));
        }
        let mut buffers = vec![ring.start, read_pointer.0.start, write_pointer.0.start];
        if ring.start != args.ring_base_address {
            return Err(self.bad_buffer(format_args!(
                "the ring at {:#x} does not start its mapping",
                args.ring_base_address
            )));
        }
        if sdma_engines.is_none() {
            buffers.extend(self.compute_buffers(args, &context)?);
        }
        if state.queues_on(gpu.index).count() >= gpu.chip.process_queues {
            return Err(Errno::ENOSPC);
        }

        let take = |(first, end)| {
            client
                .link
                .call(&Request::TakeSdmaQueue(gpu.index, first, end))
        };
        let sdma_engine = sdma_engines.map(take).transpose()?;
        let id = (0..)
            .find(|id| !state.queues.contains_key(id))
            .ok_or(Errno::ENOSPC)?;
        let mut doorbells = if sdma_engine.is_some() {
            FIRST_SDMA_DOORBELL..
        } else {
            0..
        };
        let is_free = |id: &u32| {
            state
                .queues_on(gpu.index)
                .all(|queue| queue.control.doorbell_id != *id)
        };
        let doorbell_id = doorbells.find(is_free).ok_or(Errno::ENOSPC)?;
        let doorbell = self.doorbell(gpu, doorbell_id);
        let memory = QueueMemory {
            ring: QueueBuffer::pinned(ring, args.ring_base_address),
            ring_size: args.ring_size.into(),
            read_pointer: QueueBuffer::pinned(read_pointer.0, read_pointer.1),
            write_pointer: QueueBuffer::pinned(write_pointer.0, write_pointer.1),
            doorbell,
        };
        let control = Control::new(context, id, doorbell_id);
        control
            .active
            .store(args.queue_percentage & 0xff != 0, Ordering::Release);
        let running = if let Some(engine) = sdma_engine {
            client.engines.add(
                control.clone(),
                SdmaQueue::new(control.clone(), memory).on_engine(engine),
            )
        } else {
            self.save_areas
                .lock()
                .insert((gpu.index, doorbell_id), args.ctx_save_restore_address);
            client
                .engines
                .add(control.clone(), AqlQueue::new(control.clone(), memory))
        };
        let ring = (args.ring_base_address, args.ring_size);
        state.queues.insert(
            id,
            UserQueue {
                control,
                _running: running,
                ring,
                buffers,
                sdma_engine,
                has_gws: false,
            },
        );
        client.monitor.count(Counter::Queues);
        let compute_queues = state
            .queues_on(gpu.index)
            .filter(|queue| queue.sdma_engine.is_none())
            .count();
        if sdma_engine.is_none() && compute_queues > gpu.chip.compute_queues as usize {
            client.monitor.count(Counter::Oversubscriptions);
        }
        (args.queue_id, args.doorbell_offset) = (
            id,
            OFFSET_DOORBELLS | gpu_offset(gpu) | (8 * u64::from(doorbell_id)),
        );
        Ok(())
    }

    /// The range of engines that an SDMA queue may be put on, or `None` for an AQL queue.
    fn sdma_engines(&self, args: &abi::CreateQueue, gpu: &Gpu) -> Result<Option<(u32, u32)>> {
        let chip = gpu.chip;
        let all = chip.sdma_engines + chip.xgmi_engines;
        match args.queue_type {
            queue_type::COMPUTE_AQL => Ok(None),
            queue_type::SDMA => Ok(Some((0, chip.sdma_engines))),
            queue_type::SDMA_XGMI => Ok(Some((chip.sdma_engines, all))),
            queue_type::SDMA_BY_ENG_ID if self.client.is_6_12() => (args.sdma_engine_id < all)
                .then(|| Some((args.sdma_engine_id, args.sdma_engine_id + 1)))
                .ok_or(Errno::EINVAL),
            queue_type::COMPUTE => {
                self.client.monitor.report(
                    Rule::Unsupported,
                    "CREATE_QUEUE: the simulator lacks PM4 user queues",
                );
                Err(KERNEL_ENOTSUPP)
            }
            _ => Err(KERNEL_ENOTSUPP),
        }
    }

    /// Checks the EOP buffer and the context save area, and returns their addresses.
    fn compute_buffers(&self, args: &abi::CreateQueue, context: &Context) -> Result<[u64; 2]> {
        let machine = &self.client.link.machine;
        let area = machine.demanded_save_area(context.gpu);
        let (eop, save) = (args.eop_buffer_address, args.ctx_save_restore_address);
        let chip = context.gpu.chip;
        if eop != 0 || chip.needs_eop_buffer {
            let size = args.eop_buffer_size;
            if size < EOP_SIZE {
                return Err(
                    self.bad_buffer(format_args!("the EOP buffer at {eop:#x} has {size} bytes"))
                );
            }
            self.own_mapping(
                context,
                "EOP buffer",
                eop,
                u64::from(size as u32).next_multiple_of(PAGE),
            )?;
        }
        // This kernel does not state its size, so a client can only try.
        if machine.is_early_6_12() && args.ctx_save_restore_size != area.size {
            let problem = format_args!("the save area must have exactly {:#x} bytes", area.size);
            return Err(self.client.refuse(Errno::EINVAL, problem));
        }
        if args.ctl_stack_size != area.control_stack || args.ctx_save_restore_size < area.size {
            return Err(self.bad_buffer(format_args!(
                "the save area at {save:#x} has {:#x} bytes with a control stack of {:#x}, and needs {:#x} with {:#x}",
                args.ctx_save_restore_size, args.ctl_stack_size, area.size, area.control_stack
            )));
        }
        let total = ((u64::from(args.ctx_save_restore_size) + u64::from(area.debug))
            * u64::from(chip.xccs))
        .next_multiple_of(PAGE);
        if !self
            .svm
            .lock()
            .covers(context.gpu, save..save.saturating_add(total))
        {
            self.own_mapping(context, "save area", save, total)?;
        }
        Ok([eop, save])
    }

    /// The mapping that starts in the page of `address` and has exactly `size` bytes.
    fn own_mapping(
        &self,
        context: &Context,
        name: &str,
        address: u64,
        size: u64,
    ) -> Result<Arc<Mapping>> {
        let mapping = context.space.find(address).filter(|mapping| {
            !self
                .svm
                .lock()
                .covers(context.gpu, mapping.start..mapping.end())
        });
        match mapping {
            Some(mapping) if mapping.start / PAGE == address / PAGE && (size < PAGE || mapping.len == size) => Ok(mapping),
            Some(mapping) => Err(self.bad_buffer(format_args!(
                "the {name} at {address:#x} needs a mapping of its own of {size:#x} bytes, and lies in one of {:#x} at {:#x}",
                mapping.len, mapping.start
            ))),
            None => Err(self.bad_buffer(format_args!("the {name} at {address:#x} is not mapped on GPU {}", context.gpu.index))),
        }
    }

    fn bad_buffer(&self, problem: std::fmt::Arguments<'_>) -> Errno {
        self.client
            .monitor
            .report(Rule::QueueBuffers, format_args!("CREATE_QUEUE: {problem}"));
        Errno::EINVAL
    }

    pub(super) fn destroy_queue(&self, args: &mut abi::DestroyQueue) -> Result<()> {
        let mut state = self.state.lock();
        let queue = state.queues.remove(&args.queue_id).ok_or(Errno::EINVAL)?;
        self.save_areas
            .lock()
            .remove(&(queue.gpu(), queue.control.doorbell_id));
        if let Some(engine) = queue.sdma_engine {
            self.client
                .link
                .post(&Request::ReturnSdmaQueue(queue.gpu(), engine));
        }
        Ok(())
    }

    pub(super) fn update_queue(&self, args: &mut abi::UpdateQueue) -> Result<()> {
        let ring = (
            args.ring_base_address,
            check_properties(args.queue_percentage, args.queue_priority, args.ring_size)?,
        );
        let state = self.state.lock();
        let queue = state.queues.get(&args.queue_id).ok_or(Errno::EFAULT)?;
        if ring.0 != 0 && ring != queue.ring {
            self.client.monitor.report(
                Rule::Unsupported,
                "UPDATE_QUEUE: the simulator cannot move a queue's ring",
            );
            return Err(Errno::EINVAL);
        }
        queue.control.active.store(
            ring.0 != 0 && args.queue_percentage & 0xff != 0,
            Ordering::Release,
        );
        queue.control.was_remapped.store(true, Ordering::Release);
        self.client.engines.kick();
        Ok(())
    }

    /// The mask is checked, and has no effect: which unit runs a wave cannot be observed here.
    pub(super) fn set_cu_mask(&self, args: &mut abi::SetCuMask) -> Result<()> {
        if args.num_cu_mask == 0 || !args.num_cu_mask.is_multiple_of(32) {
            return Err(Errno::EINVAL);
        }
        let mask: Vec<u32> = user::read_all(args.cu_mask_ptr, args.num_cu_mask.min(1024) / 32)?;
        let state = self.state.lock();
        let gpu = state
            .queues
            .get(&args.queue_id)
            .ok_or(Errno::EFAULT)?
            .control
            .context
            .gpu;
        // RDNA schedules onto pairs of compute units.
        let splits_a_pair = |word: &u32| (word ^ word >> 1) & 0x5555_5555 != 0;
        if self.client.is_6_12() && !gpu.chip.is_gfx9() && mask.iter().any(splits_a_pair) {
            return Err(self.client.refuse(
                Errno::EINVAL,
                "compute units must be enabled in adjacent pairs",
            ));
        }
        Ok(())
    }

    pub(super) fn allocate_gws(&self, args: &mut abi::AllocQueueGws) -> Result<()> {
        let mut state = self.state.lock();
        let (gpu, wanted) = (
            state.queues.get(&args.queue_id).ok_or(Errno::EINVAL)?.gpu(),
            args.num_gws != 0,
        );
        if self.client.link.machine.gpus[gpu].chip.gws == 0 {
            return Err(Errno::ENODEV);
        }
        if wanted && state.queues_on(gpu).any(|queue| queue.has_gws) {
            return Err(Errno::EBUSY);
        }
        let queue = state.queues.get_mut(&args.queue_id).ok_or(Errno::EINVAL)?;
        if wanted {
            queue.control.grant_gws();
        }
        (queue.has_gws, args.first_gws) = (wanted, 0);
        Ok(())
    }
}
