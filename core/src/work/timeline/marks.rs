//! Making a timeline's markers: in its channel if that has all the work, and as promises if not.

use std::sync::Arc;

use hsa_backend::{SharedCount, Signal};

use super::LockedTimeline;
use crate::error::Result;
use crate::work::marker::{Behind, Marker};
use crate::work::step::{MarkKind, Step};

impl LockedTimeline<'_> {
    /// A marker for the work so far, or `None` if there was never any. That of a failed timeline
    /// has failed too. This never makes its caller wait, so it suits a query.
    #[inline]
    pub fn mark(&mut self) -> Result<Option<Marker>> {
        if self.channel_has_all_work() {
            match self.state.channel.mark() {
                Err(hsa_backend::Error::Busy(_)) => {}
                signal => return Ok(signal?.map(Marker::submitted)),
            }
        }
        self.promise_marker(|_| ()).map(Some)
    }

    /// Like [`mark`](Self::mark), for a marker on which a thread is certain to sleep.
    pub fn mark_for_sleeper(&mut self) -> Result<Option<Marker>> {
        if self.channel_has_all_work() {
            match self.state.channel.mark_for_sleeper() {
                Err(hsa_backend::Error::Busy(_)) => {}
                signal => return Ok(signal?.map(Marker::submitted)),
            }
        }
        self.promise_marker(Signal::interrupt_from_start).map(Some)
    }

    /// A new marker for the work so far, which the GPU stamps with its clock.
    #[inline(always)]
    pub fn mark_timed(&mut self) -> Result<Marker> {
        if self.channel_has_all_work() {
            match self.state.channel.mark_anew() {
                Err(hsa_backend::Error::Busy(_)) => {}
                signal => return Ok(Marker::submitted(signal?)),
            }
        }
        self.promise_new_marker(MarkKind::Timed)
    }

    /// A new marker for the work so far, at which the GPU advances a counter that processes share.
    /// It wakes no thread, unless the counter asks for that.
    ///
    /// # Safety
    ///
    /// The GPU must map the counter's words until the marker has failed or has a timestamp.
    pub unsafe fn mark_counted(&mut self, count: SharedCount) -> Result<Marker> {
        self.promise_new_marker(MarkKind::Counted(count))
    }

    /// Whether no work is held back, was dropped or may be yet, so that a signal in the channel
    /// stands for all of it.
    pub(super) fn channel_has_all_work(&self) -> bool {
        self.state.backlog.is_none()
            && self.state.failure.is_none()
            && self.state.gates.last().is_none()
    }

    /// Each step has at most one such marker after it, so these need not count towards the
    /// backlog's limit. `prepare` gets the marker's signal before any queue does.
    #[cold]
    fn promise_marker(&mut self, prepare: fn(&Signal)) -> Result<Marker> {
        if let Some(last) = self
            .state
            .backlog
            .as_ref()
            .and_then(|backlog| backlog.last_marker())
            && last.failure().map(Arc::as_ptr) == self.failure().map(Arc::as_ptr)
        {
            prepare(last.signal());
            return Ok(last.clone());
        }
        let marker = self.new_promise()?;
        prepare(marker.signal());
        self.defer(Step::Mark {
            marker: marker.clone(),
            kind: MarkKind::Plain,
        })?;
        Ok(marker)
    }

    #[cold]
    fn promise_new_marker(&mut self, kind: MarkKind) -> Result<Marker> {
        let marker = self.new_promise()?;
        self.defer_within_limit(Step::Mark {
            marker: marker.clone(),
            kind,
        })?;
        Ok(marker)
    }

    fn new_promise(&self) -> Result<Marker> {
        let behind = if self.waits_for_host() {
            Behind::HostStep
        } else {
            Behind::GpuWork
        };
        let marker = Marker::promised(self.timeline.system().new_signal()?, self.timeline, behind);
        if let Some(failure) = self.failure() {
            marker.fail(failure);
        }
        Ok(marker)
    }
}
