//! The null stream's implicit waits, and the list of a device's streams that may be busy.
//!
//! Neither may cost a launch a shared lock, or a write to a shared cache line. So a stream
//! *announces* only its first work since another stream, or a synchronising call, last looked at
//! it. To announce, it joins the list and advances the *work counter* of its side. The null stream
//! is one side, and the blocking streams are the other.
//!
//! Before each step, a stream compares the other side's counter with the one that it has seen. If
//! they differ, it takes a marker from each listed stream of that side, and waits for those. Taking
//! the marker also makes that stream announce its next work.
//!
//! The list's locks are taken after a timeline's. No thread holds the locks of two timelines.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use coxa_core::work::{Failure, LockedTimeline, Marker, OnFailure, Report, Timeline};
use coxa_core::{ErrorKind, Result};
use hashlink::LinkedHashMap;
use parking_lot::Mutex;

/// The list is not pruned while it is shorter than this.
const SHORTEST_PRUNED: usize = 64;

/// How a stream is ordered with its device's null stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Null,
    /// It and the null stream wait for each other's earlier work.
    Blocking,
    NonBlocking,
    /// It does not block either. Its failures are reported by the stream that its graph was
    /// launched in.
    GraphBranch,
}

const ALL_ROLES: [Role; 4] = [
    Role::Null,
    Role::Blocking,
    Role::NonBlocking,
    Role::GraphBranch,
];

/// One stream's part in this. The list keeps it until its work is done, even if the stream is
/// destroyed.
pub(super) struct Member {
    pub timeline: Arc<Timeline>,
    pub role: Role,
    is_destroyed: AtomicBool,
    // The rest is used only under the timeline's lock, which is why relaxed accesses are enough.
    is_listed: AtomicBool,
    has_announced: AtomicBool,
    /// The other side's counter, up to which this stream is ordered after it.
    seen_counter: AtomicU64,
}

impl Member {
    pub fn new(timeline: Arc<Timeline>, role: Role) -> Arc<Self> {
        Arc::new(Self {
            timeline,
            role,
            is_destroyed: AtomicBool::new(false),
            is_listed: AtomicBool::new(false),
            has_announced: AtomicBool::new(false),
            seen_counter: AtomicU64::new(0),
        })
    }

    pub fn set_destroyed(&self) {
        self.is_destroyed.store(true, Release);
    }

    /// Whether the application has yet to hear of a failure of this stream.
    fn must_report(&self, failure: &Failure) -> bool {
        self.role != Role::GraphBranch && !failure.was_reported_anywhere()
    }
}

/// The streams of one device that may be busy or have failed.
#[derive(Default)]
pub struct DeviceStreams {
    /// For each role, the counter of the side that it waits for. It stays 0 for the roles that
    /// wait for none.
    awaited_counters: [AtomicU64; ALL_ROLES.len()],
    /// For each role, its listed streams, by id.
    listed: [Mutex<LinkedHashMap<u64, Arc<Member>>>; ALL_ROLES.len()],
    listed_count: AtomicUsize,
    /// The length at which the list is next cleared of idle streams.
    prune_at: AtomicUsize,
    /// The failure of a destroyed stream that nobody has heard of. The device's next synchronise
    /// returns it.
    orphaned_failure: Mutex<Option<Arc<Failure>>>,
}

impl DeviceStreams {
    fn awaited_counter(&self, role: Role) -> &AtomicU64 {
        &self.awaited_counters[role as usize]
    }

    /// Whether a stream can take a new step without [`put_in_order`](Self::put_in_order). Its
    /// timeline is locked.
    #[inline(always)]
    pub(super) fn is_in_order(&self, member: &Member) -> bool {
        member.has_announced.load(Relaxed)
            && member.seen_counter.load(Relaxed) == self.awaited_counter(member.role).load(Acquire)
    }

    /// Readies a stream for a new step: it announces the work, and adds the null stream's implicit
    /// waits.
    ///
    /// It also clears the stream's failure, if the kind of call that `reported` names has returned
    /// it to this thread.
    #[cold]
    pub(super) fn put_in_order(
        &self,
        member: &Arc<Member>,
        timeline: &mut LockedTimeline<'_>,
        reported: Report,
    ) -> Result {
        let counter = self.awaited_counter(member.role).load(Acquire);
        let mut awaited = Vec::new();
        if member.seen_counter.load(Relaxed) != counter {
            let other_side = if member.role == Role::Null {
                Role::Blocking
            } else {
                Role::Null
            };
            // The lock is let go, because a stream of the other side may be doing the same to this
            // one.
            awaited = timeline.unlocked(|| self.take_markers(&[other_side]))?;
        } else if !member.is_listed.load(Relaxed)
            && self.listed_count.load(Acquire) >= self.prune_at.load(Acquire)
        {
            timeline.unlocked(|| self.prune());
        }
        if timeline
            .failure()
            .is_some_and(|failure| failure.was_reported_here(reported))
        {
            timeline.clear_failure();
        }
        self.announce(member);
        for (_, marker) in awaited {
            // A failure that this thread does not know of spreads, since the new work may read what
            // was never written.
            let is_known = marker
                .failure()
                .is_some_and(|failure| failure.was_reported_here(Report::InPassing));
            timeline.wait_for(
                &marker,
                if is_known {
                    OnFailure::GoOn
                } else {
                    OnFailure::Inherit
                },
            )?;
        }
        member.seen_counter.fetch_max(counter, Relaxed);
        Ok(())
    }

    fn announce(&self, member: &Arc<Member>) {
        // It joins the list first, so that a thread which sees the new count also finds it there.
        if !member.is_listed.swap(true, Relaxed) {
            let mut listed = self.listed[member.role as usize].lock();
            listed.insert(member.timeline.id(), member.clone());
            self.listed_count.fetch_add(1, Release);
        }
        if !member.has_announced.swap(true, Relaxed) {
            let waiting_side = match member.role {
                Role::Null => Role::Blocking,
                Role::Blocking => Role::Null,
                Role::NonBlocking | Role::GraphBranch => return,
            };
            self.awaited_counter(waiting_side).fetch_add(1, Release);
        }
    }

    fn snapshot(&self, roles: &[Role]) -> Vec<Arc<Member>> {
        let mut members = Vec::new();
        for &role in roles {
            members.extend(self.listed[role as usize].lock().values().cloned());
        }
        members
    }

    /// Takes a marker from each stream with one of `roles` that is busy or has failed. Idle ones
    /// leave the list.
    fn take_markers(&self, roles: &[Role]) -> Result<Vec<(Arc<Member>, Marker)>> {
        let mut markers = Vec::new();
        for member in self.snapshot(roles) {
            let mut timeline = member.timeline.lock();
            member.has_announced.store(false, Relaxed);
            if self.unlist_if_idle(&member, &timeline) {
                continue;
            }
            let marker = timeline.mark()?;
            drop(timeline);
            markers.extend(marker.map(|marker| (member, marker)));
        }
        Ok(markers)
    }

    /// Returns whether the stream has no work left, and no failure that anyone could still ask for.
    fn unlist_if_idle(&self, member: &Member, timeline: &LockedTimeline<'_>) -> bool {
        let is_forgettable = |failure: &Arc<Failure>| {
            member.is_destroyed.load(Acquire) && !member.must_report(failure)
        };
        if !timeline.is_idle() || !timeline.failure().is_none_or(is_forgettable) {
            return false;
        }
        if member.is_listed.load(Relaxed) {
            member.is_listed.store(false, Relaxed);
            member.has_announced.store(false, Relaxed);
            self.listed[member.role as usize]
                .lock()
                .remove(&member.timeline.id());
            self.listed_count.fetch_sub(1, Release);
        }
        true
    }

    /// Keeps the list in proportion to the busy streams, in programs that never synchronise a
    /// device.
    fn prune(&self) {
        for member in self.snapshot(&ALL_ROLES) {
            let Some(mut timeline) = member.timeline.try_lock() else {
                continue;
            };
            if self.unlist_if_idle(&member, &timeline) || !member.is_destroyed.load(Acquire) {
                continue;
            }
            if let Some(failure) = timeline.clear_failure()
                && member.must_report(&failure)
            {
                *self.orphaned_failure.lock() = Some(failure);
            }
            // A stream is seen to be idle only by a marker, and nobody else will put one in a
            // destroyed stream.
            timeline.mark().ok();
        }
        self.prune_at.store(
            2 * self.listed_count.load(Acquire) + SHORTEST_PRUNED,
            Release,
        );
    }

    /// Whether any stream may have unfinished work.
    pub fn may_be_busy(&self) -> bool {
        self.listed_count.load(Acquire) != 0
    }

    fn take_all_markers(&self) -> Result<Vec<(Arc<Member>, Marker)>> {
        if self.may_be_busy() {
            self.take_markers(&ALL_ROLES)
        } else {
            Ok(Vec::new())
        }
    }

    /// Markers for all unfinished work, each with its timeline.
    pub fn markers(&self) -> Result<Vec<(Arc<Timeline>, Marker)>> {
        let markers = self.take_all_markers()?.into_iter();
        Ok(markers
            .map(|(member, marker)| (member.timeline.clone(), marker))
            .collect())
    }

    /// Waits until the GPU is past all work so far. A stream's failure is left for its own waiters.
    pub fn drain(&self) -> Result {
        for (member, marker) in self.take_all_markers()? {
            marker.wait_until_complete(member.timeline.system(), &member.timeline)?;
            self.unlist_if_idle(&member, &member.timeline.lock());
        }
        Ok(())
    }

    /// Waits for all work so far. It returns the first failure that no synchronising call has given
    /// this thread yet.
    pub fn synchronize(&self) -> Result {
        let outcome = self
            .take_all_markers()
            .and_then(|markers| self.wait_for_all(markers));
        match self.orphaned_failure.lock().take() {
            Some(failure) => outcome.and(Err(failure.error())),
            None => outcome,
        }
    }

    /// The same for the blocking streams alone.
    pub(super) fn synchronize_blocking(&self) -> Result {
        self.wait_for_all(self.take_markers(&[Role::Blocking])?)
    }

    fn wait_for_all(&self, markers: Vec<(Arc<Member>, Marker)>) -> Result {
        let mut outcome = Ok(());
        for (member, marker) in markers {
            let timeline = &member.timeline;
            let is_known = marker
                .failure()
                .is_some_and(|failure| failure.was_reported_here(Report::BySynchronize));
            let waited = if is_known || member.role == Role::GraphBranch {
                marker.wait_until_complete(timeline.system(), timeline)
            } else {
                marker.wait(timeline.system(), timeline, Report::BySynchronize)
            };
            match waited {
                Ok(()) => drop(self.unlist_if_idle(&member, &timeline.lock())),
                // The user's limit is for the whole call, so the other streams are not waited for.
                Err(error) if error.kind() == ErrorKind::TimedOut => return Err(error),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// Whether the work of the blocking streams is done.
    pub(super) fn query_blocking(&self) -> Result<bool> {
        let mut is_done = true;
        for (_, marker) in self.take_markers(&[Role::Blocking])? {
            // This is read first, because a marker fails before it completes.
            is_done &= marker.is_complete();
            if let Some(failure) = marker.failure()
                && !failure.was_reported_here(Report::InPassing)
            {
                return Err(failure.report(Report::InPassing));
            }
        }
        Ok(is_done)
    }

    /// Lets every stream take work again, for a reset of the device.
    pub fn forget_failures(&self) {
        for member in self.snapshot(&ALL_ROLES) {
            member.timeline.lock().clear_failure();
        }
        self.orphaned_failure.lock().take();
    }
}
