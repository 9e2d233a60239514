//! Asking an exporter's broker for a descriptor.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{self as net, ControlMessageOwned, MsgFlags, sockopt};

use super::socket;
use super::wire::{IpcHandle, REPLY_SIZE, Reply, Request};
use crate::error::{Error, Result, ensure, error, os_error};

/// A broker answers in microseconds unless its process is frozen, or the machine is swamped.
const PATIENCE: Duration = Duration::from_secs(4);
const LOOK_INTERVAL_MS: u16 = 100;
/// An exporter is called stopped after this many looks in a row, so that a debugger's step is not.
const LOOKS_WHILE_STOPPED: u32 = 3;

/// Where an exported object lies in a descriptor.
pub struct Grant {
    pub descriptor: Option<OwnedFd>,
    pub block: u64,
    pub offset: u64,
    pub size: u64,
    pub flags: u32,
}

pub fn request(directory: &Path, handle: &IpcHandle, wants_descriptor: bool) -> Result<Grant> {
    let request = Request { object: handle.object, secret: handle.secret, wants_descriptor };
    let (deadline, pid) = (Instant::now() + PATIENCE, handle.pid);
    let (reply, descriptor) = loop {
        ensure!(
            Instant::now() < deadline,
            InvalidHandle,
            "the exporter, process {pid}, does not answer; it may be stopped or frozen"
        );
        // A broker drops its oldest clients when it is flooded, and a full backlog refuses new ones.
        if let Some(connection) = connect(directory, handle)? {
            // Anyone can listen under a name that has become free, and must not pass for the exporter.
            if !handle.any_user && !socket::peer_is_this_user(&connection) {
                break (Reply::Denied, None);
            }
            if let Some(answer) = exchange(&connection, &request, pid, deadline)? {
                break answer;
            }
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    match reply {
        Reply::Granted { block, offset, size, flags } => Ok(Grant { descriptor, block, offset, size, flags }),
        Reply::Unknown => Err(error!(
            InvalidHandle,
            "the exporter, process {pid}, has freed or destroyed what the handle is for"
        )),
        Reply::Denied => Err(error!(
            InvalidHandle,
            "the exporter, process {pid}, runs as another user; COXA_IPC_ANY_USER=1 in it allows that"
        )),
        Reply::Failed(errno) => {
            Err(os_error("the exporter's dma-buf export", std::io::Error::from_raw_os_error(errno)))
        }
    }
}

/// `None` if the broker is there but too busy.
fn connect(directory: &Path, handle: &IpcHandle) -> Result<Option<OwnedFd>> {
    let by_file = || socket::with_file_address(&socket::file(directory, &handle.broker), socket::connect);
    match socket::abstract_address(&handle.broker).and_then(|address| socket::connect(&address)).or_else(
        |errno| match errno {
            Errno::ECONNREFUSED => by_file(),
            other => Err(other),
        },
    ) {
        Ok(connection) => Ok(Some(connection)),
        Err(Errno::EAGAIN) => Ok(None),
        Err(Errno::ECONNREFUSED | Errno::ENOENT | Errno::ENOTDIR) => Err(gone(directory, handle)),
        Err(errno) => Err(os_error("connecting to the exporter", errno)),
    }
}

fn gone(directory: &Path, handle: &IpcHandle) -> Error {
    socket::sweep(directory);
    let (pid, directory) = (handle.pid, directory.display());
    error!(
        InvalidHandle,
        "the exporter, process {pid}, has exited, or is in a container that does not share COXA_IPC_DIR ({directory})"
    )
}

/// `None` if the broker hung up.
fn exchange(
    connection: &OwnedFd,
    request: &Request,
    pid: u32,
    deadline: Instant,
) -> Result<Option<(Reply, Option<OwnedFd>)>> {
    let fd = connection.as_raw_fd();
    if net::sendmsg::<()>(fd, &[IoSlice::new(&request.encode())], &[], MsgFlags::MSG_NOSIGNAL, None).is_err()
    {
        return Ok(None);
    }
    let mut looks_while_stopped = 0;
    while !poll(&mut [PollFd::new(connection.as_fd(), PollFlags::POLLIN)], LOOK_INTERVAL_MS)
        .is_ok_and(|ready| ready > 0)
    {
        looks_while_stopped = if is_stopped(connection) { looks_while_stopped + 1 } else { 0 };
        ensure!(
            looks_while_stopped < LOOKS_WHILE_STOPPED,
            InvalidHandle,
            "the exporter, process {pid}, is stopped, so it cannot answer"
        );
        if Instant::now() >= deadline {
            return Ok(None);
        }
    }
    let mut bytes = [0; REPLY_SIZE + 1];
    // Room for as many descriptors as a message can carry, so that none arrives unseen and stays open.
    let mut control = nix::cmsg_space!([i32; 253]);
    let mut parts = [IoSliceMut::new(&mut bytes)];
    let Ok(message) = net::recvmsg::<()>(fd, &mut parts, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)
    else {
        return Ok(None);
    };
    let controls = message.cmsgs().map_err(|_| os_error("receiving a descriptor", Errno::EMFILE))?;
    let rights =
        controls.filter_map(
            |control| if let ControlMessageOwned::ScmRights(fds) = control { Some(fds) } else { None },
        );
    // SAFETY: the kernel has just made these descriptors for us.
    let mut descriptors: Vec<_> = rights.flatten().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
    let length = message.bytes;
    if length == 0 {
        return Ok(None);
    }
    let reply = Reply::decode(&bytes[..length])
        .map_err(|why| error!(InvalidHandle, "the exporter's answer is bad: {why}"))?;
    Ok(Some((reply, descriptors.pop())))
}

/// False too if the peer is in a PID namespace that we cannot see into.
fn is_stopped(connection: &OwnedFd) -> bool {
    let peer = net::getsockopt(connection, sockopt::PeerCredentials).map_or(0, |peer| peer.pid());
    let status = std::fs::read_to_string(format!("/proc/{peer}/status")).unwrap_or_default();
    status.lines().any(|line| line.starts_with("State:") && line.contains("stop"))
}
