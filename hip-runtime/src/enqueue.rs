//! Where a stream's work goes: into the graph that the stream is being captured into, or else to
//! the GPU.
//!
//! The functions that take the application's addresses are `unsafe`. Their contract is that of the
//! `submit` that they call, and if the work is captured, it must hold whenever the graph is
//! launched.

use std::sync::Arc;

use hsa_backend::GridSync;

use crate::error::Result;
use crate::event::Event;
use crate::graph::kernel_node::{self, LaunchKind};
use crate::graph::{Exec, Task, Work, capture, memory_nodes};
use crate::launch::Launch;
use crate::memory::{PlannedAllocation, Pool};
use crate::runtime::Runtime;
use crate::stream::Stream;
use crate::transfer::{Fill, Transfer};

/// What a capture makes of an event's record, or of a wait for it.
#[derive(Clone, Copy)]
pub enum CaptureAs {
    /// An edge between nodes of the graph.
    Edge,
    /// A node that uses the event itself whenever the graph runs.
    Node,
}

/// What the variants of a launch add to the plain one.
#[derive(Default)]
pub struct LaunchOptions {
    pub kind: LaunchKind,
    /// Whether the kernel may overlap the work before it.
    pub in_any_order: bool,
    pub record_before: Option<Arc<Event>>,
    pub record_after: Option<Arc<Event>>,
}

/// `identity` is what the application calls the kernel: its host address, or its handle.
///
/// # Safety
///
/// As for [`Launch::submit`].
#[inline(always)]
pub unsafe fn launch(
    runtime: &Runtime,
    stream: &Arc<Stream>,
    identity: u64,
    launch: &Launch<'_>,
) -> Result {
    if capture_launch(stream, identity, *launch, LaunchKind::Plain)? {
        return Ok(());
    }
    // SAFETY: the caller answers for the kernel.
    unsafe { launch.submit(runtime, stream) }
}

/// # Safety
///
/// As for [`Launch::submit`].
pub unsafe fn launch_with(
    runtime: &Runtime,
    stream: &Arc<Stream>,
    identity: u64,
    launch: Launch<'_>,
    options: &LaunchOptions,
) -> Result {
    if let Some(event) = &options.record_before {
        record(stream, event, CaptureAs::Edge)?;
    }
    if !capture_launch(stream, identity, launch, options.kind)? {
        let unordered = launch.shape.in_any_order();
        let launch = if options.in_any_order {
            Launch {
                shape: &unordered,
                ..launch
            }
        } else {
            launch
        };
        // SAFETY: the caller answers for the kernel.
        unsafe {
            match options.kind {
                LaunchKind::Plain => launch.submit(runtime, stream)?,
                LaunchKind::Cooperative => {
                    launch.submit_cooperative(runtime, stream, GridSync::default())?
                }
            }
        }
    }
    if let Some(event) = &options.record_after {
        record(stream, event, CaptureAs::Edge)?;
    }
    Ok(())
}

/// Returns whether the stream was being captured. The launch comes by value so that it can stay in
/// registers.
#[inline(always)]
fn capture_launch(
    stream: &Stream,
    identity: u64,
    launch: Launch<'_>,
    kind: LaunchKind,
) -> Result<bool> {
    capture::takes(stream, move || {
        launch.check_device(stream)?;
        if kind == LaunchKind::Cooperative {
            launch.check_cooperative()?;
        }
        Ok(kernel_node::task(identity, launch, kind))
    })
}

/// # Safety
///
/// As for [`Transfer::submit`].
#[inline]
pub unsafe fn copy(runtime: &Runtime, stream: &Stream, transfer: Transfer) -> Result {
    let to_task = || Ok(memory_nodes::copy(runtime, transfer)?.into());
    if transfer.extent.bytes() != 0 && capture::takes(stream, to_task)? {
        return Ok(());
    }
    // SAFETY: the caller answers for the memory.
    unsafe { transfer.submit(runtime, stream) }
}

/// # Safety
///
/// As for [`Fill::submit`].
pub unsafe fn fill(runtime: &Runtime, stream: &Stream, fill: Fill) -> Result {
    let to_task = || Ok(memory_nodes::fill(runtime, fill)?.into());
    if fill.extent.bytes() != 0 && capture::takes(stream, to_task)? {
        return Ok(());
    }
    // SAFETY: the caller answers for the memory.
    unsafe { fill.submit(runtime, stream) }
}

/// Work that is the same in a stream as in a graph: a host function, semaphores, or values in
/// memory.
///
/// # Safety
///
/// As for [`Work::submit`].
pub unsafe fn task(runtime: &Runtime, stream: &Arc<Stream>, task: Task) -> Result {
    if capture::takes(stream, || Ok(task.clone()))? {
        return Ok(());
    }
    // SAFETY: the caller answers for the work.
    unsafe { task.work.submit(runtime, stream) }
}

/// # Safety
///
/// As for [`Exec::launch`].
pub unsafe fn graph(stream: &Arc<Stream>, exec: &Arc<Exec>) -> Result {
    if capture::takes(stream, || Ok(Work::Child(exec.to_graph()?).into()))? {
        return Ok(());
    }
    // SAFETY: the caller answers for the graph's nodes.
    unsafe { exec.launch(stream) }
}

#[inline(always)]
pub fn record(stream: &Stream, event: &Arc<Event>, capture_as: CaptureAs) -> Result {
    let is_captured = match capture_as {
        CaptureAs::Edge => capture::takes_record(stream, event)?,
        CaptureAs::Node => capture::takes(stream, || Ok(Work::Record(event.clone()).into()))?,
    };
    if is_captured {
        Ok(())
    } else {
        event.record(stream)
    }
}

pub fn wait(stream: &Arc<Stream>, event: &Arc<Event>, capture_as: CaptureAs) -> Result {
    let is_captured = match capture_as {
        CaptureAs::Edge => capture::takes_wait(stream, event)?,
        CaptureAs::Node => capture::takes(stream, || Ok(Work::Wait(event.clone()).into()))?,
    };
    if is_captured {
        Ok(())
    } else {
        event.make_stream_wait(stream)
    }
}

/// Returns the address. A captured allocation comes from the graphs' memory, and only takes the
/// pool's device and peers.
pub fn allocate(
    runtime: &Runtime,
    stream: &Arc<Stream>,
    pool: &Arc<Pool>,
    size: u64,
) -> Result<u64> {
    if size == 0 {
        return Ok(0);
    }
    let mut captured = None;
    let plan = || {
        let memory = runtime.memory.graphs.on(pool.device);
        let planned = PlannedAllocation::new(memory, size, pool.peers().collect())?;
        captured = Some(planned.clone());
        Ok(Work::Allocate(planned).into())
    };
    if capture::takes(stream, plan)?
        && let Some(planned) = captured
    {
        // It has an address only now that it is in a graph.
        return Ok(planned.address());
    }
    pool.allocate(stream, size)
}

pub fn free(runtime: &Runtime, stream: &Stream, address: u64) -> Result {
    if capture::takes(stream, || Ok(memory_nodes::free(runtime, address)?.into()))? {
        return Ok(());
    }
    runtime.memory.free_after(stream, address)
}
