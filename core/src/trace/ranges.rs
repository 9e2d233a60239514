//! The ranges that a program has opened through ROCTX and not yet closed.

use std::collections::HashMap;

use super::clock::Nanoseconds;
use super::events::Events;

pub const CATEGORY: &str = "roctx";

/// What a range belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    /// A thread's ranges nest.
    Thread(u64),
    /// One with an id may end on any thread, and overlap any other.
    Id(u64),
}

struct OpenRange {
    name: String,
    thread: u64,
    start: Nanoseconds,
}

#[derive(Default)]
pub struct Ranges(HashMap<Owner, Vec<OpenRange>>);

impl Ranges {
    pub fn open(&mut self, owner: Owner, thread: u64, name: String, start: Nanoseconds) {
        self.0.entry(owner).or_default().push(OpenRange {
            name,
            thread,
            start,
        });
    }

    /// Ends the owner's innermost range. If events have been recorded `since` some time, it writes
    /// the part of the range from then on.
    pub fn close(
        &mut self,
        owner: Owner,
        events: &mut Events,
        since: Option<Nanoseconds>,
        end: Nanoseconds,
    ) {
        // A range may have begun before Coxa was loaded.
        let Some(stack) = self.0.get_mut(&owner) else {
            return;
        };
        if let (Some(range), Some(since)) = (stack.pop(), since) {
            range.write(owner, events, since, end);
        }
        if stack.is_empty() {
            self.0.remove(&owner);
        }
    }

    /// Writes the part of each range that lies between two times, and leaves it open.
    pub fn write_all(&self, events: &mut Events, since: Nanoseconds, end: Nanoseconds) {
        for (&owner, stack) in &self.0 {
            for range in stack {
                range.write(owner, events, since, end);
            }
        }
    }
}

impl OpenRange {
    fn write(&self, owner: Owner, events: &mut Events, since: Nanoseconds, end: Nanoseconds) {
        let time = self.start.max(since)..end;
        match owner {
            Owner::Thread(_) => events.slice(self.thread, CATEGORY, &self.name, time),
            Owner::Id(id) => events.free_slice(self.thread, CATEGORY, &self.name, id, time),
        }
    }
}
