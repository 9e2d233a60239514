//! `/proc/self/maps`, with the names that a real driver's mappings have there.
//!
//! UCX reads it to find the device memory that was allocated before it started.

use std::ffi::{CStr, c_char};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::os::fd::OwnedFd;

use gpu_sim_kernel::Process;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::membership::joined;

/// A copy of the file, if `path` names it and the process may have simulated mappings.
///
/// # Safety
///
/// `path` must be null or a C string.
pub(crate) unsafe fn open(path: *const c_char) -> Option<OwnedFd> {
    let process = joined()?;
    // SAFETY: the caller's promise.
    if unsafe { CStr::from_ptr(path.as_ref()?) } != c"/proc/self/maps" {
        return None;
    }
    // Writing the copy past `ulimit -f` would kill the client.
    if getrlimit(Resource::RLIMIT_FSIZE).ok()?.0 != RLIM_INFINITY {
        return None;
    }
    copy_with_names(process).ok()
}

fn copy_with_names(process: &Process) -> io::Result<OwnedFd> {
    let real = BufReader::new(File::open("/proc/thread-self/maps")?);
    let mut copy = BufWriter::new(File::from(memfd_create("maps", MFdFlags::MFD_CLOEXEC)?));
    for line in real.split(b'\n') {
        let line = line?;
        match renamed(process, &line) {
            Some(line) => copy.write_all(line.as_bytes())?,
            None => copy.write_all(&line)?,
        }
        copy.write_all(b"\n")?;
    }
    copy.rewind()?;
    Ok(copy.into_inner()?.into())
}

fn renamed(process: &Process, line: &[u8]) -> Option<String> {
    let (fields, _) = str::from_utf8(line).ok()?.split_once("/memfd:")?;
    let start = usize::from_str_radix(fields.split_once('-')?.0, 16).ok()?;
    Some(format!("{fields}{}", process.mapped_file_name(start)?))
}
