//! Everything that exists once the GPUs are in use.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::time::{Duration, Instant};

use hsa_backend::{Options, Stall, System, WaitMode};
use parking_lot::Mutex;

use crate::completion::Completions;
use crate::device::Device;
use crate::error::{Result, error};
use crate::ipc::Ipc;
use crate::machine::Machine;
use crate::memory::Memory;
use crate::report;

/// How long an exiting process lets its work finish, for the sake of `printf` and of its peers.
const EXIT_GRACE: Duration = Duration::from_millis(500);

const SCHEDULE_SPIN: u32 = 1;
const SCHEDULE_YIELD: u32 = 2;
const SCHEDULE_BLOCKING: u32 = 4;

static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());
static WAS_STARTED: AtomicBool = AtomicBool::new(false);

pub struct Runtime {
    pub machine: &'static Machine,
    pub system: &'static System,
    pub devices: &'static [Device],
    pub memory: Memory,
    pub completions: Completions,
    /// The completions that write to a file, and so may block: buffered `printf`, and the trace.
    pub outputs: Completions,
    pub ipc: Ipc,
}

impl Runtime {
    #[inline]
    pub fn started() -> Option<&'static Self> {
        // SAFETY: the pointer is null or a leaked box.
        unsafe { RUNTIME.load(Acquire).as_ref() }
    }

    /// The runtime, started if need be, unless a GPU has failed.
    #[inline]
    pub fn get() -> Result<&'static Self> {
        let runtime = Self::started().map_or_else(Self::start, Ok)?;
        runtime.system.check()?;
        Ok(runtime)
    }

    #[cold]
    fn start() -> Result<&'static Self> {
        static STARTING: Mutex<()> = Mutex::new(());
        if device_rocm::fork::is_child() {
            let why = "this process was forked after its parent used a GPU, so it cannot use one. \
                       Fork before the first HIP call that does GPU work, or exec after the fork";
            return Err(error!(NotInitialized, "{why}").sticky());
        }
        let machine = usable_machine()?;
        WAS_STARTED.store(true, Relaxed);
        let _starting = STARTING.lock();
        if let Some(runtime) = Self::started() {
            return Ok(runtime);
        }
        let settings = &machine.settings;
        let options = Options {
            max_queues: settings.max_queues,
            use_sdma: settings.use_sdma,
            stall_notice: settings.stall_notice,
            wait_timeout: settings.wait_timeout,
            on_stall: report::stall,
            on_notice: report::notice,
        };
        let models: Vec<_> = machine.devices.iter().map(|device| device.model.clone()).collect();
        let system = System::start(&models, &machine.nodes, options)?;
        let devices = Vec::leak(
            system.gpus().iter().zip(&machine.devices).map(|(gpu, info)| Device::new(gpu, info)).collect(),
        );
        let memory = Memory::new(system, settings.guard);
        let runtime: &'static Self = Box::leak(Box::new(Self {
            machine,
            system,
            devices,
            memory,
            completions: Completions::new("coxa-complete", system),
            outputs: Completions::new("coxa-output", system),
            ipc: Ipc::default(),
        }));
        runtime.apply_device_flags();
        crate::code::publish_managed_variables(runtime);
        RUNTIME.store(std::ptr::from_ref(runtime).cast_mut(), Release);
        // SAFETY: the library is never unloaded, so the handler stays valid.
        unsafe { libc::atexit(at_exit) };
        Ok(runtime)
    }

    pub fn device(&self, ordinal: i32) -> Result<&'static Device> {
        Ok(&self.devices[self.machine.ordinal(ordinal)?])
    }

    /// All threads share one way of waiting: the most eager that any device's flags ask for.
    pub fn apply_device_flags(&self) {
        let flags = self.machine.devices.iter().fold(0, |all, device| all | device.flags.load(Relaxed));
        self.system.set_wait_mode(match flags {
            _ if flags & (SCHEDULE_SPIN | SCHEDULE_YIELD) != 0 => WaitMode::Spin,
            _ if flags & SCHEDULE_BLOCKING != 0 => WaitMode::Sleep,
            _ => WaitMode::SpinThenSleep,
        });
    }

    fn finish_briefly(&self) -> Result {
        let deadline = Instant::now() + EXIT_GRACE;
        let mut markers = Vec::new();
        for device in self.devices {
            markers.extend(device.streams.markers()?.into_iter().map(|(_, marker)| marker));
        }
        let over = || markers.iter().all(|marker| marker.is_complete()) || Instant::now() > deadline;
        Ok(self
            .system
            .wait(over, &|| Stall { what: "the work that was left at exit".into(), progress: 0 })?)
    }
}

/// The machine, if it has a device.
#[inline]
pub fn usable_machine() -> Result<&'static Machine> {
    let machine = Machine::get()?;
    machine.why_empty().map_or(Ok(machine), |why| Err(error!(NoDevice, "{why}").expected()))
}

pub fn was_started() -> bool {
    WAS_STARTED.load(Relaxed)
}

pub fn forget_in_child() {
    RUNTIME.store(std::ptr::null_mut(), Release);
}

/// Nothing is torn down: static destructors that run later may still call HIP.
extern "C" fn at_exit() {
    let Some(runtime) = Runtime::started() else { return };
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        if let Err(error) = runtime.system.check().map_err(Into::into).and_then(|()| runtime.finish_briefly())
        {
            report::failure("exit", &error);
        }
        runtime.completions.try_run_ready(EXIT_GRACE);
        runtime.outputs.try_run_ready(EXIT_GRACE);
        runtime.ipc.remove_socket_file();
    }));
}
