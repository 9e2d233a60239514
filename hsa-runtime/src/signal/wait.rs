//! Waiting until signals meet conditions.

use std::fmt;
use std::time::{Duration, Instant};

use coxa_core::Core;
use hsa_backend::{Stall, WaitManner, spin};

use super::table::Signal;
use crate::error::{Result, ensure};

/// How long a wait that may block spins first. A short kernel ends sooner than a sleeper could wake.
const BRIEF_SPIN: Duration = Duration::from_micros(100);

#[derive(Clone, Copy)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    AtLeast,
}

/// A signal, and what its value is to become.
#[derive(Clone)]
pub struct Wanted {
    pub signal: Signal,
    pub condition: Condition,
    pub value: i64,
}

impl Wanted {
    #[inline]
    pub fn is_met_by(&self, value: i64) -> bool {
        match self.condition {
            Condition::Equal => value == self.value,
            Condition::NotEqual => value != self.value,
            Condition::Less => value < self.value,
            Condition::AtLeast => value >= self.value,
        }
    }

    /// The signal's value, if it meets the condition.
    #[inline]
    pub fn met(&self) -> Option<i64> {
        Some(self.signal.load()).filter(|&value| self.is_met_by(value))
    }

    pub(super) fn is_hopeless(&self) -> bool {
        self.signal.is_destroyed() || self.signal.is_abandoned()
    }

    /// Fails if nothing is left that would meet the condition.
    pub(super) fn check_hope(&self) -> Result {
        let handle = self.signal.handle();
        ensure!(
            !self.signal.is_destroyed(),
            INVALID_SIGNAL,
            "signal {handle:#x} was destroyed during the wait"
        );
        ensure!(
            !self.signal.is_abandoned(),
            ERROR,
            "signal {handle:#x} will not be completed: its queue has stopped, or its copy has failed"
        );
        Ok(())
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relation = match self.condition {
            Condition::Equal => "",
            Condition::NotEqual => "other than ",
            Condition::Less => "less than ",
            Condition::AtLeast => "at least ",
        };
        let signal = &self.signal;
        write!(
            f,
            "signal {:#x}, which is {}",
            signal.handle(),
            signal.load()
        )?;
        if signal.shared_page().is_some() {
            f.write_str(" and is shared with other processes")?;
        }
        write!(f, ", to be {relation}{}", self.value)
    }
}

/// How long a thread waits, and how.
#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Duration,
    /// Whether it only spins.
    pub is_active: bool,
}

/// Waits until `ready`, which looks at the signals of `wanted`. Returns false at the timeout.
pub fn wait_until(
    core: &Core,
    wanted: &[Wanted],
    patience: Patience,
    mut ready: impl FnMut() -> bool,
) -> Result<bool> {
    let brief_spin = BRIEF_SPIN.min(patience.timeout);
    if spin(&mut ready, brief_spin) {
        return Ok(true);
    }
    let manner = WaitManner {
        is_active: patience.is_active,
        is_polled: wanted.iter().any(|one| one.signal.is_polled()),
        deadline: Instant::now().checked_add(patience.timeout - brief_spin),
    };
    let sleeps_on = wanted.iter().filter(|_| !patience.is_active);
    let _watches: Vec<_> = sleeps_on.map(|one| one.signal.watch()).collect();
    let mut is_ready = false;
    let mut is_over = || {
        is_ready = ready();
        is_ready || wanted.iter().any(Wanted::is_hopeless)
    };
    core.system
        .wait_as(manner, &mut is_over, &|| stall(core, wanted))?;
    if !is_ready {
        wanted.iter().try_for_each(Wanted::check_hope)?;
    }
    Ok(is_ready)
}

fn stall(core: &Core, wanted: &[Wanted]) -> Stall {
    let mut stall = Stall {
        what: String::new(),
        progress: 0,
    };
    if let Some(first) = wanted.iter().find(|one| one.met().is_none()) {
        stall.what = first.to_string();
    }
    for one in wanted {
        stall.progress = stall.progress.wrapping_add(one.signal.load() as u64);
    }
    for gpu in core.system.gpus() {
        let (kernels, progress) = gpu.client_progress();
        if let Some(kernels) = kernels {
            stall.what += &format!("; GPU {} last got to kernel {kernels}", gpu.index());
        }
        stall.progress = stall.progress.wrapping_add(progress << 32);
    }
    stall
}
