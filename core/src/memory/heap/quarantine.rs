//! Freed memory that rests before it is reused, so that a tool can see a use after the free.

use std::collections::VecDeque;

use super::block::Pages;

const MAX_BYTES: u64 = 128 << 20;

/// The pages that were freed last, the oldest first.
#[derive(Default)]
pub struct Quarantine {
    resting: VecDeque<Pages>,
    bytes: u64,
}

impl Quarantine {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Takes pages in, and returns those for which there is no more room.
    pub fn admit(&mut self, pages: Pages) -> Vec<Pages> {
        if pages.size > MAX_BYTES {
            return vec![pages];
        }
        self.bytes += pages.size;
        self.resting.push_back(pages);
        self.shrink_to(MAX_BYTES)
    }

    /// Returns the oldest pages, until at most `bytes` are left.
    pub fn shrink_to(&mut self, bytes: u64) -> Vec<Pages> {
        let mut released = Vec::new();
        while self.bytes > bytes
            && let Some(pages) = self.resting.pop_front()
        {
            self.bytes -= pages.size;
            released.push(pages);
        }
        released
    }
}
