//! The user's settings that this crate obeys.

use std::time::Duration;

/// The user's choices.
#[derive(Clone, Copy)]
pub struct Options {
    /// The hardware queues of one priority that a GPU may have before channels share them, if the
    /// user has said.
    pub max_queues: Option<usize>,
    /// Whether copies may use the copy engines.
    pub use_sdma: bool,
    /// How long a wait goes without progress before it says so.
    pub stall_notice: Option<Duration>,
    /// How long a wait goes without progress before it fails.
    pub wait_timeout: Option<Duration>,
    /// Tells the user that a wait has been stalled for so long, and on what.
    pub on_stall: fn(Duration, &str),
    /// Tells the user something that no call can return.
    pub on_notice: fn(&str),
}

impl Default for Options {
    /// No limits, and nothing is told.
    fn default() -> Self {
        Self {
            max_queues: None,
            use_sdma: true,
            stall_notice: None,
            wait_timeout: None,
            on_stall: |_, _| {},
            on_notice: |_| {},
        }
    }
}
