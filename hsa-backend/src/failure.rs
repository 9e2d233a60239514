//! Why a GPU will never finish its work.
//!
//! KFD stops a process's queues for good after any of these, and work on one GPU may wait for work
//! on another. So the first failure holds for the whole process.

use std::fmt;

/// The end of all work in this process.
#[derive(Debug)]
pub enum Failure {
    /// A GPU was reset.
    Reset,
    /// A GPU touched a page that it may not.
    PageFault {
        /// The GPU's index.
        gpu: usize,
        /// The page; the kernel does not tell the exact address.
        page: u64,
        /// It is mapped, but not for writing.
        read_only: bool,
        /// The kernels in flight.
        kernels: String,
    },
    /// A wave entered the trap handler.
    Trap {
        /// The GPU's index.
        gpu: usize,
        /// Why.
        cause: TrapCause,
        /// The kernels in flight.
        kernels: String,
    },
    /// The firmware refused a packet.
    QueueStopped {
        /// The GPU's index.
        gpu: usize,
        /// The firmware's or the kernel's error bits.
        code: u64,
        /// The kernels in flight.
        kernels: String,
    },
}

/// Why a wave trapped.
#[derive(Debug)]
pub enum TrapCause {
    /// A device `assert`, with the text that it printed.
    Assert(String),
    /// `__builtin_trap`, `abort` or an arithmetic exception.
    Trap,
    /// Bytes that are no instruction.
    IllegalInstruction,
    /// An address outside every aperture, or a misaligned atomic.
    BadAddress,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reset => write!(
                f,
                "the GPU was reset, and the work and memory on it are lost"
            ),
            Self::PageFault {
                gpu,
                page,
                read_only,
                kernels,
            } => {
                let kind = if *read_only {
                    "wrote to the read-only"
                } else {
                    "faulted on the"
                };
                write!(
                    f,
                    "GPU {gpu} {kind} page at {page:#x} while running {kernels}"
                )
            }
            Self::Trap {
                gpu,
                cause,
                kernels,
            } => match cause {
                TrapCause::Assert(text) => {
                    write!(f, "an assert failed on GPU {gpu} in {kernels}: {text}")
                }
                TrapCause::Trap => write!(f, "GPU {gpu} hit a trap in {kernels}"),
                TrapCause::IllegalInstruction => {
                    write!(f, "GPU {gpu} met an illegal instruction in {kernels}")
                }
                TrapCause::BadAddress => {
                    write!(
                        f,
                        "GPU {gpu} used an address outside its address space in {kernels}"
                    )
                }
            },
            Self::QueueStopped { gpu, code, kernels } => {
                write!(
                    f,
                    "GPU {gpu} stopped a queue with error {code:#x} at {kernels}"
                )
            }
        }
    }
}
