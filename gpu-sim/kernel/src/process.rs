//! The simulated kernel's entry points for one process.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use gpu_sim_abi::{drm as drm_abi, kfd as kfd_abi};
use gpu_sim_check::Allocations;
use gpu_sim_engines::Lock;
use gpu_sim_hub::protocol::{BufferInfo, BufferName, Request};
use gpu_sim_hub::{Address, Counter, Kind, Link, Result, Token};
use gpu_sim_machine::{Injection, LogLevel};
use nix::errno::Errno;

use crate::client::Client;
use crate::drm::{self, Drm};
use crate::kfd::Kfd;
use crate::user::Ioctl;

/// One address space's share of the simulated kernel. A forked child starts a new one.
pub struct Process {
    /// Its connection to the machine.
    pub link: &'static Link,
    pub(crate) client: Client,
    pub(crate) drm: Drm,
    kfd: OnceLock<&'static Kfd>,
    opening_kfd: Lock<()>,
}

impl Process {
    /// Joins the machine at `address`, until the process ends.
    pub fn join(address: Address) -> Result<&'static Self> {
        let client = Client::connect(address)?;
        Ok(Box::leak(Box::new(Self {
            link: client.link,
            client,
            drm: Drm::default(),
            kfd: OnceLock::new(),
            opening_kfd: Lock::default(),
        })))
    }

    /// Opens `/dev/kfd`.
    pub fn open_kfd(&'static self) -> Result<OwnedFd> {
        let _opening = self.opening_kfd.lock();
        if self.kfd.get().is_none() {
            let kfd = Kfd::new(&self.client)?;
            self.kfd.get_or_init(|| kfd);
        }
        self.link.open(&Request::OpenKfd)
    }

    /// Opens the render node of the GPU with this index.
    pub fn open_render(&self, gpu: usize) -> Result<OwnedFd> {
        self.link.open(&Request::OpenRender(gpu))
    }

    /// Serves an ioctl on a simulated descriptor.
    ///
    /// # Safety
    ///
    /// As with the real call, memory that the arguments point to may be written, now or by a GPU.
    pub unsafe fn ioctl(&'static self, token: Token, request: u32, argument: u64) -> Result<()> {
        let (call, start) = (Ioctl { request, argument }, Instant::now());
        let (number, options) = (
            self.client.monitor.count(Counter::Ioctls),
            &self.link.options,
        );
        if options.injects(Injection::ResetAtIoctl(number)) {
            let gpu = self
                .link
                .machine
                .usable_gpus()
                .next()
                .map_or(0, |gpu| gpu.index);
            self.link.board.schedule_reset(gpu, Duration::ZERO);
            self.client.engines.notice_reset();
        }
        let result = match token.kind {
            _ if options.injects(Injection::FailIoctl(number)) => Err(Errno::ENOMEM),
            Kind::Kfd(_) => self
                .kfd_of(token)
                .and_then(|kfd| kfd.ioctl(call, &|file| self.drm.has_mappings(file))),
            Kind::Render(gpu) => drm::File {
                client: &self.client,
                drm: &self.drm,
                kfd: self.kfd(),
                id: token.id,
                gpu: &self.link.machine.gpus[gpu],
            }
            .ioctl(call),
            Kind::DmaBuf(_) => drm::dma_buf_ioctl(call),
            Kind::SyncFile => drm::sync_file_ioctl(&self.client, token, call),
            Kind::Syncobj => Err(Errno::ENOTTY),
        };
        if !may_sleep(token, call) {
            self.link
                .board
                .add(Counter::IoctlTime, start.elapsed().as_nanos() as u64);
        }
        if options.log >= LogLevel::Ioctls {
            let name = match token.kind {
                Kind::Kfd(_) => kfd_abi::ioctl::name(call.number()),
                Kind::Render(_) => drm_abi::ioctl::name(call.number()),
                _ => None,
            };
            let outcome = result
                .err()
                .map_or("ok".into(), |errno| format!("{errno:?}"));
            let name = name.unwrap_or("unknown");
            self.client.monitor.log(
                LogLevel::Ioctls,
                format_args!("ioctl {number}: {name} ({request:#x}): {outcome}"),
            );
        }
        result
    }

    /// The program's allocations, if its kernels are checked.
    pub fn allocations(&self) -> Option<&'static Allocations> {
        self.client.engines.allocations()
    }

    /// The size of a dma-buf.
    pub fn dma_buf_size(&self, token: Token) -> Result<u64> {
        self.link
            .call(&Request::Describe(BufferName::DmaBuf(token.id)))
            .map(|info: BufferInfo| info.spec.size)
    }

    /// Deals with a `SIGSEGV` that the simulator's own page protection caused, if this is one.
    pub fn handle_fault(&self, address: usize, write: bool) -> bool {
        self.client.engines.windows.handle_fault(address, write)
    }

    /// Lets go of the parent's state in a forked child.
    ///
    /// # Safety
    ///
    /// Nothing may use it afterwards.
    pub unsafe fn abandon(&self) {
        self.client.engines.windows.abandon();
        for fd in self.link.descriptors() {
            // SAFETY: the link that owns them is never used or dropped again.
            unsafe { libc::close(fd) };
        }
    }

    pub(crate) fn kfd(&self) -> Option<&'static Kfd> {
        self.kfd.get().copied()
    }

    /// A descriptor for `/dev/kfd` serves only the process that opened it.
    pub(crate) fn kfd_of(&self, token: Token) -> Result<&'static Kfd> {
        self.kfd()
            .filter(|_| token.kind == Kind::Kfd(self.link.id))
            .ok_or(Errno::EBADF)
    }
}

fn may_sleep(token: Token, call: Ioctl) -> bool {
    use drm_abi::ioctl::{AMDGPU_WAIT_CS, SYNCOBJ_TIMELINE_WAIT, SYNCOBJ_WAIT};
    matches!(
        (token.kind, call.number()),
        (Kind::Kfd(_), kfd_abi::ioctl::WAIT_EVENTS)
            | (
                Kind::Render(_),
                AMDGPU_WAIT_CS | SYNCOBJ_WAIT | SYNCOBJ_TIMELINE_WAIT
            )
    )
}
