//! Bytes that a cache would show wrongly to some reader, and the reports about them.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gpu_sim_machine::Rule;

use crate::Monitor;
use crate::halt::Origin;

/// A byte in a cache, and the work that put it there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub host: usize,
    pub address: u64,
    pub origin: Origin,
}

/// A byte that would be wrong if a certain reader read it now.
#[derive(Clone)]
pub(crate) struct Suspect(Arc<(Hazard, AtomicBool)>);

#[derive(Clone, Copy)]
pub(crate) enum Hazard {
    Dirty(Sample),
    Stale(Sample),
    /// The CPU wrote to this host address through this one of its own.
    InHdp(usize, usize),
}

impl Suspect {
    pub fn new(hazard: Hazard) -> Self {
        Self(Arc::new((hazard, AtomicBool::new(true))))
    }

    pub fn host(&self) -> usize {
        match self.0.0 {
            Hazard::Dirty(sample) | Hazard::Stale(sample) => sample.host,
            Hazard::InHdp(host, _) => host,
        }
    }

    pub fn is_live(&self) -> bool {
        self.0.1.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        self.0.1.store(false, Ordering::Relaxed);
    }

    /// Clears it, and gives its hazard if it was still live.
    pub fn take(&self) -> Option<Hazard> {
        self.0.1.swap(false, Ordering::Relaxed).then_some(self.0.0)
    }
}

impl Hazard {
    pub fn report(self, monitor: Monitor, reader: impl Display) {
        match self {
            Self::Dirty(Sample { address, origin, .. }) => monitor.report(
                Rule::MissingRelease,
                format_args!("{address:#x} was written by {origin} with no system-scope release, and is read by {reader}"),
            ),
            Self::Stale(Sample { address, origin, .. }) => monitor.report(
                Rule::MissingAcquire,
                format_args!(
                    "{address:#x} was cached by {origin}, changed from outside, and is read by {reader} with no \
                     system-scope acquire"
                ),
            ),
            Self::InHdp(_, address) => monitor.report(
                Rule::HdpFlush,
                format_args!("the CPU wrote to VRAM at {address:#x}, which is read by {reader} with no HDP flush"),
            ),
        }
    }
}
