//! The rules whose breach hardware would punish without a word.

use std::fmt;

/// What a report is about. `docs/simulator.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A queue was created before `SET_MEMORY_POLICY`.
    MemoryPolicy,
    /// A queue's buffers break the rules of Linux 6.12, which 6.1 does not check.
    QueueBuffers,
    /// A doorbell disagrees with the write pointer, or the ring was overrun.
    Doorbell,
    /// A packet is malformed, or unknown to this GPU.
    Packet,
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
    /// The client needs something that the simulator lacks.
    Unsupported,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MemoryPolicy => "memory-policy",
            Self::QueueBuffers => "queue-buffers",
            Self::Doorbell => "doorbell",
            Self::Packet => "packet",
            Self::Scratch => "scratch",
            Self::CachedSignal => "cached-signal",
            Self::MissingRelease => "missing-release",
            Self::MissingAcquire => "missing-acquire",
            Self::HdpFlush => "hdp-flush",
            Self::StaleCode => "stale-code",
            Self::SmallBar => "small-bar",
            Self::PcieAtomics => "pcie-atomics",
            Self::TrapHandler => "trap-handler",
            Self::Shader => "shader",
            Self::GemHandle => "gem-handle",
            Self::Unsupported => "unsupported",
        })
    }
}
