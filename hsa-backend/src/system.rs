//! What a process has once: its GPUs, the event that wakes it, and its pools of host memory.

use std::sync::OnceLock;
use std::time::Duration;

use device_rocm::topology::Node;
use device_rocm::{Buffer, Caching, Event, EventKind, Kfd, MappedPages, Placement, ResetDetector, Vm};
use parking_lot::Mutex;

use crate::health::{Health, TrapRecord};
use crate::signal::AmdSignal;
use crate::staging::StagingPool;
use crate::wait::Sleepers;
use crate::{Gpu, GpuModel, Result};

/// The user's choices.
#[derive(Clone, Copy)]
pub struct Options {
    /// The hardware queues of one priority that a GPU may have before channels share them, if the user
    /// has said.
    pub max_queues: Option<usize>,
    /// Whether copies may use the copy engines.
    pub use_sdma: bool,
    /// How long a wait goes without progress before it says so.
    pub stall_notice: Option<Duration>,
    /// How long a wait goes without progress before it fails.
    pub wait_timeout: Option<Duration>,
    /// Tells the user that a wait has been stalled for so long, and on what.
    pub on_stall: fn(Duration, &str),
    /// Tells the user something that no call can return.
    pub on_notice: fn(&str),
}

/// The process's use of its GPUs. KFD cannot undo that, so it lasts until the process ends.
pub struct System {
    pub(crate) options: Options,
    pub(crate) vms: Vec<&'static Vm>,
    pub(crate) sleepers: Sleepers,
    pub(crate) health: Health,
    pub(crate) free_signals: Mutex<Vec<&'static AmdSignal>>,
    pub(crate) staging: StagingPool,
    gpus: OnceLock<Vec<Gpu>>,
}

impl System {
    /// Opens KFD and acquires `models`, of which there is at least one. Acquiring is cheap and lets
    /// host memory be mapped everywhere; queues and programs come with a GPU's first work.
    ///
    /// `nodes` are all the GPUs of the topology, hidden ones too.
    pub fn start(models: &[GpuModel], nodes: &[Node], options: Options) -> Result<&'static Self> {
        let witnesses =
            models.iter().map(|model| ResetDetector::new(&model.node)).collect::<device_rocm::Result<_>>()?;
        let kfd = Kfd::open()?;
        let vms = models
            .iter()
            .map(|model| Vm::acquire(kfd, &model.node))
            .collect::<device_rocm::Result<Vec<_>>>()?;
        vms.iter().try_for_each(|vm| vm.set_memory_policy())?;
        let xnack = models.iter().any(|model| model.target.xnack == Some(true));
        kfd.set_xnack(if xnack { device_rocm::Xnack::On } else { device_rocm::Xnack::Off })?;
        if models.iter().all(|model| model.node.reports_queue_errors())
            && let Err(error) = Vm::enable_queue_errors(kfd, nodes)
        {
            log::info!("the kernel will not report errors in queues: {error}");
        }
        let event = Event::new(&vms, EventKind::Signal)?;
        let records = Buffer::gtt(vms[0], (vms.len() * size_of::<TrapRecord>()) as u64, Caching::Uncached)?;
        let health = Health::new(&vms, on_all(&vms, records)?, &event, witnesses)?;
        let system: &'static Self = Box::leak(Box::new(Self {
            options,
            vms,
            sleepers: Sleepers::new(event),
            health,
            free_signals: Mutex::default(),
            staging: StagingPool::default(),
            gpus: OnceLock::new(),
        }));
        system.gpus.get_or_init(|| {
            (0..).zip(models).map(|(index, model)| Gpu::new(system, index, model.clone())).collect()
        });
        Ok(system)
    }

    /// The GPUs, in the order given to [`start`](Self::start).
    #[inline]
    pub fn gpus(&self) -> &[Gpu] {
        self.gpus.get().map_or(&[], Vec::as_slice)
    }

    /// The connection to KFD.
    pub fn kfd(&self) -> &'static Kfd {
        self.vms[0].kfd()
    }

    /// GTT memory that every GPU maps.
    pub(crate) fn gtt(&self, size: u64, caching: Caching) -> Result<Buffer> {
        on_all(&self.vms, Buffer::gtt(self.vms[0], size, caching)?)
    }

    /// New process memory that every GPU maps, and that forked children share.
    pub fn host_memory(&self, size: u64, caching: Caching) -> Result<Buffer> {
        let place = Placement::near(self.vms.iter().map(|vm| vm.node()));
        on_all(&self.vms, Buffer::inheritable_host(self.vms[0], size, on_host(caching), place)?)
    }

    /// Maps whole pages of the caller's on every GPU.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::user_pages`].
    pub unsafe fn user_pages(&self, address: u64, size: u64, caching: Caching) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        on_all(&self.vms, unsafe { Buffer::user_pages(self.vms[0], address, size, on_host(caching)) }?)
    }

    /// A pending signal that nothing will complete yet.
    pub fn new_signal(&'static self) -> Result<crate::Signal> {
        crate::Signal::new(self)
    }

    /// A free staging buffer.
    pub fn take_staging(&'static self) -> Result<crate::Staging> {
        crate::Staging::take(self)
    }

    /// Whether so many staging buffers are waiting for a GPU that a further copy should wait instead.
    pub fn is_staging_scarce(&self) -> bool {
        crate::Staging::is_scarce(self)
    }

    /// Lets every GPU read pages that the CPU can only read.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::read_only_pages`].
    pub unsafe fn read_only_pages(&self, pages: &MappedPages, caching: Caching) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        on_all(&self.vms, unsafe { Buffer::read_only_pages(self.vms[0], pages, on_host(caching)) }?)
    }
}

/// Coherent host memory is uncached on older GPUs. gfx950 and gfx12 would cache it unless told not to.
fn on_host(caching: Caching) -> Caching {
    if caching == Caching::Coherent { Caching::Uncached } else { caching }
}

fn on_all(vms: &[&'static Vm], buffer: Buffer) -> Result<Buffer> {
    vms.iter().try_for_each(|vm| buffer.map_on(vm))?;
    Ok(buffer)
}
