//! A pool's memory: taking it from the kernel, and giving it back. All of this runs under the
//! pool's lock, and none of it waits for a GPU.
//!
//! A private pool has an *arena*: regions of reserved addresses, with *chunks* of memory behind
//! them as needed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use coxa_core::Result;
use coxa_core::memory::heap::{Heap, Piece};
use coxa_core::memory::ranges::{ReservedRanges, Span, overlapping, size_of_span};
use coxa_core::work::Marker;
use device_rocm::{Buffer, LARGE_PAGE};
use hsa_backend::Gpu;

use super::spare::{SpareBudget, Spares};
use crate::memory::arena::{ALIGNMENT, ArenaBuffer, Region, Usage, Visibility, reserve_limit};
use crate::memory::free_list::{FreeList, Freed, Growth, VectorClock};

/// New memory is cut into about this many buffers, since only a whole buffer can be given back.
const CHUNKS_PER_REQUEST: u64 = 8;
const LARGEST_CHUNK: u64 = 128 << 20;
/// How many streams a call finds still busy before it leaves the rest to the next call.
pub const BUSY_STREAMS_PER_CALL: usize = 64;

/// Where a pool's new memory comes from.
#[derive(Clone, Copy)]
pub enum Source {
    /// Buffers at the pool's own addresses, which an allocation may span.
    Arena,
    /// Buffers that can be exported. An allocation lies within one.
    Exportable(&'static Heap),
    /// A buffer for each allocation, which ends at a guard page.
    Guarded(&'static Heap),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pressure {
    Normal,
    /// The pool or the GPU is full, so no freed memory may stay unused.
    Full,
}

pub struct Request {
    /// The id of the stream that the allocation is for.
    pub stream: u64,
    pub size: u64,
    pub source: Source,
    /// The frees that the stream's later work comes after.
    pub clock: VectorClock,
    /// Whether it may have what other streams have freed and are done with.
    pub is_opportunistic: bool,
    pub pressure: Pressure,
}

impl Request {
    /// The addresses that it takes.
    fn room(&self) -> u64 {
        self.size.next_multiple_of(ALIGNMENT) + coxa_core::tool::gap()
    }
}

pub struct Placement {
    pub address: u64,
    /// The addresses that it takes, which may be more than it asked for.
    pub span: Span,
    /// The heap's pieces that it lies in, unless it is in the arena. They are all of one buffer,
    /// since no two of a heap's buffers touch.
    pub pieces: Vec<Arc<Piece>>,
    /// What must happen in the stream before the allocation has all of its memory.
    pub relocation: Option<Relocation>,
}

/// Memory that changes its address, by freeing some buffers and making others.
pub struct Relocation {
    stream: u64,
    /// The chunks to give back, each with the pieces that were pending in it.
    old: Vec<(Span, Vec<Freed<Marker>>)>,
    new: Span,
}

/// One stream's relocations that have not happened yet.
#[derive(Default)]
struct QueuedRelocations {
    count: usize,
    /// How much more they give back than they take. That stays counted as reserved, and the
    /// stream's next relocation may take it.
    surplus: u64,
}

/// A buffer of the arena.
struct Chunk<B> {
    end: u64,
    /// `None` until a relocation has happened, or if it failed.
    buffer: Option<B>,
    /// Whether a relocation is still to make the buffer.
    is_promised: bool,
    /// The peers to map that buffer on.
    peers: Vec<&'static Gpu>,
}

pub struct Store<B: ArenaBuffer = Buffer> {
    gpu: &'static Gpu,
    reserved_ranges: &'static ReservedRanges,
    max_size: u64,
    pub usage: Usage,
    /// The most that was ever in use. Giving memory back lowers it to what is still reserved.
    peak: u64,
    pub free: FreeList<Marker>,
    /// The buffers of the arena, by address.
    chunks: BTreeMap<u64, Chunk<B>>,
    /// The memory that came from a heap instead, by address.
    pieces: BTreeMap<u64, Arc<Piece>>,
    /// By the id of their stream.
    queued: BTreeMap<u64, QueuedRelocations>,
    spares: Spares<B>,
    /// This is the last field, because the buffers must be dropped before their addresses are.
    regions: Vec<Region>,
}

impl<B: ArenaBuffer> Store<B> {
    /// `max_size` is `u64::MAX` for no limit.
    pub fn new(
        gpu: &'static Gpu,
        reserved_ranges: &'static ReservedRanges,
        spare_budget: &'static SpareBudget,
        max_size: u64,
    ) -> Self {
        Self {
            gpu,
            reserved_ranges,
            max_size: max_size
                .checked_next_multiple_of(LARGE_PAGE)
                .unwrap_or(u64::MAX),
            usage: Usage::default(),
            peak: 0,
            free: FreeList::default(),
            chunks: BTreeMap::new(),
            pieces: BTreeMap::new(),
            queued: BTreeMap::new(),
            spares: Spares::new(spare_budget),
            regions: Vec::new(),
        }
    }

    /// Allocates, or returns `None` if that would take more than the pool's `maxSize`.
    pub fn place(&mut self, request: &Request) -> Result<Option<Placement>> {
        let size = request.room();
        let mut found = self.find(request, size);
        if found.is_none() && request.is_opportunistic {
            self.free.retire(BUSY_STREAMS_PER_CALL, Marker::is_complete);
            found = self.find(request, size);
        }
        let placement = match (found, request.source) {
            (Some(address), _) => Some(self.reuse(address..address + size)?),
            (None, Source::Arena) => self.grow_arena(request, size)?,
            (None, Source::Exportable(heap) | Source::Guarded(heap)) => {
                self.add_piece(request, heap)?
            }
        };
        if let Some(placement) = &placement {
            self.free.take(&placement.span);
            self.usage.add_used(request.size);
            self.peak = self.peak.max(self.usage.used);
        }
        Ok(placement)
    }

    fn find(&self, request: &Request, size: u64) -> Option<u64> {
        match request.source {
            Source::Guarded(_) => None,
            _ => self.free.find(size, &request.clock),
        }
    }

    fn reuse(&mut self, span: Span) -> Result<Placement> {
        self.back_missing(&span)?;
        let first = self.pieces.range(..=span.start).next_back();
        let pieces = first
            .into_iter()
            .chain(self.pieces.range(span.start + 1..span.end));
        let pieces = pieces.map(|(_, piece)| piece.clone()).collect();
        Ok(Placement {
            address: span.start,
            span,
            pieces,
            relocation: None,
        })
    }

    /// The most that should be reserved once a request is served.
    fn limit(&self, request: &Request) -> u64 {
        match (request.pressure, request.source) {
            (Pressure::Full, _) | (_, Source::Guarded(_)) => 0,
            _ => reserve_limit(self.peak.max(self.usage.used + request.size)).min(self.max_size),
        }
    }

    /// Grows the pool by a piece of a heap.
    fn add_piece(&mut self, request: &Request, heap: &'static Heap) -> Result<Option<Placement>> {
        let (needed, mut size) = match request.source {
            Source::Guarded(_) => (request.size, request.size),
            _ => (request.room(), request.room().next_multiple_of(LARGE_PAGE)),
        };
        let limit = self.limit(request);
        self.release_idle(limit.saturating_sub(size), &(0..0), drop);
        if self.usage.reserved + size > self.max_size {
            return Ok(None);
        }
        // A piece cannot grow. So a temporary that grows a little each time would leave one of each
        // size behind, unless the sizes double.
        let is_outgrowing =
            self.usage.reserved + size > limit && self.free.bytes_near(&request.clock) > size / 2;
        let may_double =
            limit > 0 && self.usage.reserved + size.next_power_of_two() <= self.max_size;
        if is_outgrowing && may_double {
            size = size.next_power_of_two();
        }
        let piece = Arc::new(heap.allocate(size)?);
        let address = piece.address();
        self.pieces.insert(address, piece.clone());
        self.free.add_block(address..address + size);
        self.usage.add_reserved(size);
        Ok(Some(Placement {
            address,
            span: address..address + needed,
            pieces: vec![piece],
            relocation: None,
        }))
    }

    /// Puts memory behind new addresses. The part that would take the pool past its limit may be
    /// left to a relocation, which takes it from chunks that the stream's earlier work still
    /// uses.
    fn grow_arena(&mut self, request: &Request, size: u64) -> Result<Option<Placement>> {
        let Growth { address, fresh } = loop {
            match self.free.plan_growth(size, LARGE_PAGE, &request.clock) {
                Some(growth) => break growth,
                None => {
                    let region = Region::reserve(self.gpu, self.reserved_ranges, size)?;
                    self.free.add_region(region.span());
                    self.regions.push(region);
                }
            }
        };
        let mut span = address..address + size;
        let missing = size_of_span(&fresh);
        let limit = self.limit(request);
        self.back_missing(&span)?;
        self.release_idle(limit.saturating_sub(missing), &span, drop);

        let mut movable = Vec::new();
        let mut deferred = 0;
        let surplus = self
            .queued
            .get(&request.stream)
            .map_or(0, |queued| queued.surplus);
        if self.should_relocate(request, missing, surplus) {
            movable =
                self.free
                    .movable_blocks(missing.saturating_sub(surplus), &request.clock, &span);
            deferred = missing.min(surplus + movable.iter().map(size_of_span).sum::<u64>());
        }
        if self.usage.reserved + missing - deferred > self.max_size {
            return Ok(None);
        }
        let chunk_size =
            (size / CHUNKS_PER_REQUEST).clamp(LARGE_PAGE, LARGEST_CHUNK) / LARGE_PAGE * LARGE_PAGE;
        let later = fresh.end - deferred..fresh.end;
        self.back_now(fresh.start..later.start, chunk_size)?;
        let mut relocation = None;
        if !later.is_empty() {
            // The allocation takes all of its last chunk, since the rest of that has no memory yet
            // either.
            span.end = span.end.max(later.end);
            relocation = Some(self.promise(request.stream, later, movable, chunk_size));
        }
        Ok(Some(Placement {
            address,
            span,
            pieces: Vec::new(),
            relocation,
        }))
    }

    /// A relocation drains the stream. So unless memory is short, the pool must be past its limit,
    /// and this stream must be able to give back its share of an eighth of the pool.
    fn should_relocate(&self, request: &Request, missing: u64, surplus: u64) -> bool {
        let wanted = self.usage.reserved + missing;
        if request.pressure == Pressure::Full || wanted > self.max_size {
            return true;
        }
        let worthwhile = self.usage.reserved / 8 / self.free.busy_streams().max(1) as u64;
        wanted > self.limit(request) && surplus + self.free.bytes_near(&request.clock) > worthwhile
    }

    /// Makes chunks of vacant addresses, from spare buffers where there are some.
    fn back_now(&mut self, span: Span, chunk_size: u64) -> Result {
        let mut buffers = self.spares.take_within(&span);
        let mut gaps = Vec::new();
        let mut start = span.start;
        for spare in buffers
            .iter()
            .map(B::span)
            .chain(std::iter::once(span.end..span.end))
        {
            gaps.extend(cut(start..spare.start, chunk_size));
            start = spare.end;
        }
        // SAFETY: the free list has these addresses as vacant, no spare is left in them, and
        // regions are dropped last.
        buffers.extend(unsafe { B::back(self.gpu, &gaps, Visibility::CpuToo) }?);
        for buffer in buffers {
            self.add_chunk(buffer.span(), Some(buffer));
        }
        self.usage.add_reserved(size_of_span(&span));
        Ok(())
    }

    fn add_chunk(&mut self, span: Span, buffer: Option<B>) {
        let chunk = Chunk {
            end: span.end,
            is_promised: buffer.is_none(),
            buffer,
            peers: Vec::new(),
        };
        self.chunks.insert(span.start, chunk);
        self.free.add_block(span);
    }

    /// Plans a relocation, and makes its new chunks without buffers. They count as reserved in the
    /// old ones' place.
    fn promise(&mut self, stream: u64, new: Span, old: Vec<Span>, chunk_size: u64) -> Relocation {
        drop(self.spares.take_within(&new));
        for span in cut(new.clone(), chunk_size) {
            self.add_chunk(span, None);
        }
        let queued = self.queued.entry(stream).or_default();
        queued.count += 1;
        queued.surplus += old.iter().map(size_of_span).sum::<u64>();
        queued.surplus -= size_of_span(&new);
        let old = old
            .into_iter()
            .map(|span| (span.clone(), self.free.remove_block(&span)))
            .collect();
        Relocation { stream, old, new }
    }

    /// Frees the old chunks of a relocation, once the work before it in its stream is done. It
    /// returns the addresses that the caller must then [back](Self::back_missing).
    pub fn relocate(&mut self, relocation: Relocation) -> Span {
        for (span, _) in relocation.old {
            self.chunks.remove(&span.start);
            self.free.add_vacant(span);
        }
        self.end_promise(relocation.stream, relocation.new)
    }

    /// Undoes a relocation that its stream has dropped, since the old chunks may still be in use.
    /// It returns the same as [`relocate`](Self::relocate).
    pub fn cancel(&mut self, relocation: Relocation) -> Span {
        for (span, pending) in relocation.old {
            self.usage.add_reserved(size_of_span(&span));
            self.free.add_block(span);
            for freed in pending {
                self.free.take(&freed.span);
                self.free.add_pending(freed);
            }
        }
        self.end_promise(relocation.stream, relocation.new)
    }

    fn end_promise(&mut self, stream: u64, span: Span) -> Span {
        if let Entry::Occupied(mut queued) = self.queued.entry(stream) {
            queued.get_mut().count -= 1;
            if queued.get().count == 0 {
                self.usage.reserved -= queued.remove().surplus;
            }
        }
        for (_, chunk) in self.chunks.range_mut(span.clone()) {
            chunk.is_promised = false;
        }
        span
    }

    /// Makes the buffers that `span` lacks, and that no relocation is going to make.
    pub fn back_missing(&mut self, span: &Span) -> Result {
        for (&start, chunk) in chunks_in(&mut self.chunks, span) {
            if chunk.buffer.is_none() && !chunk.is_promised {
                let addresses = start..chunk.end;
                // SAFETY: the chunk has these addresses to itself and has no buffer, and regions
                // are dropped last.
                let buffer =
                    unsafe { B::back(self.gpu, &[addresses], Visibility::CpuToo) }?.remove(0);
                for peer in &chunk.peers {
                    buffer.map_on_peer(peer)?;
                }
                chunk.buffer = Some(buffer);
            }
        }
        Ok(())
    }

    /// Lets a peer use some addresses of the arena.
    pub fn map_on(&mut self, span: &Span, gpu: &'static Gpu) -> Result {
        for (_, chunk) in chunks_in(&mut self.chunks, span) {
            match &chunk.buffer {
                Some(buffer) => buffer.map_on_peer(gpu)?,
                None if chunk.peers.iter().any(|peer| peer.index() == gpu.index()) => {}
                None => chunk.peers.push(gpu),
            }
        }
        Ok(())
    }

    /// Gives back idle memory until at most `keep` bytes are reserved.
    pub fn trim_to(&mut self, keep: u64) {
        self.release_idle(keep, &(0..0), drop);
        self.spares.clear();
        self.peak = self.peak.min(self.usage.reserved);
    }

    /// Like [`trim_to`](Self::trim_to), but some of the buffers stay as spares for the pool's next
    /// growth.
    pub fn shrink_to(&mut self, keep: u64) {
        let mut released = Vec::new();
        self.release_idle(keep, &(0..0), |buffer| released.push(buffer));
        for buffer in released {
            self.spares.offer(buffer);
        }
        self.peak = self.peak.min(self.usage.reserved);
    }

    fn release_idle(&mut self, keep: u64, except: &Span, mut dispose: impl FnMut(B)) {
        while self.usage.reserved > keep
            && let Some(span) = self.free.idle_block(except)
        {
            self.free.remove_block(&span);
            self.usage.reserved -= size_of_span(&span);
            self.pieces.remove(&span.start);
            if let Some(chunk) = self.chunks.remove(&span.start) {
                chunk.buffer.into_iter().for_each(&mut dispose);
                self.free.add_vacant(span);
            }
        }
    }
}

fn chunks_in<'a, B>(
    chunks: &'a mut BTreeMap<u64, Chunk<B>>,
    span: &Span,
) -> impl Iterator<Item = (&'a u64, &'a mut Chunk<B>)> + use<'a, B> {
    let first = overlapping(chunks, span, |chunk| chunk.end)
        .next()
        .map_or(span.start, |(chunk, _)| chunk.start);
    chunks.range_mut(first..span.end)
}

/// Cuts a span into parts of `size` bytes. The last may be shorter.
fn cut(span: Span, size: u64) -> impl Iterator<Item = Span> {
    let end = span.end;
    span.step_by(size as usize)
        .map(move |start| start..end.min(start + size))
}

#[cfg(test)]
mod tests;
