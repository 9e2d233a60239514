//! Where the trace starts: in the process, and in each call.

use super::clock::Nanoseconds;
use super::{recorder, roctx};
use crate::settings;

/// Turns tracing on if the user has asked for it. It is called once, as the library loads.
pub fn start_if_asked() {
    if let Some(path) = settings::path("COXA_TRACE") {
        recorder::start(path);
        roctx::listen_from_the_start();
    }
}

/// The time at which an API call begins, or `None` if it is not to be recorded.
pub fn begin_call() -> Option<Nanoseconds> {
    if !recorder::has_file() || device_rocm::fork::is_child() {
        return None;
    }
    roctx::listen_to_new_copies();
    recorder::call_start()
}
