//! Counts of what a real GPU would pay for: fences, reads across PCIe and instructions.

use gpu_sim_abi::hsa::{header, scope};
use gpu_sim_hub::Counter;
use gpu_sim_isa::Effort;

use crate::{Context, Place};

/// The size of an `amd_signal_t`'s value.
pub(crate) const SIGNAL_BYTES: u64 = 8;

/// Counts for one address space.
#[derive(Clone, Copy)]
pub(crate) struct Costs<'a>(&'a Context);

impl<'a> Costs<'a> {
    pub fn of(context: &'a Context) -> Self {
        Self(context)
    }

    /// A run that skips kernels measures the host's time, which counting would disturb.
    fn are_counted(self) -> bool {
        !self.0.shared.monitor.options.no_execute
    }

    pub fn add(self, counter: Counter, amount: u64) {
        if self.are_counted() {
            self.0.shared.monitor.host.add(counter, amount);
        }
    }

    /// Adds `bytes` to a counter if `address` is in host memory.
    pub fn add_if_on_host(self, counter: Counter, address: u64, bytes: u64) {
        let is_on_host = || {
            let mapping = self.0.space.find(address);
            mapping.is_some_and(|mapping| !matches!(mapping.place, Place::Vram(_)))
        };
        if self.are_counted() && is_on_host() {
            self.add(counter, bytes);
        }
    }

    /// A packet waits for or changes this word. A wait counts once, however long it polls.
    pub fn signal(self, address: u64, bytes: u64) {
        self.add_if_on_host(Counter::HostSignalBytes, address, bytes);
    }

    /// The two fences in an AQL packet's header.
    pub fn fences(self, packet_header: u16) {
        match packet_header >> header::SCACQUIRE_FENCE_SCOPE & 3 {
            scope::SYSTEM => self.system_acquire(),
            scope::AGENT => self.add(Counter::Acquires, 1),
            _ => {}
        }
        match packet_header >> header::SCRELEASE_FENCE_SCOPE & 3 {
            scope::SYSTEM => self.system_release(),
            scope::AGENT => self.add(Counter::Releases, 1),
            _ => {}
        }
    }

    /// An invalidation of the L2.
    pub fn system_acquire(self) {
        self.add(Counter::Acquires, 1);
        self.add(Counter::SystemAcquires, 1);
    }

    /// A write-back of the L2.
    pub fn system_release(self) {
        self.add(Counter::Releases, 1);
        self.add(Counter::SystemReleases, 1);
    }

    /// What the waves of the kernel at `entry` have run.
    pub fn waves(self, entry: u64, effort: Effort) {
        self.add(Counter::WaveInstructions, effort.instructions);
        self.add(Counter::WaveAccesses, effort.accesses);
        self.add_if_on_host(Counter::HostCodeBytes, entry, effort.code_bytes);
    }
}
