//! Several copies in one call. Each source is read in stream order or during the call, which
//! satisfies every access order that the caller can ask for.

use crate::api::copy::linear::When;
use crate::api::copy::pitched::{Copy3d, Operand};
use crate::api::prelude::*;
use crate::api::types::{PitchedPointer, Size3};
use crate::transfer::{Direction, Transfer};

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemcpyBatchAsync(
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
    let (to, from, sizes) = (
        destinations.get(count, "the destinations")?,
        sources.get(count, "the sources")?,
        sizes.get(count, "the sizes")?,
    );
    copy_batch(hip, count, failed, stream, |index| {
        Ok(Transfer::linear(to[index], from[index], sizes[index], Direction::Default))
    })
}

/// Submits copies until one fails, and says in `failed` which that was.
fn copy_batch(
    hip: Call<'_>,
    count: usize,
    failed: Out<usize>,
    stream: Handle<Stream>,
    transfer: impl Fn(usize) -> Result<Transfer>,
) -> Result {
    ensure!(count != 0, InvalidValue, "the batch is empty");
    let failure = (0..count).find_map(|index| {
        Some((index, transfer(index).and_then(|copy| hip.copy(copy, When::In(stream))).err()?))
    });
    failed.offer(failure.as_ref().map_or(usize::MAX, |(index, _)| *index));
    failure.map_or(Ok(()), |(_, error)| Err(error))
}

/// `hipMemcpy3DOperand`, as it is for a pointer. The lengths count elements, which are bytes then.
#[repr(C)]
pub struct BatchOperand {
    kind: u32,
    pointer: Address,
    row_length: u64,
    layer_height: u64,
    location_hint: u64,
}

/// `hipMemcpy3DBatchOp`.
#[repr(C)]
pub struct BatchCopy3d {
    from: BatchOperand,
    to: BatchOperand,
    extent: Size3,
    access_order: u32,
    flags: c_uint,
}

impl BatchOperand {
    fn operand(&self, Size3([width, height, _]): Size3) -> Result<Operand> {
        const POINTER: u32 = 1;
        ensure!(
            self.kind == POINTER,
            InvalidValue,
            "an operand is not a pointer, and arrays are not supported"
        );
        let or_packed = |given, packed| if given == 0 { packed } else { given };
        let (pitch, ysize) = (or_packed(self.row_length, width), or_packed(self.layer_height, height));
        Ok(Operand {
            pointer: PitchedPointer { ptr: self.pointer, pitch, xsize: 0, ysize },
            ..Operand::default()
        })
    }
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemcpy3DBatchAsync(
    hip: Call,
    count: usize,
    copies: Array<BatchCopy3d>,
    failed: Out<usize>,
    flags: u64,
    stream: Handle<Stream>,
) -> Result {
    no_flags(flags)?;
    let copies = copies.get(count, "the copies")?;
    copy_batch(hip, count, failed, stream, |index| {
        let BatchCopy3d { from, to, extent, .. } = &copies[index];
        let (from, to) = (from.operand(*extent)?, to.operand(*extent)?);
        Copy3d { from, to, extent: *extent, kind: Direction::Default as u32 }.transfer(hip)
    })
}
