//! `v_wmma`, `v_swmmac` and `v_smfmac`: one product of matrices spread across the whole wave.
//!
//! A lane holds part of one row of A, and part of one column of B and of the result. A sparse A
//! stores two of every four elements of a row, and a source of two-bit indices says which.

use super::element::{Element, Signature};
use crate::cu::Cu;
use crate::instruction::{Extra, Instruction, Operation};
use crate::operand::{Form, Kind, Operand};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Design {
    Cdna3,
    Rdna3,
    Rdna4,
}

/// How a row or a column is dealt, in runs, to the groups of lanes that share it.
#[derive(Clone, Copy)]
struct Deal {
    run: usize,
    groups: usize,
    /// Whether the second and third of four groups change places.
    crossed: bool,
}

impl Deal {
    /// The group and the slot of an element.
    fn place(self, index: usize) -> (usize, usize) {
        let (round, group) = (
            index / self.run / self.groups,
            index / self.run % self.groups,
        );
        (
            if self.crossed {
                [0, 2, 1, 3][group]
            } else {
                group
            },
            round * self.run + index % self.run,
        )
    }
}

impl Design {
    /// For `length` elements of A or of B, in a wave that has `groups` groups.
    fn factor(self, length: usize, element: Element, groups: usize) -> Deal {
        let (run, groups, crossed) = match self {
            Self::Cdna3 => (length / groups, groups, false),
            // Every group has its own whole copy.
            Self::Rdna3 => (length, 1, false),
            Self::Rdna4 if element.bits() == 16 => (length / 4, groups, false),
            Self::Rdna4 if groups == 2 || length * element.bits() < 4 * 32 => {
                (length / 2, 2, false)
            }
            Self::Rdna4 => (length / 4, 4, true),
        };
        Deal {
            run,
            groups,
            crossed,
        }
    }

    fn result(self, groups: usize) -> Deal {
        let run = match self {
            Self::Cdna3 => 4,
            Self::Rdna3 => 1,
            Self::Rdna4 => 16 / groups,
        };
        Deal {
            run,
            groups,
            crossed: self == Self::Rdna4 && groups == 4,
        }
    }
}

struct Product {
    design: Design,
    sparse: bool,
    shape: Signature,
}

/// The operation called `v_{name}`. gfx11's `wmma` goes by `wmma11`.
pub fn operation(name: &str) -> Option<Operation> {
    let (stem, rest) = name.split_once('_')?;
    let (design, sparse) = match stem {
        "smfmac" => (Design::Cdna3, true),
        "wmma11" => (Design::Rdna3, false),
        "wmma" => (Design::Rdna4, false),
        "swmmac" => (Design::Rdna4, true),
        _ => return None,
    };
    let product = Product {
        design,
        sparse,
        shape: Signature::named(rest, design == Design::Cdna3)?,
    };
    let Signature {
        size,
        depth,
        factors,
        result,
        ..
    } = product.shape;
    let registers = |length: usize, element: Element, is_result: bool| {
        let words = length * element.bits() / 32;
        match design {
            Design::Cdna3 => Kind::Words((words * size / 64) as u8),
            Design::Rdna3 if is_result => Kind::Tile(8),
            Design::Rdna3 => Kind::Words(words as u8),
            Design::Rdna4 => Kind::Tile(words as u8 / 2),
        }
    };
    let result = registers(size, result, true);
    let third = if sparse { Kind::B32 } else { result };
    let sources = [
        registers(product.stored_depth(), factors[0], false),
        registers(depth, factors[1], false),
        third,
    ];
    let operation = Operation::new(result, &sources, move |cu, instruction| {
        product.run(cu, instruction);
        Ok(())
    });
    Some(operation.form(if design == Design::Cdna3 {
        Form::Matrix { sparse }
    } else {
        Form::Tile { sparse }
    }))
}

impl Product {
    fn stored_depth(&self) -> usize {
        if self.sparse {
            self.shape.depth / 2
        } else {
            self.shape.depth
        }
    }

    /// The elements of A or of B, by their place along the depth and by lane. Each group gets them
    /// all.
    fn factor(
        &self,
        cu: &Cu,
        instruction: &Instruction,
        source: usize,
        neg: [u8; 2],
    ) -> Vec<Vec<f64>> {
        let (size, lanes) = (self.shape.size, cu.wave.lane_count());
        let length = if source == 0 {
            self.stored_depth()
        } else {
            self.shape.depth
        };
        let neg = neg.map(|bits| bits >> source & 1 != 0);
        // `neg_lo` says that integers are signed. With `neg_hi`, it negates alternate 16-bit
        // floats.
        let element = match self.shape.factors[source] {
            Element::Integer { bits, .. } if self.design != Design::Cdna3 => Element::Integer {
                bits,
                signed: neg[0],
            },
            element => element,
        };
        let deal = self.design.factor(length, element, lanes / size);
        let row = |index: usize| {
            let (group, slot) = deal.place(index);
            let sign = if element.bits() == 16 && neg[slot % 2] {
                -1.0
            } else {
                1.0
            };
            let holder = |lane: usize| {
                if deal.groups == 1 {
                    lane
                } else {
                    group * size + lane % size
                }
            };
            (0..lanes)
                .map(|lane| {
                    sign * element.read(cu, instruction.sources[source].operand, slot, holder(lane))
                })
                .collect()
        };
        (0..length).map(row).collect()
    }

    /// The place along the depth of element `stored` of a row of A. `key` picks a set of indices.
    fn depth_of(&self, cu: &Cu, indices: Operand, key: usize, row: usize, stored: usize) -> usize {
        if !self.sparse {
            return stored;
        }
        let Signature { size, factors, .. } = self.shape;
        let deal = self
            .design
            .factor(self.stored_depth(), factors[0], cu.wave.lane_count() / size);
        let (group, slot) = deal.place(stored);
        let shift = 2 * (key * self.stored_depth() / deal.groups + slot) % 32;
        stored / 2 * 4 + (cu.lane(indices, 0, group * size + row) as usize >> shift & 3)
    }

    fn run(&self, cu: &mut Cu, instruction: &Instruction) {
        let (op_sel, neg) = match instruction.extra {
            Extra::Tile { op_sel, neg } => (usize::from(op_sel), neg),
            Extra::Matrix {
                broadcast_size: 0,
                broadcast_block,
                ..
            } => (broadcast_block.into(), [0; 2]),
            _ => (0, [0; 2]),
        };
        let Signature { size, result, .. } = self.shape;
        let [a, b] = [0, 1].map(|source| self.factor(cu, instruction, source, neg));
        let third = instruction.sources[2].operand;
        let addend = if self.sparse {
            instruction.result
        } else {
            third
        };
        let deal = self.design.result(cu.wave.lane_count() / size);
        let place = |row: usize| match deal.place(row) {
            // gfx11 gives a 16-bit result a register of its own, in the half that `op_sel` picks.
            (group, slot) if self.design == Design::Rdna3 && result.bits() == 16 => {
                (group * size, 2 * slot + op_sel / 4)
            }
            (group, slot) => (group * size, slot),
        };
        let mut sums = vec![0.0; size * size];
        for (row, sums) in sums.chunks_exact_mut(size).enumerate() {
            let (first_lane, slot) = place(row);
            for (lane, sum) in (first_lane..).zip(&mut *sums) {
                let value = result.read(cu, addend, slot, lane);
                let value = if neg[1] & 4 != 0 { value.abs() } else { value };
                *sum = if neg[0] & 4 != 0 { -value } else { value };
            }
            for (stored, a) in a.iter().enumerate() {
                let b = &b[self.depth_of(cu, third, op_sel, row, stored)][first_lane..];
                sums.iter_mut()
                    .zip(b)
                    .for_each(|(sum, b)| *sum += a[first_lane + row] * b);
            }
        }
        let saturates = instruction.clamp
            && self.design != Design::Cdna3
            && matches!(result, Element::Integer { .. });
        for (row, sums) in sums.chunks_exact(size).enumerate() {
            let (first_lane, slot) = place(row);
            for (lane, &sum) in (first_lane..).zip(sums) {
                let sum = if saturates { (sum as i32).into() } else { sum };
                result.write(cu, instruction.result.register(), slot, lane, sum);
            }
        }
    }
}
