//! The simulator's options, and one run of a simulated machine.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use clap::Args;
use gpu_sim_hub::{ADDRESS_VARIABLE, Counter, Hub};
use gpu_sim_machine::{Gpu, Injection, Kernel, LogLevel, Machine, Options, PRESETS, Rule};
use hsa_backend::code::TargetId;
use hsa_backend::generation::Generation;

use crate::check::{CheckArgs, Reports};
use crate::{files, loader, output};

/// How to run a simulated machine.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Simulator options")]
pub struct SimulationArgs {
    /// The Linux release to model: 6.1 or 6.12 [default: the machine's, else 6.12]
    #[arg(long, value_name = "RELEASE")]
    kernel: Option<Kernel>,
    /// Put the GPUs behind an IOMMU
    #[arg(long, overrides_with = "iommu")]
    iommu: bool,
    /// Retire dispatches without running them, to measure the host's costs
    #[arg(long)]
    no_execute: bool,
    /// Do not report what hardware would get wrong in silence
    #[arg(long)]
    no_checks: bool,
    /// Do not report breaches of this one rule, such as memory-policy
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,
    /// Delay and reorder work, evict queues and lose KFD's handles, as this seed decides
    #[arg(long, value_name = "SEED", overrides_with = "stress", value_parser = |text: &str| text.trim().parse::<u64>())]
    stress: Option<u64>,
    /// Cause a failure: reset:TIME, reset-at-ioctl:N, reset-at-packet:N, hang[:N], fault[:N] or
    /// fail-ioctl:N
    #[arg(long, value_name = "FAILURE")]
    inject: Vec<Injection>,
    /// Print the machine's counters at the end, or write them to FILE
    #[arg(long, value_name = "FILE")]
    stats: Option<Option<PathBuf>>,
    /// Print what the machine does: faults, ioctls or packets
    #[arg(long, value_name = "LEVEL")]
    log: Option<LogLevel>,
}

impl SimulationArgs {
    /// For a command that is about to use the real machine.
    pub fn ensure_unused(&self) -> Result<()> {
        ensure!(
            *self == Self::default(),
            "the simulator's options need a machine; add --sim MACHINE"
        );
        Ok(())
    }
}

/// A machine that is running.
pub struct Simulation {
    hub: Hub,
    /// Where its counters go at the end.
    stats: Box<dyn Write>,
    reports: Arc<Mutex<Reports>>,
}

/// What a simulated machine has to say against a run.
pub struct Verdict {
    /// A process has broken a rule of Linux or of the GPU.
    pub broke_rule: bool,
    /// `--check` has found a bug.
    pub has_bug: bool,
}

/// Whether this process runs on a simulated machine.
pub fn is_inside() -> bool {
    std::env::var_os(ADDRESS_VARIABLE).is_some()
}

/// The first preset that a program with code for these processors can run on.
pub fn preset_for(targets: &[TargetId]) -> Option<&'static str> {
    let fits = |&Gpu { chip, .. }: &Gpu| {
        let generic =
            Generation::of(chip.target_version).and_then(|generation| generation.generic_target);
        targets
            .iter()
            .any(|code| code.processor == chip.target || Some(&*code.processor) == generic)
    };
    let mut names = PRESETS.iter().map(|preset| preset.0);
    names.find(|name| Machine::load(name).is_ok_and(|machine| machine.gpus.iter().any(fits)))
}

pub fn machine_help() -> String {
    format!(
        "A TOML file, or a preset: {}",
        PRESETS.map(|preset| preset.0).join(", ")
    )
}

impl Simulation {
    /// Starts the machine of that name, and sets `command` up to run on it.
    pub fn start(
        name: &str,
        arguments: &SimulationArgs,
        check: &CheckArgs,
        command: &mut Command,
    ) -> Result<Self> {
        ensure!(
            !(check.is_on() && arguments.no_execute),
            "--check must run the kernels, so it cannot go with --no-execute"
        );
        let mut machine = Machine::load(name)?;
        machine.kernel = arguments.kernel.unwrap_or(machine.kernel);
        machine.iommu |= arguments.iommu;
        machine.check_kernel().map_err(anyhow::Error::msg)?;
        let options = Options {
            no_execute: arguments.no_execute,
            no_checks: arguments.no_checks,
            check: check.is_on(),
            check_leaks: check.check_leaks,
            allowed: arguments.allow.clone(),
            stress: arguments.stress,
            injections: arguments.inject.clone(),
            log: arguments.log.unwrap_or_default(),
        };
        let stats: Box<dyn Write> = match &arguments.stats {
            Some(Some(file)) => Box::new(output::create(
                "--stats",
                file,
                &format!("{} ", Counter::ALL[0].1),
            )?),
            Some(None) => Box::new(io::stderr()),
            None => Box::new(io::sink()),
        };
        loader::preload(command, files::SIMULATOR)?;
        let reports = Arc::new(Mutex::new(Reports::new(check)?));
        let for_hub = reports.clone();
        let hub = Hub::start(machine, options, move |finding| lock(&for_hub).add(finding))
            .context("cannot start the simulated machine")?;
        command.env(ADDRESS_VARIABLE, hub.address().to_string());
        Ok(Self {
            hub,
            stats,
            reports,
        })
    }

    /// Gives out the counters if they were asked for, and sums up what was reported.
    pub fn finish(mut self) -> Result<Verdict> {
        let board = self
            .hub
            .settled_board()
            .context("the simulated machine has failed")?;
        let counts: String = Counter::ALL
            .iter()
            .map(|&(counter, name)| format!("{name} {}\n", board.get(counter)))
            .collect();
        self.stats
            .write_all(counts.as_bytes())
            .context("cannot write the counters")?;
        let violations = board.get(Counter::Violations);
        if violations != 0 {
            eprintln!("coxa: the run has failed the simulator's checks (reports: {violations})");
        }
        Ok(Verdict {
            broke_rule: violations != 0,
            has_bug: lock(&self.reports).finish(board.get(Counter::CheckedDispatches))?,
        })
    }
}

fn lock(reports: &Mutex<Reports>) -> MutexGuard<'_, Reports> {
    reports.lock().unwrap_or_else(PoisonError::into_inner)
}
