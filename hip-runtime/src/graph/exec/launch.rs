//! Putting an exec's work in streams.

use std::sync::Arc;

use coxa_core::GpuSet;
use coxa_core::trace;
use coxa_core::work::{Marker, Submitted};
use hsa_backend::{AfterBatch, Batch, Channel};

use crate::error::Result;
use crate::graph::definition::Work;
use crate::graph::flat::Entry;
use crate::graph::schedule::Schedule;
use crate::memory::Plan;
use crate::runtime::Runtime;
use crate::stream::Stream;

/// What a launch needs. It has its own copy of the nodes, since the application can change those
/// meanwhile.
pub(super) struct Launcher {
    pub runtime: &'static Runtime,
    /// For each step of the schedule, what it submits.
    pub submissions: Vec<Vec<Submission>>,
    /// The memory that the graph allocates, with one plan for each device.
    pub plans: Vec<Arc<Plan>>,
    /// One for each stream of the schedule. The first is used only for a launch from a stream of
    /// another device. Otherwise the application's stream takes its place.
    pub streams: Vec<Arc<Stream>>,
    /// Whether its nodes are kernels and nothing else, even those that are disabled. One launch then
    /// needs no write-back of the caches for the next to see its results.
    pub has_only_kernels: bool,
    /// The stream and the end of the last launch. That may release at agent scope only.
    pub last_launch: Option<(Arc<Stream>, Marker)>,
    /// Whether a copy into pageable memory has been submitted since this was last cleared.
    pub has_written_pageable: bool,
}

pub(super) enum Submission {
    Kernels(Arc<Kernels>),
    Node(Work),
}

/// A run of kernels whose packets and arguments are laid out, and only need to be copied into a
/// queue.
#[derive(Default)]
pub(super) struct Kernels {
    batch: Batch,
    /// Keeps their code loaded while a held stream has yet to submit them.
    work: Vec<Work>,
}

impl Launcher {
    /// # Safety
    ///
    /// As for [`Work::submit`], for every node.
    pub unsafe fn submit(&mut self, schedule: &Schedule, stream: &Arc<Stream>) -> Result {
        if let Some((last_stream, last_end)) = &self.last_launch
            && !Arc::ptr_eq(last_stream, stream)
        {
            stream.wait_for_completion(last_end)?;
        }
        if let Some(kernels) = self.single_batch(schedule, stream) {
            // SAFETY: the caller's promise.
            let end = unsafe { kernels.submit_with_end(stream) }?;
            self.last_launch = end.map(|end| (stream.clone(), end));
            return Ok(());
        }
        let mut uses = Vec::new();
        let entered = self
            .plans
            .iter()
            .try_for_each(|plan| plan.enter(stream).map(|guard| uses.push(guard)));
        // SAFETY: the caller's promise.
        let outcome = entered
            .map_err(Into::into)
            .and_then(|()| unsafe { self.fork_and_join(schedule, stream) });
        if outcome.is_err() && !uses.is_empty() {
            // Some of the work may be in any of the streams, with no marker after it.
            self.runtime.devices.drop_after_work(GpuSet::ALL, uses);
            return outcome;
        }
        for guard in uses {
            guard.end_at(self.last_launch.as_ref().map(|(_, end)| end.clone()));
        }
        outcome
    }

    /// The batch that is all of a launch in `stream`, if there is one.
    fn single_batch(&self, schedule: &Schedule, stream: &Stream) -> Option<&Arc<Kernels>> {
        let [step] = &self.submissions[..] else {
            return None;
        };
        let [Submission::Kernels(kernels)] = &step[..] else {
            return None;
        };
        let is_in_stream = schedule.streams[..] == [Some(stream.device_index())];
        (self.has_only_kernels && is_in_stream && !trace::is_on()).then_some(kernels)
    }

    /// Submits the steps, so that all of them come after the work in `stream`, and its later work
    /// after them.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    unsafe fn fork_and_join(&mut self, schedule: &Schedule, stream: &Arc<Stream>) -> Result {
        let starts_in_callers =
            schedule.streams[0].is_none_or(|device| device == stream.device_index());
        let first_own = usize::from(starts_in_callers);
        let mut fork = None;
        if first_own < self.streams.len() {
            // An earlier launch has passed the failures of these on to its own stream.
            for own in &self.streams {
                own.forget_failure();
            }
            fork = stream.record()?;
        }
        let first = if starts_in_callers {
            stream.clone()
        } else {
            self.streams[0].clone()
        };
        if !starts_in_callers && let Some(fork) = &fork {
            first.wait_for(fork)?;
        }
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.submit_steps(schedule, &first, fork.as_ref()) };
        // The join is made even after a failure, so that nothing runs unseen by the application's
        // stream.
        for own in &self.streams[first_own..] {
            if let Some(end) = own.marker()? {
                stream.wait_for(&end)?;
            }
        }
        self.last_launch = stream.record()?.map(|end| (stream.clone(), end));
        outcome
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    unsafe fn submit_steps(
        &mut self,
        schedule: &Schedule,
        first: &Arc<Stream>,
        fork: Option<&Marker>,
    ) -> Result {
        let runtime = self.runtime;
        let has_one_stream = schedule.streams.len() == 1;
        // The end of each step so far, if another waits for it.
        let mut ends: Vec<Option<Marker>> = Vec::new();
        for (step, submissions) in schedule.steps.iter().zip(&self.submissions) {
            let stream = if step.stream == 0 {
                first
            } else {
                &self.streams[step.stream]
            };
            let awaited = step.waits.iter().filter_map(|&other| ends[other].as_ref());
            for marker in awaited.chain(fork.filter(|_| step.waits_for_start)) {
                stream.wait_for(marker)?;
            }
            for (position, submission) in submissions.iter().enumerate() {
                match submission {
                    // A profiler may start after the graph was laid out, and times each kernel.
                    Submission::Kernels(kernels) if trace::is_on() && trace::wants_work() => {
                        for work in &kernels.work {
                            // SAFETY: the caller's promise.
                            unsafe { work.submit(runtime, stream) }?;
                        }
                    }
                    Submission::Kernels(kernels) => {
                        // If a marker follows anyway, the doorbell of the kernels can cover it.
                        let is_before_marker = position + 1 == submissions.len()
                            && (has_one_stream || step.is_awaited);
                        let after = if is_before_marker {
                            AfterBatch::Mark
                        } else {
                            AfterBatch::Nothing
                        };
                        // SAFETY: the caller's promise.
                        unsafe { kernels.submit(stream, after) }?;
                    }
                    Submission::Node(Work::Free(address))
                        if runtime
                            .memory
                            .graphs
                            .free_in_launch(stream, &self.plans, *address) => {}
                    Submission::Node(work) => {
                        if let Work::Copy(copy) = work {
                            self.has_written_pageable |=
                                runtime.memory.allocations.find(copy.to.address).is_none();
                        }
                        // SAFETY: the caller's promise.
                        unsafe { work.submit(runtime, stream) }?;
                    }
                }
            }
            if !has_one_stream {
                ends.push(if step.is_awaited {
                    stream.record()?
                } else {
                    None
                });
            }
        }
        Ok(())
    }
}

/// Turns the enabled ones of some entries into submissions, with each run of plain kernels as one.
pub(super) fn lay_out(runtime: &Runtime, entries: &[Entry], indices: &[usize]) -> Vec<Submission> {
    let mut submissions = Vec::new();
    let mut run = Kernels::default();
    for entry in indices
        .iter()
        .map(|&index| &entries[index])
        .filter(|entry| entry.is_enabled)
    {
        match &entry.task.work {
            work @ Work::Kernel(kernel)
                if !kernel.is_cooperative && kernel.launch.borrow().is_only_a_packet(runtime) =>
            {
                run.batch.push(&kernel.launch.borrow().dispatch());
                run.work.push(work.clone());
            }
            Work::Empty | Work::Child(_) => {}
            work => {
                submissions.extend(std::mem::take(&mut run).into_submission());
                submissions.push(Submission::Node(work.clone()));
            }
        }
    }
    submissions.extend(run.into_submission());
    submissions
}

impl Kernels {
    fn into_submission(self) -> Option<Submission> {
        (!self.batch.is_empty()).then(|| Submission::Kernels(Arc::new(self)))
    }

    /// # Safety
    ///
    /// Each kernel must touch only memory that it may, and this must stay until they are done.
    unsafe fn submit(self: &Arc<Self>, stream: &Stream, after: AfterBatch) -> coxa_core::Result {
        stream.gpu().prepare_replay(&self.batch);
        // SAFETY: the caller's promise.
        unsafe {
            stream.enqueue_borrowed(
                |channel| channel.replay(&self.batch, after),
                || (self.replay_later(), 0),
            )
        }
    }

    /// Like [`submit`](Self::submit), and returns a marker after which they are done.
    ///
    /// # Safety
    ///
    /// As for `submit`.
    unsafe fn submit_with_end(
        self: &Arc<Self>,
        stream: &Stream,
    ) -> coxa_core::Result<Option<Marker>> {
        stream.gpu().prepare_replay(&self.batch);
        // SAFETY: the caller's promise, and a batch that is a submission is not empty.
        unsafe {
            stream.enqueue_marked(
                |channel| channel.replay_with_end(&self.batch),
                || self.replay_later(),
            )
        }
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    unsafe fn replay_later(self: &Arc<Self>) -> impl FnMut(&mut Channel) -> Submitted + use<> {
        let kernels = self.clone();
        // SAFETY: the caller's promise.
        move |channel| unsafe { channel.replay(&kernels.batch, AfterBatch::Nothing) }
    }
}

impl Submission {
    /// Whether a launch that is under way may read memory that this owns.
    pub fn has_memory(&self) -> bool {
        matches!(self, Self::Kernels(kernels) if kernels.batch.has_memory())
    }
}
