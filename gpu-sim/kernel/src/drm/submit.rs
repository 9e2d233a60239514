//! Command submission, for a graphics driver. Jobs run later, on the engines' thread.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use gpu_sim_abi::drm::{self as abi, chunk, context, ip};
use gpu_sim_engines::{Context, Control, Job, QueueHandle, Ring};
use gpu_sim_hub::protocol::{BufferName, MAX_POINTS, Point, Progress, Request, SyncRequest};
use gpu_sim_hub::{Counter, Link, Result, monotonic_now};
use gpu_sim_machine::Rule;
use nix::errno::Errno;

use super::File;
use crate::buffer::Buffer;
use crate::futex::Futex;
use crate::{PAGE, user};

/// Rings are numbered apart from KFD's queues.
const FIRST_RING_ID: u32 = 1000;
/// The kernel's scheduler starts a job from a thread of its own, after the ioctl has returned.
const SCHEDULER_DELAY: Duration = Duration::from_micros(500);
/// amdgpu's `lockup_timeout` for a graphics ring.
const JOB_TIMEOUT: Duration = Duration::from_secs(10);

/// A render file's address space and contexts.
pub(super) struct Graphics {
    pub context: Arc<Context>,
    /// The handle of the buffer that is mapped at each address.
    pub mappings: BTreeMap<u64, u32>,
    pub last_context: u32,
    /// Each context's entities, by the kind and number of their ring.
    contexts: HashMap<u32, HashMap<(u32, u32), Entity>>,
}

/// The jobs of one context on one ring, which run in order.
struct Entity {
    jobs: Sender<Box<dyn Job>>,
    submitted: u64,
    completion: Arc<Completion>,
    _running: QueueHandle,
}

#[derive(Default)]
struct Completion {
    sequence: AtomicU64,
    futex: Futex,
}

/// The end of one job.
struct Fence {
    completion: Arc<Completion>,
    sequence: u64,
}

impl Fence {
    fn is_signalled(&self) -> bool {
        self.completion.sequence.load(Ordering::Acquire) >= self.sequence
    }

    /// Returns false if the monotonic clock reaches `deadline` first.
    fn wait(&self, deadline: Duration) -> Result<bool> {
        self.completion.futex.wait(deadline, || self.is_signalled())
    }
}

impl Entity {
    fn fence(&self, sequence: u64) -> Fence {
        Fence {
            completion: self.completion.clone(),
            sequence,
        }
    }
}

/// What the chunks of one submission say.
#[derive(Default)]
struct Chunks {
    ring: (u32, u32),
    buffers: VecDeque<(u64, u32)>,
    waits: Vec<Point>,
    signals: Vec<Point>,
    /// Jobs of the same file that must end first.
    earlier_jobs: Vec<Fence>,
    /// Where to write the sequence number when it is done.
    user_fence: Option<(Arc<Buffer>, usize)>,
}

struct Submission {
    link: &'static Link,
    id: u64,
    sequence: u64,
    earliest_start: Instant,
    chunks: Chunks,
    /// The wait for its dependencies, and the machine's wake-ups when that was last polled.
    dependencies: (Progress, u32),
    completion: Arc<Completion>,
}

impl Job for Submission {
    fn is_ready(&mut self) -> bool {
        let wakeups = self.link.board.wakeups();
        if let (Progress::Pending(wait), seen) = self.dependencies
            && seen != wakeups
        {
            self.dependencies = (
                self.link
                    .call(&Request::Poll(wait, false))
                    .unwrap_or(Progress::Pending(wait)),
                wakeups,
            );
        }
        matches!(self.dependencies.0, Progress::Done(_))
            && self.chunks.earlier_jobs.iter().all(Fence::is_signalled)
            && Instant::now() >= self.earliest_start
    }

    fn next_buffer(&mut self) -> Option<(u64, u32)> {
        self.chunks.buffers.pop_front()
    }
}

impl Drop for Submission {
    fn drop(&mut self) {
        if let Some((buffer, offset)) = &self.chunks.user_fence {
            // SAFETY: the offset was checked to be an aligned word of the buffer, which we hold.
            unsafe { AtomicU64::from_ptr((buffer.host() + offset) as *mut u64) }
                .store(self.sequence, Ordering::Release);
        }
        self.link.post(&Request::Finish(self.id));
        self.completion
            .sequence
            .fetch_max(self.sequence, Ordering::AcqRel);
        self.completion.futex.wake();
    }
}

impl File {
    /// Runs `action` on this file's state. A file that KFD has acquired shares KFD's address space.
    pub(super) fn with_graphics<T>(self, action: impl FnOnce(&mut Graphics) -> T) -> T {
        let compute = self.kfd.and_then(|kfd| kfd.context_of(self.id));
        action(
            self.drm
                .0
                .lock()
                .entry(self.id)
                .or_insert_with(|| Graphics {
                    context: compute.unwrap_or_else(|| {
                        Arc::new(self.client.engines.new_context(self.gpu, None, drop))
                    }),
                    mappings: BTreeMap::new(),
                    last_context: 0,
                    contexts: HashMap::new(),
                }),
        )
    }

    pub(super) fn context(self, args: &mut abi::Context) -> Result<()> {
        const RESET_AND_VRAM_LOST: u32 = 3;
        let abi::Context { op, ctx_id, .. } = *args;
        // Linux lets the jobs of a context that is freed run to their end.
        if op == context::FREE_CTX {
            self.drain();
        }
        // The first word of the answer shares its place in the union with the operation.
        let answer = self.with_graphics(|graphics| match op {
            context::ALLOC_CTX => {
                graphics.last_context += 1;
                graphics
                    .contexts
                    .insert(graphics.last_context, HashMap::new());
                Ok(graphics.last_context)
            }
            _ if !graphics.contexts.contains_key(&ctx_id) => Err(Errno::EINVAL),
            context::FREE_CTX => {
                graphics.contexts.remove(&ctx_id);
                Ok(0)
            }
            context::QUERY_STATE2 if graphics.context.is_stopped() => Ok(RESET_AND_VRAM_LOST),
            context::QUERY_STATE..=context::SET_STABLE_PSTATE => Ok(0),
            _ => Err(Errno::EINVAL),
        })?;
        *args = abi::Context {
            op: answer,
            ..Default::default()
        };
        Ok(())
    }

    pub(super) fn submit(self, args: &mut abi::Cs) -> Result<()> {
        let (link, engines) = (self.client.link, self.client.engines);
        let mut chunks = self.read_chunks(args)?;
        engines.start().map_err(|_| Errno::ENOMEM)?;
        let sequence = self.with_graphics(|graphics| {
            if graphics.context.is_stopped() {
                return Err(Errno::ECANCELED);
            }
            let entities = graphics
                .contexts
                .get_mut(&args.ctx_id)
                .ok_or(Errno::EINVAL)?;
            let request = SyncRequest::Submit(
                std::mem::take(&mut chunks.waits),
                std::mem::take(&mut chunks.signals),
            );
            let wakeups = link.board.wakeups();
            let (id, progress) = link.call(&Request::Sync(self.id, request))?;
            let entity = entities.entry(chunks.ring).or_insert_with(|| {
                let control = Control::new(
                    graphics.context.clone(),
                    FIRST_RING_ID + 8 * chunks.ring.0 + chunks.ring.1,
                    0,
                );
                let (ring, jobs) = Ring::new(control.clone());
                Entity {
                    jobs,
                    submitted: 0,
                    completion: Arc::default(),
                    _running: engines.add(control, ring),
                }
            });
            entity.submitted += 1;
            let (sequence, completion) = (entity.submitted, entity.completion.clone());
            let (earliest_start, dependencies) =
                (Instant::now() + SCHEDULER_DELAY, (progress, wakeups));
            let job = Submission {
                link,
                id,
                sequence,
                earliest_start,
                chunks,
                dependencies,
                completion,
            };
            entity
                .jobs
                .send(Box::new(job))
                .map(|()| sequence)
                .map_err(|_| Errno::ECANCELED)
        })?;
        self.client.monitor.count(Counter::Submissions);
        engines.kick();
        // The sequence number shares its place in the union with the first two arguments.
        (args.ctx_id, args.bo_list_handle) = (sequence as u32, (sequence >> 32) as u32);
        Ok(())
    }

    fn read_chunks(self, args: &abi::Cs) -> Result<Chunks> {
        let mut chunks = Chunks::default();
        for address in user::read_all::<u64>(args.chunks, args.num_chunks)? {
            let abi::Chunk {
                chunk_id,
                length_dw,
                chunk_data,
            } = user::read(address)?;
            let handles = || {
                Ok::<_, Errno>(
                    user::read_all(chunk_data, length_dw)?
                        .into_iter()
                        .map(|handle| (handle, 0)),
                )
            };
            let points = || user::read_all::<abi::SyncobjChunk>(chunk_data, length_dw / 4);
            match chunk_id {
                chunk::IB => {
                    let ib: abi::IbChunk = user::read(chunk_data)?;
                    if ib.ring >= self.rings(ib.ip_type) {
                        return Err(Errno::EINVAL);
                    }
                    if ib.ip_type == ip::DMA {
                        return Err(self.lacks("submissions to SDMA"));
                    }
                    chunks.ring = (ib.ip_type, ib.ring);
                    chunks.buffers.push_back((ib.va_start, ib.ib_bytes / 4));
                }
                chunk::FENCE => {
                    let abi::FenceChunk { handle, offset } = user::read(chunk_data)?;
                    let buffer = Buffer::obtain(
                        self.client,
                        &Request::Hold(BufferName::Handle(self.id, handle)),
                    )?;
                    if u64::from(offset) >= PAGE || !offset.is_multiple_of(8) {
                        return Err(Errno::EINVAL);
                    }
                    chunks.user_fence = Some((buffer, offset as usize));
                }
                chunk::DEPENDENCIES => {
                    for job in user::read_all::<abi::DependencyChunk>(chunk_data, length_dw / 6)? {
                        let fence =
                            self.fence_of(job.ctx_id, (job.ip_type, job.ring), job.handle)?;
                        chunks.earlier_jobs.extend(fence);
                    }
                }
                chunk::SYNCOBJ_IN => chunks.waits.extend(handles()?),
                chunk::SYNCOBJ_OUT => chunks.signals.extend(handles()?),
                chunk::SYNCOBJ_TIMELINE_WAIT => {
                    for wait in points()? {
                        self.await_submission((wait.handle, wait.point), wait.flags)?;
                        chunks.waits.push((wait.handle, wait.point));
                    }
                }
                chunk::SYNCOBJ_TIMELINE_SIGNAL => chunks
                    .signals
                    .extend(points()?.iter().map(|signal| (signal.handle, signal.point))),
                // Every buffer is always resident.
                chunk::BO_HANDLES => {}
                other => return Err(self.lacks(&format!("chunks of kind {other}"))),
            }
        }
        match (
            chunks.buffers.len(),
            chunks.waits.len() + chunks.signals.len(),
        ) {
            (0, _) => Err(Errno::EINVAL),
            (_, ..=MAX_POINTS) => Ok(chunks),
            _ => Err(Errno::ENOMEM),
        }
    }

    fn lacks(self, feature: &str) -> Errno {
        self.client.monitor.report(
            Rule::Unsupported,
            format_args!("AMDGPU_CS: the simulator lacks {feature}"),
        );
        Errno::EINVAL
    }

    /// The fence of a context's job on a ring, where `u64::MAX` stands for the last. It is `None` if
    /// there has been no job there.
    fn fence_of(self, context: u32, ring: (u32, u32), sequence: u64) -> Result<Option<Fence>> {
        self.with_graphics(|graphics| {
            let entities = graphics.contexts.get(&context).ok_or(Errno::EINVAL)?;
            let entity = entities.get(&ring);
            let submitted = entity.map_or(0, |entity| entity.submitted);
            let sequence = match sequence {
                u64::MAX => submitted,
                _ if sequence > submitted => return Err(Errno::EINVAL),
                _ => sequence,
            };
            Ok(entity.map(|entity| entity.fence(sequence)))
        })
    }

    /// Waits for all of this file's jobs so far, and returns false if `deadline` comes first.
    pub(super) fn wait_for_jobs(self, deadline: Duration) -> Result<bool> {
        let fences: Vec<_> = self.with_graphics(|graphics| {
            let entities = graphics.contexts.values().flat_map(HashMap::values);
            entities.map(|each| each.fence(each.submitted)).collect()
        });
        for fence in fences {
            if !fence.wait(deadline)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Waits for all of this file's jobs so far, for as long as Linux would let one run.
    pub(super) fn drain(self) {
        let deadline = monotonic_now() + JOB_TIMEOUT;
        while self.wait_for_jobs(deadline) == Err(Errno::EINTR) {}
    }

    pub(super) fn wait_for_submission(self, args: &mut abi::WaitCs) -> Result<()> {
        let fence = self.fence_of(args.ctx_id, (args.ip_type, args.ring), args.handle)?;
        let deadline = Duration::from_nanos(args.timeout);
        let done = fence.map_or(Ok(true), |fence| fence.wait(deadline))?;
        // The status, which says whether it is still busy, shares its place with the sequence
        // number.
        *args = abi::WaitCs {
            handle: (!done).into(),
            ..Default::default()
        };
        Ok(())
    }
}
