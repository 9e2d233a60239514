//! The descriptor of an exported pool: a sealed memory file that holds the pool's name and its GPU.
//!
//! The pool's memory is not in it. Each allocation travels as an IPC handle that also has the
//! pool's name.

use std::fs::File;
use std::io::Write;
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};

use super::wire::{self, POOL_FILE_SIZE, PoolFile, PoolName};
use crate::error::{Error, Result, ensure, error};

/// A name that no other pool of any process has.
pub fn new_name() -> Result<PoolName> {
    wire::random()
}

/// Makes the descriptor.
pub fn write(contents: &PoolFile) -> Result<OwnedFd> {
    // A write past this limit would kill the process with SIGXFSZ.
    let is_too_large =
        getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(limit, _)| limit < POOL_FILE_SIZE as u64);
    ensure!(
        !is_too_large,
        OutOfMemory,
        "a pool's descriptor is a small file; raise the limit with `ulimit -f`"
    );
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let mut file = File::from(
        memfd_create(c"coxa-pool", flags).map_err(|errno| Error::os("memfd_create", errno))?,
    );
    file.write_all(&contents.encode())
        .map_err(|cause| Error::os("writing the pool's file", cause))?;
    let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
    fcntl(&file, FcntlArg::F_ADD_SEALS(seals))
        .map_err(|errno| Error::os("sealing the pool's file", errno))?;
    Ok(file.into())
}

/// Reads a descriptor that the application has passed.
pub fn read(descriptor: BorrowedFd<'_>) -> Result<PoolFile> {
    // The extra byte shows whether the file is too long.
    let mut bytes = [0; POOL_FILE_SIZE + 1];
    let length = nix::sys::uio::pread(descriptor, &mut bytes, 0).unwrap_or(0);
    PoolFile::decode(&bytes[..length]).map_err(|why| error!(InvalidArgument, "{why}"))
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_pool_file_reads_back_and_cannot_be_changed() {
        let contents = PoolFile {
            name: new_name().unwrap(),
            gpu_id: 7,
        };
        let mut file = File::from(write(&contents).unwrap());
        assert!(file.write_all(b"more").is_err() && file.set_len(0).is_err());
        assert_eq!(read(file.as_fd()).unwrap(), contents);
        assert!(read(tempfile::tempfile().unwrap().as_fd()).is_err());
    }
}
