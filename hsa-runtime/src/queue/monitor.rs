//! The thread `coxa-queues`. It gives queues the scratch that firmware asks for, and tells the
//! application's callbacks of a queue's error, a fault or a reset.

use std::time::Duration;

use coxa_core::Core;
use hsa_backend::{Failure, QueueAlarm, TrapCause, thread};
use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex};

use super::table::QUEUES;
use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::status::Status;

/// How often the thread looks for a fault or a reset, which no queue reports.
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);
/// How long a call that has met a failure waits for the callbacks. One of them may be waiting for
/// the caller.
const CALLBACK_GRACE: Duration = Duration::from_secs(1);

static ALARM: OnceCell<&'static QueueAlarm> = OnceCell::new();
static EVENT_HANDLERS: Mutex<Vec<(EventHandler, u64)>> = Mutex::new(Vec::new());
/// Whether the callbacks have heard of the process's failure, or have had their time for it.
static IS_FAILURE_TOLD: Mutex<bool> = Mutex::new(false);
static FAILURE_TOLD: Condvar = Condvar::new();

/// `hsa_amd_event_t`. Each member of its union starts with the agent.
#[repr(C)]
pub struct SystemEvent {
    kind: u32,
    agent: u64,
    /// An address, or a reset's type and cause.
    detail: u64,
    reasons: u32,
}

pub type EventHandler = extern "C" fn(event: &SystemEvent, data: u64) -> Status;

// From `hsa_ext_amd.h`.
const GPU_MEMORY_FAULT_EVENT: u32 = 0;
const GPU_HW_EXCEPTION_EVENT: u32 = 1;
const GPU_MEMORY_ERROR_EVENT: u32 = 2;
const SYSTEM_SHUTDOWN_EVENT: u32 = 3;
const MEMORY_FAULT_PAGE_NOT_PRESENT: u32 = 1;
const MEMORY_FAULT_READ_ONLY: u32 = 2;
const MEMORY_ERROR_MEMORY_IN_USE: u32 = 1;
/// `HSA_AMD_HW_EXCEPTION_RESET_TYPE_OTHER`, and then `HSA_AMD_HW_EXCEPTION_CAUSE_GPU_HANG`.
const RESET_AFTER_A_HANG: u64 = 1 | 1 << 32;

/// Starts the thread, unless it runs already, and returns what wakes it.
pub fn start(core: &'static Core) -> Result<&'static QueueAlarm> {
    let start = || -> Result<_> {
        let alarm = &*Box::leak(Box::new(core.system.new_queue_alarm()?));
        thread::spawn("coxa-queues", move || run(core, alarm))?;
        Ok(alarm)
    };
    ALARM.get_or_try_init(start).copied()
}

pub fn add_event_handler(core: &'static Core, handler: EventHandler, data: u64) -> Result {
    start(core)?;
    EVENT_HANDLERS.lock().push((handler, data));
    Ok(())
}

/// Tells the handlers that the application has tried to free memory which a GPU needs.
pub fn tell_of_memory_in_use(gpu: usize, address: u64) {
    tell_handlers(&SystemEvent {
        kind: GPU_MEMORY_ERROR_EVENT,
        agent: Agent::Gpu(gpu).handle(),
        detail: address,
        reasons: MEMORY_ERROR_MEMORY_IN_USE,
    });
}

/// Tells the handlers that the runtime shuts down, and forgets them.
pub fn tell_of_shut_down() {
    tell_handlers(&SystemEvent {
        kind: SYSTEM_SHUTDOWN_EVENT,
        agent: 0,
        detail: 0,
        reasons: 0,
    });
    EVENT_HANDLERS.lock().clear();
}

/// Lets the callbacks hear of a GPU's failure before the calling thread goes on. A wait has no way
/// to return an error, so they are how most programs learn of it.
pub fn await_failure_callbacks() {
    let has_failed = Core::started().is_some_and(|core| core.system.check().is_err());
    let Some(alarm) = ALARM
        .get()
        .filter(|_| has_failed && !thread::is_background())
    else {
        return;
    };
    let mut is_told = IS_FAILURE_TOLD.lock();
    if !*is_told && alarm.set().is_ok() {
        FAILURE_TOLD.wait_while_for(&mut is_told, |is_told| !*is_told, CALLBACK_GRACE);
        *is_told = true;
    }
}

fn tell_handlers(event: &SystemEvent) {
    let handlers = EVENT_HANDLERS.lock().clone();
    for (handler, data) in handlers {
        handler(event, data);
    }
}

fn run(core: &'static Core, alarm: &QueueAlarm) {
    loop {
        if let Err(error) = alarm.sleep(HEALTH_INTERVAL) {
            log::info!("{error}");
            std::thread::sleep(HEALTH_INTERVAL);
        }
        thread::survive(serve_queues);
        if let Err(hsa_backend::Error::Gpu(failure)) = core.system.probe() {
            // A bad packet may be the failure's cause, and may have come since the last look.
            thread::survive(serve_queues);
            thread::survive(|| tell_of_failure(failure));
            *IS_FAILURE_TOLD.lock() = true;
            FAILURE_TOLD.notify_all();
            return;
        }
    }
}

fn serve_queues() {
    for queue in QUEUES.all_hardware() {
        let Err(error) = queue.serve() else { continue };
        error.report("a queue");
        // The callback comes before the waits end, so that their threads find the error noted.
        queue.tell(error.status());
        if let Err(error) = queue.stop() {
            error.report("a queue");
        }
    }
}

fn tell_of_failure(failure: &'static Failure) {
    Error::from(hsa_backend::Error::Gpu(failure)).report("a queue");
    let status = match *failure {
        Failure::Reset => {
            if QUEUES.all_hardware().iter().any(|queue| queue.has_failed()) {
                log::warn!(
                    "there may have been no reset: Linux 6.1 reports a bad packet with the same event"
                );
            }
            // KFD's event does not say which GPU it was.
            tell_handlers(&SystemEvent {
                kind: GPU_HW_EXCEPTION_EVENT,
                agent: Agent::Gpu(0).handle(),
                detail: RESET_AFTER_A_HANG,
                reasons: 0,
            });
            Status::FATAL
        }
        Failure::PageFault {
            gpu,
            page,
            read_only,
            ..
        } => {
            tell_handlers(&SystemEvent {
                kind: GPU_MEMORY_FAULT_EVENT,
                agent: Agent::Gpu(gpu).handle(),
                detail: page,
                reasons: if read_only {
                    MEMORY_FAULT_READ_ONLY
                } else {
                    MEMORY_FAULT_PAGE_NOT_PRESENT
                },
            });
            Status::MEMORY_FAULT
        }
        Failure::Trap {
            cause: TrapCause::IllegalInstruction,
            ..
        } => Status::ILLEGAL_INSTRUCTION,
        Failure::Trap {
            cause: TrapCause::BadAddress,
            ..
        } => Status::MEMORY_APERTURE_VIOLATION,
        Failure::Trap { .. } => Status::EXCEPTION,
        Failure::QueueStopped { .. } => Status::FATAL,
    };
    for queue in QUEUES.all_hardware() {
        queue.tell(status);
    }
}
