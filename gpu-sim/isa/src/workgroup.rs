//! A workgroup: its waves, its LDS and its barrier.

use std::sync::Arc;

use crate::code::Blocks;
use crate::control::barrier;
use crate::cu::{Cu, Temporaries};
use crate::float::HostDefaults;
use crate::interpreter::{self, Pause};
use crate::launch::Launcher;
use crate::shadow::Shadow;
use crate::spans::Memory;
use crate::wave::{POISON, State, Wave};
use crate::{Bus, Checks, CodeCache, Dispatch, Effort, Outcome, Position, Stop, check};

/// The instructions that a wave runs before the next gets its turn.
const TURN: u64 = 4096;
/// What starting a wave costs, in instructions.
const LAUNCH_COST: u64 = 8;
const LDS_GRANULE: u32 = 512;
const MAX_LDS_BYTES: u32 = 64 << 10;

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
    launcher: Launcher,
    shadow: Shadow,
    effort: Effort,
}

/// What lasts for one call of [`Workgroup::run_series`].
struct Run<'a> {
    code: &'a CodeCache,
    blocks: Arc<Blocks>,
    memory: Memory<'a>,
    temporaries: Temporaries,
    spent: u64,
    budget: u64,
}

impl Workgroup {
    /// Sets up group `id`. Its waves take the scratch slots from `first_scratch_slot` on, which no
    /// other live workgroup may hold. The group size must be between 1 and 1024 work-items.
    pub fn new(dispatch: Arc<Dispatch>, id: [u32; 3], first_scratch_slot: u32) -> Self {
        Self {
            dispatch,
            id,
            first_scratch_slot,
            waves: Vec::new(),
            lds: Vec::new(),
            next_wave: 0,
            launcher: Launcher::default(),
            shadow: Shadow::default(),
            effort: Effort::default(),
        }
    }

    /// Runs its waves in turn, for about `budget` instructions in all.
    pub fn run(&mut self, code: &CodeCache, bus: &mut dyn Bus, budget: u64) -> Outcome {
        self.run_series(code, bus, budget, &mut || None)
    }

    /// The same, but on finishing with budget to spare it becomes the group that `next` names, in
    /// the same scratch slots. The outcome is that of the last one.
    pub fn run_series(
        &mut self,
        code: &CodeCache,
        bus: &mut dyn Bus,
        budget: u64,
        next: &mut dyn FnMut() -> Option<[u32; 3]>,
    ) -> Outcome {
        let _float_mode = HostDefaults::enter();
        let (memory, blocks, temporaries) =
            (Memory::new(bus), code.blocks(), Temporaries::default());
        let mut run = Run {
            code,
            blocks,
            memory,
            temporaries,
            spent: 0,
            budget,
        };
        self.shadow.regions.forget();
        let mut series = || {
            if self.waves.is_empty() {
                self.launch(&mut run)?;
            }
            loop {
                let outcome = self.take_turns(&mut run)?;
                let has_room = outcome == Outcome::Finished && run.spent < budget;
                let Some(id) = has_room.then(&mut *next).flatten() else {
                    return Ok(outcome);
                };
                self.id = id;
                run.memory.forget_spans();
                self.launch(&mut run)?;
            }
        };
        series().unwrap_or_else(Outcome::Stopped)
    }

    /// What its waves have run since the last call.
    pub fn take_effort(&mut self) -> Effort {
        std::mem::take(&mut self.effort)
    }

    /// The work-item that stopped it, at the instruction `pc`.
    pub fn position(&self, pc: u64) -> Option<Position> {
        let index = self.next_wave.checked_sub(1)?;
        let wave = self.waves.get(index)?;
        let (place, chain) = ((index, wave.blamed_lane()), wave.call_chain(pc));
        Some(Position::new(&self.dispatch, self.id, place, chain))
    }

    fn launch(&mut self, run: &mut Run) -> Result<(), Stop> {
        let lds_bytes = self
            .dispatch
            .lds_bytes
            .min(MAX_LDS_BYTES)
            .next_multiple_of(LDS_GRANULE);
        self.lds.clear();
        self.lds.resize(
            lds_bytes as usize / 8,
            u64::from(POISON) << 32 | u64::from(POISON),
        );
        self.launcher.launch(
            &mut self.waves,
            run.code.arch(),
            &self.dispatch,
            self.id,
            self.first_scratch_slot,
        );
        if self.dispatch.checks != Checks::Off {
            self.shadow.races.start_group();
            self.shadow.doubts.clear();
            self.shadow.doubts.resize_with(self.waves.len(), Vec::new);
        }
        self.next_wave = 0;
        run.spent += LAUNCH_COST * self.waves.len() as u64;
        self.waves
            .iter()
            .try_for_each(|wave| run.memory.poison_scratch(wave))
    }

    fn take_turns(&mut self, run: &mut Run) -> Result<Outcome, Stop> {
        let Run {
            code,
            blocks,
            memory,
            temporaries,
            spent,
            budget,
        } = run;
        let mut idle_turns = 0;
        loop {
            let has_opened = barrier::open_if_all_have_signalled(&mut self.waves);
            if has_opened && self.dispatch.checks == Checks::All {
                let races = &mut self.shadow.races;
                check::lds::at_barrier(races, memory.bus, &self.dispatch, self.id);
            }
            let Some(index) = self.next_ready() else {
                return Ok(self
                    .waves
                    .iter()
                    .find_map(Wave::halt_report)
                    .unwrap_or(Outcome::Finished));
            };
            let ready = || {
                self.waves
                    .iter()
                    .filter(|wave| wave.state == State::Ready)
                    .count()
            };
            let idle = idle_turns > 0 && idle_turns >= ready();
            if idle || *spent > *budget {
                return Ok(Outcome::Yielded { idle });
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
                temporaries,
                group: self.id,
                shadow: &mut self.shadow,
            };
            let limit = *spent + TURN.min(*budget);
            match interpreter::run(&mut cu, blocks, spent, limit, &mut self.effort)? {
                Pause::Waiting => idle_turns += 1,
                Pause::Other => idle_turns = 0,
                Pause::InvalidateCode => {
                    code.invalidate();
                    *blocks = code.blocks();
                }
            }
        }
    }

    /// The next wave that can run.
    fn next_ready(&self) -> Option<usize> {
        (self.next_wave..self.waves.len())
            .chain(0..self.next_wave)
            .find(|&index| self.waves[index].state == State::Ready)
    }
}
