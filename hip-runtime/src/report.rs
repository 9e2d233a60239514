//! Telling the user, on stderr, why a call failed or what it is waiting for.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Once;
use std::time::Duration;

use log::Level;
use parking_lot::Mutex;

use crate::error::{Error, Kind};
use crate::{Status, settings, status, thread_state};

/// A failing loop must not flood the terminal: this many different messages for each call and code.
const MESSAGES_PER_CALL: usize = 8;

pub fn start_logging() {
    static START: Once = Once::new();
    START.call_once(|| {
        let mut logger = env_logger::Builder::new();
        logger
            .parse_filters(&settings::log_filter())
            .format(|out, record| writeln!(out, "coxa: {}", record.args()));
        // The `coxa` command links this crate too, and may have a logger of its own.
        logger.try_init().ok();
    });
}

#[cold]
pub fn failure(call: &'static str, error: &Error) {
    if error.status() == Status::NotReady {
        return;
    }
    start_logging();
    let level = match error.kind() {
        Kind::Expected => Level::Info,
        Kind::Sticky if is_new("", error) => Level::Error,
        Kind::Plain if is_new(call, error) => Level::Warn,
        Kind::Sticky | Kind::Plain => Level::Info,
    };
    let code =
        status::describe(error.status() as u32).map(|(name, _)| name.to_string_lossy()).unwrap_or_default();
    log::log!(level, "{call}: {error} [{code}]");
}

fn is_new(call: &'static str, error: &Error) -> bool {
    type Shown = HashMap<(&'static str, Status), Vec<String>>;
    static SHOWN: Mutex<Option<Shown>> = Mutex::new(None);
    // In a forked child the lock may be held for ever. Saying something twice is harmless.
    let Some(mut shown) = SHOWN.try_lock() else { return true };
    let (messages, message) =
        (shown.get_or_insert_default().entry((call, error.status())).or_default(), error.to_string());
    let is_new = messages.len() < MESSAGES_PER_CALL && !messages.contains(&message);
    if is_new {
        messages.push(message);
    }
    is_new
}

pub fn stall(waited: Duration, what: &str) {
    let call = thread_state::with(|thread| thread.call.get());
    let waiter = if call.is_empty() { "a stream" } else { call };
    log::warn!("{waiter} is still waiting, after {} s without progress, for {what}", waited.as_secs_f64());
}

pub fn notice(text: &str) {
    log::warn!("{text}");
}

/// A size as a person would say it.
pub fn bytes(size: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| size != 0 && size.is_multiple_of(1 << shift)) {
        Some((shift, unit)) => format!("{} {unit}", size >> shift),
        None => format!("{size}-byte"),
    }
}
