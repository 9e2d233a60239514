//! The count of `hsa_init` calls, and what the last `hsa_shut_down` frees.
//!
//! Starting reads only the topology. The GPUs are opened at their first use, by either API, and
//! stay open: KFD cannot undo that, and HIP may be using them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};

use coxa_core::Core;
use coxa_core::machine::Machine;
use parking_lot::{Mutex, ReentrantMutex};

use crate::agent::Agents;
use crate::copy::IS_PROFILING;
use crate::error::{Error, Result, ensure, error};
use crate::executable::{CODE_OBJECTS, EXECUTABLES, READERS};
use crate::handles::{Table, Tag};
use crate::image::{IMAGES, SAMPLERS};
use crate::memory::{self, locks, notes};
use crate::queue::{QUEUES, monitor};
use crate::signal::{self, Signal};
use crate::status::Status;

pub static SIGNAL_GROUPS: Table<Vec<Signal>> = Table::new(
    Tag::SignalGroup,
    "signal group",
    Status::INVALID_SIGNAL_GROUP,
);
/// The address of each attach to another process's memory that has not been detached.
pub static ATTACHED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// It changes under `CHANGING`, which a shut-down's event handlers may take again.
static COUNT: AtomicI32 = AtomicI32::new(0);
static CHANGING: ReentrantMutex<()> = ReentrantMutex::new(());
static HAS_EVER_STARTED: AtomicBool = AtomicBool::new(false);
/// Whether the process has loaded HIP's library too.
pub static HAS_HIP: AtomicBool = AtomicBool::new(false);
/// Null, or a leaked box.
static AGENTS: AtomicPtr<Agents> = AtomicPtr::new(std::ptr::null_mut());

/// What a call gets while the runtime is initialised.
#[derive(Clone, Copy)]
pub struct Hsa {
    pub agents: &'static Agents,
}

impl Hsa {
    #[inline]
    pub fn get() -> Result<Self> {
        if COUNT.load(Acquire) == 0 {
            return Err(not_initialized());
        }
        Ok(Self { agents: agents()? })
    }

    /// The same, and also before the first `hsa_init` in a process that uses HIP.
    pub fn get_or_of_hip() -> Result<Self> {
        if !HAS_EVER_STARTED.load(Relaxed) && HAS_HIP.load(Relaxed) {
            return Ok(Self { agents: agents()? });
        }
        Self::get()
    }

    /// The core, which the first call starts. It fails once a GPU has failed.
    #[inline]
    pub fn core(self) -> Result<&'static Core> {
        let core = match Core::started() {
            Some(core) => core,
            None => Core::get()?,
        };
        core.system.check()?;
        Ok(core)
    }
}

#[cold]
fn not_initialized() -> Error {
    error!(
        NOT_INITIALIZED,
        "hsa_init has not been called, or hsa_shut_down has undone it"
    )
}

/// A child that was forked before any GPU was used discovers its machine anew.
#[inline]
fn agents() -> Result<&'static Agents> {
    let machine = Machine::get()?;
    // SAFETY: the pointer is null or a leaked box.
    match unsafe { AGENTS.load(Acquire).as_ref() } {
        Some(agents) if std::ptr::eq(agents.machine, machine) => Ok(agents),
        _ => discover(machine),
    }
}

#[cold]
fn discover(machine: &'static Machine) -> Result<&'static Agents> {
    let agents = Box::leak(Box::new(Agents::discover(machine)?));
    AGENTS.store(agents, Release);
    Ok(agents)
}

pub fn init() -> Result {
    if device_rocm::fork::is_child() {
        Core::get()?;
    }
    let _changing = CHANGING.lock();
    let count = COUNT.load(Relaxed);
    ensure!(
        count != i32::MAX,
        REFCOUNT_OVERFLOW,
        "hsa_init has been called {count} times"
    );
    agents()?;
    memory::start_observing();
    HAS_EVER_STARTED.store(true, Relaxed);
    COUNT.store(count + 1, Release);
    Ok(())
}

pub fn shut_down() -> Result {
    // A forked child runs its parent's exit handlers. It has nothing to free, and another thread of
    // the parent may have held any lock.
    if device_rocm::fork::is_child() {
        return Ok(());
    }
    let _changing = CHANGING.lock();
    if COUNT.load(Relaxed) == 1 {
        monitor::tell_of_shut_down();
    }
    let count = COUNT.load(Relaxed);
    if count == 0 {
        return Err(not_initialized().expected());
    }
    let outcome = if count == 1 {
        free_everything()
    } else {
        Ok(())
    };
    COUNT.store(count - 1, Release);
    outcome
}

/// The queues go first, so that no GPU uses what follows.
fn free_everything() -> Result {
    for address in QUEUES.addresses() {
        // A cooperative queue has to be destroyed as often as it was created.
        while QUEUES.destroy(address).is_ok() {}
    }
    for (handle, executable) in EXECUTABLES.all() {
        EXECUTABLES.remove(handle)?;
        executable.unload()?;
    }
    READERS.clear();
    CODE_OBJECTS.clear();
    SIGNAL_GROUPS.clear();
    IMAGES.forget_all();
    SAMPLERS.forget_all();
    notes::forget_all();
    locks::forget_all();
    IS_PROFILING.store(false, Relaxed);
    let attached = std::mem::take(&mut *ATTACHED.lock());
    // After a GPU's failure, no memory is released.
    if let Some(core) = Core::started().filter(|core| core.system.check().is_ok()) {
        let allocations = core.memory.allocations;
        for allocation in allocations.matching(|allocation| allocation.is_from_hsa) {
            allocations
                .remove(allocation.address, |_| true)?
                .revoke_export();
        }
        for address in attached {
            core.ipc.memory.close(0, address)?;
        }
    }
    signal::destroy_all();
    Ok(())
}
