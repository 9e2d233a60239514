//! Copies between device memory and pageable host memory, which no GPU can reach.
//!
//! HIP promises that the pageable memory has been read, or written, when the call returns. An
//! upload takes the first of these ways that suits it:
//!
//! 1. *Inline*: a small source travels with the arguments of the copy kernel.
//! 2. *Staged*: the source is copied into one pinned staging buffer, and the stream copies it from
//!    there.
//! 3. *From a snapshot*: the copy is asynchronous, and the stream is held and may be waiting for
//!    the caller. So the source is copied aside, and a host step uploads that in its turn.
//! 4. *After a wait*: the caller waits for the stream, and then uploads through several staging
//!    buffers.
//!
//! A download always waits for the stream. A small one goes through one staging buffer in the
//! stream.

use coxa_core::memory::Allocation;
use coxa_core::work::{HostStep, Marker};
use coxa_core::{Error, ErrorKind, Result};
use device_rocm::Access;
use hsa_backend::{Channel, Extent, Gpu, INLINE_LIMIT, Region, Route, STAGING_SIZE};

use super::blocking::Caller;
use crate::stream::Stream;

/// A copy with pageable memory at one end.
#[derive(Clone, Copy)]
pub struct PageableCopy {
    to: Region,
    from: Region,
    extent: Extent,
}

impl PageableCopy {
    /// # Safety
    ///
    /// The CPU must be allowed to use the pageable end for as long as this is used. The other end
    /// must stay allocated until the stream is past the copy.
    pub unsafe fn new(to: Region, from: Region, extent: Extent) -> Self {
        Self { to, from, extent }
    }

    /// Copies into `destination`, which is the allocation at that end.
    pub fn upload(self, stream: &Stream, destination: &Allocation, caller: Caller) -> Result {
        let size = self.extent.bytes();
        if destination.map_if_reachable(stream.gpu(), Access::Write)? {
            if size <= INLINE_LIMIT {
                return self.upload_inline(stream);
            }
            // A stream that defers work could hold a staging buffer for any length of time.
            if size <= STAGING_SIZE
                && !stream.is_deferring()
                && !stream.gpu().system().is_staging_scarce()
            {
                return self.upload_staged(stream);
            }
        }
        let gpu = destination.copying_gpu(stream.gpu(), Access::Write)?;
        // `record` adds the null stream's implicit waits, which may be what holds the stream.
        let earlier_work = stream.record()?;
        if caller == Caller::GoesOn && stream.is_deferring() {
            return self.upload_from_snapshot(stream, gpu);
        }
        stream.wait_on_host(earlier_work.as_ref())?;
        // SAFETY: the promise that was made to `new`.
        copy_beside(stream, gpu, |channel| unsafe {
            gpu.upload_on(channel, self.to, self.from, self.extent)
        })
    }

    fn upload_inline(self, stream: &Stream) -> Result {
        let Self { to, from, extent } = self;
        let later = || {
            let snapshot = self.snapshot(Vec::new());
            let submit = move |channel: &mut Channel| {
                // SAFETY: the source is the snapshot, and `new` was promised the destination.
                unsafe { channel.copy_inline(to, packed(&snapshot, extent), extent) }
            };
            (submit, extent.bytes())
        };
        // SAFETY: the promise that was made to `new`.
        stream.enqueue_borrowed(
            |channel| unsafe { channel.copy_inline(to, from, extent) },
            later,
        )
    }

    fn upload_staged(self, stream: &Stream) -> Result {
        let Self { to, from, extent } = self;
        let mut staging = stream.gpu().system().take_staging()?;
        let staged = staging.region(extent);
        // SAFETY: the staging buffer holds the box, and `new` was promised the source.
        unsafe { staged.copy_on_cpu(from, extent) };
        stream.enqueue(move |channel| {
            // If only the signal found the channel busy, this runs again, and must not repeat the
            // copy.
            if !staging.is_in_use() {
                // SAFETY: the staging buffer is kept until the signal below, and `new` was promised
                // the destination.
                unsafe { channel.copy(to, staged, extent, Route::FromUncached) }?;
                staging.set_in_use();
            }
            staging.busy_until(channel.mark()?);
            Ok(())
        })
    }

    fn upload_from_snapshot(self, stream: &Stream, gpu: &'static Gpu) -> Result {
        let Self { to, extent, .. } = self;
        let size = extent.bytes();
        let mut room = Vec::new();
        if room.try_reserve_exact(size as usize).is_err() {
            let why = format_args!(
                "{stream} is held, and the host has no room to keep {size} bytes until its turn"
            );
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }
        let snapshot = self.snapshot(room);
        // SAFETY: the source is the snapshot, and `new` was promised the destination.
        let upload = move || Ok(unsafe { gpu.upload(to, packed(&snapshot, extent), extent) }?);
        stream.enqueue_host(HostStep::task("a copy to the GPU", upload).keeping(size))
    }

    /// Copies the pageable source into `bytes`, without gaps.
    fn snapshot(self, mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.resize(self.extent.bytes() as usize, 0);
        let copy = Region::packed(bytes.as_mut_ptr() as u64, self.extent);
        // SAFETY: the vector holds the box, and `new` was promised the source.
        unsafe { copy.copy_on_cpu(self.from, self.extent) };
        bytes
    }

    /// Copies out of `source`, which is the allocation at that end.
    pub fn download(self, stream: &Stream, source: &Allocation) -> Result {
        if self.extent.bytes() <= STAGING_SIZE
            && source.map_if_reachable(stream.gpu(), Access::Read)?
        {
            let route = if source.is_local_to(stream.gpu()) {
                Route::ToUncached
            } else {
                Route::Link
            };
            return self.download_staged(stream, route);
        }
        let gpu = source.copying_gpu(stream.gpu(), Access::Read)?;
        stream.drain()?;
        // SAFETY: the promise that was made to `new`.
        copy_beside(stream, gpu, |channel| unsafe {
            gpu.download_on(channel, self.to, self.from, self.extent)
        })
    }

    fn download_staged(self, stream: &Stream, route: Route) -> Result {
        let Self { to, from, extent } = self;
        let mut staging = stream.gpu().system().take_staging()?;
        let staged = staging.region(extent);
        // SAFETY: the staging buffer is kept until the marker below, and `new` was promised the
        // source.
        stream.enqueue(move |channel| unsafe {
            channel.copy_before_mark(staged, from, extent, route)
        })?;
        staging.set_in_use();
        let marker = stream.marker()?;
        let outcome = stream.wait_on_host(marker.as_ref());
        // The buffer is tied to the marker even after the wait, because after an error the copy may
        // still run.
        staging.busy_until(marker.map(Marker::into_signal));
        outcome?;
        // SAFETY: the staging buffer holds the box, and `new` was promised the destination.
        unsafe { to.copy_on_cpu(staged, extent) };
        Ok(())
    }
}

/// Runs a copy on a channel of the runtime's own, while the caller waits.
///
/// If the copy fails, as at the user's timeout, pieces of it may still be running. The stream is
/// then held until they are done, so that neither later work nor a free overtakes them.
fn copy_beside(
    stream: &Stream,
    gpu: &Gpu,
    copy: impl FnOnce(&mut Channel) -> hsa_backend::Result<()>,
) -> Result {
    let mut channel = gpu.internal_channel();
    let outcome = copy(&mut channel);
    if outcome.is_err() && !channel.is_idle() {
        const REST: &str = "the rest of a copy that failed";
        // The copy's own error is the one to report.
        stream
            .enqueue_host(HostStep::task(REST, move || Ok(channel.finish(REST)?)))
            .ok();
    }
    Ok(outcome?)
}

fn packed(bytes: &[u8], extent: Extent) -> Region {
    Region::packed(bytes.as_ptr() as u64, extent)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use coxa_core::memory::{Backing, Kind};
    use coxa_core::testing::TestCore;
    use hsa_backend::Options;

    use super::*;
    use crate::stream::StreamFactory;

    #[test]
    fn a_copy_that_times_out_keeps_its_stream_busy_until_the_gpu_is_done() {
        const SIZE: u64 = 2 * STAGING_SIZE;
        let options = Options {
            wait_timeout: Some(Duration::from_millis(20)),
            ..Options::default()
        };
        let test = TestCore::with_options(options);
        let stream = StreamFactory::new(test.core, test.gpu, Box::leak(Box::default())).null();
        let device = Allocation::new(1 << 40, SIZE, Kind::Device, 0, Backing::Buffers(Vec::new()));
        let mut host = vec![0u8; SIZE as usize];
        let on_host = Region::linear(host.as_mut_ptr() as u64);
        let on_device = Region::linear(device.address);

        for is_upload in [true, false] {
            let (to, from) = if is_upload {
                (on_device, on_host)
            } else {
                (on_host, on_device)
            };
            // SAFETY: `host` outlives the copy, and a fake GPU touches no memory.
            let copy = unsafe { PageableCopy::new(to, from, Extent::linear(SIZE)) };
            let outcome = if is_upload {
                copy.upload(&stream, &device, Caller::Waits)
            } else {
                copy.download(&stream, &device)
            };
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
            let end = stream.marker().unwrap().expect("the stream has work");
            assert!(!end.is_complete());
            test.run_gpu_until(|| end.is_complete());
        }
    }
}
