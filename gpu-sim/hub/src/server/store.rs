//! The host memory behind all buffers, which is cut into [`Segment`]s.
//!
//! Segments are ranges of one sparse memfd, which any process can map once it has the descriptor.
//! Under `ulimit -f` no file can be that long, so each is then System V shared memory, which has no
//! such limit but serves only one user and one IPC namespace.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};

use crate::protocol::Segment;
use crate::{Board, Result};

/// Offsets are never reused, and the file is sparse, so it is as large as an `mmap` offset allows.
const MEMORY_SIZE: u64 = 1 << 62;
const FIRST_OFFSET: u64 = 1 << 32;
/// The size of a segment that small buffers share.
const SHARED_SEGMENT_SIZE: u64 = 256 << 20;
const LARGEST_SMALL_BUFFER: u64 = 32 << 20;

/// Hands out room for buffers.
pub(super) struct Store {
    /// It begins with the [`Board`].
    pub file: Rc<File>,
    file_holds_buffers: bool,
    next_segment: Cell<u64>,
    /// The segment that small buffers go to, and the offset at which it is unused.
    open_segment: RefCell<Option<(Rc<OwnedSegment>, u64)>>,
}

/// A buffer's room, whose pages are freed on drop.
pub(super) struct Room {
    pub offset: u64,
    size: u64,
    owner: Rc<OwnedSegment>,
}

struct OwnedSegment {
    segment: Segment,
    memory: Memory,
}

enum Memory {
    File(Rc<File>),
    /// The hub's own attachment, which keeps the shared memory alive.
    Attached(*mut u8),
}

impl Store {
    /// The machine's file, which is long enough for the buffers if the limit on file sizes allows.
    pub fn new_file() -> io::Result<File> {
        let file = File::from(memfd_create("coxa-sim-memory", MFdFlags::MFD_CLOEXEC)?);
        let (size_limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        if size_limit < Board::SIZE as u64 {
            return Err(io::Error::other(format!(
                "`ulimit -f` must allow files of {} bytes",
                Board::SIZE
            )));
        }
        file.set_len(if size_limit >= MEMORY_SIZE {
            MEMORY_SIZE
        } else {
            Board::SIZE as u64
        })?;
        Ok(file)
    }

    pub fn new(file: File) -> Self {
        Self {
            file_holds_buffers: file
                .metadata()
                .is_ok_and(|status| status.len() == MEMORY_SIZE),
            file: Rc::new(file),
            next_segment: Cell::new(FIRST_OFFSET),
            open_segment: RefCell::default(),
        }
    }

    /// Zeroed room of `size` bytes, which are whole pages.
    pub fn take(&self, size: u64) -> Result<Room> {
        if size > LARGEST_SMALL_BUFFER {
            let owner = self.new_segment(size)?;
            return Ok(Room {
                offset: owner.segment.offset,
                size,
                owner,
            });
        }
        let mut open_segment = self.open_segment.borrow_mut();
        let (owner, offset) = match open_segment.take() {
            Some((owner, offset)) if offset + size <= owner.segment.offset + owner.segment.size => {
                (owner, offset)
            }
            _ => {
                let owner = self.new_segment(SHARED_SEGMENT_SIZE)?;
                let offset = owner.segment.offset;
                (owner, offset)
            }
        };
        *open_segment = Some((owner.clone(), offset + size));
        Ok(Room {
            offset,
            size,
            owner,
        })
    }

    fn new_segment(&self, size: u64) -> Result<Rc<OwnedSegment>> {
        let offset = self.next_segment.get();
        if size > MEMORY_SIZE - offset {
            return Err(Errno::ENOMEM);
        }
        let (shared_memory_id, memory) = if self.file_holds_buffers {
            (None, Memory::File(self.file.clone()))
        } else {
            let (id, address) = new_shared_memory(size).map_err(|_| Errno::ENOMEM)?;
            (Some(id), Memory::Attached(address))
        };
        self.next_segment.set(offset + size);
        Ok(Rc::new(OwnedSegment {
            segment: Segment {
                offset,
                size,
                shared_memory_id,
            },
            memory,
        }))
    }
}

/// Returns its id and address. It is marked for removal at once, so it ends with its last
/// attachment; Linux lets others attach until then.
fn new_shared_memory(size: u64) -> Result<(i32, *mut u8)> {
    let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600;
    // SAFETY: the memory is new, and attaching it at no given address replaces nothing.
    unsafe {
        let id = Errno::result(libc::shmget(libc::IPC_PRIVATE, size as usize, flags))?;
        let address = Errno::result(libc::shmat(id, std::ptr::null(), 0));
        libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
        Ok((id, address?.cast()))
    }
}

impl Room {
    pub fn segment(&self) -> Segment {
        self.owner.segment
    }

    /// Sets its first `length` bytes, or all if it has fewer.
    pub fn fill(&self, byte: u8, length: u64) -> Result<()> {
        let length = length.min(self.size) as usize;
        match &self.owner.memory {
            Memory::File(file) => file
                .write_all_at(&vec![byte; length], self.offset)
                .map_err(|_| Errno::ENOMEM),
            Memory::Attached(segment) => {
                // SAFETY: the room lies inside the attachment.
                unsafe {
                    segment
                        .add(self.offset_in_segment())
                        .write_bytes(byte, length)
                };
                Ok(())
            }
        }
    }

    fn offset_in_segment(&self) -> usize {
        (self.offset - self.owner.segment.offset) as usize
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        // Both kinds of memory always support holes.
        match &self.owner.memory {
            Memory::File(file) => {
                let punch =
                    FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
                let _ = fallocate(&**file, punch, self.offset as i64, self.size as i64);
            }
            // SAFETY: the room lies inside the attachment, and nothing uses it any more.
            Memory::Attached(segment) => unsafe {
                libc::madvise(
                    segment.add(self.offset_in_segment()).cast(),
                    self.size as usize,
                    libc::MADV_REMOVE,
                );
            },
        }
    }
}

impl Drop for OwnedSegment {
    fn drop(&mut self) {
        if let Memory::Attached(address) = self.memory {
            // SAFETY: every room in it is gone.
            unsafe { libc::shmdt(address.cast()) };
        }
    }
}
