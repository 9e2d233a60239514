//! The null stream's implicit waits, and the list of a device's streams that may be busy.
//!
//! Neither may cost a launch a shared lock or a write to a shared line. So a stream *announces* itself
//! only for its first work since another stream or a synchronise last looked at it: it joins the list
//! and advances its side's epoch. The other side compares that epoch with the one that it has seen.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use hashlink::LinkedHashMap;
use parking_lot::{Mutex, MutexGuard};

use super::backlog::OnFailure;
use super::failure::{Failure, Report};
use super::{Marker, Role, State, Stream};
use crate::Status;
use crate::error::Result;

const ALL_ROLES: [Role; 3] = [Role::Null, Role::Blocking, Role::NonBlocking];

/// One stream's part in this.
#[derive(Default)]
pub(super) struct Standing {
    listed: bool,
    announced: bool,
    /// The other side's epoch, up to which this stream is ordered after it.
    seen_epoch: u64,
}

#[derive(Default)]
pub struct DeviceStreams {
    /// For each role, the epoch of the side that it waits for. That of non-blocking streams stays 0.
    epochs: [AtomicU64; 3],
    /// For each role, the streams that may be busy or have failed, by id. Taken after a stream's lock.
    listed: [Mutex<LinkedHashMap<u64, Arc<Stream>>>; 3],
    listed_count: AtomicUsize,
    /// The length at which the list is next cleared of idle streams.
    prune_at: AtomicUsize,
    /// The failure of a destroyed stream that nobody has been told of, for the device's next synchronise.
    orphaned_failure: Mutex<Option<Arc<Failure>>>,
}

impl DeviceStreams {
    #[inline]
    fn other_epoch(&self, role: Role) -> u64 {
        self.epochs[role as usize].load(Acquire)
    }

    #[inline]
    pub(super) fn is_in_order(&self, role: Role, standing: &Standing) -> bool {
        standing.announced && standing.seen_epoch == self.other_epoch(role)
    }

    /// Readies a stream for a new step. One that has failed stays so, unless this thread has been told of
    /// that at least as plainly as `told`.
    #[cold]
    pub(super) fn put_in_order<'a>(
        &self,
        stream: &'a Arc<Stream>,
        mut state: MutexGuard<'a, State>,
        told: Report,
    ) -> Result<MutexGuard<'a, State>> {
        let epoch = self.other_epoch(stream.role);
        let mut markers = Vec::new();
        if state.standing.seen_epoch != epoch {
            let other_side = if stream.role == Role::Null { Role::Blocking } else { Role::Null };
            // Unlocked, because the other side may be doing the same to us.
            markers = MutexGuard::unlocked(&mut state, || self.observe(&[other_side]))?;
        } else if !state.standing.listed && self.listed_count.load(Acquire) >= self.prune_at.load(Acquire) {
            MutexGuard::unlocked(&mut state, || self.prune());
        }
        state.failure.take_if(|failure| failure.was_reported_here(told));
        let is_known = |failure: &Arc<Failure>| failure.was_reported_here(Report::InPassing);
        self.announce(stream, &mut state.standing);
        for (_, marker) in markers {
            // A failure spreads to the other side, whose work may read what was never written.
            let on_failure =
                if marker.failure().is_some_and(is_known) { OnFailure::GoOn } else { OnFailure::Inherit };
            stream.wait_locked(&mut state, &marker, on_failure)?;
        }
        state.standing.seen_epoch = state.standing.seen_epoch.max(epoch);
        Ok(state)
    }

    fn announce(&self, stream: &Arc<Stream>, standing: &mut Standing) {
        if !std::mem::replace(&mut standing.listed, true) {
            let mut listed = self.listed[stream.role as usize].lock();
            listed.insert(stream.id, stream.clone());
            self.listed_count.fetch_add(1, Release);
        }
        if !std::mem::replace(&mut standing.announced, true) {
            match stream.role {
                Role::Null => self.epochs[Role::Blocking as usize].fetch_add(1, Release),
                Role::Blocking => self.epochs[Role::Null as usize].fetch_add(1, Release),
                Role::NonBlocking => 0,
            };
        }
    }

    fn snapshot(&self, roles: &[Role]) -> Vec<Arc<Stream>> {
        let mut streams = Vec::new();
        for &role in roles {
            streams.extend(self.listed[role as usize].lock().values().cloned());
        }
        streams
    }

    /// Markers for the unfinished or failed work of the streams with some roles. Idle ones leave the list.
    fn observe(&self, roles: &[Role]) -> Result<Vec<(Arc<Stream>, Marker)>> {
        let mut markers = Vec::new();
        for stream in self.snapshot(roles) {
            let mut state = stream.state.lock();
            state.standing.announced = false;
            if !self.unlist_if_idle(&stream, &mut state) {
                let marker = stream.mark_locked(&mut state)?;
                drop(state);
                markers.extend(marker.map(|marker| (stream, marker)));
            }
        }
        Ok(markers)
    }

    /// `stream` comes from a snapshot of the list.
    fn unlist_if_idle(&self, stream: &Arc<Stream>, state: &mut State) -> bool {
        let is_forgettable = |failure: &Arc<Failure>| {
            is_destroyed(stream) && (failure.was_reported_anywhere() || stream.is_inner())
        };
        if !state.is_idle() || !state.failure.as_ref().is_none_or(is_forgettable) {
            return false;
        }
        if std::mem::take(&mut state.standing.listed) {
            state.standing.announced = false;
            self.listed[stream.role as usize].lock().remove(&stream.id);
            self.listed_count.fetch_sub(1, Release);
        }
        true
    }

    /// Keeps the list in proportion to the busy streams, in programs that never synchronise a device.
    fn prune(&self) {
        for stream in self.snapshot(&ALL_ROLES) {
            let Some(mut state) = stream.state.try_lock() else { continue };
            if !self.unlist_if_idle(&stream, &mut state) && is_destroyed(&stream) {
                if let Some(failure) = state
                    .failure
                    .take()
                    .filter(|failure| !failure.was_reported_anywhere() && !stream.is_inner())
                {
                    *self.orphaned_failure.lock() = Some(failure);
                }
                // Nobody else will mark the end of a destroyed stream.
                stream.mark_locked(&mut state).ok();
            }
        }
        self.prune_at.store(2 * self.listed_count.load(Acquire) + 64, Release);
    }

    /// Whether any stream may have unfinished work.
    #[inline]
    pub fn may_be_busy(&self) -> bool {
        self.listed_count.load(Acquire) != 0
    }

    /// Markers for all unfinished work, each with its stream.
    pub fn markers(&self) -> Result<Vec<(Arc<Stream>, Marker)>> {
        if self.may_be_busy() { self.observe(&ALL_ROLES) } else { Ok(Vec::new()) }
    }

    /// Waits until the GPU is past all work so far. A stream's failure is left for its own waiters.
    pub fn drain(&self) -> Result {
        for (stream, marker) in self.markers()? {
            marker.wait_until_complete(stream.system(), &stream)?;
            self.unlist_if_idle(&stream, &mut stream.state.lock());
        }
        Ok(())
    }

    /// Waits for all work so far, and returns the first failure that this thread has not had from a
    /// synchronise yet.
    pub fn synchronize(&self) -> Result {
        let outcome = if self.may_be_busy() { self.synchronize_roles(&ALL_ROLES) } else { Ok(()) };
        match self.orphaned_failure.lock().take() {
            Some(failure) => outcome.and(Err(failure.error())),
            None => outcome,
        }
    }

    /// The same for the streams with some roles.
    pub(super) fn synchronize_roles(&self, roles: &[Role]) -> Result {
        let mut outcome = Ok(());
        for (stream, marker) in self.observe(roles)? {
            let is_known = |failure: &Arc<Failure>| failure.was_reported_here(Report::BySynchronize);
            // A graph's own streams pass their failures on to the stream that it was launched in.
            let waited = if stream.is_inner() || marker.failure().is_some_and(is_known) {
                marker.wait_until_complete(stream.system(), &stream)
            } else {
                marker
                    .wait(stream.system(), &stream)
                    .inspect_err(|_| marker.report_failure(Report::BySynchronize))
            };
            match waited {
                Ok(()) => drop(self.unlist_if_idle(&stream, &mut stream.state.lock())),
                Err(error) if error.status() == Status::LaunchTimeOut => return Err(error),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// For a reset of the device.
    pub fn forget_failures(&self) {
        self.snapshot(&ALL_ROLES).iter().for_each(|stream| stream.forget_failure());
        self.orphaned_failure.lock().take();
    }

    /// Whether the work of the blocking streams is done.
    pub(super) fn query_blocking(&self) -> Result<bool> {
        let mut is_done = true;
        for (_, marker) in self.observe(&[Role::Blocking])? {
            match marker.failure() {
                Some(failure) if !failure.was_reported_here(Report::InPassing) => {
                    return Err(failure.report(Report::InPassing));
                }
                Some(_) => is_done &= marker.is_complete(),
                None => is_done &= matches!(marker.query(), Ok(true)),
            }
        }
        Ok(is_done)
    }
}

/// Whether only the list and a snapshot of it still hold a stream.
fn is_destroyed(stream: &Arc<Stream>) -> bool {
    Arc::strong_count(stream) == 2
}
