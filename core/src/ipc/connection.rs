//! The importer's end of a connection to a broker.
//!
//! It stays open while any memory that was granted over it is open, because the broker takes a
//! hang-up to mean that the importer has died. A thread that has a request *takes* the connection
//! until the reply has come. Other threads make new connections meanwhile, so none waits for a
//! lock.

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

use device_rocm::fork::ParentOnlyFd;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self as net, MsgFlags};
use parking_lot::Mutex;

use super::wire::{BrokerId, Request, Secret};
use crate::sweep::sweep_if_full;

pub struct Connection {
    /// Whether a thread is waiting for a reply on it. It stays set for good if that thread gives
    /// up.
    is_taken: AtomicBool,
    state: Mutex<State>,
}

struct State {
    /// `None` once the broker is known to have hung up.
    socket: Option<Arc<ParentOnlyFd>>,
    /// Closes that the socket had no room for.
    unsent: VecDeque<Secret>,
    /// Whether a thread is waiting for that room.
    has_sender: bool,
}

impl Connection {
    pub fn socket(&self) -> Option<Arc<ParentOnlyFd>> {
        self.state.lock().socket.clone()
    }

    /// Lets another thread take it.
    pub fn put_back(&self) {
        self.is_taken.store(false, Release);
    }

    /// Returns whether the broker is still there. If not, it closes the socket, since memory may
    /// stay open long after its exporter has ended.
    pub fn check_alive(&self) -> bool {
        let mut state = self.state.lock();
        state.socket.take_if(|socket| {
            let mut watched = [PollFd::new(socket.as_fd(), PollFlags::empty())];
            poll(&mut watched, PollTimeout::ZERO).is_ok()
                && watched[0]
                    .revents()
                    .is_some_and(|events| events.contains(PollFlags::POLLHUP))
        });
        state.socket.is_some()
    }

    /// Tells the broker of a close. It never blocks, even if the exporter is stopped.
    fn close(self: &Arc<Self>, secret: Secret) {
        let mut state = self.state.lock();
        state.unsent.push_back(secret);
        if !state.send_closes() && !state.has_sender {
            let connection = self.clone();
            // If no thread can be started, the rest is sent with the next close, or implied by the
            // hang-up.
            state.has_sender =
                hsa_backend::thread::spawn("coxa-close", move || connection.send_backlog()).is_ok();
        }
    }

    fn send_backlog(&self) {
        let mut state = self.state.lock();
        while !state.send_closes()
            && let Some(socket) = state.socket.clone()
        {
            drop(state);
            poll(
                &mut [PollFd::new(socket.as_fd(), PollFlags::POLLOUT)],
                PollTimeout::NONE,
            )
            .ok();
            state = self.state.lock();
        }
        state.has_sender = false;
    }
}

impl State {
    /// Returns false if some closes must wait for room.
    fn send_closes(&mut self) -> bool {
        while let Some(socket) = &self.socket
            && let Some(&secret) = self.unsent.front()
        {
            match send(socket, Request::Close(secret)) {
                Ok(()) => drop(self.unsent.pop_front()),
                Err(Errno::EPIPE | Errno::ECONNRESET) => self.socket = None,
                Err(_) => return false,
            }
        }
        self.unsent.clear();
        true
    }
}

pub fn send(socket: &ParentOnlyFd, request: Request) -> nix::Result<()> {
    net::send(
        socket.as_fd().as_raw_fd(),
        &request.encode(),
        MsgFlags::MSG_NOSIGNAL,
    )
    .map(drop)
}

/// The importer's side of a loan. Dropping it tells the exporter, which may then reuse the bytes.
pub struct Borrow {
    pub connection: Arc<Connection>,
    pub secret: Secret,
}

impl Drop for Borrow {
    fn drop(&mut self) {
        self.connection.close(self.secret);
    }
}

/// The connections to each broker. There are at most as many as threads have had requests for it at
/// once.
#[derive(Default)]
pub struct Connections(Mutex<HashMap<BrokerId, Vec<Weak<Connection>>>>);

impl Connections {
    /// Takes a connection that no other thread has taken.
    pub fn take(&self, broker: &BrokerId) -> Option<Arc<Connection>> {
        let known = self.0.lock();
        let mut connections = known.get(broker)?.iter().filter_map(Weak::upgrade);
        connections.find(|connection| !connection.is_taken.swap(true, Acquire))
    }

    /// Adds a new connection, which the caller has taken.
    pub fn add(&self, broker: BrokerId, socket: OwnedFd) -> Arc<Connection> {
        let socket = Some(Arc::new(ParentOnlyFd::new(socket)));
        let state = Mutex::new(State {
            socket,
            unsent: VecDeque::new(),
            has_sender: false,
        });
        let connection = Arc::new(Connection {
            is_taken: AtomicBool::new(true),
            state,
        });
        let mut known = self.0.lock();
        sweep_if_full(&mut known, |connections| {
            connections.retain(|other| other.upgrade().is_some_and(|other| other.check_alive()));
            !connections.is_empty()
        });
        let connections = known.entry(broker).or_default();
        connections.retain(|other| other.strong_count() > 0);
        connections.push(Arc::downgrade(&connection));
        connection
    }
}
