//! An error with its cause, and how the errors of the lower crates become one.

use std::fmt;
use std::sync::OnceLock;

use hsa_backend::{Failure, TrapCause};

/// What kind of thing went wrong. Each API gives these its own codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A pointer, a size or a descriptor is wrong.
    InvalidArgument,
    /// Memory, descriptors or threads have run out.
    OutOfMemory,
    /// The process cannot use any GPU.
    NoDevice,
    /// The GPU that was named does not exist, or cannot play that part.
    InvalidDevice,
    /// The process was forked after its parent used a GPU.
    ForkedChild,
    /// The kernel or the runtime cannot do this.
    NotSupported,
    /// A system call failed for a reason that has no kind of its own.
    OperatingSystem,
    /// The bytes are not a usable code object.
    InvalidCodeObject,
    /// The code object is for other GPUs.
    NoCodeForGpu,
    /// A wait lasted longer than the user allows.
    TimedOut,
    /// Work did not finish, because of a trap, a reset or the death of a peer.
    WorkFailed,
    /// A GPU touched an address that it may not.
    IllegalAddress,
    /// An assertion in a kernel failed.
    DeviceAssert,
    /// Another allocation has these addresses.
    AlreadyMapped,
    /// The host memory is registered already.
    AlreadyRegistered,
    /// The host memory is not registered.
    NotRegistered,
    /// The memory is on a GPU that this one has no link to.
    NoPeerLink,
    /// Peer access is enabled already.
    PeerAlreadyEnabled,
    /// Peer access is not enabled.
    PeerNotEnabled,
    /// An IPC handle is well formed, but cannot be opened.
    UnusableIpcHandle,
    /// An IPC handle comes from this very process.
    OwnIpcHandle,
    /// Coxa has a bug.
    Bug,
}

/// How loudly an error is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It answers a question that correct programs ask.
    Expected,
    /// The program did something wrong, or something ran out.
    Plain,
    /// Every later call fails in the same way.
    Sticky,
}

/// A failure, with a message that names its cause.
///
/// It is boxed so that a `Result` fits in one register on the hot paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    severity: Severity,
    message: String,
}

/// The result of a call into the core.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Makes an [`Error`] from the name of a kind and a format.
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($format)+))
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
    /// An error of plain severity.
    #[cold]
    pub fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Details {
            kind,
            severity: Severity::Plain,
            message: message.to_string(),
        }))
    }

    /// A system call has failed.
    pub fn os(call: &'static str, cause: impl Into<std::io::Error>) -> Self {
        device_rocm::Error::Call {
            call,
            source: cause.into(),
        }
        .into()
    }

    /// A panic was caught. It has printed its own message.
    pub fn panicked() -> Self {
        error!(Bug, "Coxa has a bug, described above; please report it")
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// How loudly it is reported.
    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    /// Whether freeing something could help.
    pub fn is_out_of_memory(&self) -> bool {
        self.0.kind == ErrorKind::OutOfMemory
    }

    /// The same error with more to say. A sticky error stays as it is, since it is reported only
    /// once.
    pub fn adding(mut self, more: fmt::Arguments<'_>) -> Self {
        if self.0.severity != Severity::Sticky {
            self.0.message = format!("{}; {more}", self.0.message);
        }
        self
    }

    pub(crate) fn with_severity(mut self, severity: Severity) -> Self {
        self.0.severity = severity;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<device_rocm::Error> for Error {
    fn from(cause: device_rocm::Error) -> Self {
        use device_rocm::Error::{File, KernelTooOld, PartialMappingOnXgmiPeer};
        match (&cause, cause.errno()) {
            (_, Some(libc::EMFILE | libc::ENFILE)) => {
                error!(OutOfMemory, "{cause}; raise the limit with `ulimit -n`")
            }
            _ if cause.is_exhaustion() => error!(OutOfMemory, "{cause}"),
            (KernelTooOld { .. } | PartialMappingOnXgmiPeer, _) => error!(NotSupported, "{cause}"),
            (File { .. }, Some(libc::EACCES | libc::EPERM)) => {
                error!(
                    NoDevice,
                    "{cause}; join the `render` group, or run `coxa doctor`"
                )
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
            InvalidCode(_) => error!(InvalidCodeObject, "{cause}"),
            NoCodeForGpu { .. } => error!(NoCodeForGpu, "{cause}"),
            TimedOut { .. } => error!(TimedOut, "{cause} (COXA_WAIT_TIMEOUT)"),
            Busy(_) => error!(
                Bug,
                "{cause}, and was not tried again; please report this bug"
            ),
            Thread(_) => error!(OutOfMemory, "{cause}"),
        }
    }
}

type PageDescriber = Box<dyn Fn(u64) -> String + Send + Sync>;

static PAGE_DESCRIBER: OnceLock<PageDescriber> = OnceLock::new();

/// Sets the function that says, in the message of a page fault, which allocation is near the page.
pub(crate) fn describe_pages_with(describe: impl Fn(u64) -> String + Send + Sync + 'static) {
    PAGE_DESCRIBER.get_or_init(|| Box::new(describe));
}

impl From<&'static Failure> for Error {
    fn from(failure: &'static Failure) -> Self {
        // The message is made only once, because the allocations near a faulting page change
        // afterwards.
        static FIRST: OnceLock<Error> = OnceLock::new();
        FIRST
            .get_or_init(|| explain(failure).with_severity(Severity::Sticky))
            .clone()
    }
}

fn explain(failure: &Failure) -> Error {
    const CURE: &str =
        "This process can run no more GPU work: save what is on the host, and restart it";
    match failure {
        Failure::Reset => error!(
            WorkFailed,
            "{failure}. {CURE}. `dmesg` shows what caused the reset"
        ),
        Failure::PageFault { page, .. } => {
            let place = PAGE_DESCRIBER
                .get()
                .map(|describe| describe(*page))
                .unwrap_or_default();
            error!(IllegalAddress, "{failure}: {place}. {CURE}")
        }
        Failure::Trap {
            cause: TrapCause::Assert(_),
            ..
        } => error!(DeviceAssert, "{failure} {CURE}"),
        Failure::Trap {
            cause: TrapCause::BadAddress,
            ..
        } => error!(IllegalAddress, "{failure}. {CURE}"),
        Failure::Trap { .. } | Failure::QueueStopped { .. } => {
            error!(WorkFailed, "{failure}. {CURE}")
        }
    }
}
