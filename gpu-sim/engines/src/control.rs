//! The state of a queue that its driver, its command processor and its waves share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use gpu_sim_hub::Counter;
use gpu_sim_isa::Gws;
use gpu_sim_machine::{Injection, Rule};

use crate::halt::{Halt, Origin};
use crate::memory::Use;
use crate::{Caching, Context, Mapping, Monitor};

/// The state of a queue that its driver can change while it runs.
pub struct Control {
    /// Its address space.
    pub context: Arc<Context>,
    /// The driver's number for it.
    pub id: u32,
    /// Its doorbell's index in the page.
    pub doorbell_id: u32,
    /// Whether it is scheduled.
    pub active: AtomicBool,
    /// Whether the driver has mapped it again since its last dispatch.
    pub was_remapped: AtomicBool,
    pub(crate) destroyed: AtomicBool,
    pub(crate) gws: OnceLock<Gws>,
}

impl Control {
    /// The state of a new, scheduled queue.
    pub fn new(context: Arc<Context>, id: u32, doorbell_id: u32) -> Arc<Self> {
        Arc::new(Self {
            context,
            id,
            doorbell_id,
            active: true.into(),
            was_remapped: false.into(),
            destroyed: false.into(),
            gws: OnceLock::new(),
        })
    }

    /// Gives it the global wave sync resources.
    pub fn grant_gws(&self) {
        self.gws.get_or_init(Gws::default);
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.destroyed.load(Ordering::Acquire) || self.context.is_stopped()
    }

    pub(crate) fn may_run(&self) -> bool {
        self.active.load(Ordering::Acquire) && !self.is_dead()
    }

    pub(crate) fn origin(&self, unit: &'static str, position: u64) -> Origin {
        Origin {
            gpu: self.context.gpu.index,
            queue: self.id,
            unit,
            position,
        }
    }

    /// Counts a packet that is about to start, and stops here if a reset was asked for at it.
    pub(crate) fn count_packet(&self, counter: Counter) -> Result<(), Halt> {
        let Monitor { options, host, .. } = self.context.shared.monitor;
        host.add(counter, 1);
        let total = || host.add(Counter::Packets, 0) + host.add(Counter::SdmaPackets, 0);
        if !options.injections.is_empty() && options.injects(Injection::ResetAtPacket(total())) {
            host.schedule_reset(self.context.gpu.index, std::time::Duration::ZERO);
            return Err(Halt::Reported);
        }
        Ok(())
    }

    /// The mapping of a word that is polled, by this GPU or by whoever waits for it.
    pub(crate) fn polled(&self, address: u64, purpose: Use) -> Result<Arc<Mapping>, Halt> {
        let mapping = self.context.space.translate(address, purpose)?;
        if mapping.caching != Caching::Coherent
            && self
                .context
                .shared
                .monitor
                .options
                .reports(Rule::CachedSignal)
        {
            return Err(Halt::Broken(
                Rule::CachedSignal,
                format!("the polled word at {address:#x} is in cached memory"),
            ));
        }
        Ok(mapping)
    }
}
