//! One thread's sleep on behalf of any number of streams that wait for something outside this process's
//! GPU work: another process's events, semaphores, or words of memory.
//!
//! Each of those has its own way of sleeping, so each source has a poller. Its thread exists only
//! while some stream waits.

use std::fmt::Display;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use hsa_backend::{Stall, System, thread};
use parking_lot::{Condvar, Mutex};

use super::host_step::Continuation;
use super::workers::LINGER;
use crate::error::{Error, Result};

/// Something that a stream waits for. It shows as a noun phrase.
pub trait Condition: Display + Send + Sized + 'static {
    /// Waits for at most `limit`, and returns the positions of the conditions that are met or never
    /// will be, in rising order. It may return sooner, and must once [`interrupt`](Self::interrupt) is
    /// called. `has_news` says whether that has happened before this call.
    fn wait_any(all: &[Self], limit: Duration, has_news: &dyn Fn() -> bool) -> Result<Vec<(usize, Result)>>;

    /// Ends a `wait_any` that `poller` is making for other conditions of the same source.
    fn interrupt(&self, poller: &Thread);
}

pub struct Poller<C> {
    state: Mutex<State<C>>,
    added: Condvar,
}

struct State<C> {
    /// The waits that the thread has not picked up yet.
    news: Vec<(C, Continuation)>,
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
        let state = State { news: Vec::new(), has_thread: false, sleeper: None };
        Self { state: Mutex::new(state), added: Condvar::new() }
    }
}

impl<C: Condition> Poller<C> {
    pub(super) fn add(self: &Arc<Self>, condition: C, continuation: Continuation) -> Result {
        let mut state = self.state.lock();
        if !state.has_thread {
            let poller = self.clone();
            let system = continuation.system();
            thread::spawn("coxa-poll", move || poller.serve(system))?;
            state.has_thread = true;
        }
        if let Some(sleeper) = state.sleeper.take() {
            condition.interrupt(&sleeper);
        }
        state.news.push((condition, continuation));
        self.added.notify_one();
        Ok(())
    }

    fn serve(&self, system: &System) {
        let mut waits = Waits { conditions: Vec::new(), continuations: Vec::new() };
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

    /// Takes in the news. Returns false if nothing has been waiting for a while, and the thread is to end.
    fn pick_up(&self, waits: &mut Waits<C>) -> bool {
        let mut state = self.state.lock();
        if waits.conditions.is_empty() {
            self.added.wait_while_for(&mut state, |state| state.news.is_empty(), LINGER);
        }
        for (condition, continuation) in state.news.drain(..) {
            waits.conditions.push(condition);
            waits.continuations.push(continuation);
        }
        state.has_thread = !waits.conditions.is_empty();
        state.has_thread
    }

    /// Serves all waits until the oldest has ended, which is the one that a stall notice names.
    fn wait_for_oldest(&self, system: &System, waits: &mut Waits<C>) -> Result {
        let oldest = waits.conditions[0].to_string();
        system.wait_outside(&|| Stall { what: oldest.clone(), progress: 0 }, |limit| {
            self.pick_up(waits);
            let mut state = self.state.lock();
            let limit = if state.news.is_empty() { limit } else { Duration::ZERO };
            state.sleeper = Some(std::thread::current());
            drop(state);
            let ended = C::wait_any(&waits.conditions, limit, &|| self.state.lock().sleeper.is_none())?;
            self.state.lock().sleeper = None;
            let oldest_has_ended = ended.first().is_some_and(|(position, _)| *position == 0);
            // Backwards, so that a removal moves only conditions that stay.
            let mut finished = Vec::new();
            for (position, outcome) in ended.into_iter().rev() {
                waits.conditions.remove(position);
                finished.push((waits.continuations.remove(position), outcome));
            }
            for (continuation, outcome) in finished.into_iter().rev() {
                continuation.finish(outcome);
            }
            Ok(oldest_has_ended)
        })
    }
}
