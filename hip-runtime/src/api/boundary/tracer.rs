//! Shows each call to a tracer such as AMD's roctracer, with the ids and layouts of AMD's runtime.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::trace::tracer::{self, Callback};

use super::entry_point::Abi;
use crate::runtime::usable_machine;

const ACTIVITY_DOMAIN_HIP_API: u32 = 3;
const TABLE: &str = include_str!("tracer_layouts.txt");

/// The HIP version of the tracer, whose headers gave it its layouts.
static TRACERS_MAJOR: AtomicU8 = AtomicU8::new(0);
static LAYOUTS: [LazyLock<Layouts>; 3] = [
    LazyLock::new(|| Layouts::of('5')),
    LazyLock::new(|| Layouts::of('6')),
    LazyLock::new(|| Layouts::of('7')),
];

/// One HIP version's part of the table.
#[derive(Default)]
struct Layouts {
    /// The size of `hip_api_data_t`, which starts with the call's correlation id.
    data_size: usize,
    calls: HashMap<&'static str, CallLayout>,
    names: HashMap<u32, CString>,
}

struct CallLayout {
    id: u32,
    offsets: Vec<usize>,
}

impl Layouts {
    fn of(major: char) -> Self {
        let mut layouts = Self::default();
        for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
            let words: Vec<_> = line.split(' ').collect();
            let [majors, id, name, offsets @ ..] = &words[..] else {
                continue;
            };
            if !majors.contains(major) {
                continue;
            }
            let offsets: Vec<_> = offsets.iter().flat_map(|offset| offset.parse()).collect();
            match id.parse().unwrap_or(0) {
                0 => layouts.data_size = offsets[0],
                id => {
                    layouts
                        .names
                        .insert(id, CString::new(*name).unwrap_or_default());
                    layouts.calls.insert(name, CallLayout { id, offsets });
                }
            }
        }
        layouts
    }

    fn for_major(major: u8) -> Option<&'static Self> {
        Some(LAYOUTS.get(usize::from(major.checked_sub(Abi::Hip5.major())?))?)
    }

    /// The call behind an exported symbol. AMD's runtime reports each twin as the plain call.
    fn call(&self, symbol: &str) -> Option<&CallLayout> {
        let name = unmangled(symbol).unwrap_or(symbol).trim_end_matches("_spt");
        let older = || self.calls.get(format!("{name}R0000").as_str());
        self.calls.get(name).or_else(older)
    }
}

/// The function's name in a C++ symbol such as `_Z24hipExtModuleLaunchKernelP18ihipModule…`.
fn unmangled(symbol: &str) -> Option<&str> {
    let rest = symbol.strip_prefix("_Z")?;
    let (length, name) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    name.get(..length.parse().ok()?)
}

/// The name of the call with this id in a version of HIP.
pub fn call_name(abi: Abi, id: u32) -> Option<&'static CStr> {
    Some(Layouts::for_major(abi.major())?.names.get(&id)?)
}

/// # Safety
///
/// As for [`tracer::register`], and the tracer must have been built for this version of HIP.
pub(super) unsafe fn register(abi: Abi, callback: Option<Callback>) {
    TRACERS_MAJOR.store(abi.major(), Relaxed);
    // SAFETY: the caller's promise.
    unsafe { tracer::register(callback) };
}

/// The bytes of one argument, padding included.
pub struct RawArgument<'a> {
    start: *const u8,
    size: usize,
    argument: PhantomData<&'a u8>,
}

impl<'a> RawArgument<'a> {
    pub fn of<T>(argument: &'a T) -> Self {
        Self {
            start: std::ptr::from_ref(argument).cast(),
            size: size_of::<T>(),
            argument: PhantomData,
        }
    }
}

/// What follows `hip_api_data_t` in `hip_api_trace_data_t`. The tracer fills it in.
#[repr(C)]
struct Phases {
    enter_timestamp: u64,
    data: u64,
    enter: Option<Phase>,
    exit: Option<Phase>,
}

type Phase = unsafe extern "C" fn(id: u32, trace_data: *mut c_void);

/// A call that is under way, and that the tracer has asked to hear of.
pub struct TracedCall {
    id: u32,
    /// `hip_api_trace_data_t`. The tracer keeps pointers into it from one phase to the next.
    trace_data: Vec<u64>,
    data_size: usize,
    /// That of the call in which this one was made, by a callback or a host function.
    outer_correlation_id: u64,
}

impl TracedCall {
    pub fn enter(symbol: &str, arguments: &[RawArgument<'_>]) -> Option<Self> {
        let tracer = tracer::callback()?;
        let layouts = Layouts::for_major(TRACERS_MAJOR.load(Relaxed))?;
        let &CallLayout { id, ref offsets } = layouts.call(symbol)?;
        // The tracer reads HSA's clock, which answers once HIP has found the GPUs. If there are
        // none, the call itself says so.
        usable_machine().ok();
        let data_size = layouts.data_size;
        let mut trace_data = vec![0u64; (data_size + size_of::<Phases>()) / size_of::<u64>()];
        let start = trace_data.as_mut_ptr().cast::<u8>();
        // SAFETY: the promise to `register`, by which the buffer has the tracer's layout. Each
        // argument is checked to lie inside it.
        unsafe {
            if tracer(ACTIVITY_DOMAIN_HIP_API, id, start.cast()) != 0 {
                return None;
            }
            let outer_correlation_id = tracer::replace_correlation_id(start.cast::<u64>().read());
            if let Some(enter) = (*start.add(data_size).cast::<Phases>()).enter {
                for (argument, &offset) in arguments.iter().zip(offsets) {
                    if offset + argument.size <= data_size {
                        start.add(offset).copy_from(argument.start, argument.size);
                    }
                }
                enter(id, start.cast());
            }
            Some(Self {
                id,
                trace_data,
                data_size,
                outer_correlation_id,
            })
        }
    }

    pub fn exit(mut self) {
        let start = self.trace_data.as_mut_ptr().cast::<u8>();
        // SAFETY: as in `enter`.
        unsafe {
            if let Some(exit) = (*start.add(self.data_size).cast::<Phases>()).exit {
                exit(self.id, start.cast());
            }
        }
        tracer::replace_correlation_id(self.outer_correlation_id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twins_are_reported_as_their_plain_calls() {
        let layouts = Layouts::of('7');
        let name = |symbol| layouts.call(symbol).map(|call| &*layouts.names[&call.id]);
        assert_eq!(name("hipMemcpy_spt"), Some(c"hipMemcpy"));
        assert_eq!(
            name("hipGetDeviceProperties"),
            Some(c"hipGetDevicePropertiesR0000")
        );
        let mangled = "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjm";
        assert_eq!(name(mangled), Some(c"hipExtModuleLaunchKernel"));
        // A tracer makes this call from its callback.
        assert_eq!(name("hipKernelNameRefByPtr"), None);
    }
}
