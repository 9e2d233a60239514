//! `coxa doctor --selftest`: one check for each path that Coxa infers from source and has not seen
//! on hardware.
//!
//! Each runs in a process of its own, on the real library, so that one which hangs or faults does
//! not spoil the next. The kernels are in `cli/selftest`, compiled ahead of time.

mod compute;
mod hip;
mod memory;
mod patterns;
mod queues;
mod sharing;
mod words;

use std::fs::File;
use std::io::{IsTerminal, Read, Seek, stderr};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::memfd::{MFdFlags, memfd_create};
use wait_timeout::ChildExt;

use self::hip::Gpu;
use crate::finding::{Finding, Verdict};

/// After this the library gives up a wait and says what it was for.
const WAIT_LIMIT_SECONDS: &str = "20";
const PROCESS_LIMIT: Duration = Duration::from_secs(40);
const NOT_APPLICABLE_STATUS: u8 = 77;

type Body = fn(&Gpu) -> Result<()>;

/// Each check's name, what it shows, and its body. The last two end in a failed kernel.
const CHECKS: &[(&str, &str, Body)] = &[
    (
        "start",
        "the driver gives this process the GPU and its memory",
        memory::start,
    ),
    (
        "launch",
        "a queue takes a packet and a doorbell, and a kernel runs",
        compute::launch,
    ),
    (
        "interrupt",
        "a finished kernel wakes a sleeping thread",
        queues::interrupt,
    ),
    (
        "timestamps",
        "events measure time as the host does",
        queues::timestamps,
    ),
    (
        "ring",
        "5,000 launches in a row wrap around the queue",
        queues::ring,
    ),
    (
        "streams",
        "streams wait for each other, and share queues",
        queues::streams,
    ),
    (
        "copy-kernels",
        "our kernels copy and fill at any alignment",
        memory::copy_kernels,
    ),
    (
        "copy-engine",
        "SDMA copies, in order with kernels",
        memory::copy_engine,
    ),
    (
        "user-pages",
        "kernels use registered host memory",
        memory::user_pages,
    ),
    (
        "coherence",
        "the host and a running kernel see each other's writes",
        memory::coherence,
    ),
    (
        "managed",
        "managed memory is right on both sides",
        memory::managed,
    ),
    (
        "exhaustion",
        "too large an allocation is refused",
        memory::exhaustion,
    ),
    (
        "virtual-memory",
        "an address follows the memory that is mapped at it",
        memory::virtual_memory,
    ),
    ("lds", "flat addresses reach LDS", compute::lds),
    (
        "scratch",
        "private memory is set up, and grows",
        compute::scratch,
    ),
    (
        "code-reload",
        "new code at an old address runs",
        compute::code_reload,
    ),
    (
        "hostcall",
        "a kernel calls the host, as printf and malloc do",
        compute::hostcall,
    ),
    (
        "cooperative",
        "the workgroups of a grid meet",
        compute::cooperative,
    ),
    (
        "graph",
        "a chain of kernels runs from one doorbell",
        queues::graph,
    ),
    (
        "peer-copy",
        "copies reach each other GPU",
        memory::peer_copy,
    ),
    (
        "peer-access",
        "kernels use each peer's memory",
        memory::peer_access,
    ),
    (
        "ipc-memory",
        "another process uses our memory, by dma-buf",
        sharing::memory,
    ),
    (
        "ipc-event",
        "a stream waits for another process",
        sharing::event,
    ),
    (
        "semaphore",
        "a stream waits for and signals a syncobj, as with Vulkan",
        sharing::semaphore,
    ),
    (
        "trap",
        "our trap handler turns a trap into an error",
        compute::trap,
    ),
    ("fault", "a bad address gives an error", compute::fault),
];
/// If one of this many first checks fails, no later one can work.
const BASIC_CHECKS: usize = 2;

/// This machine lacks what a check needs.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotApplicable(&'static str);

/// Runs every check on one GPU.
pub fn run(gpu: usize) -> Result<Vec<Finding>> {
    let mut findings: Vec<Finding> = Vec::new();
    for (name, purpose, _) in CHECKS {
        if findings
            .iter()
            .take(BASIC_CHECKS)
            .any(|finding| finding.verdict != Verdict::Ok)
        {
            findings.push(Finding::note(
                "The other checks were not run, since all of them need that one.",
            ));
            break;
        }
        // Should a check bring the machine down, the terminal shows which.
        if stderr().is_terminal() {
            eprintln!("coxa: checking {name} on GPU {gpu}");
        }
        findings.push(supervise(name, purpose, gpu)?);
    }
    Ok(findings)
}

fn supervise(name: &str, purpose: &str, gpu: usize) -> Result<Finding> {
    // Not a pipe: a process that is stuck in the driver would keep that open.
    let mut log = File::from(memfd_create("selftest", MFdFlags::MFD_CLOEXEC)?);
    let mut command = step_command(name, gpu as i32)?;
    let sdma = if name == "copy-engine" { "1" } else { "0" };
    command
        .env("COXA_WAIT_TIMEOUT", WAIT_LIMIT_SECONDS)
        .env("HSA_ENABLE_SDMA", sdma)
        .stdin(Stdio::null());
    let start = Instant::now();
    let mut child = command
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?)
        .spawn()?;
    let status = child.wait_timeout(PROCESS_LIMIT)?;
    child.kill()?;
    let mut output = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut output))?;
    let output = String::from_utf8_lossy(&output);
    let heading = format!("{name}: {purpose}");
    let output = output.trim();
    Ok(match status {
        Some(status) if status.success() => Finding::ok(format!(
            "{heading} ({:.2} s)",
            start.elapsed().as_secs_f64()
        )),
        Some(status) if status.code() == Some(NOT_APPLICABLE_STATUS.into()) => {
            Finding::note(format!(
                "{name}: not run, because {}",
                output.lines().last().unwrap_or_default()
            ))
        }
        _ => {
            let ending =
                status.map_or("killed: it did not end".into(), |status| status.to_string());
            Finding::problem(format!("{heading} ({ending})\n{output}")).fix(format!(
                "To see more: COXA_LOG=debug HSA_ENABLE_SDMA={sdma} coxa selftest-step {name} {gpu}"
            ))
        }
    })
}

fn step_command(name: &str, gpu: i32) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["selftest-step", name, &gpu.to_string()]);
    Ok(command)
}

/// Runs one check, or the other process of one, in this process.
pub fn step(name: &str, gpu: i32) -> Result<ExitCode> {
    let mut steps = CHECKS
        .iter()
        .map(|check| (check.0, check.2))
        .chain(sharing::OTHER_PROCESSES);
    let (_, body) = steps
        .find(|step| step.0 == name)
        .with_context(|| format!("there is no check called {name}"))?;
    match Gpu::open(gpu).and_then(|gpu| body(&gpu)) {
        Err(error) if error.is::<NotApplicable>() => {
            println!("{error}");
            Ok(NOT_APPLICABLE_STATUS.into())
        }
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}
