//! Asking an exporter's broker for a descriptor.

use std::cell::Cell;
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use device_rocm::fork::ParentOnlyFd;
use hsa_backend::Stall;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self as net, ControlMessageOwned, MsgFlags, Shutdown, sockopt};

use super::connection::{self, Connection, Hold};
use super::socket;
use super::wire::{IpcHandle, Object, Open, REPLY_SIZE, Reply, Request};
use crate::error::{Error, Result, ensure, error, os_error};
use crate::runtime::Runtime;

/// How long an exporter may be stopped while the importer runs. A job's processes are stopped and resumed
/// one by one, and a debugger's step is no stop at all. An exporter that is seen to run has no limit.
const LONGEST_STOP: Duration = Duration::from_secs(4);
/// A sleep that lasts this much longer than it should shows that this process was stopped itself.
const OVERSLEEP: Duration = Duration::from_millis(250);
const RECONNECT_PAUSE: Duration = Duration::from_millis(2);

/// Where an exported object lies in a descriptor.
pub struct Grant {
    pub descriptor: Option<OwnedFd>,
    pub block: u64,
    pub offset: u64,
    pub size: u64,
    pub flags: u32,
    /// For memory only.
    pub hold: Option<Hold>,
}

/// Waits for the exporter's answer, so the caller must hold no lock.
pub fn request(runtime: &Runtime, handle: &IpcHandle, wants_descriptor: bool) -> Result<Grant> {
    let mut call = Call { runtime, handle, wants_descriptor, connection: None, is_sent: false };
    let mut grant = None;
    let mut last_look = Instant::now();
    let mut stopped_for = Duration::ZERO;
    // Each counts as progress, so that COXA_WAIT_TIMEOUT too starts again after it.
    let own_stops = Cell::new(0);
    let stall = || Stall {
        what: format!("the answer of the exporter, process {}, which may be frozen", handle.pid),
        progress: own_stops.get(),
    };
    let waited = runtime.system.wait_outside(&stall, |slice| {
        grant = call.advance(slice)?;
        if grant.is_some() {
            return Ok(true);
        }
        let slept = std::mem::replace(&mut last_look, Instant::now()).elapsed();
        let state = call.exporter_state();
        if slept > slice + OVERSLEEP {
            own_stops.set(own_stops.get() + 1);
            stopped_for = Duration::ZERO;
        } else if state == ExporterState::Running {
            stopped_for = Duration::ZERO;
        } else {
            stopped_for += slept;
        }
        let why = match state {
            ExporterState::Stopped => "is stopped, so it cannot answer",
            _ => "does not answer; it may be stopped or frozen",
        };
        ensure!(stopped_for < LONGEST_STOP, InvalidHandle, "the exporter, process {}, {why}", handle.pid);
        Ok(false)
    });
    waited.inspect_err(|_| call.give_up())?;
    Ok(grant.expect("the wait ends only with a grant"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ExporterState {
    Running,
    Stopped,
    /// It is in a PID namespace that this process cannot see into, for example.
    Unknown,
}

/// One request, from connecting to the reply.
struct Call<'a> {
    runtime: &'a Runtime,
    handle: &'a IpcHandle,
    wants_descriptor: bool,
    connection: Option<Arc<Connection>>,
    is_sent: bool,
}

impl Call<'_> {
    /// Goes as far as it can, and sleeps for at most `slice`.
    fn advance(&mut self, slice: Duration) -> Result<Option<Grant>> {
        if self.connection.is_none() {
            self.connection = self.connect()?;
        }
        let Some(socket) = self.socket() else { return self.start_again() };
        if !self.is_sent {
            let IpcHandle { object, secret, .. } = *self.handle;
            let open = Open { object, secret, wants_descriptor: self.wants_descriptor };
            match connection::send(&socket, Request::Open(open)) {
                Ok(()) => self.is_sent = true,
                Err(Errno::EAGAIN) => {}
                Err(Errno::EPIPE | Errno::ECONNRESET) => return self.start_again(),
                Err(errno) => return Err(os_error("sending to the exporter", errno)),
            }
        }
        let event = if self.is_sent { PollFlags::POLLIN } else { PollFlags::POLLOUT };
        let timeout = PollTimeout::try_from(slice).unwrap_or(PollTimeout::MAX);
        poll(&mut [PollFd::new(socket.as_fd(), event)], timeout).ok();
        if self.is_sent { self.receive(&socket) } else { Ok(None) }
    }

    /// A broker drops its oldest clients when it is flooded, and a full backlog refuses new ones.
    fn start_again(&mut self) -> Result<Option<Grant>> {
        if let Some(connection) = self.connection.take() {
            connection.check_alive();
        }
        self.is_sent = false;
        std::thread::sleep(RECONNECT_PAUSE);
        Ok(None)
    }

    fn socket(&self) -> Option<Arc<ParentOnlyFd>> {
        self.connection.as_ref()?.socket()
    }

    /// `None` if the broker is there but too busy.
    fn connect(&self) -> Result<Option<Arc<Connection>>> {
        let connections = &self.runtime.ipc.connections;
        if let Some(connection) = connections.take(&self.handle.broker) {
            return Ok(Some(connection));
        }
        let directory = &self.runtime.machine.settings.ipc_directory;
        let broker = &self.handle.broker;
        let mut connected = socket::abstract_address(broker).and_then(|address| socket::connect(&address));
        if matches!(connected, Err(Errno::ECONNREFUSED)) {
            connected = socket::with_file_address(&socket::file(directory, broker), socket::connect);
        }
        match connected {
            // Anyone can listen under a name that has become free, and must not pass for the exporter.
            Ok(socket) if !self.handle.any_user && !socket::peer_is_this_user(&socket) => {
                Err(denied(self.handle))
            }
            Ok(socket) => Ok(Some(connections.add(*broker, socket))),
            Err(Errno::EAGAIN) => Ok(None),
            Err(Errno::ECONNREFUSED | Errno::ENOENT | Errno::ENOTDIR) => Err(gone(directory, self.handle)),
            Err(errno) => Err(os_error("connecting to the exporter", errno)),
        }
    }

    fn receive(&mut self, socket: &ParentOnlyFd) -> Result<Option<Grant>> {
        let mut bytes = [0; REPLY_SIZE + 1];
        let (length, descriptor) = match receive_with_descriptor(socket, &mut bytes) {
            Err(Errno::EAGAIN) => return Ok(None),
            Ok((0, _)) | Err(Errno::ECONNRESET) => return self.start_again(),
            Ok(received) => received,
            Err(errno) => return Err(os_error("receiving from the exporter", errno)),
        };
        let Some(connection) = self.connection.take() else { return Ok(None) };
        connection.put_back();
        let pid = self.handle.pid;
        let reply = Reply::decode(&bytes[..length])
            .map_err(|why| error!(InvalidHandle, "the exporter's answer is bad: {why}"))?;
        match reply {
            Reply::Granted { block, offset, size, flags } => {
                // The hold comes first, so that the exporter hears of any failure from here on.
                let is_memory = self.handle.object != Object::Event;
                let hold = is_memory.then(|| Hold { connection, secret: self.handle.secret });
                let descriptor = descriptor.map_err(|errno| os_error("receiving a descriptor", errno))?;
                Ok(Some(Grant { descriptor, block, offset, size, flags, hold }))
            }
            Reply::Unknown => Err(error!(
                InvalidHandle,
                "the exporter, process {pid}, has freed or destroyed what the handle is for"
            )),
            Reply::Denied => Err(denied(self.handle)),
            Reply::Failed(errno) => {
                Err(os_error("the exporter's dma-buf export", std::io::Error::from_raw_os_error(errno)))
            }
            Reply::Panicked => Err(error!(
                Unknown,
                "Coxa has a bug, which the exporter, process {pid}, has described; please report it"
            )),
        }
    }

    /// Makes sure that a late reply lends nothing. The connection may have to stay for other opens.
    fn give_up(&mut self) {
        if self.is_sent
            && let Some(socket) = self.socket()
        {
            net::shutdown(socket.as_fd().as_raw_fd(), Shutdown::Read).ok();
            // A grant that came just before is closed as it is dropped.
            self.receive(&socket).ok();
        } else if let Some(connection) = self.connection.take() {
            connection.put_back();
        }
    }

    fn exporter_state(&self) -> ExporterState {
        let peer = self.socket().and_then(|socket| net::getsockopt(&*socket, sockopt::PeerCredentials).ok());
        let status =
            peer.and_then(|peer| std::fs::read_to_string(format!("/proc/{}/status", peer.pid())).ok());
        let state =
            status.as_ref().and_then(|status| status.lines().find_map(|line| line.strip_prefix("State:")));
        match state.and_then(|state| state.trim_start().chars().next()) {
            Some('R' | 'S' | 'D') => ExporterState::Running,
            Some('T' | 't') => ExporterState::Stopped,
            _ => ExporterState::Unknown,
        }
    }
}

fn denied(handle: &IpcHandle) -> Error {
    error!(
        InvalidHandle,
        "the exporter, process {}, runs as another user; COXA_IPC_ANY_USER=1 in it allows that", handle.pid
    )
}

fn gone(directory: &Path, handle: &IpcHandle) -> Error {
    socket::sweep(directory);
    let (pid, directory) = (handle.pid, directory.display());
    error!(
        InvalidHandle,
        "the exporter, process {pid}, has exited, or is in a container that does not share COXA_IPC_DIR ({directory})"
    )
}

/// Returns the message's length, and its descriptor or why this process could not take that.
fn receive_with_descriptor(
    socket: &ParentOnlyFd,
    bytes: &mut [u8],
) -> nix::Result<(usize, nix::Result<Option<OwnedFd>>)> {
    // There is room for SCM_MAX_FD descriptors, so that none arrives unseen and stays open.
    let mut control = nix::cmsg_space!([i32; 253]);
    let mut parts = [IoSliceMut::new(bytes)];
    let fd = socket.as_fd().as_raw_fd();
    let message = net::recvmsg::<()>(fd, &mut parts, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let Ok(controls) = message.cmsgs() else { return Ok((message.bytes, Err(Errno::EMFILE))) };
    let mut descriptor = None;
    for control in controls {
        if let ControlMessageOwned::ScmRights(fds) = control {
            for fd in fds {
                // SAFETY: the kernel has just made this descriptor for us.
                descriptor = Some(unsafe { OwnedFd::from_raw_fd(fd) });
            }
        }
    }
    Ok((message.bytes, Ok(descriptor)))
}
