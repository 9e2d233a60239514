//! The command line, and its help.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::check::CheckArgs;
use crate::simulation::{SimulationArgs, machine_help};

macro_rules! examples {
    ($($line:literal),*) => { concat!("Examples:" $(, "\n  ", $line)*) };
}

/// A HIP runtime for AMD GPUs on mainline Linux, with a simulated GPU to try it on.
#[derive(Parser)]
#[command(name = "coxa", version, after_help = examples!(
    "coxa cc program.hip -o program      Compile with Coxa's headers",
    "coxa run -- ./program               Run on Coxa, with or without a GPU",
    "coxa run --check -- ./program       Find the bugs in its kernels, with no GPU",
    "coxa doctor --selftest              Check this machine's GPUs"
))]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program on Coxa's library: on the real GPUs, or on a simulated one if there is none
    #[command(after_help = examples!(
        "coxa run -- ./program",
        "coxa run --sim 2xmi100 --kernel 6.1 -- mpirun -n 2 ./program",
        "coxa run --check -- ./program",
        "coxa run --trace timeline.json -- ./program"
    ))]
    Run {
        /// Write a timeline of all the program's processes to FILE, for Perfetto
        #[arg(long, value_name = "FILE")]
        trace: Option<PathBuf>,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        program: Vec<OsString>,
        #[command(flatten)]
        machine: MachineChoice,
        #[command(flatten)]
        check: CheckArgs,
    },
    /// Run a program on a simulated machine, with whichever runtime it finds
    #[command(after_help = examples!("coxa sim mi250x -- rocminfo", "coxa sim machine.toml --stats -- ./program"))]
    Sim {
        #[arg(help = machine_help())]
        machine: String,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        program: Vec<OsString>,
        #[command(flatten)]
        simulation: SimulationArgs,
    },
    /// List the GPUs that a HIP program would find
    #[command(after_help = examples!("coxa info", "coxa info --sim 2xmi100 --json"))]
    Info {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        machine: MachineChoice,
    },
    /// Say what will work on this machine, and how to fix what will not
    #[command(after_help = examples!(
        "coxa doctor",
        "coxa doctor ./program",
        "coxa doctor --selftest > report.txt",
        "coxa doctor --selftest --sim mi250x"
    ))]
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Also run checks on each GPU, from a first launch to IPC. The last two make a kernel
        /// fail on purpose
        #[arg(long)]
        selftest: bool,
        /// Also check this program or library: its soname, imports, RPATH and GPU targets
        program: Option<OsString>,
        #[command(flatten)]
        machine: MachineChoice,
    },
    /// Compile and link HIP sources with Coxa's headers and library
    #[command(after_help = examples!(
        "coxa cc program.hip -o program",
        "coxa cc --offload-arch=gfx1030 -c kernels.cu",
        "coxa cc --genco kernels.hip -o kernels.co"
    ))]
    Cc {
        /// Arguments for clang
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        clang_args: Vec<OsString>,
    },
    /// Print the variables with which mpirun, ctest, a build or a container finds Coxa
    #[command(after_help = examples!(
        "eval \"$(coxa env)\" && mpirun -x LD_LIBRARY_PATH -n 2 ./program",
        "eval \"$(coxa env --substitute)\" && python train.py",
        "coxa env --plain > coxa.env"
    ))]
    Env {
        /// Print unquoted NAME=VALUE lines with Coxa's directories alone, as for `docker run
        /// --env-file`
        #[arg(long)]
        plain: bool,
        /// Also replace the copies of AMD's runtime that Python's packages bring, as `coxa run`
        /// does
        #[arg(long)]
        substitute: bool,
    },
    /// Put the command, the libraries and the headers into bin, lib and include under a prefix
    #[command(after_help = examples!("coxa install --prefix ~/coxa", "sudo coxa install --prefix /opt/coxa"))]
    Install {
        /// Where to install
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
    },
    /// One process of `doctor --selftest`
    #[command(hide = true)]
    SelftestStep { name: String, gpu: i32 },
}

/// The real machine, or a simulated one.
#[derive(Args)]
pub struct MachineChoice {
    #[arg(long, value_name = "MACHINE", help = format!("Simulate this machine. {}", machine_help()))]
    pub sim: Option<String>,
    #[command(flatten)]
    pub simulation: SimulationArgs,
}
