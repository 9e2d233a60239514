//! `v_mfma`: D = A × B + C over matrices spread across all 64 lanes, whatever `exec` says.
//!
//! The name gives the shape. A wave works on as many independent blocks as fill its lanes.

use crate::cu::Cu;
use crate::float::{Float, Half};
use crate::instruction::{Extra, Instruction, Operand};
use crate::lanes::vectorized;
use crate::operation::{Form, Kind, Operation};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    I8,
    Bf16,
    F16,
    F32,
    F64,
}

/// Blocks of `size` × `depth` times `depth` × `size`.
#[derive(Clone, Copy)]
struct Shape {
    element: Element,
    size: usize,
    depth: usize,
    blocks: usize,
    /// The elements of A, and of B, in each lane.
    per_lane: usize,
}

/// The operation called `v_{name}`, such as `mfma_f32_32x32x8f16`.
pub fn operation(name: &str) -> Option<Operation> {
    let (_, dimensions) = name.strip_prefix("mfma_")?.split_once('_')?;
    let (size, rest) = (dimensions.split('x').next()?.parse().ok()?, dimensions.rsplit('x').next()?);
    let (depth, type_name) = rest.split_at(rest.find(char::is_alphabetic)?);
    let (element, per_lane, input_words) = match type_name {
        "i8" => (Element::I8, 4, 1),
        "bf16" => (Element::Bf16, 2, 1),
        "bf16_1k" => (Element::Bf16, 4, 2),
        "f16" => (Element::F16, 4, 2),
        "f32" => (Element::F32, 1, 1),
        "f64" => (Element::F64, 1, 2),
        _ => return None,
    };
    let depth: usize = depth.parse().ok()?;
    let shape = Shape { element, size, depth, blocks: 64 * per_lane / (size * depth), per_lane };
    let (input, result) =
        (Kind::Words(input_words), Kind::Words((shape.results_per_lane() * shape.words()) as u8));
    let operation = Operation::new(result, &[input, input, result], move |cu, instruction| {
        vectorized(
            #[inline(always)]
            || shape.run(cu, instruction),
        );
        Ok(())
    });
    Some(operation.form(Form::Matrix))
}

impl Shape {
    fn results_per_lane(self) -> usize {
        self.blocks * self.size * self.size / 64
    }

    /// The registers that one result takes.
    fn words(self) -> usize {
        if self.element == Element::F64 { 2 } else { 1 }
    }

    /// The block and the row of the result that a group of `size` lanes holds as its `item`.
    fn result_row(self, group: usize, item: usize) -> (usize, usize) {
        let groups = 64 / self.size;
        match (self.element, self.size) {
            (Element::F64, 4) => (group % 4, group / 4),
            (Element::F64, _) => (0, item * groups + group),
            // Rows go to the groups in fours, through all the blocks.
            _ => {
                let row = (item / 4 * groups + group) * 4 + item % 4;
                (row / self.size, row % self.size)
            }
        }
    }

    /// An input, by element and lane.
    fn input(self, cu: &Cu, operand: Operand, lane_of: impl Fn(usize) -> usize) -> [[f64; 64]; 4] {
        let mut elements = [[0.0; 64]; 4];
        for (index, row) in elements.iter_mut().enumerate().take(self.per_lane) {
            for (lane, element) in row.iter_mut().enumerate() {
                let word = |number: usize| cu.lane(operand, number, lane_of(lane));
                let half = || word(index / 2) >> (index % 2 * 16);
                *element = match self.element {
                    Element::I8 => ((word(0) >> (8 * index)) as i8).into(),
                    Element::Bf16 => f32::from_bits(half() << 16).into(),
                    Element::F16 => Half(half() as u16).widen(),
                    Element::F32 => f32::from_bits(word(0)).into(),
                    Element::F64 => double(cu, operand, 0, lane_of(lane)),
                };
            }
        }
        elements
    }

    #[inline(always)]
    fn run(self, cu: &mut Cu, instruction: &Instruction) {
        let Extra::Matrix { broadcast_size, broadcast_block, lane_pattern } = instruction.extra else {
            return;
        };
        let [a, b, c, _] = instruction.sources.map(|source| source.operand);
        let a = self.input(cu, a, |lane| lane);
        let b = self.input(cu, b, |lane| match lane_pattern {
            0 => lane,
            1 | 2 => lane % 32 + 32 * usize::from(lane_pattern - 1),
            3 => (lane + 16) % 64,
            _ => lane % 16 + 16 * usize::from(lane_pattern - 4),
        });
        let shared = (1 << broadcast_size) - 1;
        let mut results = Vec::with_capacity(self.results_per_lane());
        for item in 0..self.results_per_lane() {
            let mut sums: [f64; 64] = std::array::from_fn(|lane| match self.element {
                Element::I8 => (cu.lane(c, item, lane) as i32).into(),
                Element::F64 => double(cu, c, 2 * item, lane),
                _ => f32::from_bits(cu.lane(c, item, lane)).into(),
            });
            for (group, sums) in sums.chunks_exact_mut(self.size).enumerate() {
                let (block, row) = self.result_row(group, item);
                let a_block = (block & !shared | usize::from(broadcast_block) & shared) % self.blocks;
                for k in 0..self.depth {
                    let first_lane = |block: usize| self.size * (block + self.blocks * (k / self.per_lane));
                    let factor = a[k % self.per_lane][first_lane(a_block) + row];
                    let terms = sums.iter_mut().zip(&b[k % self.per_lane][first_lane(block)..]);
                    // Single precision rounds at each step. Narrower inputs round once, at the end.
                    if self.element == Element::F32 {
                        terms.for_each(|(sum, b)| {
                            *sum = (factor as f32).mul_add(*b as f32, *sum as f32).into()
                        });
                    } else {
                        terms.for_each(|(sum, b)| *sum = factor.mul_add(*b, *sum));
                    }
                }
            }
            results.push(sums);
        }
        self.store(cu, instruction.result.register(), &results);
    }

    fn store(self, cu: &mut Cu, first: usize, results: &[[f64; 64]]) {
        for (registers, sums) in cu.wave.vgprs[first..].chunks_exact_mut(self.words()).zip(results) {
            for (word, register) in registers.iter_mut().enumerate() {
                register.0 = sums.map(|sum| match self.element {
                    Element::I8 => sum as i64 as u32,
                    Element::F64 => (sum.to_bits() >> (32 * word)) as u32,
                    _ => (sum as f32).to_bits(),
                });
            }
        }
    }
}

fn double(cu: &Cu, operand: Operand, word: usize, lane: usize) -> f64 {
    f64::from_bits(match operand {
        // The decoder expands a constant for a run of registers as a single-precision float.
        Operand::Constant(bits @ 0x3000_0000..=0xffff_ffff) => {
            f64::from(f32::from_bits(bits as u32)).to_bits()
        }
        Operand::Constant(bits) => bits,
        _ => u64::from(cu.lane(operand, word, lane)) | u64::from(cu.lane(operand, word + 1, lane)) << 32,
    })
}
