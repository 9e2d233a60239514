//! Why one of the driver's rings cannot go on.

use gpu_sim_engines::Monitor;
use gpu_sim_machine::{LogLevel, Rule};

/// The reason.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// The hardware would hang, until the driver resets it.
    #[error("nothing suitable is mapped at {0:#x}")]
    Fault(u64),
    /// So it would here. The driver's `hang_hws` sends such a header on purpose.
    #[error("the header {0:#010x} is malformed")]
    Malformed(u32),
    /// The hardware might go on.
    #[error("the device lacks {0}")]
    Unsupported(String),
}

impl Stop {
    /// Tells the user that it has stopped a ring of the GPU with this index.
    pub fn report(&self, monitor: Monitor, gpu: usize) {
        let message = format_args!("a ring of the driver on GPU {gpu} has stopped: {self}");
        match self {
            Self::Fault(_) => monitor.report(Rule::Packet, message),
            Self::Malformed(_) => monitor.log(LogLevel::Faults, message),
            Self::Unsupported(_) => monitor.report(Rule::Unsupported, message),
        }
    }
}
