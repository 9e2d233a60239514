//! KFD events: how a thread sleeps until a GPU interrupts, faults or is reset.

use std::time::Duration;

use crate::uapi::*;
use crate::{Buffer, Caching, Kfd, Result, Vm};

/// What sets an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// A GPU that writes its mailbox and interrupts, or [`Event::set`]. One wait consumes it, and
    /// it wakes only one thread reliably.
    Signal,
    /// A GPU page fault. It stays set.
    MemoryFault,
    /// A GPU reset. It stays set.
    Reset,
}

/// A GPU page fault. The kernel tells only the page.
#[derive(Clone, Copy, Debug)]
pub struct MemoryFault {
    /// The GPU that faulted.
    pub gpu_id: u32,
    /// The page's address.
    pub page: u64,
    /// The page is mapped, but not for writing.
    pub read_only: bool,
}

/// A KFD event.
pub struct Event {
    kfd: &'static Kfd,
    id: u32,
    mailbox: u64,
}

impl Event {
    /// Creates an event that the GPUs in `vms`, of which there is at least one, can set.
    pub fn new(vms: &[&'static Vm], kind: EventKind) -> Result<Self> {
        let kfd = vms[0].kfd;
        let mut page = kfd.event_page.lock();
        let mut request = kfd_ioctl_create_event_args {
            event_type: match kind {
                EventKind::Signal => KFD_IOC_EVENT_SIGNAL,
                EventKind::MemoryFault => KFD_IOC_EVENT_MEMORY,
                EventKind::Reset => KFD_IOC_EVENT_HW_EXCEPTION,
            },
            auto_reset: (kind == EventKind::Signal).into(),
            ..Default::default()
        };
        let mut new_page = None;
        if page.is_none() {
            let buffer = new_page.insert(Buffer::gtt(vms[0], KFD_SIGNAL_EVENT_LIMIT * 8, Caching::Uncached)?);
            vms.iter().try_for_each(|vm| buffer.map_on(vm))?;
            request.event_page_offset = buffer.handle;
        }
        let answer = kfd.file.call(AMDKFD_IOC_CREATE_EVENT, request)?;
        *page = page.take().or(new_page);
        let mailbox = page.as_ref().map_or(0, Buffer::address) + 8 * u64::from(answer.event_slot_index);
        Ok(Self { kfd, id: answer.event_id, mailbox })
    }

    /// The number that a GPU writes to the mailbox and sends with its interrupt.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The address of a signal event's mailbox.
    pub fn mailbox(&self) -> u64 {
        self.mailbox
    }

    /// Sets a signal event from the CPU.
    pub fn set(&self) -> Result<()> {
        self.kfd
            .file
            .call(AMDKFD_IOC_SET_EVENT, kfd_ioctl_set_event_args { event_id: self.id, pad: 0 })
            .map(drop)
    }

    /// Sleeps until one of `events` is set, and returns false if `timeout` passes first or the kernel
    /// has no memory for the wait. It does not say which one it was.
    pub fn wait_any<const N: usize>(events: [&Self; N], timeout: Option<Duration>) -> Result<bool> {
        Ok(Self::wait(events, timeout)?.is_some())
    }

    /// The fault behind a memory event, if it is set.
    pub fn memory_fault(&self) -> Result<Option<MemoryFault>> {
        Ok(Self::wait([self], Some(Duration::ZERO))?.map(|[entry]| {
            let fault = entry.memory_exception_data;
            MemoryFault { gpu_id: fault.gpu_id, page: fault.va, read_only: fault.failure[1] != 0 }
        }))
    }

    fn wait<const N: usize>(
        events: [&Self; N],
        timeout: Option<Duration>,
    ) -> Result<Option<[kfd_event_data; N]>> {
        const FOR_EVER: u32 = u32::MAX;
        let mut entries = events.map(|event| kfd_event_data { event_id: event.id, ..Default::default() });
        let milliseconds = |time: Duration| time.as_micros().div_ceil(1000).min(i32::MAX as u128) as u32;
        let request = kfd_ioctl_wait_events_args {
            events_ptr: entries.as_mut_ptr() as u64,
            num_events: N as u32,
            timeout: timeout.map_or(FOR_EVER, milliseconds),
            ..Default::default()
        };
        match events[0].kfd.file.call(AMDKFD_IOC_WAIT_EVENTS, request) {
            // The GPU is still at work, so the caller cannot give up. It looks again, more slowly.
            Err(error) if error.errno() == Some(libc::ENOMEM) => {
                std::thread::sleep(timeout.unwrap_or(Duration::MAX).min(Duration::from_millis(1)));
                Ok(None)
            }
            answer => Ok((answer?.wait_result == KFD_IOC_WAIT_RESULT_COMPLETE).then_some(entries)),
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.kfd
            .file
            .release(AMDKFD_IOC_DESTROY_EVENT, kfd_ioctl_destroy_event_args { event_id: self.id, pad: 0 });
    }
}
