//! Finds a register that is read while hardware might still be loading it.
//!
//! Vector memory and LDS instructions each complete in order, so `s_waitcnt` with a count of N
//! covers all but the last N of its kind. Scalar loads complete in any order, and only a count of
//! 0 covers them. A flat load is accepted once either counter covers it, since code that knows
//! where the address points waits for only one.

use crate::Stop;
use crate::arch::Family;
use crate::cu::Step;
use crate::instruction::{FIRST_ACCUMULATOR, Instruction, Operand};
use crate::operation::{Counter, Kind};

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
    /// Checks an instruction's sources, then records what it loads.
    #[inline]
    pub fn issue(&mut self, instruction: &Instruction, family: Family, wave32: bool) -> Step {
        if !self.loads.is_empty() {
            for part in instruction.parts() {
                for source in &part.sources {
                    self.check(part, source.operand, source.kind.words(wave32))?;
                }
            }
        }
        if instruction.operation.counter != Counter::None {
            self.record(instruction, family);
        }
        Ok(())
    }

    fn check(&self, instruction: &Instruction, operand: Operand, words: usize) -> Step {
        let Some(load) = self.loads.iter().find(|load| load.overlaps(operand, words)) else { return Ok(()) };
        let number = operand.register().max(load.destination.register());
        let register = match operand {
            Operand::Vector(FIRST_ACCUMULATOR..) => format!("a{}", number - usize::from(FIRST_ACCUMULATOR)),
            Operand::Vector(_) => format!("v{number}"),
            _ => format!("s{number}"),
        };
        let message = format!(
            "{} reads {register} before an s_waitcnt for the {} at {:#x}",
            instruction.name, load.name, load.address
        );
        Err(Stop::Violation { pc: instruction.address, message }.into())
    }

    fn record(&mut self, instruction: &Instruction, family: Family) {
        let counter = instruction.operation.counter;
        let loads = instruction.result != Operand::None && instruction.operation.result != Kind::None;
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
            let words = instruction.operation.result.words(false);
            // The newer load stands for both, which also bounds the list.
            self.loads.retain(|load| (load.destination, load.words) != (instruction.result, words));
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
            let in_vector = vector.is_none_or(|count| self.vector_issued - load.vector_position < count);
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
