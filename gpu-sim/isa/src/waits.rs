//! Finds a register that is read while hardware might still be loading it.
//!
//! Vector memory and LDS instructions each complete in order, so `s_waitcnt` with a count of N
//! covers all but the last N of its kind. Scalar loads complete in any order, and only a count of
//! 0 covers them. A flat load is accepted once either counter covers it, since code that knows
//! where the address points waits for only one.

use crate::Stop;
use crate::arch::Family;
use crate::exit::Step;
use crate::operand::{Counter, FIRST_ACCUMULATOR, Kind, Operand};

/// What matters here of an instruction that has a counter.
pub struct MemoryInstruction {
    pub name: &'static str,
    pub address: u64,
    pub counter: Counter,
    pub result: Operand,
    pub result_kind: Kind,
    pub into_lds: bool,
}

/// A load that no `s_waitcnt` has covered yet.
struct Load {
    destination: Operand,
    words: usize,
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

    /// Fails if the instruction `name` at `pc` reads a register that is still being loaded.
    pub fn check(&self, name: &str, pc: u64, operand: Operand, words: usize) -> Step {
        let Some(load) = self.loads.iter().find(|load| load.overlaps(operand, words)) else {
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
            self.loads
                .retain(|load| (load.destination, load.words) != (instruction.result, words));
            self.loads.push(Load {
                destination: instruction.result,
                words,
                counter,
                name: instruction.name,
                address: instruction.address,
                vector_position: self.vector_issued,
                lds_position: self.lds_issued,
            });
        }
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
