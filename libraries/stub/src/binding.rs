//! Fills a stub's slots: with the functions of `libcoxa.so.1`, or with ones that fail.

use std::ffi::{CStr, CString, c_char, c_void};
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::library::Library;

/// What tells one stub from another, apart from its names.
pub struct FrontEnd {
    /// The name that the linker looks for, such as `libamdhip64.so`.
    pub unversioned_name: &'static CStr,
    /// The export of `libcoxa.so.1` that gives this front end's functions.
    pub lookup_symbol: &'static CStr,
    /// Shows whether `libcoxa.so.1` gives each call the same id.
    pub fingerprint: u64,
    /// The last number of the soname.
    pub major: u32,
    /// The error that every call returns if `libcoxa.so.1` cannot be used.
    pub failure_status: u32,
}

/// One exported name.
pub struct Export {
    /// The call's id in `libcoxa.so.1`.
    pub id: u32,
    /// What the call returns.
    pub returns: Returns,
}

/// What a call returns, as far as it matters when the call cannot be made.
pub enum Returns {
    /// A code that is 0 for success.
    Status,
    /// A C string, which programs print without looking for null.
    Text,
    /// A structure that is too large for registers.
    Structure,
    /// A number or nothing.
    Other,
}

/// A stub library.
pub struct Stub {
    /// Which stub it is.
    pub front_end: FrontEnd,
    /// Its names.
    pub exports: &'static [Export],
    /// Where each of them jumps.
    pub slots: &'static [AtomicPtr<c_void>],
}

type Lookup = extern "C" fn(fingerprint: u64, major: u32, id: u32) -> *mut c_void;

struct Failure {
    message: CString,
    status: u32,
}

/// Why this stub has no library. It is set before any slot leads to a function that reads it.
static FAILURE: OnceLock<Failure> = OnceLock::new();

impl Stub {
    /// Fills every slot.
    ///
    /// It may run twice, even at once, and then stores the same addresses twice. A lock here could
    /// deadlock with the loader's, which is held while a constructor runs.
    pub fn bind(&self) {
        let functions = self
            .functions()
            .unwrap_or_else(|cause| self.stand_ins(&cause));
        for (slot, function) in self.slots.iter().zip(functions) {
            slot.store(function, Release);
        }
        self.claim_unversioned_name();
    }

    fn functions(&self) -> Result<Vec<*mut c_void>, String> {
        let FrontEnd {
            lookup_symbol,
            fingerprint,
            major,
            ..
        } = self.front_end;
        let library = Library::open()?;
        let mismatch = || format!("{library} is from another build of Coxa");
        let lookup = library.symbol(lookup_symbol).ok_or_else(mismatch)?;
        // SAFETY: the soname promises this signature, and the library is never unloaded.
        let lookup = unsafe { std::mem::transmute::<*mut c_void, Lookup>(lookup) };
        let functions: Vec<_> = self
            .exports
            .iter()
            .map(|export| lookup(fingerprint, major, export.id))
            .collect();
        if functions.iter().any(|function| function.is_null()) {
            return Err(mismatch());
        }
        Ok(functions)
    }

    /// Functions that fail. C lets a function ignore the arguments that it does not declare.
    fn stand_ins(&self, cause: &str) -> Vec<*mut c_void> {
        let FrontEnd {
            unversioned_name,
            major,
            failure_status,
            ..
        } = self.front_end;
        let soname = format!("{}.{major}", unversioned_name.to_string_lossy());
        let message =
            format!("{soname} cannot work: {cause}. Install the two together, with `coxa install`");
        FAILURE.get_or_init(|| Failure {
            message: CString::new(message).unwrap_or_default(),
            status: failure_status,
        });
        let stand_in = |export: &Export| match export.returns {
            Returns::Status => failing_status as *mut c_void,
            Returns::Text => failing_text as *mut c_void,
            Returns::Structure => untouched_structure as *mut c_void,
            Returns::Other => zero as *mut c_void,
        };
        self.exports.iter().map(stand_in).collect()
    }

    /// AMD's libhiprtc opens `libamdhip64.so`, and its RPATH would find AMD's runtime. If that name
    /// leads to this stub, the loader remembers it from now on.
    fn claim_unversioned_name(&self) {
        // SAFETY: the name is a C string, and the flags let nothing be loaded. Reading the error
        // clears it.
        unsafe {
            libc::dlopen(
                self.front_end.unversioned_name.as_ptr(),
                libc::RTLD_LAZY | libc::RTLD_NOLOAD,
            );
            libc::dlerror();
        }
    }
}

/// Says what is wrong at the first call that fails, so that a program which needs no GPU stays
/// quiet.
extern "C" fn failing_status() -> u32 {
    static IS_REPORTED: AtomicBool = AtomicBool::new(false);
    let Some(failure) = FAILURE.get() else {
        return u32::MAX;
    };
    if !IS_REPORTED.swap(true, Relaxed) {
        // `eprintln!` would panic if stderr is a closed pipe.
        writeln!(
            std::io::stderr(),
            "coxa: {}",
            failure.message.to_string_lossy()
        )
        .ok();
    }
    failure.status
}

extern "C" fn failing_text() -> *const c_char {
    FAILURE
        .get()
        .map_or(c"", |failure| &failure.message)
        .as_ptr()
}

/// The caller passes the place of a large result first, and expects that address back.
extern "C" fn untouched_structure(place: *mut c_void) -> *mut c_void {
    place
}

extern "C" fn zero() -> u64 {
    0
}
