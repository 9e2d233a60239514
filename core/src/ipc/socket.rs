//! Where a broker listens. An abstract socket serves the processes of one network namespace; a
//! socket file serves those that share its directory.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};

use super::wire::BrokerId;

const PREFIX: &str = "coxa-ipc-";

fn name(broker: &BrokerId) -> String {
    format!("{PREFIX}{:032x}", u128::from_be_bytes(*broker))
}

pub fn abstract_address(broker: &BrokerId) -> nix::Result<UnixAddr> {
    UnixAddr::new_abstract(name(broker).as_bytes())
}

pub fn file(directory: &Path, broker: &BrokerId) -> PathBuf {
    directory.join(name(broker))
}

/// Calls `body` with the address of a socket file. An address holds only 108 bytes, so a
/// longer path goes through a descriptor of its directory.
pub fn with_file_address<T>(
    file: &Path,
    body: impl FnOnce(&UnixAddr) -> nix::Result<T>,
) -> nix::Result<T> {
    if let Ok(address) = UnixAddr::new(file) {
        return body(&address);
    }
    let flags = nix::fcntl::OFlag::O_PATH | nix::fcntl::OFlag::O_CLOEXEC;
    let directory = nix::fcntl::open(
        file.parent().unwrap_or(file),
        flags,
        nix::sys::stat::Mode::empty(),
    )?;
    let short_directory = PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd()));
    body(&UnixAddr::new(
        &short_directory.join(file.file_name().unwrap_or_default()),
    )?)
}

/// A socket that keeps messages whole and never blocks.
pub fn open() -> nix::Result<OwnedFd> {
    socket::socket(
        AddressFamily::Unix,
        SockType::SeqPacket,
        SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK,
        None,
    )
}

pub fn connect(address: &UnixAddr) -> nix::Result<OwnedFd> {
    let fd = open()?;
    socket::connect(fd.as_raw_fd(), address).map(|()| fd)
}

pub fn peer_is_this_user(connection: &impl AsFd) -> bool {
    socket::getsockopt(connection, socket::sockopt::PeerCredentials)
        .is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
}

/// Removes a socket file of this user's if nobody listens on it, as after its exporter was killed.
pub fn remove_if_stale(file: &Path) {
    let is_ours = std::fs::symlink_metadata(file).is_ok_and(|found| {
        found.file_type().is_socket() && found.uid() == nix::unistd::geteuid().as_raw()
    });
    if is_ours && with_file_address(file, connect).is_err_and(|errno| errno == Errno::ECONNREFUSED)
    {
        std::fs::remove_file(file).ok();
    }
}

/// The same for every broker's file in a directory. That wakes each live broker once.
pub fn remove_stale_files(directory: &Path) {
    for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(PREFIX))
        {
            remove_if_stale(&entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_no_socket_stays() {
        let file = std::env::temp_dir().join(format!("{PREFIX}plain-{}", std::process::id()));
        std::fs::write(&file, "").unwrap();
        remove_if_stale(&file);
        std::fs::remove_file(&file).expect("it is still there");
    }
}
