//! The state in which waves start.

use crate::arch::Family;
use crate::lanes::{Lanes, vectorized};
use crate::wave::{POISON, Phase, State, Wave, sgpr};
use crate::{Arch, Dispatch};

/// Starts the waves of one workgroup after another, keeping what groups of one size share.
#[derive(Default)]
pub struct Launcher {
    size: [u32; 3],
    /// For each wave, the first vector registers.
    work_item_ids: Vec<Vec<Lanes>>,
}

impl Launcher {
    /// Makes `waves` those of workgroup `id`, reusing their memory.
    pub fn launch(
        &mut self,
        waves: &mut Vec<Wave>,
        arch: Arch,
        dispatch: &Dispatch,
        id: [u32; 3],
        first_scratch_slot: u32,
    ) {
        let size = dispatch.size_of_group(id);
        if size != self.size {
            *self = Self {
                size,
                work_item_ids: work_item_ids(arch, dispatch, size),
            };
        }
        let (items, count) = (
            size.iter().product::<u32>(),
            self.work_item_ids.len() as u32,
        );
        waves.truncate(count as usize);
        for (index, work_item_ids) in (0..).zip(&self.work_item_ids) {
            match waves.get_mut(index as usize) {
                Some(wave) => vectorized(
                    #[inline(always)]
                    || {
                        *wave = Wave::blank(
                            arch,
                            dispatch,
                            work_item_ids,
                            std::mem::take(&mut wave.vgprs),
                        )
                    },
                ),
                None => waves.push(Wave::blank(arch, dispatch, work_item_ids, Vec::new())),
            }
            let wave = &mut waves[index as usize];
            let lanes = (items - index * dispatch.wave_size()).min(dispatch.wave_size());
            wave.set_pair(sgpr::EXEC, u64::MAX >> (64 - lanes));
            let compute_unit = id.iter().fold(0, |sum: u32, id| sum.wrapping_add(*id)) % 8;
            wave.seat = compute_unit << 8 | (index % 8);
            wave.xcc = id[0] % dispatch.xccs.max(1);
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
            let is_checked =
                dispatch.check_waits && id == [0; 3] && (index == 0 || index == count - 1);
            wave.waits = is_checked.then(Box::default);
        }
    }
}

/// For each wave of a group of this size, the registers that tell its lanes apart.
fn work_item_ids(
    arch: Arch,
    dispatch: &Dispatch,
    [width, height, depth]: [u32; 3],
) -> Vec<Vec<Lanes>> {
    let axes = ((dispatch.rsrc2 >> 11 & 3) as usize + 1).min(3);
    let packed = arch.traits().packed_work_item_ids;
    let count = (width * height * depth).div_ceil(dispatch.wave_size());
    let mut waves = vec![vec![Lanes([POISON; 64]); if packed { 1 } else { axes }]; count as usize];
    let mut items =
        (0..depth).flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
    for registers in &mut waves {
        for (lane, item) in (0..dispatch.wave_size() as usize).zip(&mut items) {
            if packed {
                registers[0][lane] = (0..axes).map(|axis| item[axis] << (10 * axis)).sum();
            } else {
                registers
                    .iter_mut()
                    .zip(item)
                    .for_each(|(register, id)| register[lane] = id);
            }
        }
    }
    waves
}

impl Wave {
    /// A wave that knows nothing of its place yet. `vgprs` only lends its memory.
    #[inline(always)]
    fn blank(
        arch: Arch,
        dispatch: &Dispatch,
        work_item_ids: &[Lanes],
        mut vgprs: Vec<Lanes>,
    ) -> Self {
        let traits = arch.traits();
        let scale = if dispatch.wave32 { 2 } else { 1 };
        let requested = ((dispatch.rsrc1 & 63) as usize + 1) * traits.vgpr_count_unit * scale;
        let vgpr_count = requested
            .next_multiple_of(traits.vgpr_granule * scale)
            .min(256);
        let rsrc1 = |shift: u32, bits: u32| dispatch.rsrc1 >> shift & ((1 << bits) - 1);
        vgprs.resize(vgpr_count, Lanes::ZERO);
        let (ids, others) = vgprs.split_at_mut(work_item_ids.len());
        ids.copy_from_slice(work_item_ids);
        others.iter_mut().for_each(|register| register.fill(POISON));
        Self {
            family: traits.family,
            state: State::Ready,
            pc: dispatch.entry,
            sgprs: [POISON; 256],
            scc: false,
            vgprs,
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
            returns: Vec::new(),
            refused_lane: None,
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
        let mut system = [
            enabled(7, id[0]),
            enabled(8, id[1]),
            enabled(9, id[2]),
            enabled(10, group_info),
            None,
        ];
        system[4] = scratch_offset.and_then(|offset| enabled(0, offset));
        self.sgprs[sgpr::TTMP..sgpr::M0].fill(0);
        if self.family >= Family::Gfx12 {
            let [x, y, z, ..] = std::mem::take(&mut system).map(Option::unwrap_or_default);
            self.sgprs[sgpr::TTMP + 7..][..3].copy_from_slice(&[
                z << 16 | y & 0xffff,
                index << 25,
                x,
            ]);
        }
        let user_count = ((dispatch.rsrc2 >> 1 & 31) as usize).min(dispatch.user_sgprs.len());
        let (user, rest) = self.sgprs.split_at_mut(user_count);
        user.copy_from_slice(&dispatch.user_sgprs[..user_count]);
        rest.iter_mut()
            .zip(system.into_iter().flatten())
            .for_each(|(sgpr, value)| *sgpr = value);
    }
}
