//! An error code with its cause, and the one place where the lower layers' errors get a code.

use std::fmt;

use hsa_backend::{Failure, TrapCause};

use crate::Status;

/// Boxed, so that a `Result` stays one word on the hot paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    status: Status,
    message: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The program did something wrong, or something ran out.
    Plain,
    /// The answer to a question that correct programs ask.
    Expected,
    /// Every later call fails in the same way.
    Sticky,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// An [`Error`] from a status's name and a format.
macro_rules! error {
    ($status:ident, $($format:tt)+) => {
        $crate::error::Error::new($crate::Status::$status, format_args!($($format)+))
    };
}

/// Returns an error unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};

impl Error {
    #[cold]
    pub fn new(status: Status, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Details { status, message: message.to_string(), kind: Kind::Plain }))
    }

    /// Work is still running.
    pub fn not_ready() -> Self {
        Self(Box::new(Details { status: Status::NotReady, message: String::new(), kind: Kind::Expected }))
    }

    /// A panic was caught, and has printed its own message.
    pub fn panicked() -> Self {
        error!(Unknown, "Coxa has a bug, described above; please report it")
    }

    pub fn status(&self) -> Status {
        self.0.status
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// The same cause under the code that one particular call gives it.
    pub fn with_status(mut self, status: Status) -> Self {
        if self.0.kind != Kind::Sticky {
            self.0.status = status;
        }
        self
    }

    /// The same error, with more to say.
    pub fn adding(mut self, more: fmt::Arguments<'_>) -> Self {
        if self.0.kind != Kind::Sticky {
            self.0.message = format!("{}; {more}", self.0.message);
        }
        self
    }

    pub fn expected(mut self) -> Self {
        if self.0.kind != Kind::Sticky {
            self.0.kind = Kind::Expected;
        }
        self
    }

    pub fn sticky(mut self) -> Self {
        self.0.kind = Kind::Sticky;
        self
    }
}

/// The error of a system call, in the lower layer's terms so that it gets its code in the one place.
pub fn os_error(call: &'static str, cause: impl Into<std::io::Error>) -> Error {
    device_rocm::Error::Call { call, source: cause.into() }.into()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl From<device_rocm::Error> for Error {
    fn from(cause: device_rocm::Error) -> Self {
        use device_rocm::Error::{File, KernelTooOld};
        match (&cause, cause.errno()) {
            (_, Some(libc::EMFILE | libc::ENFILE)) => {
                error!(OutOfMemory, "{cause}; raise the limit with `ulimit -n`")
            }
            _ if cause.is_exhaustion() => error!(OutOfMemory, "{cause}"),
            (KernelTooOld { .. }, _) => error!(NotSupported, "{cause}"),
            (File { .. }, Some(libc::EACCES | libc::EPERM)) => {
                error!(NoDevice, "{cause}; join the `render` group, or run `coxa doctor`")
            }
            (File { .. }, Some(libc::ENOENT)) => {
                error!(NoDevice, "{cause}; a container needs /dev/kfd and /dev/dri")
            }
            _ => error!(OperatingSystem, "{cause}"),
        }
    }
}

impl From<hsa_backend::Error> for Error {
    fn from(cause: hsa_backend::Error) -> Self {
        use hsa_backend::Error::{Busy, Gpu, InvalidCode, Kernel, NoCodeForGpu, Thread, TimedOut};
        match cause {
            Kernel(cause) => cause.into(),
            Gpu(failure) => failure.into(),
            InvalidCode(_) => error!(InvalidImage, "{cause}"),
            NoCodeForGpu { .. } => error!(NoBinaryForGpu, "{cause}"),
            TimedOut { .. } => error!(LaunchTimeOut, "{cause} (COXA_WAIT_TIMEOUT)"),
            Busy(_) => error!(Unknown, "{cause}, and was not tried again; please report this bug"),
            Thread(_) => error!(OutOfMemory, "{cause}"),
        }
    }
}

impl From<&'static Failure> for Error {
    fn from(failure: &'static Failure) -> Self {
        static FIRST: std::sync::OnceLock<Error> = std::sync::OnceLock::new();
        const CURE: &str = "This process can run no more GPU work: save what is on the host, and restart it";
        // Once, because the allocations near the page change afterwards.
        let describe = || match failure {
            Failure::Reset => error!(LaunchFailure, "{failure}. {CURE}. `dmesg` shows what caused the reset"),
            Failure::PageFault { page, .. } => {
                let place = crate::runtime::Runtime::started()
                    .map(|runtime| runtime.memory.allocations.describe(*page));
                error!(IllegalAddress, "{failure}: {}. {CURE}", place.unwrap_or_default())
            }
            Failure::Trap { cause: TrapCause::Assert(_), .. } => error!(Assert, "{failure} {CURE}"),
            Failure::Trap { cause: TrapCause::BadAddress, .. } => error!(IllegalAddress, "{failure}. {CURE}"),
            Failure::Trap { .. } | Failure::QueueStopped { .. } => error!(LaunchFailure, "{failure}. {CURE}"),
        };
        FIRST.get_or_init(|| describe().sticky()).clone()
    }
}
