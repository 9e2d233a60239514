//! Checks of what is shared with other processes and with Vulkan.

use std::io::{Read, Write, stdin, stdout};
use std::os::fd::IntoRawFd;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use device_rocm::{RenderNode, Syncobj};

use super::hip::{Gpu, IpcHandle, NULL_STREAM, made};
use super::patterns::pattern;
use super::queues::ensure_held;
use super::words::{Gate, Shared};
use super::{Body, step_command};

/// The second process of a check. It reads a handle from its standard input.
pub const OTHER_PROCESSES: [(&str, Body); 2] =
    [(MEMORY_USER, use_memory), (EVENT_WAITER, await_event)];
const MEMORY_USER: &str = "ipc-memory-user";
const EVENT_WAITER: &str = "ipc-event-waiter";

const WORDS: u32 = 4096;

fn start(
    name: &str,
    gpu: &Gpu,
    export: impl FnOnce(&mut IpcHandle) -> Result<()>,
) -> Result<Child> {
    let mut handle = IpcHandle([0; 64]);
    export(&mut handle)?;
    let mut child = step_command(name, gpu.index)?
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    child
        .stdin
        .take()
        .context("no pipe")?
        .write_all(&handle.0)?;
    Ok(child)
}

fn received() -> Result<IpcHandle> {
    let mut handle = IpcHandle([0; 64]);
    stdin().read_exact(&mut handle.0)?;
    Ok(handle)
}

fn finish(mut child: Child) -> Result<()> {
    let status = child.wait()?;
    ensure!(status.success(), "the other process failed ({status})");
    Ok(())
}

pub fn memory(gpu: &Gpu) -> Result<()> {
    let words = gpu.upload(&pattern(WORDS, 0))?;
    finish(start(MEMORY_USER, gpu, |handle| {
        gpu.hipIpcGetMemHandle(handle, words)
    })?)?;
    gpu.expect(words, &pattern(WORDS, 1))
}

fn use_memory(gpu: &Gpu) -> Result<()> {
    const LAZY_PEER_ACCESS: u32 = 1;
    let handle = received()?;
    let words = made(|address| gpu.hipIpcOpenMemHandle(address, handle, LAZY_PEER_ACCESS))?;
    gpu.kernel(c"add")?.launch(WORDS, words, 1)?;
    gpu.expect(words, &pattern(WORDS, 1))?;
    gpu.hipIpcCloseMemHandle(words)
}

pub fn event(gpu: &Gpu) -> Result<()> {
    const INTERPROCESS_WITHOUT_TIMING: u32 = 4 | 2;
    let event = made(|event| gpu.hipEventCreateWithFlags(event, INTERPROCESS_WITHOUT_TIMING))?;
    let gate = Gate::close(gpu, NULL_STREAM)?;
    gpu.hipEventRecord(event, NULL_STREAM)?;
    let mut waiter = start(EVENT_WAITER, gpu, |handle| {
        gpu.hipIpcGetEventHandle(handle, event)
    })?;
    // It writes a line once its stream is waiting, or ends.
    let _ = waiter.stdout.take().context("no pipe")?.read(&mut [0])?;
    gate.open();
    finish(waiter)
}

fn await_event(gpu: &Gpu) -> Result<()> {
    let handle = received()?;
    let stream = gpu.stream()?;
    gpu.hipStreamWaitEvent(
        stream,
        made(|event| gpu.hipIpcOpenEventHandle(event, handle))?,
        0,
    )?;
    ensure_held(gpu, stream)?;
    stdout().write_all(b"\n")?;
    gpu.hipStreamSynchronize(stream)
}

pub fn semaphore(gpu: &Gpu) -> Result<()> {
    const TIMELINE_FD: u64 = 9;
    let timeline = Syncobj::create(Box::leak(Box::new(RenderNode::open(&gpu.model().node)?)))?;
    let mut description = [0; 12];
    description[..2].copy_from_slice(&[TIMELINE_FD, timeline.export()?.into_raw_fd() as u64]);
    let imported = made(|semaphore| gpu.hipImportExternalSemaphore(semaphore, &description))?;
    let point = |value| std::array::from_fn(|index| if index == 0 { value } else { 0 });

    let words = Shared::pinned(gpu, 1)?;
    let stream = gpu.stream()?;
    gpu.hipWaitExternalSemaphoresAsync(&imported, &point(1), 1, stream)?;
    gpu.kernel(c"add")?.on(stream).launch(1, words.address, 7)?;
    gpu.hipSignalExternalSemaphoresAsync(&imported, &point(2), 1, stream)?;
    ensure_held(gpu, stream)?;
    timeline.signal_point(1)?;
    ensure!(
        timeline.wait(2, Duration::from_secs(20))?,
        "the stream did not signal the semaphore"
    );
    words.expect(&[7])
}
