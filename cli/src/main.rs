//! The `coxa` command: runs, compiles and diagnoses HIP programs, on real GPUs or simulated ones.

mod cc;
mod child;
mod libraries;
mod program;
mod run;
mod simulation;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::simulation::SimulationArgs;

/// A HIP runtime for AMD GPUs on mainline Linux, with a simulated GPU to try it on.
#[derive(Parser)]
#[command(name = "coxa", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program on Coxa's library: on the real GPUs, or on a simulated one if there is none
    Run {
        /// Simulate this machine: a preset or a TOML file
        #[arg(long, value_name = "MACHINE", long_help = simulation::machine_help())]
        sim: Option<String>,
        #[command(flatten)]
        simulation: SimulationArgs,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        program: Vec<OsString>,
    },
    /// Run a program on a simulated machine, with whichever runtime it finds
    Sim {
        /// A preset or a TOML file
        #[arg(long_help = simulation::machine_help())]
        machine: String,
        #[command(flatten)]
        simulation: SimulationArgs,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        program: Vec<OsString>,
    },
    /// Compile and link HIP sources with Coxa's headers and library
    #[command(disable_help_flag = true)]
    Cc {
        /// Arguments for clang
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        clang_args: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    execute(Arguments::parse().command).unwrap_or_else(|error| {
        eprintln!("coxa: {error:#}");
        error.downcast_ref::<child::NotStarted>().map_or(ExitCode::FAILURE, child::NotStarted::status)
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run { sim, simulation, program } => run::on_coxa(sim.as_deref(), &simulation, &program),
        Command::Sim { machine, simulation, program } => run::on_any_runtime(&machine, &simulation, &program),
        Command::Cc { clang_args } => cc::run(&clang_args, &libraries::directory()?),
    }
}
