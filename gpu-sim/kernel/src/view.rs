//! This process's mappings of the machine's memory, through which its engines reach buffers.

use std::collections::HashMap;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};

use gpu_sim_engines::{Lock, Monitor};
use gpu_sim_hub::protocol::Segment;
use gpu_sim_hub::{Link, Result};
use gpu_sim_machine::Rule;
use nix::errno::Errno;

/// The view of each segment by its offset, so that one byte has one host address however it was
/// reached.
pub(crate) type Views = Lock<HashMap<u64, Weak<View>>>;

/// This process's mapping of a segment.
pub(crate) struct View {
    all: &'static Views,
    offset: u64,
    pub host: usize,
    size: usize,
}

impl View {
    pub fn of(
        all: &'static Views,
        link: &Link,
        monitor: &Monitor,
        segment: Segment,
    ) -> Result<Arc<Self>> {
        let mut views = all.lock();
        if let Some(view) = views.get(&segment.offset).and_then(Weak::upgrade) {
            return Ok(view);
        }
        let size = segment.size as usize;
        let host = match segment.shared_memory_id {
            Some(id) => {
                // SAFETY: a new mapping replaces nothing.
                let attached = Errno::result(unsafe { libc::shmat(id, std::ptr::null(), 0) });
                if attached.is_err_and(|errno| errno != Errno::ENOMEM) {
                    let message = format_args!(
                        "under `ulimit -f`, the simulator serves only its own user and IPC namespace"
                    );
                    monitor.report(Rule::Unsupported, message);
                }
                attached? as usize
            }
            None => {
                let memory = link.memory().as_raw_fd();
                let protection = libc::PROT_READ | libc::PROT_WRITE;
                let flags = libc::MAP_SHARED | libc::MAP_NORESERVE;
                // SAFETY: a new mapping replaces nothing.
                Errno::result(unsafe {
                    libc::syscall(
                        libc::SYS_mmap,
                        0usize,
                        size,
                        protection,
                        flags,
                        memory,
                        segment.offset,
                    )
                })? as usize
            }
        };
        for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP] {
            // SAFETY: the mapping is ours, and keeps its contents.
            unsafe { libc::madvise(host as *mut _, size, advice) };
        }
        let view = Arc::new(Self {
            all,
            offset: segment.offset,
            host,
            size,
        });
        views.insert(segment.offset, Arc::downgrade(&view));
        Ok(view)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let mut views = self.all.lock();
        if views
            .get(&self.offset)
            .is_some_and(|view| view.strong_count() == 0)
        {
            views.remove(&self.offset);
        }
        // SAFETY: everything that used the mapping held this view.
        unsafe { libc::syscall(libc::SYS_munmap, self.host, self.size) };
    }
}
