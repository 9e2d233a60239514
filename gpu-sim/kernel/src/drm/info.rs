//! `AMDGPU_INFO`.

use std::mem::offset_of;

use gpu_sim_abi::drm::{self as abi, info, ip};
use gpu_sim_engines::Context;
use gpu_sim_hub::Result;
use gpu_sim_hub::protocol::{Request, Usage};
use nix::errno::Errno;

use super::File;
use crate::{ADDRESS_LIMIT, GB_ADDR_CONFIG, user};

/// Where a graphics driver's addresses start in each half of the address space.
pub(super) const LOW_ADDRESSES: u64 = 2 << 20;
const HIGH_ADDRESSES: u64 = 0xffff_8000_0000_0000;

impl File {
    pub(super) fn info(self, args: &mut abi::Info) -> Result<()> {
        if args.return_size == 0 || args.return_pointer == 0 {
            return Err(Errno::EINVAL);
        }
        let answer = |bytes: &[u8]| {
            user::write_all(
                args.return_pointer,
                &bytes[..bytes.len().min(args.return_size as usize)],
            )
        };
        let chip = self.gpu.chip;
        match args.query {
            info::ACCEL_WORKING => answer(&1u32.to_le_bytes()),
            info::DEV_INFO => {
                let size = if self.client.is_6_12() {
                    size_of::<abi::DeviceInfo>()
                } else {
                    offset_of!(abi::DeviceInfo, min_engine_clock)
                };
                answer(&bytemuck::bytes_of(&self.device_info())[..size])
            }
            info::HW_IP_INFO => answer(bytemuck::bytes_of(&self.engine_info(args.first))),
            info::HW_IP_COUNT => answer(&u32::from(self.rings(args.first) != 0).to_le_bytes()),
            info::FW_VERSION => answer(bytemuck::bytes_of(&[chip.firmware, 44])),
            info::TIMESTAMP => answer(&Context::clock(self.gpu).to_le_bytes()),
            info::READ_MMR_REG if args.second <= 128 => {
                answer(&GB_ADDR_CONFIG.to_le_bytes().repeat(args.second as usize))
            }
            info::MEMORY => answer(bytemuck::bytes_of(&self.heaps()?)),
            info::VRAM_GTT => answer(bytemuck::bytes_of(
                &self.heaps()?.map(|heap| heap.usable_heap_size),
            )),
            info::VRAM_USAGE => answer(&self.heaps()?[0].heap_usage.to_le_bytes()),
            info::VIS_VRAM_USAGE => answer(&self.heaps()?[1].heap_usage.to_le_bytes()),
            info::GTT_USAGE => answer(&self.heaps()?[2].heap_usage.to_le_bytes()),
            info::VRAM_LOST_COUNTER => {
                answer(&u32::from(self.client.engines.was_reset()).to_le_bytes())
            }
            // Nothing is ever moved, and there is no video engine.
            info::NUM_BYTES_MOVED | info::NUM_EVICTIONS => answer(&[0; 8]),
            info::VIDEO_CAPS => answer(&[0; 192]),
            query => Err(self.client.refuse(
                Errno::EINVAL,
                format_args!("AMDGPU_INFO query {query:#x} is not modelled"),
            )),
        }
    }

    /// VRAM, the part of it that the CPU sees, and GTT.
    fn heaps(self) -> Result<[abi::HeapInfo; 3]> {
        const RESERVED: u64 = 20 << 20;
        let usage: Usage = self.client.link.call(&Request::Usage(self.gpu.index))?;
        let heap = |total: u64, used: u64| abi::HeapInfo {
            total_heap_size: total,
            usable_heap_size: total - RESERVED,
            heap_usage: used,
            max_allocation: (total - RESERVED) / 4 * 3,
        };
        let visible = if self.gpu.large_bar() {
            usage.vram
        } else {
            RESERVED
        };
        Ok([
            heap(self.gpu.vram, usage.vram),
            heap(self.gpu.visible_vram, visible),
            heap(self.client.link.machine.gtt(), usage.gtt),
        ])
    }

    /// How many rings of a kind take submissions. The compute accelerators have no graphics engine.
    pub(super) fn rings(self, kind: u32) -> u32 {
        match kind {
            ip::GFX => self.gpu.chip.has_graphics.into(),
            ip::COMPUTE => 4,
            ip::DMA => 2,
            _ => 0,
        }
    }

    fn engine_info(self, kind: u32) -> abi::IpInfo {
        let [major, minor, _] = match kind {
            ip::GFX | ip::COMPUTE => self.gpu.chip.blocks[0],
            ip::DMA => self.gpu.chip.blocks[1],
            _ => return abi::IpInfo::default(),
        };
        abi::IpInfo {
            hw_ip_version_major: major,
            hw_ip_version_minor: minor,
            ib_start_alignment: 32,
            ib_size_alignment: 32,
            available_rings: (1 << self.rings(kind)) - 1,
            ..Default::default()
        }
    }

    fn device_info(self) -> abi::DeviceInfo {
        let (gpu, chip) = (self.gpu, self.gpu.chip);
        // Units are dealt to the arrays in turn, in pairs on RDNA. Engines from the fifth on wrap
        // around.
        let step = if gpu.chip.is_gfx9() { 1 } else { 2 };
        let mut cu_bitmap = [[0; 4]; 4];
        for array in 0..chip.arrays() {
            let units = step
                * (gpu.compute_units / chip.xccs / step + chip.arrays() - 1 - array)
                    .div_euclid(chip.arrays());
            let (engine, place) = (array % chip.engines, array / chip.engines);
            cu_bitmap[engine as usize % 4]
                [(place + engine / 4 * chip.arrays_per_engine) as usize] = (1 << units) - 1;
        }
        abi::DeviceInfo {
            device_id: chip.device_id,
            chip_rev: 1,
            external_rev: chip.external_revision,
            pci_rev: chip.revision,
            family: chip.family,
            num_shader_engines: chip.engines,
            num_shader_arrays_per_engine: chip.arrays_per_engine,
            gpu_counter_freq: chip.counter_khz,
            max_engine_clock: u64::from(chip.engine_mhz) * 1000,
            max_memory_clock: u64::from(chip.memory_mhz) * 1000,
            cu_active_number: gpu.compute_units,
            cu_bitmap,
            cu_ao_bitmap: cu_bitmap,
            enabled_rb_pipes_mask: 0xffff,
            num_rb_pipes: 16,
            num_hw_gfx_contexts: 8,
            virtual_address_offset: LOW_ADDRESSES,
            virtual_address_max: ADDRESS_LIMIT,
            virtual_address_alignment: 4096,
            pte_fragment_size: 2 << 20,
            gart_page_size: 4096,
            vram_type: chip.memory_type,
            vram_bit_width: chip.memory_width,
            gc_double_offchip_lds_buf: 1,
            wave_front_size: chip.wave_size,
            num_shader_visible_vgprs: 1024,
            num_cu_per_sh: chip.units_per_array,
            num_tcc_blocks: 16,
            gs_vgt_table_depth: 32,
            gs_prim_buffer_depth: 1792,
            max_gs_waves_per_vgt: 32,
            high_va_offset: HIGH_ADDRESSES,
            high_va_max: 0xffff_ffff_ffe0_0000,
            mall_size: u64::from(chip.caches_kib[2]) << 10,
            ..Default::default()
        }
    }
}
