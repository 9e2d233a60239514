//! Importing another API's memory and semaphores. Only the fields that all HIP versions lay out alike
//! are read.

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};

use crate::api::boundary::lend;
use crate::api::prelude::*;
use crate::graph::{Task, Work};
use crate::interop::{ExternalMemory, MEMORIES, SEMAPHORES, Semaphore, SemaphoreKind};

const OPAQUE_FD: u32 = 1;
const TIMELINE_SEMAPHORE_FD: u32 = 9;
const DEDICATED: c_uint = 1;

/// The union that holds a descriptor or a Windows handle.
#[repr(C, align(8))]
pub struct OsHandle {
    fd: c_int,
    unused: [u32; 3],
}

#[repr(C)]
pub struct MemoryDescription {
    kind: u32,
    handle: OsHandle,
    size: u64,
    flags: c_uint,
}

#[repr(C)]
pub struct BufferDescription {
    offset: u64,
    size: u64,
    flags: c_uint,
}

#[repr(C)]
pub struct SemaphoreDescription {
    kind: u32,
    handle: OsHandle,
    flags: c_uint,
}

impl OsHandle {
    /// A successful import owns the descriptor. It is closed now or never: the program may reuse its number.
    fn import<T>(&self, import: impl FnOnce(BorrowedFd<'_>) -> Result<T>) -> Result<T> {
        let imported = lend(self.fd, import)?;
        // SAFETY: HIP's contract hands it to us on success.
        drop(unsafe { OwnedFd::from_raw_fd(self.fd) });
        Ok(imported)
    }
}

fn wrong_type(kind: u32, last_known: u32) -> crate::error::Error {
    match (1..=last_known).contains(&kind) {
        true => error!(
            InvalidValue,
            "handle type {kind} is for Windows or NvSci; on Linux, export an opaque descriptor"
        ),
        false => error!(InvalidValue, "handle type {} is unknown", kind as i32),
    }
}

#[entry_point(node = "4.3")]
fn hipImportExternalMemory(
    hip: Call,
    memory: Out<Handle<ExternalMemory>>,
    description: Option<&MemoryDescription>,
) -> Result {
    let MemoryDescription { kind, handle, size, flags } = required(description, "the description")?;
    if *kind != OPAQUE_FD {
        return Err(wrong_type(*kind, 8));
    }
    ensure!(*flags <= DEDICATED, InvalidValue, "the flags {flags:#x} are unknown");
    memory.fill(|| handle.import(|fd| ExternalMemory::import(hip.current(), fd, *size)))
}

#[entry_point(node = "4.3")]
fn hipExternalMemoryGetMappedBuffer(
    _: Call,
    address: Out<Address>,
    memory: Handle<ExternalMemory>,
    range: Option<&BufferDescription>,
) -> Result {
    let range = required(range, "the description")?;
    no_flags(range.flags)?;
    address.fill(|| MEMORIES.get(memory)?.map(range.offset, range.size))
}

#[entry_point(node = "4.3")]
fn hipDestroyExternalMemory(_: Call, memory: Handle<ExternalMemory>) -> Result {
    MEMORIES.remove(memory).map(drop)
}

#[entry_point(node = "4.3")]
fn hipImportExternalSemaphore(
    hip: Call,
    semaphore: Out<Handle<Semaphore>>,
    description: Option<&SemaphoreDescription>,
) -> Result {
    let SemaphoreDescription { kind, handle, flags } = required(description, "the description")?;
    if ![OPAQUE_FD, TIMELINE_SEMAPHORE_FD].contains(kind) {
        return Err(wrong_type(*kind, 10));
    }
    no_flags(*flags)?;
    let kind = if *kind == TIMELINE_SEMAPHORE_FD { SemaphoreKind::Timeline } else { SemaphoreKind::Binary };
    semaphore.fill(|| handle.import(|fd| Semaphore::import(hip.current(), fd, kind)))
}

#[entry_point(node = "4.3")]
fn hipDestroyExternalSemaphore(_: Call, semaphore: Handle<Semaphore>) -> Result {
    SEMAPHORES.remove(semaphore).map(drop)
}

/// The arrays of a wait or a signal, as the application gave them.
pub(in crate::api) struct SemaphoreArrays {
    pub handles: Vec<Handle<Semaphore>>,
    pub parameters: Vec<u64>,
}

/// The words of one set of wait or signal parameters.
fn parameter_words(hip: Call<'_>) -> usize {
    if hip.abi() < Abi::Hip6 { 17 } else { 18 }
}

/// Checks all the semaphores before any is used. Both kinds of parameters start with the value.
pub(in crate::api) fn semaphore_task(
    hip: Call<'_>,
    work: fn(Vec<(Arc<Semaphore>, u64)>) -> Work,
    handles: Array<Handle<Semaphore>>,
    parameters: Array<u64>,
    count: c_uint,
) -> Result<Task> {
    ensure!(
        !handles.is_null() && !parameters.is_null(),
        InvalidValue,
        "the semaphores or their parameters are null"
    );
    let (handles, words) = (handles.get(count as usize, "the semaphores")?, parameter_words(hip));
    let parameters = parameters.get(count as usize * words, "the parameters")?;
    let decode =
        |(&handle, parameters): (&Handle<Semaphore>, &[u64])| Ok((SEMAPHORES.get(handle)?, parameters[0]));
    let all = handles.iter().zip(parameters.chunks(words)).map(decode).collect::<Result<_>>()?;
    Ok(Task::described(
        work(all),
        SemaphoreArrays { handles: handles.to_vec(), parameters: parameters.to_vec() },
    ))
}

/// Unlike a graph node's, these calls' flags are checked, and a stale stream is an invalid value.
fn submit(hip: Call<'_>, stream: Handle<Stream>, task: Task) -> Result {
    let (SemaphoreArrays { parameters, .. }, words) = (task.description()?, parameter_words(hip));
    let has_flags = parameters.chunks(words).any(|parameters| parameters[words - 9] as u32 != 0);
    ensure!(!has_flags, InvalidValue, "the parameters' flags must be 0");
    hip.stream(stream).map_err(|error| error.with_status(Status::InvalidValue))?;
    hip.submit(stream, task)
}

#[entry_point(node = "4.3")]
fn hipWaitExternalSemaphoresAsync(
    hip: Call,
    handles: Array<Handle<Semaphore>>,
    parameters: Array<u64>,
    count: c_uint,
    stream: Handle<Stream>,
) -> Result {
    submit(hip, stream, semaphore_task(hip, Work::WaitSemaphores, handles, parameters, count)?)
}

#[entry_point(node = "4.3")]
fn hipSignalExternalSemaphoresAsync(
    hip: Call,
    handles: Array<Handle<Semaphore>>,
    parameters: Array<u64>,
    count: c_uint,
    stream: Handle<Stream>,
) -> Result {
    submit(hip, stream, semaphore_task(hip, Work::SignalSemaphores, handles, parameters, count)?)
}
