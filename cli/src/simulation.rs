//! The simulator's options, and one run of a simulated machine.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use gpu_sim_hub::{ADDRESS_VARIABLE, Counter, Hub};
use gpu_sim_machine::{Injection, Kernel, LogLevel, Machine, Options, PRESETS};

use crate::libraries;

/// How to run a simulated machine.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Simulator options")]
pub struct SimulationArgs {
    /// The Linux release to model: 6.1 or 6.12 [default: the machine's, else 6.12]
    #[arg(long, value_name = "RELEASE")]
    kernel: Option<Kernel>,
    /// Retire dispatches without running them, to measure the host's costs
    #[arg(long)]
    no_execute: bool,
    /// Do not report what hardware would get wrong in silence
    #[arg(long)]
    no_checks: bool,
    /// Delay and reorder work, and evict queues, as this seed decides
    #[arg(long, value_name = "SEED", value_parser = |text: &str| text.trim().parse::<u64>())]
    stress: Option<u64>,
    /// Cause a failure: reset:TIME, reset-at-ioctl:N, reset-at-packet:N, hang[:N], fault[:N] or fail-ioctl:N
    #[arg(long, value_name = "FAILURE")]
    inject: Vec<Injection>,
    /// Print the machine's counters at the end, or write them to FILE
    #[arg(long, value_name = "FILE")]
    stats: Option<Option<PathBuf>>,
    /// Print what the machine does: faults, ioctls or packets
    #[arg(long, value_name = "LEVEL")]
    log: Option<LogLevel>,
}

/// A machine that is running.
pub struct Simulation<'a> {
    hub: Hub,
    arguments: &'a SimulationArgs,
}

pub fn machine_help() -> String {
    format!("A TOML file, or a preset: {}", PRESETS.map(|preset| preset.0).join(", "))
}

impl<'a> Simulation<'a> {
    /// Starts the machine of that name, and sets `command` up to run on it.
    pub fn start(name: &str, arguments: &'a SimulationArgs, command: &mut Command) -> Result<Self> {
        let mut machine = Machine::load(name)?;
        machine.kernel = arguments.kernel.unwrap_or(machine.kernel);
        let options = Options {
            no_execute: arguments.no_execute,
            no_checks: arguments.no_checks,
            stress: arguments.stress,
            injections: arguments.inject.clone(),
            log: arguments.log.unwrap_or_default(),
        };
        libraries::preload(command, libraries::SIMULATOR)?;
        let hub = Hub::start(machine, options).context("cannot start the simulated machine")?;
        command.env(ADDRESS_VARIABLE, hub.address().to_string());
        Ok(Self { hub, arguments })
    }

    /// Gives out the counters if they were asked for, and returns whether every rule was kept.
    pub fn finish(self) -> Result<bool> {
        let board = self.hub.settled_board().context("the simulated machine has failed")?;
        let counts: String =
            Counter::ALL.iter().map(|&(counter, name)| format!("{name} {}\n", board.get(counter))).collect();
        match &self.arguments.stats {
            Some(Some(file)) => {
                std::fs::write(file, counts).with_context(|| format!("cannot write {}", file.display()))?
            }
            Some(None) => std::io::stderr().write_all(counts.as_bytes())?,
            None => {}
        }
        let violations = board.get(Counter::Violations);
        if violations != 0 {
            eprintln!("coxa: the run has failed the simulator's checks (reports: {violations})");
        }
        Ok(violations == 0)
    }
}
