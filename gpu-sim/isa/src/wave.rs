//! The registers of one wave, and their values at launch.

use std::ops::Range;

use crate::arch::Family;
use crate::control::barrier::Phase;
use crate::instruction::Operand;
use crate::lanes::Lanes;
use crate::waits::Waits;
use crate::{Arch, Dispatch, Outcome};

/// Fills what hardware leaves undefined: a NaN as a float, and far from any mapping as an address.
pub const POISON: u32 = 0x7ffb_adbd;

/// Scalar registers with a name, by their encoding on gfx9.
pub mod sgpr {
    /// On gfx9. Later generations reach the pair through `s_setreg`.
    pub const FLAT_SCRATCH: usize = 102;
    pub const VCC: usize = 106;
    pub const TTMP: usize = 108;
    pub const M0: usize = 124;
    pub const EXEC: usize = 126;
    /// Past the encodable registers: takes what is written to `null`.
    pub const DISCARD: usize = 160;
    /// Past the encodable registers: the flat scratch base after gfx9.
    pub const HIDDEN_FLAT_SCRATCH: usize = 192;
}

/// Whether a wave can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    AtBarrier,
    Halted,
    Ended,
}

/// One wave.
pub struct Wave {
    pub family: Family,
    pub state: State,
    /// While a block runs, the address that follows it.
    pub pc: u64,
    pub sgprs: [u32; 256],
    pub scc: bool,
    /// Grows to include the accumulation registers when code first names them.
    pub vgprs: Vec<Lanes>,
    /// The vector registers that the dispatch allocated.
    pub vgpr_count: usize,
    pub wave32: bool,
    /// The `MODE` register.
    pub mode: u32,
    /// The `TRAPSTS` register.
    pub trap_status: u32,
    /// Where it sits on the chip: a compute unit in bits 8 and up, and a slot below.
    pub seat: u32,
    /// The die that it runs on.
    pub xcc: u32,
    pub barrier: Phase,
    /// `STATUS.PRIV`.
    pub in_trap_handler: bool,
    /// `STATUS.HALT`, which takes effect outside the trap handler.
    pub halt: bool,
    /// The address and the cause of its last trap.
    pub last_trap: Option<(u64, String)>,
    /// Its part of the queue's scratch memory. Empty if that is not known.
    pub scratch: Range<u64>,
    /// The round of the global barrier at which it is waiting.
    pub gws_round: Option<u64>,
    /// Its loads in flight, if it is one of the waves that are checked.
    pub waits: Option<Box<Waits>>,
}

impl Wave {
    /// The waves of workgroup `id`.
    pub fn launch_group(arch: Arch, dispatch: &Dispatch, id: [u32; 3], first_scratch_slot: u32) -> Vec<Self> {
        let size = [0, 1, 2].map(|axis| {
            let whole = u64::from(dispatch.group_size[axis]);
            dispatch.grid[axis].saturating_sub(u64::from(id[axis]) * whole).min(whole) as u32
        });
        let items = size.iter().product::<u32>();
        let count = items.div_ceil(dispatch.wave_size());
        let mut next_item = [0; 3];
        let launch = |index: u32| {
            let mut wave = Self::blank(arch, dispatch);
            let lanes = (items - index * dispatch.wave_size()).min(dispatch.wave_size());
            wave.set_pair(sgpr::EXEC, u64::MAX >> (64 - lanes));
            let compute_unit = id.iter().fold(0, |sum: u32, id| sum.wrapping_add(*id)) % 8;
            wave.seat = compute_unit << 8 | (index % 8);
            wave.xcc = id[0] % dispatch.xccs.max(1);
            wave.set_work_item_ids(arch, dispatch, size, lanes, &mut next_item);
            let scratch_offset =
                u64::from(first_scratch_slot + index) * u64::from(dispatch.scratch.bytes_per_wave);
            if dispatch.uses_scratch() && dispatch.scratch.base != 0 {
                let start = dispatch.scratch.base.saturating_add(scratch_offset);
                wave.scratch = start..start.saturating_add(dispatch.scratch.bytes_per_wave.into());
            }
            let architected = arch.traits().architected_scratch;
            if architected {
                wave.set_pair(wave.flat_scratch_register(), wave.scratch.start);
            }
            wave.set_launch_sgprs(
                dispatch,
                id,
                [index, count],
                (!architected).then_some(scratch_offset as u32),
            );
            // All waves run the same code, so a sample finds a missing wait at little cost.
            if dispatch.check_waits && id == [0; 3] && (index == 0 || index == count - 1) {
                wave.waits = Some(Box::default());
            }
            wave
        };
        (0..count).map(launch).collect()
    }

    fn blank(arch: Arch, dispatch: &Dispatch) -> Self {
        let traits = arch.traits();
        let scale = if dispatch.wave32 { 2 } else { 1 };
        let requested = ((dispatch.rsrc1 & 63) as usize + 1) * traits.vgpr_count_unit * scale;
        let vgpr_count = requested.next_multiple_of(traits.vgpr_granule * scale).min(256);
        let rsrc1 = |shift: u32, bits: u32| dispatch.rsrc1 >> shift & ((1 << bits) - 1);
        let mut sgprs = [POISON; 256];
        sgprs[sgpr::TTMP..sgpr::M0].fill(0);
        Self {
            family: traits.family,
            state: State::Ready,
            pc: dispatch.entry,
            sgprs,
            scc: false,
            vgprs: vec![Lanes([POISON; 64]); vgpr_count],
            vgpr_count,
            wave32: dispatch.wave32,
            // The float modes, DX10_CLAMP and IEEE.
            mode: rsrc1(12, 8) | rsrc1(21, 1) << 8 | rsrc1(23, 1) << 9,
            trap_status: 0,
            seat: 0,
            xcc: 0,
            barrier: Phase::Outside,
            in_trap_handler: false,
            halt: false,
            last_trap: None,
            scratch: 0..0,
            gws_round: None,
            waits: None,
        }
    }

    fn set_launch_sgprs(
        &mut self,
        dispatch: &Dispatch,
        id: [u32; 3],
        [index, count]: [u32; 2],
        scratch_offset: Option<u32>,
    ) {
        let enabled = |bit: u32, value: u32| (dispatch.rsrc2 >> bit & 1 != 0).then_some(value);
        let group_info = u32::from(index == 0) << 31 | index << 20 | index << 6 | count;
        let mut system =
            [enabled(7, id[0]), enabled(8, id[1]), enabled(9, id[2]), enabled(10, group_info), None];
        system[4] = scratch_offset.and_then(|offset| enabled(0, offset));
        if self.family >= Family::Gfx12 {
            let [x, y, z, ..] = std::mem::take(&mut system).map(Option::unwrap_or_default);
            self.sgprs[sgpr::TTMP + 7..][..3].copy_from_slice(&[z << 16 | y & 0xffff, index << 25, x]);
        }
        let user_count = (dispatch.rsrc2 >> 1 & 31) as usize;
        let values = dispatch.user_sgprs.into_iter().take(user_count).chain(system.into_iter().flatten());
        for (sgpr, value) in self.sgprs.iter_mut().zip(values) {
            *sgpr = value;
        }
    }

    fn set_work_item_ids(
        &mut self,
        arch: Arch,
        dispatch: &Dispatch,
        size: [u32; 3],
        lanes: u32,
        item: &mut [u32; 3],
    ) {
        let axes = ((dispatch.rsrc2 >> 11 & 3) as usize + 1).min(3);
        let packed = arch.traits().packed_work_item_ids;
        for lane in 0..lanes as usize {
            if packed {
                self.vgprs[0][lane] = (0..axes).map(|axis| item[axis] << (10 * axis)).sum();
            } else {
                (0..axes).for_each(|axis| self.vgprs[axis][lane] = item[axis]);
            }
            for axis in 0..3 {
                item[axis] += 1;
                if item[axis] < size[axis] {
                    break;
                }
                item[axis] = 0;
            }
        }
    }

    #[inline(always)]
    pub fn lane_count(&self) -> usize {
        if self.wave32 { 32 } else { 64 }
    }

    #[inline(always)]
    pub fn pair(&self, first: usize) -> u64 {
        u64::from(self.sgprs[first % 256]) | u64::from(self.sgprs[(first + 1) % 256]) << 32
    }

    #[inline(always)]
    pub fn set_pair(&mut self, first: usize, value: u64) {
        self.sgprs[first % 256] = value as u32;
        self.sgprs[(first + 1) % 256] = (value >> 32) as u32;
    }

    /// The lane mask that starts at a scalar register.
    #[inline(always)]
    pub fn mask(&self, first: usize) -> u64 {
        if self.wave32 { self.sgprs[first % 256].into() } else { self.pair(first) }
    }

    #[inline(always)]
    pub fn set_mask(&mut self, first: usize, mask: u64) {
        if self.wave32 { self.sgprs[first % 256] = mask as u32 } else { self.set_pair(first, mask) }
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.mask(sgpr::EXEC)
    }

    pub fn m0(&self) -> u32 {
        self.sgprs[sgpr::M0]
    }

    /// The first register of the pair that holds the flat scratch base.
    pub fn flat_scratch_register(&self) -> usize {
        if self.family == Family::Gfx9 { sgpr::FLAT_SCRATCH } else { sgpr::HIDDEN_FLAT_SCRATCH }
    }

    /// The value of an operand that is the same in all lanes, as 64 bits if `wide`.
    #[inline(always)]
    pub fn uniform(&self, operand: Operand, wide: bool, dispatch: &Dispatch) -> u64 {
        match operand {
            Operand::Scalar(first) if wide => self.pair(first.into()),
            Operand::Scalar(number) => self.sgprs[usize::from(number)].into(),
            Operand::Constant(value) => value,
            other => self.state_operand(other, dispatch),
        }
    }

    fn state_operand(&self, operand: Operand, dispatch: &Dispatch) -> u64 {
        match operand {
            Operand::Scc => self.scc.into(),
            Operand::VccIsZero => (self.mask(sgpr::VCC) == 0).into(),
            Operand::ExecIsZero => (self.exec() == 0).into(),
            Operand::Aperture { private, limit } => {
                let base = if private { dispatch.private_aperture } else { dispatch.shared_aperture };
                if limit { base | u64::from(u32::MAX) } else { base }
            }
            _ => 0,
        }
    }

    /// Why it halted, if it has.
    pub fn halt_report(&self) -> Option<Outcome> {
        (self.state == State::Halted).then(|| {
            let (pc, reason) =
                self.last_trap.clone().unwrap_or_else(|| (self.pc.wrapping_sub(4), "s_sethalt".into()));
            Outcome::Halted { pc, reason }
        })
    }
}
