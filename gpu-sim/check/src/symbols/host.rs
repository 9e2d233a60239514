//! Where in the program a call of the runtime was made.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use gpu_sim_hub::finding::Frame;

use super::lines::{Symbols, frame_without_line, trimmed};
use super::modules::{Module, map_file};

/// It has room for the runtime's own frames too.
const MAX_DEPTH: usize = 48;
/// The runtime and the simulator.
const OWN_LIBRARIES: [&str; 1] = ["libcoxa"];
/// A stack ends where the C library has started the program or the thread.
const STARTERS: [&str; 2] = ["libc.so", "ld-linux"];

/// The stacks that have been looked up. A program makes its allocations in few places.
static KNOWN: Mutex<BTreeMap<HostStack, Vec<Frame>>> = Mutex::new(BTreeMap::new());

/// The return addresses of a thread's calls, the innermost first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostStack(Box<[u64]>);

impl HostStack {
    pub fn capture() -> Self {
        let mut addresses = [std::ptr::null_mut(); MAX_DEPTH];
        // SAFETY: the array has that many entries.
        let depth = unsafe { libc::backtrace(addresses.as_mut_ptr(), MAX_DEPTH as i32) };
        let addresses = addresses.iter().take(depth as usize);
        Self(addresses.map(|&address| address as u64).collect())
    }

    /// The frames outside the runtime.
    pub fn frames(&self) -> Vec<Frame> {
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = known.entry(self.clone());
        entry.or_insert_with(|| self.look_up()).clone()
    }

    fn look_up(&self) -> Vec<Frame> {
        let modules = Module::all();
        let calls: Vec<(&Module, u64)> = self
            .0
            .iter()
            .filter_map(|&address| {
                let module = modules.iter().find(|module| module.holds(address))?;
                // The byte before a return address is in the call.
                Some((module, address.wrapping_sub(module.bias + 1)))
            })
            .skip_while(|(module, _)| module.is_any_of(&OWN_LIBRARIES))
            .take_while(|(module, _)| !module.is_any_of(&STARTERS))
            .collect();
        let mut frames = Vec::new();
        for run in calls.chunk_by(|first, second| std::ptr::eq(first.0, second.0)) {
            let path = &run[0].0.path;
            let (name, file) = (path.to_string_lossy(), map_file(path));
            let offsets: Vec<_> = run.iter().map(|&(_, offset)| offset).collect();
            match file.as_deref().and_then(Symbols::parse) {
                Some(symbols) => frames.extend(symbols.frames(Some(&name), &offsets)),
                None => {
                    let bare = |&offset| frame_without_line(Some(&name), None, offset);
                    frames.extend(offsets.iter().map(bare));
                }
            }
        }
        trimmed(frames)
    }
}
