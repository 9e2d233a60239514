//! Checks of queues, signals and interrupts.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::hip::{GROUP, Gpu, Handle, NULL_STREAM, code_of, made};
use super::words::Gate;

pub fn interrupt(gpu: &Gpu) -> Result<()> {
    const BLOCKING_SYNC: u32 = 4;
    // With no interrupt, a sleeper learns of the end only when it next looks at the GPU's health.
    const PROMPT: Duration = Duration::from_millis(200);
    gpu.hipSetDeviceFlags(BLOCKING_SYNC)?;
    let mut quickest = Duration::MAX;
    for _ in 0..5 {
        let gate = Gate::close(gpu, NULL_STREAM)?;
        let start = Instant::now();
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(10));
            gate.open();
        });
        gpu.hipStreamSynchronize(NULL_STREAM)?;
        quickest = quickest.min(start.elapsed());
    }
    ensure!(
        quickest < PROMPT,
        "waiting for a kernel of 10 ms took at least {quickest:?}"
    );
    Ok(())
}

pub fn timestamps(gpu: &Gpu) -> Result<()> {
    gpu.recorded_event(NULL_STREAM)
        .and_then(|_| gpu.hipDeviceSynchronize())?;
    let outer = Instant::now();
    let start = gpu.recorded_event(NULL_STREAM)?;
    gpu.hipDeviceSynchronize()?;
    let inner = Instant::now();
    thread::sleep(Duration::from_millis(200));
    let least = inner.elapsed().as_secs_f32() * 1e3;
    let end = gpu.recorded_event(NULL_STREAM)?;
    gpu.hipDeviceSynchronize()?;
    let most = outer.elapsed().as_secs_f32() * 1e3;
    let mut measured = 0.0;
    gpu.hipEventElapsedTime(&mut measured, start, end)?;
    let agrees = (0.98 * least..1.02 * most).contains(&measured);
    ensure!(
        agrees,
        "the events are {measured} ms apart, and the host counted {least} to {most} ms"
    );
    Ok(())
}

pub fn ring(gpu: &Gpu) -> Result<()> {
    const LAUNCHES: u32 = 5000;
    let words = gpu.upload(&[0; GROUP as usize])?;
    let add = gpu.kernel(c"add")?;
    (1..=LAUNCHES).try_for_each(|value| add.launch(GROUP, words, value))?;
    gpu.expect(words, &[(1..=LAUNCHES).sum(); GROUP as usize])
}

pub fn streams(gpu: &Gpu) -> Result<()> {
    const STREAMS: u32 = 12;
    let words = gpu.upload(&[0; GROUP as usize])?;
    let add = gpu.kernel(c"add")?;
    let mut last = gpu.stream()?;
    let gate = Gate::close(gpu, last)?;
    for _ in 0..STREAMS {
        let before = gpu.recorded_event(last)?;
        let stream = gpu.stream()?;
        gpu.hipStreamWaitEvent(stream, before, 0)?;
        add.on(stream).launch(GROUP, words, 1)?;
        last = stream;
    }
    ensure_held(gpu, last)?;
    gate.open();
    gpu.hipStreamSynchronize(last)?;
    gpu.expect(words, &[STREAMS; GROUP as usize])
}

pub fn graph(gpu: &Gpu) -> Result<()> {
    const NODES: u32 = 100;
    let words = gpu.upload(&[0; GROUP as usize])?;
    let stream = gpu.stream()?;
    let add = gpu.kernel(c"add")?.on(stream);
    gpu.hipStreamBeginCapture(stream, 0)?;
    (1..=NODES).try_for_each(|value| add.launch(GROUP, words, value))?;
    let graph = made(|graph| gpu.hipStreamEndCapture(stream, graph))?;
    let executable = made(|executable| gpu.hipGraphInstantiateWithFlags(executable, graph, 0))?;
    (0..3).try_for_each(|_| gpu.hipGraphLaunch(executable, stream))?;
    gpu.hipStreamSynchronize(stream)?;
    gpu.expect(words, &[3 * (1..=NODES).sum::<u32>(); GROUP as usize])
}

/// Checks that a stream is still waiting after a while.
pub fn ensure_held(gpu: &Gpu, stream: Handle) -> Result<()> {
    const NOT_READY: u32 = 600;
    // The first query gives the stream's work a signal.
    let _ = gpu.hipStreamQuery(stream);
    thread::sleep(Duration::from_millis(50));
    let state = gpu.hipStreamQuery(stream);
    ensure!(
        code_of(&state) == Some(NOT_READY),
        "a stream did not wait: its query gave {state:?}"
    );
    Ok(())
}
