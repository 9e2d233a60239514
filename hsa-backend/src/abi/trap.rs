//! Where a GPU reports that it has stopped. The layout is Coxa's own.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;

use super::signal::AmdSignal;
use crate::memory::Shared;

/// `EC_QUEUE_WAVE_ABORT` of `linux/kfd_ioctl.h`, as a bit of [`TrapRecord::queue_error`]. gfx11 can
/// skip the trap of an abort, so compilers report it this way too.
pub const QUEUE_WAVE_ABORT: u64 = 1;

/// One GPU's reports.
#[repr(C)]
pub struct TrapRecord {
    /// Where a wave trapped. The trap handler writes this after `trap_status`.
    pub pc: AtomicU64,
    /// That wave's TRAPSTS register, or EXCP_FLAG_PRIV from gfx12 on.
    pub trap_status: AtomicU64,
    /// The event that the trap handler sets.
    pub mailbox: AtomicU64,
    pub event_id: AtomicU64,
    /// Written by the kernel, which finds the address in the header of a queue's save area.
    pub queue_error: AtomicU64,
    /// Written by the firmware when it stops a queue.
    pub queue_inactive: AmdSignal,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for TrapRecord {}

// `programs/trap.s` has these offsets too.
const _: () = {
    assert!(offset_of!(TrapRecord, pc) == 0);
    assert!(offset_of!(TrapRecord, trap_status) == 8);
    assert!(offset_of!(TrapRecord, mailbox) == 16);
    assert!(offset_of!(TrapRecord, event_id) == 24);
};
