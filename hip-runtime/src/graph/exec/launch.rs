//! Putting an exec's work in streams.

use std::sync::Arc;

use hsa_backend::{AfterBatch, Batch, Channel};

use crate::error::Result;
use crate::graph::Work;
use crate::graph::flat::Entry;
use crate::graph::schedule::Schedule;
use crate::memory::Plan;
use crate::runtime::Runtime;
use crate::stream::{Marker, Stream};

/// What a launch needs, apart from the nodes that the application can change meanwhile.
pub(super) struct Launcher {
    /// For each step of the schedule, what it submits.
    pub pieces: Vec<Vec<Piece>>,
    /// The memory that the graph allocates, with one plan for each device.
    pub plans: Vec<Arc<Plan>>,
    /// The streams of the lanes. Lane 0 needs its own only for a launch from another device.
    pub streams: Vec<Arc<Stream>>,
    pub last_launch: Option<(Arc<Stream>, Marker)>,
    pub has_written_pageable: bool,
}

pub(super) enum Piece {
    Kernels(Arc<Kernels>),
    Node(Work),
}

#[derive(Default)]
pub(super) struct Kernels {
    batch: Batch,
    /// Keeps their code loaded while a held stream has yet to submit them.
    work: Vec<Work>,
}

impl Launcher {
    #[inline]
    pub fn submit(&mut self, runtime: &'static Runtime, schedule: &Schedule, stream: &Arc<Stream>) -> Result {
        if let Some((_, marker)) = self.last_launch.as_ref().filter(|(last, _)| !Arc::ptr_eq(last, stream)) {
            stream.wait_for_completion(marker)?;
        }
        if self.plans.is_empty() {
            self.submit_lanes(runtime, schedule, stream)
        } else {
            self.submit_with_memory(runtime, schedule, stream)
        }
    }

    #[inline(never)]
    fn submit_with_memory(
        &mut self,
        runtime: &'static Runtime,
        schedule: &Schedule,
        stream: &Arc<Stream>,
    ) -> Result {
        let mut residences = Vec::new();
        let outcome = (|| {
            for plan in &self.plans {
                residences.push(plan.enter(runtime, stream)?);
            }
            self.submit_lanes(runtime, schedule, stream)
        })();
        if outcome.is_err() {
            // Some of the work may be in any of the lanes, with no marker after it.
            runtime.retire(runtime.devices, residences);
            return outcome;
        }
        for residence in residences {
            residence.leave_at(self.last_launch.as_ref().map(|(_, end)| end.clone()));
        }
        Ok(())
    }

    fn submit_lanes(
        &mut self,
        runtime: &'static Runtime,
        schedule: &Schedule,
        stream: &Arc<Stream>,
    ) -> Result {
        let is_home = schedule.lanes[0].is_none_or(|device| device == stream.device_index());
        let is_alone = is_home && schedule.lanes.len() == 1;
        let mut start = None;
        if !is_alone {
            // An earlier launch has passed its lanes' failures on to its own stream.
            self.streams.iter().for_each(|lane| lane.forget_failure());
            start = stream.record(false)?;
        }
        let first = if is_home { stream.clone() } else { self.streams[0].clone() };
        start.iter().filter(|_| !is_home).try_for_each(|start| first.wait_for(start))?;
        let outcome = self.run_steps(runtime, schedule, &first, start.as_ref(), is_alone);
        // Also after a failure, so that nothing runs unseen by the stream.
        for lane in &self.streams[usize::from(is_home)..] {
            lane.marker()?.iter().try_for_each(|end| stream.wait_for(end))?;
        }
        self.last_launch = stream.record(false)?.map(|marker| (stream.clone(), marker));
        outcome
    }

    /// With `is_alone` the launch ends with the last step, whose doorbell can then cover the marker.
    fn run_steps(
        &mut self,
        runtime: &'static Runtime,
        schedule: &Schedule,
        first: &Arc<Stream>,
        start: Option<&Marker>,
        is_alone: bool,
    ) -> Result {
        let mut markers: Vec<Option<Marker>> = Vec::new();
        for (step, pieces) in schedule.steps.iter().zip(&self.pieces) {
            let stream = if step.lane == 0 { first } else { &self.streams[step.lane] };
            let awaited = step.waits.iter().filter_map(|&other| markers[other].as_ref());
            awaited
                .chain(start.filter(|_| step.waits_for_start))
                .try_for_each(|marker| stream.wait_for(marker))?;
            for (position, piece) in pieces.iter().enumerate() {
                let then_mark = position + 1 == pieces.len() && (is_alone || step.is_awaited);
                match piece {
                    Piece::Kernels(kernels) => kernels.submit(stream, then_mark)?,
                    Piece::Node(Work::Free(address)) if runtime.release_in_launch(&self.plans, *address) => {}
                    Piece::Node(work) => {
                        if let Work::Copy(copy) = work {
                            self.has_written_pageable |=
                                runtime.memory.allocations.find(copy.to.address).is_none();
                        }
                        work.submit(runtime, stream)?
                    }
                }
            }
            if !is_alone {
                markers.push(if step.is_awaited { stream.record(false)? } else { None });
            }
        }
        Ok(())
    }
}

pub(super) fn lay_out(runtime: &Runtime, entries: &[Entry], nodes: &[usize]) -> Vec<Piece> {
    let (mut pieces, mut run) = (Vec::new(), Kernels::default());
    let end_run = |pieces: &mut Vec<Piece>, run: Kernels| {
        pieces.extend((!run.batch.is_empty()).then(|| Piece::Kernels(Arc::new(run))));
    };
    for &index in nodes.iter().filter(|&&index| entries[index].is_enabled) {
        match &entries[index].task.work {
            work @ Work::Kernel(kernel)
                if !kernel.is_cooperative && kernel.launch.borrow().is_plain(runtime) =>
            {
                run.batch.push(&kernel.launch.borrow().dispatch());
                run.work.push(work.clone());
            }
            Work::Empty | Work::Child(_) => {}
            work => {
                end_run(&mut pieces, std::mem::take(&mut run));
                pieces.push(Piece::Node(work.clone()));
            }
        }
    }
    end_run(&mut pieces, run);
    pieces
}

impl Kernels {
    fn submit(self: &Arc<Self>, stream: &Arc<Stream>, then_mark: bool) -> Result {
        let batch = &self.batch;
        let after = if then_mark { AfterBatch::Mark } else { AfterBatch::Nothing };
        stream.enqueue_borrowed(
            // SAFETY: the application answers for its kernels and their arguments.
            |channel| unsafe { channel.replay(batch, after) },
            || {
                let kernels = self.clone();
                // SAFETY: the application answers for its kernels and their arguments.
                (
                    move |channel: &mut Channel| unsafe {
                        channel.replay(&kernels.batch, AfterBatch::Nothing)
                    },
                    0,
                )
            },
        )
    }
}
