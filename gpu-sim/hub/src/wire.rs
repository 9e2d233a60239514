//! One message, with at most one descriptor, over a Unix socket.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::Serialize;

use crate::Result;

/// Room for the longest message, which is a wait on `MAX_POINTS` points.
pub(crate) const MAX_MESSAGE: usize = 64 << 10;

pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).unwrap_or_default()
}

pub(crate) fn send(socket: RawFd, bytes: &[u8], fd: Option<RawFd>) -> Result<()> {
    let rights = fd
        .is_some()
        .then_some(ControlMessage::ScmRights(fd.as_slice()));
    loop {
        match sendmsg::<()>(
            socket,
            &[IoSlice::new(bytes)],
            rights.as_slice(),
            MsgFlags::MSG_NOSIGNAL,
            None,
        ) {
            Err(Errno::EINTR) => {}
            result => return result.map(drop),
        }
    }
}

/// Returns the message's length, which is 0 at the end, and its descriptor if there was room for
/// it.
pub(crate) fn receive(
    socket: RawFd,
    buffer: &mut [u8],
    flags: MsgFlags,
) -> Result<(usize, Option<OwnedFd>)> {
    let mut control = nix::cmsg_space!(RawFd);
    let mut parts = [IoSliceMut::new(buffer)];
    loop {
        let message = match recvmsg::<()>(
            socket,
            &mut parts,
            Some(&mut control),
            flags | MsgFlags::MSG_CMSG_CLOEXEC,
        ) {
            Err(Errno::EINTR) => continue,
            result => result?,
        };
        let fds = message
            .cmsgs()
            .into_iter()
            .flatten()
            .flat_map(|part| match part {
                ControlMessageOwned::ScmRights(fds) => fds,
                _ => Vec::new(),
            });
        // SAFETY: the kernel has just installed these descriptors for us.
        return Ok((
            message.bytes,
            fds.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).last(),
        ));
    }
}
