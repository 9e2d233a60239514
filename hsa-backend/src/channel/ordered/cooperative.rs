//! Launching a cooperative grid in a channel's order.

use super::Channel;
use crate::error::Result;
use crate::launch::{Dispatch, GridSync, LaunchAddresses, Shape};
use crate::memory::{Extent, Region};
use crate::queue::QueueClass;
use crate::signal::epoch::signal_fences;

impl Channel {
    /// Launches a grid whose workgroups wait for each other, on the GPU's one queue for those.
    ///
    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch).
    pub unsafe fn dispatch_cooperative(
        &mut self,
        dispatch: &Dispatch<'_>,
        grid_sync: &GridSync,
    ) -> Result<()> {
        let programs = self.engines.programs()?;
        self.require_no_gate()?;
        let info_address = self.engines.driver.grid_sync_address()?;
        let dependency = self.mark_unless_done()?;
        let mut cooperative = Self::new(self.engines, QueueClass::Cooperative);
        cooperative.addresses = LaunchAddresses {
            print_buffer: self.addresses.print_buffer,
            grid_sync: info_address,
        };
        let mut ring = cooperative.ring()?;
        // This comes first: scratch grows only on an idle queue, and each try would add packets to
        // it.
        ring.require_scratch(dispatch.shape.scratch)?;
        let done = ring.new_signal()?;

        // If a later packet finds the queue full, the next try repeats these, which does no harm.
        if let Some(dependency) = &dependency {
            ring.wait_for(dependency)?;
        }
        let workgroups = dispatch.shape.workgroups();
        if let Some(arm) = &programs.arm_grid_barrier {
            let shape = Shape::simple(arm, [1; 3], [1; 3]);
            let argument = workgroups.to_le_bytes();
            // SAFETY: this kernel touches no memory.
            unsafe {
                cooperative.dispatch_on(&mut ring, &Dispatch::packed(arm, &shape, &argument))
            }?;
        }
        let info = grid_sync.to_bytes(workgroups);
        let to = Region::linear(info_address);
        let from = Region::linear(info.as_ptr() as u64);
        // SAFETY: the source is `info`. Only grids on this queue use the destination, one at a
        // time.
        unsafe {
            cooperative.copy_inline_on(&mut ring, to, from, Extent::linear(info.len() as u64))
        }?;

        // SAFETY: the caller's promise.
        unsafe { cooperative.dispatch_on(&mut ring, dispatch) }?;
        ring.signal_last_dispatch(signal_fences(), &done);
        self.continue_after(done);
        Ok(())
    }
}
