//! How a process finds its machine.

use std::fmt;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, getpeername, socket};

use crate::Result;

/// The environment variable that holds the [`Address`].
pub const ADDRESS_VARIABLE: &str = "COXA_SIM_MACHINE";

/// The simulator's own descriptors start here: out of a program's way, yet under a limit of 256.
pub(crate) const FIRST_PRIVATE_FD: RawFd = 232;

/// The name of a hub's socket, and the secret that admits a process to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) machine: u64,
    pub(crate) secret: u64,
}

impl Address {
    /// The address in this process's environment.
    pub fn from_environment() -> Option<Self> {
        let text = std::env::var(ADDRESS_VARIABLE).ok()?;
        let (machine, secret) = text.split_once('-')?;
        Some(Self {
            machine: u64::from_str_radix(machine, 16).ok()?,
            secret: u64::from_str_radix(secret, 16).ok()?,
        })
    }

    pub(crate) fn socket_name(self) -> Result<UnixAddr> {
        UnixAddr::new_abstract(format!("coxa-sim/{:x}", self.machine).as_bytes())
    }

    /// A socket connected to the hub, which stays open and passes to children.
    ///
    /// An abstract name is invisible from another network namespace, but a socket that was
    /// connected before goes on working. So every program gets one as it starts.
    pub fn door(self) -> Result<RawFd> {
        let name = self.socket_name()?;
        let leads_to_hub = |&fd: &RawFd| getpeername::<UnixAddr>(fd).is_ok_and(|peer| peer == name);
        if let Some(inherited) = (FIRST_PRIVATE_FD..FIRST_PRIVATE_FD + 8).find(leads_to_hub) {
            return Ok(inherited);
        }
        let door = socket(
            AddressFamily::Unix,
            SockType::Datagram,
            SockFlag::SOCK_CLOEXEC,
            None,
        )?;
        connect(door.as_raw_fd(), &name)?;
        Ok(fcntl(&door, FcntlArg::F_DUPFD(FIRST_PRIVATE_FD))
            .unwrap_or_else(|_| OwnedFd::into_raw_fd(door)))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.machine, self.secret)
    }
}
