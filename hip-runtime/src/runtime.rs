//! Everything of HIP's that exists once the GPUs are in use: its start, and its end at `exit` or in
//! a fork.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use coxa_core::Core;
use coxa_core::machine::Machine;
use hsa_backend::{System, thread};
use once_cell::sync::OnceCell;

use crate::device::{Device, Devices};
use crate::error::Result;
use crate::memory::Memory;
use crate::{code, thread_state};

/// How long an exiting process lets its work finish, for the sake of `printf` and of its peers.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// The runtime once it has started. It is null again in a forked child, which cannot use it.
static USABLE: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

pub struct Runtime {
    pub core: &'static Core,
    /// The same as the core's.
    pub machine: &'static Machine,
    /// The same as the core's.
    pub system: &'static System,
    pub devices: Devices,
    pub memory: Memory,
}

impl Runtime {
    pub fn started() -> Option<&'static Self> {
        // SAFETY: the pointer is null, or points to a static that is never written again.
        unsafe { USABLE.load(Acquire).as_ref() }
    }

    /// The runtime, which the first call starts. It fails once a GPU has failed.
    #[inline]
    pub fn get() -> Result<&'static Self> {
        let runtime = match Self::started() {
            Some(runtime) => runtime,
            None => Self::start()?,
        };
        runtime.system.check()?;
        Ok(runtime)
    }

    #[cold]
    fn start() -> Result<&'static Self> {
        static RUNTIME: OnceCell<Runtime> = OnceCell::new();
        usable_machine()?;
        let core = Core::get()?;
        let runtime = RUNTIME.get_or_init(|| Self::new(core));
        USABLE.store(std::ptr::from_ref(runtime).cast_mut(), Release);
        Ok(runtime)
    }

    fn new(core: &'static Core) -> Self {
        let devices = Devices::new(core);
        devices.apply_schedule_flags();
        code::publish_managed_variables(devices);
        // SAFETY: the library is never unloaded, so the handlers stay valid. The one for a child
        // only stores.
        unsafe {
            libc::pthread_atfork(None, None, Some(after_fork_in_child));
            libc::atexit(at_exit);
        }
        Self {
            core,
            machine: core.machine,
            system: core.system,
            devices,
            memory: Memory::new(devices),
        }
    }

    /// The device that the application names by `ordinal`.
    pub fn device(&self, ordinal: i32) -> Result<&'static Device> {
        Ok(self.devices.get(self.machine.ordinal(ordinal)?))
    }
}

/// The machine, if it has a device. This opens nothing that a fork would break.
#[inline]
pub fn usable_machine() -> Result<&'static Machine> {
    let machine = Machine::usable()?;
    // A forked child inherits its parent's current device, which its own settings may hide.
    thread_state::with(|thread| {
        if thread.device.get() >= machine.devices.len() {
            thread.device.set(0);
        }
    });
    Ok(machine)
}

extern "C" fn after_fork_in_child() {
    USABLE.store(std::ptr::null_mut(), Release);
}

extern "C" fn at_exit() {
    let Some(runtime) = Runtime::started() else {
        return;
    };
    thread::survive(|| {
        if let Err(error) = runtime
            .devices
            .wait_briefly(EXIT_GRACE, "the work that was left at exit")
        {
            error.report("exit");
        }
        runtime.core.prepare_for_exit(EXIT_GRACE);
    });
}
