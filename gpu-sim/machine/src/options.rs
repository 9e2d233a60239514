//! How one run treats its machine.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Rule;

/// The settings of one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// Dispatches retire without running.
    pub no_execute: bool,
    /// Nothing is reported that hardware would pass over in silence.
    pub no_checks: bool,
    /// The program's own kernels are checked for bugs.
    pub check: bool,
    /// Allocations that it never frees count as bugs too.
    pub check_leaks: bool,
    /// The rules whose breach is not reported.
    pub allowed: Vec<Rule>,
    /// The seed of the stress mode, if that is on.
    pub stress: Option<u64>,
    /// The failures to cause.
    pub injections: Vec<Injection>,
    /// How much to print.
    pub log: LogLevel,
}

/// A failure to cause. Counts start at 1 and run over all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Injection {
    /// Reset the GPU this long after the first dispatch.
    ResetAfter(Duration),
    /// Reset the GPU just before this ioctl.
    ResetAtIoctl(u64),
    /// Reset the GPU just before this packet.
    ResetAtPacket(u64),
    /// This dispatch never ends.
    Hang(u64),
    /// This dispatch causes a page fault.
    Fault(u64),
    /// This ioctl fails with `ENOMEM`.
    FailIoctl(u64),
    /// The SDMA engines' known faults, which are rare on hardware, strike every time.
    SdmaErrata,
}

/// How much the simulator prints. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LogLevel {
    /// Broken rules only.
    #[default]
    Off,
    /// What the kernel's log would say: faults, traps, resets, and why an ioctl was refused.
    Faults,
    /// Every ioctl.
    Ioctls,
    /// Every packet.
    Packets,
}

impl Options {
    /// Whether a breach of this rule is reported. What the simulator lacks always is.
    pub fn reports(&self, rule: Rule) -> bool {
        rule == Rule::Unsupported || !self.no_checks && !self.allowed.contains(&rule)
    }

    /// Whether to watch caches, which means something only if kernels run.
    pub fn checks_caches(&self) -> bool {
        !self.no_checks && !self.no_execute
    }

    /// Whether this failure was asked for.
    pub fn injects(&self, injection: Injection) -> bool {
        self.injections.contains(&injection)
    }
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let (kind, value) = text
            .split_once(':')
            .map_or((&*text, None), |(kind, value)| (kind, Some(value.trim())));
        let count = || match value.unwrap_or("1").parse() {
            Ok(0) | Err(_) => Err(format!(
                "`{}` is not a count from 1 up",
                value.unwrap_or_default()
            )),
            Ok(count) => Ok(count),
        };
        match kind.trim() {
            "reset" => humantime::parse_duration(value.unwrap_or("0s"))
                .map(Self::ResetAfter)
                .map_err(|error| format!("a reset takes a time such as 500ms: {error}")),
            "reset-at-ioctl" => count().map(Self::ResetAtIoctl),
            "reset-at-packet" => count().map(Self::ResetAtPacket),
            "hang" => count().map(Self::Hang),
            "fault" => count().map(Self::Fault),
            "fail-ioctl" => count().map(Self::FailIoctl),
            "sdma-errata" if value.is_none() => Ok(Self::SdmaErrata),
            _ => Err(
                "use reset:TIME, reset-at-ioctl:N, reset-at-packet:N, hang[:N], fault[:N], \
                      fail-ioctl:N or sdma-errata"
                    .into(),
            ),
        }
    }
}

impl FromStr for LogLevel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "off" | "" => Ok(Self::Off),
            "faults" => Ok(Self::Faults),
            "ioctls" => Ok(Self::Ioctls),
            "packets" => Ok(Self::Packets),
            _ => Err("use off, faults, ioctls or packets".into()),
        }
    }
}
