//! Putting an exec's work in streams.

use std::sync::Arc;

use hsa_backend::{Batch, Channel};

use super::State;
use crate::error::Result;
use crate::graph::flat::Entry;
use crate::graph::{NodeKind, Work};
use crate::runtime::Runtime;
use crate::stream::{Marker, Stream};

pub(super) enum Piece {
    Kernels(Arc<Kernels>),
    Node(usize),
}

#[derive(Default)]
pub(super) struct Kernels {
    batch: Batch,
    /// Keeps their code loaded while a held stream has yet to submit them.
    work: Vec<Work>,
}

impl State {
    pub(super) fn may_need_caller(&self) -> bool {
        self.flat
            .entries
            .iter()
            .any(|entry| entry.task.work.may_wait() || entry.task.kind() == NodeKind::Host)
    }

    pub(super) fn submit(&mut self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        if let Some((_, marker)) = self.last_launch.as_ref().filter(|(last, _)| !Arc::ptr_eq(last, stream)) {
            stream.wait_for(marker)?;
        }
        let is_home = self.schedule.lanes[0].is_none_or(|device| device == stream.device_index());
        let is_alone = is_home && self.schedule.lanes.len() == 1;
        let start = if is_alone { None } else { stream.record(false)? };
        let first = if is_home { stream.clone() } else { self.streams[0].clone() };
        start.iter().filter(|_| !is_home).try_for_each(|start| first.wait_for(start))?;
        let outcome = self.run_steps(runtime, &first, start.as_ref(), is_alone);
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
        first: &Arc<Stream>,
        start: Option<&Marker>,
        is_alone: bool,
    ) -> Result {
        let mut markers: Vec<Option<Marker>> = Vec::new();
        for (step, pieces) in self.schedule.steps.iter().zip(&mut self.pieces) {
            let stream = if step.lane == 0 { first } else { &self.streams[step.lane] };
            let awaited = step.waits.iter().filter_map(|&other| markers[other].as_ref());
            awaited
                .chain(start.filter(|_| step.waits_for_start))
                .try_for_each(|marker| stream.wait_for(marker))?;
            let pieces = pieces.get_or_insert_with(|| lay_out(runtime, &self.flat.entries, &step.nodes));
            for (position, piece) in pieces.iter().enumerate() {
                let then_mark = position + 1 == pieces.len() && (is_alone || step.is_awaited);
                match piece {
                    Piece::Kernels(kernels) => kernels.submit(stream, then_mark)?,
                    Piece::Node(index) => {
                        let work = &self.flat.entries[*index].task.work;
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
            _ => {
                end_run(&mut pieces, std::mem::take(&mut run));
                pieces.push(Piece::Node(index));
            }
        }
    }
    end_run(&mut pieces, run);
    pieces
}

impl Kernels {
    fn submit(self: &Arc<Self>, stream: &Arc<Stream>, then_mark: bool) -> Result {
        let batch = &self.batch;
        stream.enqueue_borrowed(
            |channel| (!channel.would_block_on(batch)).then(|| Ok(channel.replay(batch, then_mark)?)),
            || {
                let kernels = self.clone();
                (
                    move |channel: &mut Channel| Ok(channel.replay(&kernels.batch, false)?),
                    batch.needs_scratch(),
                )
            },
        )
    }
}
