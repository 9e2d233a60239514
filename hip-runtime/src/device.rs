//! A device in use: its null stream, its peers, and synchronising or resetting all of it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use hsa_backend::Gpu;
use once_cell::sync::OnceCell;

use crate::error::{Result, ensure, error};
use crate::graph::{capture, destructors};
use crate::interop::SemaphoreWaits;
use crate::machine::DeviceInfo;
use crate::memory::{Kind, Plans, Pools};
use crate::runtime::Runtime;
use crate::stream::{DeviceStreams, STREAMS, Stream};
use crate::{code, event, trace};

pub struct Device {
    index: usize,
    pub gpu: &'static Gpu,
    pub info: &'static DeviceInfo,
    pub streams: &'static DeviceStreams,
    pub null_stream: Arc<Stream>,
    pub pools: Pools,
    pub plans: Plans,
    pub semaphore_waits: OnceCell<SemaphoreWaits>,
    /// The devices that have enabled access to this one's memory, as bits.
    open_to: AtomicU64,
}

impl Device {
    pub fn new(gpu: &'static Gpu, info: &'static DeviceInfo) -> Self {
        let streams = Box::leak(Box::default());
        Self {
            index: gpu.index(),
            gpu,
            info,
            streams,
            null_stream: Stream::null(gpu, streams),
            pools: Pools::default(),
            plans: Plans::default(),
            semaphore_waits: OnceCell::new(),
            open_to: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    #[inline]
    pub fn has_enabled_peers(&self) -> bool {
        self.open_to.load(SeqCst) != 0
    }

    /// The devices on which new memory of this one must be mapped too.
    pub fn enabled_peers(&self) -> impl Iterator<Item = &'static Gpu> + use<> {
        let mask = self.open_to.load(SeqCst);
        self.gpu.system().gpus().iter().filter(move |gpu| mask >> gpu.index() & 1 != 0)
    }
}

impl Runtime {
    /// Waits until a device is past everything that was submitted to it, so that what that work used can
    /// be freed. It does not fail for a stream's dropped work, which is for that stream's waiters to learn.
    pub fn synchronize(&self, device: &Device) -> Result {
        device.streams.drain()?;
        self.after_synchronize();
        Ok(())
    }

    /// `hipDeviceSynchronize`, which does fail if a stream has dropped work.
    pub fn synchronize_and_report(&self, device: &Device) -> Result {
        device.streams.synchronize()?;
        self.after_synchronize();
        Ok(())
    }

    /// Makes the effects of finished work visible before a synchronising call returns.
    #[inline]
    pub fn after_synchronize(&self) {
        self.after_query();
        self.outputs.run_ready_watched("a kernel's printf or the trace to be written");
        trace::flush();
        destructors::await_at_end_of_call();
    }

    /// The part of that which never blocks. A program that only polls gets its memory back by it.
    #[inline]
    pub fn after_query(&self) {
        self.completions.run_ready();
        for device in self.devices {
            device.pools.after_synchronize();
            device.plans.after_synchronize();
        }
    }

    pub fn enable_peer(&self, user: &Device, owner: &Device) -> Result {
        let (user_index, owner_index) = (user.index(), owner.index());
        ensure!(user_index != owner_index, InvalidDevice, "device {user_index} cannot be its own peer");
        self.machine.check_reach(user_index, owner_index)?;
        // The bit first: an allocation that the loop below misses then sees it.
        if owner.open_to.fetch_or(1 << user_index, SeqCst) >> user_index & 1 != 0 {
            return Err(error!(PeerAccessAlreadyEnabled, "device {owner_index} is a peer already").expected());
        }
        let owned = self
            .memory
            .allocations
            .matching(|allocation| allocation.device == owner_index && allocation.follows_peer_access());
        let mapped = owned.iter().try_for_each(|allocation| allocation.map_on(user.gpu));
        if mapped.is_err() {
            owner.open_to.fetch_and(!(1 << user_index), SeqCst);
        }
        mapped
    }

    /// Existing mappings stay: copies between the two use them, and queued kernels may.
    pub fn disable_peer(&self, user: &Device, owner: &Device) -> Result {
        let was_enabled = owner.open_to.fetch_and(!(1 << user.index()), SeqCst) >> user.index() & 1 != 0;
        ensure!(was_enabled, PeerAccessNotEnabled, "access to device {} is not enabled", owner.index());
        Ok(())
    }

    /// Destroys a device's streams, events, memory and loaded fat binaries. Pinned and registered
    /// host memory serves every device, and stays.
    pub fn reset(&'static self, device: &'static Device) -> Result {
        self.synchronize(device)?;
        let index = device.index();
        capture::abandon(|stream| stream.device_index() == index);
        STREAMS.remove_where(|stream| stream.device_index() == index);
        event::EVENTS.remove_where(|event| event.device == index);
        code::unload_fat_binaries(self, index);
        self.close_imports(index);
        let is_ours = |kind| {
            matches!(kind, Kind::Device | Kind::Managed | Kind::Pooled | Kind::Planned | Kind::External)
        };
        for allocation in self
            .memory
            .allocations
            .matching(|allocation| allocation.device == index && is_ours(allocation.kind))
        {
            self.release(allocation.address, is_ours)?;
        }
        device.pools.reset();
        for other in self.devices {
            other.open_to.fetch_and(if other.index() == index { 0 } else { !(1 << index) }, SeqCst);
        }
        device.info.reset_limits();
        device.streams.forget_failures();
        self.trim(device);
        device.gpu.destroy_idle_queues();
        Ok(())
    }
}
