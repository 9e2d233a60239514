//! What the kernel refused, and why.

use std::io;
use std::path::PathBuf;

/// A failure that keeps the name of the call or file behind it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call or an ioctl failed.
    #[error("{call} failed: {source}")]
    Call {
        /// The kernel's name for it.
        call: &'static str,
        /// Its errno.
        source: io::Error,
    },
    /// A device node or a sysfs file could not be opened or read.
    #[error("cannot open {}: {source}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// Its errno.
        source: io::Error,
    },
    /// The GPU's memory is too full for an allocation.
    #[error("{wanted} bytes of GPU memory were asked for and {free} are free")]
    VramExhausted {
        /// Bytes asked for.
        wanted: u64,
        /// Bytes left.
        free: u64,
    },
    /// The process cannot have another mapping.
    #[error(
        "{call} failed: the process has all the {limit} mappings that vm.max_map_count allows; \
         raise it with sysctl"
    )]
    TooManyMappings {
        /// The system call.
        call: &'static str,
        /// The value of `vm.max_map_count`.
        limit: usize,
    },
    /// KFD has exported or imported another buffer than the one that it was asked for, or none.
    #[error(
        "the kernel has lost the buffer's handle, because a free in some process deleted it from \
         KFD's shared table; allocate the memory again"
    )]
    StaleHandle,
    /// KFD maps only whole buffers, and the kernel refuses the other way for this GPU.
    #[error("this Linux cannot map a part of a buffer on an xGMI peer; map the whole of it")]
    PartialMappingOnXgmiPeer,
    /// Another library has given KFD a render node of its own for this process.
    #[error(
        "another runtime in this process has taken the GPU, and there can be only one: usually \
         AMD's libhsa-runtime64, which MPI, RCCL and OpenMP load; start the program with `coxa run`, \
         or after `eval \"$(coxa env --substitute)\"`, so that they get Coxa's"
    )]
    TakenByAnotherRuntime,
    /// The kernel is too old for a request.
    #[error("{what} needs Linux {release} or later")]
    KernelTooOld {
        /// The request.
        what: &'static str,
        /// The first release that can.
        release: &'static str,
    },
}

/// The result of a call into the kernel.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The failure of `call`, from the thread's errno.
    pub fn last(call: &'static str) -> Self {
        Self::Call {
            call,
            source: io::Error::last_os_error(),
        }
    }

    pub(crate) fn errno_of(call: &'static str, errno: i32) -> Self {
        Self::Call {
            call,
            source: io::Error::from_raw_os_error(errno),
        }
    }

    /// The errno behind this error, if there is one.
    pub fn errno(&self) -> Option<i32> {
        match self {
            Self::Call { source, .. } | Self::File { source, .. } => source.raw_os_error(),
            _ => None,
        }
    }

    pub(crate) fn is_out_of_descriptors(&self) -> bool {
        matches!(self.errno(), Some(libc::EMFILE | libc::ENFILE))
    }

    /// Whether memory, mappings, queues, events or descriptors ran out, so that a later try may
    /// succeed.
    pub fn is_exhaustion(&self) -> bool {
        matches!(
            self,
            Self::VramExhausted { .. } | Self::TooManyMappings { .. }
        ) || matches!(
            self.errno(),
            Some(libc::ENOMEM | libc::ENOSPC | libc::EMFILE | libc::ENFILE)
        )
    }
}
