//! Telling the user, on stderr, why a call failed or what it is waiting for.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Write;
use std::sync::{LazyLock, Once};
use std::time::Duration;

use log::Level;
use parking_lot::Mutex;

use crate::error::Severity;
use crate::{call, settings};

/// A failing loop must not flood the terminal, so each call and code shows this many different
/// messages.
const MESSAGES_PER_CALL: usize = 8;

/// Sends the log to stderr, at the level that the user has set.
pub fn start_logging() {
    static START: Once = Once::new();
    START.call_once(|| {
        let mut logger = env_logger::Builder::new();
        logger.parse_filters(&settings::log_filter());
        logger.format(|out, record| writeln!(out, "coxa: {}", record.args()));
        // The `coxa` command links this crate too, and may have a logger of its own.
        logger.try_init().ok();
    });
}

/// Reports that `call` returns the error code named `code`. A repeated message is logged as
/// information only.
#[cold]
pub fn failure(call: &'static str, code: &'static str, severity: Severity, cause: &dyn Display) {
    start_logging();
    let message = cause.to_string();
    let level = match severity {
        // Every call repeats a sticky error, so it counts as shown whichever call showed it.
        Severity::Sticky if is_new("", code, &message) => Level::Error,
        Severity::Plain if is_new(call, code, &message) => Level::Warn,
        Severity::Sticky | Severity::Plain | Severity::Expected => Level::Info,
    };
    log::log!(level, "{call}: {message} [{code}]");
}

/// Notes that a message is shown, and returns false if it has been before, or if too many others
/// have.
fn is_new(call: &'static str, code: &'static str, message: &str) -> bool {
    type MessagesByCallAndCode = HashMap<(&'static str, &'static str), Vec<String>>;
    static SHOWN: LazyLock<Mutex<MessagesByCallAndCode>> = LazyLock::new(Mutex::default);
    // In a forked child the lock may stay held for ever. Saying something twice is harmless.
    let Some(mut shown) = SHOWN.try_lock() else {
        return true;
    };
    let messages = shown.entry((call, code)).or_default();
    if messages.len() >= MESSAGES_PER_CALL || messages.iter().any(|known| known == message) {
        return false;
    }
    messages.push(message.into());
    true
}

/// Reports that this thread's wait for `what` has made no progress for a while.
pub(crate) fn stall(waited: Duration, what: &str) {
    let waiter = call::name().unwrap_or("a stream");
    log::warn!(
        "{waiter} is still waiting, after {} s without progress, for {what}",
        waited.as_secs_f64()
    );
}

/// Reports something that no call can return.
pub(crate) fn notice(text: &str) {
    log::warn!("{text}");
}

/// A size as an adjective, such as "4 MiB" or "100-byte".
pub fn bytes(size: u64) -> String {
    for (unit, name) in [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")] {
        if size != 0 && size.is_multiple_of(unit) {
            return format!("{} {name}", size / unit);
        }
    }
    format!("{size}-byte")
}
