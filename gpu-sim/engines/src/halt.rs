//! Why work stops, and where it came from.

use std::fmt;

use gpu_sim_machine::Rule;

use crate::PageFault;

/// Why a queue cannot go on.
#[derive(Debug)]
pub enum Halt {
    /// The hardware tells the driver.
    Fault(PageFault),
    /// The hardware would hang or do harm.
    Broken(Rule, String),
    /// Whoever should know has been told.
    Reported,
}

impl From<PageFault> for Halt {
    fn from(fault: PageFault) -> Self {
        Self::Fault(fault)
    }
}

/// Where a piece of work came from, for reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub(crate) gpu: usize,
    pub(crate) queue: u32,
    /// What `position` counts.
    pub(crate) unit: &'static str,
    pub(crate) position: u64,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} of queue {} on GPU {}",
            self.unit, self.position, self.queue, self.gpu
        )
    }
}
