//! Why work could not be submitted or did not finish.

use std::time::Duration;

use crate::busy::{Busy, BusyCause};
use crate::failure::Failure;
use crate::signal::Signal;

/// A failure of the backend, with its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kernel refused something.
    #[error(transparent)]
    Kernel(#[from] device_rocm::Error),
    /// A GPU faulted or was reset. Nothing runs after that.
    #[error("{0}")]
    Gpu(&'static Failure),
    /// The bytes are not a usable code object or bundle.
    #[error("the code object is damaged or unsupported: {0}")]
    InvalidCode(String),
    /// The code is sound, but for other GPUs.
    #[error(
        "no code for this GPU ({wanted}), only for {available}; compile with --offload-arch={processor}"
    )]
    NoCodeForGpu {
        /// The GPU's target id.
        wanted: String,
        /// Its processor alone.
        processor: String,
        /// The targets that there is code for.
        available: String,
    },
    /// The user's limit on waiting ran out.
    #[error("gave up after {} s without progress, waiting for {what}", after.as_secs_f64())]
    TimedOut {
        /// The limit.
        after: Duration,
        /// What did not happen.
        what: String,
    },
    /// A channel cannot take the work yet. The same call must be repeated.
    #[error("the work needs {0}")]
    Busy(Box<Busy>),
    /// The process may not start another thread.
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}

/// The result of a backend call.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub(crate) fn busy(cause: BusyCause, until: Vec<Signal>) -> Self {
        Self::Busy(Box::new(Busy { cause, until }))
    }

    pub(crate) fn invalid_code(why: impl ToString) -> Self {
        Self::InvalidCode(why.to_string())
    }
}
