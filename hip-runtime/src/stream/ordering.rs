//! The null stream's implicit waits, and the list of a device's streams that may be busy.
//!
//! Neither may cost a launch a shared lock or a write to a shared line. So a stream *announces* itself
//! only for its first work since another stream or a synchronise last looked at it: it joins the list
//! and advances its side's epoch. The other side compares that epoch with the one that it has seen.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::{Mutex, MutexGuard};

use super::{Marker, Role, State, Stream};
use crate::error::Result;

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
    /// Taken after a stream's lock, never before.
    listed: Mutex<Vec<Arc<Stream>>>,
    listed_count: AtomicUsize,
    /// The length at which the list is next cleared of idle streams.
    prune_at: AtomicUsize,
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

    #[cold]
    pub(super) fn put_in_order<'a>(
        &self,
        stream: &'a Arc<Stream>,
        mut state: MutexGuard<'a, State>,
    ) -> Result<MutexGuard<'a, State>> {
        let epoch = self.other_epoch(stream.role);
        let mut markers = Vec::new();
        if state.standing.seen_epoch != epoch {
            let other_side = if stream.role == Role::Null { Role::Blocking } else { Role::Null };
            // Unlocked, because the other side may be doing the same to us.
            markers = MutexGuard::unlocked(&mut state, || self.observe(|other| other.role == other_side))?;
        } else if !state.standing.listed && self.listed_count.load(Acquire) >= self.prune_at.load(Acquire) {
            MutexGuard::unlocked(&mut state, || self.prune());
        }
        if let Some(failure) = state.failure.take() {
            return Err(failure);
        }
        self.announce(stream, &mut state.standing);
        markers.iter().try_for_each(|(_, marker)| stream.wait_locked(&mut state, marker))?;
        state.standing.seen_epoch = state.standing.seen_epoch.max(epoch);
        Ok(state)
    }

    fn announce(&self, stream: &Arc<Stream>, standing: &mut Standing) {
        if !std::mem::replace(&mut standing.listed, true) {
            let mut listed = self.listed.lock();
            listed.push(stream.clone());
            self.listed_count.store(listed.len(), Release);
        }
        if !std::mem::replace(&mut standing.announced, true) {
            match stream.role {
                Role::Null => self.epochs[Role::Blocking as usize].fetch_add(1, Release),
                Role::Blocking => self.epochs[Role::Null as usize].fetch_add(1, Release),
                Role::NonBlocking => 0,
            };
        }
    }

    fn snapshot(&self, wanted: impl Fn(&Stream) -> bool) -> Vec<Arc<Stream>> {
        self.listed.lock().iter().filter(|stream| wanted(stream)).cloned().collect()
    }

    pub(super) fn blocking_streams(&self) -> Vec<Arc<Stream>> {
        self.snapshot(|stream| stream.role == Role::Blocking)
    }

    /// Markers for the unfinished work of some streams. Idle ones leave the list.
    fn observe(&self, wanted: impl Fn(&Stream) -> bool) -> Result<Vec<(Arc<Stream>, Marker)>> {
        let mut markers = Vec::new();
        for stream in self.snapshot(wanted) {
            let mut state = stream.state.lock();
            state.standing.announced = false;
            if !self.unlist_if_idle(&stream, &mut state) {
                let marker = stream.mark_locked(&mut state, false)?;
                drop(state);
                markers.extend(marker.map(|marker| (stream, marker)));
            }
        }
        Ok(markers)
    }

    fn unlist_if_idle(&self, stream: &Arc<Stream>, state: &mut State) -> bool {
        let leaves = state.is_idle() && state.failure.is_none();
        if leaves && std::mem::take(&mut state.standing.listed) {
            state.standing.announced = false;
            let mut listed = self.listed.lock();
            if let Some(position) = listed.iter().position(|other| Arc::ptr_eq(other, stream)) {
                listed.swap_remove(position);
            }
            self.listed_count.store(listed.len(), Release);
        }
        leaves
    }

    /// Keeps the list in proportion to the busy streams, in programs that never synchronise a device.
    fn prune(&self) {
        for stream in self.snapshot(|_| true) {
            let Some(mut state) = stream.state.try_lock() else { continue };
            // Only the list and our snapshot hold a destroyed stream. Nobody else will mark its end.
            if !self.unlist_if_idle(&stream, &mut state) && Arc::strong_count(&stream) == 2 {
                state.failure = None;
                stream.mark_locked(&mut state, false).ok();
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
        if self.may_be_busy() { self.observe(|_| true) } else { Ok(Vec::new()) }
    }

    /// The same, for the streams that no thread is blocked in.
    pub fn markers_without_blocking(&self) -> Vec<Marker> {
        let mark = |stream: &Arc<Stream>| stream.mark_locked(&mut *stream.state.try_lock()?, false).ok()?;
        self.snapshot(|_| true).iter().filter_map(mark).collect()
    }

    /// Waits for all work so far, and returns the first failure of any stream.
    pub fn synchronize(&self) -> Result {
        if !self.may_be_busy() {
            return Ok(());
        }
        let streams = self.snapshot(|_| true);
        let markers: Vec<_> = streams.iter().map(Stream::marker).collect();
        let mut outcome = Ok(());
        for (stream, marker) in streams.iter().zip(markers) {
            match marker.and_then(|marker| stream.wait_on_host(marker)) {
                Ok(()) => drop(self.unlist_if_idle(stream, &mut stream.state.lock())),
                Err(error) if error.status() == crate::Status::LaunchTimeOut => return Err(error),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }
}
