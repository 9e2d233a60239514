//! The rules whose breach hardware would punish without a word.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What a report is about. `docs/simulator.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// A queue was created before `SET_MEMORY_POLICY`.
    MemoryPolicy,
    /// A queue's buffers break the rules of Linux 6.12, which 6.1 does not check.
    QueueBuffers,
    /// A doorbell disagrees with the write pointer, or the ring was overrun.
    Doorbell,
    /// A packet is malformed, or unknown to this GPU.
    Packet,
    /// A kernel's arguments lack the alignment of 16 bytes that compilers assume.
    ArgumentAlignment,
    /// The queue's scratch fields do not cover a dispatch.
    Scratch,
    /// A signal or a polled word lies in cached memory.
    CachedSignal,
    /// Data was read outside the GPU that wrote it, with no system-scope release between.
    MissingRelease,
    /// A GPU read data that had changed behind its cache, with no system-scope acquire between.
    MissingAcquire,
    /// A GPU read what the CPU wrote to VRAM, with no HDP flush between.
    HdpFlush,
    /// Code changed and was dispatched without invalidating the instruction cache.
    StaleCode,
    /// The CPU touched VRAM that the BAR does not show.
    SmallBar,
    /// A GPU did an atomic on host memory over a link that has none.
    PcieAtomics,
    /// A wave halted in a process that has no trap handler.
    TrapHandler,
    /// A wave ran code whose results hardware leaves open.
    Shader,
    /// A GEM handle was lost or confused inside the kernel.
    GemHandle,
    /// A buffer stayed mapped though its eviction would no longer have stopped the queues.
    EvictionFence,
    /// The kernel spoke to the firmware of a GPU that nothing keeps awake.
    SleepingGpu,
    /// The client needs something that the simulator lacks.
    Unsupported,
}

const NAMES: [(Rule, &str); 19] = [
    (Rule::MemoryPolicy, "memory-policy"),
    (Rule::QueueBuffers, "queue-buffers"),
    (Rule::Doorbell, "doorbell"),
    (Rule::Packet, "packet"),
    (Rule::ArgumentAlignment, "argument-alignment"),
    (Rule::Scratch, "scratch"),
    (Rule::CachedSignal, "cached-signal"),
    (Rule::MissingRelease, "missing-release"),
    (Rule::MissingAcquire, "missing-acquire"),
    (Rule::HdpFlush, "hdp-flush"),
    (Rule::StaleCode, "stale-code"),
    (Rule::SmallBar, "small-bar"),
    (Rule::PcieAtomics, "pcie-atomics"),
    (Rule::TrapHandler, "trap-handler"),
    (Rule::Shader, "shader"),
    (Rule::GemHandle, "gem-handle"),
    (Rule::EvictionFence, "eviction-fence"),
    (Rule::SleepingGpu, "sleeping-gpu"),
    (Rule::Unsupported, "unsupported"),
];

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            NAMES
                .iter()
                .find(|(rule, _)| rule == self)
                .ok_or(fmt::Error)?
                .1,
        )
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = NAMES
            .iter()
            .find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        found
            .map(|&(rule, _)| rule)
            .ok_or_else(|| format!("use one of {}", NAMES.map(|(_, name)| name).join(", ")))
    }
}
