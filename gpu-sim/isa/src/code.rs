//! The instruction cache.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::instruction::Instruction;
use crate::operand::{FIRST_ACCUMULATOR, Form, Operand};
use crate::spans::Memory;
use crate::{Arch, Effort, Stop, decode};

const BUCKETS: usize = 4096;
const MAX_BLOCK_LENGTH: usize = 256;

/// The decoded code of one address space on one GPU.
///
/// This is the instruction cache: code that has run stays as it was first fetched, whatever
/// happens to its memory, until [`CodeCache::invalidate`].
pub struct CodeCache {
    arch: Arch,
    blocks: Mutex<Option<Arc<Blocks>>>,
}

impl CodeCache {
    /// An empty cache.
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            blocks: Mutex::default(),
        }
    }

    /// The instruction set that it decodes.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Forgets all code. A running workgroup notices at its next `run`.
    pub fn invalidate(&self) {
        *self.blocks.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub(crate) fn blocks(&self) -> Arc<Blocks> {
        let empty = || {
            Arc::new(Blocks {
                arch: self.arch,
                buckets: (0..BUCKETS).map(|_| Link::new()).collect(),
            })
        };
        self.blocks
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get_or_insert_with(empty)
            .clone()
    }
}

type Link = OnceLock<Box<Block>>;

/// The blocks decoded since the last invalidation: a hash table that only grows, so that waves on
/// all threads read it without a lock.
pub(crate) struct Blocks {
    arch: Arch,
    buckets: Box<[Link]>,
}

/// Instructions that run one after another. Only the last can branch or wait.
pub(crate) struct Block {
    start: u64,
    pub end: u64,
    pub instructions: Vec<Instruction>,
    pub effort: Effort,
    /// One more than the highest ordinary vector register that it names, in waves of 64 and of 32.
    pub vgprs: [usize; 2],
    pub vgprs_and_accumulators: usize,
    next_in_bucket: Link,
}

impl Blocks {
    /// The block that starts at `pc`, fetched now if it is not cached.
    #[inline]
    pub fn at(&self, pc: u64, memory: &mut Memory) -> Result<&Block, Stop> {
        let mut link = &self.buckets[(pc >> 2) as usize % BUCKETS];
        loop {
            match link.get() {
                Some(block) if block.start == pc => return Ok(block),
                Some(block) => link = &block.next_in_bucket,
                // If another thread fills the link first, the search goes on from its block.
                None => drop(link.set(Block::fetch(self.arch, pc, memory)?)),
            }
        }
    }
}

impl Block {
    #[cold]
    fn fetch(arch: Arch, start: u64, memory: &mut Memory) -> Result<Box<Self>, Stop> {
        let mut instructions = Vec::<Instruction>::new();
        let mut end = start;
        while instructions.len() < MAX_BLOCK_LENGTH
            && instructions
                .last()
                .is_none_or(|last| last.operation.form != Form::EndsBlock)
        {
            let (instruction, length) =
                decode::instruction(arch, end, &mut |address| memory.fetch(address))?;
            instructions.push(instruction);
            end = end.wrapping_add(length);
        }
        let registers_below = |limit: u16, wave32: bool| {
            let ends = instructions
                .iter()
                .flat_map(Instruction::operands)
                .filter_map(|operand| match operand {
                    (Operand::Vector(first), kind) if first < limit => {
                        Some(usize::from(first) + kind.words(wave32))
                    }
                    _ => None,
                });
            ends.max().unwrap_or(0)
        };
        let vgprs = [false, true].map(|wave32| registers_below(FIRST_ACCUMULATOR, wave32));
        let vgprs_and_accumulators = registers_below(u16::MAX, false);
        Ok(Box::new(Self {
            start,
            end,
            effort: Effort::of(&instructions, end.wrapping_sub(start)),
            instructions,
            vgprs,
            vgprs_and_accumulators,
            next_in_bucket: Link::new(),
        }))
    }
}
