//! The `coxa` command: runs, compiles and diagnoses HIP programs, on real GPUs or simulated ones.
//!
//! `arguments` is the command line, and each subcommand has a module. The command is only a
//! convenience: the libraries work without it. A simulated machine lives in this process, and its
//! program in a child, so `info` and `doctor` look at one by running the command again inside it.

mod arguments;
mod cc;
mod check;
mod child;
mod doctor;
mod environment;
mod files;
mod finding;
mod foreign;
mod info;
mod install;
mod installation;
mod loader;
mod output;
mod program;
mod run;
mod selftest;
mod simulation;
mod substitution;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::arguments::{Arguments, Command, MachineChoice};
use crate::doctor::SelfTest;
use crate::environment::Syntax;
use crate::output::Format;

fn main() -> ExitCode {
    child::survive_file_size_limit();
    execute(Arguments::parse().command).unwrap_or_else(|error| {
        eprintln!("coxa: {error:#}");
        error
            .downcast_ref::<child::NotStarted>()
            .map_or(ExitCode::FAILURE, child::NotStarted::status)
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run {
            trace,
            check,
            machine,
            program,
        } => run::on_coxa(&machine, &check, trace.as_deref(), &program),
        Command::Sim {
            machine,
            simulation,
            program,
        } => run::on_any_runtime(&machine, &simulation, &program),
        Command::Info { json, machine } => {
            let format = if json { Format::Json } else { Format::Text };
            match chosen_simulation(&machine)? {
                Some(name) => run_self_on(name, &machine, info_words(format)),
                None => info::run(format),
            }
        }
        Command::Doctor {
            json,
            selftest,
            program,
            machine,
        } => {
            let format = if json { Format::Json } else { Format::Text };
            let self_test = if selftest {
                SelfTest::Run
            } else {
                SelfTest::Skip
            };
            match chosen_simulation(&machine)? {
                Some(name) => run_self_on(name, &machine, doctor_words(program, self_test, format)),
                None => doctor::run(program.as_deref(), self_test, format),
            }
        }
        Command::Cc { clang_args } => cc::run(&clang_args),
        Command::Env { plain, substitute } => {
            let syntax = if plain {
                Syntax::EnvFile
            } else {
                Syntax::Shell
            };
            environment::run(syntax, substitute)
        }
        Command::Install { prefix } => install::run(&prefix),
        Command::SelftestStep { name, gpu } => selftest::step(&name, gpu),
    }
}

/// The machine that `--sim` names. Without one, the simulator's other options are an error.
fn chosen_simulation(machine: &MachineChoice) -> Result<Option<&str>> {
    if machine.sim.is_none() {
        machine.simulation.ensure_unused()?;
    }
    Ok(machine.sim.as_deref())
}

/// Runs this command again, with `words` for its arguments, on the simulated machine `name`.
fn run_self_on(name: &str, machine: &MachineChoice, mut words: Vec<OsString>) -> Result<ExitCode> {
    words.insert(0, std::env::current_exe()?.into());
    run::on_any_runtime(name, &machine.simulation, &words)
}

fn info_words(format: Format) -> Vec<OsString> {
    let mut words = vec!["info".into()];
    if format == Format::Json {
        words.push("--json".into());
    }
    words
}

fn doctor_words(program: Option<OsString>, self_test: SelfTest, format: Format) -> Vec<OsString> {
    let mut words = vec!["doctor".into()];
    if format == Format::Json {
        words.push("--json".into());
    }
    if self_test == SelfTest::Run {
        words.push("--selftest".into());
    }
    words.push("--".into());
    words.extend(program);
    words
}
