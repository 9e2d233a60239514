//! Copies through pinned host memory, for ends that a GPU cannot map.
//!
//! A large copy goes in pieces, several in flight at once, so that the CPU's part of one piece
//! overlaps the GPU's part of another.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::ordered::{Channel, Route};
use crate::error::Result;
use crate::memory::{AllocateShared, Extent, GpuVisibleMemory, Region};
use crate::signal::Signal;
use crate::wait::Waiter;

/// The size of one staging buffer.
pub const STAGING_SIZE: u64 = 1 << 20;
const PIECES_IN_FLIGHT: usize = 4;
/// Free buffers beyond this number go back to the kernel.
const MAX_FREE: usize = 8;
/// How many buffers copies may occupy while they wait for their turn.
const MAX_BUSY: usize = 64;

/// The process's staging buffers. Any thread may call it.
pub struct StagingPool {
    returned: Mutex<Vec<Returned>>,
    allocate: AllocateShared,
}

/// A buffer that no [`Staging`] owns, though a GPU may still be using it.
struct Returned {
    memory: GpuVisibleMemory,
    busy_until: Option<Signal>,
}

impl Returned {
    fn is_free(&self) -> bool {
        self.busy_until.as_ref().is_none_or(Signal::is_complete)
    }
}

/// A pinned, uncached buffer of [`STAGING_SIZE`] bytes that every GPU maps.
pub struct Staging {
    pool: &'static StagingPool,
    /// It is `None` only during the drop.
    memory: Option<GpuVisibleMemory>,
    busy_until: Option<Signal>,
    /// Whether a GPU may use it, with no signal yet to tell for how long.
    is_in_use: bool,
}

/// One piece of a large copy.
struct Piece {
    /// Where it starts in the whole box.
    corner: [u64; 3],
    extent: Extent,
    staging: Staging,
}

impl Piece {
    fn staged(&self) -> Region {
        self.staging.region(self.extent)
    }
}

impl StagingPool {
    pub fn new(allocate: AllocateShared) -> Self {
        Self {
            returned: Mutex::default(),
            allocate,
        }
    }

    /// Takes a free buffer, or makes one.
    pub fn take(&'static self) -> Result<Staging> {
        let mut returned = self.returned.lock();
        let free = returned
            .iter()
            .rposition(Returned::is_free)
            .map(|index| returned.remove(index));
        drop(returned);
        let memory = match free {
            Some(free) => free.memory,
            None => (self.allocate)(STAGING_SIZE)?,
        };
        Ok(Staging {
            pool: self,
            memory: Some(memory),
            busy_until: None,
            is_in_use: false,
        })
    }

    /// Whether so many buffers are waiting for a GPU that a further copy should wait instead.
    pub fn is_scarce(&self) -> bool {
        self.returned
            .lock()
            .iter()
            .filter(|buffer| !buffer.is_free())
            .count()
            >= MAX_BUSY
    }

    fn give_back(&self, buffer: Returned) {
        let mut returned = self.returned.lock();
        returned.push(buffer);
        let mut free = 0;
        returned.retain(|buffer| {
            if !buffer.is_free() {
                return true;
            }
            free += 1;
            free <= MAX_FREE
        });
    }

    /// Copies a box of any host memory to the GPU of an internal channel, and waits.
    ///
    /// # Safety
    ///
    /// The CPU must be able to read the whole box at `from`, and the one at `to` must be the
    /// caller's to write.
    pub unsafe fn upload(
        &'static self,
        waiter: &Waiter,
        channel: &mut Channel,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        let start = |piece: &Piece| {
            // SAFETY: the staging buffer holds the piece, and the caller answers for both ends.
            unsafe {
                piece
                    .staged()
                    .copy_on_cpu(from.at(piece.corner), piece.extent);
                channel.copy(
                    to.at(piece.corner),
                    piece.staged(),
                    piece.extent,
                    Route::FromUncached,
                )?;
            }
            channel.mark()
        };
        self.pipeline(waiter, extent.flattened(&[to, from]), start, |_| {})
    }

    /// Copies a box from the GPU of an internal channel to any host memory, and waits.
    ///
    /// # Safety
    ///
    /// The CPU must be able to write the whole box at `to`, and the one at `from` must be the
    /// caller's to read.
    pub unsafe fn download(
        &'static self,
        waiter: &Waiter,
        channel: &mut Channel,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        let start = |piece: &Piece| {
            // SAFETY: the staging buffer holds the piece, and the caller answers for the source.
            unsafe {
                channel.copy(
                    piece.staged(),
                    from.at(piece.corner),
                    piece.extent,
                    Route::Link,
                )
            }?;
            channel.mark()
        };
        let finish = |piece: &Piece| {
            // SAFETY: the staging buffer holds the piece, and the caller answers for the
            // destination.
            unsafe {
                to.at(piece.corner)
                    .copy_on_cpu(piece.staged(), piece.extent)
            }
        };
        self.pipeline(waiter, extent.flattened(&[to, from]), start, finish)
    }

    /// Copies a box between the GPUs of two internal channels, and waits.
    ///
    /// # Safety
    ///
    /// The box at `from` must be the caller's to read, and the one at `to` the caller's to write.
    pub unsafe fn relay(
        &'static self,
        waiter: &Waiter,
        sender: &mut Channel,
        receiver: &mut Channel,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        let start = |piece: &Piece| {
            // SAFETY: the staging buffer holds the piece, and the caller answers for the source.
            unsafe {
                sender.copy(
                    piece.staged(),
                    from.at(piece.corner),
                    piece.extent,
                    Route::Link,
                )
            }?;
            if let Some(sent) = sender.mark()? {
                receiver.wait_for(&sent)?;
            }
            // SAFETY: the staging buffer holds the piece, and the caller answers for the
            // destination.
            unsafe {
                receiver.copy(
                    to.at(piece.corner),
                    piece.staged(),
                    piece.extent,
                    Route::FromUncached,
                )
            }?;
            receiver.mark()
        };
        self.pipeline(waiter, extent.flattened(&[to, from]), start, |_| {})
    }

    /// Runs `start` for each piece of a box, and `finish` once the signal that it returned is
    /// complete.
    fn pipeline(
        &'static self,
        waiter: &Waiter,
        whole: Extent,
        mut start: impl FnMut(&Piece) -> Result<Option<Signal>>,
        mut finish: impl FnMut(&Piece),
    ) -> Result<()> {
        let mut retire = |piece: Piece| -> Result<Staging> {
            if let Some(signal) = &piece.staging.busy_until {
                waiter.wait_for(signal, "a copy")?;
            }
            finish(&piece);
            Ok(piece.staging)
        };
        let mut in_flight = VecDeque::new();
        for (corner, extent) in whole.pieces(STAGING_SIZE) {
            let staging = if in_flight.len() == PIECES_IN_FLIGHT
                && let Some(oldest) = in_flight.pop_front()
            {
                retire(oldest)?
            } else {
                self.take()?
            };
            let mut piece = Piece {
                corner,
                extent,
                staging,
            };
            // If `start` fails, it may have submitted a copy and no signal.
            piece.staging.set_in_use();
            let signal = start(&piece)?;
            piece.staging.busy_until(signal);
            in_flight.push_back(piece);
        }
        for piece in in_flight {
            retire(piece)?;
        }
        Ok(())
    }
}

impl Staging {
    /// Where a box lies in it.
    pub fn region(&self, extent: Extent) -> Region {
        assert!(extent.bytes() <= STAGING_SIZE);
        Region::packed(
            self.memory.as_ref().map_or(0, GpuVisibleMemory::address),
            extent,
        )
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

    /// Whether [`set_in_use`](Self::set_in_use) was called last, rather than `busy_until`.
    pub fn is_in_use(&self) -> bool {
        self.is_in_use
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let Some(memory) = self.memory.take() else {
            return;
        };
        if self.is_in_use {
            // Nothing will ever tell when the GPU has finished with it.
            std::mem::forget(memory);
        } else {
            self.pool.give_back(Returned {
                memory,
                busy_until: self.busy_until.take(),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::FakeSystem;

    fn address(staging: &Staging) -> u64 {
        staging.region(Extent::linear(1)).address
    }

    #[test]
    fn a_buffer_is_reused_only_after_its_signal() {
        let system = FakeSystem::new(1).system();
        let signal = system.new_signal().unwrap();
        let mut first = system.take_staging().unwrap();
        let first_address = address(&first);
        first.busy_until(Some(signal.clone()));
        drop(first);
        let second = system.take_staging().unwrap();
        assert_ne!(address(&second), first_address);
        signal.complete();
        assert_eq!(address(&system.take_staging().unwrap()), first_address);
    }

    #[test]
    fn a_buffer_in_use_with_no_signal_is_never_reused() {
        let system = FakeSystem::new(1).system();
        let mut first = system.take_staging().unwrap();
        let first_address = address(&first);
        first.set_in_use();
        drop(first);
        assert_ne!(address(&system.take_staging().unwrap()), first_address);
    }
}
