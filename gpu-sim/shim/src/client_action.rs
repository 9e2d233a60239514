//! What the client believes it has installed for one signal.
//!
//! Any thread may change it while another thread's signal handler reads it. A handler can take no
//! lock, so the function and its flags, which must be seen together, share one atomic word.

use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use libc::{SA_RESETHAND, sigaction as Action};

/// A user address has 47 bits. Linux uses only the lowest and the highest byte of `sa_flags`.
const LOW_FLAGS_SHIFT: u32 = 48;
const HIGH_FLAGS_SHIFT: u32 = 56;
const HANDLER_MASK: u64 = (1 << LOW_FLAGS_SHIFT) - 1;
const DEFAULT_ACTION: u64 = 0;

pub(crate) struct ClientAction {
    handler_and_flags: AtomicU64,
    /// Linux has 64 signals. The mask is only ever handed back to the client.
    mask: AtomicU64,
}

impl ClientAction {
    pub(crate) const fn new() -> Self {
        Self {
            handler_and_flags: AtomicU64::new(DEFAULT_ACTION),
            mask: AtomicU64::new(0),
        }
    }

    pub(crate) fn get(&self) -> Action {
        unpack(
            self.handler_and_flags.load(Acquire),
            self.mask.load(Acquire),
        )
    }

    /// Returns the action that was there before.
    pub(crate) fn replace(&self, new: &Action) -> Action {
        let [low_flags, _, _, high_flags] = new.sa_flags.to_le_bytes().map(u64::from);
        let handler = new.sa_sigaction as u64 & HANDLER_MASK;
        let word = handler | low_flags << LOW_FLAGS_SHIFT | high_flags << HIGH_FLAGS_SHIFT;
        // SAFETY: a `sigset_t` is an array of words.
        let mask = unsafe { (&raw const new.sa_mask).cast::<u64>().read() };
        unpack(
            self.handler_and_flags.swap(word, AcqRel),
            self.mask.swap(mask, AcqRel),
        )
    }

    /// The action for a signal that has arrived. One with `SA_RESETHAND` is given out only once.
    pub(crate) fn take_for_delivery(&self) -> Action {
        let reset = |word| (unpack(word, 0).sa_flags & SA_RESETHAND != 0).then_some(DEFAULT_ACTION);
        let (Ok(word) | Err(word)) = self.handler_and_flags.fetch_update(AcqRel, Acquire, reset);
        unpack(word, self.mask.load(Acquire))
    }
}

fn unpack(word: u64, mask: u64) -> Action {
    // SAFETY: all zeros are the default action.
    let mut action: Action = unsafe { mem::zeroed() };
    action.sa_sigaction = (word & HANDLER_MASK) as usize;
    action.sa_flags = i32::from_le_bytes([
        (word >> LOW_FLAGS_SHIFT) as u8,
        0,
        0,
        (word >> HIGH_FLAGS_SHIFT) as u8,
    ]);
    // SAFETY: a `sigset_t` is an array of words.
    unsafe { (&raw mut action.sa_mask).cast::<u64>().write(mask) };
    action
}
