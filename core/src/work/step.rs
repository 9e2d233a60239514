//! One step on a backlog, and one attempt to take it. An attempt never waits.

use std::sync::Arc;

use hsa_backend::{Busy, BusyCause, Channel, SharedCount, Signal, System};

use super::failure::Failure;
use super::gates::Gates;
use super::host_step::{HostStep, Kind};
use super::marker::{Marker, Stage};
use crate::error::{Error, Result};

/// The outcome of a call on a channel, which may be that the channel is busy.
pub type Submitted = hsa_backend::Result<()>;

pub(super) enum Step {
    /// GPU work. `submit` is called again after the channel has answered that it is busy.
    Gpu {
        submit: Box<dyn FnMut(&mut Channel) -> Submitted + Send>,
        bytes_kept: u64,
    },
    /// A wait for a marker of any timeline.
    Wait(Marker, OnFailure),
    /// A promised marker of this timeline.
    Mark {
        marker: Marker,
        kind: MarkKind,
    },
    Host(HostStep),
}

/// What completes a marker.
pub(super) enum MarkKind {
    /// A packet, unless the channel is idle.
    Plain,
    /// A packet, which stamps it.
    Timed,
    /// A kernel that also advances a counter, whose words stay mapped until the marker has failed or
    /// has a timestamp.
    Counted(SharedCount),
}

/// What a timeline does if a marker that it waits for has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    /// It fails with the same error.
    Fail,
    /// It fails too, and the two count as one failure. The null stream's implicit waits do this.
    Inherit,
    /// It waits until the marker is complete, and goes on.
    GoOn,
}

/// How an attempt at a step ended.
pub(super) enum Attempt {
    Done,
    /// The channel cannot take the step yet.
    ChannelBusy(Box<Busy>),
    /// The step must wait until this marker has left this stage.
    MarkerNotSubmitted(Marker, Stage),
    /// The host must wait for GPU work, which ends at this signal.
    GpuStillRunning(Signal),
    /// It is a host step's turn.
    HostStepDue,
    Failed(Failure),
}

impl Attempt {
    pub fn failed(error: impl Into<Error>) -> Self {
        Self::Failed(Failure::new(error.into()))
    }
}

impl From<Submitted> for Attempt {
    fn from(submitted: Submitted) -> Self {
        match submitted {
            Ok(()) => Self::Done,
            Err(hsa_backend::Error::Busy(busy)) => Self::ChannelBusy(busy),
            Err(error) => Self::failed(error),
        }
    }
}

impl Step {
    /// The memory that it keeps until its turn.
    pub fn bytes_kept(&self) -> u64 {
        match self {
            Self::Gpu { bytes_kept, .. } => *bytes_kept,
            Self::Host(step) => step.bytes,
            Self::Wait(..) | Self::Mark { .. } => 0,
        }
    }

    pub fn needs_earlier_results(&self) -> bool {
        match self {
            Self::Gpu { .. } => true,
            Self::Host(step) => step.kind == Kind::Task,
            Self::Wait(..) | Self::Mark { .. } => false,
        }
    }
}

/// A step, with its place on a backlog.
pub(super) struct Entry {
    pub step: Step,
    /// Its number among all the steps that the timeline has ever held back.
    pub serial: u64,
    /// The timeline's failure, if that came before this step.
    pub failure: Option<Arc<Failure>>,
}

impl Entry {
    /// The outcome of the work before this step, so far.
    pub fn earlier_outcome(&self) -> Result {
        match &self.failure {
            Some(failure) => Err(failure.error()),
            None => Ok(()),
        }
    }

    /// Submits the step if it can, or says what it has to wait for.
    pub fn attempt(
        &mut self,
        channel: &mut Channel,
        gates: &mut Gates,
        system: &System,
    ) -> Attempt {
        let has_failed = self.failure.is_some();
        if let Err(gpu_failure) = system.check() {
            if !has_failed {
                return Attempt::failed(gpu_failure);
            }
            // No queue will move again. Only the callbacks are left, which must be told of the
            // failure.
            return match &self.step {
                Step::Host(step) if step.kind == Kind::Callback => Attempt::HostStepDue,
                _ => Attempt::Done,
            };
        }
        match &mut self.step {
            Step::Gpu { submit, .. } => submit(channel).into(),
            Step::Wait(marker, _) if has_failed => wait_for(channel, marker, OnFailure::GoOn),
            Step::Wait(marker, on_failure) => wait_for(channel, marker, *on_failure),
            Step::Mark { marker, kind } => {
                let kind = if has_failed { &MarkKind::Plain } else { kind };
                let submitted = mark(channel, marker.signal(), kind);
                if submitted.is_ok() {
                    marker.set_submitted(system, gates.last());
                }
                submitted.into()
            }
            Step::Host(step) if step.after_gpu => match channel.mark() {
                Ok(Some(signal)) if !signal.is_complete() => Attempt::GpuStillRunning(signal),
                Ok(_) => Attempt::HostStepDue,
                Err(error) => Err(error).into(),
            },
            Step::Host(step) if !has_failed => try_on_gpu(step, channel, gates),
            Step::Host(_) => Attempt::HostStepDue,
        }
    }
}

fn mark(channel: &mut Channel, signal: &Signal, kind: &MarkKind) -> Submitted {
    match kind {
        MarkKind::Plain if channel.is_idle() => {
            signal.complete();
            Ok(())
        }
        MarkKind::Plain | MarkKind::Timed => channel.mark_with(signal),
        // SAFETY: the promise of `MarkKind::Counted`.
        MarkKind::Counted(count) => unsafe { channel.publish_count(count, signal) },
    }
}

/// Makes a gate of a wait, if the wait and the channel allow that.
fn try_on_gpu(step: &mut HostStep, channel: &mut Channel, gates: &mut Gates) -> Attempt {
    let Some(wait) = step.on_gpu.take() else {
        return Attempt::HostStepDue;
    };
    if wait.is_met() {
        channel.acquire_from_system();
        return Attempt::Done;
    }
    match wait.submit(channel) {
        Ok(Some(gate)) => {
            gates.push(gate, std::mem::take(&mut step.what), wait);
            Attempt::Done
        }
        Err(hsa_backend::Error::Busy(busy)) if busy.cause == BusyCause::QueueFull => {
            step.on_gpu = Some(wait);
            Attempt::ChannelBusy(busy)
        }
        // The host can always wait. If the GPU has failed, it finds that too.
        Ok(None) | Err(_) => Attempt::HostStepDue,
    }
}

fn wait_for(channel: &mut Channel, marker: &Marker, on_failure: OnFailure) -> Attempt {
    // The failure is read last, because a marker fails before it is submitted or past its gate.
    let stage = marker.stage();
    let is_behind_gate = marker.is_behind_gate();
    match (marker.failure(), on_failure) {
        (Some(failure), OnFailure::Fail) => Attempt::failed(failure.error()),
        (Some(failure), OnFailure::Inherit) => Attempt::Failed(Failure::inherited(failure)),
        _ if is_behind_gate => Attempt::GpuStillRunning(marker.signal().clone()),
        _ if stage == Stage::Submitted => channel.wait_for(marker.signal()).into(),
        _ => Attempt::MarkerNotSubmitted(marker.clone(), stage),
    }
}
