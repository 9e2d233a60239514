//! The matrix instructions. Layouts are those of AMD's matrix instruction calculator.

use crate::machine::Random;
use crate::program::{GFX9, GFX11, GFX12, GFX90A, GFX942, RECORD, Run, Target, expect};

#[test]
fn matrix_products() {
    // Lane `l` holds A[l % 16][l / 16] = l and B[l / 16][l % 16] = l + 1.
    let product = |row: u32, column: u32| {
        (0..4)
            .map(|k| (row + 16 * k) * (column + 16 * k + 1))
            .sum::<u32>()
            + 2
    };
    let single = "v_cvt_f32_u32 v10, v0; v_add_f32 v11, 1.0, v10
        .irp i, 0, 1, 2, 3; v_accvgpr_write_b32 a\\i, 2.0; .endr
        v_mfma_f32_16x16x4f32 a[0:3], v10, v11, a[0:3]
        .irp i, 0, 1, 2, 3; v_accvgpr_read_b32 v12, a\\i; v_cvt_u32_f32 v[2 + \\i], v12; .endr";
    expect(&GFX9, single, |lane, _| {
        [0, 1, 2, 3].map(|item| product(lane / 16 * 4 + item, lane % 16))
    });
    let double = "v_cvt_f64_u32 v[10:11], v0; v_add_f64 v[12:13], 1.0, v[10:11]
        v_mfma_f64_16x16x4f64 v[16:23], v[10:11], v[12:13], 2.0
        .irp i, 0, 1, 2, 3; v_cvt_u32_f64 v[2 + \\i], v[16 + 2 * \\i:17 + 2 * \\i]; .endr";
    expect(&[GFX90A], double, |lane, _| {
        [0, 1, 2, 3].map(|item| product(4 * item + lane / 16, lane % 16))
    });
    // Sixteen blocks of four lanes, which all take A from block 3.
    let broadcast = "v_mfma_i32_4x4x4i8 v[2:5], v0, v0, 0 cbsz:4 abid:3";
    expect(&[GFX90A], broadcast, |lane, _| {
        [12, 13, 14, 15].map(|a| a * lane)
    });
}

/// The group of 16 lanes and the slot of an index along the depth, or of a row of the result.
type Place = fn(usize) -> (usize, usize);

/// An integer product of 16 by 16, with A in `v[2:3]`, B in `v[4:7]` and indices in `v8`.
struct Product {
    target: Target,
    instruction: &'static str,
    bits: usize,
    depth: usize,
    /// For a sparse A, by the index among the elements that it stores.
    a: Place,
    b: Place,
    result: Place,
}

impl Product {
    fn check(&self) {
        let (mut random, sparse) = (Random(7), self.instruction.contains("mac"));
        let mut records: Vec<[u32; RECORD]> = (0..self.target.1)
            .map(|_| [0; RECORD].map(|_| random.bits() as u32))
            .collect();
        if GFX11.contains(&self.target) {
            records = (0..self.target.1).map(|lane| records[lane % 16]).collect();
        }
        let body = format!(
            ".irp i, 0, 1, 2, 3, 4, 5, 6, 7; v_mov_b32 v[16 + \\i], 3; .endr; {}
            .irp i, 0, 1, 2, 3, 4, 5, 6, 7; v_mov_b32 v[2 + \\i], v[16 + \\i]; .endr",
            self.instruction
        );
        let results = Run::new(
            self.target,
            &self.target.assemble(&self.target.source(&body)),
            &records,
        )
        .finish();
        let field =
            |first_word: usize, bits: usize, (group, slot): (usize, usize), across: usize| {
                let word = records[16 * group + across][first_word + slot * bits / 32];
                (word << (32 - bits - slot * bits % 32)) as i32 >> (32 - bits)
            };
        for (row, column) in (0..256).map(|index| (index / 16, index % 16)) {
            let term = |stored: usize| {
                let k = if sparse {
                    stored / 2 * 4 + field(6, 2, (self.a)(stored), row) as usize % 4
                } else {
                    stored
                };
                field(0, self.bits, (self.a)(stored), row)
                    * field(2, self.bits, (self.b)(k), column)
            };
            let expected = 3
                + (0..self.depth >> usize::from(sparse))
                    .map(term)
                    .sum::<i32>();
            let (group, slot) = (self.result)(row);
            assert_eq!(
                results[16 * group + column][slot] as i32,
                expected,
                "{} at {row}, {column}",
                self.instruction
            );
        }
    }
}

#[test]
fn integer_layouts() {
    let whole: Place = |k| (0, k);
    let [fours, eights, sixteens]: [Place; 3] =
        [|k| (k / 4, k % 4), |k| (k / 8, k % 8), |k| (k / 16, k % 16)];
    let [crossed_fours, crossed_eights]: [Place; 2] = [
        |k| (k / 4 % 2 * 2 + k / 8, k % 4),
        |k| (k / 8 % 2 * 2 + k / 16, k % 8),
    ];
    #[rustfmt::skip]
    let products: [(Target, &str, usize, usize, [Place; 3]); 8] = [
        (GFX942, "v_mfma_i32_16x16x32_i8 v[16:19], v[2:3], v[4:5], v[16:19]", 8, 32, [eights, eights, fours]),
        (GFX942, "v_smfmac_i32_16x16x64_i8 v[16:19], v[2:3], v[4:7], v8", 8, 64, [eights, sixteens, fours]),
        (GFX11[0], "v_wmma_i32_16x16x16_iu4 v[16:23], v[2:3], v[4:5], v[16:23] neg_lo:[1,1,0]", 4, 16, [whole, whole, |i| (i % 2, i / 2)]),
        (GFX11[1], "v_wmma_i32_16x16x16_iu4 v[16:19], v[2:3], v[4:5], v[16:19] neg_lo:[1,1,0]", 4, 16, [whole, whole, |i| (i % 4, i / 4)]),
        (GFX12[0], "v_wmma_i32_16x16x16_iu8 v[16:23], v[2:3], v[4:5], v[16:23] neg_lo:[1,1,0]", 8, 16, [eights, eights, eights]),
        (GFX12[1], "v_wmma_i32_16x16x16_iu8 v[16:19], v2, v4, v[16:19] neg_lo:[1,1,0]", 8, 16, [crossed_fours; 3]),
        (GFX12[0], "v_swmmac_i32_16x16x32_iu8 v[16:23], v[2:3], v[4:7], v8 neg_lo:[1,1,0]", 8, 32, [eights, sixteens, eights]),
        (GFX12[1], "v_swmmac_i32_16x16x32_iu4 v[16:19], v2, v4, v8 neg_lo:[1,1,0]", 4, 32, [eights, crossed_eights, crossed_fours]),
    ];
    for (target, instruction, bits, depth, [a, b, result]) in products {
        Product {
            target,
            instruction,
            bits,
            depth,
            a,
            b,
            result,
        }
        .check();
    }
}

#[test]
fn half_results_take_half_a_register() {
    // Every element of A is 1 and of B 2, so each result is 32 more than C.
    let factors =
        ".irp i, 0, 1, 2, 3, 4, 5, 6, 7; v_mov_b32 v[16 + \\i], 0x3c003c00; v_mov_b32 v[24 + \\i], 0x40004000
        v_mov_b32 v[2 + \\i], 0x40003c00; .endr";
    let product = |operands: &str| format!("{factors}; v_wmma_f16_16x16x16_f16 {operands}");
    expect(
        &GFX11[..1],
        &product("v[2:9], v[16:23], v[24:31], v[2:9] op_sel:[0,0,1]"),
        |_, _| [0x5040_3c00; 8],
    );
    expect(
        &GFX12[..1],
        &product("v[2:5], v[16:19], v[24:27], v[2:5]"),
        |_, _| [0x5040_5020; 4],
    );
    expect(
        &GFX12[..1],
        &product("v[2:5], v[16:19], v[24:27], 1.0 neg_lo:[1,0,0]"),
        |_, _| [0x3c00_3c00; 4],
    );
}
