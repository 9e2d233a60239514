//! The *event board*: the memfd in which a process keeps its interprocess events, a page for each.
//!
//! It also shows who is alive. Each process that uses a board takes a member number, and a POSIX
//! lock on the byte with that number. The kernel drops the lock when the process ends, does not
//! pass it to children, and shows it in every PID namespace. It also drops it when the process
//! closes *any* descriptor of the file, so a process receives each board only once.
//!
//! The file is sparse, and is mapped in large pieces, so that many events take few mappings. A page
//! is used again once every process has let go of its event.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use device_rocm::fork::ParentOnlyFd;
use device_rocm::{Mapping, PAGE};
use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use parking_lot::Mutex;

use super::futex::Futex;
use crate::error::{Error, Result, ensure};

/// The file's size, unless `ulimit -f` allows less. The kernel kills a process that exceeds that
/// limit.
const LARGEST_SIZE: u64 = 64 << 30;
/// A header, and one event.
const SMALLEST_SIZE: u64 = 2 * PAGE;
/// The size of one mapping.
const PIECE_SIZE: u64 = 4 << 20;
/// How many pages of destroyed events are tried before a new one is taken.
const PAGES_TRIED: usize = 2;

/// The start of the first page.
#[repr(C)]
struct Header {
    members: AtomicU64,
    /// Woken whenever a record of any event completes. The poller of the timelines' waits sleeps
    /// on it.
    futex: Futex,
    /// Not 0 once a timeline has waited for one of the board's events. Records are then worth the
    /// packets by which a GPU writes them.
    has_stream_waits: AtomicU64,
}

/// The pages of this process's own board.
#[derive(Default)]
struct Pages {
    /// How many have ever been used, not counting the header.
    used: u64,
    /// Those of the events that this process has destroyed. Others may still have them open.
    retired: VecDeque<u64>,
}

pub struct Board {
    file: ParentOnlyFd,
    /// This process's number on the board; never 0.
    pub member: u32,
    size: u64,
    header: Mapping,
    /// The mappings of the file, by their offsets in it.
    pieces: Mutex<HashMap<u64, Mapping>>,
    pages: Mutex<Pages>,
    /// It is the last field, so it is dropped after `file` is closed.
    open_file_token: Arc<()>,
}

impl Board {
    /// Makes and joins this process's own board.
    pub fn create() -> Result<Self> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = memfd_create(c"coxa-events", flags)
            .map_err(|errno| Error::os("memfd_create", errno))?;
        let (limit, _) =
            getrlimit(Resource::RLIMIT_FSIZE).map_err(|errno| Error::os("getrlimit", errno))?;
        ensure!(
            limit >= SMALLEST_SIZE,
            OutOfMemory,
            "interprocess events need a file of {SMALLEST_SIZE} bytes; raise the limit with `ulimit -f`"
        );
        let size = limit.min(LARGEST_SIZE) / PAGE * PAGE;
        nix::unistd::ftruncate(&file, size as i64)
            .map_err(|errno| Error::os("ftruncate", errno))?;
        // If a peer could shrink the file, an access to a page beyond its end would raise SIGBUS
        // here.
        let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))
            .map_err(|errno| Error::os("sealing the event board", errno))?;
        Self::join(file)
    }

    /// Becomes a member of a board. The file may come from another process, so it is checked.
    pub fn join(file: OwnedFd) -> Result<Self> {
        let seals = fcntl(&file, FcntlArg::F_GET_SEALS)
            .map_or(SealFlag::empty(), SealFlag::from_bits_truncate);
        let size = nix::sys::stat::fstat(&file).map_or(0, |status| status.st_size as u64);
        let is_whole = (SMALLEST_SIZE..=LARGEST_SIZE).contains(&size) && size.is_multiple_of(PAGE);
        ensure!(
            seals.contains(SealFlag::F_SEAL_SHRINK) && is_whole,
            UnusableIpcHandle,
            "the exporter sent something that is not an event board"
        );
        let header = Mapping::shared(file.as_fd(), 0, PAGE)?;
        let member =
            (header_in(&header).members.fetch_add(1, Relaxed) % u64::from(u32::MAX)) as u32 + 1;
        fcntl(&file, FcntlArg::F_SETLK(&lock_of(member)))
            .map_err(|errno| Error::os("locking the event board", errno))?;
        Ok(Self {
            file: ParentOnlyFd::new(file),
            member,
            size,
            header,
            pieces: Mutex::default(),
            pages: Mutex::default(),
            open_file_token: Arc::default(),
        })
    }

    /// A reference that stays alive until the descriptor is closed, which is later than the board's
    /// last `Arc`.
    pub fn open_file_token(&self) -> Weak<()> {
        Arc::downgrade(&self.open_file_token)
    }

    pub fn futex(&self) -> &Futex {
        &header_in(&self.header).futex
    }

    pub fn note_stream_wait(&self) {
        header_in(&self.header).has_stream_waits.store(1, Relaxed);
    }

    pub fn has_stream_waits(&self) -> bool {
        header_in(&self.header).has_stream_waits.load(Relaxed) != 0
    }

    /// Takes a page of zeros for the board's owner, and returns its offset. `is_free` tells whether
    /// every process has let go of a retired page.
    pub fn new_page(&self, is_free: impl Fn(u64) -> bool) -> Result<u64> {
        let mut pages = self.pages.lock();
        let capacity = self.size / PAGE - 1;
        let tries = if pages.used < capacity {
            PAGES_TRIED
        } else {
            usize::MAX
        };
        for _ in 0..tries.min(pages.retired.len()) {
            if let Some(offset) = pages.retired.pop_front_if(|offset| is_free(*offset)) {
                return Ok(offset);
            }
            pages.retired.rotate_left(1);
        }
        ensure!(
            pages.used < capacity,
            OutOfMemory,
            "{capacity} interprocess events exist, which is the limit; each takes {PAGE} bytes of `ulimit -f`"
        );
        pages.used += 1;
        Ok(pages.used * PAGE)
    }

    /// Notes that the board's owner has destroyed the event on a page.
    pub fn retire_page(&self, offset: u64) {
        self.pages.lock().retired.push_back(offset);
    }

    /// Frees a page's memory. It then reads as zeros in every process.
    pub fn clear_page(&self, offset: u64) -> Result {
        let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        fallocate(self, flags, offset as i64, PAGE as i64)
            .map_err(|errno| Error::os("fallocate", errno))
    }

    /// The address of a page, which stays mapped while the board lives.
    pub fn map_page(&self, offset: u64) -> Result<u64> {
        ensure!(
            offset.is_multiple_of(PAGE) && (PAGE..self.size).contains(&offset),
            UnusableIpcHandle,
            "the event lies outside its board"
        );
        let start = offset / PIECE_SIZE * PIECE_SIZE;
        let mut pieces = self.pieces.lock();
        let piece = match pieces.entry(start) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Mapping::shared(
                self.as_fd(),
                start,
                PIECE_SIZE.min(self.size - start),
            )?),
        };
        Ok(piece.address() + offset - start)
    }

    /// Whether a member still holds its lock. `F_GETLK` does not show a process its own.
    pub fn is_alive(&self, member: u32) -> bool {
        let mut lock = lock_of(member);
        member == self.member
            || fcntl(self, FcntlArg::F_GETLK(&mut lock)).is_err()
            || i32::from(lock.l_type) != libc::F_UNLCK
    }
}

fn header_in(page: &Mapping) -> &Header {
    // SAFETY: the start of a shared page that stays mapped while it is borrowed, seen only as
    // atomics.
    unsafe { &*(page.address() as *const Header) }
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
