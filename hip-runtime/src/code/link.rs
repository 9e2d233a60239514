//! Linking at run time: bitcode or SPIR-V becomes a code object, by hiprtc's calls of the same form.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::ptr::{null, null_mut};

use parking_lot::Mutex;

use super::compiler;
use crate::error::{Result, ensure};
use crate::handles::{Table, Tag};
use crate::status::Status;

pub static LINKS: Table<Link> = Table::new(Tag::Link, "link state", Status::InvalidValue);

/// hiprtc's `hiprtcLinkState`.
type State = usize;
type Options = *const u32;
type Values = *const *mut c_void;
type Create = unsafe extern "C" fn(c_uint, Options, Values, *mut State) -> u32;
type AddData = unsafe extern "C" fn(
    State,
    u32,
    *const u8,
    usize,
    *const c_char,
    c_uint,
    Options,
    Values,
) -> u32;
type Complete = unsafe extern "C" fn(State, *mut *mut c_void, *mut usize) -> u32;
type Destroy = unsafe extern "C" fn(State) -> u32;

/// A link in the making. It owns the code object that it ends with.
pub struct Link {
    major: u8,
    /// The lock keeps two threads out of hiprtc's object.
    state: Mutex<State>,
}

impl Link {
    /// # Safety
    ///
    /// Each value must be what its option takes, and last until the link is complete.
    pub unsafe fn new(major: u8, options: &[u32], values: &[*mut c_void]) -> Result<Self> {
        let create = compiler::function(major, "hiprtcLinkCreate")?;
        let mut state = 0;
        let count = options.len().min(values.len()) as c_uint;
        // SAFETY: that is the function's type, and the caller answers for the values.
        let result = unsafe {
            std::mem::transmute::<*mut c_void, Create>(create)(
                count,
                options.as_ptr(),
                values.as_ptr(),
                &mut state,
            )
        };
        check(result, "start a link with these options")?;
        Ok(Self {
            major,
            state: Mutex::new(state),
        })
    }

    /// Adds an input of a `hipJitInputType`, which is copied.
    pub fn add(&self, kind: u32, bytes: &[u8], name: &CStr) -> Result {
        let add = compiler::function(self.major, "hiprtcLinkAddData")?;
        let state = self.state.lock();
        // SAFETY: that is the function's type, and the state is live.
        let result = unsafe {
            std::mem::transmute::<*mut c_void, AddData>(add)(
                *state,
                kind,
                bytes.as_ptr(),
                bytes.len(),
                name.as_ptr(),
                0,
                null(),
                null(),
            )
        };
        check(result, "take this input")
    }

    /// Links the inputs for the current device, and returns the code object's address and size.
    pub fn complete(&self) -> Result<(u64, u64)> {
        let complete = compiler::function(self.major, "hiprtcLinkComplete")?;
        let (mut image, mut size) = (null_mut(), 0);
        let state = self.state.lock();
        // SAFETY: that is the function's type, and the state is live.
        let result = unsafe {
            std::mem::transmute::<*mut c_void, Complete>(complete)(*state, &mut image, &mut size)
        };
        check(result, "link the inputs")?;
        Ok((image as u64, size as u64))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Ok(destroy) = compiler::function(self.major, "hiprtcLinkDestroy") {
            // SAFETY: that is the function's type, and nothing uses the state again.
            unsafe { std::mem::transmute::<*mut c_void, Destroy>(destroy)(*self.state.get_mut()) };
        }
    }
}

fn check(result: u32, step: &str) -> Result {
    ensure!(
        result == 0,
        InvalidConfiguration,
        "hiprtc cannot {step} (hiprtcResult {result}); AMD_COMGR_REDIRECT_LOGS=stderr shows why"
    );
    Ok(())
}
