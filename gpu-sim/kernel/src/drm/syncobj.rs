//! The syncobj ioctls: their arguments and their sleeping. The objects are the hub's.

use std::time::Duration;

use gpu_sim_abi::drm::wait::{WAIT_ALL, WAIT_AVAILABLE, WAIT_DEADLINE, WAIT_FOR_SUBMIT};
use gpu_sim_abi::drm::{self as abi, syncobj};
use gpu_sim_hub::protocol::{MAX_POINTS, Point, Progress, Request, SyncRequest};
use gpu_sim_hub::{Result, monotonic_now};
use nix::errno::Errno;

use super::File;
use crate::client::install;
use crate::user;

/// How long the kernel waits for a fence that a transfer or a submission needs.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// A sleeper looks this often whether the machine is still there.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

fn require(valid: bool) -> Result<()> {
    if valid { Ok(()) } else { Err(Errno::EINVAL) }
}

fn read_handles(address: u64, count: u32) -> Result<Vec<u32>> {
    require(count != 0)?;
    if count as usize > MAX_POINTS {
        Err(Errno::ENOMEM)
    } else {
        user::read_all(address, count)
    }
}

fn read_points(handles: u64, points: u64, count: u32) -> Result<Vec<Point>> {
    let handles = read_handles(handles, count)?;
    let values = if points == 0 {
        vec![0; handles.len()]
    } else {
        user::read_all(points, count)?
    };
    Ok(handles.into_iter().zip(values).collect())
}

impl File {
    fn request(self, request: SyncRequest) -> Request {
        Request::Sync(self.id, request)
    }

    fn perform(self, request: SyncRequest) -> Result<()> {
        self.client.link.call(&self.request(request))
    }

    pub(super) fn create_syncobj(self, args: &mut abi::SyncobjCreate) -> Result<()> {
        require(args.flags & !syncobj::CREATE_SIGNALED == 0)?;
        args.handle = self
            .client
            .link
            .call(&self.request(SyncRequest::Create(args.flags != 0)))?;
        Ok(())
    }

    pub(super) fn destroy_syncobj(self, args: &mut abi::SyncobjDestroy) -> Result<()> {
        require(args.pad == 0)?;
        self.perform(SyncRequest::Destroy(args.handle))
    }

    pub(super) fn export_syncobj(self, args: &mut abi::SyncobjHandle) -> Result<()> {
        require(args.pad == 0 && args.flags & !syncobj::HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE == 0)?;
        let request = if args.flags == 0 {
            SyncRequest::Export(args.handle)
        } else {
            SyncRequest::ExportFence(args.handle)
        };
        args.fd = install(
            self.client.link.open(&self.request(request))?,
            libc::O_CLOEXEC as u32,
        );
        Ok(())
    }

    pub(super) fn import_syncobj(self, args: &mut abi::SyncobjHandle) -> Result<()> {
        require(args.pad == 0 && args.flags & !syncobj::FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE == 0)?;
        let source = self.client.token(args.fd).map_err(|_| Errno::EINVAL)?.id;
        if args.flags != 0 {
            return self.perform(SyncRequest::ImportFence(args.handle, source));
        }
        args.handle = self
            .client
            .link
            .call(&self.request(SyncRequest::Import(source)))?;
        Ok(())
    }

    pub(super) fn change_syncobjs(self, args: &mut abi::SyncobjArray, signal: bool) -> Result<()> {
        require(args.pad == 0)?;
        let handles = read_handles(args.handles, args.count_handles)?;
        self.perform(if signal {
            SyncRequest::Signal(handles)
        } else {
            SyncRequest::Reset(handles)
        })?;
        self.client.engines.kick();
        Ok(())
    }

    pub(super) fn signal_points(self, args: &mut abi::TimelineArray) -> Result<()> {
        require(args.flags == 0)?;
        self.perform(SyncRequest::SignalPoints(read_points(
            args.handles,
            args.points,
            args.count_handles,
        )?))?;
        self.client.engines.kick();
        Ok(())
    }

    pub(super) fn query_points(self, args: &mut abi::TimelineArray) -> Result<()> {
        require(args.flags & !syncobj::QUERY_FLAGS_LAST_SUBMITTED == 0)?;
        let request = SyncRequest::Query(
            read_handles(args.handles, args.count_handles)?,
            args.flags != 0,
        );
        user::write_all(
            args.points,
            &self.client.link.call::<Vec<u64>>(&self.request(request))?,
        )
    }

    pub(super) fn transfer(self, args: &mut abi::SyncobjTransfer) -> Result<()> {
        require(args.pad == 0)?;
        let source = (args.src_handle, args.src_point);
        self.await_submission(source, args.flags)?;
        self.perform(SyncRequest::Transfer(
            source,
            (args.dst_handle, args.dst_point),
        ))
    }

    /// Waits a while for a point to get its fence, if `flags` ask for that.
    pub(super) fn await_submission(self, point: Point, flags: u32) -> Result<()> {
        require(flags & !WAIT_FOR_SUBMIT == 0)?;
        if flags != 0 {
            self.wait(
                vec![point],
                WAIT_AVAILABLE,
                monotonic_now() + SUBMIT_TIMEOUT,
            )?;
        }
        Ok(())
    }

    pub(super) fn wait_binary(self, args: &mut abi::SyncobjWait) -> Result<()> {
        require(args.flags & WAIT_AVAILABLE == 0)?;
        let &mut abi::SyncobjWait {
            handles,
            timeout_nsec,
            count_handles,
            flags,
            first_signaled,
            ..
        } = args;
        let mut timeline = abi::TimelineWait {
            handles,
            timeout_nsec,
            count_handles,
            flags,
            first_signaled,
            ..Default::default()
        };
        self.wait_timeline(&mut timeline)?;
        args.first_signaled = timeline.first_signaled;
        Ok(())
    }

    pub(super) fn wait_timeline(self, args: &mut abi::TimelineWait) -> Result<()> {
        let newer = if self.client.is_6_12() {
            WAIT_DEADLINE
        } else {
            0
        };
        require(args.flags & !(WAIT_ALL | WAIT_FOR_SUBMIT | WAIT_AVAILABLE | newer) == 0)?;
        if args.count_handles != 0 || !self.client.is_6_12() {
            let points = read_points(args.handles, args.points, args.count_handles)?;
            args.first_signaled = self.wait(
                points,
                args.flags,
                Duration::from_nanos(args.timeout_nsec.max(0) as u64),
            )?;
        }
        Ok(())
    }

    /// Waits until the monotonic time `deadline`, and returns the first point that was ready.
    fn wait(self, points: Vec<Point>, flags: u32, deadline: Duration) -> Result<u32> {
        let link = self.client.link;
        let mut seen = link.board.wakeups();
        let mut progress = link.call(&self.request(SyncRequest::Wait(points, flags)))?;
        let mut failure = None;
        loop {
            let id = match (progress, failure) {
                (Progress::Done(first), _) => return Ok(first),
                (Progress::Pending(_), Some(errno)) => return Err(errno),
                (Progress::Pending(id), None) => id,
            };
            let left = deadline.saturating_sub(monotonic_now());
            self.client.engines.kick();
            failure = if left.is_zero() {
                Some(Errno::ETIME)
            } else {
                link.board.sleep(seen, left.min(LONGEST_SLEEP)).err()
            };
            seen = link.board.wakeups();
            progress = link.call(&Request::Poll(id, failure.is_some()))?;
        }
    }

    pub(super) fn notify(self, args: &mut abi::SyncobjEventfd) -> Result<()> {
        require(args.flags & !WAIT_AVAILABLE == 0 && args.pad == 0)?;
        let request = self.request(SyncRequest::Notify((args.handle, args.point), args.flags));
        self.client
            .link
            .exchange::<()>(&request, Some(args.fd))
            .map(drop)
    }
}
