//! A process's connection to the hub.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, PoisonError};

use gpu_sim_machine::{Machine, Options};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, socketpair};
use serde::de::DeserializeOwned;

use crate::address::FIRST_PRIVATE_FD;
use crate::protocol::{Request, Welcome};
use crate::{Address, Board, Result, wire};

/// A connection, which any thread may use. The hub frees what the process holds when it closes.
pub struct Link {
    /// The machine.
    pub machine: Machine,
    /// The settings of this run.
    pub options: Options,
    /// The hub's number for this link.
    pub id: u64,
    /// The machine's counters.
    pub board: &'static Board,
    socket: OwnedFd,
    memory: OwnedFd,
    /// Locked from a request to its answer.
    buffer: Mutex<Vec<u8>>,
}

impl Link {
    /// Joins the machine at `address`.
    pub fn connect(address: Address) -> Result<Self> {
        let door = address.door()?;
        let (socket, theirs) = socketpair(
            AddressFamily::Unix,
            SockType::SeqPacket,
            None,
            SockFlag::SOCK_CLOEXEC,
        )?;
        wire::send(
            door,
            &address.secret.to_le_bytes(),
            Some(theirs.as_raw_fd()),
        )?;
        drop(theirs);
        let socket = set_aside(socket);
        let mut buffer = vec![0; wire::MAX_MESSAGE];
        let (length, memory) = wire::receive(socket.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
        let Welcome {
            machine,
            options,
            link,
        } = postcard::from_bytes(&buffer[..length]).map_err(|_| Errno::ENODEV)?;
        let memory = set_aside(memory.ok_or(Errno::EMFILE)?);
        let board = Board::map(memory.as_fd())?;
        Ok(Self {
            machine,
            options,
            id: link,
            board,
            socket,
            memory,
            buffer: Mutex::new(buffer),
        })
    }

    /// The file that holds every buffer.
    pub fn memory(&self) -> BorrowedFd<'_> {
        self.memory.as_fd()
    }

    /// The descriptors that a forked child must close, lest it keep its parent's buffers alive.
    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.socket.as_raw_fd(), self.memory.as_raw_fd()]
    }

    /// Sends a request that has no answer. If the hub is gone, there is nothing left to tell it.
    pub fn post(&self, request: &Request) {
        let _ = wire::send(self.socket.as_raw_fd(), &wire::encode(request), None);
    }

    /// Sends a request and waits for its answer.
    pub fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.exchange(request, None).map(|(answer, _)| answer)
    }

    /// Sends a request whose answer is a descriptor, which comes with close-on-exec set.
    pub fn open(&self, request: &Request) -> Result<OwnedFd> {
        self.exchange::<()>(request, None)?.1.ok_or(Errno::EMFILE)
    }

    /// Sends a request with a descriptor, and returns the answer with its own.
    pub fn exchange<T: DeserializeOwned>(
        &self,
        request: &Request,
        fd: Option<RawFd>,
    ) -> Result<(T, Option<OwnedFd>)> {
        let mut buffer = self.buffer.lock().unwrap_or_else(PoisonError::into_inner);
        let socket = self.socket.as_raw_fd();
        wire::send(socket, &wire::encode(request), fd).map_err(|errno| {
            if errno == Errno::EPIPE {
                Errno::ENODEV
            } else {
                errno
            }
        })?;
        let (length, fd) = wire::receive(socket, &mut buffer, MsgFlags::empty())?;
        let (errno, rest) =
            postcard::take_from_bytes::<i32>(&buffer[..length]).map_err(|_| Errno::ENODEV)?;
        if errno != 0 {
            return Err(Errno::from_raw(errno));
        }
        Ok((postcard::from_bytes(rest).map_err(|_| Errno::EPROTO)?, fd))
    }

    /// Whether the hub has ended, and the machine with it.
    pub fn is_closed(&self) -> bool {
        let mut entry = libc::pollfd {
            fd: self.socket.as_raw_fd(),
            events: 0,
            revents: 0,
        };
        // SAFETY: one entry is passed.
        unsafe { libc::poll(&mut entry, 1, 0) > 0 }
    }
}

/// Moves a descriptor out of the range that the program will use, if its limit allows.
fn set_aside(fd: OwnedFd) -> OwnedFd {
    // SAFETY: the duplicate is new, and ours.
    fcntl(&fd, FcntlArg::F_DUPFD_CLOEXEC(FIRST_PRIVATE_FD + 8))
        .map_or(fd, |high| unsafe { OwnedFd::from_raw_fd(high) })
}
