//! The timelines on which GPUs make copies and complete their signals, with no host thread.
//!
//! A *lane* keeps the allocations of its copies. It does not follow each copy with a marker of its
//! own, which would cost a packet and an interrupt. It closes a batch of them with one, and so does
//! a call that frees memory which the lane still holds.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use coxa_core::memory::Allocation;
use coxa_core::work::{LockedTimeline, Marker, Timeline};
use coxa_core::{Core, MAX_GPUS};
use hsa_backend::{Channel, Gpu, Priority, QueueClass, Route};
use parking_lot::Mutex;

use super::transfer::Transfer;
use crate::error::{Error, Result};
use crate::signal::Signal;

const COPIES_PER_BATCH: usize = 64;

/// For each GPU, one for the copies into its memory and one for the others, so that both directions
/// of a link can be busy.
static LANES: [[OnceLock<Lane>; 2]; MAX_GPUS] = [const { [const { OnceLock::new() }; _] }; _];

struct Lane {
    timeline: Arc<Timeline>,
    /// This is locked before the timeline.
    copies: Mutex<Copies>,
}

/// What a copy uses.
type Copy = (Transfer, Signal);

#[derive(Default)]
struct Copies {
    /// The oldest first, each with the marker that follows it.
    closed: VecDeque<(Marker, Vec<Copy>)>,
    open: Vec<Copy>,
}

impl Copies {
    /// Returns a marker that follows all copies, unless there are none.
    fn close_batch(&mut self, timeline: &mut LockedTimeline<'_>) -> Result<Option<Marker>> {
        if !self.open.is_empty()
            && let Some(marker) = timeline.mark()?
        {
            self.closed
                .push_back((marker, std::mem::take(&mut self.open)));
        }
        Ok(self.closed.back().map(|(marker, _)| marker.clone()))
    }

    /// The caller drops them with no lock held, since that may free memory.
    fn take_finished(&mut self) -> Vec<Vec<Copy>> {
        let mut finished = Vec::new();
        while let Some((_, batch)) = self.closed.pop_front_if(|(marker, _)| marker.is_complete()) {
            finished.push(batch);
        }
        finished
    }

    fn use_any_of(&self, allocation: &Allocation) -> bool {
        // A copy across adjacent mappings holds them as one allocation.
        let overlaps = |held: &Arc<Allocation>| {
            held.address < allocation.address + allocation.size
                && allocation.address < held.address + held.size
        };
        let all = self
            .closed
            .iter()
            .flat_map(|(_, batch)| batch)
            .chain(&self.open);
        all.flat_map(|(transfer, _)| [&transfer.to, &transfer.from])
            .any(|end| end.allocation.as_ref().is_some_and(overlaps))
    }
}

/// Has `gpu` make a copy, and then subtract 1 from `done`.
pub(super) fn submit(
    core: &'static Core,
    gpu: &'static Gpu,
    route: Route,
    transfer: Transfer,
    done: Signal,
) -> Result {
    let is_inbound = transfer.to.is_local_to(gpu);
    let lane = LANES[gpu.index()][usize::from(is_inbound)].get_or_init(|| Lane {
        timeline: core.new_timeline(gpu, QueueClass::Plain(Priority::Normal), "HSA's copies"),
        copies: Mutex::default(),
    });
    let (to, from, extent) = (transfer.to.region, transfer.from.region, transfer.extent);
    let copy = move |channel: &mut Channel| {
        // The runtime does not see what the application's own queues have written.
        channel.acquire_from_system();
        // SAFETY: the transfer's maker answers for the boxes, and the lane keeps their allocations.
        unsafe { channel.copy(to, from, extent, route) }
    };
    let signal = done.handle();
    // SAFETY: every GPU maps every signal, and the lane keeps this one's memory.
    let complete = move |channel: &mut Channel| unsafe { channel.complete_foreign(signal) };
    // SAFETY: as for the two apart.
    let both =
        move |channel: &mut Channel| unsafe { channel.copy_completing(to, from, extent, signal) };

    let mut copies = lane.copies.lock();
    let finished = copies.take_finished();
    let mut timeline = lane.timeline.lock();
    // The copies that an earlier failure dropped have been told, and this one needs none of them.
    timeline.clear_failure();
    copies.open.push((transfer, done.clone()));
    let is_deferred = if Channel::is_small_row(extent) {
        timeline.submit_or_defer(both)?
    } else {
        timeline.submit_or_defer(copy)? | timeline.submit_or_defer(complete)?
    };
    let mut marker = None;
    if is_deferred || copies.open.len() >= COPIES_PER_BATCH {
        marker = copies.close_batch(&mut timeline)?;
    }
    drop((timeline, copies, finished));

    if is_deferred {
        core.completions
            .after(&lane.timeline, marker, move |outcome| {
                if let Err(error) = outcome {
                    Error::from(error).report("a copy");
                    done.fail();
                }
            })?;
    }
    Ok(())
}

/// Waits until no lane holds any of an allocation's bytes. After an error one still does.
pub fn wait_for_copies_of(core: &Core, allocation: &Allocation) -> Result {
    let lanes = LANES[..core.system.gpus().len()].iter().flatten();
    for lane in lanes.filter_map(OnceLock::get) {
        let mut copies = lane.copies.lock();
        if !copies.use_any_of(allocation) {
            continue;
        }
        let marker = copies.close_batch(&mut lane.timeline.lock())?;
        drop(copies);
        if let Some(marker) = marker {
            marker.wait_until_complete(core.system, &"the copies of memory that is to be freed")?;
        }
        let finished = lane.copies.lock().take_finished();
        drop(finished);
    }
    Ok(())
}
