//! The loaded code objects that have line numbers, listed where a debugging tool can find them.
//!
//! The list is an `r_debug` of `<link.h>`, and names each file by a URI, as `_amdgpu_r_debug` does
//! in AMD's runtime. It has another name, because the two runtimes may be loaded at once.

use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use parking_lot::Mutex;

/// The start of `struct r_debug`.
#[repr(C)]
struct List {
    version: c_int,
    first: AtomicPtr<Entry>,
}

/// The start of `struct link_map`.
#[repr(C)]
struct Entry {
    load_bias: u64,
    uri: AtomicPtr<c_char>,
    dynamic_section: u64,
    next: AtomicPtr<Entry>,
}

#[unsafe(export_name = "coxa_debug_list")]
static LIST: List = List {
    version: 1,
    first: AtomicPtr::new(ptr::null_mut()),
};

/// Every entry, in the order of the list.
static ENTRIES: Mutex<Vec<Arc<Entry>>> = Mutex::new(Vec::new());

/// A code object's place in the list, which it leaves on drop.
pub struct Listing {
    uri: CString,
    _file: Arc<Vec<u8>>,
}

impl Listing {
    /// Lists an ELF file to whose addresses the loader has added `load_bias`.
    pub fn new(load_bias: u64, file: Arc<Vec<u8>>) -> Self {
        let (process, start, size) = (std::process::id(), file.as_ptr(), file.len());
        let uri = format!("memory://{process}#offset={start:p}&size={size}");
        let uri = CString::new(uri).unwrap_or_default();
        let entry = Entry {
            load_bias,
            uri: AtomicPtr::new(uri.as_ptr().cast_mut()),
            dynamic_section: 0,
            next: AtomicPtr::default(),
        };
        let mut entries = ENTRIES.lock();
        let (entry, count) = (Arc::new(entry), entries.len());
        link_to(&entries, count).store(Arc::as_ptr(&entry).cast_mut(), Release);
        entries.push(entry);
        Self { uri, _file: file }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        // In a forked child, another thread of the parent may have held the lock.
        if device_rocm::fork::is_child() {
            return;
        }
        let mut entries = ENTRIES.lock();
        let is_ours = |entry: &Arc<Entry>| ptr::eq(entry.uri.load(Relaxed), self.uri.as_ptr());
        if let Some(index) = entries.iter().position(is_ours) {
            link_to(&entries, index).store(entries[index].next.load(Relaxed), Release);
            entries.remove(index);
        }
    }
}

/// The pointer that leads to entry number `index`.
fn link_to(entries: &[Arc<Entry>], index: usize) -> &AtomicPtr<Entry> {
    match index.checked_sub(1) {
        Some(previous) => &entries[previous].next,
        None => &LIST.first,
    }
}
