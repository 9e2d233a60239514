//! Finds a register that is read while hardware might still be loading it.
//!
//! Vector memory and LDS instructions each complete in order, so `s_waitcnt` with a count of N
//! covers all but the last N of its kind. Scalar loads complete in any order, and only a count of
//! 0 covers them. A flat load is accepted once either counter covers it, since code that knows
//! where the address points waits for only one.
//!
//! A counter has few bits, and the wave stalls while it is full. So a load with that many of its
//! kind behind it has finished, with no wait at all. A `d16` load fills only half of its register,
//! and the other half may be read meanwhile.

use crate::Stop;
use crate::arch::Family;
use crate::exit::Step;
use crate::operand::{Counter, FIRST_ACCUMULATOR, Kind, Operand};

/// The most that `vmcnt` can count.
const VECTOR_CAPACITY: u64 = 63;

/// The most that `lgkmcnt`, or `dscnt`, can count.
fn lds_capacity(family: Family) -> u64 {
    if family == Family::Gfx9 { 15 } else { 63 }
}

/// What matters here of an instruction that has a counter.
pub struct MemoryInstruction {
    pub name: &'static str,
    pub address: u64,
    pub counter: Counter,
    pub result: Operand,
    pub result_kind: Kind,
    /// The bits of each register of the result that it fills.
    pub result_bits: u32,
    pub into_lds: bool,
}

/// A load that no `s_waitcnt` has covered yet.
struct Load {
    destination: Operand,
    words: usize,
    bits: u32,
    counter: Counter,
    name: &'static str,
    address: u64,
    /// How many vector memory and LDS instructions had been issued, this one included.
    vector_position: u64,
    lds_position: u64,
}

/// The loads that one wave has in flight.
#[derive(Default)]
pub struct Waits {
    loads: Vec<Load>,
    vector_issued: u64,
    lds_issued: u64,
}

impl Waits {
    #[inline]
    pub fn has_loads(&self) -> bool {
        !self.loads.is_empty()
    }

    /// Fails if the instruction `name` at `pc` reads bits of a register that are still being loaded.
    pub fn check(
        &self,
        name: &str,
        pc: u64,
        operand: Operand,
        words: usize,
        bits: impl Fn() -> u32,
    ) -> Step {
        let is_read = |load: &&Load| load.overlaps(operand, words) && load.bits & bits() != 0;
        let Some(load) = self.loads.iter().find(is_read) else {
            return Ok(());
        };
        let number = operand.register().max(load.destination.register());
        let register = match operand {
            Operand::Vector(FIRST_ACCUMULATOR..) => {
                format!("a{}", number - usize::from(FIRST_ACCUMULATOR))
            }
            Operand::Vector(_) => format!("v{number}"),
            _ => format!("s{number}"),
        };
        let message = format!(
            "{name} reads {register} before an s_waitcnt for the {} at {:#x}",
            load.name, load.address
        );
        Err(Stop::Violation { pc, message }.into())
    }

    /// Counts an instruction, and remembers what it loads.
    pub fn record(&mut self, instruction: &MemoryInstruction, family: Family) {
        let counter = instruction.counter;
        let loads = instruction.result != Operand::None && instruction.result_kind != Kind::None;
        // After gfx9, stores have a counter of their own.
        if matches!(counter, Counter::Vector | Counter::Flat)
            && (loads || instruction.into_lds || family == Family::Gfx9)
        {
            self.vector_issued += 1;
        }
        if matches!(counter, Counter::Lds | Counter::Flat) {
            self.lds_issued += 1;
        }
        if loads {
            let words = instruction.result_kind.words(false);
            // The newer load stands for both, which also bounds the list.
            self.loads.retain(|load| {
                (load.destination, load.words) != (instruction.result, words)
                    || load.bits & !instruction.result_bits != 0
            });
            self.loads.push(Load {
                destination: instruction.result,
                words,
                bits: instruction.result_bits,
                counter,
                name: instruction.name,
                address: instruction.address,
                vector_position: self.vector_issued,
                lds_position: self.lds_issued,
            });
        }
        self.wait([Some(VECTOR_CAPACITY), Some(lds_capacity(family)), None]);
    }

    /// The wave waits until at most so many instructions of each kind are outstanding.
    pub fn wait(&mut self, [vector, lds, scalar]: [Option<u64>; 3]) {
        self.loads.retain(|load| {
            let in_vector =
                vector.is_none_or(|count| self.vector_issued - load.vector_position < count);
            let in_lds = lds.is_none_or(|count| self.lds_issued - load.lds_position < count);
            match load.counter {
                Counter::Vector => in_vector,
                Counter::Lds => in_lds,
                Counter::Flat => in_vector && in_lds,
                _ => scalar != Some(0),
            }
        });
    }
}

impl Load {
    fn overlaps(&self, operand: Operand, words: usize) -> bool {
        let (first, loaded) = (operand.register(), self.destination.register());
        std::mem::discriminant(&operand) == std::mem::discriminant(&self.destination)
            && first < loaded + self.words
            && loaded < first + words
    }
}
