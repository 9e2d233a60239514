//! Interrupts on request.
//!
//! Most signals are never slept on, so none interrupts unless a thread has asked. For a compute
//! queue the thread stores the event's mailbox in the signal, where firmware looks when it
//! completes the packet. A copy engine interrupts only by a packet, which the thread appends.
//!
//! The store may come too late, so its sleeper also sets timers. A signal that is certain to be slept
//! on gets its mailbox before it is submitted, and costs one wake-up.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// After this many lost interrupts in a row, firmware is taken to read a signal's mailbox early.
const LOSSES_TO_GIVE_UP: u32 = 3;

/// The answer to a request for an interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// The interrupt will come, or was asked for earlier.
    Granted,
    /// It will come, unless firmware is completing the signal just now and has read the mailbox.
    Racing,
    /// None will come in time, because a copy engine has later work in front of it.
    Refused,
}

/// Makes a copy queue interrupt straight after the copy with a given index, and returns whether it
/// could.
pub struct CopyAlarm(pub Box<dyn Fn(u64) -> bool + Send + Sync>);

/// Counts the requested interrupts that have not come. No path here has run on real firmware, and
/// one that honours no request would otherwise make every sleep late.
#[derive(Default)]
pub(super) struct Losses(AtomicU32);

impl Losses {
    /// Whether every signal must interrupt, from its start. Once true, it stays so.
    #[inline]
    pub fn are_too_many(&self) -> bool {
        self.0.load(Relaxed) >= LOSSES_TO_GIVE_UP
    }

    pub fn note(&self, is_lost: bool) {
        let next = |losses| match losses {
            LOSSES_TO_GIVE_UP.. => None,
            _ if is_lost => Some(losses + 1),
            _ => Some(0),
        };
        if self.0.fetch_update(Relaxed, Relaxed, next) == Ok(LOSSES_TO_GIVE_UP - 1) && is_lost {
            log::info!(
                "interrupts on request do not arrive, so every signal interrupts from now on"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_losses_in_a_row_count_and_then_for_good() {
        let losses = Losses::default();
        for is_lost in [true, true, false, true, true] {
            losses.note(is_lost);
            assert!(!losses.are_too_many());
        }
        for is_lost in [true, false] {
            losses.note(is_lost);
            assert!(losses.are_too_many());
        }
    }
}
