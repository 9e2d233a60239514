//! A `hipError_t` with its cause, and the one place where the lower crates' errors get their codes.

use std::fmt;

use coxa_core::{ErrorKind, Severity};

use crate::status::{self, Status};

/// It is boxed so that a `Result` fits in one register on the hot paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    status: Status,
    severity: Severity,
    message: String,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Makes an [`Error`] from the name of a status and a format.
macro_rules! error {
    ($status:ident, $($format:tt)+) => {
        $crate::error::Error::new($crate::status::Status::$status, format_args!($($format)+))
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
        Self(Box::new(Details {
            status,
            severity: Severity::Plain,
            message: message.to_string(),
        }))
    }

    /// Work is still running.
    pub fn not_ready() -> Self {
        Self(Box::new(Details {
            status: Status::NotReady,
            severity: Severity::Expected,
            message: String::new(),
        }))
    }

    /// A panic was caught. It has printed its own message.
    pub fn panicked() -> Self {
        coxa_core::Error::panicked().into()
    }

    pub fn status(&self) -> Status {
        self.0.status
    }

    /// The same cause under the code that one particular call gives it. A sticky error keeps its
    /// code.
    pub fn with_status(mut self, status: Status) -> Self {
        if self.0.severity != Severity::Sticky {
            self.0.status = status;
        }
        self
    }

    /// Marks it as the answer to a question that correct programs ask, so that it gets no warning.
    pub fn expected(mut self) -> Self {
        if self.0.severity != Severity::Sticky {
            self.0.severity = Severity::Expected;
        }
        self
    }

    /// Tells the user that `call` returns it.
    #[cold]
    pub fn report(&self, call: &'static str) {
        if self.0.status == Status::NotReady {
            return;
        }
        let code = status::describe(self.0.status as u32).and_then(|(name, _)| name.to_str().ok());
        coxa_core::report::failure(call, code.unwrap_or_default(), self.0.severity, self);
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl From<hsa_backend::image::Unsuitable> for Error {
    fn from(cause: hsa_backend::image::Unsuitable) -> Self {
        error!(InvalidValue, "{cause}")
    }
}

impl From<coxa_core::Error> for Error {
    #[cold]
    fn from(cause: coxa_core::Error) -> Self {
        let status = match cause.kind() {
            ErrorKind::InvalidArgument => Status::InvalidValue,
            ErrorKind::OutOfMemory => Status::OutOfMemory,
            ErrorKind::NoDevice => Status::NoDevice,
            ErrorKind::InvalidDevice => Status::InvalidDevice,
            ErrorKind::ForkedChild => Status::NotInitialized,
            ErrorKind::NotSupported => Status::NotSupported,
            ErrorKind::OperatingSystem => Status::OperatingSystem,
            ErrorKind::InvalidCodeObject => Status::InvalidImage,
            ErrorKind::NoCodeForGpu => Status::NoBinaryForGpu,
            ErrorKind::TimedOut => Status::LaunchTimeOut,
            ErrorKind::WorkFailed => Status::LaunchFailure,
            ErrorKind::IllegalAddress => Status::IllegalAddress,
            ErrorKind::DeviceAssert => Status::Assert,
            ErrorKind::AlreadyMapped => Status::AlreadyMapped,
            ErrorKind::AlreadyRegistered => Status::HostMemoryAlreadyRegistered,
            ErrorKind::NotRegistered => Status::HostMemoryNotRegistered,
            ErrorKind::NoPeerLink => Status::PeerAccessUnsupported,
            ErrorKind::PeerAlreadyEnabled => Status::PeerAccessAlreadyEnabled,
            ErrorKind::PeerNotEnabled => Status::PeerAccessNotEnabled,
            ErrorKind::UnusableIpcHandle => Status::InvalidHandle,
            ErrorKind::OwnIpcHandle => Status::InvalidContext,
            ErrorKind::Bug => Status::Unknown,
        };
        Self(Box::new(Details {
            status,
            severity: cause.severity(),
            message: cause.to_string(),
        }))
    }
}

impl From<hsa_backend::Error> for Error {
    fn from(cause: hsa_backend::Error) -> Self {
        coxa_core::Error::from(cause).into()
    }
}

impl From<&'static hsa_backend::Failure> for Error {
    fn from(cause: &'static hsa_backend::Failure) -> Self {
        coxa_core::Error::from(cause).into()
    }
}

impl From<device_rocm::Error> for Error {
    fn from(cause: device_rocm::Error) -> Self {
        coxa_core::Error::from(cause).into()
    }
}
