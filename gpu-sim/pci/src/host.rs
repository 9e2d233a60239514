//! The device as the host of the engines.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gpu_sim_engines::{Engines, Host, Monitor};
use gpu_sim_hub::Counter;
use gpu_sim_machine::{Machine, Options};

/// The engines of all the GPUs. They run only when they are given a turn.
pub fn engines(machine: Machine, options: Options) -> &'static Engines {
    Engines::new(Monitor {
        machine: Box::leak(Box::new(machine)),
        options: Box::leak(Box::new(options)),
        host: Box::leak(Box::new(DeviceHost::default())),
    })
}

#[derive(Default)]
struct DeviceHost {
    counters: [AtomicU64; Counter::ALL.len()],
}

impl Host for DeviceHost {
    /// `scripts/real-driver` looks for these lines.
    fn report(&self, text: String) {
        eprintln!("coxa-pci-gpu: {text}");
    }

    /// The client is a process of the guest. Its queue stands still, as on hardware.
    fn end_client(&self) {}

    fn add(&self, counter: Counter, amount: u64) -> u64 {
        self.counters[counter as usize].fetch_add(amount, Ordering::Relaxed) + amount
    }

    fn can_watch_caches(&self) -> bool {
        false
    }

    /// The device takes no injections: only the driver resets it.
    fn schedule_reset(&self, _gpu: usize, _delay: Duration) {}

    fn reset_since(&self, _since: Duration) -> Option<usize> {
        None
    }

    fn is_gone(&self) -> bool {
        false
    }
}
