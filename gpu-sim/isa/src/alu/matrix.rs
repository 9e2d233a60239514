//! `v_mfma`: D = A × B + C over matrices spread across all 64 lanes, whatever `exec` says.
//!
//! The name gives the shape. A wave works on as many independent blocks as fill its lanes.

use super::element::{Element, Signature};
use crate::cu::Cu;
use crate::instruction::{Extra, Instruction, Operation};
use crate::lanes::vectorized;
use crate::operand::{Form, Kind};

/// The operation called `v_{name}`, such as `mfma_f32_32x32x8_f16`.
pub fn operation(name: &str) -> Option<Operation> {
    let name = name.strip_prefix("mfma_")?;
    let shape = Signature::named(name, true).or_else(|| older_spelling(name))?;
    let registers =
        |count: usize, element: Element| Kind::Words((count * element.bits() / 32) as u8);
    let (input, result) = (
        registers(per_lane(&shape), shape.factors[0]),
        registers(results_per_lane(&shape), shape.result),
    );
    let operation = Operation::new(result, &[input, input, result], move |cu, instruction| {
        vectorized(
            #[inline(always)]
            || run(&shape, cu, instruction),
        );
        Ok(())
    });
    Some(operation.form(Form::Matrix { sparse: false }))
}

/// Before gfx942 a name such as `f32_32x32x4f16` leaves the blocks to follow from the type.
fn older_spelling(name: &str) -> Option<Signature> {
    let (start, type_name) = name.split_at(
        name.rfind(['b', 'i'])
            .filter(|&at| at > 0)
            .or_else(|| name.rfind('f'))?,
    );
    let per_lane = match type_name {
        "i8" | "f16" | "bf16_1k" => 4,
        "bf16" => 2,
        _ => 1,
    };
    let shape = Signature::named(
        &format!("{start}_{}", type_name.trim_end_matches("_1k")),
        true,
    )?;
    Some(Signature {
        blocks: 64 * per_lane / (shape.size * shape.depth),
        ..shape
    })
}

/// The elements of A, and of B, in each lane.
fn per_lane(shape: &Signature) -> usize {
    shape.blocks * shape.size * shape.depth / 64
}

fn results_per_lane(shape: &Signature) -> usize {
    shape.blocks * shape.size * shape.size / 64
}

/// The block and the row of the result that a group of `size` lanes holds as its `item`.
fn result_row(shape: &Signature, group: usize, item: usize) -> (usize, usize) {
    let groups = 64 / shape.size;
    match (shape.result, shape.size) {
        (Element::F64, 4) => (group % 4, group / 4),
        (Element::F64, _) => (0, item * groups + group),
        // Rows go to the groups in fours, through all the blocks.
        _ => {
            let row = (item / 4 * groups + group) * 4 + item % 4;
            (row / shape.size, row % shape.size)
        }
    }
}

#[inline(always)]
fn run(shape: &Signature, cu: &mut Cu, instruction: &Instruction) {
    let Extra::Matrix {
        broadcast_size,
        broadcast_block,
        lane_pattern,
    } = instruction.extra
    else {
        return;
    };
    // In double precision, the bits of the lane pattern negate A, B and C instead.
    let (negated, lane_pattern) = if shape.result == Element::F64 {
        (lane_pattern, 0)
    } else {
        (0, lane_pattern)
    };
    let read = |source: usize, element: Element, slots: usize| -> Vec<[f64; 64]> {
        let lane_of = |lane: usize| match if source == 1 { lane_pattern } else { 0 } {
            0 => lane,
            1 | 2 => lane % 32 + 32 * usize::from(lane_pattern - 1),
            3 => (lane + 16) % 64,
            _ => lane % 16 + 16 * usize::from(lane_pattern - 4),
        };
        let value =
            |slot, lane| element.read(cu, instruction.sources[source].operand, slot, lane_of(lane));
        let signed = |value: f64| {
            if negated >> source & 1 != 0 {
                -value
            } else {
                value
            }
        };
        (0..slots)
            .map(|slot| std::array::from_fn(|lane| signed(value(slot, lane))))
            .collect()
    };
    let per_lane = per_lane(shape);
    let [a, b] = [0, 1].map(|source| read(source, shape.factors[source], per_lane));
    let mut results = read(2, shape.result, results_per_lane(shape));
    let shared = (1 << broadcast_size) - 1;
    for (item, sums) in results.iter_mut().enumerate() {
        for (group, sums) in sums.chunks_exact_mut(shape.size).enumerate() {
            let (block, row) = result_row(shape, group, item);
            let a_block = (block & !shared | usize::from(broadcast_block) & shared) % shape.blocks;
            for k in 0..shape.depth {
                let first_lane =
                    |block: usize| shape.size * (block + shape.blocks * (k / per_lane));
                let factor = a[k % per_lane][first_lane(a_block) + row];
                let terms = sums.iter_mut().zip(&b[k % per_lane][first_lane(block)..]);
                // Single precision rounds at each step. Narrower inputs round once, at the end.
                if shape.factors[0] == Element::F32 {
                    terms.for_each(|(sum, b)| {
                        *sum = (factor as f32).mul_add(*b as f32, *sum as f32).into()
                    });
                } else {
                    terms.for_each(|(sum, b)| *sum = factor.mul_add(*b, *sum));
                }
            }
        }
    }
    for (item, sums) in results.iter().enumerate() {
        for (lane, &sum) in sums.iter().enumerate() {
            shape
                .result
                .write(cu, instruction.result.register(), item, lane, sum);
        }
    }
}
