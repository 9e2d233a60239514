//! What a process can ask of the hub. Each request names the type of its answer.
//!
//! `file`, `dma_buf` and `source` are the ids of [`Token`](crate::Token)s.

use gpu_sim_machine::{Machine, Options};
use serde::{Deserialize, Serialize};

use crate::finding::Finding;

/// The most syncobjs that one call may name.
pub const MAX_POINTS: usize = 2048;

/// The hub's first message on a link. The machine's memory comes with it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub machine: Machine,
    pub options: Options,
    pub link: u64,
}

/// A request.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answers once every earlier `close` and exit has taken effect.
    Settle,
    /// Prints and counts a broken rule.
    Report(String),
    /// Passes a bug of the program's on to the `coxa` command.
    Finding(Box<Finding>),
    /// Answers with a descriptor for `/dev/kfd`.
    OpenKfd,
    /// Answers with a descriptor for the render node of this GPU.
    OpenRender(usize),
    /// Makes this file's VM a compute VM, once.
    Acquire(u64),
    /// Answers with the [`Usage`] of this GPU.
    Usage(usize),
    /// Takes an SDMA queue of one of the engines from `.1` up to `.2` of GPU `.0`, and answers with
    /// the engine.
    TakeSdmaQueue(usize, u32, u32),
    /// Gives back a queue of a GPU's engine. No answer.
    ReturnSdmaQueue(usize, u32),
    /// Allocates as KFD does, and answers with a [`Grant`].
    Allocate(NewBuffer),
    /// Imports dma-buf `.0` into KFD on GPU `.1`, and answers with a [`Grant`] and whether the
    /// dma-buf's export had found the wrong buffer.
    Import(u64, usize),
    /// Answers with a dma-buf for this KFD grant, which may be of another buffer.
    Export(u64),
    /// Answers with a [`Grant`] of the buffer that an export of this KFD grant finds.
    Attach(u64),
    /// Moves this grant's buffer from GTT into the VRAM that it asked for.
    Place(u64),
    /// Gives up a grant. No answer.
    Release(u64),
    /// Answers with the [`BufferInfo`] of a buffer.
    Describe(BufferName),
    /// Answers with a [`Grant`] of a buffer.
    Hold(BufferName),
    /// Replaces a buffer's metadata if given any, and answers with its [`Metadata`].
    Metadata(BufferName, Option<Metadata>),
    /// Creates a buffer and answers with its handle in this file.
    GemCreate(u64, NewBuffer),
    /// Closes a file's handle, and answers with its buffer's id.
    GemClose(u64, u32),
    /// Answers with a dma-buf for a file's handle.
    GemExport(u64, u32),
    /// Imports dma-buf `.1` into file `.0`, and answers with its handle.
    GemImport(u64, u64),
    /// Acts on the syncobjs of a file.
    Sync(u64, SyncRequest),
    /// Answers with a sync file that holds the fences of two others.
    Merge(u64, u64),
    /// Answers with this wait's [`Progress`], and forgets the wait if it has ended or `.1` is set.
    Poll(u64, bool),
    /// Signals the fence of this job. No answer.
    Finish(u64),
}

/// A request about syncobjs.
#[derive(Debug, Serialize, Deserialize)]
pub enum SyncRequest {
    /// Answers with the handle of a new syncobj, signalled or not.
    Create(bool),
    /// Drops a handle.
    Destroy(u32),
    /// Answers with a descriptor for a handle's syncobj.
    Export(u32),
    /// Answers with a sync file for a handle's fence.
    ExportFence(u32),
    /// Answers with a new handle for this source.
    Import(u64),
    /// Gives a handle the fence of this source.
    ImportFence(u32, u64),
    /// Takes the fences away.
    Reset(Vec<u32>),
    /// Replaces the fences by signalled ones.
    Signal(Vec<u32>),
    /// Adds signalled points.
    SignalPoints(Vec<Point>),
    /// Answers with each timeline's value: the last submitted if `.1`, else the last signalled.
    Query(Vec<u32>, bool),
    /// Gives point `.1` the fence of point `.0`.
    Transfer(Point, Point),
    /// Starts a wait with these `DRM_SYNCOBJ_WAIT_FLAGS`, and answers with its [`Progress`].
    Wait(Vec<Point>, u32),
    /// Writes to the eventfd that comes with this, when a wait with these flags ends.
    Notify(Point, u32),
    /// Starts a job that waits for `.0` and signals `.1`. Answers with its id and its wait's
    /// [`Progress`].
    Submit(Vec<Point>, Vec<Point>),
}

/// A syncobj's handle and a point on its timeline, or 0.
pub type Point = (u32, u64);

/// How a wait stands.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Progress {
    /// It has ended, and this entry was the first to be ready.
    Done(u32),
    /// It goes on under this id.
    Pending(u64),
}

/// A way to name a buffer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum BufferName {
    /// A dma-buf.
    DmaBuf(u64),
    /// A file and a GEM handle.
    Handle(u64, u32),
    /// A file that has a handle for the buffer, and the buffer's `mmap` offset.
    Offset(u64, u64),
}

/// What a buffer is created with.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NewBuffer {
    /// The GPU that owns it.
    pub gpu: usize,
    /// Its size, in whole pages.
    pub size: u64,
    /// The alignment that its maker asked for, in whole pages too. Mesa checks an import's.
    pub alignment: u64,
    /// `AMDGPU_GEM_DOMAIN_*`.
    pub domains: u64,
    /// `AMDGPU_GEM_CREATE_*`.
    pub flags: u64,
}

/// A buffer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BufferInfo {
    /// Its offset in the machine's memory, which is never reused. It is also its `mmap` offset.
    pub id: u64,
    /// The segment that it lies in.
    pub segment: Segment,
    /// What it was created with.
    pub spec: NewBuffer,
    /// Whether it lies in VRAM now.
    pub in_vram: bool,
}

/// A range of the machine's memory that holds whole buffers, and that a process maps in one piece.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Segment {
    /// Its offset in the machine's memory.
    pub offset: u64,
    /// Its length in bytes.
    pub size: u64,
    /// The System V shared memory that it is, if it is not in the machine's file.
    pub shared_memory_id: Option<i32>,
}

/// A reference that keeps a buffer alive until it is released or its process ends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// Its number.
    pub id: u64,
    /// Its buffer.
    pub buffer: BufferInfo,
}

/// What drivers tell each other about a buffer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metadata {
    /// `flags` of `GEM_METADATA`.
    pub flags: u64,
    /// `tiling_info`.
    pub tiling: u64,
    /// `data`.
    pub bytes: Vec<u8>,
}

/// The memory in use on one GPU, by all processes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// VRAM.
    pub vram: u64,
    /// GTT.
    pub gtt: u64,
    /// The VRAM that KFD would still hand out. It knows nothing of GEM buffers.
    pub kfd_available: u64,
}

impl Request {
    pub(crate) fn has_answer(&self) -> bool {
        !matches!(
            self,
            Self::Release(_) | Self::Finish(_) | Self::ReturnSdmaQueue(..)
        )
    }
}
