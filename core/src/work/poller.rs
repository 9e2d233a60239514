//! One thread's sleep on behalf of any number of timelines that wait for something outside this
//! process's GPU work: another process's events, semaphores, or words of memory.
//!
//! Each of those has its own way of sleeping, so each source has a poller. Its thread exists only
//! while some timeline waits.

use std::fmt::Display;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use hsa_backend::{Stall, System, thread};
use parking_lot::{Condvar, Mutex};

use super::continuation::Continuation;
use super::workers::LINGER;
use crate::error::{Error, Result};

/// Something that a timeline waits for. It displays as a noun phrase, for the notice of a stalled
/// wait.
pub trait Condition: Display + Send + Sized + 'static {
    /// Waits for at most `limit` until any of the conditions is met, or never will be. It returns
    /// the position and the outcome of each such condition, in rising order. `all` is never
    /// empty.
    ///
    /// It may return early, and must once [`interrupt`](Self::interrupt) is called.
    /// `was_interrupted` tells whether that has happened already, for a source that does not
    /// remember an interrupt itself.
    fn wait_any(
        all: &[Self],
        limit: Duration,
        was_interrupted: &dyn Fn() -> bool,
    ) -> Result<Vec<(usize, Result)>>;

    /// Ends a `wait_any` that `poller` is making for other conditions of the same source.
    fn interrupt(&self, poller: &Thread);
}

/// The waits for one source's conditions, and the thread that serves them.
pub struct Poller<C> {
    state: Mutex<State<C>>,
    added: Condvar,
}

struct State<C> {
    /// The waits that the thread has not picked up yet.
    added_waits: Vec<(C, Continuation)>,
    has_thread: bool,
    /// The thread, while it is in `wait_any`.
    sleeper: Option<Thread>,
}

/// The waits that the thread has picked up, the oldest first.
struct Waits<C> {
    conditions: Vec<C>,
    continuations: Vec<Continuation>,
}

impl<C> Default for Poller<C> {
    fn default() -> Self {
        let state = State {
            added_waits: Vec::new(),
            has_thread: false,
            sleeper: None,
        };
        Self {
            state: Mutex::new(state),
            added: Condvar::new(),
        }
    }
}

impl<C: Condition> Poller<C> {
    pub(crate) fn add(self: &Arc<Self>, condition: C, continuation: Continuation) -> Result {
        let mut state = self.state.lock();
        if !state.has_thread {
            let poller = self.clone();
            let system = continuation.system;
            thread::spawn("coxa-poll", move || poller.serve(system))?;
            state.has_thread = true;
        }
        if let Some(sleeper) = state.sleeper.take() {
            condition.interrupt(&sleeper);
        }
        state.added_waits.push((condition, continuation));
        self.added.notify_one();
        Ok(())
    }

    fn serve(&self, system: &System) {
        let mut waits = Waits {
            conditions: Vec::new(),
            continuations: Vec::new(),
        };
        while self.pick_up(&mut waits) {
            let outcome = thread::survive(|| self.wait_for_oldest(system, &mut waits));
            if let Err(error) = outcome.unwrap_or_else(|| Err(Error::panicked())) {
                self.state.lock().sleeper = None;
                waits.conditions.clear();
                for continuation in waits.continuations.drain(..) {
                    continuation.finish(Err(error.clone()));
                }
            }
        }
    }

    /// Takes over the waits that were added. Returns false if there has been none for a while, and
    /// the thread is to end.
    fn pick_up(&self, waits: &mut Waits<C>) -> bool {
        let mut state = self.state.lock();
        if waits.conditions.is_empty() {
            self.added
                .wait_while_for(&mut state, |state| state.added_waits.is_empty(), LINGER);
        }
        for (condition, continuation) in state.added_waits.drain(..) {
            waits.conditions.push(condition);
            waits.continuations.push(continuation);
        }
        state.has_thread = !waits.conditions.is_empty();
        state.has_thread
    }

    /// Serves all waits until the oldest has ended. A stall notice names that one.
    fn wait_for_oldest(&self, system: &System, waits: &mut Waits<C>) -> Result {
        let oldest = waits.conditions[0].to_string();
        system.wait_outside(
            &|| Stall {
                what: oldest.clone(),
                progress: 0,
            },
            |limit| {
                self.pick_up(waits);
                let mut state = self.state.lock();
                let limit = if state.added_waits.is_empty() {
                    limit
                } else {
                    Duration::ZERO
                };
                state.sleeper = Some(std::thread::current());
                drop(state);
                let ended = C::wait_any(&waits.conditions, limit, &|| {
                    self.state.lock().sleeper.is_none()
                })?;
                self.state.lock().sleeper = None;
                let oldest_has_ended = ended.first().is_some_and(|(position, _)| *position == 0);
                // They are removed from the back, so that the positions of the others stay valid.
                let mut finished = Vec::new();
                for (position, outcome) in ended.into_iter().rev() {
                    waits.conditions.remove(position);
                    finished.push((waits.continuations.remove(position), outcome));
                }
                for (continuation, outcome) in finished.into_iter().rev() {
                    continuation.finish(outcome);
                }
                Ok(oldest_has_ended)
            },
        )
    }
}
