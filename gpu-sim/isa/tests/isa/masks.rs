//! An instruction touches exactly the active lanes, whatever their pattern.

use crate::program::{ALL, Run, Target, expect};

/// Whole groups of eight, parts of one, holes, and nothing.
const MASKS: [u64; 10] = [
    0,
    1,
    0x7f,
    0xff,
    0x1f_ffff,
    0xffff_ffff,
    u64::MAX >> 3,
    u64::MAX,
    0xff00_00ff_0000_ff00,
    0x8421_0fff_a5ff_f0fe,
];

fn under(mask: u64, target: Target, before: &str, body: &str) -> String {
    let upper = if target.1 == 64 {
        format!("s_mov_b32 exec_hi, {:#x}", mask >> 32)
    } else {
        String::new()
    };
    format!(
        "{before}; s_mov_b32 exec_lo, {:#x}; {upper}; {body}; s_mov_MASK EXEC, -1",
        mask as u32
    )
}

fn each_mask(check: impl Fn(Target, u64)) {
    for target in [ALL[0], ALL[3]] {
        MASKS
            .into_iter()
            .for_each(|mask| check(target, mask & u64::MAX >> (64 - target.1)));
    }
}

#[test]
fn arithmetic_in_place_and_its_flags() {
    each_mask(|target, mask| {
        let before = "v_mov_b32 v2, v0; v_mov_b32 v3, v0; v_mov_b32 v4, 1; v_mov_b32 v5, 9";
        let body =
            "v_cmp_lt_u32 VCC, 4, v2; v_add3_u32 v2, v2, v2, 7; v_lshlrev_b64 v[3:4], 1, v[3:4]";
        let program = under(mask, target, before, body) + "; v_cndmask_b32 v5, 0, v5, VCC";
        expect(&[target], &program, |lane, _| match mask >> lane & 1 {
            1 => [2 * lane + 7, 2 * lane, 2, if lane > 4 { 9 } else { 0 }],
            _ => [lane, lane, 1, 0],
        });
    });
}

#[test]
fn loads_from_consecutive_and_scattered_addresses() {
    each_mask(|target, mask| {
        // Inactive lanes point far outside the heap.
        let before = "v_mov_b32 v10, -16; v_mov_b32 v11, -16";
        let body =
            "v_lshlrev_b32 v10, 2, v0; v_mul_u32_u24 v11, 12, v0; global_load_dword v2, v10, s[2:3]
            global_load_dword v3, v11, s[2:3]; global_load_sbyte v4, v11, s[2:3]";
        expect(
            &[target],
            &under(mask, target, before, body),
            |lane, _| match mask >> lane & 1 {
                1 => [1000 + lane, 1000 + 3 * lane, (1000 + 3 * lane) as i8 as u32],
                _ => [0; 3],
            },
        );
    });
}

#[test]
fn stores_to_consecutive_and_scattered_addresses() {
    each_mask(|target, mask| {
        let before = "v_lshlrev_b32 v10, 2, v0; v_lshlrev_b32 v11, 3, v0";
        let body =
            "global_store_dword v10, v0, s[2:3]; global_store_short v11, v0, s[2:3] offset:256";
        let mut run = Run::wave(target, &under(mask, target, before, body));
        run.finish();
        let mut expected: Vec<_> = (1000..2024).collect();
        for lane in (0..64).filter(|lane| mask >> lane & 1 != 0) {
            (expected[lane], expected[64 + 2 * lane]) = (lane as u32, lane as u32);
        }
        assert_eq!(run.heap(), expected, "{mask:#x} on {target:?}");
    });
}
