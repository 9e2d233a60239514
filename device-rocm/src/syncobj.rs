//! DRM synchronisation objects: what a Vulkan semaphore's opaque descriptor refers to.
//!
//! The kernel has one kind of object for binary and timeline semaphores. Point 0 stands for the
//! binary payload.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use crate::error::Result;
use crate::ioctl::{self, Request, WithAddresses};
use crate::render::RenderNode;
use crate::uapi::*;

/// A handle to a syncobj.
pub struct Syncobj {
    render: &'static RenderNode,
    handle: u32,
}

impl Syncobj {
    /// `DRM_IOCTL_SYNCOBJ_CREATE`: a new object, with no payload.
    pub fn create(render: &'static RenderNode) -> Result<Self> {
        Ok(Self {
            render,
            handle: render
                .file
                .call(DRM_IOCTL_SYNCOBJ_CREATE, Default::default())?
                .handle,
        })
    }

    /// `DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD`: a new descriptor for the object.
    pub fn export(&self) -> Result<OwnedFd> {
        let request = drm_syncobj_handle {
            handle: self.handle,
            ..Default::default()
        };
        let fd = self
            .render
            .file
            .call(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, request)?
            .fd;
        // SAFETY: the kernel has just made this descriptor for us.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    /// `DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE`: takes a reference to the object behind `fd`, which stays
    /// open.
    pub fn import(render: &'static RenderNode, fd: BorrowedFd<'_>) -> Result<Self> {
        let request = drm_syncobj_handle {
            fd: fd.as_raw_fd(),
            ..Default::default()
        };
        Ok(Self {
            render,
            handle: render
                .file
                .call(DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE, request)?
                .handle,
        })
    }

    /// `DRM_IOCTL_SYNCOBJ_TRANSFER`: moves the binary payload into an object of its own, and leaves
    /// this one unsignalled. Returns `None` if nothing has been submitted to signal it yet.
    pub fn take_fence(&self) -> Result<Option<Self>> {
        let taken = Self::create(self.render)?;
        let request = drm_syncobj_transfer {
            src_handle: self.handle,
            dst_handle: taken.handle,
            ..Default::default()
        };
        match self.render.file.call(DRM_IOCTL_SYNCOBJ_TRANSFER, request) {
            Ok(_) => self.reset().map(|()| Some(taken)),
            Err(error) if error.errno() == Some(libc::EINVAL) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Sleeps until `point` is submitted and signalled, and returns false if `timeout` passes
    /// first.
    pub fn wait(&self, point: u64, timeout: Duration) -> Result<bool> {
        Ok(Self::wait_any(&[(self, point)], timeout)?.is_some())
    }

    /// `DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT`: waits for any of several points, and returns the position
    /// of one that is signalled. `all` must not be empty, and its objects must be of one render
    /// node.
    pub fn wait_any(all: &[(&Self, u64)], timeout: Duration) -> Result<Option<usize>> {
        let (handles, points): (Vec<u32>, Vec<u64>) = all
            .iter()
            .map(|(object, point)| (object.handle, point))
            .unzip();
        let request = drm_syncobj_timeline_wait {
            handles: handles.as_ptr() as u64,
            points: points.as_ptr() as u64,
            timeout_nsec: if timeout.is_zero() {
                0
            } else {
                (monotonic_now() + timeout).as_nanos() as i64
            },
            count_handles: handles.len() as u32,
            flags: DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT,
            ..Default::default()
        };
        let file = &all[0].0.render.file;
        // SAFETY: the kernel reads `handles` and `points` during the call.
        match unsafe { file.call_with_addresses(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT, request) } {
            Ok(answer) => Ok(Some(answer.first_signaled as usize)),
            Err(error) if error.errno() == Some(libc::ETIME) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `DRM_IOCTL_SYNCOBJ_SIGNAL`: signals the binary payload.
    pub fn signal(&self) -> Result<()> {
        self.call_with_own_handle(DRM_IOCTL_SYNCOBJ_SIGNAL)
    }

    /// `DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL`: signals a timeline point.
    pub fn signal_point(&self, point: u64) -> Result<()> {
        let handles = &raw const self.handle as u64;
        let request = drm_syncobj_timeline_array {
            handles,
            points: &raw const point as u64,
            count_handles: 1,
            flags: 0,
        };
        // SAFETY: the kernel reads the handle and `point` during the call.
        unsafe {
            self.render
                .file
                .call_with_addresses(DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL, request)
        }
        .map(drop)
    }

    /// `DRM_IOCTL_SYNCOBJ_RESET`: removes the payload. A wait does not do that by itself.
    pub fn reset(&self) -> Result<()> {
        self.call_with_own_handle(DRM_IOCTL_SYNCOBJ_RESET)
    }

    fn call_with_own_handle(
        &self,
        request: Request<drm_syncobj_array, WithAddresses>,
    ) -> Result<()> {
        let array = drm_syncobj_array {
            handles: &raw const self.handle as u64,
            count_handles: 1,
            pad: 0,
        };
        // SAFETY: the kernel reads the handle during the call.
        unsafe { self.render.file.call_with_addresses(request, array) }.map(drop)
    }
}

impl Drop for Syncobj {
    fn drop(&mut self) {
        let request = drm_syncobj_destroy {
            handle: self.handle,
            pad: 0,
        };
        ioctl::release(|| self.render.file.call(DRM_IOCTL_SYNCOBJ_DESTROY, request));
    }
}

/// The kernel's deadlines are absolute, and `Instant` hides its origin.
fn monotonic_now() -> Duration {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is a valid place for the answer.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}
