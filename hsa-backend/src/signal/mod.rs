//! Signals: points in a channel that the host and other channels can wait for.

mod completion;
pub mod epoch;
mod first_sight;
mod gate;
mod interrupt;
mod stall;
mod watchlist;

pub use completion::{Position, QueueId, Signal, SignalPool};
pub use epoch::acquire_everywhere;
pub use gate::{Gate, SharedCount};
pub use interrupt::{CopyAlarm, Request};
pub use stall::{Stall, StallSource};
pub use watchlist::Watchlist;
