//! The broker's thread.
//!
//! It never blocks on a client. A client that has memory open stays connected. Any other is *idle*:
//! it is dropped after its reply, or after a while if it says nothing, or sooner if there are too
//! many idle ones.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use device_rocm::fork::ParentOnlyFd;
use hsa_backend::thread;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self as net, ControlMessage, MsgFlags, SockFlag};

use super::importer::{ConnectedImporter, ImporterList, Next};
use super::socket;
use super::wire::{Open, Reply};
use crate::memory::heap::{Loan, TEARDOWN_TIME};

const MAX_IDLE_CLIENTS: usize = 32;
const IDLE_TIME: Duration = Duration::from_secs(2);
/// How often the thread wakes while it has a deadline to keep.
const TICK_MS: u16 = 50;
/// The pause after a failure that would otherwise come again at once.
const BACK_OFF: Duration = Duration::from_millis(20);

/// A reply, with what goes along with it.
pub struct Answer {
    pub reply: Reply,
    pub descriptor: Option<Arc<dyn AsFd>>,
    /// It lasts until the importer closes the memory, or ends.
    pub loan: Option<Loan>,
}

impl Answer {
    pub fn bare(reply: Reply) -> Self {
        Self {
            reply,
            descriptor: None,
            loan: None,
        }
    }
}

struct ServedClient {
    importer: Arc<ConnectedImporter>,
    /// Since when it has had no memory open.
    idle_since: Option<Instant>,
}

pub struct Server<F> {
    listeners: Vec<ParentOnlyFd>,
    list: &'static ImporterList,
    answer: F,
    /// The oldest first.
    clients: Vec<ServedClient>,
    /// The loans of importers that have ended, with the time at which their GPU work has ended
    /// too.
    expiring: VecDeque<(Instant, Vec<Loan>)>,
    /// It is closed when the process has run out of descriptors, to accept an importer and tell it
    /// so.
    spare_descriptor: Option<OwnedFd>,
}

impl<F: Fn(&ConnectedImporter, &Open) -> Answer> Server<F> {
    pub fn new(listeners: Vec<ParentOnlyFd>, list: &'static ImporterList, answer: F) -> Self {
        let spare_descriptor = socket::open().ok();
        Self {
            listeners,
            list,
            answer,
            clients: Vec::new(),
            expiring: VecDeque::new(),
            spare_descriptor,
        }
    }

    pub fn run(mut self) {
        loop {
            if thread::survive(|| self.serve_ready_sockets()).is_none() {
                std::thread::sleep(BACK_OFF);
            }
        }
    }

    fn serve_ready_sockets(&mut self) {
        let ready = self.wait();
        let (ready_listeners, ready_clients) = ready.split_at(self.listeners.len());
        // The last comes first, because serving a client may remove it from the list.
        for index in (0..ready_clients.len())
            .rev()
            .filter(|&index| ready_clients[index])
        {
            self.serve(index);
        }
        for index in (0..ready_listeners.len()).filter(|&index| ready_listeners[index]) {
            self.accept(index);
        }
        self.drop_idle_clients();
        while self
            .expiring
            .pop_front_if(|(end, _)| *end <= Instant::now())
            .is_some()
        {}
        if self.spare_descriptor.is_none() {
            self.spare_descriptor = socket::open().ok();
        }
    }

    /// Returns whether each listener, and then each client, has something to read.
    fn wait(&self) -> Vec<bool> {
        let listeners = self.listeners.iter().map(AsFd::as_fd);
        let clients = self.clients.iter().map(|client| client.importer.as_fd());
        let mut watched: Vec<_> = listeners
            .chain(clients)
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let has_deadline = !self.expiring.is_empty()
            || self
                .clients
                .iter()
                .any(|client| client.idle_since.is_some());
        match poll(
            &mut watched,
            if has_deadline {
                TICK_MS.into()
            } else {
                PollTimeout::NONE
            },
        ) {
            Ok(_) | Err(Errno::EINTR) => watched.iter().map(|fd| fd.any() != Some(false)).collect(),
            // poll refuses more sockets than RLIMIT_NOFILE, which may have been lowered. No socket
            // blocks, so all can be tried.
            Err(_) => {
                std::thread::sleep(BACK_OFF);
                vec![true; watched.len()]
            }
        }
    }

    fn accept(&mut self, listener: usize) {
        match net::accept4(
            &self.listeners[listener],
            SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK,
        ) {
            Ok(socket) => {
                let importer = Arc::new(ConnectedImporter::new(socket));
                self.list.add(importer.clone());
                self.clients.push(ServedClient {
                    importer,
                    idle_since: Some(Instant::now()),
                });
                self.serve(self.clients.len() - 1);
            }
            Err(Errno::EAGAIN) => {}
            Err(Errno::EMFILE | Errno::ENFILE) if self.spare_descriptor.take().is_some() => {
                self.accept(listener)
            }
            // The connection stays queued, so poll would return at once. Dropping an idle client
            // may make room.
            Err(_) => {
                std::thread::sleep(BACK_OFF);
                if let Some(oldest) = self
                    .clients
                    .iter()
                    .position(|client| client.idle_since.is_some())
                {
                    self.serve_or_remove(oldest);
                }
            }
        }
    }

    fn serve(&mut self, index: usize) {
        let importer = self.clients[index].importer.clone();
        let stays = match importer.read_closes() {
            Next::Nothing => true,
            Next::Open(open) => {
                importer.discard_message();
                self.reply(&importer, &open);
                importer.has_loans()
            }
            Next::End => false,
        };
        if !stays {
            return self.remove(index);
        }
        let idle_since = &mut self.clients[index].idle_since;
        *idle_since = if importer.has_loans() {
            None
        } else {
            idle_since.or_else(|| Some(Instant::now()))
        };
    }

    /// Gives an idle client a last chance to ask.
    fn serve_or_remove(&mut self, index: usize) {
        match self.clients[index].importer.read_closes() {
            Next::Open(_) => self.serve(index),
            Next::Nothing | Next::End => self.remove(index),
        }
    }

    fn reply(&self, importer: &ConnectedImporter, open: &Open) {
        let answer = thread::survive(|| (self.answer)(importer, open));
        let Answer {
            reply,
            descriptor,
            loan,
        } = answer.unwrap_or_else(|| Answer::bare(Reply::Panicked));
        let is_lent = loan.is_some();
        // The loan is noted before the reply is sent, because another thread may read the close
        // that follows.
        if let Some(loan) = loan {
            importer.add_loan(open.secret, loan);
        }
        let fds: Vec<_> = descriptor
            .iter()
            .map(|descriptor| descriptor.as_fd().as_raw_fd())
            .collect();
        let rights = [ControlMessage::ScmRights(&fds)];
        let send = |reply: Reply, rights| {
            let socket = importer.as_fd().as_raw_fd();
            net::sendmsg::<()>(
                socket,
                &[IoSlice::new(&reply.encode())],
                rights,
                MsgFlags::MSG_NOSIGNAL,
                None,
            )
        };
        if let Err(errno) = send(reply, &rights[..fds.len()]) {
            if is_lent {
                importer.end_loan(open.secret);
            }
            // The kernel may have refused only the descriptor, and then the importer still waits.
            send(Reply::Failed(errno as i32), &[]).ok();
        }
    }

    fn remove(&mut self, index: usize) {
        let importer = self.clients.remove(index).importer;
        self.list.remove(&importer);
        let loans = importer.take_loans();
        if !loans.is_empty() {
            self.expiring
                .push_back((Instant::now() + TEARDOWN_TIME, loans));
        }
    }

    fn drop_idle_clients(&mut self) {
        let mut newer = 0;
        for index in (0..self.clients.len()).rev() {
            let Some(since) = self.clients[index].idle_since else {
                continue;
            };
            if newer >= MAX_IDLE_CLIENTS || since.elapsed() >= IDLE_TIME {
                self.serve_or_remove(index);
            }
            newer += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::socket::Backlog;

    use super::*;
    use crate::ipc::wire::{Object, REPLY_SIZE, Request, Secret};

    #[test]
    fn a_panic_fails_its_request_and_the_next_is_served() {
        const FATAL: Secret = [1; 16];
        let address = socket::abstract_address(&crate::ipc::wire::random().unwrap()).unwrap();
        let listener = socket::open().unwrap();
        net::bind(listener.as_raw_fd(), &address).unwrap();
        net::listen(&listener, Backlog::MAXCONN).unwrap();
        let answer = |_: &ConnectedImporter, open: &Open| {
            assert_ne!(open.secret, FATAL);
            Answer::bare(Reply::Unknown)
        };
        let server = Server::new(
            vec![ParentOnlyFd::new(listener)],
            Box::leak(Box::default()),
            answer,
        );
        std::thread::spawn(move || server.run());

        let ask = |secret| {
            let client = socket::connect(&address).unwrap();
            let request = Request::Open(Open {
                object: Object::Memory,
                secret,
                wants_descriptor: true,
            });
            net::send(client.as_raw_fd(), &request.encode(), MsgFlags::empty()).unwrap();
            poll(
                &mut [PollFd::new(client.as_fd(), PollFlags::POLLIN)],
                30_000u16,
            )
            .unwrap();
            let mut bytes = [0; REPLY_SIZE];
            let length = net::recv(client.as_raw_fd(), &mut bytes, MsgFlags::empty()).unwrap();
            Reply::decode(&bytes[..length]).unwrap()
        };
        for _ in 0..2 {
            assert_eq!(ask(FATAL), Reply::Panicked);
            assert_eq!(ask([2; 16]), Reply::Unknown);
        }
    }
}
