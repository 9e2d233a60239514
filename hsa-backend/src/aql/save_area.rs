//! The memory in which a preempted queue's waves are kept.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::topology::Node;
use device_rocm::{Buffer, Caching, ComputeAreas, PAGE};

use crate::generation::SaveArea;
use crate::{Gpu, Result, shared};

/// LDS, scalar registers and hardware registers.
const OTHER_BYTES_PER_CU: u32 = 0x15000;
const HEADER_SIZE: u32 = 48;
const DEBUG_BYTES_PER_WAVE: u32 = 32;

#[derive(Debug, PartialEq)]
struct Sizes {
    control_stack: u32,
    save: u32,
    debug: u32,
}

/// Linux 6.12 refuses a queue unless these equal its own figures.
fn sizes(node: &Node, format: &SaveArea) -> Sizes {
    let page = PAGE as u32;
    let engine_limit = format.max_waves_per_engine.saturating_mul(node.shader_engines);
    let waves = (node.compute_units * format.waves_per_cu).min(engine_limit);
    let (control_stack, save) = node.save_area.unwrap_or_else(|| {
        let stack = (HEADER_SIZE + waves * format.control_bytes_per_wave).next_multiple_of(page);
        let stack = stack.min(format.max_control_stack);
        (
            stack,
            stack
                + (node.compute_units * (format.vgpr_bytes_per_cu + OTHER_BYTES_PER_CU))
                    .next_multiple_of(page),
        )
    });
    Sizes { control_stack, save, debug: (waves * DEBUG_BYTES_PER_WAVE).next_multiple_of(64) }
}

pub fn allocate(gpu: &Gpu) -> Result<ComputeAreas> {
    let sizes = sizes(gpu.node(), &gpu.model().generation.save_area);
    // The kernel reads the header through the CPU's address, so this is process memory.
    let save_area = Buffer::host(gpu.vm(), (sizes.save + sizes.debug).into(), Caching::Coherent)?;
    let error_word = shared::address_of(&gpu.system().health.record(gpu.index()).queue_error);
    let header = [
        sizes.save,
        sizes.debug,
        error_word as u32,
        (error_word >> 32) as u32,
        gpu.system().sleepers.event.id(),
    ];
    for (place, word) in shared::slice::<AtomicU32>(&save_area, 16, header.len()).iter().zip(header) {
        place.store(word, Relaxed);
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
    use crate::generation::Generation;

    #[test]
    fn sizes_are_those_that_the_kernel_computes() {
        for (version, compute_units, engines, control_stack, save, mapping) in [
            (100300, 60, 3, 0x6000, 0x13f_2000, 0x140_1000),
            (100300, 80, 4, 0x7000, 0x1a9_7000, 0x1aa_b000),
            (90008, 120, 8, 0x9000, 0x45e_1000, 0x460_1000),
            (90010, 104, 8, 0x9000, 0x3c9_1000, 0x3cb_1000),
        ] {
            let mut node = Node::default();
            (node.compute_units, node.shader_engines) = (compute_units, engines);
            let found = sizes(&node, &Generation::of(version).unwrap().save_area);
            assert_eq!((found.control_stack, found.save), (control_stack, save));
            assert_eq!((found.save + found.debug).next_multiple_of(4096), mapping);
        }
    }
}
