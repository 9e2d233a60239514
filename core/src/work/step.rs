//! One step on a backlog, and one attempt to take it. An attempt never waits.

use std::sync::Arc;

use hsa_backend::{Busy, Channel, Signal, System};

use super::failure::Failure;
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
        is_timed: bool,
    },
    Host(HostStep),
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
    /// A host step must wait for the earlier GPU work, which ends at this signal.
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
    pub fn attempt(&mut self, channel: &mut Channel, system: &System) -> Attempt {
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
            Step::Mark { marker, is_timed } => {
                let needs_packet = (*is_timed && !has_failed) || !channel.is_idle();
                if !needs_packet {
                    marker.signal().complete();
                } else if let Err(error) = channel.mark_with(marker.signal()) {
                    return Err(error).into();
                }
                marker.set_submitted(system);
                Attempt::Done
            }
            Step::Host(step) if step.after_gpu => match channel.mark() {
                Ok(Some(signal)) if !signal.is_complete() => Attempt::GpuStillRunning(signal),
                Ok(_) => Attempt::HostStepDue,
                Err(error) => Err(error).into(),
            },
            Step::Host(_) => Attempt::HostStepDue,
        }
    }
}

fn wait_for(channel: &mut Channel, marker: &Marker, on_failure: OnFailure) -> Attempt {
    // The stage is read first, because a marker fails before it is submitted.
    let stage = marker.stage();
    match (marker.failure(), on_failure) {
        (Some(failure), OnFailure::Fail) => Attempt::failed(failure.error()),
        (Some(failure), OnFailure::Inherit) => Attempt::Failed(Failure::inherited(failure)),
        _ if stage == Stage::Submitted => channel.wait_for(marker.signal()).into(),
        _ => Attempt::MarkerNotSubmitted(marker.clone(), stage),
    }
}
