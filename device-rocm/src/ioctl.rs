//! Typed ioctl requests on a device node.

use std::fs::OpenOptions;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

use crate::error::{Error, Result};
use crate::fork::{self, ParentOnlyFd};

// The fields of a request's code, from `asm-generic/ioctl.h`.
const IOC_TYPESHIFT: u32 = 8;
const IOC_SIZESHIFT: u32 = 16;
const IOC_DIRSHIFT: u32 = 30;
const IOC_WRITE: u64 = 1;
const IOC_READ: u64 = 2;

/// Marks a request whose argument holds only numbers and handles.
pub enum Plain {}

/// Marks a request whose argument holds an address, of the CPU's or of a GPU's.
pub enum WithAddresses {}

/// An ioctl whose argument is a `T`. `Kind` is [`Plain`] or [`WithAddresses`].
pub struct Request<T, Kind> {
    name: &'static str,
    pub code: u64,
    argument: PhantomData<(T, Kind)>,
}

impl<T, Kind> Request<T, Kind> {
    const fn new(name: &'static str, direction: u64, group: u8, number: u8) -> Self {
        let code = direction << IOC_DIRSHIFT
            | (size_of::<T>() as u64) << IOC_SIZESHIFT
            | (group as u64) << IOC_TYPESHIFT
            | number as u64;
        Self {
            name,
            code,
            argument: PhantomData,
        }
    }

    /// `_IOW`.
    pub const fn write(name: &'static str, group: u8, number: u8) -> Self {
        Self::new(name, IOC_WRITE, group, number)
    }

    /// `_IOR`.
    pub const fn read(name: &'static str, group: u8, number: u8) -> Self {
        Self::new(name, IOC_READ, group, number)
    }

    /// `_IOWR`.
    pub const fn both(name: &'static str, group: u8, number: u8) -> Self {
        Self::new(name, IOC_WRITE | IOC_READ, group, number)
    }

    /// This request with a longer argument: one that ends in an array, or has newer fields.
    pub const fn extended<Longer>(self) -> Request<Longer, Kind> {
        let direction = self.code >> IOC_DIRSHIFT;
        Request::new(
            self.name,
            direction,
            (self.code >> IOC_TYPESHIFT) as u8,
            self.code as u8,
        )
    }
}

/// An open `/dev/kfd` or render node.
pub struct DeviceFile(ParentOnlyFd);

impl DeviceFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path);
        let file = file.map_err(|source| Error::File {
            path: path.into(),
            source,
        })?;
        Ok(Self(ParentOnlyFd::new(file.into())))
    }

    /// Sends `request` and returns the argument as the kernel left it.
    pub fn call<T>(&self, request: Request<T, Plain>, argument: T) -> Result<T> {
        // SAFETY: the argument of a plain request holds no address.
        unsafe { self.send(request, argument) }
    }

    /// Like [`call`](Self::call), for a request that makes the kernel or a GPU use memory.
    ///
    /// # Safety
    ///
    /// Each address in `argument` must be valid for that use, for as long as it lasts.
    pub unsafe fn call_with_addresses<T>(
        &self,
        request: Request<T, WithAddresses>,
        argument: T,
    ) -> Result<T> {
        // SAFETY: the caller's promise.
        unsafe { self.send(request, argument) }
    }

    /// # Safety
    ///
    /// As for [`call_with_addresses`](Self::call_with_addresses).
    unsafe fn send<T, Kind>(&self, request: Request<T, Kind>, mut argument: T) -> Result<T> {
        if fork::is_child() {
            return Err(Error::errno_of(request.name, libc::EBADF));
        }
        log::trace!("{}", request.name);
        loop {
            // SAFETY: the request's code carries the size of `T`, so the kernel stays inside
            // `argument`. The caller answers for the addresses in it.
            if unsafe { libc::ioctl(self.0.as_fd().as_raw_fd(), request.code, &raw mut argument) }
                == 0
            {
                return Ok(argument);
            }
            // The kernel has written its progress back, so the same argument resumes the call.
            // EAGAIN comes when the pages of a userptr change while KFD collects them. libdrm and
            // libhsakmt repeat the call for both errors too.
            let error = Error::last(request.name);
            if !matches!(error.errno(), Some(libc::EINTR | libc::EAGAIN)) {
                log::debug!("{error}");
                return Err(error);
            }
        }
    }
}

impl AsFd for DeviceFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Makes an ioctl that releases something, and returns whether it worked.
///
/// A destructor has nobody to report to. So a failure is tried once more, in case its cause was
/// brief, and is then logged.
pub fn release<T>(ioctl: impl Fn() -> Result<T>) -> bool {
    match ioctl().or_else(|_| ioctl()) {
        Ok(_) => true,
        Err(error) => {
            log::warn!("{error}");
            false
        }
    }
}
