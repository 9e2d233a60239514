//! Boxes of bytes: the operands of copies and fills.

/// The size of a box: bytes in a row, rows in a slice, and slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Bytes in a row.
    pub width: u64,
    /// Rows in a slice.
    pub height: u64,
    /// Slices.
    pub depth: u64,
}

/// Where a box lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its first byte.
    pub address: u64,
    /// Bytes from one row to the next.
    pub pitch: u64,
    /// Bytes from one slice to the next.
    pub slice: u64,
}

impl Extent {
    /// One row.
    pub const fn linear(bytes: u64) -> Self {
        Self {
            width: bytes,
            height: 1,
            depth: 1,
        }
    }

    /// Whether it is one row.
    pub fn is_linear(self) -> bool {
        self.height == 1 && self.depth == 1
    }

    /// The bytes in the box.
    pub fn bytes(self) -> u64 {
        self.width
            .saturating_mul(self.height)
            .saturating_mul(self.depth)
    }

    /// The box as one row if none of `regions` has gaps between its rows, and otherwise as it is.
    pub fn flattened(self, regions: &[Region]) -> Self {
        let packed = |region: &Region| {
            (self.height == 1 || region.pitch == self.width)
                && (self.depth == 1 || region.slice == self.width.saturating_mul(self.height))
        };
        if regions.iter().all(packed) {
            Self::linear(self.bytes())
        } else {
            self
        }
    }

    /// Cuts the box into boxes of at most `largest`, each with its corner: the x, y and z of its
    /// start.
    pub fn tiles(self, largest: Self) -> impl Iterator<Item = ([u64; 3], Self)> {
        let steps = |total: u64, step: u64| {
            (0..total)
                .step_by(step as usize)
                .map(move |at| (at, step.min(total - at)))
        };
        steps(self.depth, largest.depth).flat_map(move |(z, depth)| {
            steps(self.height, largest.height).flat_map(move |(y, height)| {
                steps(self.width, largest.width).map(move |(x, width)| {
                    (
                        [x, y, z],
                        Self {
                            width,
                            height,
                            depth,
                        },
                    )
                })
            })
        })
    }

    /// Cuts the box into pieces of at most `bytes`.
    pub fn pieces(self, bytes: u64) -> impl Iterator<Item = ([u64; 3], Self)> {
        let width = self.width.clamp(1, bytes);
        let height = self.height.clamp(1, bytes / width);
        self.tiles(Self {
            width,
            height,
            depth: bytes / width / height,
        })
    }
}

impl Region {
    /// The place of a single row.
    pub const fn linear(address: u64) -> Self {
        Self {
            address,
            pitch: 0,
            slice: 0,
        }
    }

    /// The place of a box without gaps.
    pub fn packed(address: u64, extent: Extent) -> Self {
        Self {
            address,
            pitch: extent.width,
            slice: extent.width * extent.height,
        }
    }

    /// The part that starts at a corner within this one.
    pub fn at(self, [x, y, z]: [u64; 3]) -> Self {
        Self {
            address: self.address + x + y * self.pitch + z * self.slice,
            ..self
        }
    }

    /// The distance from a box's first byte to just past its last, or `None` on overflow. The box
    /// must not be empty.
    pub fn span(self, extent: Extent) -> Option<u64> {
        let rows = (extent.height - 1).checked_mul(self.pitch)?;
        (extent.depth - 1)
            .checked_mul(self.slice)?
            .checked_add(rows)?
            .checked_add(extent.width)
    }

    /// Copies a box from `source` to here with the CPU.
    ///
    /// # Safety
    ///
    /// The CPU must be able to read all of the source's box and to write all of this one.
    pub unsafe fn copy_on_cpu(self, source: Self, extent: Extent) {
        for z in 0..extent.depth {
            for y in 0..extent.height {
                let to = self.at([0, y, z]).address;
                let from = source.at([0, y, z]).address;
                // SAFETY: the caller's promise.
                unsafe { std::ptr::copy(from as *const u8, to as *mut u8, extent.width as usize) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_each_byte_once_within_the_limit() {
        for (width, height, depth, limit) in [
            (10, 3, 2, 4),
            (3, 7, 5, 8),
            (3, 2, 9, 13),
            (1, 1, 1, 1),
            (5, 5, 5, 999),
        ] {
            let whole = Extent {
                width,
                height,
                depth,
            };
            let mut seen = vec![0; whole.bytes() as usize];
            for (corner, piece) in whole.pieces(limit) {
                assert!(piece.bytes() <= limit);
                for (byte, _) in piece.tiles(Extent::linear(1)) {
                    seen[Region::packed(0, whole).at(corner).at(byte).address as usize] += 1;
                }
            }
            assert!(seen.iter().all(|&count| count == 1));
        }
    }
}
