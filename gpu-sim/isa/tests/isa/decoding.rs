//! Every opcode of every encoding, with random operands, as LLVM's disassembler reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Range;

use gpu_sim_isa::{Arch, Description, describe};

use crate::machine::{Random, llvm_mc};

/// The starts of the names that the simulator lacks. `docs/instruction-set.md` says why.
const NOT_IMPLEMENTED: [&str; 28] = [
    "_pck",
    "image_atomic_pk",
    "image_bvh",
    "image_gather4_c",
    "image_gather4h",
    "image_get_lod",
    "image_msaa_load",
    "image_sample_c",
    "_block",
    "_gs_reg_",
    "buffer_load_lds_format",
    "ds_bvh_stack",
    "global_atomic_ordered_add",
    "global_load_tr_b64",
    "s_barrier_init",
    "s_barrier_join",
    "s_barrier_leave",
    "s_wakeup_barrier",
    "ds_ordered_count",
    "s_cbranch_g_fork",
    "s_cbranch_i_fork",
    "s_cbranch_join",
    "s_scratch",
    "s_setvskip",
    "s_subvector",
    "v_interp",
    "v_screen_partition",
    "_src2_",
];
/// Bits that the simulator refuses in an instruction that it otherwise has.
const REFUSED_MODIFIERS: [&str; 5] = [" gds", " lds", " tfe", " lwe", " r128"];
/// Instructions that LLVM 19 lacks and later compilers use.
const NEWER_THAN_LLVM: [&str; 2] = ["v_swap_b16", "ds_bpermute_fi_b32"];
const SEPARATOR: u32 = 0xbf80_1234;

/// An encoding: its fixed bits, where its opcode lies, how many there are, and its other fields.
struct Encoding(u128, u32, u128, &'static [(u32, u32)]);

fn encodings(arch: Arch) -> Vec<Encoding> {
    const BYTES: &[(u32, u32)] = &[(0, 8), (8, 8), (16, 7)];
    const SHORT: &[(u32, u32)] = &[(0, 9), (9, 8), (17, 8)];
    // Even selectors only: 7 crashes the disassembler.
    const SDWA: &[(u32, u32)] = &[
        (9, 8),
        (17, 8),
        (32, 8),
        (41, 3),
        (47, 1),
        (49, 2),
        (55, 1),
        (57, 2),
        (63, 1),
    ];
    const DPP: &[(u32, u32)] = &[(9, 8), (17, 8), (32, 8), (40, 8), (56, 8)];
    const LONG: &[(u32, u32)] = &[(0, 8), (8, 7), (32, 9), (41, 9), (50, 9)];
    const MATRIX: &[(u32, u32)] = &[(0, 8), (15, 1), (32, 9), (41, 9), (50, 9), (59, 2)];
    const SMEM: &[(u32, u32)] = &[(0, 6), (6, 7), (14, 1), (16, 1), (17, 1), (32, 21), (57, 7)];
    const DS: &[(u32, u32)] = &[(0, 16), (25, 1), (32, 8), (40, 8), (48, 8), (56, 8)];
    const FLAT: &[(u32, u32)] = &[
        (0, 13),
        (16, 1),
        (32, 8),
        (40, 8),
        (48, 7),
        (55, 1),
        (56, 8),
    ];
    const MUBUF: &[(u32, u32)] = &[
        (0, 12),
        (12, 2),
        (14, 1),
        (32, 8),
        (40, 8),
        (48, 5),
        (55, 1),
        (56, 8),
    ];
    const DUAL: &[(u32, u32)] = &[(0, 9), (9, 8), (32, 9), (41, 8), (49, 7), (56, 8)];
    const LONG_DPP: &[(u32, u32)] = &[(0, 8), (64, 8), (72, 8), (41, 9), (50, 9)];
    const FLAT_11: &[(u32, u32)] = &[
        (0, 13),
        (14, 1),
        (32, 8),
        (40, 8),
        (48, 7),
        (55, 1),
        (56, 8),
    ];
    const MUBUF_11: &[(u32, u32)] = &[
        (0, 12),
        (54, 2),
        (14, 1),
        (32, 8),
        (40, 8),
        (48, 5),
        (56, 8),
    ];
    const SMEM_12: &[(u32, u32)] = &[(0, 6), (6, 7), (32, 24), (57, 7)];
    const FLAT_12: &[(u32, u32)] = &[
        (72, 24),
        (52, 1),
        (64, 8),
        (55, 8),
        (0, 7),
        (49, 1),
        (32, 8),
    ];
    const MUBUF_12: &[(u32, u32)] = &[
        (72, 23),
        (62, 2),
        (52, 1),
        (64, 8),
        (32, 8),
        (43, 5),
        (0, 7),
    ];
    let rdna = !arch.name().starts_with("gfx9");
    let either = |gfx9, gfx10| if rdna { gfx10 } else { gfx9 };
    let ds_opcode = if rdna { 18 } else { 17 };
    let mut encodings = vec![
        Encoding(0x8000_0000, 23, 96, BYTES),
        Encoding(0xb000_0000, 23, 29, BYTES),
        Encoding(0xbe80_0000, 8, 256, BYTES),
        Encoding(0xbf00_0000, 16, 128, BYTES),
        Encoding(0xbf80_0000, 16, 128, &[(0, 8)]),
        Encoding(
            either(0xd000_0000, 0xd400_0000),
            16,
            either(896, 1024),
            LONG,
        ),
        Encoding(either(0xd380_0000, 0xcc00_0000), 16, 128, MATRIX),
        Encoding(either(0xd380_4000, 0xcc00_4000) | 3 << 59, 16, 128, LONG),
        Encoding(0xd800_0000, ds_opcode, 256, DS),
        Encoding(0xd800_0000 | 1 << (ds_opcode - 1), ds_opcode, 256, DS),
    ];
    let (smem, buffer, flat, segment, no_base) = match arch {
        Arch::Gfx1201 => (
            Encoding(0xf400_0000, 13, 64, SMEM_12),
            MUBUF_12,
            Encoding(0xec00_0000, 14, 256, FLAT_12),
            24,
            0x7c,
        ),
        Arch::Gfx1100 | Arch::Gfx1151 => (
            Encoding(0xf400_0000, 18, 256, SMEM),
            MUBUF_11,
            Encoding(0xdc00_0000, 18, 128, FLAT_11),
            16,
            0x7c << 48,
        ),
        _ => {
            let smem = Encoding(either(0xc000_0000, 0xf400_0000), 18, 256, SMEM);
            (
                smem,
                MUBUF,
                Encoding(0xdc00_0000, 18, 128, FLAT),
                14,
                either(0x7f, 0x7d) << 48,
            )
        }
    };
    encodings.extend([Encoding(smem.0, smem.1, smem.2, &[]), smem]);
    for fixed in [0, 1, 2].map(|number| flat.0 | number << segment) {
        encodings.extend([0, no_base].map(|base| Encoding(fixed | base, flat.1, flat.2, flat.3)));
        encodings.push(Encoding(fixed | no_base, flat.1, flat.2, &[]));
    }
    if arch == Arch::Gfx1201 {
        encodings.push(Encoding(0xc400_0000 | 1 << 55, 14, 256, buffer));
    } else {
        encodings.extend(
            [buffer, &[]].map(|fields| Encoding(0xe000_0000, 18, either(128, 256), fields)),
        );
        encodings.extend([0, 1 << 53].map(|more| Encoding(0xe808_0000 | more, 15, 16, buffer)));
    }
    encodings.extend(image_encodings(arch));
    let mut short = vec![(0, SHORT), (250, DPP), (233, DPP)];
    if is_since_gfx11(arch) {
        encodings.extend([
            Encoding(0xca00_0000, 17, 32, DUAL),
            Encoding(0xc810_0000, 22, 16, DUAL),
        ]);
        encodings
            .extend([250, 233].map(|code| Encoding(0xd400_0000 | code << 32, 16, 1024, LONG_DPP)));
        encodings.push(Encoding(
            0xcc00_4000 | 3 << 59 | 250 << 32,
            16,
            128,
            LONG_DPP,
        ));
    } else {
        short.push((249, SDWA));
    }
    for (first_source, fields) in short {
        encodings.push(Encoding(first_source, 25, 62, fields));
        encodings.push(Encoding(0x7e00_0000 | first_source, 9, 256, fields));
        encodings.push(Encoding(0x7c00_0000 | first_source, 17, 256, fields));
    }
    encodings
}

/// Gathers and atomics take only some values of `dmask`, so each is tried.
fn image_encodings(arch: Arch) -> Vec<Encoding> {
    const GFX9: &[(u32, u32)] = &[
        (32, 8),
        (40, 8),
        (48, 5),
        (53, 5),
        (13, 1),
        (63, 1),
        (16, 1),
    ];
    const GFX10: &[(u32, u32)] = &[(32, 8), (40, 8), (48, 5), (3, 3), (53, 5), (13, 1), (62, 2)];
    const GFX10_LISTED: &[(u32, u32)] = &[(32, 8), (3, 3), (64, 8), (72, 8), (80, 8), (88, 8)];
    const GFX11: &[(u32, u32)] = &[(32, 8), (40, 8), (48, 5), (2, 3), (58, 5), (14, 1), (16, 2)];
    const GFX11_LISTED: &[(u32, u32)] = &[(32, 8), (2, 3), (64, 8), (72, 8), (80, 8), (88, 8)];
    const GFX12: &[(u32, u32)] = &[
        (32, 8),
        (43, 5),
        (64, 8),
        (0, 3),
        (72, 8),
        (80, 8),
        (88, 8),
        (57, 5),
        (5, 2),
    ];
    let with_each_mask = |Encoding(fixed, shift, count, fields), dmask: u32| {
        [1, 3, 15].map(|mask| Encoding(fixed | mask << dmask, shift, count, fields))
    };
    let (forms, dmask) = match arch {
        Arch::Gfx1201 => (
            vec![
                Encoding(0xd000_0000, 14, 256, GFX12),
                Encoding(0xe400_0000, 14, 256, GFX12),
            ],
            22,
        ),
        Arch::Gfx1100 | Arch::Gfx1151 => (
            vec![
                Encoding(0xf000_0000, 18, 256, GFX11),
                Encoding(0xf000_0001, 18, 256, GFX11_LISTED),
            ],
            8,
        ),
        Arch::Gfx1030 => (
            vec![
                Encoding(0xf000_0000, 18, 128, GFX10),
                Encoding(0xf000_0001, 18, 128, GFX10),
                Encoding(0xf000_0002, 18, 128, GFX10_LISTED),
            ],
            8,
        ),
        _ => (vec![Encoding(0xf000_0000, 18, 128, GFX9)], 8),
    };
    forms
        .into_iter()
        .flat_map(|form| with_each_mask(form, dmask))
        .collect()
}

fn is_since_gfx11(arch: Arch) -> bool {
    matches!(arch, Arch::Gfx1100 | Arch::Gfx1151 | Arch::Gfx1201)
}

/// Three words each, of which the instruction takes as many as it needs.
fn candidates(arch: Arch) -> Vec<[u32; 3]> {
    let mut random = Random(1);
    let mut candidates = Vec::new();
    for Encoding(fixed, shift, count, fields) in encodings(arch) {
        let opcode_mask = (count.next_power_of_two() - 1) << shift;
        for opcode in 0..count {
            for attempt in 0..if fields.is_empty() { 1 } else { 14 } {
                let mut bits = 0;
                // An unused field must be 0, and a wide operand aligned.
                for (index, &(first, width)) in fields.iter().enumerate() {
                    let value = u128::from(random.bits()) & ((1 << width) - 1);
                    let aligned = if width == 9 {
                        256 | value & 0xfc
                    } else {
                        value & 0x3c
                    };
                    let used = index + attempt < fields.len() && (first, width) != (8, 7);
                    let value = match attempt {
                        0..8 => aligned * u128::from(used),
                        _ => random.pick(&[0, value, value, aligned, 255]),
                    };
                    bits |= (value & ((1 << width) - 1)) << first;
                }
                let bits = bits & !opcode_mask | opcode << shift | fixed;
                // A matrix instruction whose source is a constant can crash LLVM.
                let crashes = |first: &u32| matches!(bits >> first & 511, 102..256);
                if bits as u32 >> 22 != 0x34f || ![32, 41, 50].iter().any(crashes) {
                    let has_third_word = fields.iter().any(|&(first, _)| first >= 64)
                        || matches!(bits as u32 >> 26, 0x31 | 0x3b);
                    candidates.push([
                        bits as u32,
                        (bits >> 32) as u32,
                        if has_third_word {
                            (bits >> 64) as u32
                        } else {
                            0x1234_5678
                        },
                    ]);
                }
            }
        }
    }
    candidates
}

/// LLVM's text and length for each candidate that it encodes back to the same bytes.
fn disassemble(arch: Arch, wave32: bool, candidates: &[[u32; 3]]) -> Vec<Option<(String, usize)>> {
    let list = |words: &[u32]| {
        let bytes = words.iter().flat_map(|word| word.to_le_bytes());
        bytes.fold(String::new(), |mut text, byte| {
            write!(text, "{byte:#04x},").map(|()| text).unwrap()
        })
    };
    let separator = list(&[SEPARATOR]);
    let input: String = candidates
        .iter()
        .map(|words| format!("[{}]\n[{separator}]\n", list(words)))
        .collect();
    let (output, _) = llvm_mc(arch, wave32, &["--disassemble", "-show-encoding"], &input);
    let output = String::from_utf8(output).unwrap();
    let answers: Vec<_> = output.split("s_nop 0x1234").collect();
    assert_eq!(answers.len(), candidates.len() + 1);
    let first_instruction = |(answer, words): (&&str, &[u32; 3])| {
        let (text, encoding) = answer.lines().nth(1)?.split_once("; encoding: [")?;
        let encoding = encoding.trim_end_matches(']');
        let valid = list(words).starts_with(encoding) && !text.contains("/*");
        valid.then(|| (text.trim().to_owned(), encoding.split(',').count()))
    };
    let mut found: Vec<_> = answers
        .iter()
        .zip(candidates)
        .map(first_instruction)
        .collect();
    drop_malformed_images(arch, wave32, &mut found);
    found
}

/// The disassembler guesses the registers of an image instruction whose fields disagree. The
/// assembler refuses those guesses.
fn drop_malformed_images(arch: Arch, wave32: bool, found: &mut [Option<(String, usize)>]) {
    let is_image = |answer: &&mut Option<(String, usize)>| {
        answer
            .as_ref()
            .is_some_and(|(text, _)| text.starts_with("image_"))
    };
    let mut images: Vec<_> = found.iter_mut().filter(is_image).collect();
    let texts = images.iter().filter_map(|answer| answer.as_ref());
    let source: String = texts.flat_map(|(text, _)| [text.as_str(), "\n"]).collect();
    let (_, errors) = llvm_mc(arch, wave32, &[], &source);
    for error in errors
        .lines()
        .filter_map(|line| line.strip_prefix("<stdin>:"))
    {
        let line: usize = error.split(':').next().unwrap().parse().unwrap();
        *images[line - 1] = None;
    }
}

/// The numbered registers in a line of assembly.
fn registers(text: &str) -> BTreeSet<(char, usize, usize)> {
    let register = |word: &str| {
        let (file, numbers) = word
            .trim_start_matches('[')
            .split_at_checked(1)
            .filter(|(file, _)| "sva".contains(file))?;
        let numbers = numbers.trim_matches(['[', ']', '.', 'l', 'h']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        Some((
            file.chars().next()?,
            first.parse().ok()?,
            last.parse::<usize>().ok()? + 1,
        ))
    };
    // The flag `a16` follows an image instruction's registers.
    let operands = text.split(" dmask:").next().unwrap_or(text);
    operands
        .split([' ', ',', '|', '-', '(', ')'])
        .filter_map(register)
        .collect()
}

/// Drops ranges inside others: the result of a compare-and-swap is half of what LLVM prints.
fn outermost(mut registers: BTreeSet<(char, usize, usize)>) -> BTreeSet<(char, usize, usize)> {
    let all = registers.clone();
    registers.retain(|&(file, first, end)| {
        !all.iter()
            .any(|other| (other.0, other.1) == (file, first) && other.2 > end)
    });
    registers
}

fn mnemonic(text: &str) -> &str {
    let name = text.split(' ').next().unwrap();
    ["_e64_dpp", "_e32", "_e64", "_sdwa", "_dpp"]
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .unwrap_or(name)
}

fn disagreement(
    arch: Arch,
    text: &str,
    length: usize,
    ours: Option<&Description>,
) -> Option<&'static str> {
    let name = mnemonic(text);
    let Some(ours) = ours else {
        let graphics_only = text.contains("lds_direct") || text.contains("pops_exiting");
        return (!graphics_only && name != "v_illegal").then_some("is illegal");
    };
    if !ours.implemented {
        let listed = NOT_IMPLEMENTED.iter().any(|part| name.contains(part));
        return (!listed && !REFUSED_MODIFIERS.iter().any(|bit| text.contains(bit)))
            .then_some("is not implemented");
    }
    // Above these, scalar registers have names.
    let numbered = if arch.name().starts_with("gfx9") {
        102
    } else {
        106
    };
    let is_numbered =
        |(file, range): &&(char, Range<usize>)| *file != 's' || range.start < numbered;
    let our_registers: BTreeSet<_> = ours
        .registers
        .iter()
        .filter(is_numbered)
        .map(|(file, range)| (*file, range.start, range.end))
        .collect();
    let ignores_operands = [
        "s_atc_probe",
        "s_dcache_discard",
        "s_waitcnt_",
        "s_rfe_restore",
        "s_prefetch",
        "s_buffer_prefetch",
    ];
    let offset = text
        .split(' ')
        .find_map(|word| word.strip_prefix("offset:")?.parse::<i32>().ok());
    // Hardware ignores the top bit of a flat offset, which LLVM prints.
    let flat_range = match arch {
        Arch::Gfx1030 => 2048,
        Arch::Gfx1201 => i32::MAX,
        _ => 4096,
    };
    let offset = offset.map(|offset| {
        if name.starts_with("flat") {
            offset % flat_range
        } else {
            offset
        }
    });
    match () {
        _ if ours.name != name => Some("has another name"),
        _ if ours.length != length => Some("has another length"),
        _ if ignores_operands.iter().any(|start| name.starts_with(start)) => None,
        // LLVM 19 does not know that the top bit of this 16-bit source picks a half.
        _ if arch == Arch::Gfx1201
            && name.starts_with("v_cvt_pk_f32_")
            && !text.contains("_e64") =>
        {
            None
        }
        // On gfx9 only the descriptor says how long an image's address is.
        _ if name.starts_with("image_") && arch.name().starts_with("gfx9") => {
            let starts = |all: BTreeSet<(char, usize, usize)>| {
                all.iter()
                    .map(|run| (run.0, run.1))
                    .collect::<BTreeSet<_>>()
            };
            (starts(our_registers) != starts(registers(text))).then_some("has other registers")
        }
        _ if outermost(our_registers) != outermost(registers(text)) => Some("has other registers"),
        _ if !name.starts_with("s_") && offset.is_some_and(|offset| offset != ours.immediate) => {
            Some("has another offset")
        }
        _ => None,
    }
}

fn agrees_with_llvm(arch: Arch) {
    // A dual issue exists only in waves of 32 lanes, and the transposing load is implemented only
    // there.
    let (narrow, wide): (Vec<_>, Vec<_>) = candidates(arch).into_iter().partition(|words| {
        words[0] >> 26 == 0x32
            || describe(arch, words).is_some_and(|ours| ours.name == "global_load_tr_b128")
    });
    let answers = [
        disassemble(arch, false, &wide),
        disassemble(arch, !narrow.is_empty(), &narrow),
    ]
    .concat();
    let (mut confirmed, mut ours_only, mut failures) =
        (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
    for (words, theirs) in wide.iter().chain(&narrow).zip(answers) {
        let ours = describe(arch, words);
        match theirs {
            Some((text, length)) => {
                if let Some(problem) = disagreement(arch, &text, length, ours.as_ref()) {
                    failures.insert(
                        mnemonic(&text).to_owned(),
                        format!("{text} {problem}: {words:08x?} {ours:?}"),
                    );
                }
                confirmed.insert(mnemonic(&text).to_owned());
            }
            None => ours_only.extend(ours.filter(|ours| ours.implemented).map(|ours| ours.name)),
        }
    }
    assert!(
        failures.is_empty(),
        "{}",
        failures.into_values().collect::<Vec<_>>().join("\n")
    );
    ours_only.retain(|name| !confirmed.contains(*name) && !NEWER_THAN_LLVM.contains(name));
    assert!(
        ours_only.is_empty(),
        "LLVM confirmed no encoding of {ours_only:?}"
    );
    assert!(confirmed.len() > 900);
    println!("{}: {} names", arch.name(), confirmed.len());
}

#[test]
fn gfx906_agrees_with_llvm() {
    agrees_with_llvm(Arch::Gfx906);
}

#[test]
fn gfx908_agrees_with_llvm() {
    agrees_with_llvm(Arch::Gfx908);
}

#[test]
fn gfx90a_agrees_with_llvm() {
    agrees_with_llvm(Arch::Gfx90a);
}

#[test]
fn gfx942_agrees_with_llvm() {
    agrees_with_llvm(Arch::Gfx942);
}

#[test]
fn gfx1030_agrees_with_llvm() {
    agrees_with_llvm(Arch::Gfx1030);
}

#[test]
fn gfx1100_agrees_with_llvm() {
    agrees_with_llvm(Arch::Gfx1100);
}

#[test]
fn gfx1151_agrees_with_llvm() {
    agrees_with_llvm(Arch::Gfx1151);
}

#[test]
fn gfx1201_agrees_with_llvm() {
    agrees_with_llvm(Arch::Gfx1201);
}
