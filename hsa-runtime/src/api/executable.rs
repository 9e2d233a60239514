//! Executables and their symbols. No call takes any options.

use hsa_backend::code::SymbolKind;

use super::prelude::*;
use crate::executable::{CODE_OBJECTS, EXECUTABLES, Executable, READERS, SYMBOLS};

/// `hsa_executable_info_t`.
mod attribute {
    pub const PROFILE: u32 = 1;
    pub const STATE: u32 = 2;
    pub const DEFAULT_FLOAT_ROUNDING_MODE: u32 = 3;
}

/// `hsa_executable_symbol_info_t`.
mod symbol_attribute {
    pub const TYPE: u32 = 0;
    pub const NAME_LENGTH: u32 = 1;
    pub const NAME: u32 = 2;
    pub const MODULE_NAME_LENGTH: u32 = 3;
    pub const MODULE_NAME: u32 = 4;
    pub const LINKAGE: u32 = 5;
    pub const VARIABLE_ALLOCATION: u32 = 6;
    pub const VARIABLE_SEGMENT: u32 = 7;
    pub const VARIABLE_ALIGNMENT: u32 = 8;
    pub const VARIABLE_SIZE: u32 = 9;
    pub const VARIABLE_IS_CONST: u32 = 10;
    pub const KERNARG_SEGMENT_SIZE: u32 = 11;
    pub const KERNARG_SEGMENT_ALIGNMENT: u32 = 12;
    pub const GROUP_SEGMENT_SIZE: u32 = 13;
    pub const PRIVATE_SEGMENT_SIZE: u32 = 14;
    pub const DYNAMIC_CALLSTACK: u32 = 15;
    pub const IS_DEFINITION: u32 = 17;
    pub const CALL_CONVENTION: u32 = 18;
    pub const AGENT: u32 = 20;
    pub const VARIABLE_ADDRESS: u32 = 21;
    pub const KERNEL_OBJECT: u32 = 22;
}

const STATE_FROZEN: u32 = 1;
const LINKAGE_PROGRAM: u32 = 1;
/// HSA promises at least this much.
const MIN_KERNARG_ALIGNMENT: u32 = 16;

pub fn hsa_executable_create_alt(
    _: Hsa,
    profile: u32,
    rounding_mode: u32,
    _options: u64,
    executable: Out<u64>,
) -> Result {
    ensure!(
        profile <= PROFILE_FULL,
        INVALID_ARGUMENT,
        "{profile} is no profile"
    );
    ensure!(
        rounding_mode <= ROUNDING_MODE_NEAR,
        INVALID_ARGUMENT,
        "{rounding_mode} is no rounding mode"
    );
    executable.fill(|| Ok(EXECUTABLES.add(Executable::new(profile, rounding_mode))))
}

pub fn hsa_executable_create(
    _: Hsa,
    profile: u32,
    state: u32,
    _options: u64,
    executable: Out<u64>,
) -> Result {
    ensure!(
        profile <= PROFILE_FULL,
        INVALID_ARGUMENT,
        "{profile} is no profile"
    );
    ensure!(
        state <= STATE_FROZEN,
        INVALID_ARGUMENT,
        "{state} is no state"
    );
    let made = Executable::new(profile, ROUNDING_MODE_DEFAULT);
    if state == STATE_FROZEN {
        made.freeze()?;
    }
    executable.fill(|| Ok(EXECUTABLES.add(made)))
}

pub fn hsa_executable_destroy(_: Hsa, executable: u64) -> Result {
    EXECUTABLES.remove(executable)?.unload()
}

pub fn hsa_executable_load_agent_code_object(
    hsa: Hsa,
    executable: u64,
    agent: u64,
    reader: u64,
    _options: u64,
    loaded: Out<u64>,
) -> Result {
    let core = hsa.core()?;
    let gpu = hsa.agents.gpu(core, agent)?;
    loaded.set_if_wanted(EXECUTABLES.get(executable)?.load(
        core,
        executable,
        gpu,
        READERS.get(reader)?,
    )?);
    Ok(())
}

pub fn hsa_executable_load_code_object(
    hsa: Hsa,
    executable: u64,
    agent: u64,
    object: u64,
    _options: u64,
) -> Result {
    let core = hsa.core()?;
    let gpu = hsa.agents.gpu(core, agent)?;
    EXECUTABLES
        .get(executable)?
        .load(core, executable, gpu, CODE_OBJECTS.get(object)?)
        .map(drop)
}

pub fn hsa_executable_freeze(_: Hsa, executable: u64, _options: u64) -> Result {
    EXECUTABLES.get(executable)?.freeze()
}

pub fn hsa_executable_get_info(_: Hsa, executable: u64, attribute: u32, value: Value) -> Result {
    let executable = EXECUTABLES.get(executable)?;
    match attribute {
        attribute::PROFILE => value.set(executable.profile),
        attribute::STATE => value.set(u32::from(executable.is_frozen())),
        attribute::DEFAULT_FLOAT_ROUNDING_MODE => value.set(executable.rounding_mode),
        _ => Err(unknown_attribute(attribute, "an executable")),
    }
}

/// Whatever would make an executable invalid fails as it is loaded.
pub fn hsa_executable_validate(_: Hsa, executable: u64, result: Out<u32>) -> Result {
    EXECUTABLES.get(executable)?;
    result.set(0)
}

pub fn hsa_executable_validate_alt(
    hsa: Hsa,
    executable: u64,
    _options: u64,
    result: Out<u32>,
) -> Result {
    hsa_executable_validate(hsa, executable, result)
}

pub fn hsa_executable_global_variable_define(
    _: Hsa,
    executable: u64,
    name: Text,
    address: u64,
) -> Result {
    EXECUTABLES
        .get(executable)?
        .define(None, &name.get("the name")?, address, false)
}

pub fn hsa_executable_agent_global_variable_define(
    hsa: Hsa,
    executable: u64,
    agent: u64,
    name: Text,
    address: u64,
) -> Result {
    let gpu = hsa.agents.gpu_index(agent)?;
    EXECUTABLES
        .get(executable)?
        .define(Some(gpu), &name.get("the name")?, address, false)
}

pub fn hsa_executable_readonly_variable_define(
    hsa: Hsa,
    executable: u64,
    agent: u64,
    name: Text,
    address: u64,
) -> Result {
    let gpu = hsa.agents.gpu_index(agent)?;
    EXECUTABLES
        .get(executable)?
        .define(Some(gpu), &name.get("the name")?, address, true)
}

pub fn hsa_executable_get_symbol_by_name(
    hsa: Hsa,
    executable: u64,
    name: Text,
    agent: Option<&u64>,
    symbol: Out<u64>,
) -> Result {
    let agent = agent.map(|&agent| hsa.agents.get(agent)).transpose()?;
    let gpu = agent.and_then(Agent::gpu_index);
    symbol.set(
        EXECUTABLES
            .get(executable)?
            .symbol(gpu, &name.get("the name")?)?,
    )
}

/// Every symbol has program linkage, so no module's name is needed.
pub fn hsa_executable_get_symbol(
    hsa: Hsa,
    executable: u64,
    _module: u64,
    name: Text,
    agent: u64,
    _call_convention: i32,
    symbol: Out<u64>,
) -> Result {
    hsa_executable_get_symbol_by_name(
        hsa,
        executable,
        name,
        Some(&agent).filter(|_| agent != 0),
        symbol,
    )
}

pub fn hsa_executable_iterate_symbols(
    _: Hsa,
    executable: u64,
    callback: Option<VisitIn>,
    data: u64,
) -> Result {
    let symbols = EXECUTABLES.get(executable)?.symbols(|_| true);
    let callback = required(callback, "the callback")?;
    each(symbols, |symbol| callback(executable, symbol, data))
}

pub fn hsa_executable_iterate_program_symbols(
    _: Hsa,
    executable: u64,
    callback: Option<VisitIn>,
    data: u64,
) -> Result {
    let symbols = EXECUTABLES.get(executable)?.symbols(|gpu| gpu.is_none());
    let callback = required(callback, "the callback")?;
    each(symbols, |symbol| callback(executable, symbol, data))
}

pub fn hsa_executable_iterate_agent_symbols(
    hsa: Hsa,
    executable: u64,
    agent: u64,
    callback: Option<VisitOnAgent>,
    data: u64,
) -> Result {
    let wanted = hsa.agents.get(agent)?;
    let symbols = EXECUTABLES
        .get(executable)?
        .symbols(|gpu| gpu.map(Agent::Gpu) == Some(wanted));
    let callback = required(callback, "the callback")?;
    each(symbols, |symbol| callback(executable, agent, symbol, data))
}

pub fn hsa_executable_symbol_get_info(_: Hsa, symbol: u64, attribute: u32, value: Value) -> Result {
    use SymbolKind::{Kernel, Variable};
    use symbol_attribute::*;
    let symbol = SYMBOLS.get(symbol)?;
    match (attribute, symbol.kind) {
        (TYPE, kind) => value.set(u32::from(matches!(kind, Kernel { .. }))),
        (NAME_LENGTH, _) => value.set(symbol.name.len() as u32),
        (NAME, _) => value.set_bytes(symbol.name.as_bytes()),
        (MODULE_NAME_LENGTH | CALL_CONVENTION, _) => value.set(0_u32),
        (MODULE_NAME, _) => value.set_bytes(&[]),
        (LINKAGE, _) => value.set(LINKAGE_PROGRAM),
        (IS_DEFINITION, _) => value.set(true),
        (AGENT, _) => value.set(symbol.gpu.map_or(0, |gpu| Agent::Gpu(gpu).handle())),
        (VARIABLE_ADDRESS | KERNEL_OBJECT, _) => value.set(symbol.address),
        (VARIABLE_ALLOCATION, Variable { .. }) => value.set(u32::from(symbol.gpu.is_none())),
        (VARIABLE_SEGMENT, Variable { is_constant, .. }) => value.set(u32::from(is_constant)),
        (VARIABLE_IS_CONST, Variable { is_constant, .. }) => value.set(is_constant),
        (VARIABLE_ALIGNMENT, Variable { alignment, .. }) => value.set(alignment as u32),
        (VARIABLE_SIZE, Variable { .. }) => value.set(symbol.size as u32),
        (KERNARG_SEGMENT_SIZE, Kernel { argument_size, .. }) => value.set(argument_size),
        (
            KERNARG_SEGMENT_ALIGNMENT,
            Kernel {
                argument_alignment, ..
            },
        ) => value.set(argument_alignment.max(MIN_KERNARG_ALIGNMENT)),
        (GROUP_SEGMENT_SIZE, Kernel { lds_size, .. }) => value.set(lds_size),
        (PRIVATE_SEGMENT_SIZE, Kernel { private_size, .. }) => value.set(private_size),
        (
            DYNAMIC_CALLSTACK,
            Kernel {
                has_dynamic_stack, ..
            },
        ) => value.set(has_dynamic_stack),
        _ => Err(unknown_attribute(attribute, "this kind of symbol")),
    }
}
