//! What a code object's ELF header says: its version, and the GPUs that it runs on.
//!
//! The metadata names a target too, but each producer spells that in its own way, or leaves it out.
//! The names of the constants are those of "Header" in LLVM's `AMDGPUUsage`.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::FileHeader;

use crate::error::{Error, Result};
use crate::target::TargetId;

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const EF_AMDGPU_MACH: u32 = 0xff;
const EF_AMDGPU_FEATURE_XNACK_V3: u32 = 0x100;
const EF_AMDGPU_FEATURE_SRAMECC_V3: u32 = 0x200;
/// From version 4 on a feature has two bits: unsupported, any, off or on.
const XNACK_V4_SHIFT: u32 = 8;
const SRAMECC_V4_SHIFT: u32 = 10;

/// The values of `EF_AMDGPU_MACH`, from gfx803 on.
const PROCESSORS: &[(u32, &str)] = &[
    (0x2a, "gfx803"),
    (0x2c, "gfx900"),
    (0x2d, "gfx902"),
    (0x2e, "gfx904"),
    (0x2f, "gfx906"),
    (0x30, "gfx908"),
    (0x31, "gfx909"),
    (0x32, "gfx90c"),
    (0x33, "gfx1010"),
    (0x34, "gfx1011"),
    (0x35, "gfx1012"),
    (0x36, "gfx1030"),
    (0x37, "gfx1031"),
    (0x38, "gfx1032"),
    (0x39, "gfx1033"),
    (0x3d, "gfx1035"),
    (0x3e, "gfx1034"),
    (0x3f, "gfx90a"),
    (0x40, "gfx940"),
    (0x41, "gfx1100"),
    (0x42, "gfx1013"),
    (0x43, "gfx1150"),
    (0x44, "gfx1103"),
    (0x45, "gfx1036"),
    (0x46, "gfx1101"),
    (0x47, "gfx1102"),
    (0x48, "gfx1200"),
    (0x4a, "gfx1151"),
    (0x4b, "gfx941"),
    (0x4c, "gfx942"),
    (0x4e, "gfx1201"),
    (0x4f, "gfx950"),
    (0x51, "gfx9-generic"),
    (0x52, "gfx10-1-generic"),
    (0x53, "gfx10-3-generic"),
    (0x54, "gfx11-generic"),
    (0x55, "gfx1152"),
    (0x58, "gfx1153"),
    (0x59, "gfx12-generic"),
    (0x5f, "gfx9-4-generic"),
];

/// Checks that it heads a code object, and returns that object's version.
pub fn version(header: &FileHeader64<LE>) -> Result<u32> {
    header.endian()?;
    let ident = header.e_ident();
    if header.e_machine(LE) != elf::EM_AMDGPU
        || ident.os_abi.0 != ELFOSABI_AMDGPU_HSA
        || ![elf::ET_DYN, elf::ET_EXEC].contains(&header.e_type(LE))
    {
        return Err(Error::invalid_code(
            "it is not a linked AMDGPU HSA code object",
        ));
    }
    // `ELFABIVERSION_AMDGPU_HSA_V2` is 0.
    match u32::from(ident.abi_version) + 2 {
        version @ 2..=6 => Ok(version),
        version => Err(Error::invalid_code(format!(
            "it is of version {version}; versions 2 to 6 are supported"
        ))),
    }
}

/// The target that the `e_flags` of a code object of this version stand for.
pub fn target(flags: u32, version: u32) -> TargetId {
    let machine = flags & EF_AMDGPU_MACH;
    let processor = match PROCESSORS.iter().find(|(number, _)| *number == machine) {
        Some((_, name)) => name.to_string(),
        None => format!("an unknown processor ({machine:#x})"),
    };
    let has_features = processor.starts_with("gfx9");
    let feature = |old_bit: u32, shift: u32| {
        if version < 4 {
            return has_features.then_some(flags & old_bit != 0);
        }
        match flags >> shift & 3 {
            2 => Some(false),
            3 => Some(true),
            _ => None,
        }
    };
    TargetId {
        sramecc: feature(EF_AMDGPU_FEATURE_SRAMECC_V3, SRAMECC_V4_SHIFT),
        xnack: feature(EF_AMDGPU_FEATURE_XNACK_V3, XNACK_V4_SHIFT),
        processor,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_give_the_target() {
        for (flags, version, expected) in [
            (0x54c, 5, "gfx942"),
            (0xe3f, 4, "gfx90a:sramecc+:xnack-"),
            (0x730, 4, "gfx908:xnack+"),
            (0x230, 3, "gfx908:sramecc+:xnack-"),
            (0x036, 3, "gfx1030"),
            (0x0100_0054, 6, "gfx11-generic"),
            (0x0fe, 6, "an unknown processor (0xfe)"),
        ] {
            assert_eq!(target(flags, version).to_string(), expected);
        }
    }
}
