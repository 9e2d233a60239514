//! Copies through pinned host memory, for ends that a GPU cannot map.
//!
//! A large copy goes in pieces, several in flight at once, so that the CPU's part of one piece
//! overlaps the GPU's part of another.

use std::collections::VecDeque;

use device_rocm::{Buffer, Caching};
use parking_lot::Mutex;

use crate::{Channel, Extent, Gpu, Region, Result, Route, Signal, System};

/// The size of one staging buffer.
pub const STAGING_SIZE: u64 = 1 << 20;
const PIECES_IN_FLIGHT: usize = 4;
const KEPT_FREE: usize = 8;
/// Buffers that copies may occupy while they wait for their turn.
const MOST_BUSY: usize = 64;

/// Buffers, each with the signal after which it is free.
#[derive(Default)]
pub(crate) struct StagingPool(Mutex<Vec<(Buffer, Option<Signal>)>>);

/// A pinned, uncached buffer of [`STAGING_SIZE`] bytes that every GPU maps.
pub struct Staging {
    system: &'static System,
    buffer: Option<Buffer>,
    busy_until: Option<Signal>,
    /// Whether a GPU may use it, with no signal yet to tell for how long.
    is_in_use: bool,
}

impl Staging {
    /// Takes a free buffer, or makes one.
    pub(crate) fn take(system: &'static System) -> Result<Self> {
        let mut pool = system.staging.0.lock();
        let free = pool.iter().rposition(|(_, signal)| is_free(signal)).map(|index| pool.remove(index).0);
        drop(pool);
        let buffer = free.map_or_else(|| system.gtt(STAGING_SIZE, Caching::Uncached), Ok)?;
        Ok(Self { system, buffer: Some(buffer), busy_until: None, is_in_use: false })
    }

    /// Whether so many buffers are waiting for a GPU that a further copy should wait instead.
    pub(crate) fn is_scarce(system: &System) -> bool {
        system.staging.0.lock().iter().filter(|(_, signal)| !is_free(signal)).count() >= MOST_BUSY
    }

    /// Where a box lies in it.
    pub fn region(&self, extent: Extent) -> Region {
        assert!(extent.bytes() <= STAGING_SIZE);
        Region::packed(self.buffer.as_ref().map_or(0, Buffer::address), extent)
    }

    /// Keeps it from being reused before `signal`.
    pub fn busy_until(&mut self, signal: Option<Signal>) {
        self.busy_until = signal;
        self.is_in_use = false;
    }

    /// Keeps it from ever being reused, unless [`busy_until`](Self::busy_until) follows.
    pub fn set_in_use(&mut self) {
        self.is_in_use = true;
    }

    /// Whether [`set_in_use`](Self::set_in_use) came last.
    pub fn is_in_use(&self) -> bool {
        self.is_in_use
    }

    fn wait(&self) -> Result<()> {
        self.busy_until.as_ref().map_or(Ok(()), |signal| signal.wait("a copy"))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.is_in_use {
            return std::mem::forget(self.buffer.take());
        }
        let mut pool = self.system.staging.0.lock();
        pool.extend(self.buffer.take().map(|buffer| (buffer, self.busy_until.take())));
        let mut free = 0;
        pool.retain(|(_, signal)| {
            free += usize::from(is_free(signal));
            free <= KEPT_FREE || !is_free(signal)
        });
    }
}

fn is_free(signal: &Option<Signal>) -> bool {
    signal.as_ref().is_none_or(Signal::is_complete)
}

/// Runs `start` for each piece, and `finish` once the signal that it returned is complete.
fn pipeline(
    system: &'static System,
    extent: Extent,
    mut start: impl FnMut([u64; 3], Extent, Region) -> Result<Option<Signal>>,
    mut finish: impl FnMut([u64; 3], Extent, Region),
) -> Result<()> {
    let mut in_flight = VecDeque::new();
    let mut retire = |(corner, piece, staging): ([u64; 3], Extent, Staging)| {
        staging.wait()?;
        finish(corner, piece, staging.region(piece));
        Ok(staging)
    };
    for (corner, piece) in extent.pieces(STAGING_SIZE) {
        let oldest = if in_flight.len() == PIECES_IN_FLIGHT { in_flight.pop_front() } else { None };
        let mut staging = oldest.map_or_else(|| Staging::take(system), &mut retire)?;
        staging.set_in_use();
        staging.busy_until(start(corner, piece, staging.region(piece))?);
        in_flight.push_back((corner, piece, staging));
    }
    in_flight.into_iter().try_for_each(|piece| retire(piece).map(drop))
}

impl Gpu {
    /// Copies a box of any host memory to the GPU, and waits.
    ///
    /// # Safety
    /// The CPU must be able to read the whole box at `from`.
    pub unsafe fn upload(&'static self, to: Region, from: Region, extent: Extent) -> Result<()> {
        let system = self.system();
        let mut channel = Channel::urgent(self);
        let start = |corner, piece, staged: Region| {
            // SAFETY: the staging buffer holds the piece; the caller vouches for the source.
            unsafe { staged.copy_on_cpu(from.at(corner), piece) };
            // SAFETY: the caller's promise.
            unsafe { channel.copy(to.at(corner), staged, piece, Route::FromUncached) }?;
            channel.mark()
        };
        pipeline(system, extent.flattened(&[to, from]), start, |_, _, _| {})
    }

    /// Copies a box from the GPU to any host memory, and waits.
    ///
    /// # Safety
    /// The CPU must be able to write the whole box at `to`.
    pub unsafe fn download(&'static self, to: Region, from: Region, extent: Extent) -> Result<()> {
        let system = self.system();
        let mut channel = Channel::urgent(self);
        let start = |corner, piece, staged| {
            // SAFETY: the caller's promise.
            unsafe { channel.copy(staged, from.at(corner), piece, Route::Link) }?;
            channel.mark()
        };
        // SAFETY: the staging buffer holds the piece; the caller vouches for the destination.
        let finish = |corner, piece, staged| unsafe { to.at(corner).copy_on_cpu(staged, piece) };
        pipeline(system, extent.flattened(&[to, from]), start, finish)
    }

    /// Copies a box from this GPU to one that is not its peer, and waits.
    ///
    /// # Safety
    /// The memory that the work touches must be the caller's until the work is done.
    pub unsafe fn relay(
        &'static self,
        receiver: &'static Gpu,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        let (mut sending, mut receiving) = (Channel::urgent(self), Channel::urgent(receiver));
        let start = |corner, piece, staged| {
            // SAFETY: the caller's promise.
            unsafe { sending.copy(staged, from.at(corner), piece, Route::Link) }?;
            sending.mark()?.iter().try_for_each(|sent| receiving.wait_for(sent))?;
            // SAFETY: the caller's promise.
            unsafe { receiving.copy(to.at(corner), staged, piece, Route::FromUncached) }?;
            receiving.mark()
        };
        pipeline(self.system(), extent.flattened(&[to, from]), start, |_, _, _| {})
    }
}
