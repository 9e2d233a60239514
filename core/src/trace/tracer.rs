//! The callback of a tracer such as AMD's roctracer, and the records of GPU work that it gets.
//!
//! The numbers and the layout are those of roctracer's `prof_protocol.h`.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use super::clock::{self, Nanoseconds};
use super::switches::Listener;

/// Returns 0 if the tracer wants this operation of this domain. With no data, that is all it does.
pub type Callback = unsafe extern "C" fn(domain: u32, operation: u32, data: *mut c_void) -> c_int;

const ACTIVITY_DOMAIN_HIP_OPS: u32 = 2;
const OP_ID_DISPATCH: u32 = 0;
const OP_ID_COPY: u32 = 1;
const OP_ID_BARRIER: u32 = 2;

static CALLBACK: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

thread_local! {
    /// The tracer's number for the call that this thread is in, or 0.
    static CORRELATION_ID: Cell<u64> = const { Cell::new(0) };
}

/// The kind of a piece of work. AMD's runtime names it by OpenCL's `cl_command_type`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "`KINDS` has what each is")]
pub enum WorkKind {
    Kernel = 0x11f0,
    Download = 0x11f3,
    Upload = 0x11f4,
    Copy = 0x11f5,
    Marker = 0x11fe,
    PitchedDownload = 0x1201,
    PitchedUpload = 0x1202,
    PitchedCopy = 0x1203,
    Fill = 0x1207,
}

/// The names by which tools such as PyTorch's profiler tell the kinds apart.
const KINDS: [(WorkKind, &CStr); 9] = [
    (WorkKind::Kernel, c"KernelExecution"),
    (WorkKind::Download, c"CopyDeviceToHost"),
    (WorkKind::Upload, c"CopyHostToDevice"),
    (WorkKind::Copy, c"CopyDeviceToDevice"),
    (WorkKind::Marker, c"Marker"),
    (WorkKind::PitchedDownload, c"CopyDeviceToHost2D"),
    (WorkKind::PitchedUpload, c"CopyHostToDevice2D"),
    (WorkKind::PitchedCopy, c"CopyDeviceToDevice2D"),
    (WorkKind::Fill, c"FillBuffer"),
];

/// The name of the kind with this number.
pub fn kind_name(number: u32) -> Option<&'static CStr> {
    let (_, name) = KINDS.iter().find(|(kind, _)| *kind as u32 == number)?;
    Some(name)
}

/// What a tracer is told of a piece of work.
pub enum Activity {
    /// A kernel, by its mangled name.
    Kernel(CString),
    /// A copy or a fill of so many bytes.
    Transfer(WorkKind, u64),
    /// The record of an event, or a wait for one.
    Marker,
}

impl Activity {
    fn operation(&self) -> u32 {
        match self {
            Self::Kernel(_) => OP_ID_DISPATCH,
            Self::Transfer(..) => OP_ID_COPY,
            Self::Marker => OP_ID_BARRIER,
        }
    }
}

/// `activity_record_t`.
#[repr(C)]
struct Record {
    domain: u32,
    kind: u32,
    operation: u32,
    correlation_id: u64,
    begin: Nanoseconds,
    end: Nanoseconds,
    /// KFD's number for the GPU's node.
    device_id: u32,
    queue_id: u64,
    /// A count of bytes, or the address of a kernel's name.
    detail: u64,
}

const _: () = assert!(size_of::<Record>() == 64);

/// Makes `callback` the process's one tracer.
///
/// # Safety
///
/// It must follow the protocol on any thread, and stay loaded for as long as it may be called.
pub unsafe fn register(callback: Option<Callback>) {
    CALLBACK.store(
        callback.map_or(null_mut(), |function| function as *mut c_void),
        SeqCst,
    );
    Listener::Tracer.set(callback.is_some());
}

/// The tracer, if there is one.
pub fn callback() -> Option<Callback> {
    // SAFETY: `register` stored this type.
    unsafe { std::mem::transmute::<*mut c_void, Option<Callback>>(CALLBACK.load(SeqCst)) }
}

/// Ties the work that this thread submits from now on to a call. Returns the last such number.
pub fn replace_correlation_id(id: u64) -> u64 {
    CORRELATION_ID.replace(id)
}

fn wants(operation: u32) -> bool {
    // SAFETY: the promise to `register`.
    callback().is_some_and(
        |tracer| unsafe { tracer(ACTIVITY_DOMAIN_HIP_OPS, operation, null_mut()) } == 0,
    )
}

/// Whether the tracer wants any kind of work just now. One that only follows calls does not.
pub(super) fn wants_work() -> bool {
    [OP_ID_DISPATCH, OP_ID_COPY, OP_ID_BARRIER]
        .into_iter()
        .any(wants)
}

/// Work that the tracer wanted when it was submitted.
pub(super) struct Awaited {
    activity: Activity,
    correlation_id: u64,
}

impl Awaited {
    /// The thread that submits the work must make it.
    pub fn if_wanted(activity: Activity) -> Option<Self> {
        let correlation_id = CORRELATION_ID.get();
        wants(activity.operation()).then_some(Self {
            activity,
            correlation_id,
        })
    }

    pub fn report(self, node: u32, stream_id: u64, time: Range<Nanoseconds>) {
        let Some(tracer) = callback() else {
            return;
        };
        let (kind, detail) = match &self.activity {
            Activity::Kernel(name) => (WorkKind::Kernel, name.as_ptr() as u64),
            Activity::Transfer(kind, bytes) => (*kind, *bytes),
            Activity::Marker => (WorkKind::Marker, 0),
        };
        // The tracer stamps calls with HSA's clock, which goes on while the machine is suspended.
        let suspended = clock::time_suspended();
        let operation = self.activity.operation();
        let mut record = Record {
            domain: ACTIVITY_DOMAIN_HIP_OPS,
            kind: kind as u32,
            operation,
            correlation_id: self.correlation_id,
            begin: time.start + suspended,
            end: time.end + suspended,
            device_id: node,
            queue_id: stream_id,
            detail,
        };
        // SAFETY: the promise to `register`. The record and the name outlive the call.
        unsafe { tracer(ACTIVITY_DOMAIN_HIP_OPS, operation, (&raw mut record).cast()) };
    }
}
