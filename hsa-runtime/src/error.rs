//! A status with its cause, and the one place where the core's errors get their statuses.

use std::fmt;

use coxa_core::{ErrorKind, Severity, report};

use crate::status::Status;

/// A failure, with a message that names its cause. It is boxed to keep a `Result` small.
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

    /// Marks it as the answer to a question that correct programs ask, which gets no warning.
    pub fn expected(mut self) -> Self {
        self.0.severity = Severity::Expected;
        self
    }

    /// Gives it another status, unless every call fails with this one.
    pub fn with_status(mut self, status: Status) -> Self {
        if !self.is_sticky() {
            self.0.status = status;
        }
        self
    }

    pub fn status(&self) -> Status {
        self.0.status
    }

    pub fn is_sticky(&self) -> bool {
        self.0.severity == Severity::Sticky
    }

    /// Tells the user that `call` has failed so.
    pub fn report(&self, call: &'static str) {
        report::failure(call, self.0.status.name(), self.0.severity, self);
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl From<coxa_core::Error> for Error {
    #[cold]
    fn from(cause: coxa_core::Error) -> Self {
        use ErrorKind::*;
        let status = match cause.kind() {
            InvalidArgument | AlreadyMapped | AlreadyRegistered | NotRegistered => {
                Status::INVALID_ARGUMENT
            }
            UnusableIpcHandle | OwnIpcHandle => Status::INVALID_ARGUMENT,
            OutOfMemory | NoDevice => Status::OUT_OF_RESOURCES,
            InvalidDevice | NoPeerLink | PeerAlreadyEnabled | PeerNotEnabled => {
                Status::INVALID_AGENT
            }
            ForkedChild => Status::INVALID_RUNTIME_STATE,
            NotSupported => Status::NOT_SUPPORTED,
            InvalidCodeObject => Status::INVALID_CODE_OBJECT,
            NoCodeForGpu => Status::INCOMPATIBLE_ARGUMENTS,
            WorkFailed => Status::FATAL,
            IllegalAddress => Status::MEMORY_FAULT,
            DeviceAssert => Status::EXCEPTION,
            OperatingSystem | TimedOut | Bug => Status::ERROR,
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

impl From<device_rocm::Error> for Error {
    fn from(cause: device_rocm::Error) -> Self {
        coxa_core::Error::from(cause).into()
    }
}
