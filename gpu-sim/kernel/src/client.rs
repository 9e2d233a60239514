//! What both drivers need of the process that they serve.

use std::fmt::Display;
use std::os::fd::{IntoRawFd, OwnedFd, RawFd};

use gpu_sim_engines::{Engines, Monitor};
use gpu_sim_hub::{Address, Link, Result, Token};
use gpu_sim_machine::{Kernel, LogLevel};
use nix::errno::Errno;

use crate::view::Views;

/// One process's connection to the machine, and its engines.
pub(crate) struct Client {
    pub link: &'static Link,
    pub engines: &'static Engines,
    pub monitor: Monitor,
    pub views: Views,
    address: Address,
}

impl Client {
    pub fn connect(address: Address) -> Result<Self> {
        let link = Box::leak(Box::new(Link::connect(address)?));
        let monitor = Monitor::of_client(link);
        Ok(Self {
            link,
            engines: Engines::new(monitor),
            monitor,
            views: Views::default(),
            address,
        })
    }

    pub fn is_6_12(&self) -> bool {
        self.link.machine.kernel >= Kernel::Linux6_12
    }

    /// What a descriptor in an ioctl's arguments stands for. Any other open file gives `EINVAL`.
    pub fn token(&self, fd: RawFd) -> Result<Token> {
        // SAFETY: asking for a descriptor's flags changes nothing.
        let is_open = || unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0;
        Token::of(fd, self.address).ok_or_else(|| {
            if is_open() {
                Errno::EINVAL
            } else {
                Errno::EBADF
            }
        })
    }

    /// Logs why an ioctl fails, as the kernel's debug messages do.
    pub fn refuse(&self, errno: Errno, reason: impl Display) -> Errno {
        self.monitor
            .log(LogLevel::Faults, format_args!("{errno:?}: {reason}"));
        errno
    }
}

/// Hands a descriptor to the client, with close-on-exec as `flags` say.
pub(crate) fn install(fd: OwnedFd, flags: u32) -> RawFd {
    let fd = fd.into_raw_fd();
    if flags as i32 & libc::O_CLOEXEC == 0 {
        // SAFETY: the descriptor is open.
        unsafe { libc::fcntl(fd, libc::F_SETFD, 0) };
    }
    fd
}
