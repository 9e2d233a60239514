//! The context save area: where the kernel's trap handler keeps the waves of a preempted queue.
//!
//! The sizes follow `kfd_queue_ctx_save_restore_size` in Linux's `kfd_queue.c`. From Linux 6.12 on,
//! the kernel refuses a queue unless they equal its own figures.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use device_rocm::topology::Node;
use device_rocm::{Buffer, Caching, ComputeAreas, PAGE, Vm};

use crate::error::{Error, Result};
use crate::memory::shared::slice_of_buffer;
use crate::target::generation::{Generation, SaveAreaFormat};

const SGPR_SIZE_PER_CU: u32 = 0x4000;
const HWREG_SIZE_PER_CU: u32 = 0x1000;
const DEBUGGER_BYTES_PER_WAVE: u32 = 32;
const DEBUGGER_BYTES_ALIGN: u32 = 64;
/// `SIZEOF_HSA_USER_CONTEXT_SAVE_AREA_HEADER`, and the 8 bytes that end the control stack.
const CONTROL_STACK_OVERHEAD: u32 = 40 + 8;
/// What `kfd_get_vgpr_size_per_cu` returns for a GPU that it does not list.
const DEFAULT_VGPR_BYTES_PER_CU: u32 = 0x40000;
/// Where `debug_offset` is in `kfd_context_save_area_header`. The kernel fills in the fields before
/// it.
const HEADER_DEBUG_OFFSET: u64 = 16;

/// The sizes for one XCC.
struct AreaSizes {
    control_stack: u32,
    /// The control stack and the waves' state.
    save: u32,
    debug: u32,
}

impl AreaSizes {
    fn new(node: &Node, format: &SaveAreaFormat) -> Self {
        let page = PAGE as u32;
        let compute_units = node.compute_units / node.xccs;
        let engines = node.shader_engines / node.xccs;
        let waves = (compute_units * format.waves_per_cu)
            .min(format.max_waves_per_engine.saturating_mul(engines));
        let debug = (waves * DEBUGGER_BYTES_PER_WAVE).next_multiple_of(DEBUGGER_BYTES_ALIGN);
        if let Some((control_stack, save)) = node.save_area {
            return Self {
                control_stack,
                save,
                debug,
            };
        }
        let control_stack = (CONTROL_STACK_OVERHEAD + waves * format.control_bytes_per_wave)
            .next_multiple_of(page)
            .min(format.max_control_stack);
        let bytes_per_cu =
            format.vgpr_bytes_per_cu + node.lds_size + SGPR_SIZE_PER_CU + HWREG_SIZE_PER_CU;
        let save = control_stack + (compute_units * bytes_per_cu).next_multiple_of(page);
        Self {
            control_stack,
            save,
            debug,
        }
    }
}

/// Where the kernel stores a queue's error, and the event that it then sets.
#[derive(Clone, Copy)]
pub struct ErrorReport {
    pub address: u64,
    pub event_id: u32,
}

/// Makes the save areas of one GPU's queues.
pub struct SaveAreas {
    pub gpu_index: usize,
    pub vm: &'static Vm,
    pub format: &'static SaveAreaFormat,
    /// Whether the kernel has refused `format`, and accepted the default register file's size.
    pub needs_default_size: AtomicBool,
}

impl SaveAreas {
    /// Calls `create`, which makes a queue, with a save area that the kernel accepts.
    ///
    /// Until the end of 2025 Linux took gfx1151 to have the smaller register file, as it does any
    /// GPU that it does not list. It demanded exactly its own size, and did not state it.
    pub fn with_accepted_size<T>(
        &self,
        errors: ErrorReport,
        create: impl Fn(ComputeAreas) -> Result<T>,
    ) -> Result<T> {
        let node = self.vm.node();
        let smaller = SaveAreaFormat {
            vgpr_bytes_per_cu: DEFAULT_VGPR_BYTES_PER_CU,
            ..*self.format
        };
        if self.needs_default_size.load(Relaxed) {
            return create(self.allocate(&smaller, errors)?);
        }
        let may_differ =
            node.save_area.is_none() && self.format.vgpr_bytes_per_cu != DEFAULT_VGPR_BYTES_PER_CU;
        match create(self.allocate(self.format, errors)?) {
            Err(Error::Kernel(error)) if may_differ && error.errno() == Some(libc::EINVAL) => {}
            outcome => return outcome,
        }
        let created = create(self.allocate(&smaller, errors)?)?;
        self.needs_default_size.store(true, Relaxed);
        // An unknown GPU that runs under an override may really have the smaller file.
        if Generation::of(node.target_version).is_some() {
            log::warn!(
                "this Linux gives GPU {} too little room to save its waves, so it may hang when a full GPU is \
                 preempted; use a newer release",
                self.gpu_index
            );
        }
        Ok(created)
    }

    fn allocate(&self, format: &SaveAreaFormat, errors: ErrorReport) -> Result<ComputeAreas> {
        let sizes = AreaSizes::new(self.vm.node(), format);
        let xccs = self.vm.node().xccs;
        // The kernel reads the header through the CPU's address, so this is process memory.
        let save_area = Buffer::host(
            self.vm,
            (xccs * (sizes.save + sizes.debug)).into(),
            Caching::Coherent,
        )?;
        // Each XCC's area starts with a header, and the debugger's part follows them all.
        for xcc in 0..xccs {
            let fields = [
                (xccs - xcc) * sizes.save,     // debug_offset
                xccs * sizes.debug,            // debug_size
                errors.address as u32,         // err_payload_addr
                (errors.address >> 32) as u32, // its high half
                errors.event_id,               // err_event_id
            ];
            let offset = u64::from(xcc * sizes.save) + HEADER_DEBUG_OFFSET;
            // SAFETY: the buffer is host memory.
            let places = unsafe { slice_of_buffer::<AtomicU32>(&save_area, offset, fields.len()) };
            for (place, field) in places.iter().zip(fields) {
                place.store(field, Relaxed);
            }
        }
        Ok(ComputeAreas {
            end_of_pipe: Buffer::private_vram(self.vm, PAGE)?,
            save_area,
            save_size: sizes.save,
            control_stack_size: sizes.control_stack,
        })
    }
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
            node.compute_units = compute_units;
            node.shader_engines = engines;
            node.lds_size = 64 << 10;
            node.xccs = if version == 90402 { 8 } else { 1 };
            let found = AreaSizes::new(&node, &Generation::of(version).unwrap().save_area);
            assert_eq!((found.control_stack, found.save), (control_stack, save));
            assert_eq!(
                (node.xccs * (found.save + found.debug)).next_multiple_of(4096),
                mapping
            );
        }
    }
}
