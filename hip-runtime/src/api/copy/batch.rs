//! Several copies in one call.
//!
//! Each source is read in stream order or during the call, which satisfies every access order that
//! the caller can ask for. So the attributes are not read.

use crate::api::convert::copy::{copy_3d, element_bytes};
use crate::api::prelude::*;
use crate::api::types::copy::{BatchCopy3d, BatchOperand, Copy3d, Operand, PitchedPointer, Size3};
use crate::transfer::{Direction, Transfer};

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemcpyBatchAsync(
    hip: Call,
    destinations: Array<Address>,
    sources: Array<Address>,
    sizes: Array<u64>,
    count: usize,
    _attributes: Address,
    _attribute_indices: Address,
    _attribute_count: usize,
    failed: Out<usize>,
    stream: Handle<Stream>,
) -> Result {
    let destinations = destinations.get(count, "the destinations")?;
    let sources = sources.get(count, "the sources")?;
    let sizes = sizes.get(count, "the sizes")?;
    until_one_fails(count, failed, |index| {
        let transfer = Transfer::linear(
            destinations[index],
            sources[index],
            sizes[index],
            Direction::Default,
        );
        hip.copy(transfer, When::In(stream))
    })
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemcpy3DBatchAsync(
    hip: Call,
    count: usize,
    copies: Array<BatchCopy3d>,
    failed: Out<usize>,
    flags: u64,
    stream: Handle<Stream>,
) -> Result {
    no_flags(flags)?;
    let copies = copies.get(count, "the copies")?;
    until_one_fails(count, failed, |index| {
        let given = &copies[index];
        let mut copy = Copy3d {
            from: operand(&given.from, given.extent)?,
            to: operand(&given.to, given.extent)?,
            extent: given.extent,
            kind: Direction::Default as u32,
        };
        let unit = element_bytes(&copy)?;
        for end in [&mut copy.to, &mut copy.from] {
            end.pointer.pitch = end.pointer.pitch.saturating_mul(unit);
        }
        hip.copy(copy_3d(hip, &copy)?, When::In(stream))
    })
}

/// Calls `submit` with each index. `failed` gets the first that fails, or `SIZE_MAX` if none does.
fn until_one_fails(count: usize, failed: Out<usize>, submit: impl Fn(usize) -> Result) -> Result {
    ensure!(count != 0, InvalidValue, "the batch is empty");
    for index in 0..count {
        submit(index).inspect_err(|_| failed.offer(index))?;
    }
    failed.offer(usize::MAX);
    Ok(())
}

/// A pointer's pitch is left in elements.
fn operand(given: &BatchOperand, Size3([width, height, _]): Size3) -> Result<Operand> {
    let [row_length, layer_height, _] = given.numbers;
    let mut operand = Operand::default();
    match given.kind {
        BatchOperand::ARRAY => {
            operand.array = given.target;
            operand.position = Size3(given.numbers);
        }
        BatchOperand::POINTER => {
            operand.pointer = PitchedPointer {
                ptr: given.target,
                pitch: if row_length == 0 { width } else { row_length },
                xsize: 0,
                ysize: if layer_height == 0 {
                    height
                } else {
                    layer_height
                },
            };
        }
        other => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipMemcpy3DOperandType", other as c_int
            ));
        }
    }
    Ok(operand)
}
