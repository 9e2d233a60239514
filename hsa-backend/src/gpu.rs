//! What each GPU has once. Every part is made at its first use.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use device_rocm::topology::Node;
use device_rocm::{Buffer, PAGE, Vm, Xnack};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use crate::aql::{AqlQueue, Ring};
use crate::code::{Module, TargetId};
use crate::generation::{Generation, processor_name};
use crate::hostcall::Hostcall;
use crate::programs::Programs;
use crate::queue_pool::QueuePool;
use crate::reclaim::Reclaimer;
use crate::sdma::SdmaPool;
use crate::{Channel, Extent, Region, Result, System};

/// The bookkeeping of the device library's `malloc`. All zeros means that it has no slabs yet.
const HEAP_STATE_SIZE: u64 = 128 << 10;

/// A supported GPU, described without opening it.
#[derive(Clone)]
pub struct GpuModel {
    /// The kernel's description.
    pub node: Node,
    /// Its family.
    pub generation: &'static Generation,
    /// The target version whose code it runs: its own, unless the user says otherwise.
    pub version: u32,
    /// The same as a target id.
    pub target: TargetId,
}

impl GpuModel {
    /// `None` if the GPU is of no known generation. `xnack` asks for retried page faults.
    pub fn new(node: Node, xnack: Xnack) -> Option<Self> {
        let version = node.target_version;
        Self::with_override(version, node, xnack)
    }

    /// A GPU that runs the code of target `version`. It is driven as that target only if its own
    /// generation is unknown.
    pub fn with_override(version: u32, node: Node, xnack: Xnack) -> Option<Self> {
        let generation = Generation::of(node.target_version).or(Generation::of(version))?;
        let target = TargetId {
            processor: processor_name(version),
            sramecc: generation.has_features.then(|| node.sram_ecc()),
            xnack: generation.has_features.then(|| xnack == Xnack::On && node.has_svm()),
        };
        Some(Self { node, generation, version, target })
    }

    /// Whether it can run a grid whose workgroups wait for each other.
    pub fn runs_cooperative_grids(&self) -> bool {
        !self.generation.grid_sync_uses_gws || self.node.gws_count > 0
    }
}

/// A GPU in use.
pub struct Gpu {
    system: &'static System,
    index: usize,
    model: GpuModel,
    pub(crate) queues: QueuePool,
    pub(crate) reclaimer: Reclaimer,
    pub(crate) sdma: SdmaPool,
    /// Whether the kernel has refused its generation's save area, and taken a smaller one.
    pub(crate) has_small_save_area: AtomicBool,
    programs: OnceCell<Programs>,
    hostcall: OnceCell<Option<Arc<Hostcall>>>,
    heap_state: OnceCell<Buffer>,
    grid_sync: OnceCell<Buffer>,
    modules: Mutex<Vec<Weak<Module>>>,
}

impl Gpu {
    pub(crate) fn new(system: &'static System, index: usize, model: GpuModel) -> Self {
        Self {
            system,
            index,
            model,
            queues: QueuePool::default(),
            reclaimer: Reclaimer::default(),
            sdma: SdmaPool::default(),
            has_small_save_area: AtomicBool::new(false),
            programs: OnceCell::new(),
            hostcall: OnceCell::new(),
            heap_state: OnceCell::new(),
            grid_sync: OnceCell::new(),
            modules: Mutex::default(),
        }
    }

    /// The system that it is part of.
    #[inline]
    pub fn system(&self) -> &'static System {
        self.system
    }

    /// Its position in the system.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its description.
    #[inline]
    pub fn model(&self) -> &GpuModel {
        &self.model
    }

    /// The kernel's description of it.
    #[inline]
    pub fn node(&self) -> &Node {
        &self.model.node
    }

    /// The process's address space on it.
    #[inline]
    pub fn vm(&self) -> &'static Vm {
        self.system.vms[self.index]
    }

    /// A channel for a stream.
    pub fn channel(&'static self, class: crate::QueueClass) -> Channel {
        Channel::new(self, class)
    }

    /// A channel for the runtime's own work, which a thread waits for at once.
    pub fn internal_channel(&'static self) -> Channel {
        Channel::urgent(self)
    }

    #[inline]
    pub(crate) fn programs(&'static self) -> Result<&'static Programs> {
        self.programs.get_or_try_init(|| Programs::install(self))
    }

    /// The address of the buffer through which kernels call the host, or 0 if they cannot.
    pub(crate) fn hostcall_buffer(&'static self) -> Result<u64> {
        let hostcall = self.hostcall.get_or_try_init(|| {
            if self.node().host_atomics {
                return Hostcall::start(self).map(Some);
            }
            (self.system.options.on_notice)(&format!(
                "GPU {} has no PCIe atomics: a kernel that calls printf, assert or malloc will fault",
                self.index
            ));
            Ok(None)
        })?;
        Ok(hostcall.as_ref().map_or(0, |hostcall| hostcall.address()))
    }

    pub(crate) fn heap_state(&'static self) -> Result<u64> {
        let state = self.heap_state.get_or_try_init(|| {
            let state = Buffer::private_vram(self.vm(), HEAP_STATE_SIZE)?;
            let mut channel = Channel::urgent(self);
            // SAFETY: the destination is `state`.
            unsafe { channel.fill(Region::linear(state.address()), Extent::linear(HEAP_STATE_SIZE), 0) }?;
            channel.finish("the device heap to be cleared").map(|()| state)
        })?;
        Ok(state.address())
    }

    /// Where the running cooperative grid has its `mg_info`. Every workgroup counts itself there and polls
    /// it, which in host memory would cross PCIe and need its atomics.
    pub(crate) fn grid_sync(&self) -> Result<u64> {
        Ok(self.grid_sync.get_or_try_init(|| Buffer::private_vram(self.vm(), PAGE))?.address())
    }

    pub(crate) fn failed_assertion(&self) -> Option<String> {
        self.hostcall.get()?.as_ref()?.failed_assertion()
    }

    pub(crate) fn remember(&self, module: &Arc<Module>) {
        let mut modules = self.modules.lock();
        modules.retain(|module| module.strong_count() > 0);
        modules.push(Arc::downgrade(module));
    }

    /// The demangled name of the kernel with this descriptor.
    pub(crate) fn kernel_name(&self, descriptor: u64) -> String {
        let modules: Vec<_> = self.modules.lock().iter().filter_map(Weak::upgrade).collect();
        let name = modules.iter().find_map(|module| module.kernel_at(descriptor));
        name.unwrap_or_else(|| format!("an unloaded kernel at {descriptor:#x}"))
    }

    /// The kernels that its queues are at, as a phrase.
    pub fn kernels_in_flight(&self) -> String {
        let mut names: Vec<_> =
            self.queues.all().iter().flat_map(|queue| queue.kernels_in_flight()).collect();
        names.dedup();
        if names.is_empty() { "a copy".into() } else { names.join(" or ") }
    }

    /// Whether it has ever been given work.
    pub fn has_queues(&self) -> bool {
        !self.queues.all().is_empty()
    }

    /// Frees the scratch memory of idle queues.
    pub fn trim(&self) {
        for mut ring in self.queues.all().into_iter().filter_map(AqlQueue::lock) {
            ring.release_scratch();
        }
    }

    /// The bytes that [`trim`](Self::trim) would free.
    pub fn idle_scratch_bytes(&self) -> u64 {
        let rings = self.queues.all().into_iter().filter_map(AqlQueue::lock);
        rings.filter(Ring::is_idle).map(|ring| ring.scratch_bytes()).sum()
    }

    /// Destroys its idle queues, but for one.
    pub fn destroy_idle_queues(&self) {
        self.queues.destroy_idle();
    }
}
