//! HIP's ways of allocating memory, and freeing any of it once no work uses it.
//!
//! Plain allocations come from the core's heaps. This adds the memory of pools (`pool`) and of
//! graphs (`graph`).

mod arena;
mod free_list;
mod graph;
mod pending_frees;
mod pool;

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use coxa_core::ipc::pool_file;
use coxa_core::ipc::wire::HandleBytes;
use coxa_core::memory::{Allocation, Kind, Registry, Shrinker};
use coxa_core::{Core, GpuSet};

pub use free_list::VectorClock;
pub use graph::{GraphMemory, Layout, Plan, PlannedAllocation};
pub use pool::{POOLS, Pool, PoolAllocation, Pools, Sharing};

use self::graph::GraphAllocation;
use self::pending_frees::PendingFrees;
use crate::device::{Device, Devices};
use crate::error::{Result, ensure, error};
use crate::handles::Handle;
use crate::stream::Stream;

pub struct Memory {
    /// The core's registry.
    pub allocations: &'static Registry,
    pub graphs: GraphMemory,
    core: &'static Core,
    devices: Devices,
    /// For each device.
    pools: &'static [Pools],
    /// For each device.
    pending_frees: &'static [PendingFrees],
}

impl Memory {
    pub fn new(devices: Devices) -> Self {
        let core = devices.core;
        let pools = &*Vec::leak(
            devices
                .iter()
                .map(|device| Pools::new(devices, device))
                .collect(),
        );
        let pending_frees = &*Vec::leak(devices.iter().map(|_| PendingFrees::default()).collect());
        let graphs = GraphMemory::new(devices);
        for device in devices.iter() {
            let index = device.index();
            let shrinkers: [&dyn Shrinker; _] =
                [&pools[index], graphs.on(device), &pending_frees[index]];
            core.memory.reclaimer.set_shrinkers(index, shrinkers.into());
        }
        Self {
            allocations: core.memory.allocations,
            graphs,
            core,
            devices,
            pools,
            pending_frees,
        }
    }

    pub fn pools(&self, device: &Device) -> &'static Pools {
        &self.pools[device.index()]
    }

    /// The allocation that holds `size` bytes at `address`, if any holds the first of them.
    #[inline(always)]
    pub fn find_range(&self, address: u64, size: u64) -> Result<Option<Arc<Allocation>>> {
        Ok(self.core.virtual_memory.find_range(address, size)?)
    }

    /// Like [`find_range`](Self::find_range), and it fails if there is no allocation.
    pub fn get_range(&self, address: u64, size: u64) -> Result<Arc<Allocation>> {
        self.find_range(address, size)?
            .ok_or_else(|| self.allocations.unknown(address).into())
    }

    /// The free and the total memory of a device, as `hipMemGetInfo` gives them.
    pub fn info(&self, device: &Device) -> Result<(u64, u64)> {
        self.core.after_query();
        let free = self.core.memory.free_vram(device.gpu)?;
        Ok((
            free.saturating_sub(self.core.machine.settings.hidden_free_bytes),
            device.gpu.node().vram.size,
        ))
    }

    /// Frees the allocation that starts at `address`, if its kind is accepted. It first waits for
    /// all the work of the devices that may be using it.
    #[inline(always)]
    pub fn free(&self, address: u64, accepts: impl Fn(Kind) -> bool) -> Result {
        if self.devices.may_be_busy()
            && let Some(allocation) = self.allocations.find(address)
            && allocation.address == address
            && accepts(allocation.kind)
        {
            self.devices.drain(allocation.users())?;
        }
        self.allocations.remove(address, accepts)?.revoke_export();
        Ok(())
    }

    /// Frees device memory after the work that is now in `stream`. It is freed even if the stream
    /// has failed, or takes no marker.
    pub fn free_after(&self, stream: &Stream, address: u64) -> Result {
        if self.allocations.get(address)?.is_from_foreign_pool {
            return self.close_import(stream.device_index(), address);
        }
        let is_device_memory = |kind| {
            matches!(
                kind,
                Kind::Pooled | Kind::Graph | Kind::Device | Kind::Managed
            )
        };
        stream.keep_for_tool(self.allocations, address);
        let allocation = self.allocations.remove(address, is_device_memory)?;
        allocation.revoke_export();
        let time = stream.time_of_new_free();
        let marker = match stream.record() {
            Ok(Some(marker)) => marker,
            Ok(None) => return Ok(()),
            Err(error) => {
                self.devices.drop_after_work(GpuSet::ALL, allocation);
                return Err(error.into());
            }
        };
        if let Some(pooled) = allocation.suballocation::<PoolAllocation>() {
            return pooled.free_at(stream, time, marker);
        }
        if let Some(of_graph) = allocation.suballocation::<GraphAllocation>() {
            of_graph.free_at(stream, marker);
            return Ok(());
        }
        Ok(self.pending_frees[allocation.device].add(
            self.core.completions,
            stream,
            marker,
            allocation,
        )?)
    }

    /// Keeps `resource` until the work that is now queued on these devices is done.
    pub fn drop_after_work(&self, users: GpuSet, resource: impl Send + Sync + 'static) {
        self.devices.drop_after_work(users, resource);
    }

    /// Ends the registration of the host memory at `address`, after waiting for all work.
    pub fn unregister(&self, address: u64) -> Result {
        let registrations = &self.core.memory.registrations;
        registrations.check_start(address)?;
        self.devices.drain(GpuSet::ALL)?;
        Ok(registrations.remove(address)?)
    }

    /// Undoes one open of another process's memory. After the last, the mapping goes once the work
    /// that is queued now is done, and then the exporter is told.
    pub fn close_import(&self, device: usize, address: u64) -> Result {
        let hold = self.allocations.hold_for_tool(address);
        if let Some(closed) = self.core.ipc.memory.close(device, address)? {
            self.devices.drop_after_work(closed.users, (hold, closed));
        }
        Ok(())
    }

    /// Makes a pool that stands for another process's. It is of the exporter's GPU, or of `current`
    /// if that GPU is hidden from this process.
    pub fn import_pool(
        &self,
        current: &Device,
        descriptor: BorrowedFd<'_>,
    ) -> Result<Handle<Pool>> {
        let file = pool_file::read(descriptor)?;
        let owner = self
            .devices
            .iter()
            .take(self.devices.count())
            .find(|device| device.gpu.node().gpu_id == file.gpu_id);
        let pool = self
            .pools(owner.unwrap_or(current))
            .create(Sharing::Imported(file.name), 0)?;
        Ok(pool.handle)
    }

    /// The handle with which another process opens an allocation of an exportable pool.
    pub fn export_pool_pointer(&self, address: u64) -> Result<HandleBytes> {
        let allocation = self.allocations.get(address)?;
        let pool = allocation
            .suballocation::<PoolAllocation>()
            .map(|pooled| &pooled.pool);
        let Some(pool) = pool.filter(|pool| pool.sharing == Sharing::Exportable) else {
            return Err(error!(
                InvalidValue,
                "a {allocation} is not from a pool that was created for sharing"
            ));
        };
        Ok(self
            .core
            .ipc
            .memory
            .export_from_pool(&allocation, pool.shared_name()?)?)
    }

    /// Opens an allocation of the pool that `pool` stands for.
    pub fn import_pool_pointer(&self, pool: &Pool, bytes: &HandleBytes) -> Result<u64> {
        ensure!(
            matches!(pool.sharing, Sharing::Imported(_)),
            InvalidValue,
            "the pool is not an imported one"
        );
        let address =
            self.core
                .ipc
                .memory
                .open_from_pool(pool.device.gpu, bytes, pool.shared_name()?)?;
        if let Err(error) = pool.map_on_peers(&*self.allocations.get(address)?) {
            self.close_import(pool.device.index(), address)?;
            return Err(error.into());
        }
        Ok(address)
    }

    /// Frees all of a device's memory, closes what was opened on it, and destroys its pools and its
    /// peer access.
    pub fn reset(&self, device: &Device) -> Result {
        let index = device.index();
        for address in self.core.ipc.memory.opens_on(index) {
            // This fails only if another thread has closed the same meanwhile.
            self.close_import(index, address).ok();
        }
        let is_freed = |kind| {
            matches!(
                kind,
                Kind::Device | Kind::Managed | Kind::Pooled | Kind::Graph | Kind::External
            )
        };
        for allocation in self.allocations.matching(|allocation| {
            allocation.device == index && is_freed(allocation.kind) && !allocation.is_from_hsa
        }) {
            self.free(allocation.address, is_freed)?;
        }
        self.pools(device).reset();
        self.core.memory.peer_access.reset(index);
        Ok(())
    }
}
