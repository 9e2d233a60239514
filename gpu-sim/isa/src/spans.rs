//! The bus, behind a small cache of its translations.

use std::sync::atomic::{Ordering, fence};

use crate::exit::{Cause, Exit};
use crate::wave::{POISON, Wave};
use crate::{Access, AccessKind, Bus, CacheOp, Span, Stop, Unit};

const CACHED_SPANS: usize = 16;
/// How much of each wave's scratch is poisoned: 256 bytes per lane. A kernel with a dynamic stack
/// is given far more than it touches.
const POISONED_SCRATCH: u64 = 16 << 10;

/// Global memory, for the length of one `Workgroup::run`.
pub struct Memory<'bus> {
    pub bus: &'bus mut dyn Bus,
    spans: Vec<(Access, Span)>,
    next_victim: usize,
}

impl<'bus> Memory<'bus> {
    pub fn new(bus: &'bus mut dyn Bus) -> Self {
        Self {
            bus,
            spans: Vec::with_capacity(CACHED_SPANS),
            next_victim: 0,
        }
    }

    /// The span that holds `address`, for the instruction at `pc`.
    #[inline]
    pub fn span(&mut self, address: u64, access: Access, pc: u64) -> Result<Span, Exit> {
        match self.cached(address, access) {
            Some(span) => Ok(span),
            // Addresses have 48 bits, sign-extended. The rest never reach the page tables.
            None if (address as i64) << 16 >> 16 != address as i64 => {
                Err(Exit::Trap(Cause::MemoryViolation))
            }
            None => Ok(self.translate(address, access, pc)?),
        }
    }

    /// Where one byte lies in the host.
    pub fn pointer(&mut self, address: u64, access: Access, pc: u64) -> Result<*mut u8, Exit> {
        self.span(address, access, pc)
            .map(|span| span.pointer(address))
    }

    #[inline]
    fn cached(&self, address: u64, access: Access) -> Option<Span> {
        self.spans
            .iter()
            .find(|(known, span)| span.holds(address, 1) && *known == access)
            .map(|(_, span)| *span)
    }

    #[cold]
    fn translate(&mut self, address: u64, access: Access, pc: u64) -> Result<Span, Stop> {
        let span = self
            .bus
            .translate(address, access)
            .ok()
            .filter(|span| span.holds(address, 1));
        let span = span.ok_or(Stop::Fault {
            pc,
            address,
            access,
        })?;
        if self.spans.len() < CACHED_SPANS {
            self.spans.push((access, span));
        } else {
            self.spans[self.next_victim] = (access, span);
            self.next_victim = (self.next_victim + 1) % CACHED_SPANS;
        }
        Ok(span)
    }

    /// The span that holds the aligned word at `address`, where no trap is possible.
    fn word_span(&mut self, address: u64, access: Access, pc: u64) -> Result<Span, Stop> {
        let span = self
            .cached(address, access)
            .map_or_else(|| self.translate(address, access, pc), Ok)?;
        if span.holds(address, 4) {
            Ok(span)
        } else {
            Err(Stop::Fault {
                pc,
                address,
                access,
            })
        }
    }

    /// One word of code.
    pub fn fetch(&mut self, address: u64) -> Result<u32, Stop> {
        let span = self.word_span(address, plain(AccessKind::Execute, Unit::Scalar), address)?;
        // SAFETY: the span holds the word, and the bus vouches for the span.
        Ok(unsafe { crate::host::read(span.pointer(address)) })
    }

    pub fn cache_control(&mut self, operation: CacheOp) {
        fence(Ordering::SeqCst);
        self.forget_spans();
        self.bus.cache_control(operation);
    }

    /// Makes the bus see each kind of access again.
    pub fn forget_spans(&mut self) {
        self.spans.clear();
    }

    /// Fills the start of a new wave's scratch, so that it cannot rely on what was there.
    pub fn poison_scratch(&mut self, wave: &Wave) -> Result<(), Stop> {
        let mut address = wave.scratch.start;
        let end = wave
            .scratch
            .end
            .min(address.saturating_add(POISONED_SCRATCH));
        while end - address >= 4 {
            let span = self.word_span(address, plain(AccessKind::Write, Unit::Vector), wave.pc)?;
            let words = (span.len - (address - span.start)).min(end - address) / 4;
            let first = span.pointer(address).cast::<u32>();
            for index in 0..words as usize {
                // SAFETY: the span holds these words, and the bus vouches for the span.
                unsafe { first.add(index).write_unaligned(POISON) };
            }
            address += words * 4;
        }
        Ok(())
    }
}

fn plain(kind: AccessKind, unit: Unit) -> Access {
    Access {
        kind,
        unit,
        glc: false,
        slc: false,
        dlc: false,
    }
}

impl Span {
    /// Whether `bytes` bytes from `address` lie inside it.
    #[inline(always)]
    pub(crate) fn holds(&self, address: u64, bytes: u64) -> bool {
        address.wrapping_sub(self.start) < self.len.saturating_sub(bytes - 1)
    }

    /// The same for many addresses, in a form that suits host vectors. No span has 2^63 bytes.
    #[inline(always)]
    pub(crate) fn holds_all(&self, addresses: &[u64], bytes: u64) -> bool {
        let last = self.len.wrapping_sub(bytes);
        let offsets = addresses
            .iter()
            .map(|address| address.wrapping_sub(self.start));
        offsets.fold(last, |signs, offset| {
            signs | offset | last.wrapping_sub(offset)
        }) >> 63
            == 0
    }

    #[inline(always)]
    pub(crate) fn pointer(&self, address: u64) -> *mut u8 {
        self.host
            .wrapping_add(address.wrapping_sub(self.start) as usize)
    }
}
