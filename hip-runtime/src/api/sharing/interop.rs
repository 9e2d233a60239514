//! Another API's memory and semaphores.

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};

use crate::api::boundary::borrow_descriptor;
use crate::api::convert::semaphore::{SemaphoreWork, Semaphores};
use crate::api::prelude::*;
use crate::api::types::graph::SemaphoreParameters;
use crate::api::types::image::SharedImageDescription;
use crate::api::types::sharing::{
    BufferDescription, DEDICATED, MemoryDescription, OsHandle, SemaphoreDescription,
    SemaphoreValue, memory_handle_type, semaphore_handle_type,
};
use crate::enqueue;
use crate::graph::Work;
use crate::image::{Mipmap, Request, flag};
use crate::interop::{ExternalMemory, MEMORIES, SEMAPHORES, Semaphore, SemaphoreKind};

#[entry_point(node = "4.3")]
unsafe fn hipImportExternalMemory(
    hip: Call,
    memory: Out<Handle<ExternalMemory>>,
    description: Option<&MemoryDescription>,
) -> Result {
    let MemoryDescription {
        kind,
        handle,
        size,
        flags,
    } = required(description, "the description")?;
    if *kind != memory_handle_type::OPAQUE_FD {
        return Err(wrong_type(*kind, memory_handle_type::NV_SCI_BUF));
    }
    ensure!(
        *flags <= DEDICATED,
        InvalidValue,
        "the flags {flags:#x} are unknown"
    );
    memory.fill(|| {
        consume(handle, |fd| {
            ExternalMemory::import(hip.current(), fd, *size)
        })
    })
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

/// AMD's headers declare this from HIP 5.7 on, but none of its libraries for Linux has it.
#[entry_point(node = "6.0")]
fn hipExternalMemoryGetMappedMipmappedArray(
    _: Call,
    mipmap: Out<Handle<Mipmap>>,
    memory: Handle<ExternalMemory>,
    description: Option<&SharedImageDescription>,
) -> Result {
    let description = required(description, "the description")?;
    let request = Request {
        format: description.format.parse()?,
        extent: description.extent.0,
        flags: description.flags & !flag::COLOR_ATTACHMENT,
        levels: description.levels,
    };
    mipmap.fill(|| MEMORIES.get(memory)?.map_image(description.offset, request))
}

#[entry_point(node = "4.3")]
fn hipDestroyExternalMemory(_: Call, memory: Handle<ExternalMemory>) -> Result {
    MEMORIES.remove(memory).map(drop)
}

#[entry_point(node = "4.3")]
unsafe fn hipImportExternalSemaphore(
    hip: Call,
    semaphore: Out<Handle<Semaphore>>,
    description: Option<&SemaphoreDescription>,
) -> Result {
    let SemaphoreDescription {
        kind,
        handle,
        flags,
    } = required(description, "the description")?;
    let kind = match *kind {
        semaphore_handle_type::OPAQUE_FD => SemaphoreKind::Binary,
        semaphore_handle_type::TIMELINE_FD => SemaphoreKind::Timeline,
        other => return Err(wrong_type(other, semaphore_handle_type::TIMELINE_WIN32)),
    };
    no_flags(*flags)?;
    semaphore.fill(|| consume(handle, |fd| Semaphore::import(hip.current(), fd, kind)))
}

#[entry_point(node = "4.3")]
fn hipDestroyExternalSemaphore(_: Call, semaphore: Handle<Semaphore>) -> Result {
    SEMAPHORES.remove(semaphore).map(drop)
}

#[entry_point(node = "4.3")]
unsafe fn hipWaitExternalSemaphoresAsync(
    hip: Call,
    handles: Array<Handle<Semaphore>>,
    values: Array<SemaphoreValue>,
    count: c_uint,
    stream: Handle<Stream>,
) -> Result {
    let semaphores = Semaphores::read(
        hip.abi(),
        &SemaphoreParameters {
            handles,
            values,
            count,
        },
    )?;
    submit(hip, stream, semaphores, Work::WaitSemaphores)
}

#[entry_point(node = "4.3")]
unsafe fn hipSignalExternalSemaphoresAsync(
    hip: Call,
    handles: Array<Handle<Semaphore>>,
    values: Array<SemaphoreValue>,
    count: c_uint,
    stream: Handle<Stream>,
) -> Result {
    let semaphores = Semaphores::read(
        hip.abi(),
        &SemaphoreParameters {
            handles,
            values,
            count,
        },
    )?;
    submit(hip, stream, semaphores, Work::SignalSemaphores)
}

/// Unlike the calls that make nodes, these check the flags. A stale stream is an invalid value
/// here.
fn submit(
    hip: Call<'_>,
    stream: Handle<Stream>,
    semaphores: Semaphores,
    work: SemaphoreWork,
) -> Result {
    let has_flags = semaphores.has_flags();
    let task = semaphores.into_task(work)?;
    ensure!(!has_flags, InvalidValue, "the parameters' flags must be 0");
    let stream = hip
        .stream(stream)
        .map_err(|error| error.with_status(Status::InvalidValue))?;
    // SAFETY: work on semaphores touches none of the application's memory.
    unsafe { enqueue::task(hip.runtime, &stream, task) }
}

/// Imports a descriptor, and closes it if that succeeds. Later the program might have reused its
/// number.
///
/// # Safety
///
/// If the descriptor is open, it must be the caller's to give away.
unsafe fn consume<T>(
    handle: &OsHandle,
    import: impl FnOnce(BorrowedFd<'_>) -> Result<T>,
) -> Result<T> {
    // SAFETY: the caller owns it, so nobody else closes it.
    let imported = import(unsafe { borrow_descriptor(handle.fd) }?)?;
    // SAFETY: it is open, and the caller gives it away.
    drop(unsafe { OwnedFd::from_raw_fd(handle.fd) });
    Ok(imported)
}

fn wrong_type(kind: u32, last_known: u32) -> Error {
    if (1..=last_known).contains(&kind) {
        error!(
            InvalidValue,
            "handle type {kind} is for Windows or NvSci; on Linux, export an opaque descriptor"
        )
    } else {
        error!(InvalidValue, "handle type {} is unknown", kind as i32)
    }
}
