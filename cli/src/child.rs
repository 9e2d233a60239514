//! Runs the user's program: forwards signals to it, and ends in the way that it ends.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};
use std::{fmt, io, mem};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, raise, signal};
use nix::unistd::Pid;

use crate::cc::is_source;

const FORWARDED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];
/// The program's mappings are looked at often while it starts, and then less and less.
const FIRST_LOOK: Duration = Duration::from_millis(10);
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(5);

/// The program could not be started.
#[derive(Debug)]
pub struct NotStarted {
    program: OsString,
    cause: io::Error,
}

impl NotStarted {
    /// The status that a shell would give.
    pub fn status(&self) -> ExitCode {
        ExitCode::from(if self.cause.kind() == io::ErrorKind::NotFound {
            127
        } else {
            126
        })
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = Path::new(&self.program);
        let name = self.program.display();
        write!(f, "cannot run {name}: {}", self.cause)?;
        if !path.is_file() {
            Ok(())
        } else if is_source(path) {
            write!(f, "; compile it first: coxa cc {name} -o program")
        } else if !self.program.as_bytes().contains(&b'/') {
            write!(f, "; for the one in this directory, write ./{name}")
        } else {
            Ok(())
        }
    }
}

impl std::error::Error for NotStarted {}

/// Makes a write past `ulimit -f` an error, which names its file, rather than this process's death.
pub fn survive_file_size_limit() {
    extern "C" fn do_nothing(_: i32) {}
    // A program would inherit an ignored signal, but it does not inherit a handler.
    // SAFETY: the handler does nothing.
    let before = unsafe { signal(Signal::SIGXFSZ, SigHandler::Handler(do_nothing)) };
    if matches!(before, Ok(SigHandler::SigIgn)) {
        // The user wants it ignored, in the program too.
        // SAFETY: no handler is installed.
        unsafe { signal(Signal::SIGXFSZ, SigHandler::SigIgn) }.ok();
    }
}

/// Blocks the signals that will be forwarded. It must be made before any thread is, so that all
/// block them.
pub struct Supervisor {
    held: SigSet,
    original_mask: SigSet,
    original_file_limit: (u64, u64),
}

impl Supervisor {
    /// Takes over this process's signals, and raises its limit of descriptors for the simulator.
    pub fn new() -> Result<Self> {
        let held: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect();
        let original_file_limit = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(
            Resource::RLIMIT_NOFILE,
            original_file_limit.1,
            original_file_limit.1,
        )?;
        // SAFETY: no handler is installed. Were this signal ignored, the exit status would be lost.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Self {
            original_mask: held.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            held,
            original_file_limit,
        })
    }

    /// Runs `command` to its end, and calls `look` with its process id now and then.
    pub fn run(self, mut command: Command, mut look: impl FnMut(u32)) -> Result<ExitStatus> {
        let Self {
            held,
            original_mask,
            original_file_limit: (soft, hard),
        } = self;
        let prepare = move || {
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            Ok(original_mask.thread_set_mask()?)
        };
        // SAFETY: `prepare` makes only system calls.
        let child = unsafe { command.pre_exec(prepare) }.spawn();
        let mut child = child.map_err(|cause| NotStarted {
            program: command.get_program().into(),
            cause,
        })?;
        let start = Instant::now();
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            match next_signal(
                &held,
                (start.elapsed() / 2).clamp(FIRST_LOOK, LONGEST_BETWEEN_LOOKS),
            ) {
                // The terminal sends its signals to the program as well.
                Some(info) if info.si_signo == libc::SIGCHLD || info.si_code == libc::SI_KERNEL => {
                }
                Some(info) => kill(
                    Pid::from_raw(child.id() as i32),
                    Signal::try_from(info.si_signo)?,
                )?,
                None => look(child.id()),
            }
        }
    }
}

fn next_signal(set: &SigSet, limit: Duration) -> Option<libc::siginfo_t> {
    let limit = libc::timespec {
        tv_sec: limit.as_secs() as i64,
        tv_nsec: limit.subsec_nanos().into(),
    };
    // SAFETY: all zeros are a valid `siginfo_t`, and the pointers outlive the call.
    unsafe {
        let mut info = mem::zeroed();
        (libc::sigtimedwait(set.as_ref(), &mut info, &limit) > 0).then_some(info)
    }
}

/// Whether the program was ended from outside, and not by a failure of its own.
pub fn was_interrupted(status: ExitStatus) -> bool {
    let signal = status
        .signal()
        .and_then(|number| Signal::try_from(number).ok());
    signal.is_some_and(|signal| FORWARDED.contains(&signal) || signal == Signal::SIGKILL)
}

/// Ends as the program did: with its status, or of its signal.
pub fn pass_on(status: ExitStatus) -> Result<ExitCode> {
    if let Some(Ok(fatal)) = status.signal().map(Signal::try_from) {
        // The program's core dump is the one that matters.
        nix::sys::prctl::set_dumpable(false)?;
        // SAFETY: no handler is installed. This fails for SIGKILL, which needs no help.
        let _ = unsafe { signal(fatal, SigHandler::SigDfl) };
        SigSet::from(fatal).thread_unblock()?;
        raise(fatal)?;
    }
    Ok(ExitCode::from(
        status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8,
    ))
}
