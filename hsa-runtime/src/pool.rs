//! Memory pools, which HSA's older calls know as regions. Each stands for one of the core's heaps.

use coxa_core::Core;
use coxa_core::memory::{Allocation, Kind};
use device_rocm::{Caching, PAGE};

use crate::agent::{Agent, Agents};
use crate::error::{Result, ensure, error};
use crate::handles::Tag;

/// The version of gfx1200 and gfx1201 without its last two digits. They have no extended scope.
const RDNA_4: u32 = 1200;

/// What a pool's memory is like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// Others see writes only across a system-scope release and acquire.
    Coarse,
    /// It is coherent while a kernel runs.
    Fine,
    /// The same across all agents' atomics.
    ExtendedFine,
    /// Fine-grained host memory for kernels' arguments.
    Kernarg,
    /// A GPU's LDS, which cannot be allocated from.
    Group,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub owner: Agent,
    pub grain: Grain,
}

/// What an agent may do with a pool's memory, in the order of `hsa_amd_memory_pool_access_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Never,
    ByDefault,
    OnRequest,
}

const GRAINS: [Grain; 5] = [
    Grain::Coarse,
    Grain::Fine,
    Grain::ExtendedFine,
    Grain::Kernarg,
    Grain::Group,
];

impl Pool {
    /// An agent's own pools, in the order in which AMD's runtime lists them.
    pub fn all_of(agents: &Agents, owner: Agent) -> Vec<Self> {
        let mut grains = Vec::new();
        if let Agent::Gpu(index) = owner {
            grains.push(Grain::Coarse);
            if agents.device(index).model.version / 100 != RDNA_4 {
                grains.push(Grain::ExtendedFine);
            }
            if agents.node(index).hive_id != 0 || agents.machine.settings.fine_grain_pcie {
                grains.push(Grain::Fine);
            }
            grains.push(Grain::Group);
        } else {
            grains.extend([
                Grain::Fine,
                Grain::ExtendedFine,
                Grain::Kernarg,
                Grain::Coarse,
            ]);
        }
        grains
            .into_iter()
            .map(|grain| Self { owner, grain })
            .collect()
    }

    /// The pool whose memory is like that of `caching` on `owner`.
    pub fn like(owner: Agent, caching: Caching) -> Self {
        let grain = match (caching, owner) {
            (Caching::Cached, _) => Grain::Coarse,
            (Caching::Coherent, _) => Grain::Fine,
            (Caching::Uncached, Agent::Cpu(_)) => Grain::Kernarg,
            (Caching::Uncached, Agent::Gpu(_)) => Grain::ExtendedFine,
        };
        Self { owner, grain }
    }

    /// The pool that an allocation of either API would have come from.
    pub fn of(core: &Core, allocation: &Allocation) -> Self {
        let owner = if allocation.kind.is_on_host() || allocation.kind == Kind::Locked {
            Agent::Cpu(0)
        } else {
            Agent::Gpu(core.home_of(allocation).index())
        };
        Self::like(owner, allocation.caching)
    }

    pub fn handle(self) -> u64 {
        Tag::Pool.handle(self.owner.number() << 4 | self.grain as u64)
    }

    pub fn get(agents: &Agents, handle: u64) -> Result<Self> {
        let decode = || {
            let number = Tag::Pool.number(handle)?;
            let owner = agents.with_number(number >> 4)?;
            let grain = *GRAINS.get(number as usize % 16)?;
            let other_kinds_only = match owner {
                Agent::Cpu(_) => Grain::Group,
                Agent::Gpu(_) => Grain::Kernarg,
            };
            (grain != other_kinds_only).then_some(Self { owner, grain })
        };
        decode().ok_or_else(|| error!(INVALID_MEMORY_POOL, "{handle:#x} names no memory pool"))
    }

    pub fn is_on_host(self) -> bool {
        matches!(self.owner, Agent::Cpu(_))
    }

    pub fn size(self, agents: &Agents) -> u64 {
        match self.owner {
            Agent::Cpu(index) => agents.cpus[index].memory_size,
            Agent::Gpu(index) if self.grain == Grain::Group => agents.node(index).lds_size.into(),
            Agent::Gpu(index) => agents.node(index).vram.size,
        }
    }

    /// The most that one allocation can have. One on the host may spread over all NUMA nodes.
    pub fn largest_allocation(self, agents: &Agents) -> u64 {
        let whole_pages = |size| size / PAGE * PAGE;
        match self.owner {
            Agent::Cpu(_) => agents
                .cpus
                .iter()
                .map(|cpu| whole_pages(cpu.memory_size))
                .sum(),
            Agent::Gpu(_) if self.grain == Grain::Group => 0,
            Agent::Gpu(_) => whole_pages(self.size(agents)),
        }
    }

    /// How GPUs cache its memory, if it has any to allocate.
    pub fn caching(self) -> Result<Caching> {
        match self.grain {
            Grain::Coarse => Ok(Caching::Cached),
            Grain::Fine => Ok(Caching::Coherent),
            Grain::ExtendedFine | Grain::Kernarg => Ok(Caching::Uncached),
            Grain::Group => Err(error!(
                INVALID_ALLOCATION,
                "group memory cannot be allocated; a dispatch asks for it in its packet"
            )),
        }
    }

    pub fn reach_of(self, agents: &Agents, user: Agent) -> Reach {
        let hive = |agent: Agent| agent.gpu_index().map_or(0, |gpu| agents.node(gpu).hive_id);
        match (user, self.owner) {
            _ if user == self.owner => Reach::ByDefault,
            (Agent::Cpu(_), Agent::Cpu(_)) => Reach::ByDefault,
            (Agent::Gpu(_), Agent::Cpu(_)) => Reach::OnRequest,
            _ if self.grain == Grain::Group || agents.link(user, self.owner).is_none() => {
                Reach::Never
            }
            // PCIe does not keep fine-grained device memory coherent.
            _ if self.grain == Grain::Fine && hive(user) != hive(self.owner) => Reach::Never,
            _ => Reach::OnRequest,
        }
    }

    /// Allocates whole pages, and returns their address.
    pub fn allocate(
        self,
        agents: &Agents,
        core: &Core,
        size: u64,
        caching: Caching,
    ) -> Result<u64> {
        let largest = self.largest_allocation(agents);
        ensure!(
            size <= largest,
            INVALID_ALLOCATION,
            "{size} bytes were asked for, and the pool has {largest}"
        );
        let (gpu, kind) = match self.owner {
            Agent::Cpu(_) => (0, Kind::Pinned),
            Agent::Gpu(index) => (index, Kind::Device),
        };
        Ok(core.memory.allocate_for_hsa(gpu, size, kind, caching)?)
    }
}
