//! Typed ioctl requests on a device node.

use std::fs::OpenOptions;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

use crate::fork::{self, ParentOnlyFd};
use crate::{Error, Result};

/// An ioctl whose argument is a `T`.
pub struct Request<T> {
    name: &'static str,
    pub code: u64,
    argument: PhantomData<T>,
}

impl<T> Request<T> {
    const fn new(name: &'static str, direction: u64, group: u8, number: u8) -> Self {
        let code = direction << 30 | (size_of::<T>() as u64) << 16 | (group as u64) << 8 | number as u64;
        Self { name, code, argument: PhantomData }
    }

    pub const fn write(name: &'static str, group: u8, number: u8) -> Self {
        Self::new(name, 1, group, number)
    }

    pub const fn read(name: &'static str, group: u8, number: u8) -> Self {
        Self::new(name, 2, group, number)
    }

    /// The same request with a longer argument, for an ioctl whose argument ends in an array.
    pub const fn extended<Longer>(self) -> Request<Longer> {
        Request::new(self.name, self.code >> 30, (self.code >> 8) as u8, self.code as u8)
    }

    pub const fn both(name: &'static str, group: u8, number: u8) -> Self {
        Self::new(name, 3, group, number)
    }
}

/// An open `/dev/kfd` or render node.
pub struct DeviceFile(ParentOnlyFd);

impl DeviceFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path);
        let file = file.map_err(|source| Error::File { path: path.into(), source })?;
        Ok(Self(ParentOnlyFd::new(file.into())))
    }

    /// Sends `request` and returns the argument as the kernel left it.
    ///
    /// Any address in `argument` must stay valid for as long as the kernel uses it. The wrappers in
    /// this crate pass only locals of theirs and memory that the resulting object owns.
    pub fn call<T>(&self, request: Request<T>, mut argument: T) -> Result<T> {
        if fork::is_child() {
            return Err(Error::errno_of(request.name, libc::EBADF));
        }
        log::trace!("{}", request.name);
        loop {
            // SAFETY: the request's code carries the size of `T`, so the kernel stays inside `argument`.
            if unsafe { libc::ioctl(self.0.as_fd().as_raw_fd(), request.code, &raw mut argument) } == 0 {
                return Ok(argument);
            }
            // The kernel has written its progress back, so the same argument resumes the call.
            // EAGAIN comes when the pages of a userptr change while KFD collects them, as libdrm and
            // libhsakmt expect too.
            let error = Error::last(request.name);
            if !matches!(error.errno(), Some(libc::EINTR | libc::EAGAIN)) {
                log::debug!("{error}");
                return Err(error);
            }
        }
    }

    /// Sends a request that releases something. Nobody can act on its failure, so a failure is
    /// tried once more, in case it was passing, and then logged.
    pub fn release<T: Copy>(&self, request: Request<T>, argument: T) -> bool {
        let again = Request { ..request };
        let outcome = self.call(request, argument).or_else(|_| self.call(again, argument));
        if let Err(error) = &outcome {
            log::warn!("{error}");
        }
        outcome.is_ok()
    }
}

impl AsFd for DeviceFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
