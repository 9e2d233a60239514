//! Syncobjs, sync files and the waits on them, as `drm_syncobj.c` has them.

use std::cell::RefCell;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;

use gpu_sim_abi::drm::wait::{WAIT_ALL, WAIT_AVAILABLE, WAIT_FOR_SUBMIT};
use nix::errno::Errno;

use super::fence::{Fence, Job};
use super::requests::Answer;
use super::{Object, Server};
use crate::protocol::{Point, Progress, SyncRequest};
use crate::{Board, Counter, Kind, Result, wire};

pub(super) struct Syncobj {
    fence: RefCell<Option<Fence>>,
    board: &'static Board,
}

impl Syncobj {
    fn find(&self, point: u64) -> Option<Fence> {
        self.fence.borrow().as_ref()?.find(point)
    }

    fn add_point(&self, point: u64, fence: &Fence) {
        self.fence
            .borrow_mut()
            .get_or_insert_default()
            .add_point(point, fence);
    }

    /// Adds a point, or replaces the fence if `point` is 0.
    fn attach(&self, point: u64, fence: Fence) {
        if point == 0 {
            self.fence.replace(Some(fence));
        } else {
            self.add_point(point, &fence);
        }
    }
}

impl Drop for Syncobj {
    fn drop(&mut self) {
        self.board.subtract(Counter::Syncobjs, 1);
    }
}

pub(super) struct Wait {
    entries: Vec<Entry>,
    flags: u32,
    waiter: Waiter,
    first_ready: Option<u32>,
}

/// An entry keeps the first fence that it finds, whatever happens to the syncobj afterwards.
enum Entry {
    Unsubmitted(Rc<Syncobj>, u64),
    Submitted(Fence),
}

enum Waiter {
    Client(u64),
    Eventfd(OwnedFd),
}

impl Wait {
    pub fn is_polled_by(&self, client: u64) -> bool {
        matches!(self.waiter, Waiter::Client(id) if id == client)
    }

    /// Returns whether the wait has just ended.
    fn advance(&mut self) -> bool {
        if self.first_ready.is_some() {
            return false;
        }
        for entry in &mut self.entries {
            if let Entry::Unsubmitted(syncobj, point) = entry
                && let Some(fence) = syncobj.find(*point)
            {
                *entry = Entry::Submitted(fence);
            }
        }
        let available = self.flags & WAIT_AVAILABLE != 0;
        let ready = |entry: &Entry| matches!(entry, Entry::Submitted(fence) if available || fence.is_signalled());
        self.first_ready = if self.flags & WAIT_ALL != 0 {
            self.entries.iter().all(ready).then_some(0)
        } else {
            self.entries
                .iter()
                .position(ready)
                .map(|index| index as u32)
        };
        self.first_ready.is_some()
    }

    /// Whether it is an eventfd on a syncobj that nobody can reach any more.
    fn is_orphaned(&self) -> bool {
        matches!(self.waiter, Waiter::Eventfd(_))
            && matches!(&self.entries[..], [Entry::Unsubmitted(syncobj, _)] if Rc::strong_count(syncobj) == 1)
    }
}

impl Server {
    pub(super) fn answer_sync(
        &mut self,
        client: u64,
        file: u64,
        request: SyncRequest,
        fd: Option<OwnedFd>,
    ) -> Result<Answer> {
        match request {
            SyncRequest::Create(signalled) => {
                self.board.add(Counter::Syncobjs, 1);
                let syncobj = Syncobj {
                    fence: RefCell::new(signalled.then(Fence::default)),
                    board: self.board,
                };
                return Ok(Answer::new(
                    self.drm_file(file)?.syncobjs.insert(Rc::new(syncobj)),
                ));
            }
            SyncRequest::Destroy(handle) => drop(self.drm_file(file)?.syncobjs.remove(handle)?),
            SyncRequest::Export(handle) => {
                let syncobj = self.syncobj(file, handle).map_err(|_| Errno::EINVAL)?;
                return self
                    .open(Kind::Syncobj, Object::Syncobj(syncobj))
                    .map(Answer::descriptor);
            }
            SyncRequest::ExportFence(handle) => {
                let fence = self.fence(file, (handle, 0))?;
                return self
                    .open(Kind::SyncFile, Object::SyncFile(fence))
                    .map(Answer::descriptor);
            }
            SyncRequest::Import(source) => {
                let Object::Syncobj(syncobj) = self.object(source)? else {
                    return Err(Errno::EINVAL);
                };
                let syncobj = syncobj.clone();
                return Ok(Answer::new(self.drm_file(file)?.syncobjs.insert(syncobj)));
            }
            SyncRequest::ImportFence(handle, source) => {
                let fence = self.sync_file(source)?.clone();
                self.syncobj(file, handle)?.attach(0, fence);
            }
            SyncRequest::Reset(handles) => {
                self.syncobjs(file, handles)?
                    .iter()
                    .for_each(|syncobj| drop(syncobj.fence.take()));
            }
            SyncRequest::Signal(handles) => {
                self.syncobjs(file, handles)?
                    .iter()
                    .for_each(|syncobj| syncobj.attach(0, Fence::default()));
            }
            SyncRequest::SignalPoints(points) => {
                for (syncobj, point) in self.points(file, &points)? {
                    syncobj.add_point(point, &Fence::default());
                }
            }
            SyncRequest::Query(handles, submitted) => {
                let value = if submitted {
                    Fence::last_submitted
                } else {
                    Fence::last_signalled
                };
                let query = |syncobj: Rc<Syncobj>| syncobj.fence.borrow().as_ref().map_or(0, value);
                return Ok(Answer::new(
                    self.syncobjs(file, handles)?
                        .into_iter()
                        .map(query)
                        .collect::<Vec<_>>(),
                ));
            }
            SyncRequest::Transfer(source, (handle, point)) => {
                let target = self.syncobj(file, handle)?;
                target.attach(point, self.fence(file, source)?);
            }
            SyncRequest::Wait(points, flags) => {
                return self
                    .start_wait(file, &points, flags, Waiter::Client(client))
                    .map(Answer::new);
            }
            SyncRequest::Notify(point, flags) => {
                self.syncobj(file, point.0)?;
                let eventfd = fd.filter(is_eventfd).ok_or(Errno::EINVAL)?;
                self.start_wait(
                    file,
                    &[point],
                    flags | WAIT_FOR_SUBMIT,
                    Waiter::Eventfd(eventfd),
                )?;
            }
            SyncRequest::Submit(waits, signals) => {
                let signals = self.points(file, &signals).map_err(|_| Errno::EINVAL)?;
                let progress = self.start_wait(file, &waits, WAIT_ALL, Waiter::Client(client))?;
                let (id, job) = (self.new_id(), Rc::new(Job::default()));
                signals
                    .iter()
                    .for_each(|(syncobj, point)| syncobj.attach(*point, Fence::of(job.clone())));
                self.client(client)?.jobs.insert(id, job);
                return Ok(Answer::new((id, progress)));
            }
        }
        Ok(Answer::new(()))
    }

    pub(super) fn merge(&mut self, first: u64, second: u64) -> Result<OwnedFd> {
        let fence = Fence::merge(&[self.sync_file(first)?, self.sync_file(second)?]);
        let fd = self.open(Kind::SyncFile, Object::SyncFile(fence));
        self.advance_waits();
        fd
    }

    pub(super) fn poll(&mut self, id: u64, cancel: bool) -> Result<Progress> {
        let first_ready = self.state.waits.get(&id).ok_or(Errno::EINVAL)?.first_ready;
        if cancel || first_ready.is_some() {
            self.state.waits.remove(&id);
        }
        Ok(first_ready.map_or(Progress::Pending(id), Progress::Done))
    }

    /// Tells every waiter and sync file whose fences have become ready.
    pub(super) fn advance_waits(&mut self) {
        let mut wake = false;
        self.state
            .waits
            .retain(|_, wait| match (wait.advance(), &wait.waiter) {
                (true, Waiter::Eventfd(eventfd)) => {
                    let _ = nix::unistd::write(eventfd, &1u64.to_ne_bytes());
                    false
                }
                (ended, _) => {
                    wake |= ended;
                    !wait.is_orphaned()
                }
            });
        if wake {
            self.board.wake();
        }
        self.state.unsignalled.retain(|id| {
            let Some(file) = self.state.files.get(id) else {
                return false;
            };
            let signalled = matches!(&file.object, Object::SyncFile(fence) if fence.is_signalled());
            if signalled {
                let _ = wire::send(file.socket.as_raw_fd(), &[0], None);
            }
            !signalled
        });
    }

    fn start_wait(
        &mut self,
        file: u64,
        points: &[Point],
        flags: u32,
        waiter: Waiter,
    ) -> Result<Progress> {
        let points = self.points(file, points)?;
        let may_be_unsubmitted = flags & (WAIT_FOR_SUBMIT | WAIT_AVAILABLE) != 0;
        if !may_be_unsubmitted
            && points
                .iter()
                .any(|(syncobj, point)| syncobj.find(*point).is_none())
        {
            return Err(Errno::EINVAL);
        }
        let entries = points
            .into_iter()
            .map(|(syncobj, point)| Entry::Unsubmitted(syncobj, point))
            .collect();
        let mut wait = Wait {
            entries,
            flags,
            waiter,
            first_ready: None,
        };
        if matches!(wait.waiter, Waiter::Client(_)) && wait.advance() {
            return Ok(Progress::Done(wait.first_ready.unwrap_or_default()));
        }
        let id = self.new_id();
        self.state.waits.insert(id, wait);
        Ok(Progress::Pending(id))
    }

    fn syncobj(&mut self, file: u64, handle: u32) -> Result<Rc<Syncobj>> {
        self.drm_file(file)?.syncobjs.get(handle).cloned()
    }

    fn syncobjs(&mut self, file: u64, handles: Vec<u32>) -> Result<Vec<Rc<Syncobj>>> {
        handles
            .into_iter()
            .map(|handle| self.syncobj(file, handle))
            .collect()
    }

    fn points(&mut self, file: u64, points: &[Point]) -> Result<Vec<(Rc<Syncobj>, u64)>> {
        points
            .iter()
            .map(|&(handle, point)| Ok((self.syncobj(file, handle)?, point)))
            .collect()
    }

    fn fence(&mut self, file: u64, (handle, point): Point) -> Result<Fence> {
        self.syncobj(file, handle)?.find(point).ok_or(Errno::EINVAL)
    }

    fn sync_file(&self, id: u64) -> Result<&Fence> {
        match self.object(id)? {
            Object::SyncFile(fence) => Ok(fence),
            _ => Err(Errno::EINVAL),
        }
    }
}

fn is_eventfd(fd: &OwnedFd) -> bool {
    std::fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd()))
        .is_ok_and(|name| name.as_os_str() == "anon_inode:[eventfd]")
}
