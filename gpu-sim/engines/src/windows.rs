//! The CPU's mappings of buffers, watched through page protection.
//!
//! The engines use mappings of their own, so only the client's accesses fault here. A fault is
//! noted or reported, the protection is lifted, and the access goes through.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use gpu_sim_check::Allocations;
use gpu_sim_machine::Rule;

use crate::hazard::{Hazard, Sample, Suspect};
use crate::{Lock, Monitor, Owner};

const PAGE: usize = 4096;
const MAX_HIDDEN_PAGES: usize = 64;

/// Which of the CPU's accesses to a buffer matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    /// None.
    Nothing,
    /// The first write, after which `--check` cannot know what is written.
    FirstWrite,
    /// Writes, which pass through the HDP of the GPU with this index.
    Writes(usize),
    /// Any: the BAR does not show it.
    Everything,
}

/// One `mmap` of a buffer.
#[derive(Clone)]
pub struct Window {
    /// Where the client sees it.
    pub range: Range<usize>,
    /// Where the engines see its first byte.
    pub host: usize,
    /// The protection that the client asked for.
    pub protection: i32,
    /// Which accesses matter.
    pub watch: Watch,
    /// The GPU through whose render node it was mapped, if it was.
    pub render_node: Option<usize>,
    /// Keeps the buffer alive, as a mapping does.
    pub owner: Owner,
}

/// All the windows of a process.
pub struct Windows {
    monitor: Monitor,
    allocations: Option<&'static Allocations>,
    /// Whether `unflushed` or `hidden` may hold anything.
    pending: AtomicBool,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    by_start: BTreeMap<usize, Window>,
    /// The start of each window whose watch has been lifted, and the write that did it.
    unflushed: Vec<(usize, Suspect)>,
    /// The client's address of each dirty byte whose page is closed.
    hidden: Vec<(usize, Sample)>,
}

impl Windows {
    pub(crate) fn new(monitor: Monitor, allocations: Option<&'static Allocations>) -> Self {
        Self {
            monitor,
            allocations,
            pending: AtomicBool::new(false),
            state: Lock::default(),
        }
    }

    /// Starts watching a mapping that has just been made.
    pub fn add(&self, window: Window) {
        if window.watch != Watch::Nothing {
            protect(window.range.clone(), window.watched_protection());
        }
        self.state
            .lock()
            .by_start
            .insert(window.range.start, window);
    }

    /// The GPU through whose render node an address was mapped.
    pub fn render_node_at(&self, address: usize) -> Option<usize> {
        self.state.lock().window_at(address)?.render_node
    }

    /// Whether any window reaches into `range`.
    pub fn overlaps(&self, range: Range<usize>) -> bool {
        self.state
            .lock()
            .by_start
            .range(..range.end)
            .next_back()
            .is_some_and(|(_, last)| last.range.end > range.start)
    }

    /// Forgets whatever lies in a range that is about to be unmapped or replaced. The caller drops
    /// the result once that is done, which may free buffers.
    #[must_use]
    pub fn remove(&self, range: Range<usize>) -> Vec<Window> {
        let mut state = self.state.lock();
        let overlapping = state
            .by_start
            .range(..range.end)
            .rev()
            .take_while(|(_, window)| window.range.end > range.start);
        let removed: Vec<Window> = overlapping.map(|(_, window)| window.clone()).collect();
        for window in &removed {
            state.by_start.remove(&window.range.start);
            state
                .unflushed
                .retain(|(start, _)| *start != window.range.start);
            for rest in [window.range.start..range.start, range.end..window.range.end] {
                if !rest.is_empty() {
                    let host = window.host + (rest.start - window.range.start);
                    state.by_start.insert(
                        rest.start,
                        Window {
                            range: rest,
                            host,
                            ..window.clone()
                        },
                    );
                }
            }
        }
        state.hidden.retain(|(address, _)| !range.contains(address));
        if let Some(allocations) = self.allocations.filter(|_| !removed.is_empty()) {
            allocations.note_cpu_unmapped(&(range.start as u64..range.end as u64));
        }
        removed
    }

    /// Deals with a fault at `address`, and returns whether it was one of ours.
    pub fn handle_fault(&self, address: usize, write: bool) -> bool {
        let mut state = self.state.lock();
        let Some(window) = state.window_at(address).cloned() else {
            return false;
        };
        if window.protection
            & if write {
                libc::PROT_WRITE
            } else {
                libc::PROT_READ
            }
            == 0
        {
            return false;
        }
        let on_page: Vec<_> = state
            .hidden
            .extract_if(.., |(hidden, _)| *hidden / PAGE == address / PAGE)
            .collect();
        if let Some(&(_, sample)) = on_page
            .iter()
            .find(|(hidden, _)| !write && *hidden == address)
        {
            Hazard::Dirty(sample).report(self.monitor, "the CPU");
        }
        if let Some(allocations) = self.allocations.filter(|_| write) {
            allocations.note_cpu_write(window.range.start as u64..window.range.end as u64);
        }
        match window.watch {
            Watch::FirstWrite if write => state.stop_watching(&window),
            Watch::Everything => {
                let message =
                    format_args!("the CPU touched {address:#x}, which is VRAM outside the BAR");
                self.monitor.report(Rule::SmallBar, message);
                state.stop_watching(&window);
            }
            Watch::Writes(_) if write => {
                let hazard = Hazard::InHdp(window.host + (address - window.range.start), address);
                state
                    .unflushed
                    .push((window.range.start, Suspect::new(hazard)));
                self.pending.store(true, Ordering::Release);
            }
            _ => {
                state.restore_page(address);
                return true;
            }
        }
        protect(window.range, window.protection);
        true
    }

    /// Lifts every watch in a forked child, where nobody handles their faults.
    pub fn abandon(&self) {
        for window in self
            .state
            .try_lock()
            .iter()
            .flat_map(|state| state.by_start.values())
        {
            protect(window.range.clone(), window.protection);
        }
    }

    /// The CPU's writes that may still be in an HDP.
    pub(crate) fn unflushed(&self) -> Vec<Suspect> {
        if !self.pending.load(Ordering::Acquire) {
            return Vec::new();
        }
        self.state
            .lock()
            .unflushed
            .iter()
            .map(|(_, suspect)| suspect.clone())
            .collect()
    }

    pub(crate) fn flush_hdp(&self, gpu: usize) {
        self.settle(
            |State {
                 by_start,
                 unflushed,
                 ..
             }| {
                unflushed.retain(|(start, suspect)| {
                    let flushed = by_start
                        .get(start)
                        .filter(|window| window.watch == Watch::Writes(gpu));
                    if let Some(window) = flushed {
                        suspect.clear();
                        protect(window.range.clone(), window.watched_protection());
                    }
                    flushed.is_none()
                });
            },
        );
    }

    /// Closes the page through which the CPU would read a dirty byte.
    pub(crate) fn hide(&self, sample: Sample) {
        let State {
            by_start, hidden, ..
        } = &mut *self.state.lock();
        let offset = |window: &Window| sample.host.wrapping_sub(window.host);
        if hidden.len() < MAX_HIDDEN_PAGES
            && let Some(window) = by_start
                .values()
                .find(|window| offset(window) < window.range.len())
        {
            let address = window.range.start + offset(window);
            protect(page_of(address), libc::PROT_NONE);
            hidden.push((address, sample));
            self.pending.store(true, Ordering::Release);
        }
    }

    /// Opens the pages that were closed for `gpu`'s dirty bytes.
    pub(crate) fn reveal(&self, gpu: usize) {
        self.settle(|state| {
            let revealed: Vec<_> = state
                .hidden
                .extract_if(.., |(_, sample)| sample.origin.gpu == gpu)
                .collect();
            revealed
                .into_iter()
                .for_each(|(address, _)| state.restore_page(address));
        });
    }

    fn settle(&self, action: impl FnOnce(&mut State)) {
        if self.pending.load(Ordering::Acquire) {
            let mut state = self.state.lock();
            action(&mut state);
            self.pending.store(
                !state.unflushed.is_empty() || !state.hidden.is_empty(),
                Ordering::Release,
            );
        }
    }
}

impl Window {
    fn watched_protection(&self) -> i32 {
        match self.watch {
            Watch::Nothing => self.protection,
            Watch::FirstWrite | Watch::Writes(_) => self.protection & !libc::PROT_WRITE,
            Watch::Everything => libc::PROT_NONE,
        }
    }
}

impl State {
    fn window_at(&self, address: usize) -> Option<&Window> {
        self.by_start
            .range(..=address)
            .next_back()
            .map(|entry| entry.1)
            .filter(|window| address < window.range.end)
    }

    fn stop_watching(&mut self, window: &Window) {
        self.by_start
            .entry(window.range.start)
            .and_modify(|window| window.watch = Watch::Nothing);
    }

    fn restore_page(&self, address: usize) {
        self.window_at(address)
            .inspect(|window| protect(page_of(address), window.watched_protection()));
    }
}

fn page_of(address: usize) -> Range<usize> {
    address / PAGE * PAGE..(address / PAGE + 1) * PAGE
}

fn protect(range: Range<usize>, protection: i32) {
    // SAFETY: the range is a mapping of a buffer, and `handle_fault` lets every access through.
    unsafe { libc::mprotect(range.start as *mut _, range.len(), protection) };
}
