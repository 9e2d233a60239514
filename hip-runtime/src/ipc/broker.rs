//! The thread that hands an exporter's descriptors to the holders of its handles.
//!
//! It never blocks on a client: each gets one request and one reply, and one that says nothing is
//! dropped after a while, or sooner if others need its place.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use device_rocm::fork::ParentOnlyFd;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self as net, Backlog, ControlMessage, MsgFlags, SockFlag, UnixAddr};

use super::wire::{BrokerId, Object, REQUEST_SIZE, Reply, Request};
use super::{Exported, random, socket};
use crate::error::{Result, os_error};
use crate::runtime::Runtime;

const MOST_CLIENTS: usize = 32;
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Broker {
    pub id: BrokerId,
    socket_file: Option<PathBuf>,
}

impl Broker {
    pub fn start(runtime: &'static Runtime) -> Result<Self> {
        let (id, settings) = (random()?, &runtime.machine.settings);
        // First, or it would connect to this broker too.
        socket::sweep(&settings.ipc_directory);
        let by_name = socket::abstract_address(&id)
            .and_then(|address| listen(&address))
            .map_err(|errno| os_error("listening for importers", errno))?;
        let mut listeners = vec![by_name];
        let file = socket::file(&settings.ipc_directory, &id);
        let mut broker = Self { id, socket_file: None };
        match listen_at(&file) {
            Ok(listener) => {
                listeners.push(listener);
                broker.socket_file = Some(file);
            }
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                return Err(os_error("listening for importers", error));
            }
            Err(error) => log::warn!(
                "cannot make a socket in {} ({error}), so other containers cannot open this process's IPC handles; set COXA_IPC_DIR",
                settings.ipc_directory.display()
            ),
        }
        hsa_backend::thread::spawn("coxa-broker", move || serve(runtime, &listeners))
            .inspect_err(|_| broker.remove_socket_file())?;
        Ok(broker)
    }

    pub fn remove_socket_file(&self) {
        self.socket_file.iter().for_each(|file| drop(std::fs::remove_file(file)));
    }
}

fn listen(address: &UnixAddr) -> nix::Result<ParentOnlyFd> {
    let fd = socket::open()?;
    net::bind(fd.as_raw_fd(), address)?;
    net::listen(&fd, Backlog::MAXCONN)?;
    Ok(ParentOnlyFd::new(fd))
}

/// The file gets its name only once it listens, or another exporter's sweep could remove it.
fn listen_at(file: &Path) -> std::io::Result<ParentOnlyFd> {
    let unready = file.with_file_name(format!(".{}", file.file_name().unwrap_or_default().display()));
    let listener = socket::with_file_address(&unready, listen)?;
    // Anyone may connect, to be told why not: the broker checks each client's user itself.
    let named = std::fs::set_permissions(&unready, PermissionsExt::from_mode(0o666))
        .and_then(|()| std::fs::rename(&unready, file));
    named.map(|()| listener).inspect_err(|_| drop(std::fs::remove_file(&unready)))
}

fn serve(runtime: &'static Runtime, listeners: &[ParentOnlyFd]) {
    let mut clients: VecDeque<(OwnedFd, Instant)> = VecDeque::new();
    loop {
        let sockets =
            listeners.iter().map(AsFd::as_fd).chain(clients.iter().map(|(client, _)| client.as_fd()));
        let mut watched: Vec<_> = sockets.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        poll(&mut watched, if clients.is_empty() { PollTimeout::NONE } else { PollTimeout::from(500u16) })
            .ok();
        clients.retain(|(client, since)| !answer(runtime, client) && since.elapsed() < CLIENT_PATIENCE);
        for listener in listeners {
            match net::accept4(listener, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK) {
                Ok(client) => {
                    if !answer(runtime, &client) {
                        clients.push_back((client, Instant::now()));
                    }
                }
                Err(Errno::EAGAIN) => {}
                // Out of descriptors: the connection stays queued, and poll would spin on it.
                Err(_) if clients.pop_front().is_none() => std::thread::sleep(Duration::from_millis(20)),
                Err(_) => {}
            }
        }
        clients.drain(..clients.len().saturating_sub(MOST_CLIENTS));
    }
}

/// Returns false if the client has said nothing yet.
fn answer(runtime: &'static Runtime, client: &OwnedFd) -> bool {
    // One byte more than a request shows that a message is too long. Descriptors in it are discarded.
    let mut bytes = [0; REQUEST_SIZE + 1];
    let length = match net::recv(client.as_raw_fd(), &mut bytes, MsgFlags::empty()) {
        Err(Errno::EAGAIN) => return false,
        received => received.unwrap_or(0),
    };
    let (reply, descriptor) = match Request::decode(&bytes[..length]) {
        Ok(_) if !runtime.machine.settings.ipc_any_user && !socket::peer_is_this_user(client) => {
            (Reply::Denied, None)
        }
        Ok(request) => grant(runtime, &request),
        Err(why) => {
            log::debug!("dropping an IPC client: {why}");
            return true;
        }
    };
    let fds: Vec<_> = descriptor.iter().map(|fd| fd.raw()).collect();
    let rights = [ControlMessage::ScmRights(&fds)];
    net::sendmsg::<()>(
        client.as_raw_fd(),
        &[IoSlice::new(&reply.encode())],
        &rights[..fds.len()],
        MsgFlags::MSG_NOSIGNAL,
        None,
    )
    .ok();
    true
}

enum Descriptor {
    DmaBuf(OwnedFd),
    /// Never duplicated: closing any descriptor of it would drop this process's lock on it.
    Board(std::sync::Arc<super::board::Board>),
}

impl Descriptor {
    fn raw(&self) -> i32 {
        match self {
            Self::DmaBuf(fd) => fd.as_raw_fd(),
            Self::Board(board) => board.as_fd().as_raw_fd(),
        }
    }
}

fn grant(runtime: &'static Runtime, request: &Request) -> (Reply, Option<Descriptor>) {
    let granted = match (runtime.ipc.exported(&request.secret), request.object) {
        (Some(Exported::Memory(allocation)), Object::Memory) => {
            allocation.upgrade().map(|allocation| match super::memory::grant(&allocation) {
                Ok((reply, dmabuf)) => (reply, Some(Descriptor::DmaBuf(dmabuf))),
                Err(error) => (Reply::Failed(error.errno().unwrap_or(libc::EIO)), None),
            })
        }
        (Some(Exported::Event(event)), Object::Event) => event.upgrade().map(|event| {
            let (reply, board) = event.grant();
            (reply, request.wants_descriptor.then_some(Descriptor::Board(board)))
        }),
        _ => None,
    };
    granted.unwrap_or((Reply::Unknown, None))
}
