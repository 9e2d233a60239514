//! Shared virtual memory: what the kernel is to do with any pages of the process.

use coxa_core::Core;
use device_rocm::{SvmAccess, SvmFlag, SvmLocation, SvmPages, SvmSetting};

use super::prelude::*;
use super::signal::{dependencies_in, plain_signal};
use crate::copy;

/// `hsa_amd_svm_attribute_t`.
mod attribute {
    pub const GLOBAL_FLAG: u64 = 0;
    pub const READ_ONLY: u64 = 1;
    pub const HIVE_LOCAL: u64 = 2;
    pub const MIGRATION_GRANULARITY: u64 = 3;
    pub const PREFERRED_LOCATION: u64 = 4;
    pub const PREFETCH_LOCATION: u64 = 5;
    pub const READ_MOSTLY: u64 = 6;
    pub const GPU_EXEC: u64 = 7;
    pub const AGENT_ACCESSIBLE: u64 = 0x200;
    pub const AGENT_ACCESSIBLE_IN_PLACE: u64 = 0x201;
    pub const AGENT_NO_ACCESS: u64 = 0x202;
    pub const ACCESS_QUERY: u64 = 0x203;
}

// `hsa_amd_svm_model_t`.
const FINE_GRAINED: u64 = 0;
const COARSE_GRAINED: u64 = 1;
const INDETERMINATE: u64 = 2;
/// 2^18 pages are 1 GiB, which is the most that AMD's runtime passes on.
const MAX_GRANULARITY: u64 = 18;

fn pages(core: &Core, address: u64, size: u64) -> Result<SvmPages> {
    ensure!(
        core.system.gpus().iter().all(|gpu| gpu.node().has_svm()),
        NOT_SUPPORTED,
        "this kernel has no shared virtual memory (CONFIG_HSA_AMD_SVM)"
    );
    let end = address
        .checked_add(size)
        .filter(|&end| address != 0 && size != 0 && end < 1 << 63);
    let end =
        end.ok_or_else(|| error!(INVALID_ARGUMENT, "the range is null, empty or too long"))?;
    Ok(SvmPages::new(core.system.kfd(), address..end))
}

fn flag_of(attribute: u64) -> Option<SvmFlag> {
    match attribute {
        attribute::READ_ONLY => Some(SvmFlag::ReadOnly),
        attribute::HIVE_LOCAL => Some(SvmFlag::HiveLocal),
        attribute::READ_MOSTLY => Some(SvmFlag::ReadMostly),
        attribute::GPU_EXEC => Some(SvmFlag::Executable),
        _ => None,
    }
}

fn location_of(hsa: Hsa, agent: u64) -> Result<SvmLocation> {
    Ok(match hsa.agents.get(agent)? {
        Agent::Cpu(_) => SvmLocation::Host,
        Agent::Gpu(index) => SvmLocation::Gpu(hsa.agents.node(index).gpu_id),
    })
}

/// The handle of the agent at a location, or 0.
fn agent_at(hsa: Hsa, location: SvmLocation) -> u64 {
    let mut handles = hsa.agents.all().map(Agent::handle);
    handles
        .find(|&agent| location_of(hsa, agent).is_ok_and(|own| own == location))
        .unwrap_or(0)
}

fn setting(hsa: Hsa, SvmAttribute { attribute, value }: SvmAttribute) -> Result<SvmSetting> {
    use attribute::*;
    if let Some(flag) = flag_of(attribute) {
        return Ok(SvmSetting::Flag(flag, value != 0));
    }
    let access = match (attribute, value) {
        (GLOBAL_FLAG, FINE_GRAINED | COARSE_GRAINED) => {
            return Ok(SvmSetting::Flag(SvmFlag::Coherent, value == FINE_GRAINED));
        }
        (MIGRATION_GRANULARITY, _) => {
            return Ok(SvmSetting::Granularity(value.min(MAX_GRANULARITY) as u32));
        }
        (PREFERRED_LOCATION, 0) => return Ok(SvmSetting::Prefer(SvmLocation::Undefined)),
        (PREFERRED_LOCATION, _) => return Ok(SvmSetting::Prefer(location_of(hsa, value)?)),
        (AGENT_ACCESSIBLE, _) => SvmAccess::Moving,
        (AGENT_ACCESSIBLE_IN_PLACE, _) => SvmAccess::InPlace,
        (AGENT_NO_ACCESS, _) => SvmAccess::None,
        _ => {
            return Err(error!(
                INVALID_ARGUMENT,
                "the attribute {attribute:#x} cannot be set to {value}"
            ));
        }
    };
    Ok(match location_of(hsa, value)? {
        SvmLocation::Gpu(gpu_id) => SvmSetting::Access(gpu_id, access),
        _ => SvmSetting::Flag(SvmFlag::HostAccess, attribute != AGENT_NO_ACCESS),
    })
}

pub unsafe fn hsa_amd_svm_attributes_set(
    hsa: Hsa,
    address: u64,
    size: u64,
    list: Array<SvmAttribute>,
    count: usize,
) -> Result {
    let pages = pages(hsa.core()?, address, size)?;
    // SAFETY: there are `count` attributes.
    let list = unsafe { list.get(count, "the attributes") }?;
    // All are checked before any is set.
    let settings: Vec<_> = list
        .iter()
        .map(|&given| setting(hsa, given))
        .collect::<Result<_>>()?;
    for setting in settings {
        // SAFETY: the pages are the application's.
        unsafe { pages.set(setting) }?;
    }
    Ok(())
}

fn answer(
    hsa: Hsa,
    pages: &SvmPages,
    SvmAttribute { attribute, value }: SvmAttribute,
) -> Result<SvmAttribute> {
    use attribute::*;
    let value = match attribute {
        _ if let Some(flag) = flag_of(attribute) => (pages.flag(flag)? == Some(true)).into(),
        GLOBAL_FLAG => match pages.flag(SvmFlag::Coherent)? {
            Some(true) => FINE_GRAINED,
            Some(false) => COARSE_GRAINED,
            None => INDETERMINATE,
        },
        MIGRATION_GRANULARITY => pages.granularity()?.into(),
        PREFERRED_LOCATION => agent_at(hsa, pages.preferred_location()?),
        PREFETCH_LOCATION => agent_at(hsa, pages.prefetch_location()?),
        // The answer to this one replaces the attribute, and the agent stays.
        ACCESS_QUERY => {
            let access = match location_of(hsa, value)? {
                SvmLocation::Gpu(gpu_id) => pages.access(gpu_id)?,
                _ if pages.flag(SvmFlag::HostAccess)? == Some(true) => SvmAccess::Moving,
                _ => SvmAccess::None,
            };
            let attribute = match access {
                SvmAccess::Moving => AGENT_ACCESSIBLE,
                SvmAccess::InPlace => AGENT_ACCESSIBLE_IN_PLACE,
                SvmAccess::None => AGENT_NO_ACCESS,
            };
            return Ok(SvmAttribute { attribute, value });
        }
        _ => {
            return Err(error!(
                INVALID_ARGUMENT,
                "the attribute {attribute:#x} cannot be read"
            ));
        }
    };
    Ok(SvmAttribute { attribute, value })
}

pub unsafe fn hsa_amd_svm_attributes_get(
    hsa: Hsa,
    address: u64,
    size: u64,
    list: Array<SvmAttribute>,
    count: usize,
) -> Result {
    let pages = pages(hsa.core()?, address, size)?;
    // SAFETY: there are `count` attributes.
    let asked = unsafe { list.get(count, "the attributes") }?;
    let answers: Vec<_> = asked
        .iter()
        .map(|&asked| answer(hsa, &pages, asked))
        .collect::<Result<_>>()?;
    // SAFETY: as above.
    unsafe { list.write(&answers, "the attributes") }
}

pub unsafe fn hsa_amd_svm_prefetch_async(
    hsa: Hsa,
    address: u64,
    size: u64,
    agent: u64,
    count: u32,
    dependencies: Array<u64>,
    done: u64,
) -> Result {
    let core = hsa.core()?;
    let pages = pages(core, address, size)?;
    let location = location_of(hsa, agent)?;
    // SAFETY: there are `count` dependencies.
    let dependencies = unsafe { dependencies_in(&dependencies, count) }?;
    let done = if done == 0 {
        None
    } else {
        Some(plain_signal(done)?)
    };
    // SAFETY: the pages are the application's.
    let prefetch = move || Ok(unsafe { pages.set(SvmSetting::Prefetch(location)) }?);
    copy::after_dependencies(core, dependencies, done.clone(), move || {
        copy::complete_from_worker(done, prefetch)
    })
}
