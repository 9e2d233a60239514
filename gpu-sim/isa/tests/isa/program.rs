//! Runs a few lines of assembly on every GPU that has them.

use gpu_sim_isa::{Arch, CodeCache, Dispatch, Outcome, Scratch};

use crate::machine::{Machine, assemble};

/// An instruction set and a wave size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target(pub Arch, pub usize);

pub const GFX908: Target = Target(Arch::Gfx908, 64);
pub const GFX90A: Target = Target(Arch::Gfx90a, 64);
pub const GFX942: Target = Target(Arch::Gfx942, 64);
pub const GFX9: [Target; 2] = [GFX908, GFX90A];
pub const GFX10: [Target; 2] = [Target(Arch::Gfx1030, 32), Target(Arch::Gfx1030, 64)];
pub const GFX11: [Target; 2] = [Target(Arch::Gfx1100, 32), Target(Arch::Gfx1100, 64)];
pub const GFX12: [Target; 2] = [Target(Arch::Gfx1201, 32), Target(Arch::Gfx1201, 64)];
/// gfx906 is left out, since it has only what gfx908 has.
pub const ALL: [Target; 7] = [
    GFX908, GFX90A, GFX942, GFX10[0], GFX10[1], GFX11[0], GFX12[0],
];
pub const BEFORE_GFX11: &[Target] = ALL.split_at(5).0;
pub const BEFORE_GFX12: &[Target] = ALL.split_at(6).0;
pub const SINCE_GFX11: [Target; 4] = [GFX11[0], GFX11[1], GFX12[0], GFX12[1]];

/// Each work-item has a record of this many words, which it holds in `v2` and up.
pub const RECORD: usize = 8;
/// What registers and memory hold before they are written.
pub const POISON: u32 = 0x7ffb_adbd;
pub const SCRATCH_PER_WAVE: u32 = 4096;

/// `s[0:1]` points at the records, `s[2:3]` at `Run::heap` and `s[4:5]` at scratch. `s6` is the
/// group, `s7` the wave's scratch offset before gfx942 and gfx11, `v0` the work-item and `v1` its
/// record's offset.
const PROLOGUE: &str = "
    v_lshl_add_u32 v1, s6, 8, v0
    v_lshlrev_b32 v1, 5, v1
    global_load_dwordx4 v[2:5], v1, s[0:1]
    global_load_dwordx4 v[6:9], v1, s[0:1] offset:16
    s_waitcnt vmcnt(0)";
const EPILOGUE: &str = "
    s_waitcnt vmcnt(0) lgkmcnt(0)
    global_store_dwordx4 v1, v[2:5], s[0:1]
    global_store_dwordx4 v1, v[6:9], s[0:1] offset:16
    s_endpgm";

impl Target {
    /// A whole kernel around `body`, whose lines may be separated by `;`. In it, `VCC` and `EXEC`
    /// are lane masks, and `_MASK` is the suffix of scalar instructions on them.
    pub fn source(self, body: &str) -> String {
        let (half, suffix) = if self.1 == 32 {
            ("_lo", "_b32")
        } else {
            ("", "_b64")
        };
        let body = body
            .replace("VCC", &format!("vcc{half}"))
            .replace("EXEC", &format!("exec{half}"));
        let group = if self.0 == Arch::Gfx1201 {
            "s_mov_b32 s6, ttmp9"
        } else {
            ""
        };
        let body = body.replace("_MASK", suffix);
        let lines: Vec<_> = body
            .split([';', '\n'])
            .map(|line| self.respell(line.trim()))
            .collect();
        format!("{group}{PROLOGUE}\n{}{EPILOGUE}\n", lines.join("\n"))
    }

    /// A line in the words of gfx9, where the assembler does not take them for this target.
    fn respell(self, line: &str) -> String {
        match self.0 {
            // The assembler takes an old name for gfx12's instruction, which treats NaN otherwise.
            Arch::Gfx1201 if line == "BEFORE_GFX12" => ".err".into(),
            _ if line == "BEFORE_GFX12" => String::new(),
            Arch::Gfx942 if !line.starts_with("s_") => line.replace(" glc", " sc0"),
            Arch::Gfx1201 if line == "s_barrier" => "s_barrier_signal -1\ns_barrier_wait -1".into(),
            Arch::Gfx1201 if line.starts_with("buffer_") || line.starts_with("tbuffer_") => {
                line.replace("], 0", "], null")
            }
            Arch::Gfx1201 => line.replace(" glc", " th:TH_ATOMIC_RETURN"),
            _ => line.into(),
        }
    }

    pub fn assemble(self, source: &str) -> Vec<u32> {
        assemble(self.0, self.1 == 32, source).unwrap_or_else(|errors| panic!("{self:?}: {errors}"))
    }
}

/// A dispatch in groups of 256 work-items, which a test may adjust before it starts.
pub struct Run {
    pub machine: Machine,
    pub dispatch: Dispatch,
    pub code: CodeCache,
    records: u64,
    heap: u64,
}

impl Run {
    /// One wave, whose records are zero.
    pub fn wave(target: Target, body: &str) -> Self {
        Self::new(
            target,
            &target.assemble(&target.source(body)),
            &vec![[0; RECORD]; target.1],
        )
    }

    pub fn new(target: Target, code: &[u32], records: &[[u32; RECORD]]) -> Self {
        let mut machine = Machine::default();
        let items = records.len();
        // Word `i` of the heap starts as `1000 + i`.
        let heap = machine.map(&(1000..2024).collect::<Vec<_>>());
        let scratch = machine.map(&vec![0; items.div_ceil(32) * SCRATCH_PER_WAVE as usize / 4]);
        let records = machine.map(records.as_flattened());
        let mut user_sgprs = [0; 16];
        for (pair, address) in user_sgprs.chunks_mut(2).zip([records, heap, scratch]) {
            pair.copy_from_slice(&[address as u32, (address >> 32) as u32]);
        }
        let dispatch = Dispatch {
            entry: machine.map(code),
            // 64 or more registers, denormals, DX10_CLAMP and IEEE.
            rsrc1: 15 | 0xf0 << 12 | 1 << 21 | 1 << 23,
            // Scratch, six user registers and the group's x.
            rsrc2: 1 | 6 << 1 | 1 << 7,
            user_sgprs,
            grid: [items as u64, 1, 1],
            group_size: [256, 1, 1],
            lds_bytes: 2048,
            wave32: target.1 == 32,
            scratch: Scratch {
                base: scratch,
                bytes_per_wave: SCRATCH_PER_WAVE,
            },
            shared_aperture: 1 << 48,
            private_aperture: 2 << 48,
            check_waits: true,
            ..Dispatch::default()
        };
        Self {
            machine,
            dispatch,
            code: CodeCache::new(target.0),
            records,
            heap,
        }
    }

    pub fn outcome(&mut self) -> Outcome {
        self.machine.run(&self.code, &self.dispatch)
    }

    /// Runs it to its end, and returns the records.
    #[track_caller]
    pub fn finish(&mut self) -> Vec<[u32; RECORD]> {
        assert_eq!(self.outcome(), Outcome::Finished);
        self.records()
    }

    pub fn records(&mut self) -> Vec<[u32; RECORD]> {
        self.machine.buffer(self.records).as_chunks().0.to_vec()
    }

    pub fn heap(&mut self) -> &mut [u32] {
        self.machine.buffer(self.heap)
    }
}

/// Checks that one wave running `body` leaves `expected(lane, wave size)` in `v2` and up.
#[track_caller]
pub fn expect<const N: usize>(
    targets: &[Target],
    body: &str,
    expected: impl Fn(u32, u32) -> [u32; N],
) {
    for &target in targets {
        for (lane, record) in (0..).zip(Run::wave(target, body).finish()) {
            assert_eq!(
                record[..N],
                expected(lane, target.1 as u32),
                "lane {lane} on {target:?}: {body}"
            );
        }
    }
}
