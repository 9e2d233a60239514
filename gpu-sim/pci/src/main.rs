//! A GPU on qemu's PCI bus, for Linux's own `amdgpu.ko`. `scripts/real-driver` starts it.
//!
//! `vfio` speaks to qemu. Behind it a `gpu` has a `config_space`, the driver's own rings
//! (`kernel_ring`), and the `blocks` on which both the CPU and those rings act: `registers`,
//! `memory` with the driver's `page_tables`, an interrupt ring (`interrupts`) and the security
//! processor (`psp`). KFD's user queues (`runlist`) and a graphics
//! driver's buffers (`submissions`) run on `gpu-sim-engines`, as they do under the model of the
//! kernel. What is particular to a chip is data, in `model`.
//!
//! One thread does everything, so no wave runs while the driver's access is being served. That
//! makes preemption and the invalidation of TLBs take effect at once, with nothing to wait for.

mod bios;
mod blocks;
mod config_space;
mod discovery;
mod firmware;
mod gpu;
mod host;
mod hub;
mod interrupts;
mod kernel_ring;
mod memory;
mod model;
mod page_tables;
mod psp;
mod registers;
mod runlist;
mod server;
mod stop;
mod submissions;
mod vfio;
mod vm;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Parser};
use gpu_sim_machine::{Links, LogLevel, Machine, Options};

use crate::model::{MODELS, Model};

const MIB: u64 = 1 << 20;

/// A simulated AMD GPU for qemu's vfio-user-pci.
#[derive(Parser)]
#[command(name = "coxa-pci-gpu")]
enum Command {
    /// Writes the firmware files that the driver asks for, of every card.
    Firmware {
        /// The guest's /lib/firmware/amdgpu.
        directory: PathBuf,
    },
    /// Serves one GPU on each socket, until qemu hangs up.
    Serve(Settings),
}

#[derive(Args)]
struct Settings {
    /// The UNIX sockets to create.
    #[arg(required = true, num_args = 1..=8)]
    sockets: Vec<PathBuf>,
    /// The card: mi100 or rx6800xt.
    #[arg(long, default_value = "mi100", value_parser = model_named)]
    gpu: &'static Model,
    /// Joins the GPUs by xGMI.
    #[arg(long)]
    hive: bool,
    /// The VRAM of each GPU, a power of two.
    #[arg(long, default_value_t = 32768, value_parser = clap::value_parser!(u64).range(512..=65536))]
    vram_mib: u64,
    /// The part of it that the CPU sees, a power of two. By default, all.
    #[arg(long, value_parser = clap::value_parser!(u64).range(256..))]
    bar_mib: Option<u64>,
    /// Reports atomics on host memory, for a machine whose root ports lack them.
    #[arg(long)]
    no_atomics: bool,
    /// What to print: off, faults or packets.
    #[arg(long, default_value = "off")]
    log: LogLevel,
}

fn model_named(name: &str) -> Result<&'static Model, String> {
    let found = MODELS.into_iter().find(|model| model.name == name);
    found.ok_or_else(|| format!("use one of {}", MODELS.map(|model| model.name).join(", ")))
}

impl Settings {
    fn machine(&self) -> Result<Machine> {
        let bar_mib = self.bar_mib.unwrap_or(self.vram_mib);
        ensure!(
            self.vram_mib.is_power_of_two(),
            "--vram-mib takes a power of two"
        );
        ensure!(bar_mib.is_power_of_two(), "--bar-mib takes a power of two");
        ensure!(
            bar_mib <= self.vram_mib,
            "--bar-mib is larger than the VRAM"
        );
        ensure!(
            !self.hive || self.sockets.len() > 1,
            "--hive needs two GPUs"
        );

        let mut machine = Machine::load(self.gpu.preset)?;
        ensure!(
            !self.hive || machine.gpus[0].chip.xgmi_engines > 0,
            "the {} has no xGMI",
            self.gpu.name
        );
        machine.gpus = vec![machine.gpus[0].clone(); self.sockets.len()];
        for (index, gpu) in machine.gpus.iter_mut().enumerate() {
            gpu.index = index;
            gpu.vram = self.vram_mib * MIB;
            gpu.visible_vram = bar_mib * MIB;
        }
        machine.links = if self.hive { Links::Xgmi } else { Links::None };
        machine.pcie_atomics = !self.no_atomics;
        Ok(machine)
    }
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Firmware { directory } => {
            for model in MODELS {
                firmware::write_all(model, Machine::load(model.preset)?.gpus[0].chip, &directory)?;
            }
            Ok(())
        }
        Command::Serve(settings) => {
            let options = Options {
                log: settings.log,
                ..Options::default()
            };
            let engines = host::engines(settings.machine()?, options);
            server::serve(
                engines,
                gpu::power_on(settings.gpu, engines)?,
                &settings.sockets,
            )
        }
    }
}
