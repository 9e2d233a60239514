//! A system whose kernel is a few counters.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use device_rocm::Xnack;
use device_rocm::topology::Node;
use parking_lot::{Condvar, Mutex};

use super::fake_queues::{FakeCompute, FakeCopy, Retired};
use crate::abi::packet;
use crate::abi::signal::Mailbox;
use crate::channel::StagingPool;
use crate::code::CodeObject;
use crate::error::Result;
use crate::failure::Failure;
use crate::launch::{GpuAddresses, Kernel, KernelNames, Programs, StoredArguments};
use crate::memory::{GpuVisibleMemory, address_of};
use crate::options::Options;
use crate::queue::driver::{ArgumentMemory, ComputeQueue, CopyQueue, Driver};
use crate::queue::{Engines, QueueClass};
use crate::signal::SignalPool;
use crate::system::System;
use crate::target::GpuModel;
use crate::wait::{Interrupts, Waiter};

// Made-up addresses on the GPU. Nothing touches them.
const CODE_ADDRESS: u64 = 1 << 41;
const GRID_SYNC_ADDRESS: u64 = 1 << 42;

/// A [`System`], and the means to play its GPUs. Any thread may use it. Its memory is never freed.
#[derive(Clone, Copy)]
pub struct FakeSystem {
    system: &'static System,
    hardware: &'static Hardware,
}

/// The queues of all the GPUs, and their interrupt.
#[derive(Default)]
struct Hardware {
    /// In the order in which they were made. This lock also keeps two threads from running one
    /// queue.
    compute_queues: Mutex<Vec<Weak<FakeCompute>>>,
    copy_queues: Mutex<Vec<Arc<FakeCopy>>>,
    clock: AtomicU64,
    mailbox: AtomicU64,
    is_interrupted: Mutex<bool>,
    interrupted: Condvar,
}

struct FakeDriver {
    hardware: &'static Hardware,
    model: &'static GpuModel,
    programs: Programs,
}

impl FakeSystem {
    /// A system with that many MI100s.
    pub fn new(gpu_count: usize) -> Self {
        Self::with_options(gpu_count, Options::default())
    }

    /// Like [`new`](Self::new), with the user's settings.
    pub fn with_options(gpu_count: usize, options: Options) -> Self {
        Self::with_nodes(vec![Self::mi100(); gpu_count], options)
    }

    /// The description of an MI100, to be changed at will.
    pub fn mi100() -> Node {
        let mut node = Node::default();
        node.target_version = 90008;
        node.compute_units = 120;
        node.simds_per_cu = 4;
        node.xccs = 1;
        node.shader_engines = 8;
        node.waves_per_simd = 10;
        node.scratch_slots_per_cu = 32;
        node.wave_size = 64;
        node.lds_size = 64 << 10;
        node.gws_count = 64;
        node.compute_queues = 24;
        node.sdma_engines = 2;
        node.vram.size = 32 << 30;
        node.vram.large_bar = true;
        node
    }

    /// A system with these GPUs.
    pub fn with_nodes(nodes: Vec<Node>, options: Options) -> Self {
        let hardware: &'static Hardware = Box::leak(Box::default());
        let mailbox = Mailbox {
            address: address_of(&hardware.mailbox),
            event_id: 1,
        };
        let signals = Box::leak(Box::new(SignalPool::new(
            Box::new(GpuVisibleMemory::without_gpu),
            mailbox,
        )));
        let mut gpus = Vec::new();
        for (index, node) in nodes.into_iter().enumerate() {
            let model = Box::leak(Box::new(
                GpuModel::new(node, Xnack::Off).expect("the GPU is supported"),
            ));
            let names: &'static KernelNames = Box::leak(Box::default());
            let invalidate_code = packet::indirect_buffer(CODE_ADDRESS, 1);
            let programs = Programs::new(
                &own_programs(model),
                CODE_ADDRESS,
                invalidate_code,
                Arc::new(()),
                names,
            );
            let programs = programs.expect("the runtime's own programs are whole");
            let driver = Box::leak(Box::new(FakeDriver {
                hardware,
                model,
                programs,
            }));
            let engines = Engines::new(index, model, driver, signals, names, &options);
            // A test should find its queues as it left them.
            engines.compute.stop_sweeping();
            gpus.push((engines, &*Box::leak(Box::default())));
        }
        let waiter = Waiter::new(Box::new(hardware), options);
        let staging = StagingPool::new(Box::new(GpuVisibleMemory::without_gpu));
        Self {
            system: System::from_parts(waiter, signals, staging, &[], gpus),
            hardware,
        }
    }

    /// The system.
    pub fn system(&self) -> &'static System {
        self.system
    }

    /// A kernel to launch. It is the runtime's `coxa_fill`, and takes 48 bytes of arguments.
    pub fn kernel(&self) -> Kernel {
        let object = own_programs(self.system.gpus()[0].model());
        let info = object
            .kernel("coxa_fill")
            .expect("the runtime's own programs are whole");
        Kernel::new(
            info,
            CODE_ADDRESS,
            &GpuAddresses::default(),
            Arc::default(),
            Arc::new(()),
        )
    }

    /// Retires one packet, of the oldest queue that has one ready. Compute queues come first.
    pub fn step(&self) -> Option<Retired> {
        let made = self.hardware.compute_queues.lock().len();
        (0..made)
            .find_map(|queue| self.step_queue(queue))
            .or_else(|| self.step_copy())
    }

    /// Retires one copy of a copy engine, if one is ready.
    pub fn step_copy(&self) -> Option<Retired> {
        let queues = self.hardware.copy_queues.lock();
        queues
            .iter()
            .find_map(|queue| queue.step(|| self.interrupt()))
    }

    /// Retires the next packet of one compute queue, if it is ready. Queues are numbered as they
    /// are made.
    pub fn step_queue(&self, queue: usize) -> Option<Retired> {
        let queues = self.hardware.compute_queues.lock();
        let timestamp = self.hardware.clock.fetch_add(1, Relaxed) + 1;
        queues[queue]
            .upgrade()?
            .step(timestamp, || self.interrupt())
    }

    /// Retires every packet that can be, and returns them in that order.
    pub fn run_all(&self) -> Vec<Retired> {
        std::iter::from_fn(|| self.step()).collect()
    }

    /// How many compute queues exist.
    pub fn compute_queues(&self) -> usize {
        self.hardware
            .compute_queues
            .lock()
            .iter()
            .filter(|queue| queue.strong_count() > 0)
            .count()
    }

    /// Ends the sleep of a waiting thread, or the next one, as a GPU's interrupt does.
    pub fn interrupt(&self) {
        *self.hardware.is_interrupted.lock() = true;
        self.hardware.interrupted.notify_one();
    }

    /// Whether an interrupt has come that no sleep has consumed. This consumes it.
    pub fn take_interrupt(&self) -> bool {
        std::mem::take(&mut self.hardware.is_interrupted.lock())
    }

    /// Makes every wait fail from now on.
    pub fn fail(&self, failure: Failure) {
        self.system.waiter.fail(failure);
    }
}

fn own_programs(model: &GpuModel) -> CodeObject {
    CodeObject::parse(model.generation.programs).expect("the runtime's own programs are sound")
}

impl Interrupts for &'static Hardware {
    fn sleep(&self, limit: Duration) -> Result<bool> {
        let mut is_interrupted = self.is_interrupted.lock();
        if !*is_interrupted {
            self.interrupted.wait_for(&mut is_interrupted, limit);
        }
        Ok(std::mem::take(&mut is_interrupted))
    }

    fn interrupt(&self) -> Result<()> {
        *self.is_interrupted.lock() = true;
        self.interrupted.notify_one();
        Ok(())
    }

    fn find_failure(&self) -> Result<Option<Failure>> {
        Ok(None)
    }
}

impl Driver for FakeDriver {
    fn programs(&self) -> Result<&Programs> {
        Ok(&self.programs)
    }

    fn create_compute_queue(&self, _: &QueueClass) -> Result<Box<dyn ComputeQueue>> {
        let place = if self.model.wants_arguments_in_vram() {
            ArgumentMemory::Vram
        } else {
            ArgumentMemory::Host
        };
        let queue = FakeCompute::new(place)?;
        self.hardware
            .compute_queues
            .lock()
            .push(Arc::downgrade(&queue));
        Ok(Box::new(queue))
    }

    fn create_copy_queue(&self) -> Result<Box<dyn CopyQueue>> {
        let queue = FakeCopy::new()?;
        self.hardware.copy_queues.lock().push(queue.clone());
        Ok(Box::new(queue))
    }

    fn store_arguments(&self, bytes: &[u8], _: u64) -> Result<StoredArguments> {
        let memory = GpuVisibleMemory::without_gpu(bytes.len() as u64)?;
        let address = memory.address();
        // SAFETY: the memory is new, and large enough.
        unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(StoredArguments {
            address,
            _owner: Arc::new(memory),
        })
    }

    fn grid_sync_address(&self) -> Result<u64> {
        Ok(GRID_SYNC_ADDRESS)
    }
}
