//! Tells a memory checker what the application allocates and frees, if the process has one.
//!
//! A tool is any library in the global scope that exports [`SYMBOL`]. `docs/checking.md` has the
//! interface. While there is one, allocations have a gap after them and freed memory rests for a
//! while, so that a stray access does not land in another allocation. No allocation is then in a
//! slab, so the paths of small allocations never look for a tool.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use crate::call;

const SYMBOL: &CStr = c"coxa_memory_tool";
const VERSION: u32 = 1;
const GAP: u64 = 4096;

/// The tool's export. It returns null to stay away.
type Attach = extern "C" fn(version: u32) -> Option<Listener>;
/// It is called on the thread of the call that caused the event, and must not call HIP or HSA.
type Listener = extern "C" fn(&Event);

static ATTACH: OnceLock<Attach> = OnceLock::new();
static LISTENER: OnceLock<Listener> = OnceLock::new();

#[repr(C)]
struct Event {
    change: Change,
    subject: Subject,
    /// The name of the API call that is under way, with no NUL.
    call: *const u8,
    call_length: usize,
}

/// What has happened to an allocation.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Change {
    Allocated = 1,
    /// The application has freed it. It stays usable for as long as it is held.
    Freed = 2,
    /// Work that is queued now may use it even if it is freed.
    Held = 3,
    /// That work is done.
    Released = 4,
    /// Another process or API may write to it from now on.
    Shared = 5,
}

/// An allocation, as a tool sees it.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Subject {
    pub id: u64,
    pub address: u64,
    pub size: u64,
    pub class: Class,
}

/// Whose an allocation's memory is.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Class {
    /// New device memory, which holds nothing yet.
    Device = 1,
    /// New memory that the CPU uses too.
    Host = 2,
    /// Memory that was there before, and is only mapped.
    Borrowed = 3,
    /// The application's code and its variables.
    Code = 4,
}

/// Keeps an allocation usable in a tool's eyes, until it is dropped.
pub struct Hold(Subject);

impl Hold {
    pub(crate) fn new(subject: Subject) -> Self {
        tell(Change::Held, subject);
        Self(subject)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        tell(Change::Released, self.0);
    }
}

/// Looks for a tool as the library is loaded. Any later, the loader's lock could deadlock with a
/// constructor that makes a call.
pub fn find() {
    // SAFETY: the name is a C string, and it stands for a function of this type or is null. Reading
    // the error clears it.
    let attach = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, SYMBOL.as_ptr());
        libc::dlerror();
        std::mem::transmute::<*mut c_void, Option<Attach>>(symbol)
    };
    if let Some(attach) = attach {
        ATTACH.get_or_init(|| attach);
    }
}

/// Offers the events to the tool, before anything is allocated.
pub(crate) fn attach() {
    if let Some(listener) = ATTACH.get().and_then(|attach| attach(VERSION)) {
        LISTENER.get_or_init(|| listener);
    }
}

/// Whether a tool listens.
#[inline]
pub fn is_attached() -> bool {
    LISTENER.get().is_some()
}

/// The bytes that an allocator leaves unused after each allocation.
#[inline]
pub fn gap() -> u64 {
    if is_attached() { GAP } else { 0 }
}

#[cold]
pub(crate) fn tell(change: Change, subject: Subject) {
    if let Some(listener) = LISTENER.get() {
        let call = call::name().unwrap_or_default();
        listener(&Event {
            change,
            subject,
            call: call.as_ptr(),
            call_length: call.len(),
        });
    }
}
