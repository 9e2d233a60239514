//! Image instructions, in the forms that neither HIP's compiler nor RADV's copies use. The suites
//! have those.

use gpu_sim_isa::{Arch, Outcome, Stop};

use crate::program::{GFX10, GFX11, GFX12, GFX908, Run, Target, expect};

const TARGETS: [Target; 5] = [GFX908, GFX10[0], GFX10[1], GFX11[0], GFX12[0]];

/// Makes `s[20:27]` an image in the heap of 4 × 3 unsigned integers, and `s[28:31]` a sampler that
/// clamps and counts texels. Rows are 64 words apart, so the texel at x, y starts as 1000 + 64 y + x.
fn descriptors(Target(arch, _): Target) -> String {
    let [one, two, four] = match arch {
        Arch::Gfx908 => [(4 | 4 << 6) << 20, 3 | 2 << 14, 63 << 13],
        Arch::Gfx1201 => [20 << 17 | 3_u32 << 30, 2 << 14, 63],
        _ => [20 << 20 | 3 << 30, 2 << 14, 63],
    };
    let rows = [0, 1, 2].map(|y| {
        let (first, offset) = (1000 + 64 * y, 256 * y);
        format!("v_mov_b32 v12, {first}; v_add3_u32 v11, v0, v12, 0; global_store_dword v10, v11, s[20:21] offset:{offset}")
    }).join("; ");
    format!(
        "s_add_u32 s20, s2, 255; s_addc_u32 s21, s3, 0; s_and_b32 s20, s20, 0xffffff00
         v_lshlrev_b32 v10, 2, v0; {rows}
         s_lshr_b64 s[20:21], s[20:21], 8; s_or_b32 s21, s21, {one:#x}; s_mov_b32 s22, {two:#x}
         s_mov_b32 s23, 0x90000204; s_mov_b32 s24, {four:#x}; s_mov_b32 s25, 0; s_mov_b64 s[26:27], 0
         s_mov_b32 s28, 0x8092; s_mov_b32 s29, 0; s_mov_b64 s[30:31], 0"
    )
}

/// One instruction on the image. `address` names its registers, which are adjacent.
fn instruction(target: Target, name: &str, data: &str, address: (u32, u32), rest: &str) -> String {
    let (first, count) = address;
    let address = match (target.0, count) {
        (_, 1) => format!("v{first}"),
        (Arch::Gfx1201, _) => {
            let listed: Vec<_> = (first..first + count).map(|at| format!("v{at}")).collect();
            format!("[{}]", listed.join(", "))
        }
        _ => format!("v[{first}:{}]", first + count - 1),
    };
    let is_sample = name.starts_with("sample") || name.starts_with("gather");
    let sampler = if is_sample { ", s[28:31]" } else { "" };
    let dimension = if target == GFX908 { "" } else { " dim:2D" };
    let (mask, flags) = rest.split_once(' ').unwrap_or((rest, ""));
    format!(
        "image_{name} {data}, {address}, s[20:27]{sampler} {mask}{dimension} {flags}; s_waitcnt vmcnt(0)"
    )
}

#[track_caller]
fn expect_on_each<const N: usize>(
    body: impl Fn(Target) -> String,
    expected: impl Fn(u32) -> [u32; N],
) {
    for target in TARGETS {
        let body = format!("{}; {}", descriptors(target), body(target));
        expect(&[target], &body, |lane, _| expected(lane));
    }
}

#[test]
fn a_load_outside_the_image_gives_zero_and_the_constant_channels() {
    expect_on_each(
        |target| {
            format!(
                "v_mov_b32 v10, v0; v_mov_b32 v11, 2; {}",
                instruction(target, "load", "v[2:3]", (10, 2), "dmask:9")
            )
        },
        |lane| [if lane < 4 { 1128 + lane } else { 0 }, 1],
    );
}

#[test]
fn addresses_and_data_can_have_16_bits() {
    expect_on_each(
        |target| {
            format!(
                "v_mov_b32 v10, 0x10003; {}",
                instruction(target, "load", "v2", (10, 1), "dmask:9 a16 d16")
            )
        },
        |_| [1 << 16 | 1067],
    );
}

#[test]
fn a_query_gives_the_size_and_the_levels() {
    expect_on_each(
        |target| {
            format!(
                "v_mov_b32 v10, 0; {}",
                instruction(target, "get_resinfo", "v[2:5]", (10, 1), "dmask:15")
            )
        },
        |_| [4, 3, 1, 1],
    );
}

#[test]
fn an_atomic_returns_the_old_texel_and_is_dropped_outside() {
    expect_on_each(
        |target| {
            let swap = instruction(target, "atomic_cmpswap", "v[2:3]", (10, 2), "dmask:3 glc");
            let load = instruction(target, "load", "v3", (10, 2), "dmask:1");
            format!(
                "v_mov_b32 v10, v0; v_mov_b32 v11, 1; v_mov_b32 v2, 7; v_mov_b32 v3, 1066; {swap}; {load}"
            )
        },
        |lane| match lane {
            2 => [1066, 7],
            0..4 => [1064 + lane; 2],
            _ => [0, 0],
        },
    );
}

#[test]
fn a_gather_takes_an_offset_and_clamps() {
    // The point is the corner of four texels, and the offset is 2 along x and -1 along y.
    expect_on_each(
        |target| {
            let gather = instruction(target, "gather4_lz_o", "v[2:5]", (10, 3), "dmask:1");
            format!("v_mov_b32 v10, 0x3f02; v_mov_b32 v11, 2.0; v_mov_b32 v12, 2.0; {gather}")
        },
        |_| [1067, 1067, 1003, 1003],
    );
}

#[test]
fn a_compressed_image_stops_the_dispatch() {
    let target = GFX10[0];
    let load = instruction(target, "load", "v2", (2, 2), "dmask:1");
    let body = format!("{}; s_mov_b32 s26, 0x200000; {load}", descriptors(target));
    let Outcome::Stopped(Stop::UnknownInstruction { name, .. }) =
        Run::wave(target, &body).outcome()
    else {
        panic!("it ran");
    };
    assert_eq!(name, "image_load on a compressed image");
}
