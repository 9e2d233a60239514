//! HSA signals that other processes can attach to. Each is a page of a memfd, which every process
//! pins for its GPUs. Nothing interrupts another process, so waiters poll.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use device_rocm::{Buffer, Caching, Mapping, PAGE};
use hsa_backend::{AmdSignal, System};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use once_cell::sync::OnceCell;

use super::broker::{self, Broker, Export};
use super::client::Client;
use super::server::Answer;
use super::wire::{IpcHandle, Object, Open, PoolName, Reply, ShortHandle};
use crate::error::{Error, Result, ensure, error};

/// Makes and attaches shared signals.
pub struct SharedSignals {
    pub(super) system: &'static System,
    pub(super) broker: &'static Broker,
    pub(super) client: &'static Client,
}

/// One process's hold on a shared signal.
pub struct SharedSignal {
    export: OnceCell<Export>,
    /// Declared before `page`, so that GPUs let go of the page first.
    _on_gpus: Buffer,
    page: Mapping,
    file: Arc<OwnedFd>,
}

impl SharedSignal {
    /// The signal.
    pub fn memory(&self) -> &AmdSignal {
        // SAFETY: `self` keeps the page mapped, its file cannot shrink, and a signal is atomics that
        // suit any bytes.
        unsafe { &*(self.page.address() as *const AmdSignal) }
    }
}

impl SharedSignals {
    /// A new signal whose value is 0.
    pub fn create(&self) -> Result<SharedSignal> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = memfd_create(c"coxa-signal", flags)
            .map_err(|errno| Error::os("memfd_create", errno))?;
        nix::unistd::ftruncate(&file, PAGE as i64)
            .map_err(|errno| Error::os("ftruncate", errno))?;
        let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))
            .map_err(|errno| Error::os("sealing a signal's page", errno))?;
        let signal = self.map(file)?;
        signal.memory().disconnect();
        Ok(signal)
    }

    /// The handle with which other processes attach to a signal.
    pub fn export(&self, signal: &SharedSignal) -> Result<ShortHandle> {
        let file = Arc::downgrade(&signal.file);
        let answer = move |_: &Open| {
            let mut answer = Answer::bare(Reply::Granted {
                buffer_serial: 0,
                offset: 0,
                size: PAGE,
                flags: 0,
            });
            answer.descriptor = Some(file.upgrade()?);
            Some(answer)
        };
        let export = || {
            self.broker
                .export(Object::Signal, PoolName::default(), answer)
        };
        Ok(signal.export.get_or_try_init(export)?.short_handle())
    }

    /// Attaches to the signal of any process.
    pub fn attach(&self, bytes: &ShortHandle) -> Result<SharedSignal> {
        let handle = broker::check_usable(IpcHandle::decode_short(bytes), Object::Signal)?;
        let grant = self.client.request_with_descriptor(&handle)?;
        let file = grant
            .descriptor
            .ok_or_else(|| error!(UnusableIpcHandle, "the exporter sent no signal"))?;
        // If a peer could shrink the file, a load would raise SIGBUS here.
        let seals = fcntl(&file, FcntlArg::F_GET_SEALS)
            .map_or(SealFlag::empty(), SealFlag::from_bits_truncate);
        let size = nix::sys::stat::fstat(&file).map_or(0, |status| status.st_size as u64);
        ensure!(
            seals.contains(SealFlag::F_SEAL_SHRINK) && size == PAGE,
            UnusableIpcHandle,
            "the exporter sent something that is not a signal"
        );
        self.map(file)
    }

    fn map(&self, file: OwnedFd) -> Result<SharedSignal> {
        let page = Mapping::shared(file.as_fd(), 0, PAGE)?;
        // SAFETY: the signal keeps the page mapped until the buffer has been dropped.
        let _on_gpus = unsafe {
            self.system
                .user_pages(page.address(), PAGE, Caching::Uncached)
        }?;
        Ok(SharedSignal {
            export: OnceCell::new(),
            _on_gpus,
            page,
            file: Arc::new(file),
        })
    }
}
