//! The thread that watches every queue of a process.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use gpu_sim_hub::monotonic_now;
use gpu_sim_machine::LogLevel;

use crate::coherence::Coherence;
use crate::launch::Turn;
use crate::queue::Queue;
use crate::scheduler::Scheduler;
use crate::stress::Stress;
use crate::{Control, Lock, Monitor, Windows};

/// A doorbell is a plain store, so it has to be polled: at full speed for this long after any work,
/// and from then on in naps of a fraction of the idle time.
const SPIN: Duration = Duration::from_micros(100);
/// The client may be waiting for this very core, in which case no doorbell can come until it gets it.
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
    pub(crate) coherence: Coherence,
    pub(crate) scheduler: Scheduler,
    pub(crate) stress: Option<Stress>,
    queues: Lock<Vec<Arc<Slot>>>,
    queues_version: AtomicU64,
    thread: OnceLock<Thread>,
    starting: Lock<()>,
    kicked: AtomicBool,
    created: Duration,
    reset: AtomicBool,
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
pub struct QueueHandle(Arc<Slot>);

impl Drop for QueueHandle {
    fn drop(&mut self) {
        let engines = self.0.control.context.engines;
        self.0.control.destroyed.store(true, Ordering::Release);
        self.0.state.lock().queue = None;
        engines.queues.lock().retain(|slot| !Arc::ptr_eq(slot, &self.0));
        engines.queues_version.fetch_add(1, Ordering::Release);
    }
}

impl Engines {
    /// Idle engines, which last as long as the process. No thread runs until [`Engines::start`].
    pub fn new(monitor: Monitor) -> &'static Self {
        let windows = Box::leak(Box::new(Windows::new(monitor)));
        Box::leak(Box::new(Self {
            monitor,
            windows,
            coherence: Coherence::new(monitor, windows),
            scheduler: Scheduler::default(),
            stress: monitor.options.stress.map(Stress::new),
            queues: Lock::default(),
            queues_version: AtomicU64::new(0),
            thread: OnceLock::new(),
            starting: Lock::default(),
            kicked: AtomicBool::new(false),
            created: monotonic_now(),
            reset: AtomicBool::new(false),
            on_reset: OnceLock::new(),
        }))
    }

    /// Starts the command processors' thread, unless it runs already.
    pub fn start(&'static self) -> io::Result<()> {
        let _starting = self.starting.lock();
        if self.thread.get().is_none() {
            let thread = spawn("coxa-sim-cp", || self.run())?;
            self.thread.get_or_init(|| thread);
        }
        Ok(())
    }

    /// Gives every queue and one workgroup a turn on the caller's thread, and returns whether any got on.
    /// It is for a host that never calls [`Engines::start`]: between two turns, nothing touches memory.
    pub fn run_turn(&self) -> bool {
        let queues = self.queues.lock().clone();
        let mut worked = false;
        for slot in &queues {
            worked |= self.give_turn(slot);
        }
        worked | (self.scheduler.run_turn(self) != Turn::Nothing)
    }

    /// Sets what to call with the index of a GPU that has been reset.
    pub fn on_reset(&self, handler: impl Fn(usize) + Send + Sync + 'static) {
        self.on_reset.get_or_init(|| Box::new(handler));
    }

    /// Starts running a queue.
    pub fn add(&self, control: Arc<Control>, queue: impl Queue + 'static) -> QueueHandle {
        let state = Lock::new(SlotState { queue: Some(Box::new(queue)), paused_until: None });
        let slot = Arc::new(Slot { control, state });
        self.queues.lock().push(slot.clone());
        self.queues_version.fetch_add(1, Ordering::Release);
        self.kick();
        QueueHandle(slot)
    }

    /// Ends the thread's nap: there is new work, or someone is about to wait for some.
    pub fn kick(&self) {
        self.kicked.store(true, Ordering::Release);
        self.thread.get().inspect(|thread| thread.unpark());
    }

    /// Whether a GPU has been reset in this process's time, which stops its queues on all of them.
    pub fn was_reset(&self) -> bool {
        self.reset.load(Ordering::Acquire)
    }

    /// Acts on a reset that has come due.
    pub fn notice_reset(&self) {
        if let Some(gpu) = self.monitor.host.reset_since(self.created) {
            self.reset(gpu);
        }
    }

    fn reset(&self, gpu: usize) {
        if !self.reset.swap(true, Ordering::AcqRel) {
            self.monitor.log(LogLevel::Faults, format_args!("GPU {gpu} is reset"));
            self.on_reset.get().inspect(|handler| handler(gpu));
        }
    }

    pub(crate) fn is_evicted(&self) -> bool {
        self.stress.as_ref().is_some_and(Stress::is_evicted)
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
            if !self.is_evicted() {
                if let Some(stress) = self.stress.as_ref().filter(|_| !queues.is_empty()) {
                    let first = stress.below(queues.len());
                    queues.rotate_left(first);
                }
                for slot in &queues {
                    worked |= self.give_turn(slot);
                }
                worked |= self.scheduler.run_on_command_processor(self);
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
            } else if !self.kicked.swap(false, Ordering::AcqRel) {
                thread::park_timeout(((now - last_work) / NAP_FRACTION).clamp(SPIN / 5, LONGEST_NAP));
            }
        }
    }

    fn give_turn(&self, slot: &Slot) -> bool {
        let mut worked = false;
        let Some(mut state) = slot.state.try_lock() else { return false };
        if slot.control.is_dead() {
            state.queue = None;
        }
        for _ in 0..STEPS_PER_TURN {
            if !slot.control.may_run() || state.paused_until.is_some_and(|end| Instant::now() < end) {
                break;
            }
            let Some(queue) = &mut state.queue else { break };
            match queue.step() {
                Ok(true) => worked = true,
                Ok(false) => break,
                Err(halt) => {
                    slot.control.context.halt(queue.origin(), halt);
                    state.queue = None;
                }
            }
            state.paused_until = self.stress.as_ref().and_then(Stress::pause);
        }
        worked
    }
}

/// Starts a thread that takes none of the client's signals, and ends the process if it panics.
pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let set_mask = |mask: u64| {
        let mut old = 0u64;
        // SAFETY: both sets have the kernel's size.
        unsafe {
            libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut old, 8usize)
        };
        old
    };
    // The C library's own signals must get through too, or `setuid` would wait for ever.
    let open =
        [libc::SIGSEGV, libc::SIGBUS, 32, 33].into_iter().fold(0, |set, signal| set | 1 << (signal - 1));
    let old = set_mask(!open);
    let handle = thread::Builder::new().name(name.into()).spawn(|| {
        // SAFETY: this only makes the thread's naps more exact.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000usize) };
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err() {
            std::process::abort();
        }
    });
    set_mask(old);
    Ok(handle?.thread().clone())
}
