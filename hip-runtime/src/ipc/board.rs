//! The memfd in which a process keeps its interprocess events, a page for each.
//!
//! It also shows who is alive. Each process that uses a board takes a member number, and a POSIX lock
//! on the byte with that number. The kernel drops the lock when the process ends, does not pass it to
//! children, and shows it in every PID namespace. It also drops it when the process closes *any*
//! descriptor of the file, so a process receives each board only once.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use device_rocm::fork::ParentOnlyFd;
use device_rocm::{Mapping, PAGE};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::wire::BrokerId;
use crate::error::{Result, ensure, os_error};

/// The file is sparse, and large enough that no page is ever used twice.
const SIZE: u64 = 1 << 46;

pub struct Board {
    file: ParentOnlyFd,
    /// This process's number on the board; never 0.
    pub member: u32,
    next_page: AtomicU64,
    /// Dropped after `file` is closed.
    while_open: Arc<()>,
}

/// Where this process keeps track of another's board.
#[derive(Default)]
pub struct Place {
    board: Weak<Board>,
    while_open: Weak<()>,
}

impl Place {
    /// The board, or `None` once its descriptor is closed: that close would drop a new one's lock.
    pub fn get(&self) -> Option<Arc<Board>> {
        let board = self.board.upgrade();
        while board.is_none() && self.is_open() {
            std::thread::yield_now();
        }
        board
    }

    pub fn set(&mut self, board: &Arc<Board>) {
        *self = Self { board: Arc::downgrade(board), while_open: Arc::downgrade(&board.while_open) };
    }

    fn is_open(&self) -> bool {
        self.while_open.strong_count() > 0
    }
}

#[derive(Default)]
pub struct Boards {
    own: OnceCell<Arc<Board>>,
    /// Each is locked for a whole open.
    others: Mutex<HashMap<BrokerId, Arc<Mutex<Place>>>>,
}

impl Boards {
    pub fn own(&self) -> Result<&Arc<Board>> {
        self.own.get_or_try_init(|| {
            let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
            let file =
                memfd_create(c"coxa-events", flags).map_err(|errno| os_error("memfd_create", errno))?;
            nix::unistd::ftruncate(&file, SIZE as i64).map_err(|errno| os_error("ftruncate", errno))?;
            // A peer that shrank the file would crash us.
            let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
            fcntl(&file, FcntlArg::F_ADD_SEALS(seals))
                .map_err(|errno| os_error("sealing the event board", errno))?;
            Board::join(file).map(Arc::new)
        })
    }

    /// The place of another process's board.
    pub fn of(&self, broker: BrokerId) -> Arc<Mutex<Place>> {
        let mut others = self.others.lock();
        others.retain(|_, place| Arc::strong_count(place) > 1 || place.lock().is_open());
        others.entry(broker).or_default().clone()
    }
}

impl Board {
    pub fn join(file: OwnedFd) -> Result<Self> {
        let seals =
            fcntl(&file, FcntlArg::F_GET_SEALS).map_or(SealFlag::empty(), SealFlag::from_bits_truncate);
        let is_whole = nix::sys::stat::fstat(&file).is_ok_and(|status| status.st_size as u64 == SIZE);
        ensure!(
            seals.contains(SealFlag::F_SEAL_SHRINK) && is_whole,
            InvalidHandle,
            "the exporter sent something that is not an event board"
        );
        let header = Mapping::shared(file.as_fd(), 0, PAGE)?;
        // SAFETY: the start of a page that stays mapped while `header` lives.
        let members = unsafe { AtomicU64::from_ptr(header.address() as *mut u64) };
        let member = (members.fetch_add(1, Relaxed) % u64::from(u32::MAX)) as u32 + 1;
        fcntl(&file, FcntlArg::F_SETLK(&lock_of(member)))
            .map_err(|errno| os_error("locking the event board", errno))?;
        Ok(Self {
            file: ParentOnlyFd::new(file),
            member,
            next_page: AtomicU64::new(PAGE),
            while_open: Arc::default(),
        })
    }

    /// The offset of a page that was never used. Only for the board's owner.
    pub fn new_page(&self) -> u64 {
        self.next_page.fetch_add(PAGE, Relaxed)
    }

    pub fn map_page(&self, offset: u64) -> Result<Mapping> {
        ensure!(
            offset.is_multiple_of(PAGE) && (PAGE..SIZE).contains(&offset),
            InvalidHandle,
            "the event lies outside its board"
        );
        Ok(Mapping::shared(self.as_fd(), offset, PAGE)?)
    }

    pub fn is_alive(&self, member: u32) -> bool {
        let mut lock = lock_of(member);
        member == self.member
            || fcntl(self, FcntlArg::F_GETLK(&mut lock)).is_err()
            || i32::from(lock.l_type) != libc::F_UNLCK
    }
}

impl AsFd for Board {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn lock_of(member: u32) -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: member.into(),
        l_len: 1,
        l_pid: 0,
    }
}
