//! The CPUs and GPUs that HSA lists. Describing them opens nothing that a fork would break.

use std::sync::OnceLock;

use coxa_core::Core;
use coxa_core::machine::{DeviceInfo, Machine};
use device_rocm::host_cpu;
use device_rocm::topology::{self, Cache, CpuNode, Link, Node};
use hsa_backend::Gpu;

use crate::error::{Result, error};
use crate::handles::Tag;

/// A CPU, by its position among the CPU nodes, or a GPU, by its index in the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Agent {
    Cpu(usize),
    Gpu(usize),
}

impl Agent {
    pub fn handle(self) -> u64 {
        match self {
            Self::Cpu(index) => Tag::Cpu.handle(index as u64),
            Self::Gpu(index) => Tag::Gpu.handle(index as u64),
        }
    }

    /// A number below 2^16 that no other agent has, for the handles of what it owns.
    pub fn number(self) -> u64 {
        match self {
            Self::Cpu(index) => 2 * index as u64,
            Self::Gpu(index) => 2 * index as u64 + 1,
        }
    }

    pub fn gpu_index(self) -> Option<usize> {
        match self {
            Self::Cpu(_) => None,
            Self::Gpu(index) => Some(index),
        }
    }
}

/// All the agents.
pub struct Agents {
    pub machine: &'static Machine,
    pub cpus: Vec<CpuNode>,
    /// The CPUs, and then the GPUs, each with its caches once they have been read.
    listed: Vec<(Agent, OnceLock<Vec<Cache>>)>,
    cpu_name: OnceLock<String>,
}

impl Agents {
    pub fn discover(machine: &'static Machine) -> Result<Self> {
        let cpus = topology::cpus()?;
        if cpus.is_empty() {
            let why = "the kernel shows no AMD GPU; `coxa doctor` says why";
            return Err(error!(OUT_OF_RESOURCES, "{why}").expected());
        }
        let gpus = machine.hsa_order.iter().map(|&index| Agent::Gpu(index));
        let all = (0..cpus.len()).map(Agent::Cpu).chain(gpus);
        Ok(Self {
            machine,
            listed: all.map(|agent| (agent, OnceLock::new())).collect(),
            cpus,
            cpu_name: OnceLock::new(),
        })
    }

    pub fn all(&self) -> impl Iterator<Item = Agent> {
        self.listed.iter().map(|(agent, _)| *agent)
    }

    pub fn get(&self, handle: u64) -> Result<Agent> {
        let found = self.all().find(|agent| agent.handle() == handle);
        found.ok_or_else(|| error!(INVALID_AGENT, "{handle:#x} names no agent"))
    }

    pub fn with_number(&self, number: u64) -> Option<Agent> {
        self.all().find(|agent| agent.number() == number)
    }

    /// The index of the GPU that a handle names.
    pub fn gpu_index(&self, handle: u64) -> Result<usize> {
        let index = self.get(handle)?.gpu_index();
        index.ok_or_else(|| error!(INVALID_AGENT, "agent {handle:#x} is a CPU, and not a GPU"))
    }

    /// The GPU that a handle names, in use.
    pub fn gpu(&self, core: &'static Core, handle: u64) -> Result<&'static Gpu> {
        Ok(&core.system.gpus()[self.gpu_index(handle)?])
    }

    pub fn device(&self, gpu: usize) -> &'static DeviceInfo {
        self.machine.gpu(gpu)
    }

    pub fn node(&self, gpu: usize) -> &'static Node {
        &self.device(gpu).model.node
    }

    /// Its position in the kernel's topology.
    pub fn node_index(&self, agent: Agent) -> u32 {
        match agent {
            Agent::Cpu(index) => self.cpus[index].index,
            Agent::Gpu(index) => self.node(index).index,
        }
    }

    pub fn name(&self, agent: Agent) -> &str {
        match agent {
            Agent::Cpu(_) => self.cpu_name.get_or_init(host_cpu::name),
            Agent::Gpu(index) => &self.device(index).model.target.processor,
        }
    }

    pub fn caches(&self, agent: Agent) -> &[Cache] {
        let read = || match agent {
            // AMD's runtime gives a CPU's sizes 1,024 times too large, and so does this, for
            // `rocminfo` to print the same on both.
            Agent::Cpu(_) => {
                let mut caches = host_cpu::data_caches();
                caches.iter_mut().for_each(|cache| cache.size_kib *= 1024);
                caches
            }
            Agent::Gpu(index) => self.node(index).data_caches(),
        };
        let entry = self.listed.iter().find(|(listed, _)| *listed == agent);
        entry.map_or(&[], |(_, caches)| caches.get_or_init(read))
    }

    /// The CPU that a GPU is attached to.
    pub fn nearest_cpu(&self, gpu: usize) -> Agent {
        let numa_node = self.node(gpu).numa_node;
        let position = self
            .cpus
            .iter()
            .position(|cpu| Some(cpu.index) == numa_node);
        Agent::Cpu(position.unwrap_or(0))
    }

    /// The link over which `user` can reach the memory of another agent, if it can.
    pub fn link(&self, user: Agent, owner: Agent) -> Option<Link> {
        let to_owner = |links: &[Link]| {
            let index = self.node_index(owner);
            links.iter().find(|link| link.to == index).copied()
        };
        match (user, owner) {
            (Agent::Gpu(user), Agent::Gpu(owner)) => self.node(user).link_to(self.node(owner)),
            (Agent::Cpu(_), Agent::Gpu(owner)) if !self.node(owner).vram.large_bar => None,
            (Agent::Cpu(user), _) => to_owner(&self.cpus[user].links),
            (Agent::Gpu(user), Agent::Cpu(_)) => to_owner(&self.node(user).links),
        }
    }
}
