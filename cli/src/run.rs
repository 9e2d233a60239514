//! `coxa run` and `coxa sim`.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Result;
use gpu_sim_hub::BROKEN_RULE_STATUS;
use gpu_sim_machine::PRESETS;

use crate::arguments::MachineChoice;
use crate::check::CheckArgs;
use crate::child::{self, Supervisor};
use crate::program::{self, Program};
use crate::simulation::{Simulation, SimulationArgs, preset_for};
use crate::{foreign, loader, output};

const TRACE_BEGINNING: &str = "[\n{";
/// A script's targets cannot be seen beforehand. Every package has code for this one, and Triton
/// and hipBLASLt have none for the first preset.
const PRESET_FOR_PYTHON: &str = "mi250x";

/// Runs a program on Coxa's library, and on the chosen machine or else on the real GPUs if there
/// are any.
pub fn on_coxa(
    choice: &MachineChoice,
    check: &CheckArgs,
    trace: Option<&Path>,
    words: &[OsString],
) -> Result<ExitCode> {
    let options = &choice.simulation;
    let mut command = command(words);
    loader::search_first(&mut command)?;
    loader::substitute(&mut command, program::static_tls(words))?;
    let machine = match choice.sim.as_deref() {
        None if !Path::new("/dev/kfd").exists() => Some(fitting_preset(
            words,
            "there is no AMD GPU here (no /dev/kfd)",
        )),
        None if check.is_on() => Some(fitting_preset(words, "--check needs the simulator")),
        given => given,
    };
    if machine.is_none() {
        options.ensure_unused()?;
    }
    if let Some(file) = trace {
        // The processes append to it, from whichever directory they are in.
        output::create("--trace", file, TRACE_BEGINNING)?;
        command.env("COXA_TRACE", std::path::absolute(file)?);
    }

    let supervisor = Supervisor::new()?;
    let simulation = machine
        .map(|machine| Simulation::start(machine, options, check, &mut command))
        .transpose()?;
    let mut warned = false;
    let status = supervisor.run(command, |process| {
        if !warned && let Some(library) = foreign::runtime_in(process) {
            eprintln!(
                "coxa: warning: the program has loaded AMD's runtime all the same: {library}"
            );
            warned = true;
        }
    })?;
    conclude(status, simulation)
}

/// Runs a program on a simulated machine, and leaves its libraries alone.
pub fn on_any_runtime(
    machine: &str,
    options: &SimulationArgs,
    words: &[OsString],
) -> Result<ExitCode> {
    let mut command = command(words);
    let supervisor = Supervisor::new()?;
    let simulation = Simulation::start(machine, options, &CheckArgs::default(), &mut command)?;
    conclude(supervisor.run(command, |_| ())?, Some(simulation))
}

fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn conclude(status: ExitStatus, simulation: Option<Simulation>) -> Result<ExitCode> {
    if let Some(verdict) = simulation.map(Simulation::finish).transpose()? {
        // A bug in a kernel is the likely cause of whatever failure the program has met.
        let is_buggy = verdict.has_bug && !child::was_interrupted(status);
        if is_buggy || verdict.broke_rule && status.success() {
            return Ok(BROKEN_RULE_STATUS.into());
        }
    }
    child::pass_on(status)
}

/// The first preset that the program has code for. If there is none, the library will say so.
fn fitting_preset(words: &[OsString], reason: &str) -> &'static str {
    let fallback = if runs_python(words) {
        PRESET_FOR_PYTHON
    } else {
        PRESETS[0].0
    };
    let preset = Program::find(words)
        .and_then(|program| preset_for(&program.targets()))
        .unwrap_or(fallback);
    eprintln!("coxa: {reason}, so this runs on a simulated {preset}");
    preset
}

fn runs_python(words: &[OsString]) -> bool {
    words
        .iter()
        .filter_map(|word| Path::new(word).file_name()?.to_str())
        .any(|name| name.starts_with("python") || name == "pytest" || name.ends_with(".py"))
}
