//! Watching many signals at a cost that does not depend on their number.
//!
//! A hardware queue completes its signals in order, so only the earliest of each queue is looked
//! at.

use std::collections::{BTreeMap, HashMap};

use super::completion::{Position, QueueId, Signal};

/// What a watchlist needs to know of a signal.
pub trait Watched: Clone {
    /// Where it was submitted.
    fn position(&self) -> Position;
    /// Whether it has been reached.
    fn is_complete(&self) -> bool;
}

impl Watched for Signal {
    fn position(&self) -> Position {
        Signal::position(self)
    }

    fn is_complete(&self) -> bool {
        Signal::is_complete(self)
    }
}

/// A set of keys, each with some signals. A key is *due* once any of its signals is complete.
pub struct Watchlist<S = Signal> {
    /// Each queue's signals, by their index and their key.
    by_queue: HashMap<QueueId, BTreeMap<(u64, u64), S>>,
    /// Where each key's signals are.
    positions: HashMap<u64, Vec<Position>>,
}

impl<S> Default for Watchlist<S> {
    fn default() -> Self {
        Self {
            by_queue: HashMap::new(),
            positions: HashMap::new(),
        }
    }
}

impl<S: Watched> Watchlist<S> {
    /// Watches submitted signals for `key`, in place of any that it had.
    pub fn insert(&mut self, key: u64, signals: &[S]) {
        self.remove(key);
        let mut positions = Vec::with_capacity(signals.len());
        for signal in signals {
            let position = signal.position();
            self.by_queue
                .entry(position.queue)
                .or_default()
                .insert((position.index, key), signal.clone());
            positions.push(position);
        }
        self.positions.insert(key, positions);
    }

    /// Stops watching for `key`.
    pub fn remove(&mut self, key: u64) {
        for position in self.positions.remove(&key).unwrap_or_default() {
            let Some(signals) = self.by_queue.get_mut(&position.queue) else {
                continue;
            };
            signals.remove(&(position.index, key));
            if signals.is_empty() {
                self.by_queue.remove(&position.queue);
            }
        }
    }

    /// Whether it watches nothing.
    pub fn is_empty(&self) -> bool {
        self.by_queue.is_empty()
    }

    /// A key that is due, if any is. It stays until it is removed.
    pub fn due(&self) -> Option<u64> {
        let mut earliest = self.by_queue.values().filter_map(BTreeMap::first_key_value);
        earliest
            .find(|(_, signal)| signal.is_complete())
            .map(|(&(_, key), _)| key)
    }

    /// The signal that each queue will complete first. No key falls due before one of these.
    pub fn earliest(&self) -> impl Iterator<Item = &S> {
        let queues = self.by_queue.values();
        queues.filter_map(|signals| signals.values().next())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// A queue that has completed its first `reached` signals.
    #[derive(Default)]
    struct Queue {
        reached: Cell<u64>,
        checks: Cell<usize>,
    }

    #[derive(Clone)]
    struct Fake<'a>(&'a Queue, Position);

    impl Watched for Fake<'_> {
        fn position(&self) -> Position {
            self.1
        }

        fn is_complete(&self) -> bool {
            self.0.checks.set(self.0.checks.get() + 1);
            self.1.index < self.0.reached.get()
        }
    }

    #[test]
    fn keys_fall_due_in_queue_order_and_only_the_earliest_is_looked_at() {
        let queue = Queue::default();
        let mut list = Watchlist::default();
        for index in (0..1000).rev() {
            list.insert(
                5000 + index,
                &[Fake(
                    &queue,
                    Position {
                        queue: QueueId(1),
                        index,
                    },
                )],
            );
        }
        assert_eq!((list.due(), queue.checks.get()), (None, 1));
        queue.reached.set(2);
        for key in [5000, 5001] {
            assert_eq!(list.due(), Some(key));
            list.remove(key);
        }
        assert_eq!(list.due(), None);
    }

    #[test]
    fn a_key_is_due_on_any_of_its_signals_and_leaves_nothing_behind() {
        let queues = [Queue::default(), Queue::default()];
        let signal = |queue_id: u64| {
            Fake(
                &queues[queue_id as usize],
                Position {
                    queue: QueueId(queue_id),
                    index: 0,
                },
            )
        };
        let mut list = Watchlist::default();
        list.insert(7, &[signal(0)]);
        list.insert(7, &[signal(0), signal(1)]);
        queues[1].reached.set(1);
        assert_eq!(list.due(), Some(7));
        list.remove(7);
        assert!(list.is_empty() && list.positions.is_empty());
    }
}
