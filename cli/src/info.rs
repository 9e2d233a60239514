//! `coxa info`: the GPUs as a HIP program would find them.

use std::fmt::{self, Display};
use std::process::ExitCode;

use anyhow::Result;
use coxa_core::machine::Machine;
use serde::Serialize;

use crate::output::{self, Format};
use crate::simulation;

#[derive(Serialize)]
struct Info {
    version: &'static str,
    simulated: bool,
    gpus: Vec<Gpu>,
    /// Why there is no GPU, if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct Gpu {
    index: usize,
    name: String,
    target: String,
    uuid: String,
    pci_address: String,
    render_node: String,
    compute_units: u32,
    wave_size: u32,
    clock_mhz: u32,
    vram_bytes: u64,
    large_bar: bool,
    host_atomics: bool,
    svm: bool,
    /// The GPUs whose memory this one's kernels can use.
    peers: Vec<Peer>,
}

#[derive(Serialize)]
struct Peer {
    index: usize,
    link: &'static str,
}

pub fn run(format: Format) -> Result<ExitCode> {
    let machine = Machine::discover()?;
    let gpus = (0..machine.devices.len())
        .map(|index| Gpu::describe(&machine, index))
        .collect();
    let version = env!("CARGO_PKG_VERSION");
    let simulated = simulation::is_inside();
    output::show(
        &Info {
            version,
            simulated,
            gpus,
            reason: machine.why_empty(),
        },
        format,
    )?;
    Ok(ExitCode::SUCCESS)
}

impl Gpu {
    fn describe(machine: &Machine, index: usize) -> Self {
        let device = &machine.devices[index];
        let node = &device.model.node;
        let peers = machine
            .devices
            .iter()
            .enumerate()
            .filter_map(|(index, other)| {
                Some(Peer {
                    index,
                    link: if node.link_to(&other.model.node)?.xgmi {
                        "xGMI"
                    } else {
                        "PCIe"
                    },
                })
            });
        Self {
            index,
            name: device.name().into(),
            target: device.model.target.to_string(),
            uuid: format!("GPU-{}", device.uuid()),
            pci_address: node.pci.to_string(),
            render_node: node.render_path().display().to_string(),
            compute_units: node.compute_units,
            wave_size: node.wave_size,
            clock_mhz: node.clock_mhz,
            vram_bytes: node.vram.size,
            large_bar: node.vram.large_bar,
            host_atomics: node.host_atomics,
            svm: node.has_svm(),
            peers: peers.collect(),
        }
    }
}

impl Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Coxa {}{}",
            self.version,
            if self.simulated {
                ", on a simulated machine"
            } else {
                ""
            }
        )?;
        if let Some(reason) = &self.reason {
            writeln!(
                f,
                "No GPU: {reason}.\nTo see a simulated one: coxa info --sim rx6800xt"
            )?;
        }
        self.gpus.iter().try_for_each(|gpu| write!(f, "\n{gpu}"))
    }
}

impl Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            compute_units,
            wave_size,
            clock_mhz,
            ..
        } = self;
        let yes_or_no = |has| if has { "yes" } else { "no" }.to_owned();
        let bar = if self.large_bar { "large" } else { "small" };
        let peers: Vec<_> = self
            .peers
            .iter()
            .map(|peer| format!("GPU {} by {}", peer.index, peer.link))
            .collect();
        writeln!(f, "GPU {}: {}", self.index, self.name)?;
        let rows = [
            ("target", self.target.clone()),
            (
                "compute units",
                format!("{compute_units} at {clock_mhz} MHz, waves of {wave_size}"),
            ),
            (
                "memory",
                format!("{} MiB, {bar} BAR", self.vram_bytes >> 20),
            ),
            ("PCI address", self.pci_address.clone()),
            ("render node", self.render_node.clone()),
            ("UUID", self.uuid.clone()),
            ("host atomics", yes_or_no(self.host_atomics)),
            ("SVM", yes_or_no(self.svm)),
            (
                "peers",
                if peers.is_empty() {
                    "none".into()
                } else {
                    peers.join(", ")
                },
            ),
        ];
        for (name, value) in rows {
            writeln!(f, "  {name:<15}{value}")?;
        }
        Ok(())
    }
}
