//! One dispatch on its way through the compute units.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gpu_sim_hub::Counter;
use gpu_sim_isa::{Dispatch, Mistake, Outcome, Stop, Workgroup};
use gpu_sim_machine::{Injection, LogLevel, Rule};

use crate::bus::WaveBus;
use crate::coherence::Samples;
use crate::costs::Costs;
use crate::halt::{Halt, Origin};
use crate::hazard::Suspect;
use crate::inspector::{Inspector, KernelObject};
use crate::shared::Shared;
use crate::{Control, FaultKind, Lock, PageFault, guard};

/// Wave instructions in one turn: some hundreds of microseconds.
const TURN: u64 = 20_000;
/// The turns that a workgroup gets in a row, while others of its launch are seen to finish.
const PATIENCE: u32 = 32;
const LDS_PER_UNIT: u32 = 64 << 10;
/// Where an injected fault is said to be.
const INJECTED_FAULT_ADDRESS: u64 = 0xdead_0000;

/// What a launch did with a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// It had no workgroup to run, or all of them are waiting.
    Nothing,
    /// It ran one, and has none to spare for another thread.
    Last,
    /// It ran one, and has more.
    More,
}

/// What the run's options make of a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Run,
    Skip,
    Hang,
}

pub(crate) struct Launch {
    control: Arc<Control>,
    origin: Origin,
    kernel: KernelObject,
    /// It is made when there is something to report.
    inspector: OnceLock<Box<Inspector>>,
    /// The bytes that its waves should not be reading.
    suspects: Vec<Suspect>,
    dispatch: Arc<Dispatch>,
    group_counts: [u32; 3],
    groups: u64,
    /// The workgroups that the GPU can hold at once.
    capacity: u32,
    started: AtomicU64,
    unfinished: AtomicU64,
    failed: AtomicBool,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Resident>,
    /// The places in the GPU that workgroups have left, and how many were ever taken.
    free_places: Vec<u32>,
    places: u32,
    /// How many new workgroups come before the waiting ones.
    admissions: u32,
    patience: u32,
    /// How many turns in a row ended with every wave asleep.
    idle_turns: usize,
    samples: Samples,
}

struct Resident {
    group: Workgroup,
    place: u32,
    turns: u32,
}

impl Launch {
    /// Counts a dispatch, and applies the run's options to it.
    pub fn fate(control: &Control) -> Result<Fate, Halt> {
        let monitor = control.context.shared.monitor;
        let (number, options) = (monitor.count(Counter::Dispatches), monitor.options);
        for &injection in &options.injections {
            match injection {
                Injection::ResetAfter(delay) if number == 1 => monitor
                    .host
                    .schedule_reset(control.context.gpu.index, delay),
                Injection::Hang(at) if at == number => return Ok(Fate::Hang),
                Injection::Fault(at) if at == number => {
                    return Err(PageFault {
                        address: INJECTED_FAULT_ADDRESS,
                        kind: FaultKind::NotPresent,
                    }
                    .into());
                }
                _ => {}
            }
        }
        Ok(if options.no_execute {
            Fate::Skip
        } else {
            Fate::Run
        })
    }

    /// A dispatch of which nothing has run yet. At most `scratch_waves` of its waves have scratch.
    pub fn new(
        control: &Arc<Control>,
        origin: Origin,
        kernel: KernelObject,
        dispatch: Dispatch,
        scratch_waves: u32,
        suspects: Vec<Suspect>,
    ) -> Self {
        let (gpu, waves) = (control.context.gpu, dispatch.waves_per_group());
        let chip = gpu.chip;
        let by_waves = gpu.compute_units * chip.simds_per_unit * chip.waves_per_simd / waves;
        let by_lds = gpu.compute_units * (LDS_PER_UNIT / dispatch.lds_bytes.max(1));
        let groups = dispatch
            .group_counts()
            .into_iter()
            .fold(1, |all: u64, count| all.saturating_mul(count.into()));
        Self {
            control: control.clone(),
            origin,
            kernel,
            inspector: OnceLock::new(),
            suspects,
            group_counts: dispatch.group_counts(),
            dispatch: Arc::new(dispatch),
            groups,
            capacity: by_waves.min(by_lds).min(scratch_waves / waves).max(1),
            started: AtomicU64::new(0),
            unfinished: AtomicU64::new(groups),
            failed: AtomicBool::new(false),
            state: Lock::new(State {
                patience: PATIENCE,
                ..State::default()
            }),
        }
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished.load(Ordering::Acquire) == 0
    }

    pub fn is_over(&self) -> bool {
        self.is_finished() || self.failed.load(Ordering::Relaxed) || self.control.is_dead()
    }

    fn inspector(&self) -> &Inspector {
        let new = || Inspector::new(&self.control.context, self.kernel, &self.dispatch).into();
        self.inspector.get_or_init(new)
    }

    /// Passes on how often its kernel has repeated the mistakes that were reported.
    pub fn send_repeats(&self) {
        self.inspector.get().inspect(|found| found.send_repeats());
    }

    /// What its waves have left in the caches.
    pub fn take_samples(&self) -> Samples {
        std::mem::take(&mut self.state.lock().samples)
    }

    /// Runs one workgroup for a while, or several short ones in a row.
    ///
    /// Few workgroups are started while they finish in good time. One that does not may be waiting
    /// for another, so it makes way for a new one, until the GPU is full.
    pub fn run_turn(&self, shared: &Shared) -> Turn {
        let Some((mut resident, others_wait)) = self
            .control
            .may_run()
            .then(|| self.next_group(shared))
            .flatten()
        else {
            return Turn::Nothing;
        };
        let budget = shared
            .stress
            .as_ref()
            .map_or(TURN, |stress| 200 + stress.below(TURN as usize) as u64);
        let on_mistake = |mistake: &Mistake, count| self.inspector().mistake(mistake, count);
        let mut bus = WaveBus::new(&self.control, self.origin, &self.suspects, &on_mistake);
        let mut finished = 0;
        let mut next = || {
            let id = (!others_wait).then(|| self.claim_group()).flatten();
            finished += u64::from(id.is_some());
            id
        };
        let code = &self.control.context.code;
        // SAFETY: the core holds no lock while it touches memory, and what it allocates only leaks.
        let outcome = unsafe {
            guard::guarded(|| resident.group.run_series(code, &mut bus, budget, &mut next))
        };
        Costs::of(&self.control.context).waves(self.dispatch.entry, resident.group.take_effort());
        if !matches!(outcome, Ok(Outcome::Yielded { .. } | Outcome::Finished)) {
            self.send_repeats();
        }
        let idle = match outcome {
            Ok(Outcome::Finished) => None,
            Ok(Outcome::Yielded { idle }) => Some(idle),
            Ok(Outcome::Halted { pc, reason }) => return self.halted(shared, pc, &reason),
            Ok(Outcome::Stopped(stop)) => {
                return self.fail(|| self.stopped(shared, &resident.group, stop, bus.fault));
            }
            Err(host) => {
                std::mem::forget(resident);
                return self.fail(|| bus.explain(host));
            }
        };

        let mut state = self.state.lock();
        state.samples.merge(bus.into_samples());
        state.idle_turns = if idle == Some(true) {
            state.idle_turns + 1
        } else {
            0
        };
        finished += u64::from(idle.is_none());
        if finished > 0 {
            (state.patience, resident.turns) = (PATIENCE, 0);
            self.unfinished.fetch_sub(finished, Ordering::AcqRel);
        }
        resident.turns += 1;
        match idle {
            None => state.free_places.push(resident.place),
            Some(false) if resident.turns < state.patience && shared.stress.is_none() => {
                state.waiting.push_front(resident)
            }
            Some(_) => {
                state.waiting.push_back(Resident {
                    turns: 0,
                    ..resident
                });
                state.patience = state.patience.div_ceil(2);
                state.admissions += 1;
            }
        }
        let (waiting, can_start) = (state.waiting.len(), self.can_start(&state));
        if state.idle_turns > 2 * waiting && !can_start {
            // One look at every sleeping workgroup for each nap.
            state.idle_turns = waiting + 1;
            return Turn::Nothing;
        }
        if waiting > 1 || can_start {
            Turn::More
        } else {
            Turn::Last
        }
    }

    fn can_start(&self, state: &State) -> bool {
        self.started.load(Ordering::Relaxed) < self.groups
            && (state.places < self.capacity || !state.free_places.is_empty())
    }

    /// The workgroup whose turn it is, and whether others are waiting for theirs.
    fn next_group(&self, shared: &Shared) -> Option<(Resident, bool)> {
        let mut state = self.state.lock();
        let admits = self.can_start(&state) && (state.admissions > 0 || state.waiting.is_empty());
        let resident = if let Some(id) = admits.then(|| self.claim_group()).flatten() {
            state.admissions = state.admissions.saturating_sub(1);
            let place = state.free_places.pop().unwrap_or(state.places);
            state.places = state.places.max(place + 1);
            let group = Workgroup::new(
                self.dispatch.clone(),
                id,
                place * self.dispatch.waves_per_group(),
            );
            Resident {
                group,
                place,
                turns: 0,
            }
        } else {
            let shuffled = shared
                .stress
                .as_ref()
                .map(|stress| stress.below(state.waiting.len().max(1)));
            state.waiting.remove(shuffled.unwrap_or(0))?
        };
        Some((resident, !state.waiting.is_empty()))
    }

    /// The next workgroup that has not started. They start in order, as on hardware.
    fn claim_group(&self) -> Option<[u32; 3]> {
        let index = self.started.fetch_add(1, Ordering::Relaxed);
        let [width, height, _] = self.group_counts.map(u64::from);
        let id = || {
            [
                index % width,
                index / width % height,
                index / width / height,
            ]
            .map(|part| part as u32)
        };
        (index < self.groups).then(id)
    }

    /// A halted workgroup keeps its place for ever, and the others go on.
    fn halted(&self, shared: &Shared, pc: u64, reason: &str) -> Turn {
        let message = format_args!(
            "a wave has halted at {pc:#x} ({reason}){}, in {}",
            fmt::from_fn(|f| f.write_str(&self.inspector().whereabouts(None))),
            self.origin
        );
        if self.dispatch.trap_handler.is_some() {
            shared.monitor.log(LogLevel::Faults, message);
        } else {
            shared.monitor.report(
                Rule::TrapHandler,
                format_args!("{message}, and no trap handler tells the host"),
            );
        }
        Turn::Last
    }

    /// Only the first failure is explained.
    fn fail(&self, explain: impl FnOnce() -> Halt) -> Turn {
        if !self.failed.swap(true, Ordering::Relaxed) {
            self.control.context.halt(self.origin, explain());
        }
        Turn::Last
    }

    fn stopped(
        &self,
        shared: &Shared,
        group: &Workgroup,
        stop: Stop,
        fault: Option<PageFault>,
    ) -> Halt {
        let (rule, pc) = match stop {
            Stop::Fault {
                pc,
                address,
                access,
            } => {
                shared.monitor.log(LogLevel::Faults, &stop);
                let fault = fault.unwrap_or(PageFault {
                    address,
                    kind: FaultKind::NotPresent,
                });
                if let Some(position) = group.position(pc) {
                    self.inspector().fault(position, access, fault);
                }
                return Halt::Fault(fault);
            }
            Stop::UnknownInstruction { pc, .. } => (Rule::Unsupported, pc),
            Stop::Violation { pc, .. } => (Rule::Shader, pc),
        };
        let whereabouts = self.inspector().whereabouts(group.position(pc));
        Halt::Broken(rule, format!("{stop}{whereabouts}"))
    }
}
