//! The one owner of everything that exists once the GPUs are in use.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use device_rocm::Buffer;
use hsa_backend::{Gpu, Options, QueueClass, System};
use once_cell::sync::OnceCell;

use crate::error::{self, Result, Severity, error};
use crate::ipc::Ipc;
use crate::machine::{self, Machine};
use crate::memory::virtual_memory::VirtualMemory;
use crate::memory::{Allocation, Memory};
use crate::report;
use crate::trace::{self, GpuClock, Label};
use crate::work::{Completions, Marker, Timeline, Watcher, destructors};

/// The process's use of its GPUs. KFD cannot undo that, so it lasts until the process ends.
pub struct Core {
    /// The visible GPUs and the settings.
    pub machine: &'static Machine,
    /// The same GPUs, opened.
    pub system: &'static System,
    /// The heaps and the registry of allocations.
    pub memory: &'static Memory,
    /// Addresses that the application reserves, and the memory that it maps there.
    pub virtual_memory: VirtualMemory,
    /// Sharing with other processes.
    pub ipc: Ipc,
    /// The quick actions that follow GPU work.
    pub completions: &'static Completions,
    /// The actions that write to a file and so may block: buffered `printf`, and the trace.
    pub outputs: Completions,
    held_timelines: Watcher<Arc<Timeline>>,
}

static CORE: OnceCell<Core> = OnceCell::new();

impl Core {
    /// The process's core, if it has started and this is no forked child.
    #[inline]
    pub fn started() -> Option<&'static Self> {
        CORE.get().filter(|_| !device_rocm::fork::is_child())
    }

    /// The process's core, which the first call starts.
    pub fn get() -> Result<&'static Self> {
        if device_rocm::fork::is_child() {
            let why = "this process was forked after its parent used a GPU, so it cannot use one. \
                       Fork before the first call that does GPU work, or exec after the fork";
            return Err(error!(ForkedChild, "{why}").with_severity(Severity::Sticky));
        }
        let mut machine = Machine::get()?;
        if machine.hsa_only.is_empty() {
            machine = Machine::usable()?;
        }
        // This comes before the cell is locked, so that a child never waits for a lock that its
        // parent held.
        machine::note_gpu_use();
        CORE.get_or_try_init(|| Self::start(machine))
    }

    fn start(machine: &'static Machine) -> Result<Self> {
        let settings = &machine.settings;
        let options = Options {
            max_queues: settings.max_queues,
            use_sdma: settings.use_sdma,
            stall_notice: settings.stall_notice,
            wait_timeout: settings.wait_timeout,
            on_stall: report::stall,
            on_notice: report::notice,
        };
        // The GPUs that only HSA sees are opened too. It may start at any time, and needs all host
        // memory and signals mapped on them.
        let models: Vec<_> = machine.gpus().map(|gpu| gpu.model.clone()).collect();
        let system = System::start(&models, &machine.nodes, options)?;
        let core = Self::new(machine, system);
        let allocations = core.memory.allocations;
        error::describe_pages_with(|page| allocations.describe(page));
        Ok(core)
    }

    /// A core on a system that has started, whose GPUs are the machine's visible ones.
    pub(crate) fn new(machine: &'static Machine, system: &'static System) -> Self {
        let completions = &*Box::leak(Box::new(Completions::new("coxa-complete", system)));
        let memory = &*Box::leak(Box::new(Memory::new(machine, system, completions)));
        Self {
            machine,
            system,
            memory,
            virtual_memory: VirtualMemory::new(machine, memory),
            ipc: Ipc::new(machine, system, memory),
            completions,
            outputs: Completions::new("coxa-output", system),
            held_timelines: Watcher::new("coxa-resume", system),
        }
    }

    /// The GPU that has an allocation's memory. Unlike the allocation's `device`, it may be one
    /// that only HSA sees.
    pub fn home_of(&self, allocation: &Allocation) -> &'static Gpu {
        let gpus = self.system.gpus();
        let owner = allocation.buffer().map(Buffer::owner);
        let is_owner = |gpu: &&Gpu| owner.is_some_and(|owner| std::ptr::eq(owner, gpu.vm()));
        gpus.iter()
            .find(is_owner)
            .unwrap_or(&gpus[allocation.device])
    }

    /// A new timeline on `gpu`. Messages call it by `name`.
    pub fn new_timeline(
        &'static self,
        gpu: &'static Gpu,
        class: QueueClass,
        name: impl Display + Send + Sync + 'static,
    ) -> Arc<Timeline> {
        Timeline::new(gpu.channel(class), name, &self.held_timelines)
    }

    /// Makes the effects of finished work visible. Every synchronising call ends with this.
    pub fn after_synchronize(&'static self) {
        self.after_query();
        self.outputs
            .run_ready_or_wait("a kernel's printf or the trace to be written");
        trace::flush();
        destructors::await_at_end_of_call();
    }

    /// The part of [`after_synchronize`](Self::after_synchronize) that never blocks. Through it, a
    /// program that only polls also gets its freed memory back.
    pub fn after_query(&self) {
        self.completions.run_ready();
        self.ipc.events.retire();
        self.memory.reclaimer.after_synchronize();
    }

    /// Adds the work between two timed markers of a timeline to the trace, once that work is done.
    pub fn trace_work(
        &'static self,
        timeline: &Arc<Timeline>,
        gpu: &'static Gpu,
        [start, end]: [Marker; 2],
        label: Label,
    ) -> Result {
        let clock = GpuClock {
            gpu,
            info: self.machine.gpu(gpu.index()),
        };
        let track = timeline.clone();
        let work = trace::Work::submitted_now(label);
        self.outputs
            .after(timeline, Some(end.clone()), move |outcome| {
                if outcome.is_ok() {
                    work.ran(
                        track.id(),
                        &track,
                        &clock,
                        start.timestamp()..end.timestamp(),
                    );
                }
            })
    }

    /// Runs the actions that are due, and removes this process's socket file. Each step gives up
    /// after `limit`.
    ///
    /// Nothing is torn down, because static destructors that run later may still make calls.
    pub fn prepare_for_exit(&'static self, limit: Duration) {
        self.completions.try_run_ready(limit);
        self.outputs.try_run_ready(limit);
        self.ipc.remove_socket_file();
    }
}
