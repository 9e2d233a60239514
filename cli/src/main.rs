//! The `coxa` command: runs, compiles and diagnoses HIP programs, on real GPUs or simulated ones.
//!
//! `arguments` is the command line, and each subcommand has a module. The command is only a
//! convenience: the libraries work without it. A simulated machine lives in this process, and its
//! program in a child, so `info` and `doctor` look at one by running the command again inside it.

mod arguments;
mod cc;
mod child;
mod doctor;
mod environment;
mod files;
mod info;
mod install;
mod installation;
mod loader;
mod output;
mod program;
mod run;
mod selftest;
mod simulation;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::arguments::{Arguments, Command, MachineChoice};

fn main() -> ExitCode {
    child::survive_file_size_limit();
    execute(Arguments::parse().command).unwrap_or_else(|error| {
        eprintln!("coxa: {error:#}");
        error.downcast_ref::<child::NotStarted>().map_or(ExitCode::FAILURE, child::NotStarted::status)
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    let flag = |is_set: bool, name: &str| is_set.then(|| OsString::from(name));
    match command {
        Command::Run { trace, machine, program } => run::on_coxa(&machine, trace.as_deref(), &program),
        Command::Sim { machine, simulation, program } => run::on_any_runtime(&machine, &simulation, &program),
        Command::Info { json, machine } => {
            here_or_inside(&machine, [Some("info".into()), flag(json, "--json")], || info::run(json))
        }
        Command::Doctor { json, selftest, program, machine } => {
            let options = [flag(json, "--json"), flag(selftest, "--selftest"), Some("--".into())];
            let words = [Some("doctor".into())].into_iter().chain(options).chain([program.clone()]);
            here_or_inside(&machine, words, || doctor::run(program.as_deref(), selftest, json))
        }
        Command::Cc { clang_args } => cc::run(&clang_args),
        Command::Env { plain } => environment::run(plain),
        Command::Install { prefix } => install::run(&prefix),
        Command::SelftestStep { name, gpu } => selftest::step(&name, gpu),
    }
}

/// Runs `here`, or if a simulated machine was chosen, this command with `words` on it.
fn here_or_inside(
    machine: &MachineChoice,
    words: impl IntoIterator<Item = Option<OsString>>,
    here: impl FnOnce() -> Result<ExitCode>,
) -> Result<ExitCode> {
    let Some(name) = &machine.sim else {
        return machine.simulation.ensure_unused().and_then(|()| here());
    };
    let own = std::env::current_exe()?.into();
    let words: Vec<_> = [own].into_iter().chain(words.into_iter().flatten()).collect();
    run::on_any_runtime(name, &machine.simulation, &words)
}
