//! A channel's copies and fills, by a kernel or by a copy engine.

use super::{Channel, Rhythm, Tail};
use crate::error::{Error, Result};
use crate::launch::{Dispatch, MAX_PROGRAM_ARGUMENTS, TexelCopy};
use crate::memory::{Extent, Region};
use crate::queue::{Dependencies, Ring};
use crate::signal::epoch::{Epoch, dispatch_can_signal};

/// Below this size, a copy engine's start-up and its two signals cost more than a kernel does.
pub(super) const SDMA_THRESHOLD: u64 = 64 << 10;
/// The most bytes that [`Channel::copy_inline`] takes.
pub const INLINE_LIMIT: u64 = 32 << 10;

/// What a copy crosses, which decides the engine and the fence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Both ends are this GPU's memory, where kernels are several times faster than a copy engine.
    Local,
    /// An end is the host's or a peer's. A copy engine fills the link and leaves the shaders free.
    Link,
    /// Over a link, from memory that no GPU caches. A kernel needs no system-scope acquire for
    /// that.
    FromUncached,
    /// Over a link, from this GPU's memory to memory that no GPU caches. It needs no such acquire.
    ToUncached,
}

impl Channel {
    /// Copies a box between places that this GPU maps.
    ///
    /// # Safety
    ///
    /// Until the copy is done, the box at `from` must stay the caller's to read, and the one at
    /// `to` the caller's to write.
    #[inline]
    pub unsafe fn copy(
        &mut self,
        to: Region,
        from: Region,
        extent: Extent,
        route: Route,
    ) -> Result<()> {
        let extent = extent.flattened(&[to, from]);
        let suits_sdma =
            route != Route::Local && extent.width >= SDMA_THRESHOLD && extent.is_linear();
        let has_begun_with_kernels = self.launches_written != 0;
        if suits_sdma && !has_begun_with_kernels {
            // SAFETY: the caller's promise.
            let is_taken = unsafe { self.try_sdma(to.address, from.address, extent.width) }?;
            if is_taken {
                return Ok(());
            }
        }
        if route == Route::Link {
            // The far end may be in this GPU's cache from an earlier use.
            self.acquire_from_system();
        }
        let programs = self.engines.programs()?;
        if Self::is_small_row(extent) {
            // The commonest copy is one launch, so it needs no count of those that were written.
            return programs.copy_row(to.address, from.address, extent.width, |dispatch| {
                // SAFETY: the launch touches only the caller's rows.
                self.retry_if_internal(|channel| unsafe { channel.dispatch(dispatch) })
            });
        }
        // SAFETY: the launches touch only the caller's boxes.
        unsafe { self.dispatch_tiles(|launch| programs.copy(to, from, extent, launch)) }
    }

    /// Copies between an image and memory, which this GPU both maps.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    pub unsafe fn copy_texels(&mut self, copy: &TexelCopy) -> Result<()> {
        // The memory may be the host's or a peer's, and in this GPU's cache from an earlier use.
        self.acquire_from_system();
        let programs = self.engines.programs()?;
        // SAFETY: the launch touches only the caller's boxes.
        unsafe { self.dispatch_tiles(|launch| programs.copy_texels(copy, launch)) }
    }

    /// Returns whether a copy engine was free and has taken the copy.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    unsafe fn try_sdma(&mut self, to: u64, from: u64, bytes: u64) -> Result<bool> {
        self.require_no_gate()?;
        let Some(engine) = self.engines.sdma.take(self.id, bytes) else {
            return Ok(false);
        };
        // An internal channel may wait in this call. Others only try the engine's lock, so none is
        // held up.
        let dependencies = self.unfinished_ends()?;
        let done = self.engines.signals.take()?;
        let behind = self.queue.map(|queue| &queue.stall_source);
        // SAFETY: the caller's promise.
        unsafe { engine.copy([to, from], bytes, dependencies, &done, behind) };
        self.continue_after(done);
        Ok(true)
    }

    /// The signals that follow everything so far, unless they are known to be complete.
    fn unfinished_ends(&mut self) -> Result<Dependencies> {
        let Tail::Joined(signals) = &self.tail else {
            return Ok([self.mark_unless_done()?, None]);
        };
        let signals = signals.each_ref();
        Ok(signals.map(|signal| (!signal.is_complete()).then(|| signal.clone())))
    }

    /// Like [`copy`](Self::copy), for a caller that takes a [mark](Self::mark) next. A small row
    /// brings that signal in its own packet.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    pub unsafe fn copy_before_mark(
        &mut self,
        to: Region,
        from: Region,
        extent: Extent,
        route: Route,
    ) -> Result<()> {
        let extent = extent.flattened(&[to, from]);
        if !Self::is_small_row(extent) || !dispatch_can_signal() {
            // SAFETY: the caller's promise.
            return unsafe { self.copy(to, from, extent, route) };
        }
        if route == Route::Link {
            self.acquire_from_system();
        }
        let programs = self.engines.programs()?;
        let mut ring = self.ring()?;
        let acquire = self.last_acquire.scope_in(Epoch::now());
        // SAFETY: the caller's promise.
        programs.copy_row(to.address, from.address, extent.width, |dispatch| unsafe {
            self.dispatch_and_mark(&mut ring, *dispatch, acquire)
        })?;
        // The mark that follows says nothing about the launches before this copy.
        self.rhythm = Rhythm::default();
        Ok(())
    }

    /// Copies at most [`INLINE_LIMIT`] bytes of any host memory, which is read before this returns.
    /// The bytes travel beside the copy kernel's arguments.
    ///
    /// # Safety
    ///
    /// The CPU must be able to read the whole box at `from`. The box at `to` must stay the caller's
    /// to write until the copy is done.
    pub unsafe fn copy_inline(&mut self, to: Region, from: Region, extent: Extent) -> Result<()> {
        assert!(extent.bytes() <= INLINE_LIMIT);
        self.retry_if_internal(|channel| {
            let mut ring = channel.ring()?;
            // SAFETY: the caller's promise.
            unsafe { channel.copy_inline_on(&mut ring, to, from, extent) }
        })
    }

    /// # Safety
    ///
    /// As for [`copy_inline`](Self::copy_inline).
    #[inline(always)]
    pub(super) unsafe fn copy_inline_on(
        &mut self,
        ring: &mut Ring,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        // They were loaded before the queue was made, so this does not block under the ring's lock.
        let programs = self.engines.programs()?;
        // SAFETY: the caller answers for the source.
        let staged = unsafe { ring.stage(from, extent, MAX_PROGRAM_ARGUMENTS) }?;
        programs.copy(to, staged, extent.flattened(&[to, staged]), |dispatch| {
            // SAFETY: the ring keeps the staged bytes, and the caller answers for the destination.
            unsafe { self.dispatch_on(ring, dispatch) }
        })
    }

    /// Fills a box with an eight-byte pattern, which restarts in each row.
    ///
    /// # Safety
    ///
    /// The box must stay the caller's to write until the fill is done.
    pub unsafe fn fill(&mut self, to: Region, extent: Extent, pattern: u64) -> Result<()> {
        let programs = self.engines.programs()?;
        // SAFETY: the launches touch only the caller's box.
        unsafe {
            self.dispatch_tiles(|launch| {
                programs.fill(to, extent.flattened(&[to]), pattern, launch)
            })
        }
    }

    /// Submits the launches that `tiles` makes, and skips those that an earlier try of the call
    /// submitted.
    ///
    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch), for each of them.
    #[inline(always)]
    unsafe fn dispatch_tiles(
        &mut self,
        tiles: impl FnOnce(&mut dyn FnMut(&Dispatch<'_>) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let written_before = std::mem::take(&mut self.launches_written);
        let mut written = 0;
        let outcome = tiles(&mut |dispatch| {
            if written >= written_before {
                // SAFETY: the caller's promise.
                unsafe { self.dispatch_out_of_line(dispatch) }?;
            }
            written += 1;
            Ok(())
        });
        if let Err(Error::Busy(_)) = outcome {
            self.launches_written = written;
        }
        outcome
    }

    /// Whether a copy is one small row, which [`copy_completing`](Self::copy_completing) takes.
    pub fn is_small_row(extent: Extent) -> bool {
        extent.is_linear() && (1..SDMA_THRESHOLD).contains(&extent.width)
    }

    /// [`copy`](Self::copy) and [`complete_foreign`](Self::complete_foreign) in one packet, for a
    /// small row. The copy sees all that anyone has written.
    ///
    /// # Safety
    ///
    /// As for those two.
    pub unsafe fn copy_completing(
        &mut self,
        to: Region,
        from: Region,
        extent: Extent,
        signal: u64,
    ) -> Result<()> {
        assert!(Self::is_small_row(extent));
        let programs = self.engines.programs()?;
        let mut ring = self.ring()?;
        // SAFETY: the caller's promise.
        programs.copy_row(to.address, from.address, extent.width, |dispatch| unsafe {
            ring.dispatch_completing(dispatch, signal)
        })?;
        self.tail = Tail::Unmarked;
        Ok(())
    }
}
