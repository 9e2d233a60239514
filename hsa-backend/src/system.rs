//! The two owners: [`System`], for what a process has once, and [`Gpu`], for what each GPU has
//! once.
//!
//! They point to each other, so they share this file. The mechanisms are in the layers below.

use std::sync::OnceLock;
use std::time::Duration;

use device_rocm::topology::Node;
use device_rocm::{Buffer, Caching, Kfd, MappedPages, Placement, ResetDetector, Vm, Xnack};
use once_cell::sync::OnceCell;

use crate::abi::signal::AmdSignal;
use crate::abi::trap::TrapRecord;
use crate::channel::{Channel, Staging, StagingPool};
use crate::error::{Error, Result};
use crate::failure::Failure;
use crate::hostcall::HostcallService;
use crate::kfd::{
    ClientQueue, ClientQueueSpec, GpuDriver, KfdEvents, KfdInterrupts, QueueAlarm, WatchedGpu,
};
use crate::launch::{Batch, KernelNames};
use crate::memory::{AllocateShared, Extent, GpuVisibleMemory, Region};
use crate::options::Options;
use crate::queue::{Engines, QueueClass};
use crate::signal::{Signal, SignalPool, Stall};
use crate::target::GpuModel;
use crate::wait::{WaitManner, WaitMode, Waiter};

/// The bookkeeping of the device library's `malloc`. All zeros means that it has no slabs yet.
const DEVICE_HEAP_BYTES: u64 = 128 << 10;

/// The process's use of its GPUs. KFD cannot undo that, so it lasts until the process ends.
pub struct System {
    pub(crate) waiter: Waiter,
    signals: &'static SignalPool,
    staging: StagingPool,
    /// Each GPU's address space. A system for tests has none.
    vms: &'static [&'static Vm],
    /// Each GPU's source of real queues. A system for tests has none.
    drivers: OnceLock<Vec<&'static GpuDriver>>,
    /// This is set as soon as the system has an address.
    gpus: OnceLock<Vec<Gpu>>,
}

impl System {
    /// Opens KFD and acquires `models`, of which there is at least one. Acquiring is cheap and lets
    /// host memory be mapped everywhere. Queues and programs come with a GPU's first work.
    ///
    /// `nodes` are all the GPUs of the topology, hidden ones too.
    pub fn start(models: &[GpuModel], nodes: &[Node], options: Options) -> Result<&'static Self> {
        // A reset stops the queues of every process that has KFD open, but tells only those that
        // have a reset event by then. The detectors cover the time in between.
        let mut detectors = Vec::new();
        for model in models {
            detectors.push(ResetDetector::new(&model.node)?);
        }
        let vms = acquire_gpus(models, nodes)?;
        let events = KfdEvents::new(&vms)?;
        let records = GpuVisibleMemory::new(&vms, (vms.len() * size_of::<TrapRecord>()) as u64)?;
        let mut was_reset = false;
        for detector in detectors {
            was_reset |= detector.saw_reset()?;
        }

        // Nothing fails from here on, so nothing is leaked in vain.
        let vms: &'static [&'static Vm] = vms.leak();
        let records: &'static [TrapRecord] = Box::leak(Box::new(records)).slice(0, vms.len());
        let allocate = || -> AllocateShared { Box::new(|size| GpuVisibleMemory::new(vms, size)) };
        let signals = Box::leak(Box::new(SignalPool::new(allocate(), events.mailbox())));
        let mut watched = Vec::new();
        let mut drivers = Vec::new();
        for (index, model) in models.iter().enumerate() {
            let model = Box::leak(Box::new(model.clone()));
            let names: &'static KernelNames = Box::leak(Box::default());
            let record = &records[index];
            let driver = GpuDriver::new(index, vms[index], model, record, events.mailbox(), names);
            let engines = Engines::new(index, model, driver, signals, names, &options);
            drivers.push(driver);
            watched.push(WatchedGpu {
                record,
                engines,
                hostcalls: Box::leak(Box::default()),
            });
        }
        let gpus = watched
            .iter()
            .map(|gpu| (gpu.engines, gpu.hostcalls))
            .collect();
        let waiter = Waiter::new(Box::new(KfdInterrupts::new(events, watched)), options);
        if was_reset {
            waiter.fail(Failure::Reset);
        }
        let system = Self::from_parts(waiter, signals, StagingPool::new(allocate()), vms, gpus);
        system.drivers.get_or_init(|| drivers);
        Ok(system)
    }

    /// Destroys a queue that is [stuck](crate::Gate::is_stuck), and completes the signals of the
    /// packets that it has not run.
    pub fn abandon(&'static self, queue: crate::DoomedQueue) -> Result<()> {
        queue.abandon(&self.waiter)
    }

    pub(crate) fn from_parts(
        waiter: Waiter,
        signals: &'static SignalPool,
        staging: StagingPool,
        vms: &'static [&'static Vm],
        gpus: Vec<(&'static Engines, &'static HostcallService)>,
    ) -> &'static Self {
        let system: &'static Self = Box::leak(Box::new(Self {
            waiter,
            signals,
            staging,
            vms,
            drivers: OnceLock::new(),
            gpus: OnceLock::new(),
        }));
        let new_gpu = |(index, (engines, hostcalls)): (usize, (&'static Engines, _))| Gpu {
            system,
            index,
            model: engines.model.clone(),
            engines,
            hostcalls,
            device_heap: OnceCell::new(),
        };
        system
            .gpus
            .get_or_init(|| gpus.into_iter().enumerate().map(new_gpu).collect());
        system
    }

    /// The GPUs, in the order given to [`start`](Self::start).
    pub fn gpus(&self) -> &[Gpu] {
        self.gpus.get().map_or(&[], Vec::as_slice)
    }

    /// The connection to KFD.
    pub fn kfd(&self) -> &'static Kfd {
        self.vms[0].kfd()
    }

    // ---- Waiting ----

    /// Waits until `ready`, which [`wake`](Self::wake) or the completion of one of `signals` makes
    /// true. `ready` may run under a lock that `wake` takes.
    pub fn wait(
        &self,
        mode: WaitMode,
        ready: impl FnMut() -> bool,
        signals: &dyn Fn() -> Vec<Signal>,
        stall: &dyn Fn() -> Stall,
    ) -> Result<()> {
        self.waiter.wait(mode, ready, signals, stall)
    }

    /// Waits for something that interrupts unasked, or that the manner says to poll for. It returns
    /// false if the deadline comes first.
    pub fn wait_as(
        &self,
        manner: WaitManner,
        ready: &mut dyn FnMut() -> bool,
        stall: &dyn Fn() -> Stall,
    ) -> Result<bool> {
        self.waiter.wait_as(manner, ready, stall)
    }

    /// Waits for something that no GPU signals. `sleep` blocks for at most the time that it is
    /// given, and returns whether the wait is over.
    pub fn wait_outside<E: From<Error>>(
        &self,
        stall: &dyn Fn() -> Stall,
        sleep: impl FnMut(Duration) -> std::result::Result<bool, E>,
    ) -> std::result::Result<(), E> {
        self.waiter.wait_outside(stall, sleep)
    }

    /// Makes every sleeper check its condition again, after the CPU has changed one.
    pub fn wake(&self) {
        self.waiter.wake();
    }

    /// How the calling thread waits, unless its call asks for another way.
    #[inline]
    pub fn wait_mode(&self) -> WaitMode {
        self.waiter.mode()
    }

    /// Chooses how the application's threads wait.
    pub fn set_wait_mode(&self, mode: WaitMode) {
        self.waiter.set_mode(mode);
    }

    /// Fails if a [`Failure`] has been found. It costs one load.
    pub fn check(&self) -> Result<()> {
        self.waiter.check()
    }

    /// Looks for a new failure, but not more often than a polling loop can afford.
    pub fn poll(&self) -> Result<()> {
        self.waiter.poll()
    }

    /// Looks for a new failure.
    pub fn probe(&self) -> Result<()> {
        self.waiter.probe()
    }

    // ---- Memory that every GPU maps ----

    /// A pending signal that nothing will complete yet.
    pub fn new_signal(&self) -> Result<Signal> {
        Ok(self.signals.take()?)
    }

    /// Memory for `count` signals of the application's. It is never freed.
    pub fn allocate_signals(&self, count: usize) -> Result<&'static [AmdSignal]> {
        Ok(self.signals.allocate_block(count)?)
    }

    /// Makes a GPU that changes `signal` wake the waiters.
    pub fn connect(&self, signal: &AmdSignal) {
        signal.connect(self.signals.mailbox());
    }

    /// An event for the application's queues to set.
    pub fn new_queue_alarm(&self) -> Result<QueueAlarm> {
        QueueAlarm::new(self.vms)
    }

    /// A free staging buffer.
    pub fn take_staging(&'static self) -> Result<Staging> {
        self.staging.take()
    }

    /// Whether so many staging buffers are waiting for a GPU that a further copy should wait
    /// instead.
    pub fn is_staging_scarce(&self) -> bool {
        self.staging.is_scarce()
    }

    /// New process memory that every GPU maps, and that forked children share.
    pub fn host_memory(&self, size: u64, caching: Caching) -> Result<Buffer> {
        let place = Placement::near(self.vms.iter().map(|vm| vm.node()));
        self.map_everywhere(Buffer::inheritable_host(
            self.vms[0],
            size,
            host_caching(caching),
            place,
        )?)
    }

    /// Maps whole pages of the caller's on every GPU.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::user_pages`].
    pub unsafe fn user_pages(&self, address: u64, size: u64, caching: Caching) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        self.map_everywhere(unsafe {
            Buffer::user_pages(self.vms[0], address, size, callers_caching(caching))
        }?)
    }

    /// Maps whole pages of the caller's on every GPU, at new addresses.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::user_pages_elsewhere`].
    pub unsafe fn user_pages_elsewhere(
        &self,
        pages: u64,
        size: u64,
        caching: Caching,
    ) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        self.map_everywhere(unsafe {
            Buffer::user_pages_elsewhere(self.vms[0], pages, size, callers_caching(caching))
        }?)
    }

    /// Lets every GPU read pages that the CPU can only read.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::read_only_pages`].
    pub unsafe fn read_only_pages(&self, pages: &MappedPages, caching: Caching) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        self.map_everywhere(unsafe {
            Buffer::read_only_pages(self.vms[0], pages, callers_caching(caching))
        }?)
    }

    fn map_everywhere(&self, buffer: Buffer) -> Result<Buffer> {
        for vm in self.vms {
            buffer.map_on(vm)?;
        }
        Ok(buffer)
    }
}

/// Makes the ioctls that must come before any queue, in their order.
fn acquire_gpus(models: &[GpuModel], nodes: &[Node]) -> Result<Vec<&'static Vm>> {
    let kfd = Kfd::open()?;
    let mut vms = Vec::new();
    for model in models {
        vms.push(Vm::acquire(kfd, &model.node)?);
    }
    for vm in &vms {
        vm.set_memory_policy()?;
    }
    let wants_xnack = models.iter().any(|model| model.target.xnack == Some(true));
    kfd.set_xnack(if wants_xnack { Xnack::On } else { Xnack::Off })?;
    if models.iter().all(|model| model.node.reports_queue_errors())
        && let Err(error) = Vm::enable_queue_errors(kfd, nodes)
    {
        log::info!("the kernel will not report errors in queues: {error}");
    }
    Ok(vms)
}

/// Older GPUs never cache coherent host memory. gfx950 and gfx12 would, unless told not to.
fn host_caching(caching: Caching) -> Caching {
    if caching == Caching::Coherent {
        Caching::Uncached
    } else {
        caching
    }
}

/// The same for pages of the caller's, which other processes may map too.
fn callers_caching(caching: Caching) -> Caching {
    if caching == Caching::Cached {
        device_rocm::sharing::begin();
    }
    host_caching(caching)
}

/// A GPU in use. Every part of it is made at its first use.
pub struct Gpu {
    system: &'static System,
    index: usize,
    model: GpuModel,
    pub(crate) engines: &'static Engines,
    hostcalls: &'static HostcallService,
    device_heap: OnceCell<Buffer>,
}

impl Gpu {
    /// The system that it is part of.
    pub fn system(&self) -> &'static System {
        self.system
    }

    /// Its position in the system.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its description.
    pub fn model(&self) -> &GpuModel {
        &self.model
    }

    /// The kernel's description of it.
    pub fn node(&self) -> &Node {
        &self.model.node
    }

    /// The process's address space on it.
    pub fn vm(&self) -> &'static Vm {
        self.system.vms[self.index]
    }

    // ---- Work ----

    /// A channel for a stream. It never waits, and answers [`Busy`](crate::Busy) instead.
    pub fn channel(&self, class: QueueClass) -> Channel {
        Channel::new(self.engines, class)
    }

    /// A channel for the runtime's own work, which a thread waits for at once. It avoids sharing a
    /// queue with a stream, and waits where a stream's channel would answer that it is busy.
    pub fn internal_channel(&self) -> Channel {
        Channel::internal(self.engines, &self.system.waiter)
    }

    /// Readies a batch of this GPU's kernels for one more replay. This may make system calls.
    #[inline]
    pub fn prepare_replay(&self, batch: &Batch) {
        let engines = self.engines;
        batch.note_replay(engines.model.generation.min_acquire, |bytes, alignment| {
            engines.driver.store_arguments(bytes, alignment)
        });
    }

    /// Copies a box of any host memory to this GPU, through staging buffers, and waits.
    ///
    /// # Safety
    ///
    /// The CPU must be able to read the whole box at `from`, and the one at `to` must be the
    /// caller's to write.
    pub unsafe fn upload(&self, to: Region, from: Region, extent: Extent) -> Result<()> {
        let mut channel = self.internal_channel();
        // SAFETY: the caller's promise.
        unsafe { self.upload_on(&mut channel, to, from, extent) }
            .inspect_err(|_| settle(&mut channel))
    }

    /// Like [`upload`](Self::upload), on one of its internal channels. After an error, pieces of
    /// the copy may still be running there.
    ///
    /// # Safety
    ///
    /// As for [`upload`](Self::upload).
    pub unsafe fn upload_on(
        &self,
        channel: &mut Channel,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        let system = self.system;
        // SAFETY: the caller's promise.
        unsafe {
            system
                .staging
                .upload(&system.waiter, channel, to, from, extent)
        }
    }

    /// Copies a box from this GPU to any host memory, through staging buffers, and waits.
    ///
    /// # Safety
    ///
    /// The CPU must be able to write the whole box at `to`, and the one at `from` must be the
    /// caller's to read.
    pub unsafe fn download(&self, to: Region, from: Region, extent: Extent) -> Result<()> {
        let mut channel = self.internal_channel();
        // SAFETY: the caller's promise.
        unsafe { self.download_on(&mut channel, to, from, extent) }
            .inspect_err(|_| settle(&mut channel))
    }

    /// Like [`download`](Self::download), on one of its internal channels. After an error, pieces
    /// of the copy may still be running there.
    ///
    /// # Safety
    ///
    /// As for [`download`](Self::download).
    pub unsafe fn download_on(
        &self,
        channel: &mut Channel,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        let system = self.system;
        // SAFETY: the caller's promise.
        unsafe {
            system
                .staging
                .download(&system.waiter, channel, to, from, extent)
        }
    }

    /// Copies a box from this GPU to one that is not its peer, through staging buffers, and waits.
    ///
    /// # Safety
    ///
    /// The box at `from` must be the caller's to read, and the one at `to` the caller's to write.
    pub unsafe fn relay(
        &self,
        receiver: &Self,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        let system = self.system;
        let sender = &mut self.internal_channel();
        let receiver = &mut receiver.internal_channel();
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            system
                .staging
                .relay(&system.waiter, sender, receiver, to, from, extent)
        };
        if outcome.is_err() {
            settle(sender);
            settle(receiver);
        }
        outcome
    }

    // ---- What kernels may ask for ----

    /// The address of the buffer through which kernels call the host, or 0 if they cannot.
    pub(crate) fn hostcall_buffer(&self) -> Result<u64> {
        self.hostcalls.buffer_address(self.vm(), self.system.vms, || {
            (self.system.waiter.options().on_notice)(&format!(
                "GPU {} has no PCIe atomics: a kernel that calls printf, assert or malloc will fault",
                self.index
            ));
        })
    }

    /// The address of the state of the device library's `malloc`.
    pub(crate) fn device_heap(&self) -> Result<u64> {
        let heap = self.device_heap.get_or_try_init(|| -> Result<Buffer> {
            let heap = Buffer::private_vram(self.vm(), DEVICE_HEAP_BYTES)?;
            let mut channel = self.internal_channel();
            // SAFETY: the box is the new buffer, which is not freed while the fill may be running.
            unsafe {
                channel.fill(
                    Region::linear(heap.address()),
                    Extent::linear(DEVICE_HEAP_BYTES),
                    0,
                )
            }?;
            if let Err(error) = channel.finish("the device heap to be cleared") {
                std::mem::forget(heap);
                return Err(error);
            }
            Ok(heap)
        })?;
        Ok(heap.address())
    }

    // ---- Its queues ----

    /// A queue for the application to fill.
    pub fn client_queue(&self, spec: &ClientQueueSpec) -> Result<ClientQueue> {
        let drivers = self.system.drivers.get();
        let driver = drivers.expect("a system for tests has no such queues")[self.index];
        ClientQueue::create(self.engines, driver, spec)
    }

    /// The kernels that those queues are at, if any, and a number that changes as they advance.
    pub fn client_progress(&self) -> (Option<String>, u64) {
        self.engines.compute.client_progress()
    }

    /// The kernels that its queues are at, as a phrase.
    pub fn kernels_in_flight(&self) -> String {
        self.engines.compute.kernels_in_flight()
    }

    /// Whether it has ever been given work.
    pub fn has_queues(&self) -> bool {
        self.engines.compute.was_used()
    }

    /// Frees the scratch memory of idle queues.
    pub fn trim(&self) {
        self.engines.compute.release_idle_scratch();
    }

    /// The bytes that [`trim`](Self::trim) would free.
    pub fn idle_scratch_bytes(&self) -> u64 {
        self.engines.compute.idle_scratch_bytes()
    }

    /// Destroys its idle queues, but for one.
    pub fn destroy_idle_queues(&self) {
        self.engines.compute.destroy_idle();
    }
}

/// Waits for the pieces that a failed copy has started, since its caller may now free either end.
fn settle(channel: &mut Channel) {
    // The copy's own error is the one to report.
    channel.finish("the rest of a copy that failed").ok();
}
