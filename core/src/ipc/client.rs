//! Asking an exporter's broker for a descriptor.

use std::cell::Cell;
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use device_rocm::fork::ParentOnlyFd;
use hsa_backend::{Stall, System};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self as net, ControlMessageOwned, MsgFlags, Shutdown, sockopt};

use super::connection::{self, Borrow, Connection, Connections};
use super::socket;
use super::wire::{IpcHandle, Object, Open, REPLY_SIZE, Reply, Request};
use crate::error::{Error, Result, ensure, error};
use crate::settings::Settings;

/// How long an exporter may stay stopped while the importer runs. It is not zero, because a batch
/// system stops and resumes a job's processes one by one. An exporter that is seen to run may take
/// any time.
const LONGEST_STOP: Duration = Duration::from_secs(4);
/// A sleep that lasts this much longer than it should shows that this process was stopped itself.
const OVERSLEEP: Duration = Duration::from_millis(250);
const RECONNECT_PAUSE: Duration = Duration::from_millis(2);
/// The most descriptors in one message, from Linux's `include/net/scm.h`.
const SCM_MAX_FD: usize = 253;

/// The exporter's answer: where the object lies in a descriptor. The fields are those of
/// [`Reply::Granted`].
pub struct Grant {
    pub descriptor: Option<OwnedFd>,
    pub buffer_serial: u64,
    pub offset: u64,
    pub size: u64,
    pub flags: u32,
    /// Only memory has one.
    pub borrow: Option<Borrow>,
}

/// This process as an importer. A request waits for the exporter's answer.
pub struct Client {
    system: &'static System,
    settings: &'static Settings,
    connections: Connections,
}

impl Client {
    pub fn new(system: &'static System, settings: &'static Settings) -> Self {
        Self {
            system,
            settings,
            connections: Connections::default(),
        }
    }

    pub fn request_with_descriptor(&self, handle: &IpcHandle) -> Result<Grant> {
        self.request(
            handle,
            Open {
                object: handle.object,
                secret: handle.secret,
                wants_descriptor: true,
            },
        )
    }

    /// For an event whose board this process has already.
    pub fn request_without_descriptor(&self, handle: &IpcHandle) -> Result<Grant> {
        self.request(
            handle,
            Open {
                object: handle.object,
                secret: handle.secret,
                wants_descriptor: false,
            },
        )
    }

    fn request(&self, handle: &IpcHandle, open: Open) -> Result<Grant> {
        let mut exchange = Exchange {
            client: self,
            handle,
            open,
            connection: None,
            is_sent: false,
            has_given_up: false,
        };
        let mut grant = None;
        let mut last_look = Instant::now();
        let mut exporter_stopped_for = Duration::ZERO;
        // A stop of this process counts as progress, so that COXA_WAIT_TIMEOUT starts again after
        // it.
        let own_stops = Cell::new(0);
        let stall = || Stall {
            what: format!(
                "the answer of the exporter, process {}, which may be frozen",
                handle.pid
            ),
            progress: own_stops.get(),
        };
        let waited = self.system.wait_outside(&stall, |limit| {
            grant = exchange.advance(limit)?;
            if grant.is_some() {
                return Ok(true);
            }
            let slept = std::mem::replace(&mut last_look, Instant::now()).elapsed();
            let state = exchange.exporter_state();
            if slept > limit + OVERSLEEP {
                own_stops.set(own_stops.get() + 1);
                exporter_stopped_for = Duration::ZERO;
            } else if state == ExporterState::Running {
                exporter_stopped_for = Duration::ZERO;
            } else {
                exporter_stopped_for += slept;
            }
            let why = match state {
                ExporterState::Stopped => "is stopped, so it cannot answer",
                _ => "does not answer; it may be stopped or frozen",
            };
            let pid = handle.pid;
            ensure!(
                exporter_stopped_for < LONGEST_STOP,
                UnusableIpcHandle,
                "the exporter, process {pid}, {why}"
            );
            Ok(false)
        });
        waited.inspect_err(|_| exchange.give_up())?;
        Ok(grant.expect("the wait ends only with a grant"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ExporterState {
    Running,
    Stopped,
    /// It is in a PID namespace that this process cannot see into, for example.
    Unknown,
}

/// One request, from connecting to the reply.
struct Exchange<'a> {
    client: &'a Client,
    handle: &'a IpcHandle,
    open: Open,
    connection: Option<Arc<Connection>>,
    is_sent: bool,
    has_given_up: bool,
}

impl Exchange<'_> {
    /// Takes the next steps of connecting, sending and receiving. It sleeps for at most `limit`.
    fn advance(&mut self, limit: Duration) -> Result<Option<Grant>> {
        if self.connection.is_none() {
            self.connection = self.connect()?;
        }
        let Some(socket) = self.socket() else {
            return self.start_again();
        };
        if !self.is_sent {
            match connection::send(&socket, Request::Open(self.open)) {
                Ok(()) => self.is_sent = true,
                Err(Errno::EAGAIN) => {}
                Err(Errno::EPIPE | Errno::ECONNRESET) => return self.start_again(),
                Err(errno) => return Err(Error::os("sending to the exporter", errno)),
            }
        }
        let event = if self.is_sent {
            PollFlags::POLLIN
        } else {
            PollFlags::POLLOUT
        };
        let timeout = PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX);
        poll(&mut [PollFd::new(socket.as_fd(), event)], timeout).ok();
        if self.is_sent {
            self.receive(&socket)
        } else {
            Ok(None)
        }
    }

    /// Has the next try connect anew. A flooded broker drops its oldest clients, and refuses new
    /// ones for a while.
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
        let connections = &self.client.connections;
        if let Some(connection) = connections.take(&self.handle.broker) {
            return Ok(Some(connection));
        }
        let directory = &self.client.settings.ipc_directory;
        let broker = &self.handle.broker;
        let mut connected =
            socket::abstract_address(broker).and_then(|address| socket::connect(&address));
        if matches!(connected, Err(Errno::ECONNREFUSED)) {
            connected =
                socket::with_file_address(&socket::file(directory, broker), socket::connect);
        }
        match connected {
            // Anyone can listen under a name that has become free, and must not pass for the
            // exporter.
            Ok(socket) if !self.handle.any_user && !socket::peer_is_this_user(&socket) => {
                Err(denied(self.handle))
            }
            Ok(socket) => Ok(Some(connections.add(*broker, socket))),
            Err(Errno::EAGAIN) => Ok(None),
            Err(Errno::ECONNREFUSED | Errno::ENOENT | Errno::ENOTDIR) => {
                Err(gone(directory, self.handle))
            }
            Err(errno) => Err(Error::os("connecting to the exporter", errno)),
        }
    }

    fn receive(&mut self, socket: &ParentOnlyFd) -> Result<Option<Grant>> {
        let mut bytes = [0; REPLY_SIZE + 1];
        let (length, descriptor) = match receive_with_descriptor(socket, &mut bytes) {
            Err(Errno::EAGAIN) => return Ok(None),
            Ok((0, _)) | Err(Errno::ECONNRESET) => return self.start_again(),
            Ok(received) => received,
            Err(errno) => return Err(Error::os("receiving from the exporter", errno)),
        };
        let Some(connection) = self.connection.take() else {
            return Ok(None);
        };
        // A socket that can no longer receive is of no use to another request.
        if !self.has_given_up {
            connection.put_back();
        }
        let pid = self.handle.pid;
        let reply = Reply::decode(&bytes[..length])
            .map_err(|why| error!(UnusableIpcHandle, "the exporter's answer is bad: {why}"))?;
        match reply {
            Reply::Granted {
                buffer_serial,
                offset,
                size,
                flags,
            } => {
                // The borrow is made first. If anything fails from here on, its drop tells the
                // exporter.
                let is_memory = matches!(self.handle.object, Object::Memory | Object::PoolMemory);
                let borrow = is_memory.then(|| Borrow {
                    connection,
                    secret: self.handle.secret,
                });
                let descriptor =
                    descriptor.map_err(|errno| Error::os("receiving a descriptor", errno))?;
                Ok(Some(Grant {
                    descriptor,
                    buffer_serial,
                    offset,
                    size,
                    flags,
                    borrow,
                }))
            }
            Reply::Unknown => Err(error!(
                UnusableIpcHandle,
                "the exporter, process {pid}, has freed or destroyed what the handle is for"
            )),
            Reply::Denied => Err(denied(self.handle)),
            Reply::Failed(errno) => Err(Error::os(
                "the exporter's making or sending of a descriptor",
                std::io::Error::from_raw_os_error(errno),
            )),
            Reply::Panicked => Err(error!(
                Bug,
                "Coxa has a bug, which the exporter, process {pid}, has described; please report it"
            )),
        }
    }

    /// Makes sure that a late reply lends nothing. The socket is not closed, because earlier opens
    /// may need it.
    fn give_up(&mut self) {
        self.has_given_up = true;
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
        let peer = self
            .socket()
            .and_then(|socket| net::getsockopt(&*socket, sockopt::PeerCredentials).ok());
        let status = peer
            .and_then(|peer| std::fs::read_to_string(format!("/proc/{}/status", peer.pid())).ok());
        let state = status
            .as_ref()
            .and_then(|status| status.lines().find_map(|line| line.strip_prefix("State:")));
        match state.and_then(|state| state.trim_start().chars().next()) {
            Some('R' | 'S' | 'D') => ExporterState::Running,
            Some('T' | 't') => ExporterState::Stopped,
            _ => ExporterState::Unknown,
        }
    }
}

fn denied(handle: &IpcHandle) -> Error {
    error!(
        UnusableIpcHandle,
        "the exporter, process {}, runs as another user; COXA_IPC_ANY_USER=1 in it allows that",
        handle.pid
    )
}

fn gone(directory: &Path, handle: &IpcHandle) -> Error {
    socket::remove_if_stale(&socket::file(directory, &handle.broker));
    let (pid, directory) = (handle.pid, directory.display());
    error!(
        UnusableIpcHandle,
        "the exporter, process {pid}, has exited, or is in a container that does not share COXA_IPC_DIR ({directory})"
    )
}

/// Returns the message's length, and its descriptor or why this process could not take that.
fn receive_with_descriptor(
    socket: &ParentOnlyFd,
    bytes: &mut [u8],
) -> nix::Result<(usize, nix::Result<Option<OwnedFd>>)> {
    // There is room for all that a message can carry, so that no descriptor arrives unseen and
    // stays open.
    let mut control = nix::cmsg_space!([i32; SCM_MAX_FD]);
    let mut parts = [IoSliceMut::new(bytes)];
    let fd = socket.as_fd().as_raw_fd();
    let message = net::recvmsg::<()>(
        fd,
        &mut parts,
        Some(&mut control),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )?;
    let Ok(controls) = message.cmsgs() else {
        return Ok((message.bytes, Err(Errno::EMFILE)));
    };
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
