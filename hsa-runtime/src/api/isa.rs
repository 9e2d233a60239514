//! Instruction sets and their wavefronts.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use nix::libc;

use super::prelude::*;
use crate::handles::Tag;
use crate::isa::Isa;

/// `hsa_isa_info_t`.
mod attribute {
    pub const NAME_LENGTH: u32 = 0;
    pub const NAME: u32 = 1;
    pub const CALL_CONVENTION_COUNT: u32 = 2;
    pub const CALL_CONVENTION_WAVEFRONT_SIZE: u32 = 3;
    pub const CALL_CONVENTION_WAVEFRONTS_PER_COMPUTE_UNIT: u32 = 4;
    pub const MACHINE_MODELS: u32 = 5;
    pub const PROFILES: u32 = 6;
    pub const ROUNDING_MODES: u32 = 7;
    pub const BASE_PROFILE_ROUNDING_MODES: u32 = 8;
    pub const FAST_F16_OPERATION: u32 = 9;
    pub const WORKGROUP_DIM: u32 = 12;
    pub const WORKGROUP_SIZE: u32 = 13;
    pub const GRID_DIM: u32 = 14;
    pub const GRID_SIZE: u32 = 16;
    pub const FBARRIER_SIZE: u32 = 17;
}

const WAVEFRONT_INFO_SIZE: u32 = 0;
const ROUND_METHOD_SINGLE: u32 = 1;
/// What AMD's runtime says of every instruction set.
const WAVEFRONTS_PER_COMPUTE_UNIT: u32 = 40;

pub fn hsa_agent_iterate_isas(hsa: Hsa, agent: u64, callback: Option<Visit>, data: u64) -> Result {
    let gpu = hsa.agents.get(agent)?.gpu_index();
    let callback = required(callback, "the callback")?;
    let isas = gpu.map(|gpu| Isa::all_of(&hsa.agents.device(gpu).model));
    let mut isas = isas.unwrap_or_default();
    if isas.len() > 1 && knows_no_generic_targets(callback) {
        isas.truncate(1);
    }
    each(isas, |isa| callback(isa.handle(), data))
}

/// Whether a callback is in LLVM's OpenMP runtime of release 19 or before. That takes the last
/// instruction set for the GPU's own, and then finds no code for a generic one.
fn knows_no_generic_targets(callback: Visit) -> bool {
    let mut place = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: a successful `dladdr` fills `place`, with a name that lasts while the callback does.
    let library = unsafe {
        if libc::dladdr(callback as *const _, place.as_mut_ptr()) == 0 {
            return false;
        }
        CStr::from_ptr(place.assume_init().dli_fname).to_string_lossy()
    };
    library.contains("libomptarget.so.19") || library.contains("libomptarget.rtl.amdgpu.so")
}

pub fn hsa_isa_from_name(_: Hsa, name: Text, isa: Out<u64>) -> Result {
    isa.fill(|| Ok(Isa::from_name(&name.get("the name")?)?.handle()))
}

pub fn hsa_isa_get_info(hsa: Hsa, isa: u64, attribute: u32, index: u32, value: Value) -> Result {
    ensure!(
        index == 0,
        INVALID_INDEX,
        "there is only one call convention"
    );
    hsa_isa_get_info_alt(hsa, isa, attribute, value)
}

pub fn hsa_isa_get_info_alt(_: Hsa, isa: u64, attribute: u32, value: Value) -> Result {
    use attribute::*;
    let isa = Isa::get(isa)?;
    let name = isa.name() + "\0";
    match attribute {
        NAME_LENGTH => value.set(name.len() as u32),
        NAME => value.set_bytes(name.as_bytes()),
        CALL_CONVENTION_COUNT => value.set(1_u32),
        CALL_CONVENTION_WAVEFRONT_SIZE => value.set(isa.wave_size),
        CALL_CONVENTION_WAVEFRONTS_PER_COMPUTE_UNIT => value.set(WAVEFRONTS_PER_COMPUTE_UNIT),
        // These are indexed by their enumerations: only large, only base, and only near.
        MACHINE_MODELS => value.set([false, true]),
        PROFILES => value.set([true, false]),
        ROUNDING_MODES | BASE_PROFILE_ROUNDING_MODES => value.set([false, false, true]),
        FAST_F16_OPERATION => value.set(true),
        WORKGROUP_DIM => value.set(WORKGROUP_MAX_DIM),
        WORKGROUP_SIZE => value.set(WORKGROUP_MAX_SIZE),
        GRID_DIM => value.set(GRID_MAX_DIM),
        GRID_SIZE => value.set(u64::MAX),
        FBARRIER_SIZE => value.set(FBARRIER_MAX_SIZE),
        _ => Err(unknown_attribute(attribute, "an instruction set")),
    }
}

/// No instruction set has either policy.
pub fn hsa_isa_get_exception_policies(_: Hsa, isa: u64, profile: u32, mask: Out<u16>) -> Result {
    Isa::get(isa)?;
    ensure!(
        profile <= PROFILE_FULL,
        INVALID_ARGUMENT,
        "{profile} is no profile"
    );
    mask.set(0)
}

pub fn hsa_isa_get_round_method(
    _: Hsa,
    isa: u64,
    kind: u32,
    flush_mode: u32,
    method: Out<u32>,
) -> Result {
    Isa::get(isa)?;
    ensure!(
        matches!(kind, 1 | 2 | 4),
        INVALID_ARGUMENT,
        "{kind} is no hsa_fp_type_t"
    );
    ensure!(
        matches!(flush_mode, 1 | 2),
        INVALID_ARGUMENT,
        "{flush_mode} is no hsa_flush_mode_t"
    );
    method.set(ROUND_METHOD_SINGLE)
}

pub fn hsa_isa_compatible(_: Hsa, of_code: u64, of_agent: u64, result: Out<bool>) -> Result {
    result.set(Isa::get(of_code)?.runs_on(&Isa::get(of_agent)?))
}

pub fn hsa_isa_iterate_wavefronts(_: Hsa, isa: u64, callback: Option<Visit>, data: u64) -> Result {
    let size = Isa::get(isa)?.wave_size;
    let callback = required(callback, "the callback")?;
    each([size], |size| {
        callback(Tag::Wavefront.handle(size.into()), data)
    })
}

pub fn hsa_wavefront_get_info(_: Hsa, wavefront: u64, attribute: u32, value: Value) -> Result {
    let Some(size @ (32 | 64)) = Tag::Wavefront.number(wavefront) else {
        return Err(error!(
            INVALID_WAVEFRONT,
            "{wavefront:#x} names no wavefront"
        ));
    };
    match attribute {
        WAVEFRONT_INFO_SIZE => value.set(size as u32),
        _ => Err(unknown_attribute(attribute, "a wavefront")),
    }
}
