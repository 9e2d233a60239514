//! The memory in which a preempted queue's waves are kept.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::topology::Node;
use device_rocm::{Buffer, Caching, ComputeAreas, PAGE};

use crate::generation::{Generation, SaveArea};
use crate::{Error, Gpu, Result, shared};

/// Scalar registers and hardware registers.
const OTHER_BYTES_PER_CU: u32 = 0x5000;
/// From `kfd_get_vgpr_size_per_cu`.
const DEFAULT_VGPR_BYTES_PER_CU: u32 = 0x40000;
const HEADER_SIZE: u32 = 48;
const DEBUG_BYTES_PER_WAVE: u32 = 32;

/// For one XCC.
#[derive(Debug, PartialEq)]
struct Sizes {
    control_stack: u32,
    save: u32,
    debug: u32,
}

/// Linux 6.12 refuses a queue unless these equal its own figures.
fn sizes(node: &Node, format: &SaveArea) -> Sizes {
    let page = PAGE as u32;
    let (units, engines) = (node.compute_units / node.xccs, node.shader_engines / node.xccs);
    let engine_limit = format.max_waves_per_engine.saturating_mul(engines);
    let waves = (units * format.waves_per_cu).min(engine_limit);
    let (control_stack, save) = node.save_area.unwrap_or_else(|| {
        let stack = (HEADER_SIZE + waves * format.control_bytes_per_wave).next_multiple_of(page);
        let stack = stack.min(format.max_control_stack);
        (
            stack,
            stack
                + (units * (format.vgpr_bytes_per_cu + node.lds_size + OTHER_BYTES_PER_CU))
                    .next_multiple_of(page),
        )
    });
    Sizes { control_stack, save, debug: (waves * DEBUG_BYTES_PER_WAVE).next_multiple_of(64) }
}

/// Calls `create`, which makes a queue, with a save area that the kernel accepts.
///
/// Until the end of 2025 Linux took gfx1151 to have the smaller register file, as it does any GPU that it
/// does not list. It demanded exactly its own size, and did not state it.
pub fn with_accepted<T>(gpu: &Gpu, create: impl Fn(ComputeAreas) -> Result<T>) -> Result<T> {
    let own = &gpu.model().generation.save_area;
    let smaller = SaveArea { vgpr_bytes_per_cu: DEFAULT_VGPR_BYTES_PER_CU, ..*own };
    if gpu.has_small_save_area.load(Relaxed) {
        return create(allocate(gpu, &smaller)?);
    }
    let may_differ = gpu.node().save_area.is_none() && own.vgpr_bytes_per_cu != smaller.vgpr_bytes_per_cu;
    match create(allocate(gpu, own)?) {
        Err(Error::Kernel(error)) if may_differ && error.errno() == Some(libc::EINVAL) => {}
        outcome => return outcome,
    }
    let created = create(allocate(gpu, &smaller)?)?;
    gpu.has_small_save_area.store(true, Relaxed);
    // A GPU that only poses as another may really have the smaller file.
    if Generation::of(gpu.node().target_version).is_some() {
        log::warn!(
            "this Linux gives GPU {} too little room to save its waves, so it may hang when a full GPU is \
             preempted; use a newer release",
            gpu.index()
        );
    }
    Ok(created)
}

fn allocate(gpu: &Gpu, format: &SaveArea) -> Result<ComputeAreas> {
    let sizes = sizes(gpu.node(), format);
    // The kernel reads the header through the CPU's address, so this is process memory.
    let xccs = gpu.node().xccs;
    let save_area = Buffer::host(gpu.vm(), (xccs * (sizes.save + sizes.debug)).into(), Caching::Coherent)?;
    let error_word = shared::address_of(&gpu.system().health.record(gpu.index()).queue_error);
    // Each XCC's area has a header, and the debugger's part follows them all.
    for xcc in 0..xccs {
        let event = gpu.system().sleepers.event.id();
        let header = [
            (xccs - xcc) * sizes.save,
            xccs * sizes.debug,
            error_word as u32,
            (error_word >> 32) as u32,
            event,
        ];
        let places = shared::slice::<AtomicU32>(&save_area, u64::from(xcc * sizes.save) + 16, header.len());
        places.iter().zip(header).for_each(|(place, word)| place.store(word, Relaxed));
    }
    let end_of_pipe = Buffer::private_vram(gpu.vm(), PAGE)?;
    Ok(ComputeAreas {
        end_of_pipe,
        save_area,
        save_size: sizes.save,
        control_stack_size: sizes.control_stack,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_those_that_the_kernel_computes() {
        for (version, compute_units, engines, control_stack, save, mapping) in [
            (100300, 60, 3, 0x6000, 0x13f_2000, 0x140_1000),
            (100300, 80, 4, 0x7000, 0x1a9_7000, 0x1aa_b000),
            (90008, 120, 8, 0x9000, 0x45e_1000, 0x460_1000),
            (90010, 104, 8, 0x9000, 0x3c9_1000, 0x3cb_1000),
            (90402, 304, 32, 0x3000, 0x162_1000, 0xb16_7000),
            (110000, 96, 6, 0xa000, 0x2be_a000, 0x2c0_2000),
        ] {
            let mut node = Node::default();
            (node.compute_units, node.shader_engines) = (compute_units, engines);
            (node.lds_size, node.xccs) = (64 << 10, if version == 90402 { 8 } else { 1 });
            let found = sizes(&node, &Generation::of(version).unwrap().save_area);
            assert_eq!((found.control_stack, found.save), (control_stack, save));
            assert_eq!((node.xccs * (found.save + found.debug)).next_multiple_of(4096), mapping);
        }
    }
}
