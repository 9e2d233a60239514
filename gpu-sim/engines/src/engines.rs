//! The thread that watches every queue of a process.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use gpu_sim_check::Allocations;
use gpu_sim_hub::monotonic_now;
use gpu_sim_machine::{Gpu, LogLevel};

use crate::launch::Turn;
use crate::queue::Queue;
use crate::scheduler::Scheduler;
use crate::shared::Shared;
use crate::stress::Stress;
use crate::threads::spawn;
use crate::{Context, Control, Interrupt, Lock, Monitor, Windows};

/// A doorbell is a plain store, so it has to be polled: at full speed for this long after any work,
/// and from then on in naps of a fraction of the idle time.
const SPIN: Duration = Duration::from_micros(100);
/// The client may be waiting for this very core, in which case no doorbell can come until it gets
/// it.
const SPIN_WITHOUT_YIELDING: Duration = Duration::from_micros(5);
const NAP_FRACTION: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// How often an idle thread makes sure that its machine still exists.
const HUB_CHECK: Duration = Duration::from_millis(250);
const STEPS_PER_TURN: usize = 64;

/// The engines of all GPUs, for one process.
pub struct Engines {
    /// Where reports and counts go.
    pub monitor: Monitor,
    /// The CPU's mappings of buffers.
    pub windows: &'static Windows,
    shared: Shared,
    scheduler: Scheduler,
    queues: Lock<Vec<Arc<Slot>>>,
    queues_version: AtomicU64,
    starting: Lock<()>,
    created: Duration,
    on_reset: OnceLock<Box<dyn Fn(usize) + Send + Sync>>,
}

struct Slot {
    control: Arc<Control>,
    state: Lock<SlotState>,
}

struct SlotState {
    /// `None` once it has halted or been destroyed.
    queue: Option<Box<dyn Queue>>,
    paused_until: Option<Instant>,
}

/// A running queue. Dropping it stops the queue and its waves.
pub struct QueueHandle {
    engines: &'static Engines,
    slot: Arc<Slot>,
}

impl Drop for QueueHandle {
    fn drop(&mut self) {
        let engines = self.engines;
        self.slot.control.destroyed.store(true, Ordering::Release);
        self.slot.state.lock().queue = None;
        engines
            .queues
            .lock()
            .retain(|slot| !Arc::ptr_eq(slot, &self.slot));
        engines.queues_version.fetch_add(1, Ordering::Release);
    }
}

impl Engines {
    /// Idle engines, which last as long as the process. No thread runs until [`Engines::start`].
    pub fn new(monitor: Monitor) -> &'static Self {
        let allocations = monitor.options.check.then(|| &*Box::leak(Box::default()));
        let windows = Box::leak(Box::new(Windows::new(monitor, allocations)));
        Box::leak(Box::new(Self {
            monitor,
            windows,
            shared: Shared::new(monitor, windows, allocations),
            scheduler: Scheduler::default(),
            queues: Lock::default(),
            queues_version: AtomicU64::new(0),
            starting: Lock::default(),
            created: monotonic_now(),
            on_reset: OnceLock::new(),
        }))
    }

    /// The program's allocations, if its kernels are checked.
    pub fn allocations(&self) -> Option<&'static Allocations> {
        self.shared.allocations
    }

    /// An empty address space on `gpu`, whose interrupts go to `driver`. The client flushes the HDP
    /// by a store to `hdp_register`.
    pub fn new_context(
        &'static self,
        gpu: &'static Gpu,
        hdp_register: Option<&'static AtomicU32>,
        driver: impl Fn(Interrupt) + Send + Sync + 'static,
    ) -> Context {
        Context::new(&self.shared, gpu, hdp_register, driver)
    }

    /// Starts the command processors' thread, unless it runs already.
    pub fn start(&'static self) -> io::Result<()> {
        let _starting = self.starting.lock();
        if self.shared.thread.get().is_none() {
            let thread = spawn("coxa-sim-cp", || self.run())?;
            self.shared.thread.get_or_init(|| thread);
        }
        Ok(())
    }

    /// Gives every queue and one workgroup a turn on the caller's thread, and returns whether any
    /// got on. It is for a host that never calls [`Engines::start`]: between two turns, nothing
    /// touches memory.
    pub fn run_turn(&self) -> bool {
        let queues = self.queues.lock().clone();
        let mut worked = false;
        for slot in &queues {
            worked |= self.give_turn(slot);
        }
        worked | (self.scheduler.run_turn(&self.shared) != Turn::Nothing)
    }

    /// Sets what to call with the index of a GPU that has been reset.
    pub fn on_reset(&self, handler: impl Fn(usize) + Send + Sync + 'static) {
        self.on_reset.get_or_init(|| Box::new(handler));
    }

    /// Starts running a queue.
    pub fn add(&'static self, control: Arc<Control>, queue: impl Queue + 'static) -> QueueHandle {
        let state = Lock::new(SlotState {
            queue: Some(Box::new(queue)),
            paused_until: None,
        });
        let slot = Arc::new(Slot { control, state });
        self.queues.lock().push(slot.clone());
        self.queues_version.fetch_add(1, Ordering::Release);
        self.kick();
        QueueHandle {
            engines: self,
            slot,
        }
    }

    /// Ends the thread's nap: there is new work, or someone is about to wait for some.
    pub fn kick(&self) {
        self.shared.kick();
    }

    /// Whether a GPU has been reset in this process's time, which stops its queues on all of them.
    pub fn was_reset(&self) -> bool {
        self.shared.was_reset()
    }

    /// Acts on a reset that has come due.
    pub fn notice_reset(&self) {
        if let Some(gpu) = self.monitor.host.reset_since(self.created) {
            self.reset(gpu);
        }
    }

    fn reset(&self, gpu: usize) {
        if !self.shared.reset.swap(true, Ordering::AcqRel) {
            self.monitor
                .log(LogLevel::Faults, format_args!("GPU {gpu} is reset"));
            self.on_reset.get().inspect(|handler| handler(gpu));
        }
    }

    fn run(&'static self) {
        let (mut queues, mut version) = (Vec::new(), 0);
        let (mut last_work, mut last_hub_check) = (Instant::now(), Instant::now());
        loop {
            let current = self.queues_version.load(Ordering::Acquire);
            if current != version {
                (queues, version) = (self.queues.lock().clone(), current);
            }
            self.notice_reset();
            let mut worked = false;
            if !self.shared.is_evicted() {
                if let Some(stress) = self.shared.stress.as_ref().filter(|_| !queues.is_empty()) {
                    let first = stress.below(queues.len());
                    queues.rotate_left(first);
                }
                for slot in &queues {
                    worked |= self.give_turn(slot);
                }
                worked |= self.scheduler.run_on_command_processor(&self.shared);
            }
            let now = Instant::now();
            if now - last_hub_check > HUB_CHECK {
                last_hub_check = now;
                if self.monitor.host.is_gone() {
                    self.reset(0);
                }
            }
            if worked {
                last_work = now;
            } else if now - last_work < SPIN_WITHOUT_YIELDING {
                std::hint::spin_loop();
            } else if now - last_work < SPIN {
                thread::yield_now();
            } else if !self.shared.kicked.swap(false, Ordering::AcqRel) {
                thread::park_timeout(
                    ((now - last_work) / NAP_FRACTION).clamp(SPIN / 5, LONGEST_NAP),
                );
            }
        }
    }

    fn give_turn(&self, slot: &Slot) -> bool {
        let mut worked = false;
        let Some(mut state) = slot.state.try_lock() else {
            return false;
        };
        if slot.control.is_dead() {
            state.queue = None;
        }
        for _ in 0..STEPS_PER_TURN {
            if !slot.control.may_run() || state.paused_until.is_some_and(|end| Instant::now() < end)
            {
                break;
            }
            let Some(queue) = &mut state.queue else { break };
            match queue.step(&self.scheduler) {
                Ok(true) => worked = true,
                Ok(false) => break,
                Err(halt) => {
                    slot.control.context.halt(queue.origin(), halt);
                    state.queue = None;
                }
            }
            state.paused_until = self.shared.stress.as_ref().and_then(Stress::pause);
        }
        worked
    }
}
