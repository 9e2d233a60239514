//! A thread that runs actions when signals meet conditions.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use coxa_core::Core;
use hsa_backend::{Stall, WaitManner, thread};
use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex};

use super::table::Watch;
use super::wait::Wanted;
use crate::error::Result;

/// How often the thread looks at its signals once a GPU has failed. The host may still change them.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(10);

/// Runs the application's handlers, one at a time. They outlast a stopped queue, since the
/// application may change the signal itself.
pub static HANDLERS: Watcher = Watcher::new("coxa-handlers", false);
/// Starts the copies whose dependencies are done. It is apart, so that no handler holds those up.
pub static DEPENDENCIES: Watcher = Watcher::new("coxa-depends", true);

/// It gets the value that met the condition, or the reason that none will. It returns whether to
/// be called again.
type Action = Box<dyn FnMut(Result<i64>) -> bool + Send>;

struct Entry {
    /// `None` for an action that is due at once.
    wanted: Option<(Wanted, Watch)>,
    action: Action,
}

pub struct Watcher {
    thread_name: &'static str,
    gives_up_when_abandoned: bool,
    has_thread: OnceCell<()>,
    /// No action runs under this lock, and no sleeper is woken under it.
    entries: Mutex<Vec<Entry>>,
    added: Condvar,
    additions: AtomicU64,
}

impl Watcher {
    const fn new(thread_name: &'static str, gives_up_when_abandoned: bool) -> Self {
        Self {
            thread_name,
            gives_up_when_abandoned,
            has_thread: OnceCell::new(),
            entries: Mutex::new(Vec::new()),
            added: Condvar::new(),
            additions: AtomicU64::new(0),
        }
    }

    /// Calls `action` when `wanted` is met, or soon if nothing is wanted.
    pub fn add(
        &'static self,
        core: &'static Core,
        wanted: Option<Wanted>,
        action: impl FnMut(Result<i64>) -> bool + Send + 'static,
    ) -> Result {
        let serve = move || {
            loop {
                thread::survive(|| self.serve_once(core));
            }
        };
        self.has_thread
            .get_or_try_init(|| thread::spawn(self.thread_name, serve))?;
        let wanted = wanted.map(|wanted| {
            let watch = wanted.signal.watch();
            (wanted, watch)
        });
        let mut entries = self.entries.lock();
        entries.push(Entry {
            wanted,
            action: Box::new(action),
        });
        self.additions.fetch_add(1, Relaxed);
        drop(entries);
        self.added.notify_one();
        core.system.wake();
        Ok(())
    }

    /// What an entry's action is to be called with, if it is due.
    fn outcome(&self, entry: &Entry) -> Option<Result<i64>> {
        let Some((wanted, _)) = &entry.wanted else {
            return Some(Ok(0));
        };
        let value = wanted.met();
        // This comes after the load, so that the value of a later signal in the same place is
        // never taken.
        let is_destroyed = wanted.signal.is_destroyed();
        if is_destroyed || (value.is_none() && self.gives_up_when_abandoned) {
            return wanted.check_hope().err().map(Err);
        }
        value.map(Ok)
    }

    fn serve_once(&self, core: &Core) {
        let mut entries = self.entries.lock();
        self.added
            .wait_while(&mut entries, |entries| entries.is_empty());
        let mut due = Vec::new();
        for entry in std::mem::take(&mut *entries) {
            match self.outcome(&entry) {
                Some(outcome) => due.push((entry, outcome)),
                None => entries.push(entry),
            }
        }
        let mut signals = entries.iter().filter_map(|entry| entry.wanted.as_ref());
        let is_polled = signals.any(|(wanted, _)| wanted.signal.is_polled());
        let additions = self.additions.load(Relaxed);
        drop(entries);

        if due.is_empty() {
            self.sleep(core, is_polled, additions);
        }
        for (mut entry, outcome) in due {
            let may_repeat = outcome.is_ok();
            if (entry.action)(outcome) && may_repeat {
                self.entries.lock().push(entry);
            }
        }
    }

    /// Sleeps until an entry is due, or one is added, which may need another manner of sleep.
    fn sleep(&self, core: &Core, is_polled: bool, additions: u64) {
        let manner = WaitManner {
            is_active: false,
            is_polled,
            deadline: None,
        };
        let mut is_over = || {
            let entries = self.entries.lock();
            self.additions.load(Relaxed) != additions
                || entries.iter().any(|entry| self.outcome(entry).is_some())
        };
        // A wait of the runtime's own is never reported as stalled.
        let stall = || Stall {
            what: String::new(),
            progress: 0,
        };
        if core.system.wait_as(manner, &mut is_over, &stall).is_err() {
            std::thread::sleep(PAUSE_AFTER_FAILURE);
        }
    }
}
