//! KFD events: how a thread sleeps until a GPU interrupts, faults or is reset.

use std::time::Duration;

use parking_lot::Mutex;

use crate::buffer::{Buffer, Caching};
use crate::error::Result;
use crate::ioctl;
use crate::kfd::Kfd;
use crate::uapi::*;
use crate::vm::Vm;

const MAILBOX_BYTES: u64 = 8;
/// The place of `ReadOnly` in `kfd_memory_exception_failure`.
const FAILURE_READ_ONLY: usize = 1;

/// The mailboxes of all the process's events. The kernel takes the page once and never gives it
/// back.
static EVENT_PAGE: Mutex<Option<Buffer>> = Mutex::new(None);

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
    /// `AMDKFD_IOC_CREATE_EVENT`: an event that the GPUs in `vms` can set. `vms` must not be empty.
    pub fn new(vms: &[&'static Vm], kind: EventKind) -> Result<Self> {
        let kfd = vms[0].kfd;
        let mut page = EVENT_PAGE.lock();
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
            let size = KFD_SIGNAL_EVENT_LIMIT * MAILBOX_BYTES;
            let buffer = Buffer::gtt_on_all(vms, size, Caching::Uncached)?;
            // Despite its name, this field takes the page's handle.
            request.event_page_offset = buffer.handle;
            new_page = Some(buffer);
        }
        let answer = kfd.file.call(AMDKFD_IOC_CREATE_EVENT, request)?;
        if new_page.is_some() {
            *page = new_page;
        }
        let mailbox = page.as_ref().map_or(0, Buffer::address)
            + MAILBOX_BYTES * u64::from(answer.event_slot_index);
        Ok(Self {
            kfd,
            id: answer.event_id,
            mailbox,
        })
    }

    /// The number that a GPU writes to the mailbox and sends with its interrupt.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The address of a signal event's mailbox.
    pub fn mailbox(&self) -> u64 {
        self.mailbox
    }

    /// `AMDKFD_IOC_SET_EVENT`: sets a signal event from the CPU.
    pub fn set(&self) -> Result<()> {
        let request = kfd_ioctl_set_event_args {
            event_id: self.id,
            pad: 0,
        };
        self.kfd.file.call(AMDKFD_IOC_SET_EVENT, request).map(drop)
    }

    /// Sleeps until one of `events` is set, and returns false if `timeout` passes first or the
    /// kernel has no memory for the wait. It does not say which one it was.
    pub fn wait_any<const N: usize>(events: [&Self; N], timeout: Option<Duration>) -> Result<bool> {
        Ok(Self::wait(events, timeout)?.is_some())
    }

    /// The fault behind a memory event, if it is set.
    pub fn memory_fault(&self) -> Result<Option<MemoryFault>> {
        let Some([entry]) = Self::wait([self], Some(Duration::ZERO))? else {
            return Ok(None);
        };
        let fault = entry.memory_exception_data;
        let read_only = fault.failure[FAILURE_READ_ONLY] != 0;
        Ok(Some(MemoryFault {
            gpu_id: fault.gpu_id,
            page: fault.va,
            read_only,
        }))
    }

    /// `AMDKFD_IOC_WAIT_EVENTS`. Returns what the kernel says of each event, if any is set.
    fn wait<const N: usize>(
        events: [&Self; N],
        timeout: Option<Duration>,
    ) -> Result<Option<[kfd_event_data; N]>> {
        const KFD_EVENT_TIMEOUT_INFINITE: u32 = u32::MAX;
        let mut entries = events.map(|event| kfd_event_data {
            event_id: event.id,
            ..Default::default()
        });
        let milliseconds =
            |time: Duration| time.as_micros().div_ceil(1000).min(i32::MAX as u128) as u32;
        let request = kfd_ioctl_wait_events_args {
            events_ptr: entries.as_mut_ptr() as u64,
            num_events: N as u32,
            timeout: timeout.map_or(KFD_EVENT_TIMEOUT_INFINITE, milliseconds),
            ..Default::default()
        };
        // SAFETY: the kernel reads and writes `entries` during the call.
        match unsafe {
            events[0]
                .kfd
                .file
                .call_with_addresses(AMDKFD_IOC_WAIT_EVENTS, request)
        } {
            // The GPU is still at work, so the caller must not give up. This makes it poll instead.
            Err(error) if error.errno() == Some(libc::ENOMEM) => {
                std::thread::sleep(
                    timeout
                        .unwrap_or(Duration::MAX)
                        .min(Duration::from_millis(1)),
                );
                Ok(None)
            }
            answer => Ok((answer?.wait_result == KFD_IOC_WAIT_RESULT_COMPLETE).then_some(entries)),
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let request = kfd_ioctl_destroy_event_args {
            event_id: self.id,
            pad: 0,
        };
        ioctl::release(|| self.kfd.file.call(AMDKFD_IOC_DESTROY_EVENT, request));
    }
}
