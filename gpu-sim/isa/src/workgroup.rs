//! A workgroup: its waves, its LDS and its barrier.

use std::sync::Arc;

use crate::control::barrier;
use crate::cu::{Cu, Pause};
use crate::float::HostDefaults;
use crate::memory::Memory;
use crate::wave::{POISON, State, Wave};
use crate::{Access, Arch, Bus, CodeCache, Dispatch};

/// The instructions that a wave runs before the next gets its turn.
const TURN: u64 = 4096;
const LDS_GRANULE: u32 = 512;
const MAX_LDS_BYTES: u32 = 64 << 10;

/// Why [`Workgroup::run`] returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every wave has ended.
    Finished,
    /// Call `run` again, after giving other workgroups a turn.
    Yielded {
        /// Every wave is waiting (in `s_sleep`, at a barrier or on global wave sync), so the host
        /// may rest. Otherwise the budget ran out.
        idle: bool,
    },
    /// A wave has halted and no other can go on. The workgroup will never finish.
    Halted {
        /// The address of the instruction at which the wave trapped or halted.
        pc: u64,
        /// The cause, for a log. Hardware tells nobody.
        reason: String,
    },
    /// The workgroup cannot go on.
    Stopped(Stop),
}

/// What ended a workgroup early.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The bus refused an access: a GPU page fault.
    #[error("page fault at {address:#x} ({:?}) by the instruction at {pc:#x}", access.kind)]
    Fault {
        /// The instruction's address.
        pc: u64,
        /// The address that it touched.
        address: u64,
        /// How it touched it.
        access: Access,
    },
    /// An instruction that hardware has and the simulator lacks.
    #[error("the simulator does not implement {name}, at {pc:#x}")]
    UnknownInstruction {
        /// The instruction's address.
        pc: u64,
        /// Its name and encoding.
        name: String,
    },
    /// Code that hardware would run with unpredictable results.
    #[error("{message}, at {pc:#x}")]
    Violation {
        /// The instruction's address.
        pc: u64,
        /// The rule that it broke.
        message: String,
    },
}

/// One workgroup of a dispatch, which any thread may run.
pub struct Workgroup {
    dispatch: Arc<Dispatch>,
    id: [u32; 3],
    first_scratch_slot: u32,
    /// Empty until the first `run`, so that the thread which uses the registers also fills them.
    waves: Vec<Wave>,
    /// In 64-bit words, so that atomics are aligned on the host.
    lds: Vec<u64>,
    next_wave: usize,
}

impl Workgroup {
    /// Sets up group `id`. Its waves take the scratch slots from `first_scratch_slot` on, which no
    /// other live workgroup may hold. The group size must be between 1 and 1024 work-items.
    pub fn new(dispatch: Arc<Dispatch>, id: [u32; 3], first_scratch_slot: u32) -> Self {
        Self { dispatch, id, first_scratch_slot, waves: Vec::new(), lds: Vec::new(), next_wave: 0 }
    }

    /// Runs its waves in turn, for about `budget` instructions in all.
    pub fn run(&mut self, code: &CodeCache, bus: &mut dyn Bus, budget: u64) -> Outcome {
        let _float_mode = HostDefaults::enter();
        let mut memory = Memory::new(bus);
        if self.waves.is_empty()
            && let Err(stop) = self.launch(code.arch(), &mut memory)
        {
            return Outcome::Stopped(stop);
        }
        self.take_turns(code, &mut memory, budget).unwrap_or_else(Outcome::Stopped)
    }

    fn launch(&mut self, arch: Arch, memory: &mut Memory) -> Result<(), Stop> {
        let lds_bytes = self.dispatch.lds_bytes.min(MAX_LDS_BYTES).next_multiple_of(LDS_GRANULE);
        self.lds = vec![u64::from(POISON) << 32 | u64::from(POISON); lds_bytes as usize / 8];
        self.waves = Wave::launch_group(arch, &self.dispatch, self.id, self.first_scratch_slot);
        self.waves.iter().try_for_each(|wave| memory.poison_scratch(wave))
    }

    fn take_turns(&mut self, code: &CodeCache, memory: &mut Memory, budget: u64) -> Result<Outcome, Stop> {
        let mut blocks = code.blocks();
        let mut temporaries = Default::default();
        let (mut spent, mut idle_turns) = (0, 0);
        loop {
            let Some(index) = self.next_ready() else {
                return Ok(self.waves.iter().find_map(Wave::halt_report).unwrap_or(Outcome::Finished));
            };
            let ready = self.waves.iter().filter(|wave| wave.state == State::Ready).count();
            if idle_turns >= ready || spent > budget {
                return Ok(Outcome::Yielded { idle: idle_turns >= ready });
            }
            self.next_wave = index + 1;
            let (before, rest) = self.waves.split_at_mut(index);
            let (this, after) = rest.split_at_mut(1);
            let mut cu = Cu {
                wave: &mut this[0],
                others: [before, after],
                lds: &mut self.lds,
                memory,
                dispatch: &self.dispatch,
                temporaries: &mut temporaries,
            };
            let limit = spent + TURN.min(budget);
            match cu.run(&blocks, &mut spent, limit)? {
                Pause::Waiting => idle_turns += 1,
                Pause::Other => idle_turns = 0,
                Pause::InvalidateCode => {
                    code.invalidate();
                    blocks = code.blocks();
                }
            }
        }
    }

    /// The next wave that can run, opening the barrier if every live wave has reached it.
    fn next_ready(&mut self) -> Option<usize> {
        barrier::open_if_all_have_signalled(&mut self.waves);
        (self.next_wave..self.waves.len())
            .chain(0..self.next_wave)
            .find(|&index| self.waves[index].state == State::Ready)
    }
}
