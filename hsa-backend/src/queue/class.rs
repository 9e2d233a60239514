//! The kinds of compute queue that a channel can ask for.

use std::sync::Arc;

/// How the GPU's scheduler ranks a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Runs when others let it.
    Low,
    /// The default.
    Normal,
    /// Runs first.
    High,
}

/// What a queue must be like to serve a channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueueClass {
    /// An ordinary queue.
    Plain(Priority),
    /// One that runs only on the multiprocessors whose bits are set.
    Masked(Arc<[u32]>),
    /// The GPU's one queue for grids whose workgroups wait for each other.
    Cooperative,
    /// Where the runtime's own work goes when ordinary queues are busy. No stream gets it.
    Reserve,
}

impl QueueClass {
    /// `queue_priority` for KFD, from 0 to 15. libhsakmt's normal is 7 too.
    pub(crate) fn kfd_priority(&self) -> u32 {
        match self {
            Self::Plain(Priority::Low) => 3,
            Self::Plain(Priority::High) => 15,
            _ => 7,
        }
    }

    /// Whether work that wants this class gives the right results on a queue of class `other`. Only
    /// its priority may suffer.
    pub(super) fn can_run_on(&self, other: &Self) -> bool {
        self == other || matches!((self, other), (Self::Plain(_), Self::Plain(_)))
    }

    pub(super) fn is_masked(&self) -> bool {
        matches!(self, Self::Masked(_))
    }

    /// Whether an idle queue can be changed to this class, or from it, without being made anew.
    pub(super) fn is_changeable(&self) -> bool {
        matches!(self, Self::Plain(_) | Self::Masked(_))
    }
}
