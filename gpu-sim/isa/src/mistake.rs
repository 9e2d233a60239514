//! What a kernel did wrong, and which of its work-items did it where.

use crate::{AccessKind, Dispatch};

/// A mistake of the kernel's own, which the core passes to [`Bus::mistake`](crate::Bus::mistake).
#[derive(Clone, Copy, Debug)]
pub enum Mistake {
    /// An access to global memory that the kernel may not use.
    Outside(Touch),
    /// An access past the LDS that the dispatch asked for.
    OutsideLds(Touch),
    /// A load of global memory that nothing has written.
    Unwritten(Touch),
    /// An access to LDS, and another wave's write of the same byte with no barrier between.
    Race(Touch, Touch),
    /// A trap, with its cause as a noun phrase.
    Trap(Position, &'static str),
}

impl Mistake {
    /// Who made it.
    pub fn position(&self) -> &Position {
        match self {
            Self::Outside(touch)
            | Self::OutsideLds(touch)
            | Self::Unwritten(touch)
            | Self::Race(touch, _) => &touch.by,
            Self::Trap(position, _) => position,
        }
    }
}

/// One work-item's access to memory.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    /// Who made it.
    pub by: Position,
    /// What it does.
    pub kind: AccessKind,
    /// Its first byte: an address, or an offset in LDS.
    pub address: u64,
    /// Its size, or 0 if that is not known.
    pub bytes: u32,
}

/// A work-item at an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// Its workgroup.
    pub group: [u32; 3],
    /// Its place in that.
    pub item: [u32; 3],
    /// The instruction.
    pub chain: CallChain,
}

impl Position {
    /// Lane `lane` of the workgroup's wave number `wave`.
    pub(crate) fn new(
        dispatch: &Dispatch,
        group: [u32; 3],
        (wave, lane): (usize, usize),
        chain: CallChain,
    ) -> Self {
        let [width, height, _] = dispatch.size_of_group(group).map(|size| size.max(1));
        let index = wave as u32 * dispatch.wave_size() + lane as u32;
        Self {
            group,
            item: [
                index % width,
                index / width % height,
                index / width / height,
            ],
            chain,
        }
    }
}

/// An instruction, and the innermost of the calls that led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallChain([u64; 8]);

impl CallChain {
    /// `returns` has the return address of each call that is under way, the outermost first.
    #[inline]
    pub(crate) fn new(pc: u64, returns: &[u64]) -> Self {
        let mut chain = [0; _];
        chain[0] = pc;
        for (link, address) in chain[1..].iter_mut().zip(returns.iter().rev()) {
            // Every call instruction is one word long.
            *link = address.wrapping_sub(4);
        }
        Self(chain)
    }

    /// The instruction's address, and then that of each call from the innermost on.
    pub fn addresses(&self) -> &[u64] {
        let calls = self.0[1..].iter().take_while(|&&address| address != 0);
        &self.0[..=calls.count()]
    }
}
